"""One report over many logs, archives and bundles."""

import os
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import msgspec
from msgspec.structs import replace

from actum._base.bucket import Bucket
from actum._base.cluster import workers
from actum._base.note import Note, read_note
from actum._base.places import Folder, place_of
from actum._core import __version__, fleet
from actum._engine.log import StrPath
from actum._engine.results import Finding, Report
from actum._engine.rows import Progress
from actum._verify.manifest import is_archive
from actum._verify.split import state as _state
from actum._verify.split.archive import split_archive
from actum._verify.split.parts import Memory, Split, verify_split
from actum._verify.split.segments import split_log
from actum._verify.trusted import pins_of, read_trust
from actum._verify.verify import verify
from actum.errors import InvalidInput

if TYPE_CHECKING:
    from actum._verify.trust import Trust, TrustLike

# How many logs have parts under way at once, so that small ones keep a cluster busy too.
OPEN_AT_ONCE = 16


class BulkReport(msgspec.Struct, frozen=True, kw_only=True):
    """Totals over all that was verified. `reports` has the report for each location."""

    ok: bool
    intact: bool
    records: int
    actions: dict[str, int]
    reports: dict[str, Report]
    unacknowledged: int = 0

    def __bool__(self) -> bool:
        return self.ok


def _settled(check: Callable[[], Report]) -> Report:
    """A disposal that begins during a run has its record past the end of what that run reads.

    The next run reads that record. So a body is missing only if two runs in a row miss it.
    """
    before: list[Finding] = []
    while True:
        report = check()
        missing = [it for it in report.findings if it.code == "body_missing"]
        earlier = sorted((it.index, it.end) for it in before)
        if not missing or any(_overlaps(earlier, it) for it in missing):
            return report
        before = missing


def _overlaps(spans: list[tuple[int, int]], finding: Finding) -> bool:
    position = bisect_left(spans, (finding.end,))
    return position > 0 and spans[position - 1][1] > finding.index


@dataclass
class _Run:
    executor: Executor
    key: str | None
    checkpoint: bytes | None
    trust: "Trust | None"
    every_seal: bool
    entries: dict[str, _state.Entry]
    verified: dict[str, _state.Entry] = field(default_factory=dict)
    intact: dict[str, bytes] = field(default_factory=dict)
    """The summary of each whole log or archive that can be believed about others."""

    def verify(self, location: str) -> Report:
        if os.path.isfile(location):
            return verify(location, key=self.key, checkpoint=self.checkpoint, trust=self.trust)
        return _settled(lambda: self._verify(location))

    def _verify(self, location: str) -> Report:
        place = place_of(location)
        split, entry = self._split(place), self.entries.get(str(place))
        pins = pins_of(self.trust, place.path if isinstance(place, Folder) else ())
        checks = (__version__, split.job.key(), pins, self.every_seal)
        terms, memory = msgspec.json.encode(checks).decode(), entry.memory if entry else Memory()
        if entry and entry.terms != terms:
            memory = replace(memory, summaries={})
        report, memory, whole = verify_split(split, self.executor, self.trust, memory)
        if report.intact:
            self.verified[str(place)] = _state.Entry(terms, memory)
            self.intact[location] = whole
        return report

    def peers(self, reports: dict[str, Report]) -> dict[str, bytes]:
        """For each log of a fleet, what the others say of it."""
        names = [name for name in reports if name in self.intact]
        if len(reports) < 2 or not any(reports[name].sources for name in names):
            return {}
        found = zip(names, fleet.peers([self.intact[name] for name in names]), strict=True)
        return {name: peers for name, peers in found if peers}

    def verify_among(self, location: str, peers: bytes) -> Report:
        place = place_of(location)
        memory = replace(self.verified[str(place)].memory, summaries={})

        def check() -> Report:
            split = self._split(place)
            return verify_split(split, self.executor, self.trust, memory, peers=peers).report

        return _settled(check)

    def _split(self, place: Folder | Bucket) -> Split:
        if is_archive(place):
            return split_archive(place, self.key, self.checkpoint, self.trust)
        return split_log(place, self.key, self.checkpoint, self.trust, self.every_seal)


def verify_all(
    locations: Iterable[StrPath],
    *,
    key: str | None = None,
    checkpoint: Note | None = None,
    trust: "TrustLike | None" = None,
    every_seal: bool = False,
    threads: int | None = None,
    scheduler: str | None = None,
    resume: StrPath | None = None,
    progress: Progress | None = None,
) -> BulkReport:
    """Verify each folder, file or `s3://` prefix, split by segment.

    `scheduler` is the address of a Dask cluster whose workers can read the same locations. `resume`
    names a file in which each run leaves what the next need not read again. Logs that share an
    authority log are read once more, whole, and checked against each other.
    """
    several = [locations] if isinstance(locations, str | os.PathLike) else locations
    names = list(dict.fromkeys(os.fspath(each) for each in several))
    if not names:
        raise InvalidInput("there is nothing to verify")
    note = None if checkpoint is None else read_note(checkpoint)
    entries = _state.load(resume) if resume else {}
    reports = {}
    with ThreadPoolExecutor(OPEN_AT_ONCE) as drivers, workers(scheduler, threads) as executor:
        run = _Run(executor, key, note, read_trust(trust), every_seal, entries)
        for name, report in zip(names, drivers.map(run.verify, names), strict=True):
            reports[name] = report
            if progress:
                progress(len(reports), len(names))
        peers = run.peers(reports)
        reports.update(
            zip(peers, drivers.map(run.verify_among, peers, peers.values()), strict=True)
        )
    if resume:
        _state.save(resume, entries | run.verified)
    actions: Counter[str] = Counter()
    for report in reports.values():
        actions.update(report.actions)
    return BulkReport(
        ok=all(report.ok for report in reports.values()),
        intact=all(report.intact for report in reports.values()),
        records=sum(report.records for report in reports.values()),
        actions=dict(actions),
        reports=reports,
        unacknowledged=sum(report.unacknowledged for report in reports.values()),
    )
