"""A real PostgreSQL on loopback, for tests and benchmarks."""

import os
import shutil
import socket
import subprocess
import tempfile
from contextlib import contextmanager
from itertools import count
from pathlib import Path

PASSWORD = "s3cret-Passw0rd"
# PostgreSQL refuses to run as root.
_OWNER = "nobody" if os.geteuid() == 0 else None


def programs():
    """The folder of the server's programs, which Debian keeps off the PATH; None without one."""
    found = [
        *filter(None, [shutil.which("initdb")]),
        *Path("/usr/lib/postgresql").glob("*/bin/initdb"),
    ]
    return Path(found[0]).resolve().parent if found else None


class Postgres:
    def __init__(self, folder):
        self._folder, self._numbers = folder, count()
        with socket.create_server(("127.0.0.1", 0)) as free:
            self.port = free.getsockname()[1]
        (folder / "password").write_text(PASSWORD)
        if _OWNER:
            shutil.chown(folder, _OWNER)
        settings = "-U tester --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        self._run("initdb", *settings.split())

    def _run(self, program, *arguments):
        command = [programs() / program, "-D", "data", *arguments]
        subprocess.run(command, cwd=self._folder, user=_OWNER, check=True, capture_output=True)

    def start(self):
        settings = f"-p {self.port} -h 127.0.0.1 -c unix_socket_directories="
        self._run("pg_ctl", "-w", "-l", "log", "-o", settings, "start")

    def stop(self, mode="fast"):
        """`immediate` is a crash."""
        self._run("pg_ctl", "-w", "-m", mode, "stop")

    def url(self, database="postgres"):
        return f"postgresql://tester:{PASSWORD}@127.0.0.1:{self.port}/{database}"

    def new_database(self):
        """The URL of an empty one."""
        name = f"test_{next(self._numbers)}"
        execute(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)


def execute(url, statements):
    """The rows that the first statement gives, if any."""
    import psycopg

    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statements)
        return cursor.fetchall() if cursor.description else None


@contextmanager
def running_postgres():
    with tempfile.TemporaryDirectory(prefix="steelyard-postgres-") as folder:
        server = Postgres(Path(folder))
        server.start()
        try:
            yield server
        finally:
            server.stop("immediate")
