"""From what a user typed to files that can be read."""

import csv
import glob
import os
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path

import pyarrow as pa

from steelyard.errors import InputError, did_you_mean

Location = str | os.PathLike[str]


@contextmanager
def reading(file: str) -> Iterator[None]:
    """Turn the ways in which a file can be unreadable into our error."""
    try:
        yield
    except UnicodeError as error:
        raise InputError(
            f"{file} is not text in one encoding ({error}). Name the encoding with --encoding, "
            "or save the file as UTF-8."
        ) from None
    except (OSError, EOFError, zlib.error, zipfile.BadZipFile, csv.Error, pa.ArrowException) as e:
        if isinstance(e, MemoryError):
            raise
        if isinstance(e, OSError) and e.errno:
            raise InputError(f"Cannot read {file}: {os.strerror(e.errno)}.") from None
        raise InputError(
            f"Cannot read {file}: it is damaged or cut short ({str(e)[:200]}). Export it again."
        ) from None


def scratch_file(owner: object) -> Path:
    """A private temporary file that lasts as long as its owner."""
    descriptor, name = tempfile.mkstemp(prefix="steelyard-")
    os.close(descriptor)
    weakref.finalize(owner, Path(name).unlink, missing_ok=True)
    return Path(name)


def find_files(location: str, owner: object) -> list[Path]:
    """The files that a path, a folder, a pattern or `-` stands for."""
    path = Path(location).expanduser() if location.startswith("~/") else Path(location)
    if location == "-" or path.is_fifo() or (path.is_char_device() and path.name == "stdin"):
        # A pipe can be read only once, and a table is read more often.
        copy = scratch_file(owner)
        with copy.open("wb") as sink:
            if location == "-":
                shutil.copyfileobj(sys.stdin.buffer, sink)
            else:
                with path.open("rb") as pipe:
                    shutil.copyfileobj(pipe, sink)
        return [copy]
    if path.is_file():
        return [path]
    matches = [str(path)] if path.is_dir() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    files = {file for match in map(Path, matches) for file in _data_files(match)}
    if not files or not location:
        if path.is_dir():
            raise InputError(f"The folder {location!r} holds no table. Name a file.")
        beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise InputError(f"There is no file {location}.{did_you_mean(path.name, beside)}")
    return sorted(files, key=_natural_order)


def _data_files(path: Path) -> Iterator[Path]:
    if path.is_file() and not path.name.startswith(("_", ".")):
        yield path
    elif path.is_dir():
        for inner in path.iterdir():
            # Spark and Dask leave markers, checksums and logs beside the data.
            if "=" in inner.name or not inner.name.startswith(("_", ".")):
                yield from _data_files(inner)


def _natural_order(path: Path) -> list[str]:
    """Puts part.2 before part.10, the order in which they were written."""
    runs = groupby(str(path), str.isdigit)
    return ["".join(run).rjust(20 if digits else 0, "0") for digits, run in runs]
