"""From what a user typed to files, and from their bytes to text."""

import csv
import glob
import gzip
import os
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from itertools import groupby, islice
from pathlib import Path
from typing import IO, cast

import chardet
import pyarrow as pa

from steelyard.atomic import check_writable
from steelyard.errors import InputError, did_you_mean
from steelyard.tables.limits import MOST_LINE_BYTES

Location = str | os.PathLike[str]
_BLOCK = 100_000
_BLOCKS_SEARCHED = 640
_MONEY = re.compile(rb"[-( ]*[\x80\xa3][-\d. )]*|[-\d. ]+[\x80\xa3]")  # € and £ on Windows.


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


def check_output(output: Location, inputs: Iterable[Location | None]) -> None:
    """Refuse an output that cannot be written, or is an input under any of its names."""
    if os.fspath(output) == "-":
        return
    target = check_writable(output)
    for given in inputs:
        if given and target.exists() and Path(given).exists() and target.samefile(given):
            raise InputError(f"The output {output} is also an input. Choose another name for it.")


class TextFile:
    """A text file in any encoding, packed with gzip or not."""

    def __init__(self, path: Path, file: str, encoding: str | None) -> None:
        self.path = path
        self.file = file
        self.note: str | None = None
        with path.open("rb") as raw:
            self.packed = raw.read(2) == b"\x1f\x8b"
        self.encoding = encoding or self._detect_encoding()

    def _bytes(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self.path)) if self.packed else self.path.open("rb")

    def _detect_encoding(self) -> str:
        with self._bytes() as stream:
            blocks = iter(lambda: stream.read(_BLOCK) + stream.readline(_BLOCK), b"")
            for block in islice(blocks, _BLOCKS_SEARCHED):
                if not block.isascii() or block.count(0) > len(block) // 4:
                    break
            else:
                return "utf-8"
        if b"\0" not in block:
            # chardet is made for prose, so it gets each word once and none of the figures.
            cells = dict.fromkeys(re.split(rb'[,;"\x00-\x1f]', block))
            block = b" ".join(c for c in cells if not (c.isascii() or _MONEY.fullmatch(c)))
        encoding = chardet.detect(
            block,
            empty_input_encoding="cp1252",
            encoding_era=chardet.EncodingEra.MODERN_WEB,
            prefer_superset=True,
            compat_names=False,
        )["encoding"]
        if encoding is None:
            raise InputError(
                f"{self.file} is not a table that Steelyard reads. Use CSV, Parquet, xlsx, JSON "
                "Lines, ARFF, KEEL or LIBSVM; if it is text, name its encoding with --encoding."
            )
        if not encoding.startswith("utf") and (words := block.decode(encoding, "replace").split()):
            self.note = (
                f"{self.file} is not Unicode, and was read as {encoding}. If "
                f"{' '.join(words[:3])[:40]!r} looks wrong, name the encoding with --encoding."
            )
        return encoding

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
