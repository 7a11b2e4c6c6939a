"""The manifest: what an export holds, signed by the log's key."""

import hashlib
import re
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Literal

import msgspec
from msgspec.structs import replace

from actum._base.bucket import Bucket, Unavailable
from actum._base.places import Folder, Place
from actum._core import archive as core
from actum._engine.results import Removed
from actum.errors import Damaged, NotFound

MANIFEST = "manifest.json"
# An unfinished export's manifest, from which the next one goes on.
PROGRESS = ".progress.json"
RECORDS = "records"
MANIFEST_BYTES_MAX = 256 << 20
FILE_NAME = re.compile(
    r"records/day=(\d{4}-\d\d-\d\d)/\d{20}(?:-\d{1,16})?\.(?:parquet|jsonl|csv)", re.ASCII
)

Format = Literal["parquet", "jsonl", "csv"]
Conditions = dict[str, str | int | dict[str, str | int | float]]
_Index = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]
_Hash = Annotated[bytes, msgspec.Meta(min_length=32, max_length=32)]


class RowGroup(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """One row group of a Parquet file. `link` is the hash chain's value before its first row."""

    rows: _Index
    link: _Hash


class File(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """One file, with records from the index `first` up to, and not including, `end`.

    Only an archive's files have a `tip`, `row_groups` and `seals`.
    """

    name: str
    first: _Index
    end: _Index
    rows: _Index
    sha256: str
    tip: bytes | None
    row_groups: list[RowGroup]
    seals: list[tuple[_Index, bytes]]


class Manifest(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """An export of a log's first `size` records, or of those that meet `filter`."""

    actum_export: Literal[1, 2]
    format: Format
    partial: bool
    filter: Conditions
    origin: str
    key: str
    size: _Index
    tip: bytes
    checkpoint: str | None
    files: list[File]
    signer: str | None
    signature: bytes | None = None
    removed: Removed | msgspec.UnsetType = msgspec.UNSET
    """The records that the filter could not test. It is unset if there are none."""
    seal: bytes | msgspec.UnsetType = msgspec.UNSET
    """The log's seal at `size`, with which an archive can become a log again."""

    @property
    def is_whole_parquet(self) -> bool:
        return self.format == "parquet" and not self.partial and not self.filter


def rank_of(manifest: Manifest) -> tuple[int, int]:
    """Of two manifests of one archive, the later has the higher rank."""
    return manifest.size, sum(parse_file_name(file.name)[1] for file in manifest.files)


def signed_text(manifest: Manifest) -> bytes:
    return msgspec.json.encode(replace(manifest, signature=None))


def is_signed(manifest: Manifest) -> bool:
    """Whether the key that it names has signed it. Whose key that is remains to be seen."""
    if manifest.signer is None or manifest.signature is None:
        return False
    return core.is_signed(manifest.signer, signed_text(manifest), manifest.signature)


def shadowing_folder(place: Place) -> str | None:
    """A warning if a query engine would take a column's values from the export's path."""
    if "=" not in (path := str(place.path.absolute() if isinstance(place, Folder) else place)):
        return None
    from actum._verify.parquet import SCHEMA

    for folder in path.split("/"):
        column, equals, _ = folder.partition("=")
        if equals and column.lower() in (*SCHEMA.names, "day"):
            return (
                f"the folder {folder} is named like a partition, so a query engine may give every "
                f"row that {column} in place of its own; rename the folder"
            )
    return None


def file_name(day: str, first: int, format: Format) -> str:
    return f"{RECORDS}/day={day}/{first:020}.{format}"


def parse_file_name(name: str) -> tuple[int, int]:
    """A file's first index, and how many bodies it lacked when a disposal last replaced it."""
    first, _, absent = Path(name).stem.partition("-")
    return int(first), int(absent or 0)


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def is_archive(place: Folder | Bucket) -> bool:
    """Whether a place is laid out as an export, sound or not."""
    if isinstance(place, Folder):
        return any((place.path / name).exists() for name in (MANIFEST, RECORDS))
    with place.local([MANIFEST]) as folder:
        if (folder / MANIFEST).exists() or place.names(RECORDS):
            return True
    with suppress(Unavailable):
        # Every file may lie under a delete marker.
        return MANIFEST in place.versions(MANIFEST) and not place.names("segments")
    return False


def read_manifest(place: Place, name: str = MANIFEST) -> tuple[Manifest, str]:
    """The manifest, which nothing vouches for yet, and `sha256:` with the hash of its file."""
    with place.local([name]) as folder:
        if not (path := folder / name).is_file():
            raise NotFound(f"there is no {name} at {place}")
        if path.stat().st_size > MANIFEST_BYTES_MAX:
            raise Damaged(f"{place}/{name} is larger than any manifest of an export")
        text = path.read_bytes()
    try:
        manifest = msgspec.json.decode(text, type=Manifest)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise Damaged(f"{place}/{name} is not the manifest of an export: {error}") from None
    for listed in manifest.files:
        if not FILE_NAME.fullmatch(listed.name):
            raise Damaged(f"{place}/{name} lists {listed.name!r}, which no export writes")
    return manifest, f"sha256:{hashlib.sha256(text).hexdigest()}"
