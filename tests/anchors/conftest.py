import shutil

import pytest

import actum


@pytest.fixture
def trust(tmp_path):
    """Writes lines to a trust file, and returns its path."""

    def write(*lines):
        path = tmp_path / "trust.txt"
        path.write_text("".join(f"{line}\n" for line in lines))
        return path

    return write


@pytest.fixture
def twin(log, home, tmp_path, monkeypatch):
    """A copy of `log` on a second host with the same key, free to fork from it."""
    log.checkpoint()
    shutil.copytree(log.path, tmp_path / "twin")
    shutil.copytree(home, tmp_path / "twin-home")
    with monkeypatch.context() as patch:
        patch.setenv("ACTUM_HOME", str(tmp_path / "twin-home"))
        opened = actum.Log.open(tmp_path / "twin")
    with opened:
        yield opened
