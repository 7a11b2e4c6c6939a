"""Writes docs/reference/commands.md from the commands' help. Run it after a help text changes."""

import inspect
import re
from collections.abc import Iterator
from pathlib import Path

import click
from prose import as_markdown
from surface import walk

from actum.cli._help import GROUPS

PAGE = Path(__file__).resolve().parents[1] / "docs/reference/commands.md"
_START = """\
<!-- scripts/commands.py writes this page from the commands' help. Do not edit it by hand. -->

# Commands

This page lists every command and option, as `--help` describes them. [The command line](cli.md)
has what they share, such as exit codes, the ways to write a time, and environment variables.
"""


def _prose(text: str) -> str:
    return as_markdown(" ".join(text.split()))


def _table(titles: tuple[str, str], rows: list[tuple[str, str]]) -> str:
    first, *others = (f"| {left} | {right} |" for left, right in [titles, *rows])
    return "\n".join([first, "|---|---|", *others])


def _option(option: click.Option, context: click.Context) -> tuple[str, str]:
    # GitHub and MkDocs disagree on how a bar is written inside code in a table.
    flag, _, value = option.get_help_record(context)[0].partition(" ")
    first, *others = value.strip("[]").split("|") if "|" in value else [value]
    choices = [f"{flag} {first}".strip(), *others]
    extra = option.get_help_extra(context)
    words = [re.sub(r"\[default: (.*)\]", r"Default: \1.", option.help or "")]
    words += [f"Default: {extra['default']}."] if "default" in extra else []
    words += ["Required."] if option.required else []
    return " or ".join(f"`{choice}`" for choice in choices), _prose(" ".join(words))


def _section(name: str, command: click.Command) -> Iterator[str]:
    context = click.Context(command)
    yield f"{'#' * (len(name.split()) + 1)} {name}"
    usage = " ".join(filter(None, [name, *command.collect_usage_pieces(context)]))
    yield f"```text\n{usage}\n```"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        if paragraph.startswith("\b\n"):  # This is how click marks lines that it must not wrap.
            yield f"```text\n{paragraph[2:]}\n```"
        else:
            yield _prose(paragraph)
    if options := [_option(it, context) for it in command.params if isinstance(it, click.Option)]:
        yield _table(("option", "meaning"), options)


def _blocks() -> Iterator[str]:
    yield _START.rstrip()
    commands = list(walk())
    for job, summaries in GROUPS.items():
        yield f"## {job}"
        rows = [(f"[`{word}`](#actum-{word})", _prose(it)) for word, it in summaries.items()]
        yield _table(("command", "what it does"), rows)
        for word in summaries:
            for name, command in commands:
                if name.split()[1:2] == [word]:
                    yield from _section(name, command)


def text() -> str:
    return "\n\n".join(_blocks()) + "\n"


if __name__ == "__main__":
    PAGE.write_text(text(), encoding="utf-8")
