"""The public names, commands and options are documented, and none of them goes."""

import inspect
import re
import runpy
from types import SimpleNamespace

import click
import pytest

from manual import ROOT

surface = SimpleNamespace(**runpy.run_path(str(ROOT / "scripts/surface.py")))


@pytest.fixture(scope="module")
def modules():
    for package in ("agents", "langchain", "mcp", "pydantic_ai"):
        pytest.importorskip(package)
    return list(surface.modules())


def test_the_surface_is_the_pinned_one(modules):
    pinned, now = surface.GOLDEN.read_text(encoding="utf-8"), surface.text()
    assert surface.broken(pinned, now) == [], "the public surface is frozen: put these back"
    assert now == pinned, "the surface has grown: document that, and run python scripts/surface.py"


@pytest.mark.parametrize(
    ("new", "is_broken"),
    [
        ("f(a, b=1, *, c=2, d=3)\nT: x, y\nrun(ARG): --k=u|v, --j\ng()", False),
        ("f(a, b=1, e=0, *, c=2)\nT: x\nrun(ARG, ARG=): --k=u", False),
        ("f(a=None, b=1, *, c=2)\nT: x\nrun(ARG): --k=u", False),
        ("T: x\nrun(ARG): --k=u", True),
        ("f(a, b=1)\nT: x\nrun(ARG): --k=u", True),
        ("f(a, e=0, b=1, *, c=2)\nT: x\nrun(ARG): --k=u", True),
        ("f(a, *, b=1, c=2)\nT: x\nrun(ARG): --k=u", True),
        ("f(a, b=0, *, c=2)\nT: x\nrun(ARG): --k=u", True),
        ("f(a, b=1, *, c=2, d)\nT: x\nrun(ARG): --k=u", True),
        ("f(a, b=1, *, c=2)\nT: y\nrun(ARG): --k=u", True),
        ("f(a, b=1, *, c=2)\nT: x\nrun(ARG): --k=v", True),
        ("f(a, b=1, *, c=2)\nT: x\nrun(ARG): --k=u!", True),
        ("f(a, b=1, *, c=2)\nT: x\nrun(): --k=u", True),
    ],
)
def test_an_addition_breaks_no_promise_and_any_other_change_does(new, is_broken):
    assert bool(surface.broken("f(a, b=1, *, c=2)\nT: x\nrun(ARG): --k=u", new)) == is_broken


def test_the_manual_lists_exactly_the_public_names(modules):
    table = (ROOT / "docs/reference/api.md").read_text(encoding="utf-8").partition("## Modules")[2]
    rows = re.findall(r"(?m)^\| \[?`(actum[\w.]*)`(.*)", table)
    listed = {module: sorted(re.findall(r"`(\w+)`", rest)) for module, rest in rows}
    assert listed == {each.__name__: sorted(each.__all__) for each in modules if each.__all__}


def test_the_page_of_names_is_current_and_describes_each(modules, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script = runpy.run_path(str(ROOT / "scripts/names.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["text"](), "run python scripts/names.py"
    for line, value in surface.entries():
        if inspect.isclass(value) or (inspect.isroutine(value) and "_async(" not in line):
            assert script["description"](value), line


def test_the_page_of_commands_is_current(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "scripts")
    script = runpy.run_path(str(ROOT / "scripts/commands.py"))
    written = script["PAGE"].read_text(encoding="utf-8")
    assert written == script["text"](), "run python scripts/commands.py"
    for name, _, options in list(surface.commands())[1:]:
        section = written.partition(f"# {name}\n")[2].partition("\n#")[0]
        assert section, name
        assert all(re.match(r"[\w-]+", option)[0] in section for option in options), name


def test_each_command_and_option_has_a_help_text():
    for name, command in surface.walk():
        assert command.help, name
        for option in (it for it in command.params if isinstance(it, click.Option)):
            assert (option.help or "").partition("[default")[0].strip(), (name, option.opts)
