"""From what a user typed to files, decompressed, and from a file's bytes to lines of text."""

import bz2
import csv
import glob
import gzip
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
from contextlib import AbstractContextManager, contextmanager, nullcontext
from fnmatch import fnmatch
from io import TextIOWrapper
from itertools import groupby
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast

import chardet
import pyarrow as pa

from steelyard.errors import InputError, did_you_mean, listed
from steelyard.tables.reader import MOST_LINE_BYTES

Location = str | os.PathLike[str]
# Tables that keep their history, and the log by which their folder is known.
_VERSIONED = {
    "a Delta Lake": "_delta_log",
    "an Apache Hudi": ".hoodie",
    "an Apache Iceberg": "metadata/*.metadata.json*",
}
_DECOMPRESSION_ERRORS = (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile)
_OPENERS: dict[bytes, Callable[[Path], Any]] = {rb"BZh\d1AY": bz2.open, b"\xfd7zXZ": lzma.open}
_BESIDE_A_TABLE = re.compile(r"(?i)(readme|licen[cs]e)\b.*|.*\.(names|md|pdf)")
_MOST_BYTES = 8_000_000
# A table has too few words to tell one single-byte code page from another.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "cp932", "cp949", "cp1252"),
)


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
    except (OSError, csv.Error, pa.ArrowException, *_DECOMPRESSION_ERRORS) as e:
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


def _scratch_copy(opened: AbstractContextManager[IO[bytes]], owner: object) -> Path:
    copy = scratch_file(owner)
    with opened as stream, copy.open("wb") as sink:
        shutil.copyfileobj(stream, sink)
    return copy


def is_url(location: str) -> bool:
    return re.match(r"[A-Za-z][\w+.-]+://", location) is not None


def as_path(location: str) -> Path:
    return Path(os.path.expanduser(location))  # noqa: PTH111  (Path's own can raise)


def find_files(location: str, owner: object) -> list[Path]:
    """The files that a path, a folder, a pattern or `-` stands for."""
    path = as_path(location)
    if location == "-" or path.is_fifo() or (path.is_char_device() and path.name == "stdin"):
        # A pipe can be read only once, and a table is read more often.
        pipe = nullcontext(sys.stdin.buffer) if location == "-" else path.open("rb")
        return [_scratch_copy(pipe, owner)]
    if path.is_file():
        return [path]
    matches = [str(path)] if path.is_dir() else glob.glob(str(path), recursive=True)  # noqa: PTH207
    found = [match for match in map(Path, matches) if not _enters_hidden_folder(match, path)]
    files = {file for match in found for file in _data_files(match)}
    _refuse_versioned_tables(files, location)
    if not files or not location:
        if path.is_dir():
            raise InputError(f"The folder {location!r} holds no table. Name a file.")
        beside = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
        raise InputError(f"There is no file {location}.{did_you_mean(path.name, beside)}")
    return sorted(files, key=_natural_order)


def check_exists(location: str) -> None:
    """Refuse a name that stands for no file, without reading any."""
    with reading(location):
        if not (location == "-" or is_url(location) or as_path(location).exists()):
            find_files(location, None)


def first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(16)


def decompressed(path: Path, file: str, owner: object) -> Path:
    """The one table in a zip, bzip2 or xz file. Any other file, and a workbook, is itself."""
    start = first_bytes(path)
    if start.startswith(b"PK\x03\x04"):
        with zipfile.ZipFile(path) as archive:
            is_workbook = "xl/workbook.xml" in archive.namelist()
            return path if is_workbook else _scratch_copy(_only_table(archive, file), owner)
    opener = next((x for mark, x in _OPENERS.items() if re.match(mark, start)), None)
    return _scratch_copy(opener(path), owner) if opener else path


def _only_table(archive: zipfile.ZipFile, file: str) -> IO[bytes]:
    paths = {x.filename: PurePosixPath(x.filename) for x in archive.infolist() if not x.is_dir()}
    names = [
        name
        for name, path in paths.items()
        if not (any(map(_is_hidden, path.parts)) or _BESIDE_A_TABLE.fullmatch(path.name))
    ]
    if len(names) != 1:
        raise InputError(
            f"{file} is a zip archive of {listed(paths, 4)}, not of one table, and not an xlsx "
            "workbook. Unpack it first, or save it as xlsx."
        )
    # An archive can unpack to a thousand times its size, and never to more than it declares.
    size, scratch = archive.getinfo(names[0]).file_size, tempfile.gettempdir()
    if size > shutil.disk_usage(scratch).free:
        raise InputError(
            f"{file} unpacks to {size:,} bytes, for which {scratch} has no room. "
            "Set TMPDIR to another folder."
        )
    try:
        return archive.open(names[0])
    except (NotImplementedError, RuntimeError) as error:  # Locked, or packed oddly.
        raise InputError(f"Cannot unpack {file}: {error}. Unpack it first.") from None


def _is_hidden(name: str) -> bool:
    """Spark and Dask leave markers, checksums and unfinished work beside the data."""
    return name.startswith(("_", ".")) and "=" not in name


def _enters_hidden_folder(match: Path, pattern: Path) -> bool:
    """Whether a wildcard has led into such a folder, which the pattern did not ask for."""
    asked = list(filter(_is_hidden, pattern.parts))
    return any(
        _is_hidden(part) and part not in asked and not any(fnmatch(part, name) for name in asked)
        for part in match.parts
    )


def _data_files(path: Path) -> Iterator[Path]:
    if path.is_file() and not path.name.startswith(("_", ".")):
        yield path
    elif path.is_dir():
        for inner in path.iterdir():
            if not _is_hidden(inner.name):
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


class TextFile:
    """A text file, compressed with gzip or not."""

    def __init__(self, path: Path, file: str, encoding: str | None) -> None:
        self.path = path
        self.file = file
        self.note: str | None = None
        self.gzipped = first_bytes(path).startswith(b"\x1f\x8b")
        self.encoding = encoding or self._encoding()

    def _bytes(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self.path)) if self.gzipped else self.path.open("rb")

    def _encoding(self) -> str:
        with self._bytes() as stream:
            start = stream.read(_MOST_BYTES + 1)  # The extra byte tells chardet that more follows.
        found = chardet.detect(
            start, max_bytes=_MOST_BYTES, include_encodings=_ENCODINGS, compat_names=False
        )
        # A few control characters make chardet call a small table binary, of no known type.
        encoding = found["encoding"] or "utf-8"
        if not found["encoding"] and found["mime_type"] != "application/octet-stream":
            raise InputError(
                f"{self.file} is not a table that Steelyard reads: its type is "
                f"{found['mime_type']}. Unpack it, or export it as CSV, Parquet or xlsx."
            )
        if not encoding.startswith(("utf", "ascii")):
            sample = re.search(
                r"[a-zA-Z]{0,12}[^\0-\x7f][^\r\n,;\t]{0,20}", start.decode(encoding, "replace")
            )
            self.note = (
                f"{self.file} is not Unicode, and was read as {encoding}. If "
                f"{sample and sample[0]!r} looks wrong, name the encoding with --encoding, such "
                "as cp1251 for Cyrillic or cp1250 for Central European text."
            )
        return "utf-8" if encoding == "ascii" else encoding

    def lines(self) -> Iterator[str]:
        """Each line with its own line end."""
        with reading(self.file), TextIOWrapper(self._bytes(), self.encoding, newline="") as text:
            for number, line in enumerate(iter(lambda: text.readline(MOST_LINE_BYTES), ""), 1):
                if len(line) >= MOST_LINE_BYTES:
                    raise InputError(
                        f"{self.file}, row {number}: the line is longer than the limit of "
                        f"{MOST_LINE_BYTES:,} bytes. A table has one line for each row."
                    )
                yield line.removeprefix("\ufeff")
