"""Opening a store by its name, and the `store` commands: backup, restore and export."""

import json
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from datetime import UTC, datetime
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any

import pandas as pd

from steelyard._support.atomic import atomic_path
from steelyard.errors import InputError
from steelyard.serve.records import RecordedRow, read_records
from steelyard.serve.sqlite import SQLiteStore, drop_foreign_journal, lock_file, locked
from steelyard.serve.store import TABLES, VERSION, Store, StoreError
from steelyard.tables.table import Table
from steelyard.tables.writers import check_table_output, open_writer

if TYPE_CHECKING:
    from steelyard.serve.postgres import PostgresStore


def is_url(location: str | Path) -> bool:
    return "://" in str(location)


def held_store(location: str | Path) -> AbstractContextManager[Store]:
    """For a service: made or upgraded if need be."""
    if is_url(location):
        return _postgres(str(location)).held()
    return SQLiteStore.held(Path(location))


def _postgres(url: str) -> "PostgresStore":
    scheme = url.partition("://")[0]
    if scheme.partition("+")[0] not in ("postgres", "postgresql"):
        raise InputError(f"A store is a file's name or postgresql://..., not {scheme}://...")
    if not find_spec("psycopg"):
        raise InputError("A store in PostgreSQL needs an extra: pip install 'steelyard[sql]'")
    from steelyard.serve.postgres import PostgresStore

    return PostgresStore(url)


@contextmanager
def _existing(location: str) -> Iterator[Store]:
    """Only to be read, so its service may go on."""
    if is_url(location):
        store: Store = _postgres(location)
    elif Path(location).is_file():
        drop_foreign_journal(Path(location))
        store = SQLiteStore(Path(location))
    else:
        raise InputError(f"There is no store {location}.")
    with closing(store):
        if not store.version:
            raise InputError(f"There is no store in {store.name}: no service has used it.")
        yield store


def back_up(store: str, output: Path) -> None:
    """One file that holds the store as it is at one moment, and is itself a store."""
    if lock_file(output).exists() or output.resolve() == Path(store).resolve():
        raise InputError(
            f"{output} is a service's store, which a backup must not replace. Name another file, "
            "or see `steelyard store restore`."
        )
    if output.is_file():  # Only an earlier backup may be replaced, so that a slip loses no data.
        try:
            SQLiteStore(output).close()
        except StoreError:
            raise InputError(f"{output} exists and is no backup. Name another file.") from None
    with _existing(store) as source:
        _copy_to_file(source, output)


def restore(backup: str, target: str, replace: bool) -> None:
    exists = InputError("That store exists. Give --replace to lose what it holds, or name another.")
    if not is_url(target):
        if Path(target).exists() and not replace:
            raise exists
        with _existing(backup) as source, locked(Path(target)):
            _copy_to_file(source, Path(target))
        return
    with TemporaryDirectory() as folder, closing(_postgres(target)) as store:
        copy = Path(folder, "store")
        with _existing(backup) as original:
            _copy_to_file(original, copy)
        with closing(SQLiteStore(copy)) as source, store.making_tables() as is_new:
            if not (is_new or replace):
                raise exists
            if not is_new and store.has_other_callers():
                raise InputError(f"{store.name} is in use. Stop its replicas first.")
            source.upgrade()
            _copy_tables(source, store)


def _copy_to_file(source: Store, path: Path) -> None:
    with atomic_path(path) as temporary:
        temporary.chmod(0o600)
        if isinstance(source, SQLiteStore):
            source.copy_to(temporary)
        else:
            with closing(SQLiteStore(temporary)) as target, target.making_tables():
                _copy_tables(source, target)
    drop_foreign_journal(path)


def _copy_tables(source: Store, target: Store) -> None:
    """In a transaction of the target's."""
    for table in TABLES:
        target.write(f"DROP TABLE IF EXISTS steelyard_{table}")
    target.create_tables()
    target.write("DELETE FROM steelyard_facts")
    with source.transaction(write=False):
        for table in TABLES:
            for block in source.blocks(f"SELECT * FROM steelyard_{table}"):
                target.insert(table, block)


def export(location: str, output: str) -> int:
    """Write the recorded rows as `predict` would have, with their labels. Gives their number."""
    check_table_output(output, [] if is_url(location) else [location])
    count = 0
    # As JSON Lines they are read by the rules of any file, and their columns may differ by row.
    with TemporaryDirectory() as folder:
        lines = Path(folder, "rows.jsonl")
        with _existing(location) as store, lines.open("w") as file:
            if store.version == VERSION:
                with store.transaction(write=False):
                    for block in read_records(store):
                        names, count = store.facts["label columns"], count + len(block)
                        file.writelines(json.dumps(_exported(x, names)) + "\n" for x in block)
        if not count:
            raise InputError(f"{store.name} holds no recorded rows. Serve with --record 180d.")
        table = Table(lines, infer=False)
        with open_writer(output) as writer:
            for batch in table.batches():
                writer.write(pd.DataFrame(index=batch.frame.index), batch)
    return count


def _exported(record: RecordedRow, label_columns: list[str | None]) -> dict[str, Any]:
    row, (target, label_time) = record.row, label_columns
    row[str(target)] = record.label
    if label_time:
        row[label_time] = record.label_time
    added = {k: x for k, x in record.answer.items() if not k.startswith(("reason_", "warnings"))}
    added["decided_at"] = datetime.fromtimestamp(record.received, UTC).isoformat("T", "seconds")
    if record.shadow:
        added |= {f"shadow_{name}": record.shadow[name] for name in ("decision", "model")}
    # The row's own columns keep their names, such as a car's `model`, since a refit reads them.
    return row | {f"answer_{name}" if name in row else name: x for name, x in added.items()}
