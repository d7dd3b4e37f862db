"""A store in PostgreSQL, which any number of replicas share."""

import re
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from functools import lru_cache
from itertools import count
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict
from psycopg.types.numeric import Int8BinaryDumper

from steelyard.serve.store import ROWS_IN_A_BLOCK, Store, StoreError

#: A database that has gone silent is noticed, unless the URL says otherwise.
_TIMEOUTS = {"connect_timeout": 5, "tcp_user_timeout": 10_000, "keepalives_idle": 5}
_FACTS = "SELECT facts FROM steelyard_facts"
# Writers take turns on the row of facts. One that hangs with it is cut off.
_WRITE = (
    "BEGIN ISOLATION LEVEL READ COMMITTED; SET LOCAL idle_in_transaction_session_timeout = '30s'; "
    f"{_FACTS} FOR UPDATE"
)
_READ = f"BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY; {_FACTS}"


class PostgresStore(Store):
    """Its tables are in the connection's first schema. A lost connection is made anew."""

    long, errors, is_shared = "BIGINT", psycopg.Error, True
    _db: psycopg.Connection[Any]

    def __init__(self, url: str) -> None:
        self._url, self._settings = url, _settings(url)
        #: In a transaction, by table, the writes that are to be sent as one statement.
        self._unsent: dict[str, tuple[str, Sequence[Any]]] | None = None
        # Whatever may be a password is left out, even of a URL that is written wrongly.
        super().__init__("postgresql://" + url.partition("://")[2].rpartition("@")[2].split("?")[0])

    def _read_version(self) -> int:
        if not self._has_tables():
            return 0
        with self.transaction(write=False):
            return int(self.facts["version"])

    @contextmanager
    def held(self) -> Iterator["PostgresStore"]:
        """With its tables made if need be, until it is closed."""
        with closing(self):
            with self.making_tables() as is_new:
                if is_new:
                    self.create_tables()
            with self.transaction(write=False):
                self.unlock()
            yield self

    @contextmanager
    def making_tables(self) -> Iterator[bool]:
        """A transaction in which no other replica makes them. Gives whether there are none."""
        with self.reporting_failures(), self._db.transaction():
            self._execute("SELECT pg_advisory_xact_lock(?)", [int.from_bytes(b"STLY")])
            yield not self._has_tables()

    def _has_tables(self) -> bool:
        query = "SELECT 1 FROM pg_tables WHERE schemaname = current_schema() AND tablename = ?"
        return bool(self.value(query, "steelyard_facts"))

    def has_other_callers(self) -> bool:
        query = (
            "SELECT 1 FROM pg_stat_activity WHERE datname = current_database() "
            "AND application_name = 'steelyard' AND pid <> pg_backend_pid()"
        )
        return bool(self.value(query))

    def reader(self) -> "PostgresStore":
        return PostgresStore(self._url)

    def blocks(self, query: str, *values: Any) -> Iterator[list[tuple[Any, ...]]]:
        self._send()
        with self._db.cursor("blocks") as cursor:  # Its rows wait on the server.
            cursor.execute(_numbered(query), values)
            while block := cursor.fetchmany(ROWS_IN_A_BLOCK):
                yield block

    def _connect(self) -> None:
        self._db = psycopg.connect(
            **self._settings, autocommit=True, cursor_factory=psycopg.RawCursor
        )
        self._db.server_cursor_factory = psycopg.RawServerCursor
        # With one type for all integers, a statement is planned once.
        self._db.adapters.register_dumper(int, Int8BinaryDumper)

    def _execute(self, statement: str, values: Sequence[Any] = ()) -> psycopg.Cursor[Any]:
        self._send()
        return self._db.execute(_numbered(statement), values or None)

    def _write_soon(self, table: str, statement: str, values: Sequence[Any]) -> None:
        if self._unsent is None:
            self.write(statement, *values)
            return
        if table in self._unsent:  # The parts of one statement do not see each other's rows.
            self._send()
        self._unsent[table] = statement, values

    def _send(self) -> None:
        """A round trip takes longer than a row's writes, and other replicas wait meanwhile."""
        if unsent := self._unsent:
            self._unsent = {}
            parts = ", ".join(f"to_{table} AS ({text})" for table, (text, _) in unsent.items())
            self.write(f"WITH {parts} SELECT 1", *(x for _, own in unsent.values() for x in own))

    def _end(self, verb: str) -> None:
        if verb == "COMMIT":
            self._send()
        self._unsent = None
        self._execute(verb)

    def _begin(self, write: bool) -> str:
        try:
            cursor = self._execute(_WRITE if write else _READ)
        except psycopg.OperationalError:  # As after a restart of the database.
            self._db.close()
            self._connect()
            cursor = self._execute(_WRITE if write else _READ)
        while cursor.nextset():
            pass
        [(facts,)], self._unsent = cursor.fetchall(), {}
        return str(facts)


def _settings(url: str) -> dict[str, Any]:
    """SQLAlchemy's `postgresql+psycopg://` is taken too."""
    with suppress(psycopg.Error):
        given = conninfo_to_dict("postgresql://" + url.partition("://")[2])
        if not any("@" in str(given.get(part)) for part in ("host", "port", "dbname")):
            return _TIMEOUTS | {"application_name": "steelyard"} | given
    raise StoreError(
        "The store's URL cannot be read. Write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
        "%40 for an @ and %2F for a / in the password."
    )


@lru_cache(maxsize=256)
def _numbered(statement: str) -> bytes:
    numbers = count(1)
    return re.sub(r"\?", lambda _: f"${next(numbers)}", statement).encode()
