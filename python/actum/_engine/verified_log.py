"""A log that answers only from the bytes that were verified."""

from collections.abc import Callable
from typing import Any, Concatenate, ParamSpec, TypeVar

from actum import _core
from actum._engine.keys.keychain import Keychain
from actum._engine.log import Log, StrPath
from actum._engine.results import Report

P = ParamSpec("P")
R = TypeVar("R")


class VerifiedLog(Log):
    """A read-only log, as a verification found it. It reads no cache and sees no later records.

    Its attribute `report` is the `Report` of that verification. A read of bytes that have changed
    since then raises StorageError.
    """

    _handle: _core.Verified
    report: Report

    def __init__(self, path: StrPath, handle: _core.Verified) -> None:
        """Use `open_verified`."""
        self._handle = handle
        super().__init__(path, "enforce", Keychain([], None), False, read_only=True)

    def _open_handle(
        self, path: StrPath, keychain: Keychain, options: dict[str, Any]
    ) -> _core.Verified:
        return self._handle


def run_verified(
    log: VerifiedLog,
    function: Callable[Concatenate[_core.Verified, P], R],
    /,
    *args: P.args,
    **kwargs: P.kwargs,
) -> R:
    """Call one of the core's functions that accept only a verified log."""
    return function(log._handle, *args, **kwargs)
