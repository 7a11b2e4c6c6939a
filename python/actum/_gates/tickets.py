"""Notes that one hook of a session leaves for the next, such as the ticket of an open action.

Models reuse call ids, and some agents give none, so a call may have several tickets. Each is a
file named SESSION.CALL.ARGUMENTS.INDEX, after hashes of those three and the action's index.
"""

import json
import os

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any


def _take(path: str) -> "Any":
    try:
        with open(path, "rb") as file:
            ticket = json.loads(file.read())
        os.remove(path)
    except FileNotFoundError:
        return None
    return ticket


class Tickets:
    def __init__(self, folder: str, session: str) -> None:
        self._folder, self._session = folder, session

    def _paths(self, *parts: str) -> list[str]:
        """The newest first, since a call that the user declined leaves its ticket behind."""
        start = ".".join((self._session, *parts))
        try:
            names = [name for name in os.listdir(self._folder) if name.startswith(start)]
        except FileNotFoundError:
            return []
        names.sort(key=lambda name: name.rpartition(".")[2], reverse=True)
        return [os.path.join(self._folder, name) for name in names]

    def put(self, content: object, *parts: str) -> None:
        os.makedirs(self._folder, exist_ok=True)
        draft = os.path.join(self._folder, f"{self._session}.draft.{os.getpid()}")
        with open(draft, "wb") as file:
            file.write(json.dumps(content).encode())
        os.rename(draft, os.path.join(self._folder, ".".join((self._session, *parts))))

    def read(self, name: str, default: object) -> "Any":
        try:
            with open(os.path.join(self._folder, f"{self._session}.{name}"), "rb") as file:
                return json.loads(file.read())
        except FileNotFoundError:
            return default

    def count(self, call: str) -> int:
        return len(self._paths(call))

    def take(self, call: str, arguments: str = "") -> "Any":
        """A ticket, or None. Of hooks that run at once, only one gets each."""
        return next(filter(None, map(_take, self._paths(call, arguments))), None)

    def take_first_releases(self, call: str) -> "Any":
        """That of a call which began before an upgrade. Its name has no arguments and no index."""
        return _take(os.path.join(self._folder, f"{self._session}.{call}"))

    def clear(self) -> None:
        for path in self._paths():
            os.remove(path)
