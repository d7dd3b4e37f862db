"""What the service must not forget, in one SQLite file that one process holds."""

import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from steelyard.errors import InputError

VERSION = 1
_APPLICATION = int.from_bytes(b"STLY")
_TABLES = f"""
BEGIN;
CREATE TABLE answers (id TEXT PRIMARY KEY, digest BLOB NOT NULL, answer TEXT NOT NULL,
    received REAL NOT NULL);
CREATE INDEX answers_by_age ON answers (received);
CREATE TABLE places (name TEXT, period INTEGER, taken REAL NOT NULL, PRIMARY KEY (name, period))
    WITHOUT ROWID;
CREATE TABLE events (id TEXT, time INTEGER NOT NULL, cells TEXT NOT NULL, label TEXT,
    arrival INTEGER, seeded INTEGER NOT NULL);
CREATE UNIQUE INDEX events_by_id ON events (id) WHERE id IS NOT NULL;
CREATE INDEX events_by_time ON events (time);
CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID;
PRAGMA application_id = {_APPLICATION};
PRAGMA user_version = {VERSION};
COMMIT;
"""


class StoreError(InputError):
    """The store cannot be read or written. What it held before is unchanged."""


class Store:
    """A transaction that has ended is on the disk, whatever happens to the process or the power."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_failing = path, False
        try:
            if not path.exists():
                path.touch(0o600)
            self._db = sqlite3.connect(
                path, timeout=0, isolation_level=None, check_same_thread=False
            )
        except (OSError, sqlite3.Error) as error:
            cause = getattr(error, "strerror", error)
            raise StoreError(
                f"Cannot open the store {path}: {cause}. Name a file that can be written with "
                "--store."
            ) from None
        try:
            self._take()
        except BaseException:
            self._db.close()
            raise

    def _take(self) -> None:
        foreign = StoreError(f"{self.path} is not a Steelyard store. Name another with --store.")
        try:
            # The lock is held until the process ends, however it ends.
            self._db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT")
            is_new = not self.value("SELECT count(*) FROM sqlite_master")
            if not is_new and self.value("PRAGMA application_id") != _APPLICATION:
                raise foreign
            if (version := self.value("PRAGMA user_version")) > VERSION:
                raise StoreError(
                    f"The store {self.path} has version {version}, and this Steelyard reads up "
                    f"to {VERSION}. Upgrade Steelyard."
                )
            self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL")
            self._db.executescript("PRAGMA journal_size_limit = 8388608;" + _TABLES * is_new)
        except sqlite3.Error as error:
            if error.sqlite_errorcode == sqlite3.SQLITE_BUSY:
                raise StoreError(
                    f"The store {self.path} is in use by another process. Stop that one first, or "
                    "name another file with --store."
                ) from None
            is_foreign = error.sqlite_errorcode == sqlite3.SQLITE_NOTADB
            raise (foreign if is_foreign else self._failure(error)) from None

    def run(self, statement: str, *values: Any) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    def run_each(self, statement: str, rows: Any) -> None:
        self._db.executemany(statement, rows)

    def value(self, statement: str, *values: Any) -> Any:
        found = self.run(statement, *values).fetchone()
        return found and found[0]

    def fact(self, name: str) -> Any:
        return self.value("SELECT value FROM facts WHERE name = ?", name)

    def keep_fact(self, name: str, value: Any) -> None:
        self.run("INSERT OR REPLACE INTO facts VALUES (?, ?)", name, value)

    @contextmanager
    def transaction(self) -> Iterator[None]:
        changes = self._db.total_changes
        try:
            self.run("BEGIN")
            yield
            self.run("COMMIT")
        except sqlite3.Error as error:
            self.is_failing = True
            raise self._failure(error) from None
        finally:
            if self._db.in_transaction:
                self._db.rollback()
        self.is_failing &= changes == self._db.total_changes

    def is_well(self) -> bool:
        """After a failure this tries a write, since a service taken out of use gets no other."""
        if self.is_failing:
            with suppress(StoreError), self.transaction():
                self.keep_fact("trial", bytes(2**16))
                self.run("DELETE FROM facts WHERE name = 'trial'")
        return not self.is_failing

    def close(self) -> None:
        self._db.close()

    def _failure(self, error: sqlite3.Error) -> StoreError:
        return StoreError(f"Cannot use the store {self.path}: {error}.")


class QuotaLedger(dict[tuple[str, int], float]):
    """A ledger for one request, which starts from the places that earlier ones took."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def __missing__(self, key: tuple[str, int]) -> float:
        taken = self._store.value("SELECT taken FROM places WHERE name = ? AND period = ?", *key)
        return self.setdefault(key, taken or 0.0)

    def keep(self, names: set[str]) -> None:
        taken = [(*key, count) for key, count in self.items() if key[0] in names]
        self._store.run_each("INSERT OR REPLACE INTO places VALUES (?, ?, ?)", taken)
