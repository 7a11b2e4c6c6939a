"""The calls that list and change authority. They are the same on a log and through its recorder."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any, Unpack

from actum._core import Request
from actum._engine.channel import Asking, Channel, batched, in_thread
from actum._engine.keys.ring import Submitted
from actum._engine.keys.signer import Signer
from actum._engine.keys.statement import (
    Statement,
    sign_approval,
    sign_grant,
    sign_rejection,
    sign_revocation,
)
from actum._engine.names import concealed
from actum._engine.requests import (
    PolicyParts,
    Tools,
    When,
    plain,
    policy_fields,
    time_text,
)
from actum._engine.results import ApprovalRequest, LiveLink, LivePage

PAGE_LINKS_MIN = 256
PAGE_LINKS_MAX = 16_384


def _revocation(link_id: str, *, by: str | None = None, reason: str | None = None) -> Request:
    return Request.revoke(target=plain(link_id), by=plain(by), reason=plain(reason))


class Controls(ABC):
    _channel: Channel

    @property
    @abstractmethod
    def verifier_key(self) -> str: ...

    @property
    @abstractmethod
    def authority_domain(self) -> str: ...

    @abstractmethod
    def request(self, action_id: str) -> ApprovalRequest: ...

    @abstractmethod
    def _submit(self, statement: Statement, observe: bool = False) -> Submitted: ...

    @abstractmethod
    def _subject_of(self, signer: Signer) -> str:
        """Who signs, if the caller has not said."""

    @property
    @abstractmethod
    def _has_pseudonyms(self) -> bool: ...

    @abstractmethod
    def _pseudonym(self, name: str) -> str: ...

    @abstractmethod
    def _live_page(self, query: dict[str, Any], limit: int) -> LivePage: ...

    def _conceal(self, name: str) -> str:
        """A name as it is to be logged. A signature and a receipt's check both need that form."""
        return self._pseudonym(plain(name)) if self._has_pseudonyms else name

    def _concealed(self, asked: dict[str, Any]) -> dict[str, Any]:
        return concealed(asked, self._pseudonym) if self._has_pseudonyms else asked

    def _home(self) -> str:
        """The log's first key."""
        return self.verifier_key

    def _signed_grant(self, signer: Signer, asked: dict[str, Any]) -> Statement:
        home: dict[str, Any] = {"home": self._home()} if asked.get("budgets") else {}
        return sign_grant(signer, domain=self.authority_domain, **home | self._concealed(asked))

    def grants(
        self,
        *,
        principal: str | None = None,
        agent: str | None = None,
        scope: str | None = None,
        grant: str | None = None,
        before: int | None = None,
    ) -> Iterator[LiveLink]:
        """The grants and hand-offs that are neither revoked nor expired, the newest first.

        `agent` is the holder, `scope` chooses those that give any part of it, and `grant` one link
        and all below it. They are read as you go. To go on later, pass the last link's `index` as
        `before`.
        """
        query = {"principal": principal, "agent": agent, "scope": scope, "grant": grant}

        def from_page(page: LivePage, limit: int) -> Iterator[LiveLink]:
            yield from page.links
            while page.before is not None:
                limit = min(4 * limit, PAGE_LINKS_MAX)
                page = self._live_page({**query, "before": page.before}, limit)
                yield from page.links

        # The first page is read now, so that a refusal is raised by this call.
        first = self._live_page({**query, "before": before}, PAGE_LINKS_MIN)
        return from_page(first, PAGE_LINKS_MIN)

    def publish_policy(
        self, version: str, tools: Tools, *, by: str | None = None, **parts: Unpack[PolicyParts]
    ) -> None:
        """Put a policy in force: the scope that each tool needs, and the facts to keep of it.

        `tool_patterns` is as `tools`, for names that end in `*`. `limits`, `budgets` and
        `approvals` bind every call. `agents` says what each agent is made of. `by` names
        who publishes it.
        """
        asked = self._concealed(policy_fields(version, tools, **parts) | {"by": plain(by)})
        self._channel.send(Request.policy(**asked))

    def revoke(
        self,
        link_id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        signer: Signer | None = None,
    ) -> None:
        """End a grant or hand-off and all below it, from the next action on, in every process.

        The host may always revoke. With `signer`, the revocation is signed by the person or agent
        who enrolled that key.
        """
        if signer is None:
            self._channel.send(_revocation(link_id, by=by, reason=reason))
            return
        by, domain = self._conceal(by or self._subject_of(signer)), self.authority_domain
        self._submit(sign_revocation(signer, link_id, by=by, domain=domain, reason=reason))

    def suspend(self, name: str, *, by: str | None = None, reason: str | None = None) -> None:
        """Stop every chain in which a name is the principal or a holder, future ones included."""
        asked = {"name": plain(name), "by": plain(by), "reason": plain(reason)}
        self._channel.send(Request.suspend(**self._concealed(asked)))

    def resume(self, name: str, *, by: str | None = None) -> None:
        """End a name's suspension. Raises `NotFound` if it is not suspended."""
        asked = {"name": plain(name), "by": plain(by)}
        self._channel.send(Request.resume(**self._concealed(asked)))

    def approve(
        self,
        action_id: str,
        *,
        by: str | None = None,
        signer: Signer | None = None,
        expires_at: When | None = None,
    ) -> None:
        """Approve the call that was denied as `action_id`.

        Once it has all the approvals that it needs, the same call can pass once. The approval lasts
        15 minutes, or until `expires_at`. `signer` is the approver's key, and is needed once the
        approver has enrolled one.
        """
        if signer is not None:
            by = self._conceal(by or self._subject_of(signer))
            self._submit(
                sign_approval(signer, self.request(action_id), by=by, expires_at=expires_at)
            )
        else:
            asked = {
                "action_id": plain(action_id),
                "by": plain(by),
                "expires_at": time_text(expires_at),
            }
            self._channel.send(Request.answer(decision="approved", **self._concealed(asked)))

    def reject(
        self,
        action_id: str,
        *,
        by: str | None = None,
        reason: str | None = None,
        signer: Signer | None = None,
    ) -> None:
        """Reject a request, and end any unused approval of it. The host may always do so."""
        if signer is not None:
            by = self._conceal(by or self._subject_of(signer))
            self._submit(sign_rejection(signer, self.request(action_id), by=by, reason=reason))
        else:
            asked = {"action_id": plain(action_id), "by": plain(by), "reason": plain(reason)}
            self._channel.send(Request.answer(decision="rejected", **asked))

    def _ask_to_revoke(
        self, *args: Any, signer: Signer | None = None, **options: Any
    ) -> Asking[None] | None:
        return None if signer else (_revocation(*args, **options), lambda _: None)

    publish_policy_async = in_thread(publish_policy)
    revoke_async = batched(revoke, _ask_to_revoke)
    suspend_async = in_thread(suspend)
    resume_async = in_thread(resume)
    approve_async = in_thread(approve)
    reject_async = in_thread(reject)
