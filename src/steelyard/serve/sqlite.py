"""A store in one SQLite file, which one service holds and others may read."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any

from steelyard.history.events import NA, NEVER, UNLABELLED
from steelyard.serve.events import AMOUNT, KEY
from steelyard.serve.store import ROWS_IN_A_BLOCK, VERSION, Store, StoreError

_APPLICATION = int.from_bytes(b"STLY")
#: A file's header says here how it is journalled: 1 without a write-ahead log.
_JOURNAL_BYTE = 18


class SQLiteStore(Store):
    """This opens a file that exists, and changes nothing. A service takes it with `held`."""

    long, errors = "INTEGER", sqlite3.Error
    _db: sqlite3.Connection

    def __init__(self, path: Path) -> None:
        self.path = path
        super().__init__(str(path))

    def _connect(self) -> None:
        uri = f"{self.path.absolute().as_uri()}?mode=rw"
        self._db = sqlite3.connect(uri, uri=True, isolation_level=None, check_same_thread=False)

    @classmethod
    @contextmanager
    def held(cls, path: Path) -> Iterator["SQLiteStore"]:
        """Made or upgraded if need be, and kept from other services."""
        try:
            if not path.exists():
                path.touch(0o600)
        except OSError as error:
            raise _unwritable(path, error.strerror) from None
        drop_foreign_journal(path)
        with closing(cls(path)) as store, locked(path):
            with store.reporting_failures():
                store._prepare()
            try:
                yield store
            finally:  # A store that was stopped in good order is one file: a backup of itself.
                with suppress(sqlite3.Error):
                    store._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")

    def _read_version(self) -> int:
        """0 for an empty file."""
        foreign = StoreError(f"{self.name} is not a Steelyard store. Name another.")
        try:
            if not self.value("SELECT count(*) FROM sqlite_master"):
                return 0
        except sqlite3.Error as error:
            known = {sqlite3.SQLITE_NOTADB: foreign, sqlite3.SQLITE_BUSY: _in_use(self.path)}
            raise known.get(error.sqlite_errorcode, error) from None
        if self.value("PRAGMA application_id") != _APPLICATION:
            raise foreign
        return int(self.value("PRAGMA user_version"))

    def _prepare(self) -> None:
        # What is deleted is overwritten, so that it is gone from the file when its time is up.
        self._db.executescript("PRAGMA synchronous = FULL; PRAGMA secure_delete = ON")
        self.upgrade()
        self._db.executescript("PRAGMA journal_mode = WAL; PRAGMA journal_size_limit = 8388608")
        with self.transaction(write=False):
            self.unlock()

    def upgrade(self) -> None:
        if self.version < VERSION:
            with self.making_tables():
                self.create_tables()
                if self.version == 1:
                    _upgrade_version_1(self)
            self._db.executescript("VACUUM; PRAGMA wal_checkpoint(TRUNCATE)")

    @contextmanager
    def making_tables(self) -> Iterator[None]:
        with self.reporting_failures(), self._db:
            self._execute("BEGIN IMMEDIATE")
            self._execute(f"PRAGMA application_id = {_APPLICATION}")
            self._execute(f"PRAGMA user_version = {VERSION}")
            yield

    def copy_to(self, empty: Path) -> None:
        """As it is at one moment, while its service goes on."""
        with self.reporting_failures():
            self._execute("VACUUM INTO ?", [str(empty)])

    def _execute(self, statement: str, values: Sequence[Any] = ()) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    def blocks(self, query: str, *values: Any) -> Iterator[list[tuple[Any, ...]]]:
        cursor = self._execute(query, values)
        while block := cursor.fetchmany(ROWS_IN_A_BLOCK):
            yield block

    def reader(self) -> "SQLiteStore":
        return SQLiteStore(self.path)

    def _begin(self, write: bool) -> str:
        self._execute("BEGIN IMMEDIATE" if write else "BEGIN")
        return str(self.value("SELECT facts FROM steelyard_facts"))


def lock_file(path: Path) -> Path:
    return _beside(path, "-lock")


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """SQLite's lock on an empty file beside the store, which ends however the process does."""
    with ExitStack() as stack:
        try:
            lock = stack.enter_context(closing(sqlite3.connect(lock_file(path), timeout=0)))
            lock.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
        except sqlite3.Error as error:
            is_held = error.sqlite_errorcode == sqlite3.SQLITE_BUSY
            raise (_in_use(path) if is_held else _unwritable(path, error)) from None
        yield


def drop_foreign_journal(path: Path) -> None:
    """A backup that was copied over a killed store must not be read with that store's journal."""
    with suppress(OSError):
        if _beside(path, "-wal").exists():
            with path.open("rb") as file:
                header = file.read(_JOURNAL_BYTE + 1)
            if header[_JOURNAL_BYTE:] == b"\x01":
                _beside(path, "-wal").unlink()
                _beside(path, "-shm").unlink()


def _beside(path: Path, ending: str) -> Path:
    real = path.resolve()
    return real.with_name(real.name + ending)


def _unwritable(path: Path, cause: object) -> StoreError:
    return StoreError(f"Cannot open the store {path}: {cause}. Name a file that can be written.")


def _in_use(path: Path) -> StoreError:
    return StoreError(
        f"The store {path} is in use by another process. Stop that one first, or name another file."
    )


def _upgrade_version_1(store: SQLiteStore) -> None:
    """Version 1 held ids and numeric keys in the clear, and labels as text."""
    hashed, number = store.hashed, 0
    for block in store.blocks("SELECT * FROM events ORDER BY rowid"):
        events = []
        for key, time, text, label, arrival, seeded in block:
            cells = {}
            for name, cell in json.loads(text).items():
                if isinstance(cell, int):
                    cells[KEY + name] = NA if cell == NA else hashed(str(cell))
                else:
                    cells[AMOUNT + name] = cell
            number += 1
            key, arrival = NA if key is None else hashed(key), NA if arrival is None else arrival
            # Nothing says which labels were posted, so all stand against a history, as they did.
            reported = NEVER if int(label) == UNLABELLED else time
            events.append(
                (number, key, time, json.dumps(cells), int(label), arrival, reported, seeded)
            )
        store.insert("events", events)
    for block in store.blocks("SELECT * FROM answers"):
        answers = [(hashed(key), f":{hashed(digest.hex())}", *rest) for key, digest, *rest in block]
        store.insert("answers", answers)
    store.insert("quotas", store.rows("SELECT * FROM places"))
    store.facts |= dict(store.rows("SELECT * FROM facts WHERE value IS NOT NULL"))
    store.facts |= {"events": number, "last event": number}
    store.write("UPDATE steelyard_facts SET facts = ?", json.dumps(store.facts))
    for table in ("events", "answers", "places", "facts"):
        store.write(f"DROP TABLE {table}")
