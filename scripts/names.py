"""Writes docs/reference/python.md from the public names. Run it after a docstring changes."""

import ast
import inspect
import itertools
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from prose import as_markdown
from surface import entries, modules

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/python.md"
_START = """\
<!-- scripts/names.py writes this page from the package. Do not edit it by hand. -->

# Python names

This page lists every public class and function, with its parameters or attributes.
[The Python API](api.md) explains how they are used, and its [table of modules](api.md#modules)
leads to the page for each feature. A name such as `Report.anchors` stands for the value of that
attribute, or for its items if it is a list. A default of `...` means that you may omit it.
"""


def _prose(text: str) -> str:
    return as_markdown(inspect.cleandoc(text))


def description(value: Any) -> str:
    """A class does not take over that of its base."""
    text = vars(value).get("__doc__") if inspect.isclass(value) else inspect.getdoc(value)
    return _prose(text or "")


def _attributes(kind: type, names: list[str]) -> Iterator[str]:
    """Their names, and then the docstrings that stand under some of them in the class."""
    yield "Attributes: " + ", ".join(f"`{it}`" for it in names) + "."
    notes = []
    for base in (it for it in kind.__mro__ if it.__module__.startswith("actum")):
        [definition] = ast.parse(inspect.getsource(base)).body
        for pair in itertools.pairwise(definition.body):
            match pair:
                case ast.AnnAssign(ast.Name(name)), ast.Expr(ast.Constant(str(words))):
                    notes += [f"- `{name}`: {' '.join(_prose(words).split())}"] * (name in names)
    if notes:
        yield "\n".join(notes)


def _blocks() -> Iterator[str]:
    yield _START.rstrip()
    places = sorted((module.__name__ for module in modules()), key=len, reverse=True)
    heading, first_names = None, {}
    for line, value in entries():
        place = next(it for it in places if line.startswith(f"{it}."))
        if place != heading:
            yield f"## {(heading := place)}"
        call, _, attributes = line.removeprefix(f"{place}.").partition(": ")
        name = call.partition("(")[0]
        is_described = inspect.isclass(value) or inspect.isroutine(value)
        if name.endswith("_async"):
            yield f"**`{name}`** is `{name.removesuffix('_async')}` for asyncio."
        elif (
            (inspect.isclass(value) or "." not in name)
            and is_described
            and first_names.setdefault(value, line) != line
        ):
            first = re.split("[(:]", first_names[value])[0]
            yield f"**`{name}`** is the same as `{first}`."
        else:
            yield f"**`{call}`**"
            if is_described and (words := description(value)):
                yield words
            if attributes:
                yield from _attributes(value, attributes.split(", "))


def text() -> str:
    return "\n\n".join(_blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
