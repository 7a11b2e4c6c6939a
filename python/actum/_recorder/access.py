"""Who may do what. The authority rules are the engine's; these say who may speak for whom."""

from collections.abc import Sequence
from functools import lru_cache

import msgspec

from actum._core import scope_covers
from actum._engine.engine import Engine
from actum._engine.log import Log
from actum._engine.names import PSEUDONYM, directory_of
from actum._engine.remote.wire import READERS, Ask, Holder, Role, forbidden
from actum._recorder.credentials import Credential
from actum.errors import InvalidInput, NotFound
from actum.records import AnyRecord, Grant

LINKS_CACHED_MAX = 16_384
GRANTS_NAMED_MAX = 8


def require_role(credential: Credential, doing: str, *roles: Role) -> None:
    if credential.role not in roles:
        raise forbidden(f"a credential with the role {credential.role} may not {doing}")


def speaker(credential: Credential, name: str | None) -> str | None:
    """The name in which a caller speaks. An admin may take any, and others one of their own."""
    if name is None:
        if credential.role != "admin" and len(credential.names) > 1:
            raise InvalidInput(f"by: say which of {', '.join(credential.names)} you are")
        return next(iter(credential.names), None)
    if credential.role != "admin" and name not in credential.names:
        raise forbidden(f"this credential may not speak as {name}")
    return name


def _grants_as(credential: Credential, principal: str) -> bool:
    """An issuer's name may end in `*`. A principal's is literal."""
    stems = tuple(name[:-1] for name in credential.names if name.endswith("*"))
    by_pattern = credential.role == "issuer" and principal.startswith(stems)
    return by_pattern or principal in credential.names


def _is_within_cap(credential: Credential, scope: str) -> bool:
    cap = credential.scope
    return cap is None or (bool(cap) and scope_covers(cap, scope))


def require_within_cap(credential: Credential, scope: str | Sequence[str]) -> None:
    if not _is_within_cap(credential, scope if isinstance(scope, str) else ",".join(scope)):
        most = f"at most {credential.scope}" if credential.scope else "nothing"
        raise forbidden(f"this credential may grant {most}")


def require_grantor(
    credential: Credential, principal: str, scope: str | Sequence[str], observe: bool
) -> None:
    require_role(credential, "grant", "principal", "issuer", "admin")
    if credential.role != "admin" and not _grants_as(credential, principal):
        raise forbidden(f"this credential may not grant as {principal}")
    require_within_cap(credential, scope)
    if observe:
        require_role(credential, "have a grant observed and not enforced", "admin")


def with_names(log: Log, ask: Ask) -> Ask:
    """Credentials have people's own names, so a request is held against them in that form."""
    given = {member: getattr(ask, member, None) for member in ("principal", "by", "name")}
    hidden = {it: name for it, name in given.items() if name and PSEUDONYM.fullmatch(name)}
    if not (hidden and Engine(log).has_pseudonyms):
        return ask
    names = directory_of(log.path)
    return msgspec.structs.replace(ask, **{member: names(it) for member, it in hidden.items()})


def require_suspender(credential: Credential, name: str) -> bool:
    """Says whether the name is the credential's own."""
    # A name is anyone's to give a sub-agent, so a link's credential has no say over it.
    is_own = credential.link is None and name in credential.names
    if not (is_own and credential.role in ("agent", "principal")):
        require_role(credential, "suspend any name but its own", "admin")
    return is_own


def owns(credential: Credential, agent: str | None, chain: Sequence[str]) -> bool:
    """Whoever makes a link names its holder, so a link's credential owns nothing by that name."""
    if credential.role != "agent":
        return False
    if credential.link is not None:
        return bool(chain) and chain[-1] == credential.link
    return agent in credential.names


def may_read(
    credential: Credential, principal: str | None, agent: str | None, chain: Sequence[str]
) -> bool:
    if credential.role == "principal":
        return principal in credential.names
    return credential.role in READERS or owns(credential, agent, chain)


class Access:
    """Answers the questions that need the log. A link never changes, so look-ups are kept."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self.holder = lru_cache(LINKS_CACHED_MAX)(self._holder)
        self.grant = lru_cache(LINKS_CACHED_MAX)(self._find_grant)

    def _holder(self, link: str) -> Holder:
        return Holder(*Engine(self._log).holder(link))

    def _find_grant(self, grant_id: str) -> Grant | None:
        grant = self.link_record(grant_id)
        return grant if isinstance(grant, Grant) else None

    def could_have_granted(self, credential: Credential, grant_id: str) -> bool:
        if (grant := self.grant(grant_id)) is None:
            return False
        return _grants_as(credential, grant.principal) and _is_within_cap(credential, grant.scope)

    def link_record(self, link: str) -> AnyRecord:
        index = Engine(self._log).link_index(link)
        return next(self._log.records(start=index, end=index + 1))

    def held(self, credential: Credential, link: str) -> Holder:
        """The holder of a link, if this credential may act as that holder."""
        try:
            holder = self.holder(link)
            if owns(credential, holder.agent, holder.chain) or credential.role == "admin":
                return holder
        except NotFound:
            if credential.role == "admin":
                raise
        require_role(credential, "act as an agent", "agent")
        raise forbidden(f"this credential does not hold {link}")

    def default_link(self, credential: Credential) -> str:
        """The credential's own link, or else the one unrevoked grant to its names."""
        require_role(credential, "act as an agent", "agent", "admin")
        if credential.role == "admin":
            raise InvalidInput("an admin holds no grant of its own; name the grant or hand-off")
        if credential.link is not None:
            return credential.link
        found = [
            Engine(self._log).grants_to(name, GRANTS_NAMED_MAX + 1) for name in credential.names
        ]
        live = [link for links, _ in found for link in links]
        names = " or ".join(credential.names)
        if len(live) > 1:
            count = f"over {GRANTS_NAMED_MAX}" if len(live) > GRANTS_NAMED_MAX else len(live)
            some = ", ".join(reversed(live[:GRANTS_NAMED_MAX]))
            raise InvalidInput(f"{names} holds {count} grants; name one: {some}")
        # An agent whose grants are all revoked should meet a denial that goes on record.
        if not (links := live or [newest for _, newest in found if newest]):
            raise NotFound(f"the log holds no grant to {names}")
        return max(links, key=Engine(self._log).link_index)

    def revokers(self, credential: Credential, target: str) -> list[str]:
        """The names, one or more, under which a credential below an admin's may revoke a link."""
        require_role(credential, "revoke", "agent", "principal", "issuer")
        try:
            chain = self.holder(target).chain
        except NotFound:
            chain = []
        if credential.role == "agent":
            holders = map(self.holder, chain)
            names = [one.agent for one in holders if owns(credential, one.agent, one.chain)]
        elif (grant := self.grant(chain[0]) if chain else None) is None:
            names = []
        elif credential.role == "issuer":
            names = [grant.principal] if self.could_have_granted(credential, chain[0]) else []
        else:
            names = [name for name in credential.names if name == grant.principal]
        if not names:
            raise forbidden(f"{target} does not descend from this credential's authority")
        return names
