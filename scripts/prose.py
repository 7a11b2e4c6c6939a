"""Sets a help text or a docstring as Markdown, for the generated pages."""

import re

# Markdown would take these for emphasis, a tag or a cell's end. Flags are set as code.
_MARKUP = re.compile(r"`[^`]*`|(?<![\w-])--[a-z][\w-]*|[*<|]")


def _escaped(found: re.Match[str]) -> str:
    it = found[0]
    if it.startswith("--"):
        return f"`{it}`"
    return it if it.startswith("`") else "&lt;" if it == "<" else "\\" + it


def as_markdown(text: str) -> str:
    return _MARKUP.sub(_escaped, text)
