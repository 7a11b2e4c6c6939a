"""precedents.md: earlier verdicts, typed by people as YAML or as bullets."""

import json
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import Any, Literal, TypeAlias

import msgspec

from actum._base.documents import Document, convert, parse_yaml
from actum._base.files import StrPath
from actum.errors import InvalidInput, StorageError
from actum.tribunal._limits import phrase
from actum.tribunal._markdown import one_line, without_comments

Verdict: TypeAlias = Literal["APPROVE", "DENY", "DEFERRED"]

_ID = re.compile(r"\bPREC-(\d{1,9})\b", re.IGNORECASE)
_DATE = re.compile(r"(?<!\d)(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?!\d)")
_FENCE = re.compile(r"\s*(?P<mark>```+|~~~+)\s*(?P<language>[\w-]*)[^`]*")
_BULLET = r"(?:[-*+•]|\d+[.)])\s+"
_FIELD = re.compile(
    rf"(?P<lead>\s*(?:{_BULLET})?)(?P<mark>[*_`\"]*)"
    r"(?P<key>case[ _-]id|verdict|evidence[ _-]refs?|applies[ _-]to|next[ _-]check)"
    r"(?:[*_`\"]*\s*:|:(?P=mark))(?:\s+|$|(?<=:)(?=\w))(?P<value>.*)",
    re.IGNORECASE,
)
_TITLE = re.compile(rf"#{{1,6}}\s.*|(?:{_BULLET})?[*_`]*PREC-\d+.*", re.IGNORECASE)

# An entry in a table, on one line or without colons must not pass for prose.
_UNREAD = re.compile(
    r"\s*\|.*case.id.*verdict|\W*verdict\W+(APPROVE|DENY|DEFERRED)\b|.*verdict.*evidence_ref\W*[:=]",
    re.IGNORECASE,
)


class Precedent(msgspec.Struct, frozen=True):
    """An earlier ruling. `next_check` is the date of its review, or the condition for one."""

    case_id: str
    verdict: Verdict
    evidence_ref: tuple[str, ...]
    applies_to: tuple[str, ...]
    next_check: str

    def review_date(self) -> date | None:
        """Return the earliest date that `next_check` gives, year first."""
        return min((date(*map(int, day)) for day in _DATE.findall(self.next_check)), default=None)


@dataclass
class _Entry:
    line: int
    title_id: str | None = None
    fields: dict[str, Any] = field(default_factory=dict)


def read_precedents(path: StrPath) -> list[Precedent]:
    """The earlier rulings that a file of precedents lists."""
    return parse_precedents(Document.read(path))


def parse_precedents(document: Document) -> list[Precedent]:
    precedents: dict[str, Precedent] = {}
    for entry in _entries(without_comments(document.text()).split("\n"), document.name):
        where = f"{document.name}, line {entry.line}"
        precedent = _precedent({"case_id": entry.title_id} | entry.fields, where)
        if precedents.setdefault(precedent.case_id, precedent) is not precedent:
            raise InvalidInput(f"{where}: {precedent.case_id} appears twice")
    return list(precedents.values())


def match_precedents(precedents: Sequence[Precedent], topics: Iterable[str]) -> list[Precedent]:
    """Return the precedents that apply to any topic, the latest (highest numbered) first.

    One applies when a topic and a term of its `applies_to` are one phrase, or one holds the other.
    It applies too when a topic names its id.
    """
    topics = [topic for topic in topics if phrase(topic).strip()]
    wanted = [phrase(topic) for topic in topics]

    def applies(precedent: Precedent) -> bool:
        terms = [phrase(term) for term in precedent.applies_to]
        by_term = any(term in topic or topic in term for term in terms for topic in wanted)
        return by_term or any(is_named(precedent, topic) for topic in topics)

    return sorted(filter(applies, precedents), key=_number)[::-1]


def is_named(precedent: Precedent, text: str) -> bool:
    """Say whether text is a precedent's id, or mentions its number: `prec-7` names PREC-007."""
    numbered = _ID.fullmatch(precedent.case_id)
    mentioned = numbered and _number(precedent) in map(int, _ID.findall(text))
    return bool(mentioned) or phrase(text) == phrase(precedent.case_id)


def is_id(text: str) -> bool:
    return _ID.fullmatch(text) is not None


def _number(precedent: Precedent) -> int:
    return int(match[1]) if (match := _ID.search(precedent.case_id)) else 0


def due_precedents(precedents: Sequence[Precedent], today: date) -> list[Precedent]:
    """Return the precedents whose review date has come, the most overdue first."""
    dated = [(day, p) for p in precedents if (day := p.review_date()) and day <= today]
    return [precedent for _, precedent in sorted(dated, key=lambda pair: pair[0])]


def add_precedent(
    path: StrPath,
    *,
    verdict: str,
    evidence_ref: str | Sequence[str],
    applies_to: str | Sequence[str],
    next_check: str,
) -> Precedent:
    """Append an entry under the next free number. What the file held stays, byte for byte."""
    exists = Path(path).exists()
    document = Document.read(path) if exists else Document(str(path), b"")
    known = parse_precedents(document)
    number = max(map(int, _ID.findall(document.text())), default=0) + 1
    fields = {
        "case_id": f"PREC-{number:03}",
        "verdict": verdict,
        "evidence_ref": evidence_ref,
        "applies_to": applies_to,
        "next_check": next_check,
    }
    precedent = _precedent(fields, "the new precedent")
    gap = "\n" if document.text().endswith("\n") else "\n\n"
    text = (gap if document.text() else "# Precedents\n\n") + _render(precedent)
    addition = text.replace("\n", "\r\n" if b"\r\n" in document.data else "\n").encode()
    if parse_precedents(Document(document.name, document.data + addition)) != [*known, precedent]:
        raise InvalidInput(f"{path}: a new entry would be misread; close any open block or comment")
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        with open(path, "ab") as file:
            file.write(addition)
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from None
    return precedent


def _render(precedent: Precedent) -> str:
    def quoted(value: str | tuple[str, ...]) -> str:
        alone = value[0] if isinstance(value, tuple) and len(value) == 1 else value
        return json.dumps(alone, ensure_ascii=False).replace("<!--", r"\u003c!--")

    return (
        f"## {precedent.case_id}\n\n```yaml\n"
        f"- case_id: {precedent.case_id}\n"
        f"  verdict: {precedent.verdict}\n"
        f"  evidence_ref: {quoted(precedent.evidence_ref)}\n"
        f"  applies_to: {quoted(precedent.applies_to)}\n"
        f"  next_check: {quoted(precedent.next_check)}\n```\n"
    )


def _precedent(fields: dict[str, Any], where: str) -> Precedent:
    values: dict[str, list[str]] = {}
    for name in Precedent.__struct_fields__:
        value = fields.get(name) or []
        if isinstance(value, dict):
            value = list(value.values())
        parts = convert([value] if isinstance(value, str) else value, list[Any], f"{where}: {name}")
        texts = [text for part in parts for text in (part if isinstance(part, list) else [part])]
        texts = convert(texts, list[str], f"{where}: {name}")
        if name == "applies_to":
            texts = [term for text in texts for term in re.split("[,;]", text)]
        values[name] = [one_line(" ".join(text.split())) for text in texts if text.strip()]
        if not values[name]:
            raise InvalidInput(f"{where}: the entry has no {name}")
    case_id = " ".join(values["case_id"]).strip("*_`")
    verdict = " ".join(values["verdict"]).strip("*_`.").upper()
    if verdict not in ("APPROVE", "DENY", "DEFERRED"):
        raise InvalidInput(f"{where}: the verdict must be APPROVE, DENY or DEFERRED, not {verdict}")
    precedent = Precedent(
        case_id.upper() if _ID.fullmatch(case_id) else case_id,
        convert(verdict, Verdict, where),  # type: ignore[arg-type]
        tuple(values["evidence_ref"]),
        tuple(values["applies_to"]),
        "; ".join(values["next_check"]),
    )
    try:
        dated = precedent.review_date() is not None
    except ValueError as error:
        raise InvalidInput(f"{where}: next_check has an impossible date: {error}") from None
    if not dated and re.fullmatch(r"\d\d?[-/.]\d\d?[-/.]\d{2,4}", precedent.next_check):
        raise InvalidInput(f"{where}: write next_check {precedent.next_check} as YYYY-MM-DD")
    return precedent


def _entries(lines: list[str], name: str) -> Iterator[_Entry]:
    """Yield the entries. One ends at a title, at a YAML block, or where a field comes again."""
    entry, at = _Entry(1), 0
    while at < len(lines):
        line, number = lines[at], at + 1
        block, end = _yaml_block(lines, at, name)
        match = None if block else _FIELD.fullmatch(line)
        key = _key(match["key"]) if match else None
        titled_otherwise = key == "case_id" and entry.title_id and entry.title_id not in line
        again = key in entry.fields or titled_otherwise
        if entry.fields and (block or again or _TITLE.fullmatch(line)):
            yield entry
            entry = _Entry(number)
        if block:
            for fields in block:
                yield _Entry(number, entry.title_id, fields)
            entry = _Entry(number)
        elif match and key:
            end = _value_end(lines, at, len(match["lead"].expandtabs(4)))
            entry.line = entry.line if entry.fields else number
            entry.fields[key] = _value(match["value"], lines[number:end], name, number)
        elif _UNREAD.match(line):
            raise InvalidInput(f"{name}, line {number}: write one `field: value` a line")
        elif _TITLE.fullmatch(line) and (title := _ID.search(line)):
            entry.title_id = title[0]
        at = end
    if entry.fields:
        yield entry


def _key(text: str) -> str:
    return re.sub("[ -]", "_", text.lower()).replace("_refs", "_ref")


def _yaml_block(lines: list[str], at: int, name: str) -> tuple[list[dict[str, Any]], int]:
    """Return the entries of a YAML block or flow mapping at this line, and the next line."""
    fence = _FENCE.fullmatch(lines[at])
    if fence and fence["language"].lower() in ("yaml", "yml", "json"):
        closes = (i for i in range(at + 1, len(lines)) if lines[i].strip().startswith(fence[1]))
        if (close := next(closes, None)) is None:
            raise InvalidInput(f"{name}, line {at + 1}: this block is never closed")
        text, first, end = "\n".join(lines[at + 1 : close]), at + 2, close + 1
    elif re.match(r"\s*-\s*\{.*case_id", lines[at]):
        closes = (i for i in range(at, len(lines)) if re.search(r"}\s*(#.*)?$", lines[i]))
        end = next(closes, at) + 1
        text, first = "\n".join(lines[at:end]), at + 1
    else:
        return [], at + 1
    if not re.search("case_id|verdict", text, re.IGNORECASE):
        return [], end
    # A `---` between entries starts another YAML document, which is parsed by itself.
    entries: list[dict[str, Any]] = []
    for part in re.split(r"(?m)^---[ \t]*$", textwrap.dedent(text)):
        value = parse_yaml(part, name, first_line=first) or []
        if isinstance(value, dict):
            value = value.get("precedents", [value])
        found = convert(value, list[dict[str, Any]], f"{name}, line {first}")
        entries += [{_key(key): item for key, item in fields.items()} for fields in found]
        first += part.count("\n")
    if all(len(fields) == 1 for fields in entries):
        return [], at + 1  # These are bullets, one field each.
    return entries, end


def _value_end(lines: list[str], at: int, column: int) -> int:
    """Return the first line that no longer belongs to the value that starts at line `at`."""
    opens_list = lines[at].rstrip(" *_").endswith(":")
    for end in range(at + 1, len(lines)):
        line = lines[end].expandtabs(4)
        indent = len(line) - len(line.lstrip())
        if not line.strip():
            continue
        if _FIELD.fullmatch(line) or _FENCE.fullmatch(line) or _TITLE.fullmatch(line):
            return end
        item = re.match(_BULLET, line.lstrip()) is not None
        another_key = re.match(r"[\w ]+:(\s|$)", line.lstrip()) is not None
        continues = opens_list if item else column > 0 and not another_key
        if indent < column or (indent == column and not continues):
            return end
    return len(lines)


def _value(first: str, more: list[str], name: str, number: int) -> Any:
    lines = [line.strip() for line in (first, *more) if line.strip()]
    lines = [line for line in lines if not line.startswith("# ")]
    if lines and re.fullmatch(r"[|>][-+]?", lines[0]):
        return " ".join(lines[1:])
    if lines and not first.strip() and re.match(_BULLET, lines[0]):
        items = re.split(rf"(?m)^{_BULLET}", "\n".join(lines))
        return [_scalar(item.replace("\n", " ").strip(), name, number) for item in items[1:]]
    return _scalar(" ".join(lines), name, number)


def _scalar(text: str, name: str, number: int) -> Any:
    if re.fullmatch(r"""("([^"\\]|\\.)*"|'([^']|'')*'|\[.*\])(\s+#.*)?""", text):
        return parse_yaml(text, name, first_line=number)
    text = re.sub(r"\s+# .*", "", text)
    if re.fullmatch(r"`[^`]+`([,;\s]+`[^`]+`)*", text):
        return re.findall("`([^`]+)`", text)
    return text
