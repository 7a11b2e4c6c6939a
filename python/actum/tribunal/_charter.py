"""The charter: who votes, with what weight, and for how many rounds."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import ClassVar

import msgspec

from actum._base.documents import Document, convert, digest
from actum._base.files import StrPath
from actum.errors import Denied, InvalidInput
from actum.tribunal._documents import FORMAT_VERSION, is_number, require_version
from actum.tribunal._evidence import read_inside

VOTERS = ("implementer", "verifier", "safety")
ROLES = ("coordinator", *VOTERS)
GOVERNING_FILES = ("requirements.md", "hooks.md", "validation.md")


class Charter(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    """The voting rules of a case.

    `quorum` counts approvals, whatever they weigh. A voter absent from `weights` weighs 1. No
    approval is given until the roles in `must_vote` have voted, and those in `must_approve` have
    approved. With `checked_evidence`, a vote must cite more than plain files and precedents.
    """

    _later: ClassVar = ("must_vote", "must_approve", "checked_evidence")

    version: int = FORMAT_VERSION
    weights: dict[str, float] = {}
    quorum: int = 2
    round_limit: int = 8
    must_vote: tuple[str, ...] = ()
    must_approve: tuple[str, ...] = ()
    checked_evidence: bool = False

    def __post_init__(self) -> None:
        require_version(self.version, "charter")
        for role, weight in self.weights.items():
            if role not in VOTERS:
                raise InvalidInput(f"weights: {role} has no vote; only {', '.join(VOTERS)} do")
            if not is_number(weight) or weight <= 0:
                raise InvalidInput(f"weights: {role} must weigh more than 0")
        # A stored charter must read back as the same bytes, and 2 would read back as 2.0.
        weights = {role: float(weight) for role, weight in self.weights.items()}
        msgspec.structs.force_setattr(self, "weights", weights)
        for name in ("must_vote", "must_approve"):
            given = getattr(self, name)
            roles = tuple(dict.fromkeys([given] if isinstance(given, str) else given))
            if strangers := [role for role in roles if role not in VOTERS]:
                raise InvalidInput(
                    f"{name}: {strangers[0]} has no vote; only {', '.join(VOTERS)} do"
                )
            msgspec.structs.force_setattr(self, name, roles)
        if not 1 <= self.quorum <= len(VOTERS):
            raise InvalidInput(f"quorum counts approvals, so it is 1 to {len(VOTERS)}")
        if self.round_limit < 1:
            raise InvalidInput("round_limit must be at least 1")

    def weight(self, role: str) -> float:
        """How much a role's vote counts: 1, unless `weights` says otherwise."""
        return self.weights.get(role, 1)


class Round(msgspec.Struct, frozen=True):
    """A round, with a digest of the words of each governing file as it stood when it began."""

    number: int
    wording: dict[str, str] = {}
    changed: tuple[str, ...] = ()


def read_charter(path: StrPath) -> Charter:
    """The voting rules that a charter's file sets."""
    document = Document.read(path)
    terms = convert(document.settings(), dict[str, object], document.name)
    for name in ("must_vote", "must_approve"):
        if isinstance(roles := terms.get(name), str):
            terms[name] = [role.strip() for role in roles.split(",")]
    return convert(terms, Charter, document.name, strict=False)


def require_separate_keys(keys: Mapping[str, str]) -> None:
    """Raise unless every role in a role-to-key mapping is known and has a key of its own."""
    holders: dict[str, str] = {}
    for role, key in keys.items():
        if role not in ROLES:
            raise InvalidInput(f"unknown role {role!r}; use {', '.join(ROLES)}")
        if holders.setdefault(key, role) != role:
            raise Denied(f"one key cannot be both {holders[key]} and {role}", "shared_key")


def governing_files(folder: StrPath) -> list[Document]:
    paths = [Path(folder, name) for name in GOVERNING_FILES]
    worded = [path for path in paths if path.is_file() and Document.read(path).text().strip()]
    return [read_inside(path.name, Path(folder)) for path in worded]


def wording_of(files: Iterable[Document]) -> dict[str, str]:
    """Digest the words of each file, so that respacing one is no change."""
    return {file.name: digest(" ".join(file.text().split()).encode()) for file in files}


def next_round(rounds: Sequence[Round], wording: Mapping[str, str], charter: Charter) -> Round:
    """Return the round that follows `rounds`, or raise Denied if there can be none."""
    if not rounds:
        return Round(1, dict(wording))
    last = rounds[-1]
    if last.number >= charter.round_limit:
        raise Denied(f"the charter allows {charter.round_limit} rounds", "round_limit")
    changed = tuple(name for name in GOVERNING_FILES if wording.get(name) != last.wording.get(name))
    if not changed:
        raise Denied(
            "a new round needs a real diff to requirements.md, hooks.md or validation.md",
            "no_real_diff",
        )
    return Round(last.number + 1, dict(wording), changed)
