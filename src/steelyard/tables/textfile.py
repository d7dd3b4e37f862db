"""From a file's bytes to lines of text."""

import csv
import gzip
import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import islice, takewhile
from pathlib import Path
from typing import IO, cast

import chardet

from steelyard.errors import InputError
from steelyard.tables.cells import MOST_LINE_BYTES
from steelyard.tables.files import reading, scratch_file

_MOST_BYTES = 8_000_000
# A table has too few words to tell one single-byte code page from another.
_ENCODINGS = (
    *("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("gb18030", "cp932", "cp949", "cp1252"),
)
_FIELDS = re.compile(r"(?i)#fields:?\s")
_UNSET = ("-", "(empty)")


class TextFile:
    """A text file, packed with gzip or not."""

    def __init__(self, path: Path, file: str, encoding: str | None) -> None:
        self.path = path
        self.file = file
        self.note: str | None = None
        with path.open("rb") as raw:
            self.packed = raw.read(2) == b"\x1f\x8b"
        self.encoding = encoding or self._encoding()

    def _bytes(self) -> IO[bytes]:
        return cast(IO[bytes], gzip.open(self.path)) if self.packed else self.path.open("rb")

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


def is_weblog(text: TextFile) -> bool:
    """Whether a `#fields` comment names its columns, as in Zeek's and web servers' logs."""
    comments = takewhile(lambda line: line.startswith("#"), islice(text.lines(), 50))
    return any(map(_FIELDS.match, comments))


def as_tsv(text: TextFile) -> TextFile:
    """Turn to a copy under a plain header. Comments leave empty lines: rows keep their numbers."""
    path, header, separator = scratch_file(text), None, "\t"
    with path.open("w", encoding="utf-8", newline="") as copy:
        writer = csv.writer(copy, delimiter="\t")
        for line in (line.rstrip("\r\n") for line in text.lines()):
            cells: list[str] = []
            if fields := _FIELDS.match(line):
                names = line[fields.end() :].strip()
                # Labels are often appended to Zeek's lines after runs of spaces.
                separator = " " if "\t" not in names else "\t|  +" if "  " in names else "\t"
                if names != header:  # Logs that were joined repeat it.
                    cells, header = re.split(separator, names), names
            elif line and not line.startswith("#"):
                cells = ["" if x in _UNSET else x for x in re.split(separator, line)]
            writer.writerow(cells)
    text.path, text.encoding, text.packed = path, "utf-8", False
    return text
