"""Which format a file is in. Its content decides, since a pipe has no name."""

import re
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from steelyard.errors import InputError
from steelyard.tables.arff import Arff
from steelyard.tables.cells import Source
from steelyard.tables.delimited import Delimited
from steelyard.tables.jsonlines import JsonLines
from steelyard.tables.libsvm import Libsvm
from steelyard.tables.options import ReadOptions
from steelyard.tables.parquet import Parquet
from steelyard.tables.textfile import TextFile
from steelyard.tables.workbook import Workbook

_SPARSE_LINE = re.compile(r"([^\s:,;|]++\s++)?(qid:\d++\s++)?(\d++:[^\s:,;|]++\s*+)++(#.*)?")


def open_source(
    paths: list[Path], file: str, options: ReadOptions, wanted: Collection[str]
) -> Source:
    """`wanted` names columns that the caller expects; they point to the sheet and the header."""
    starts = list(map(_first_bytes, paths))
    if all(start == b"PAR1" for start in starts):
        return Parquet(paths, file, Path(file))
    if len(paths) > 1:
        other = next(path for path, start in zip(paths, starts, strict=True) if start != b"PAR1")
        raise InputError(
            f"{file} stands for {len(paths)} files, and {other} is not Parquet. Name one file, "
            "or a pattern such as 'folder/*.parquet'."
        )
    if starts[0] == b"PK\x03\x04":
        return Workbook(paths[0], file, options, wanted)
    if starts[0] == b"\xd0\xcf\x11\xe0":
        raise InputError(
            f"{file} is an old .xls workbook or has a password. Save it as plain xlsx or CSV."
        )

    text = TextFile(paths[0], file, options.encoding)
    source = _text_source(text, options, wanted)
    if text.note:
        source.notes[text.note] = None
    return source


def _text_source(text: TextFile, options: ReadOptions, wanted: Collection[str]) -> Source:
    lines = (line.strip() for line in islice(text.lines(), 5_000))
    head = list(islice((line for line in lines if line and line[0] not in "%#"), 5))
    first = head[0].lower() if head else ""
    if first.startswith(("@relation", "@attribute")):
        return Arff(text)
    if re.match(r'\[?\s*\{\s*("|$)|\[$', first) or text.file.lower().endswith(".jsonl"):
        return JsonLines(text)
    sparse = [line for line in head if ":" in line]
    if sparse and all(_SPARSE_LINE.fullmatch(line) or _is_label(line) for line in head):
        return Libsvm(text, wanted)
    return Delimited(text, options, wanted)


def _first_bytes(path: Path) -> bytes:
    with path.open("rb") as stream:
        return stream.read(4)


def _is_label(line: str) -> bool:
    return re.fullmatch(r"[-+]?[\d.]+", line) is not None
