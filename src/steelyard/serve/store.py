"""What the service must not forget: its tables, its transactions and the key of its hashes."""

import json
import os
import secrets
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from hashlib import blake2b
from itertools import chain
from typing import Any, ClassVar

from steelyard.errors import InputError

VERSION = 2
SECRET = "STEELYARD_STORE_KEY"

_EVENT = (
    "number {long} PRIMARY KEY, id {long}, time {long}, cells TEXT, label SMALLINT, "
    "arrival {long}, reported {long}, seeded SMALLINT"
)
#: In the SQL that SQLite and PostgreSQL share. Each name has `steelyard_` before it.
TABLES = {
    "facts": "facts TEXT",
    "events": _EVENT,
    "replaced_events": _EVENT + ", replaced_at {long}",
    "answers": "id {long} PRIMARY KEY, digest TEXT, answer TEXT, received DOUBLE PRECISION",
    "records": "number {long} PRIMARY KEY, id {long}, digest {long}, received DOUBLE PRECISION, "
    "cells TEXT, answer TEXT, label TEXT, label_time TEXT, shadow TEXT, UNIQUE (id, digest)",
    "quotas": "name TEXT, period {long}, taken DOUBLE PRECISION, PRIMARY KEY (name, period)",
}
_INDEXES = [
    ("events", "id"),
    ("events", "time"),
    ("replaced_events", "replaced_at"),
    ("answers", "received"),
    ("records", "received"),
]
ROWS_IN_A_BLOCK, _VALUES_IN_A_QUERY, _ROWS_IN_AN_INSERT = 10_000, 1000, 200


class StoreError(InputError):
    """The store cannot be read or written. What it held before is unchanged."""

    code = "store_unavailable"


class Store(ABC):
    """One connection, for one thread at a time. Transactions that write take turns.

    Attributes
    ----------
    name : for messages. It holds no password.
    version : as it was found; 0 if it has no tables yet.
    facts : small things by name, read when a transaction begins and written when it ends.
    undo : takes what must be run to put memory back, if the transaction in hand fails.
    """

    #: The database's type for 64-bit integers, and the errors of its driver.
    long: ClassVar[str]
    errors: ClassVar[type[Exception]]
    #: Whether other processes may write to it.
    is_shared: ClassVar[bool] = False
    _db: Any

    def __init__(self, name: str) -> None:
        self.name, self.is_failing = name, False
        self.facts: dict[str, Any] = {}
        self.undo = ExitStack()
        self._has_written = False
        with self.reporting_failures(), ExitStack() as on_failure:
            self._connect()
            on_failure.callback(self.close)
            self.version = self._read_version()
            if self.version > VERSION:
                raise StoreError(
                    f"The store {name} has version {self.version}, and this Steelyard reads up to "
                    f"{VERSION}. Upgrade Steelyard."
                )
            on_failure.pop_all()

    @abstractmethod
    def _connect(self) -> None: ...

    @abstractmethod
    def _read_version(self) -> int: ...

    @abstractmethod
    def _execute(self, statement: str, values: Sequence[Any] = ()) -> Any:
        """A cursor. Values take the places of question marks."""

    @abstractmethod
    def blocks(self, query: str, *values: Any) -> Iterator[list[tuple[Any, ...]]]:
        """The rows of a query that may have more than fit in memory."""

    @abstractmethod
    def reader(self) -> "Store":
        """Another connection, for a thread that only reads."""

    @abstractmethod
    def _begin(self, write: bool) -> str:
        """Start a transaction, after any other writer's if it is to write, and give the facts."""

    def close(self) -> None:
        self._db.close()

    def _end(self, verb: str) -> None:
        self._execute(verb)

    def _write_soon(self, table: str, statement: str, values: Sequence[Any]) -> None:
        """A statement whose result nobody needs, so it may wait for others to go with."""
        self.write(statement, *values)

    @contextmanager
    def transaction(self, write: bool = True) -> Iterator[None]:
        """Once it has ended it is on the disk, whatever happens to the process or the power."""
        self._has_written = False
        with self.reporting_failures(), ExitStack() as self.undo:
            try:
                before = self._begin(write)
                self.facts = json.loads(before)
                yield
                if (after := json.dumps(self.facts)) != before:
                    self._write_soon("facts", "UPDATE steelyard_facts SET facts = ?", [after])
                self._end("COMMIT")
            except BaseException:
                with suppress(self.errors):
                    self._end("ROLLBACK")
                raise
            self.undo.pop_all()
        if self._has_written:
            self.is_failing = False

    @contextmanager
    def reporting_failures(self) -> Iterator[None]:
        try:
            yield
        except self.errors as error:
            self.is_failing = True
            cause = str(error).partition("\n")[0].rstrip(".")
            raise StoreError(f"Cannot use the store {self.name}: {cause}.") from None

    def try_to_recover(self) -> None:
        """After a failure this tries a write, since a service taken out of use gets no other."""
        if self.is_failing:
            trial = " " * 2**16
            with suppress(StoreError), self.transaction():
                self.write("INSERT INTO steelyard_facts VALUES (?)", trial)
                self.write("DELETE FROM steelyard_facts WHERE facts = ?", trial)

    def rows(self, query: str, *values: Any) -> list[tuple[Any, ...]]:
        return list(self._execute(query, values).fetchall())

    def value(self, query: str, *values: Any) -> Any:
        found = self.rows(query, *values)
        return found[0][0] if found else None

    def rows_among(self, query: str, among: Sequence[Any]) -> list[tuple[Any, ...]]:
        """Of a query that ends in `IN`."""
        return [row for marks, part in in_lists(among) for row in self.rows(query + marks, *part)]

    def write(self, statement: str, *values: Any) -> int:
        """The number of rows that it changed."""
        changed = int(self._execute(statement, values).rowcount)
        self._has_written |= changed > 0
        return changed

    def insert(self, table: str, rows: Sequence[Sequence[Any]], on_conflict: str = "") -> None:
        clause = on_conflict and f"ON CONFLICT {on_conflict}"
        for start in range(0, len(rows), _ROWS_IN_AN_INSERT):
            part = rows[start : start + _ROWS_IN_AN_INSERT]
            marks = ",".join([_marks(len(part[0]))] * len(part))
            statement = f"INSERT INTO steelyard_{table} VALUES {marks} {clause}"
            self._write_soon(table, statement, list(chain.from_iterable(part)))

    def create_tables(self) -> None:
        for table, columns in TABLES.items():
            self._execute(f"CREATE TABLE steelyard_{table} ({columns.format(long=self.long)})")
        for table, column in _INDEXES:
            name = f"steelyard_{table}"
            self._execute(f"CREATE INDEX {name}_by_{column} ON {name} ({column})")
        self.facts = {"version": VERSION, "salt": secrets.token_hex(16)}
        self.unlock()
        self.insert("facts", [[json.dumps(self.facts)]])

    def unlock(self) -> None:
        """Make the key of `hashed` from the store's salt and the secret, if one is set."""
        secret = os.environ.get(SECRET, "").strip()
        key = blake2b(os.fsencode(self.facts["salt"] + secret)).digest()
        self._hash = blake2b(key=key, digest_size=8)
        if self.facts.setdefault("key check", self.hashed("")) != self.hashed(""):
            raise StoreError(
                f"The store {self.name} was made with another {SECRET}, so its ids cannot be "
                f"found. {'Unset it, or set' if secret else 'Set'} it as it was then."
            )

    def hashed(self, text: str) -> int:
        """A keyed hash, which is all that the store holds of an id or a category."""
        state = self._hash.copy()
        state.update(text.encode())
        return int.from_bytes(state.digest(), signed=True)


def _marks(count: int) -> str:
    return f" ({','.join('?' * count)})"


def in_lists(values: Sequence[Any]) -> Iterator[tuple[str, Sequence[Any]]]:
    """As many as a statement takes at a time, each with the placeholders to follow its `IN`."""
    for start in range(0, len(values), _VALUES_IN_A_QUERY):
        part = values[start : start + _VALUES_IN_A_QUERY]
        yield _marks(len(part)), part
