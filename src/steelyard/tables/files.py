"""From what a user typed to files that can be read."""

import bz2
import csv
import glob
import lzma
import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from fnmatch import fnmatch
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO, Any

import pyarrow as pa

from steelyard.errors import InputError, did_you_mean, listed

Location = str | os.PathLike[str]
# Tables that keep their history, and the log by which their folder is known.
_VERSIONED = {
    "a Delta Lake": "_delta_log",
    "an Apache Hudi": ".hoodie",
    "an Apache Iceberg": "metadata/*.metadata.json*",
}
_BADLY_PACKED = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_UNPACKERS: dict[bytes, Callable[[Path], Any]] = {rb"BZh\d1AY": bz2.open, b"\xfd7zXZ": lzma.open}
_BESIDE_A_TABLE = re.compile(r"(?i)(readme|licen[cs]e)\b.*|.*\.(names|md|pdf)")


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
    except (OSError, csv.Error, pa.ArrowException, *_BADLY_PACKED) as e:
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


def is_url(location: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", location) is not None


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
    found = [match for match in map(Path, matches) if not _passes_aside(match, path)]
    files = {file for match in found for file in _data_files(match)}
    _refuse_versioned_tables(files, location)
    if not files or not location:
        if path.is_dir():
            raise InputError(f"The folder {location!r} holds no table. Name a file.")
        beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise InputError(f"There is no file {location}.{did_you_mean(path.name, beside)}")
    return sorted(files, key=_natural_order)


def unpacked(path: Path, file: str, owner: object) -> Path:
    """The one table in a zip, bzip2 or xz file. Any other file, and a workbook, is itself."""
    with path.open("rb") as stream:
        start = stream.read(8)
    with ExitStack() as stack:
        packed: IO[bytes] | None = None
        if start.startswith(b"PK\x03\x04"):
            archive = stack.enter_context(zipfile.ZipFile(path))
            if "xl/workbook.xml" not in archive.namelist():
                packed = _only_table(archive, file)
        elif opener := next((x for mark, x in _UNPACKERS.items() if re.match(mark, start)), None):
            packed = opener(path)
        if packed is None:
            return path
        with packed, (copy := scratch_file(owner)).open("wb") as sink:
            shutil.copyfileobj(packed, sink)
    return copy


def _only_table(archive: zipfile.ZipFile, file: str) -> IO[bytes]:
    paths = {x.filename: PurePosixPath(x.filename) for x in archive.infolist() if not x.is_dir()}
    names = [
        name
        for name, path in paths.items()
        if not (any(map(_is_aside, path.parts)) or _BESIDE_A_TABLE.fullmatch(path.name))
    ]
    if len(names) != 1:
        raise InputError(
            f"{file} is a zip archive of {listed(paths, 4)}, not of one table, and not an xlsx "
            "workbook. Unpack it first, or save it as xlsx."
        )
    # An archive can unpack to a thousand times its size, and never to more than it declares.
    if (size := archive.getinfo(names[0]).file_size) > shutil.disk_usage(
        tempfile.gettempdir()
    ).free:
        raise InputError(
            f"{file} unpacks to {size:,} bytes, for which {tempfile.gettempdir()} has no room. "
            "Set TMPDIR to another folder."
        )
    try:
        return archive.open(names[0])
    except (NotImplementedError, RuntimeError) as error:  # Locked, or packed oddly.
        raise InputError(f"Cannot unpack {file}: {error}. Unpack it first.") from None


def _is_aside(name: str) -> bool:
    """Spark and Dask leave markers, checksums and unfinished work beside the data."""
    return name.startswith(("_", ".")) and "=" not in name


def _passes_aside(match: Path, pattern: Path) -> bool:
    """Whether a wildcard has led into such a folder, which the pattern did not ask for."""
    asked = list(filter(_is_aside, pattern.parts))
    return any(
        _is_aside(part) and part not in asked and not any(fnmatch(part, name) for name in asked)
        for part in match.parts
    )


def _data_files(path: Path) -> Iterator[Path]:
    if path.is_file() and not path.name.startswith(("_", ".")):
        yield path
    elif path.is_dir():
        for inner in path.iterdir():
            if not _is_aside(inner.name):
                yield from _data_files(inner)


def _refuse_versioned_tables(files: set[Path], location: str) -> None:
    """Only such a table's log says which of its files and rows still count."""
    for folder in {folder for file in files for folder in file.resolve().parents}:
        for name, log in _VERSIONED.items():
            if glob.glob(log, root_dir=folder):  # noqa: PTH207
                raise InputError(
                    f"{location} holds files of {name} table, which keep deleted rows and old "
                    "versions of updated ones. Export the current rows as plain Parquet."
                )


def _natural_order(path: Path) -> list[str]:
    """Puts part.2 before part.10, the order in which they were written."""
    runs = groupby(str(path), str.isdigit)
    return ["".join(run).rjust(20 if digits else 0, "0") for digits, run in runs]
