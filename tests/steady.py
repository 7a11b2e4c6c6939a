"""Waits, ports and files for a test that runs beside other tests and threads."""

import socket
import sys
import time
from contextlib import suppress

_held = []


def reserved_port(port=0):
    """A port that refuses calls until a server listens on it, and that no other test is given."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind(("127.0.0.1", port))
    port = holder.getsockname()[1]
    # Only Linux lets a server bind beside a socket that does not listen.
    _held.append(holder) if sys.platform == "linux" else holder.close()
    return port


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.02)
    return found


def files_in(folder):
    """The bytes of each file. An open log may rename one at any time, and the scan starts over."""
    while True:
        with suppress(FileNotFoundError):
            return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
