"""Writes tests/golden/surface.txt, the public names and commands. It refuses to drop a promise.

A line is a name, then its parameters in brackets, or its fields or options after a colon.
An `=` marks a parameter that may be left out, or an option that takes a value; a `!` marks a
required option.
"""

import importlib
import inspect
import pkgutil
import re
import sys
import typing
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

import click

import actum
from actum.cli import main, policy

GOLDEN = Path(__file__).parents[1] / "tests/golden/surface.txt"
_REQUIRED = "requiring "
INTERNAL = ("actum.cli",)
# Callers make these themselves. Instances of every other class come from a call.
CONSTRUCTED = re.compile(
    r"ActumCapability|ActumMiddleware|Anchorer|Case|Charter|Denied|Dispute|Requirement|Vote"
)
# A VerifiedLog is read-only, so the rest of what it inherits is no promise.
VERIFIED = {
    *("authority_domain", "origin", "path", "report", "size", "verifier_key", "verifier_keys"),
    *("actions", "batches", "check_policy", "close", "close_async", "explain", "explain_async"),
    *("grants", "prove", "prove_consistency", "records", "removed", "request", "requests"),
    "suspended",
}
Entry = tuple[str, Any]
"""A line of the list, and the class or function that it describes."""


def modules(module: ModuleType = actum) -> Iterator[ModuleType]:
    yield module
    for found in pkgutil.iter_modules(getattr(module, "__path__", ())):
        name = f"{module.__name__}.{found.name}"
        if not found.name.startswith("_") and name not in INTERNAL:
            yield from modules(importlib.import_module(name))


def walk(command: click.Command = main, name: str = "actum") -> Iterator[tuple[str, click.Command]]:
    """A command and all below it, each with its whole name."""
    yield name, command
    if name == "actum policy":
        for word in policy.SUBCOMMANDS:
            yield from walk(policy.subcommand(word), f"{name} {word}")
    if isinstance(command, click.Group):
        context = click.Context(command)
        for word in command.list_commands(context):
            yield from walk(command.get_command(context, word), f"{name} {word}")


def commands() -> Iterator[tuple[str, list[str], list[str]]]:
    """Each command's name, arguments and options. A required option ends in `!`."""
    for name, command in walk():
        arguments, options = [], []
        for given in command.params:
            if isinstance(given, click.Option):
                choices = "|".join(getattr(given.type, "choices", ()))
                value = "" if given.is_flag else f"={choices}"
                options += [flag + value + "!" * given.required for flag in given.opts]
            else:
                arguments.append("ARG" + "..." * (given.nargs < 0) + "=" * (not given.required))
        if name == "actum hook":
            # It reads its options by hand, and lists them in its help.
            options = re.findall(r"(?m)^\s*(--[\w-]+)", command.help or "")
        yield name, arguments, options


def _parameters(function: Any) -> str:
    words = []
    for each in inspect.signature(function).parameters.values():
        if each.kind in (each.KEYWORD_ONLY, each.VAR_KEYWORD) and "*" not in "".join(words):
            words.append("*")
        if each.kind == each.VAR_KEYWORD:
            hint = each.annotation
            hint = eval(hint, inspect.unwrap(function).__globals__) if type(hint) is str else hint
            words += [f"{key}=None" for key in typing.get_args(hint)[0].__annotations__]
        elif each.name != "self":
            plain = isinstance(each.default, str | int | float | tuple | None)
            default = f"={each.default!r}" if plain else "=..."
            star = "*" * (each.kind == each.VAR_POSITIONAL)
            words.append(star + each.name + default * (each.default is not each.empty))
    return f"({', '.join(words)})"


def _is_ours(value: Any) -> bool:
    return inspect.isclass(value) and value.__module__.startswith("actum")


def _classes_in(hint: Any) -> Iterator[type]:
    if _is_ours(hint):
        yield hint
    for part in typing.get_args(hint):
        yield from _classes_in(part)


def _class_entries(name: str, kind: type, named: dict[int, str]) -> Iterator[Entry]:
    """A field's class that has no public name is listed under the field's."""
    fields = getattr(kind, "__struct_fields__", getattr(kind, "_fields", ()))
    attributes, methods = set(fields), {}
    for base in filter(_is_ours, kind.__mro__):
        if not fields:
            attributes |= inspect.get_annotations(base).keys()
            attributes |= set(re.findall(r"\bself\.([a-z]\w*)(?=[:,]| =)", inspect.getsource(base)))
        for member in vars(base):
            # What overrides a framework's method follows that framework.
            if not any(hasattr(other, member) for other in kind.__mro__ if not _is_ours(other)):
                attributes.add(member)
    for member in sorted(attributes):
        if member.startswith("_") or (kind is actum.VerifiedLog and member not in VERIFIED):
            attributes.remove(member)
        elif inspect.isroutine(value := getattr(kind, member, None)):
            methods[member] = value
    listed = ", ".join(sorted(attributes - methods.keys()))
    yield f"{name}: {listed}" if listed else name, kind
    if CONSTRUCTED.fullmatch(name.rpartition(".")[2]):
        yield name + _parameters(kind), None
    yield from ((f"{name}.{member}{_parameters(it)}", it) for member, it in methods.items())
    hints = typing.get_type_hints(kind) if fields else {}
    for field in sorted(set(fields) & attributes):
        for inner in _classes_in(hints[field]):
            if id(inner) not in named:
                yield from _class_entries(f"{name}.{field}", inner, named | {id(inner): field})


def entries() -> Iterator[Entry]:
    values = {
        f"{module.__name__}.{name}": getattr(module, name)
        for module in modules()
        for name in module.__all__
    }
    named = {id(value): name for name, value in reversed(values.items())}
    for name, value in values.items():
        # The first release had that class under its second name alone.
        if _is_ours(value) and name in (named[id(value)], "actum.offload.Stored"):
            yield from _class_entries(name, value, named)
        else:
            yield name + _parameters(value) if inspect.isfunction(value) else name, value


def lines() -> Iterator[str]:
    yield from (line for line, _ in entries())
    for name, arguments, options in commands():
        yield f"{name}({', '.join(arguments)}): {', '.join(options)}".removesuffix(": ")


def _promises(line: str) -> Iterator[tuple[str, str]]:
    name, parameters, members = re.fullmatch(r"([\w. -]+)(?:\((.*)\))?(?:: (.*))?", line).groups("")
    yield name, "its name"
    words = parameters.split(", ") if parameters else []
    by_name = next((n for n, word in enumerate(words) if word.startswith("*")), len(words))
    for number, word in enumerate(words):
        if word != "*":
            yield name, word if number > by_name else f"{word} in place {number + 1}"
        if "=" in word:
            # A parameter that gains a default still takes what callers gave it.
            bare = word.partition("=")[0]
            yield name, bare if number > by_name else f"{bare} in place {number + 1}"
    for member in filter(None, members.split(", ")):
        flag, equals, choices = member.rstrip("!").partition("=")
        yield from ((name, flag + equals + choice) for choice in choices.split("|"))
    required = [word for word in words if "=" not in word and word[0] != "*"]
    required += re.findall(r"([\w-]+)=[^ ]*!", members)
    yield from ((name, f"{_REQUIRED}{word}") for word in required)


def broken(old: str, new: str) -> list[str]:
    """What the list `old` promises and `new` does not."""
    before, after = (
        {promise for line in text.splitlines() for promise in _promises(line)}
        for text in (old, new)
    )
    lost = {(name, what) for name, what in before - after if not what.startswith(_REQUIRED)}
    lost |= {
        (name, f"not {what}")
        for name, what in after - before
        if what.startswith(_REQUIRED) and (name, "its name") in before
    }
    return [f"{name}: {what}" for name, what in sorted(lost)]


def text() -> str:
    return "".join(f"{line}\n" for line in lines())


if __name__ == "__main__":
    now = text()
    if lost := broken(GOLDEN.read_text(encoding="utf-8"), now):
        sys.exit("\n".join(["The public surface is frozen, and has lost:", *lost]))
    GOLDEN.write_text(now, encoding="utf-8")
