"""Made the golden files of format 2. They stand for what users hold: never make them again.

Each recipe fills the folder that has its name, and `home` is the `ACTUM_HOME` that they share. Its
keys and tokens are for tests alone. The recipes need PostgreSQL and `faketime`.
Run as `PYTHONPATH=tests python tests/golden/v2/make.py`.
"""

import os
import shutil
import sys
import tempfile
from contextlib import chdir
from pathlib import Path

from golden.v2.recipes import dispute, hosts, journal, people, shop

HERE = Path(__file__).resolve().parent
RECIPES = {"shop": shop, "people": people, "hosts": hosts, "journal": journal, "dispute": dispute}


def is_kept(file):
    """Leaves out what Actum makes anew or never reads, and notes of one machine's paths."""
    if file.parent.name == "journals" or file.name in ("folder", "credentials-place"):
        return False
    if "cache" in file.parts:
        return file.name == "end"
    return "indexes" not in file.parts and not file.suffix.startswith((".lock", ".moved"))


def main():
    if taken := [name for name in ("home", *RECIPES) if (HERE / name).exists()]:
        sys.exit(f"{HERE} already has {', '.join(taken)}, and golden files are never made again")
    with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
        os.environ["ACTUM_HOME"] = str(Path("home").absolute())
        for name, recipe in RECIPES.items():
            Path(name).mkdir()
            with chdir(name):
                recipe.make()
        for file in Path().rglob("*"):
            if file.is_file() and is_kept(file):
                (HERE / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(file, HERE / file)


if __name__ == "__main__":
    main()
