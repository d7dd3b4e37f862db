"""Copying a store while it serves, and putting a copy back."""

from contextlib import closing
from pathlib import Path

from steelyard._support.atomic import atomic_path
from steelyard.errors import InputError
from steelyard.serve.sqlite import SQLiteStore, drop_foreign_journal, lock_file, locked


def back_up(store: Path, output: Path) -> None:
    """One file that holds the store as it is at one moment, and is itself a store."""
    if lock_file(output).exists() or output.resolve() == store.resolve():
        raise InputError(
            f"{output} is a service's store, which a backup must not replace. Name another file, "
            "or see `steelyard store restore`."
        )
    _copy(store, output)


def restore(backup: Path, store: Path, replace: bool) -> None:
    if store.exists() and not replace:
        raise InputError(f"{store} exists. Give --replace to lose what it holds, or name another.")
    with locked(store):
        _copy(backup, store)


def _copy(source: Path, target: Path) -> None:
    if not source.is_file():
        raise InputError(f"There is no store {source}.")
    with closing(SQLiteStore(source)) as store, atomic_path(target) as temporary:
        if not store.version:
            raise InputError(f"{source} is empty, so it is no Steelyard store.")
        temporary.chmod(0o600)
        store.copy_to(temporary)
    drop_foreign_journal(target)
