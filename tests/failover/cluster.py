"""A PostgreSQL server and recorders on loopback, and the faults that can befall them."""

import getpass
import glob
import http.client
import os
import select
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import suppress
from pathlib import Path

import psycopg

import actum
from steady import reserved_port, wait_for

TOOLS = {
    "search": "search:read",
    "pay": {"scope": "payments:write", "facts": {"amount": "number"}},
}


def postgres_folder():
    found = shutil.which("initdb") or max(glob.glob("/usr/lib/postgresql/*/bin/initdb"), default="")
    return Path(found).resolve().parent if found else None


class Postgres:
    """A server of its own. It does not run as root, so root lends it to `nobody`."""

    def __init__(self, primary=None):
        self._user = "nobody" if os.geteuid() == 0 else getpass.getuser()
        self._folder, self.port, self._count = Path(tempfile.mkdtemp()), reserved_port(), 0
        shutil.chown(self._folder, self._user)
        self._data = self._folder / "data"
        if primary:
            self._run(
                "pg_basebackup", "-R", "--no-sync", "-c", "fast", "-d", primary.url("postgres")
            )
        else:
            self._run("initdb", "--no-sync", "-A", "trust", "-U", "actum", "-E", "UTF8")
        self.start()

    def _run(self, program, *arguments):
        command = [postgres_folder() / program, "-D", self._data, *arguments]
        user = self._user if os.geteuid() == 0 else None
        subprocess.run(command, user=user, cwd="/", check=True, stdout=subprocess.DEVNULL)

    def start(self):
        options = f"-p {self.port} -h 127.0.0.1 -k ''"
        self._run("pg_ctl", "start", "-w", "-l", self._folder / "log", "-o", options)

    def stop(self, mode="immediate"):
        self._run("pg_ctl", "stop", "-w", "-m", mode)

    def promote(self):
        self._run("pg_ctl", "promote", "-w")

    def url(self, name, port=None):
        return f"postgresql://actum@127.0.0.1:{port or self.port}/{name}"

    def ask(self, name, statement, values=None):
        with psycopg.connect(self.url(name), autocommit=True) as connection:
            connection.execute("SET search_path = actum_journal")
            cursor = connection.execute(statement, values)
            return cursor.fetchall() if cursor.description else None

    def new_database(self):
        self._count += 1
        self.ask("postgres", f"CREATE DATABASE log_{self._count}")
        return f"log_{self._count}"

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if (self._data / "postmaster.pid").exists():
            self.stop()
        shutil.rmtree(self._folder)


class Relay(socketserver.ThreadingTCPServer):
    """Stands before the database, and can cut the connection that carries the next batch."""

    daemon_threads = True

    def __init__(self, port):
        super().__init__(("127.0.0.1", 0), _Relayed)
        self.target, self.port = port, self.server_address[1]
        self.cuts = []
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut_next_commit(self, *, lands):
        """If it `lands`, the database commits the batch and only the reply is lost."""
        self.cuts.append(lands)

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Relayed(socketserver.BaseRequestHandler):
    # Every frame starts with these bytes, and no other statement's values do.
    FRAME = b"\xffFR1"

    def handle(self):
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.server.target)) as far:
            peers = {self.request: far, far: self.request}
            for end in peers:
                end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while True:
                for end in select.select(list(peers), [], [])[0]:
                    if not (data := end.recv(1 << 20)):
                        return
                    if end is self.request and self.server.cuts and self.FRAME in data:
                        if self.server.cuts.pop():
                            far.sendall(data)
                            select.select([far], [], [], 5)
                        return
                    peers[end].sendall(data)


class Host:
    """A folder, a home and a port, and perhaps a recorder on them."""

    def __init__(self, place, journal):
        self.folder, self.home, self.journal = place / "log", place / "home", journal
        self.errors, self.port, self.process = place / "errors", reserved_port(), None
        self.url = f"http://127.0.0.1:{self.port}"
        self.home.mkdir(parents=True)

    def _popen(self, *arguments, **options):
        command = [sys.executable, "-m", "actum", *map(str, arguments)]
        environment = os.environ | {"ACTUM_HOME": str(self.home)}
        return subprocess.Popen(
            command, env=environment, text=True, stdout=subprocess.PIPE, **options
        )

    def run(self, *arguments):
        """A command's exit code, and all that it printed."""
        with self._popen(*arguments, stderr=subprocess.STDOUT) as process:
            try:
                output = process.communicate(timeout=60)[0]
            finally:
                process.kill()
        return process.returncode, output

    def check(self, *arguments):
        code, output = self.run(*arguments)
        assert code == 0, output
        return output

    def serve_arguments(self):
        return "serve", self.folder, "--port", self.port, "--journal", self.journal

    def start(self, *options):
        with self.errors.open("a") as errors:
            self.process = self._popen(*self.serve_arguments(), *options, stderr=errors)
        with self.process.stdout:
            assert self.process.stdout.readline().strip() == self.url, self.errors.read_text()
        return self

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(60)

    def leads(self):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=1)
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
        finally:
            connection.close()

    def copy_keys_from(self, other):
        for key in other.home.glob("logs/*/*.pem"):
            copy = self.home / key.relative_to(other.home)
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(key, copy)

    def read(self):
        return actum.Log.open(self.folder, read_only=True)

    def size(self):
        with self.read() as log:
            return log.size


class Cluster:
    """Two hosts and one journal. The first has a log and an admin's token, and neither runs yet."""

    def __init__(self, place, journal, *init_options):
        self.hosts = self.first, self.second = [Host(place / it, journal) for it in "ab"]
        self.urls = [host.url for host in self.hosts]
        self.first.check("init", self.first.folder, "--origin", "example.com/agents", *init_options)
        self.token = self.first.check("credential", "add", self.first.folder, "--role", "admin")
        self.token = next(it for it in self.token.split() if it.startswith("actum1."))
        self.second.copy_keys_from(self.first)
        self._connections = []

    def start(self):
        for host in self.hosts:
            host.start()
        self.admin = self.connect()
        self.admin.publish_policy("policy_1", TOOLS)
        return self

    def connect(self, token=None, timeout=60):
        self._connections.append(actum.connect(self.urls, token or self.token, timeout=timeout))
        return self._connections[-1]

    def leader(self):
        return wait_for(lambda: next(filter(Host.leads, self.hosts), None))

    def other(self, host):
        return self.hosts[host is self.first]

    def settle(self):
        """Waits until every running host has all that the leader has."""
        size = self.admin.size
        running = [it for it in self.hosts if it.process and it.process.poll() is None]
        wait_for(lambda: all(host.size() >= size for host in running))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for connection in self._connections:
            connection.close()
        for host in self.hosts:
            if host.process:
                host.stop(signal.SIGKILL)
