"""Write a file so that a reader, or a crash, sees the whole old one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import NamedTuple

from steelyard.errors import InputError

_LONGEST_NAME = 255


class _Written(NamedTuple):
    target: object
    final: Path
    temporary: Path


_waiting: ContextVar[list[_Written] | None] = ContextVar("waiting", default=None)


def check_writable(target: str | os.PathLike[str]) -> Path:
    """The file that writing to `target` would replace: a link keeps pointing at it."""
    final = Path(os.path.realpath(target))
    if os.path.lexists(final) and not final.is_file():
        raise InputError(f"Cannot write {target}: it is a folder or a device. Name a file.")
    if not os.path.isdir(final.parent):  # noqa: PTH112  (Path.is_dir can raise)
        raise InputError(f"Cannot write {target}: there is no folder {final.parent}. Create it.")
    if len(os.fsencode(final.name)) > _LONGEST_NAME:
        raise InputError(f"Cannot write {target}: the name is too long. Choose a shorter one.")
    if not os.access(final.parent, os.W_OK):
        raise InputError(f"Cannot write {target}: {final.parent} is read-only. Choose another.")
    return final


@contextmanager
def all_or_none() -> Iterator[list[_Written]]:
    """Hold back the files that this thread writes in the block, until every one is whole."""
    if (further_out := _waiting.get()) is not None:
        yield further_out
        return
    waiting: list[_Written] = []
    token = _waiting.set(waiting)
    try:
        yield waiting
        _put_in_place(waiting)
    finally:
        _waiting.reset(token)
        for written in waiting:
            _remove(written.temporary)


@contextmanager
def atomic_path(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write to, which replaces `target` if the block succeeds."""
    final = check_writable(target)
    written = _Written(target, final, _temporary_beside(final))
    try:
        with _write_errors(target):
            written.temporary.touch(exist_ok=False)
            _copy_access(final, written.temporary)
            yield written.temporary
            _copy_access(final, written.temporary)  # The block may have put another file there.
            with written.temporary.open("rb+") as file:
                os.fsync(file.fileno())
        with all_or_none() as waiting:
            waiting.append(written)
    except BaseException:
        _remove(written.temporary)
        raise


def _put_in_place(files: list[_Written]) -> None:
    """Rename each file, and undo that if a later one fails."""
    if not files:
        return
    (target, final, temporary), *later = files
    old = _temporary_beside(final)
    try:
        with _write_errors(target):
            if later and final.exists():
                try:
                    old.hardlink_to(final)
                except OSError:  # Some file systems have no links.
                    shutil.copy2(final, old)
            temporary.replace(final)
        try:
            _put_in_place(later)
        except BaseException:
            if old.exists():
                old.replace(final)
            else:
                final.unlink()
            raise
    finally:
        _remove(old)


def _temporary_beside(final: Path) -> Path:
    # Hidden and without the target's ending, so that what a killed process leaves matches no glob.
    return final.with_name(f".{final.name[:40]}.{secrets.token_hex(4)}.partial")


def _copy_access(old: Path, new: Path) -> None:
    """The old file's permissions, access list, group and owner, as far as this user may."""
    if not old.exists():
        return
    before = old.stat()
    for owner in (before.st_uid, -1) if hasattr(os, "chown") else ():
        with suppress(OSError):
            os.chown(new, owner, before.st_gid)
    shutil.copystat(old, new)
    os.utime(new)
    if new.stat().st_gid != before.st_gid:  # Another group gets no more than everybody has.
        new.chmod(before.st_mode & (0o707 | before.st_mode << 3 & 0o070))


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


@contextmanager
def _write_errors(target: object) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise InputError(
            f"Cannot write {target}: {cause}. Nothing was changed; "
            "choose a place that you can write to and that has room."
        ) from error
