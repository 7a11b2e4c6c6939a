"""A log on this machine."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, Literal, Self, TypedDict, Unpack

import msgspec

from actum import _core
from actum._base.files import StrPath as StrPath
from actum._base.notices import warn
from actum._core import names as core_names
from actum._core import terms as core_terms
from actum._core.keys import log_key
from actum._core.retention import closed_segments
from actum._engine.agent import Agent
from actum._engine.channel import Asking, Channel, batched, in_thread
from actum._engine.controls import Controls
from actum._engine.journal.place import NO_PAYLOADS, is_journalled
from actum._engine.keys.keychain import Keychain, open_logs
from actum._engine.keys.ring import Submitted, admit, subject_of
from actum._engine.keys.signer import Signer
from actum._engine.keys.statement import Statement
from actum._engine.names import MARK, directory_of, reveal_column, reveal_json, reveal_lines
from actum._engine.pages import records_in
from actum._engine.receipt import Proof
from actum._engine.requests import (
    Bound,
    LinkTerms,
    PolicyParts,
    Scope,
    Tools,
    When,
    bound_text,
    fields,
    grant_fields,
    plain,
    policy_fields,
)
from actum._engine.results import (
    Appended,
    ApprovalRequest,
    Explanation,
    LivePage,
    PolicyCheck,
    Removed,
    RequestState,
    Suspended,
)
from actum._engine.rows import Progress, append_file, append_rows
from actum.errors import ActumError, InvalidInput
from actum.records import Action, AnyRecord, Verdict

if TYPE_CHECKING:
    import pyarrow

    from actum._engine.importing import Importer
    from actum._engine.payloads.writer import PayloadWriter

Mode = Literal["enforce", "observe"]


class Filter(TypedDict, total=False):
    """Which records to read. `end` and `until` are the first index and time left out."""

    start: int | None
    end: int | None
    since: Bound | None
    until: Bound | None
    kind: str | None
    principal: str | None
    agent: str | None
    grant: str | None
    """Any link of the chain."""
    trace_id: str | None
    tool: str | None
    verdict: Verdict | None
    facts: Mapping[str, object] | None


def query_of(conditions: Filter) -> bytes:
    since, until = bound_text(conditions.get("since")), bound_text(conditions.get("until"))
    return fields(**{**conditions, "since": since, "until": until})


def passes_over_removed(conditions: Filter) -> bool:
    """Whether a record without its body may be left out, in place of being listed as such."""
    plain = ("start", "end", "kind")
    return any(value is not None and name not in plain for name, value in conditions.items())


def warn_of_removed(removed: Removed) -> Removed:
    if removed:
        warn(f"the answer is incomplete: {removed}")
    return removed


def _listed(signer: Signer | Sequence[Signer] | None) -> list[Signer]:
    signers = [] if signer is None else list(signer) if isinstance(signer, Sequence) else [signer]
    if not all(hasattr(each, "public_key") and hasattr(each, "sign") for each in signers):
        raise InvalidInput("signer: it needs the methods public_key and sign, as from load_key")
    return signers


def _require_counts(**values: int | None) -> None:
    for name, value in values.items():
        if value is not None and not 0 <= value < 1 << 63:
            raise InvalidInput(f"{name}: {value} is out of range")


class Log(Controls):
    """An open log. Threads may share one, and several processes may open the same folder."""

    def __init__(
        self,
        path: StrPath,
        mode: Mode,
        keychain: Keychain,
        keep_payloads: bool,
        defer_outcomes: bool = False,
        **options: Any,
    ) -> None:
        """Use `Log.create` or `Log.open`."""
        if mode not in ("enforce", "observe"):
            raise InvalidInput(f"mode: write 'enforce' or 'observe', not {mode!r}")
        _require_counts(segment_bytes=options.get("segment_bytes"))
        if keep_payloads and is_journalled(path):
            raise InvalidInput(NO_PAYLOADS)
        self._observe = mode == "observe"
        self._read_only = bool(options.get("read_only"))
        self._handle = self._open_handle(path, keychain, options)
        self._genesis = msgspec.json.decode(self._handle.genesis())
        self._path = Path(path).absolute()
        self._payloads: PayloadWriter | None = None
        appends = not (self._read_only or options.get("signs_only"))
        if appends and (keep_payloads or (self._path / "payloads" / "v1").is_dir()):
            from actum._engine.payloads import writer

            self._payloads = writer.PayloadWriter(self._handle, self._path, keeps=keep_payloads)
        self._channel = Channel(
            (self._payloads or self._handle).submit,
            handle=None if self._payloads else self._handle,
            defers=defer_outcomes,
        )
        self._importer: Importer | None = None
        self._keychain, self._process = keychain, os.getpid()
        open_logs.add(self)

    def _open_handle(
        self, path: StrPath, keychain: Keychain, options: dict[str, Any]
    ) -> _core.Handle:
        return _core.Handle(path, find_signer=keychain, **options)

    def _require_own(self, signers: Sequence[Signer]) -> Self:
        """A caller who names a signer must not get a key file in its place unawares."""
        named = {log_key(signer, self.origin) for signer in signers}
        if named and named.isdisjoint(self.verifier_keys):
            raise InvalidInput(f"signer: its key was never that of the log at {self._path}")
        return self

    @classmethod
    def create(
        cls,
        path: StrPath,
        *,
        origin: str,
        exist_ok: bool = False,
        deployer: str | None = None,
        authority_domain: str | None = None,
        mode: Mode = "enforce",
        segment_bytes: int | None = None,
        signer: Signer | Sequence[Signer] | None = None,
        passphrase: str | None = None,
        keep_payloads: bool = False,
        defer_outcomes: bool = False,
        pseudonyms: bool = False,
    ) -> Self:
        """Make a log and a key for it. The key is kept under `ACTUM_HOME`, not in the log.

        `passphrase` encrypts the key's file. With a `signer`, no key file is made, and the signer
        keeps the key. With `pseudonyms`, people are logged under random names, and their real names
        are kept beside the log.
        """
        named = {"origin": origin, "deployer": deployer, "authority_domain": authority_domain}
        founding = fields(**named, pseudonyms=pseudonyms)
        signers = _listed(signer)
        keychain = Keychain(signers, passphrase)
        # A log that is there has its key, and no other is made or asked for.
        there = Path(path, "checkpoint").exists()
        first = None if there else keychain.for_new_log(origin)
        options = {"exist_ok": exist_ok, "segment_bytes": segment_bytes, "signer": first}
        made = cls(
            path, mode, keychain, keep_payloads, defer_outcomes, founding=founding, **options
        )
        if pseudonyms and not made._has_pseudonyms:
            made.close()
            raise InvalidInput(f"pseudonyms: the log at {made.path} was made without them")
        return made._require_own(signers)

    @classmethod
    def open(
        cls,
        path: StrPath,
        *,
        mode: Mode = "enforce",
        read_only: bool = False,
        segment_bytes: int | None = None,
        signer: Signer | Sequence[Signer] | None = None,
        passphrase: str | None = None,
        keep_payloads: bool = False,
        defer_outcomes: bool = False,
    ) -> Self:
        """Open a log. In observe mode, what breaks a rule is recorded as such and not blocked.

        If you give several signers, the one with the log's current key signs, even after another
        process has rotated the key. With `keep_payloads`, arguments and results are kept beside the
        log: see `actum.payloads`. With `defer_outcomes`, `finish` returns at once and its outcome
        is written with the next commit.
        """
        signers = _listed(signer)
        options = {"read_only": read_only, "segment_bytes": segment_bytes}
        opened = cls(
            path, mode, Keychain(signers, passphrase), keep_payloads, defer_outcomes, **options
        )
        return opened._require_own(signers)

    def close(self) -> None:
        """Close the log. Unless it is read-only, write a closing checkpoint first.

        Records are durable whether or not this is called.
        """
        self._channel.settle()
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close_async()

    def __repr__(self) -> str:
        return f"Log({str(self._path)!r}, origin={self.origin!r})"

    @property
    def path(self) -> Path:
        return self._path

    @property
    def origin(self) -> str:
        return str(self._genesis["origin"])

    @property
    def verifier_key(self) -> str:
        """The log's first public key, as a C2SP vkey. It is all that a verifier needs."""
        return str(self._genesis["key"])

    @property
    def verifier_keys(self) -> list[str]:
        """The first key and each that followed it. A receipt's proof verifies under one of them."""
        return self._handle.log_keys()

    @property
    def authority_domain(self) -> str:
        """The name that statements are signed for. It is the origin unless another was given."""
        return str(self._genesis["authority_domain"])

    @property
    def size(self) -> int:
        """The number of records, of every kind."""
        return self._handle.size()

    def check_policy(
        self, tools: Tools, *, over: Filter | None = None, **parts: Unpack[PolicyParts]
    ) -> PolicyCheck:
        """Judge the recorded actions, or those that `over` selects, against a draft policy.

        Nothing is written. The draft is enforced, and budgets count only the actions judged.
        """
        return self._check_draft(fields(**policy_fields("draft", tools, **parts)), over or {})

    def _check_draft(self, draft: bytes, over: Filter) -> PolicyCheck:
        checked = core_terms.check_policy(self._handle, draft, query_of(self._as_logged(over)))
        actions: Filter = {**over, "kind": "action"}
        warn_of_removed(self.removed(**actions))
        return msgspec.json.decode(self._revealed(checked), type=PolicyCheck)

    def grant(
        self,
        principal: str,
        agent: str,
        scope: Scope,
        *,
        not_before: When | None = None,
        expires_at: When | None = None,
        max_depth: int | None = None,
        grant_id: str | None = None,
        signer: Signer | None = None,
        observe: bool = False,
        **terms: Unpack[LinkTerms],
    ) -> Agent:
        """Record that a principal gives an agent a scope, and return that agent.

        By default the grant starts now, never expires, and allows a chain of 8 hand-offs. `signer`
        is the principal's key, and is needed once the principal has enrolled one. `limits`,
        `budgets` and `approvals` bind the agent and all that it hands off to. With `observe`, a
        call that breaks a scope or a term is recorded as such and not blocked.
        """
        given: dict[str, Any] = {"not_before": not_before, "expires_at": expires_at, **terms}
        given |= {"max_depth": max_depth, "grant_id": grant_id, "observe": observe}
        asked = grant_fields(principal, agent, scope, **given)
        if signer is None:
            link_id = self._channel.send(_core.Request.grant(**asked)).id
        else:
            link_id = self._submit(self._signed_grant(signer, asked), observe).id
        return self._grantee(asked, link_id)

    def _ask_to_grant(
        self, *args: Any, signer: Signer | None = None, **options: Any
    ) -> Asking[Agent] | None:
        if signer is not None:
            return None
        asked = grant_fields(*args, **options)
        return _core.Request.grant(**asked), lambda answer: self._grantee(asked, answer.id)

    def _grantee(self, asked: dict[str, Any], link_id: str) -> Agent:
        return Agent(self._channel, asked["agent"], [link_id], self._observe, self)

    def agent(
        self, link_id: str, *, signer: Signer | None = None, sign_actions: bool = False
    ) -> Agent:
        """Return the `Agent` that holds a grant or hand-off. See also `Agent.with_signer`."""
        name, chain = self._handle.holder(link_id)
        holder = Agent(self._channel, name, chain, self._observe, self)
        if signer is None and sign_actions:
            raise InvalidInput("sign_actions needs a signer")
        return holder if signer is None else holder.with_signer(signer, sign_actions=sign_actions)

    def _submit(self, statement: Statement, observe: bool = False) -> Submitted:
        return admit(self, statement, recover=False, observe=observe)

    def _subject_of(self, signer: Signer) -> str:
        return subject_of(self, signer)

    @property
    def _has_pseudonyms(self) -> bool:
        return "pseudonyms" in self._genesis

    def _pseudonym(self, name: str) -> str:
        if found := core_names.find(self._handle, name):
            return found
        return core_names.conceal(self._handle, name)

    def _as_logged(self, conditions: Filter) -> Filter:
        name = conditions.get("principal")
        if not (self._has_pseudonyms and isinstance(name, str)):
            return conditions
        if (logged := core_names.find(self._handle, plain(name))) is None:
            warn(f"the log's directory lacks {name}: it was never entered, or it was erased")
        return {**conditions, "principal": logged or name}

    def _revealed(self, text: bytes) -> bytes:
        return reveal_json(text, directory_of(self._path)) if MARK in text else text

    def _live_page(self, query: dict[str, Any], limit: int) -> LivePage:
        _require_counts(before=query["before"])
        logged = fields(**{**query, **self._as_logged({"principal": query["principal"]})})
        page = core_terms.live_links(self._handle, logged, limit)
        return msgspec.json.decode(self._revealed(page), type=LivePage)

    def suspended(self) -> list[Suspended]:
        """The suspensions that are in force, oldest first."""
        listed = self._revealed(core_terms.suspended(self._handle))
        return msgspec.json.decode(listed, type=list[Suspended])

    def request(self, action_id: str) -> ApprovalRequest:
        """Return the present state of a request, which is an action that needed an approval."""
        found = core_terms.request(self._handle, action_id)
        return msgspec.json.decode(self._revealed(found), type=ApprovalRequest)

    def requests(
        self, *, states: Iterable[RequestState] = ("open",), link: str | None = None
    ) -> list[ApprovalRequest]:
        """List the requests for approval that are in one of these `states`, oldest first.

        With `link`, only the requests of that link's holder are listed. If the same call was asked
        for several times, its first open request stands for all. A request is an action, so a
        warning says if any of those were disposed of or evicted.
        """
        requests = self._requests(states, link)
        warn_of_removed(self.removed(kind="action"))
        return requests

    def _requests(self, states: Iterable[RequestState], link: str | None) -> list[ApprovalRequest]:
        listed = core_terms.requests(self._handle, link, msgspec.json.encode(list(states)))
        return msgspec.json.decode(self._revealed(listed), type=list[ApprovalRequest])

    def append(self, rows: Any, *, progress: Progress | None = None) -> Appended:
        """Append actions that have already happened, from Arrow data or mappings.

        If any row is bad, none is written. A row that breaks a rule is kept as unauthorized.
        """
        self._handle.attach()
        return append_rows(self._handle, rows, progress)

    def append_file(
        self, file: StrPath | IO[bytes], *, once: bool = False, progress: Progress | None = None
    ) -> Appended:
        """Append JSON Lines, CSV or Parquet. After a crash, the same call goes on from there.

        A file that was appended before is appended again with a warning, or with `once` skipped.
        """
        self._handle.attach()
        return append_file(self._handle, file, progress, once)

    def import_file(
        self,
        path: StrPath,
        format: Literal["chat", "otlp"] | None = None,
        *,
        source: str | None = None,
        agent: str | None = None,
        progress: Progress | None = None,
    ) -> Appended:
        """Append the tool calls of a transcript or trace that the log does not hold yet."""
        from actum._engine.importing import Importer
        from actum.importers import CallFile

        self._importer = self._importer or Importer()
        file = CallFile(os.fspath(path), format, source, agent)
        added = self._importer.append(self, file, progress)
        file.warn()
        return added

    def _select(self, conditions: Filter) -> _core.Cursor:
        return self._handle.select(query_of(self._as_logged(conditions)))

    def _pages(self, conditions: Filter) -> Iterator[bytes]:
        pages, names = iter(self._select(conditions).next_lines, None), directory_of(self._path)
        return (reveal_lines(page, names) for page in pages)

    def _decoded(self, conditions: Filter) -> Iterator[AnyRecord]:
        pages = self._pages(conditions)
        return records_in(pages)

    def removed(self, **conditions: Unpack[Filter]) -> Removed:
        """How many records in a filter's range were disposed of or evicted."""
        return msgspec.json.decode(self._handle.removed(query_of(conditions)), type=Removed)

    def records(self, **conditions: Unpack[Filter]) -> Iterator[AnyRecord]:
        """The records that the log holds now, in order.

        If a filter passes over records whose bodies are gone, a warning says how many.
        """
        if passes_over_removed(conditions):
            warn_of_removed(self.removed(**conditions))
        return self._decoded(conditions)

    def actions(self, **conditions: Unpack[Filter]) -> Iterator[Action]:
        """Like `records`, but yields only actions, and none whose body was removed."""
        conditions["kind"] = "action"
        warn_of_removed(self.removed(**conditions))
        return (record for record in self._decoded(conditions) if isinstance(record, Action))

    def batches(self, **conditions: Unpack[Filter]) -> "pyarrow.RecordBatchReader":
        """Like `records`, but returns a stream of Arrow batches."""
        import pyarrow

        if passes_over_removed(conditions):
            warn_of_removed(self.removed(**conditions))
        pages = iter(self._select(conditions).next_batch, None)
        batches = (batch for page in pages for batch in pyarrow.RecordBatchReader.from_stream(page))
        if self._has_pseudonyms:
            names = directory_of(self._path)
            batches = (reveal_column(batch, names) for batch in batches)
        schema = pyarrow.RecordBatchReader.from_stream(_core.Batch.empty()).schema
        return pyarrow.RecordBatchReader.from_batches(schema, batches)

    def explain(self, action_id: str) -> Explanation:
        """Who authorized an action, through which links, and whether that held at the time."""
        told = self._revealed(self._handle.explain(action_id))
        return msgspec.json.decode(told, type=Explanation)

    def prove(self, index: int) -> Proof:
        """Return the proof that the record at `index` was sealed, like the one in a receipt."""
        _require_counts(index=index)
        return msgspec.json.decode(self._handle.prove(index), type=Proof)

    def prove_consistency(self, old_size: int, new_size: int) -> list[bytes]:
        """The RFC 6962 proof that the log grew from one size to the other by appends alone."""
        _require_counts(old_size=old_size, new_size=new_size)
        return self._handle.prove_consistency(old_size, new_size)

    def close_segment(self) -> int:
        """Start a new segment, so that the records so far can be evicted apart from later ones.

        Returns the index at which the new one starts. An empty segment stays as it is.
        """
        return closed_segments(self._handle, roll=True)[-1][1]

    def checkpoint(self) -> str:
        """Sign and pin the log as it stands, and return the signed note."""
        self._channel.settle()
        return self._handle.checkpoint()

    close_async = in_thread(close)
    grant_async = batched(grant, _ask_to_grant)
    append_async = in_thread(append)
    explain_async = in_thread(explain)
    checkpoint_async = in_thread(checkpoint)


def open_to_sign(path: StrPath, *, must_sign: bool = False) -> Log:
    """Open a log for a command that only reads it, but would like a fresh signature.

    Nothing is recovered or appended. Where the log cannot sign, as in a copy, it is read-only,
    unless it must sign.
    """
    try:
        return Log(path, "enforce", Keychain([], None), False, signs_only=True)
    except ActumError:
        if must_sign:
            raise
        return Log.open(path, read_only=True)
