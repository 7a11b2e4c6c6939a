"""What anchors prove. Logs, bundles and archives are all checked here."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from typing import Literal

import msgspec

from actum._core import anchor as core
from actum._engine.engine import Engine
from actum._engine.log import Log
from actum._engine.results import Finding
from actum._verify.stamps import StampChecker
from actum._verify.trust import Trust, TrustLike, as_trust


class Attestation(msgspec.Struct, frozen=True, kw_only=True):
    """A quorum or a time-stamp authority saw the first `size` records.

    The records existed by `latest`. The anchor record at `index` did not exist before `earliest`.
    """

    kind: Literal["witnesses", "timestamp"]
    by: list[str]
    size: int
    index: int | None
    earliest: datetime
    latest: datetime


class TimeBounds(msgspec.Struct, frozen=True, kw_only=True):
    """When a record took its place in the log, and the attestations that show it."""

    after: Attestation | None
    before: Attestation | None

    @property
    def not_before(self) -> datetime | None:
        return self.after.earliest if self.after else None

    @property
    def not_after(self) -> datetime | None:
        return self.before.latest if self.before else None


class Anchoring(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    """What a log's anchors prove.

    `witnessed` is how many records a quorum has cosigned, `cosigned` how many any trusted witness
    has, and `stamped` how many a trusted time stamp covers.
    """

    witnessed: int
    cosigned: int
    stamped: int
    findings: list[Finding]
    attestations: list[Attestation]

    @property
    def intact(self) -> bool:
        return all(finding.severity != "damage" for finding in self.findings)

    def __bool__(self) -> bool:
        return self.intact

    def bounds(self, index: int) -> TimeBounds:
        """The times between which the record at `index` is proved to have been logged."""
        return msgspec.json.decode(vars(self)["checked"].bounds(index), type=TimeBounds)


def early_disposals(anchoring: Anchoring, ages: bytes) -> list[Finding]:
    return msgspec.json.decode(vars(anchoring)["checked"].check_ages(ages), type=list[Finding])


def anchored_size(body: bytes) -> int | None:
    """The size whose root `check_anchors` will ask for, unless the body is unreadable."""
    claim = core.read_anchor(body)
    return claim[1] if claim else None


def check_anchors(
    anchors: Iterable[tuple[int | None, bytes]],
    trust: TrustLike,
    *,
    keys: Sequence[str],
    size: int,
    root_at: Callable[[int], bytes | None],
) -> Anchoring:
    """Check anchor records against evidence that has been verified up to `size` records.

    `anchors` has pairs of a record's index and its body. The index is None if the record's place in
    the log is not proved. `keys` are the log's public keys. `root_at` gives the proved root at a
    size, and None if the evidence has none.
    """
    trust = as_trust(trust)
    stamps = StampChecker(trust.time_authorities)
    checked = core.Checked(list(anchors), trust._policy, list(keys), size, root_at, stamps.judge)
    anchoring = msgspec.json.decode(checked.json(), type=Anchoring)
    vars(anchoring)["checked"] = checked
    return anchoring


def check_log_anchors(log: Log, trust: TrustLike) -> Anchoring:
    """Check the anchors of an open log. Unlike `verify`, this trusts the log's caches."""
    return check_against(log, as_trust(trust), bodies(log, Engine(log).run(core.anchor_indexes)))


def bodies(log: Log, indexes: Iterable[int]) -> list[tuple[int | None, bytes]]:
    return [(index, Engine(log).body(index) or b"") for index in indexes]


def check_against(log: Log, trust: Trust, anchors: list[tuple[int | None, bytes]]) -> Anchoring:
    keys, root_at = log.verifier_keys, lambda size: Engine(log).run(core.root_at, size)
    return check_anchors(anchors, trust, keys=keys, size=log.size, root_at=root_at)
