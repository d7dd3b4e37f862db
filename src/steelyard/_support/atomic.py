"""Write a file so that a reader, or a crash, sees the whole old one or the whole new one."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from steelyard.errors import InputError

_LONGEST_NAME = 255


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
def atomic_path(target: str | os.PathLike[str]) -> Iterator[Path]:
    """Give a temporary path to write to, which replaces `target` if the block succeeds."""
    final = check_writable(target)
    # Hidden and without the target's ending, so that what a killed process leaves matches no glob.
    temporary = final.with_name(f".{final.name[:40]}.{secrets.token_hex(4)}.partial")
    try:
        temporary.touch(exist_ok=False)
        if final.exists():
            shutil.copymode(final, temporary)
        yield temporary
        with temporary.open("rb+") as written:
            os.fsync(written.fileno())
        temporary.replace(final)
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno else str(error)
        raise InputError(
            f"Cannot write {target}: {cause}. Nothing was changed; "
            "choose a place that you can write to and that has room."
        ) from error
    finally:
        with suppress(OSError):
            temporary.unlink()
