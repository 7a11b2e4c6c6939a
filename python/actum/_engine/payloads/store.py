"""The payloads under `LOG/payloads/`: packs, and the files of the first layout."""

import fcntl
import os
import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from actum._core import salted_digest
from actum._core.files import create_private, sync_folder
from actum._engine.payloads import files, packs
from actum._engine.payloads.payload import Header, Place, name_of
from actum.errors import ActumError, Damaged, InvalidInput, StorageError

# A pack is read whole to find one payload in it.
PACK_BYTES_TARGET = 1 << 20

_PACK_NAME = re.compile(r"[0-9]{20}\.pack")


def as_storage_error(error: Exception) -> Exception:
    is_plain = isinstance(error, OSError) and not isinstance(error, ActumError)
    return StorageError(f"payloads: {error}") if is_plain else error


@contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise as_storage_error(error) from error.__cause__


@contextmanager
def _folder(path: Path) -> Iterator[int]:
    descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


@contextmanager
def _flocked(path: Path, access: int) -> Iterator[None]:
    with _folder(path) as descriptor:
        fcntl.flock(descriptor, access)
        try:
            yield
        finally:
            # Closing is not enough, since a child forked meanwhile shares the lock.
            fcntl.flock(descriptor, fcntl.LOCK_UN)


class Store:
    """A pack is named by the log's size when it was begun, at a moment when no writer was between
    a payload and its record. So it has the payloads of just the records from there to the next.
    """

    def __init__(self, log_path: Path) -> None:
        self._root = log_path / "payloads"
        self._files, self._packs = self._root / "v1", self._root / "v2"
        self._current: Path | None = None
        self._places: dict[tuple[str, int], Place] = {}
        """Those of the pack that was read last, by their names and indexes."""

    def _pack(self, start: int) -> Path:
        return self._packs / f"{start:020}.pack"

    def _starts(self) -> list[int]:
        names = os.listdir(self._packs) if self._packs.is_dir() else []
        return sorted(int(name[:20]) for name in names if _PACK_NAME.fullmatch(name))

    def create(self) -> None:
        """The first layout's folder is what writers lock, and says that payloads are kept."""
        # A folder that is there may come from a process that has not synced it yet.
        for folder in (self._root, self._files):
            folder.mkdir(exist_ok=True)
            sync_folder(folder.parent)

    @contextmanager
    def locked(self, *, exclusive: bool) -> Iterator[None]:
        """A writer shares this lock from before its payload exists until its record is answered."""
        with ExitStack() as held:
            # The gate keeps a stream of writers from starving an erasure.
            with _flocked(self._root, fcntl.LOCK_EX):
                access = fcntl.LOCK_EX if exclusive else fcntl.LOCK_SH
                held.enter_context(_flocked(self._files, access))
            yield

    @contextmanager
    def writing(self, log_size: Callable[[], int]) -> Iterator[Path | OSError]:
        """Holds a writer's lock, and gives the pack to write to or why there is none."""
        with self.locked(exclusive=False):
            if (pack := self._current) and _has_room(pack):
                yield pack
                return
        with self.locked(exclusive=True):
            chosen: Path | OSError
            try:
                chosen = self._current = self._choose_pack(log_size())
            except OSError as error:
                chosen = error
            yield chosen

    def _choose_pack(self, size: int) -> Path:
        last = max(self._starts(), default=None)
        if last is not None and last > size:
            raise StorageError(
                f"payloads: {self._pack(last)} is for records that the log does not have. "
                "If the log is an older copy, move that file away"
            )
        if last is None or (last < size and not _has_room(self._pack(last))):
            self._packs.mkdir(exist_ok=True)
            create_private(self._pack(last := size), b"")
        sync_folder(self._packs)
        sync_folder(self._root)
        return self._pack(last)

    def write(self, pack: Path, lines: Sequence[tuple[str, bytes]]) -> list[Place]:
        """After this returns, they survive power loss."""
        return packs.append(pack, lines)

    def note_indexes(self, pack: Path, noted: Sequence[tuple[Place, int]]) -> None:
        """The records are durable by now. Without this note a search of the log finds them."""
        with suppress(OSError):
            packs.note_indexes(pack, noted)

    def discard(self, place: Place) -> None:
        """Only for a payload whose record is certainly not in the log. What stays is an orphan."""
        with suppress(OSError):
            packs.discard(place)

    def place_of(self, digest: str, index: int) -> Place:
        """Where the payload of the record at `index` lies, if it is anywhere."""
        if known := self._places.get((name := name_of(digest), index)):
            return known
        if (own_file := files.place_of(self._files, digest)).path.exists():
            return own_file
        starts = self._starts()
        starts = starts[: bisect_right(starts, index)]
        self._places = found = dict(packs.places(self._pack(starts[-1]))) if starts else {}
        noted = found.get((name, index)) or found.get((name, 0))
        return noted or next((it for it in found.values() if it.name == name), own_file)

    def read(self, place: Place) -> tuple[Header | None, bytes] | None:
        return packs.read(place) if place.span else files.read(place)

    def load(self, digest: str, index: int) -> tuple[Header, bytes] | None:
        """The payload that has this hash, or None if it is not there."""
        place = self.place_of(digest, index)
        if (kept := self.read(place)) is None:
            return None
        header, canonical = kept
        if header and salted_digest(header.salt, canonical) == digest:
            return header, canonical
        raise Damaged(f"{place} does not match the hash in the log (payload_altered)")

    def shelves(self) -> list[Path]:
        """The packs, and the first layout's folders. Raises if there may be payloads in others."""
        layouts = set(self._root.glob("v[0-9]*"))
        if unknown := layouts - {self._files, self._packs}:
            raise InvalidInput(f"{min(unknown)} needs a later release of Actum")
        folders = [it for it in self._files.glob("*") if it.is_dir()]
        # An interrupted backup leaves a draft, which may hold payloads like any pack.
        return [*sorted(folders), *self._packs.glob("copy.tmp"), *map(self._pack, self._starts())]

    def settled(self, shelf: Path) -> Sequence[tuple[Place, Header | None]]:
        """A shelf's payloads, none of which a live writer is still about to log."""
        with self._settling():
            return list(files.headers(shelf)) if shelf.is_dir() else packs.headers(shelf)

    @contextmanager
    def _settling(self) -> Iterator[None]:
        """A copy that lacks the empty folder has no writer either."""
        with ExitStack() as held:
            if self._files.is_dir():
                held.enter_context(self.locked(exclusive=True))
            yield

    def remove(self, places: Sequence[Place], is_held: Callable[[Place], bool]) -> None:
        """Erases each payload that is not held.

        A hold may be answered for between the test and the removal, so it is asked again after.
        """
        self.create()
        for shelf, some in groupby(places, lambda it: it.path):
            with self.locked(exclusive=True):
                for place in some:
                    if self.read(place) and not is_held(place):
                        (_remove_line if place.span else _remove_file)(place, is_held)
                if shelf.parent == self._packs:
                    packs.finish_erasing(shelf)

    def tidy(self) -> None:
        """Finishes what an earlier run may have died in, and drops the packs that keep nothing."""
        shelves = self.shelves()
        for shelf in shelves:
            if shelf.is_dir():
                sync_folder(shelf)
                continue
            with self._settling():
                if not packs.finish_erasing(shelf) and shelf != shelves[-1]:
                    shelf.unlink(missing_ok=True)


def _has_room(pack: Path) -> bool:
    try:
        return pack.stat().st_size < PACK_BYTES_TARGET
    except FileNotFoundError:
        return False


def _remove_line(place: Place, is_held: Callable[[Place], bool]) -> None:
    if not place.name:
        packs.wipe(place)
        return
    packs.mark(place, packs.ERASED)
    if is_held(place):
        packs.mark(place, packs.KEPT)


def _remove_file(place: Place, is_held: Callable[[Place], bool]) -> None:
    with place.path.open("r+b") as file:
        place.path.unlink()
        if is_held(place):
            create_private(place.path, file.read())
            sync_folder(place.path.parent)
        else:
            files.overwrite(file)
