"""A pack: the payloads of some consecutive records, one on a line.

Lines find their own starts again after a torn write, and are erased where they lie.
docs/spec/format.md has the layout.
"""

import errno
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import msgspec

from actum._core.files import sync_file
from actum._engine.payloads.payload import HEADER_BYTES_MAX, NAME_DIGITS, Header, Index, Place
from actum.errors import InvalidInput

KEPT, ERASED = b"+", b"-"
_INDEX_DIGITS = 12
# An erased line keeps this much: its mark, its record's index and its name.
_STUB_BYTES = 1 + _INDEX_DIGITS + NAME_DIGITS

_STUB = re.compile(rb"([+-])([0-9a-f]{%d})([0-9a-f]{%d})" % (_INDEX_DIGITS, NAME_DIGITS))
_SALT = re.compile(rb"[0-9a-f]{64}")
_LINE = re.compile(rb"[^\n]+")
_ABOUT = msgspec.json.Decoder(tuple[Index, Index | None, str | None, tuple[str, ...]])


def line_of(name: str, header: Header, canonical: bytes) -> bytes:
    about = header.after, header.action_index, header.principal, header.subjects
    if len(text := msgspec.json.encode(about)) > HEADER_BYTES_MAX:
        raise InvalidInput(f"subjects: their names may have {HEADER_BYTES_MAX:,} bytes in all")
    start = f"{header.index:0{_INDEX_DIGITS}x}{name}{header.salt}".encode()
    return b"%b%b%b\t%b" % (KEPT, start, text, canonical)


def parse(line: bytes) -> tuple[Header | None, bytes]:
    """A line that is torn or damaged has no header. A torn one may run on into another's value."""
    head, _, canonical = line.partition(b"\t")
    stub, salt = _STUB.match(head), _SALT.match(head, _STUB_BYTES)
    if not (stub and salt and canonical) or b"\t" in canonical or b"\0" in canonical:
        return None, canonical
    try:
        after, action_index, principal, subjects = _ABOUT.decode(head[salt.end() :])
    except (msgspec.DecodeError, UnicodeDecodeError):
        return None, canonical
    header = Header(
        index=int(stub[2], 16),
        after=after,
        action_index=action_index,
        principal=principal,
        subjects=subjects,
        salt=salt[0].decode(),
    )
    return header, canonical


def _is_erased(line: bytes) -> bool:
    """Only a wipe shows that a line without a stub was erased, and does not just start with `-`."""
    return line.startswith(ERASED) and bool(_STUB.match(line) or not _needs_wipe(line))


def _needs_wipe(line: bytes) -> bool:
    return bool(line[_STUB_BYTES if _STUB.match(line) else 1 :].strip(b" "))


def _lines(path: Path) -> Iterator[tuple[Place, bytes]]:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return
    for found in _LINE.finditer(content):
        stub = _STUB.match(line := found[0])
        yield Place(path, stub[3].decode() if stub else "", (found.start(), len(line))), line


def places(path: Path) -> Iterator[tuple[tuple[str, int], Place]]:
    """Each line's name and index, and its place. An approved call has the name of its request."""
    stubs = ((_STUB.match(line), place) for place, line in _lines(path))
    return (((place.name, int(stub[2], 16)), place) for stub, place in stubs if stub)


def headers(path: Path) -> list[tuple[Place, Header | None]]:
    return [(place, parse(line)[0]) for place, line in _lines(path) if not _is_erased(line)]


def read(place: Place) -> tuple[Header | None, bytes] | None:
    """None if it was erased."""
    assert place.span
    (offset, length), line = place.span, b""
    with suppress(FileNotFoundError), place.path.open("rb") as file:
        file.seek(offset)
        line = file.read(length)
        # An erasure marks a line before it wipes it, and may have done both meanwhile.
        line = os.pread(file.fileno(), 1, offset) + line[1:]
    return parse(line) if line.strip(b"\n") and not _is_erased(line) else None


def marked_as_kept(places: Iterable[Place]) -> set[Place]:
    """Those of these lines that are not erased. One that cannot be read is left out."""
    found = set()
    for path, some in groupby(places, lambda it: it.path):
        with suppress(OSError), path.open("rb", buffering=0) as file:
            for place in some:
                if place.span and os.pread(file.fileno(), 1, place.span[0]) == KEPT:
                    found.add(place)
    return found


def append(path: Path, lines: Sequence[tuple[str, bytes]]) -> list[Place]:
    """Adds lines, each given with its name. After this returns, they survive power loss."""
    content = memoryview(b"\n".join([b"", *(line for _, line in lines), b""]))
    with open(os.open(path, os.O_WRONLY | os.O_APPEND), "wb", buffering=0) as file:
        # One write keeps the lines of several processes apart.
        written = file.write(content)
        offset, found = file.tell() - written + 1, []
        for name, line in lines:
            found.append(Place(path, name, (offset, len(line))))
            offset += len(line) + 1
        try:
            if written < len(content):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), os.fspath(path))
            sync_file(file)
        except OSError:
            with suppress(OSError):
                _write_at(path, [(file.tell() - written, b"\n" * written)])
            raise
    return found


def _write_at(path: Path, pieces: Iterable[tuple[int, bytes]], *, sync: bool = False) -> None:
    with path.open("r+b", buffering=0) as file:
        for offset, piece in pieces:
            while piece:
                written = os.pwrite(file.fileno(), piece, offset)
                offset, piece = offset + written, piece[written:]
        if sync:
            sync_file(file)


def note_indexes(path: Path, noted: Iterable[tuple[Place, int]]) -> None:
    spans = ((place.span, index) for place, index in noted)
    _write_at(path, ((it[0] + 1, b"%0*x" % (_INDEX_DIGITS, index)) for it, index in spans if it))


def discard(place: Place) -> None:
    """Blanks a line that no record cites."""
    assert place.span
    _write_at(place.path, [(place.span[0], b"\n" * place.span[1])])


def mark(place: Place, how: bytes) -> None:
    assert place.span
    _write_at(place.path, [(place.span[0], how)], sync=how == KEPT)


def wipe(place: Place) -> None:
    """For a line that has no stub, which a mark alone would not erase."""
    assert place.span
    _write_at(place.path, [(place.span[0], ERASED.ljust(place.span[1]))], sync=True)


def finish_erasing(path: Path) -> bool:
    """Wipes each line that is marked as erased. Returns whether the pack still keeps any."""
    lines = list(_lines(path))
    marked = [(it.span, line) for it, line in lines if _is_erased(line) and _needs_wipe(line)]
    if marked:
        # The marks come first, so that a crash leaves no line that looks damaged.
        _write_at(path, (), sync=True)
        blanks = ((it[0] + _STUB_BYTES, b" " * (it[1] - _STUB_BYTES)) for it, _ in marked if it)
        _write_at(path, blanks, sync=True)
    return not all(_is_erased(line) for _, line in lines)
