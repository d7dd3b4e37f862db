"""From a file's bytes to lines of text."""

import gzip
import re
from collections.abc import Iterator
from io import TextIOWrapper
from itertools import islice
from pathlib import Path
from typing import IO, cast

import chardet

from steelyard.errors import InputError
from steelyard.tables.files import reading
from steelyard.tables.limits import MOST_LINE_BYTES

_BLOCK = 100_000
_BLOCKS_SEARCHED = 640
_MONEY = re.compile(rb"[-( ]*[\x80\xa3][-\d. )]*|[-\d. ]+[\x80\xa3]")  # € and £ on Windows.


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
