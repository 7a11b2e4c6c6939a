"""What is kept with a payload, and where one lies."""

from pathlib import Path
from typing import Annotated

import msgspec

SALTED = "hmac-sha256:"
SALT_BYTES = 32
HEADER_BYTES_MAX = 1 << 20
# So many hex digits of its hash name a payload. The whole hash is checked when it is read.
NAME_DIGITS = 24

Salt = Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
Index = Annotated[int, msgspec.Meta(ge=0, lt=1 << 53)]


class Header(msgspec.Struct, frozen=True, kw_only=True, gc=False):
    index: Index = 0
    """The record that has the hash. It is filled in after the commit, so a crash may leave it 0."""
    after: Index
    """No record below this index has the hash."""
    action_index: Index | None = None
    """For a result, its action."""
    principal: str | None
    subjects: tuple[str, ...]
    salt: Salt


class Place(msgspec.Struct, frozen=True, gc=False):
    """A line of a pack or, without `span`, a file of the first layout."""

    path: Path
    name: str
    span: tuple[int, int] | None = None
    """The line's offset and length."""

    def __str__(self) -> str:
        return f"{self.path}, at byte {self.span[0]}" if self.span else str(self.path)


def name_of(digest: str) -> str:
    return digest[len(SALTED) : len(SALTED) + NAME_DIGITS]
