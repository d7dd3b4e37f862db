"""Cells as a file holds them, before anyone asks what they mean."""

import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.errors import InputError
from steelyard.tables.limits import MOST_CELL_BYTES

BLANKS = " \t\r\n\0\x1a\xa0\u200b\u202f\u3000\ufeff"
#: A cell that starts with the mark that keeps a spreadsheet from running it.
MARKED_FORMULA = r"^'([-=+@])"
_BATCH_CELLS = 3_000_000
_BATCH_BYTES = 64_000_000
_TOTAL = re.compile(
    r"(grand )?totals?|sum|summe|gesamt|totale|totaal|итого|всего|合计|总计|合計", re.IGNORECASE
)


@dataclass(frozen=True)
class Cells:
    """Some rows of a file, with the numbers under which an editor shows them."""

    table: pa.Table
    rows: np.ndarray
    file: str

    def __len__(self) -> int:
        return len(self.rows)

    def keep(self, mask: np.ndarray) -> "Cells":
        return Cells(self.table.filter(mask), self.rows[mask], self.file)

    def place(self, column: str, index: int) -> str:
        return f"{self.file}, column {column!r}, row {self.rows[index]}"


class Source(ABC):
    """One format's view of a file. Reading can be repeated."""

    names: list[str]
    separator = ","
    marked_utf8 = False  # Whether a CSV made from this one needs a byte-order mark.
    named = True  # Whether the column names are the file's own.

    def __init__(self, file: str) -> None:
        self.file = file
        self.kinds: dict[str, str] = {}  # What the format itself declares.
        self.notes: dict[str, None] = {}  # An ordered set, as a second pass says the same.

    @abstractmethod
    def batches(self) -> Iterator[Cells]:
        """Every row once, in order, in pieces of bounded size."""

    def whole(self) -> list[Cells]:
        return list(self.batches())


def batch_rows(width: int) -> int:
    return max(_BATCH_CELLS // max(width, 12), 1)


def joined(pieces: Sequence[Cells]) -> Cells:
    files = {piece.file for piece in pieces}
    rows = np.concatenate([piece.rows for piece in pieces])
    table = pa.concat_tables(piece.table for piece in pieces)
    return Cells(table, rows, files.pop())


def gathered(pieces: Iterable[Cells]) -> Iterator[Cells]:
    """Join small pieces into batches that are worth the fixed cost of handling one."""
    held: list[Cells] = []
    rows = size = 0
    for piece in pieces:
        if rows >= batch_rows(piece.table.num_columns) or size >= _BATCH_BYTES:
            yield joined(held)
            held, rows, size = [], 0, 0
        if len(piece):
            held.append(piece)
            rows += len(piece)
            size += piece.table.get_total_buffer_size()
    if held:
        yield joined(held)


def from_records(
    records: Iterable[tuple[int, Sequence[str | None]]], names: list[str], file: str
) -> Iterator[Cells]:
    """Batches from numbered rows of Python strings."""
    remaining = iter(records)

    def pieces() -> Iterator[Cells]:
        while block := list(islice(remaining, batch_rows(len(names)) // 10 + 1)):
            numbers, rows = zip(*block, strict=True)
            columns = [pa.array(column, pa.string()) for column in zip(*rows, strict=True)]
            yield Cells(pa.table(columns, names=names), np.array(numbers), file)

    return gathered(pieces())


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Any column as one array of strings, with nulls where it has none."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowException:  # Lists, records and raw bytes have no cast.
        values = [
            None if value is None else json.dumps(value, ensure_ascii=False, default=str)
            for value in column.to_pylist()
        ]
        return pa.array(values, pa.large_string())
    if pa.types.is_timestamp(column.type):
        text = pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?|\.0+)$", "")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def mask_of(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(flags.fill_null(False))


def check_cell_lengths(cells: Cells) -> None:
    for name, column in zip(cells.table.column_names, cells.table.columns, strict=True):
        if is_text(column) and column.get_total_buffer_size() > MOST_CELL_BYTES:
            too_long = mask_of(pc.greater(pc.binary_length(column), MOST_CELL_BYTES))
            if too_long.any():
                raise InputError(
                    f"{cells.place(name, int(too_long.argmax()))}: the cell is longer than the "
                    f"limit of {MOST_CELL_BYTES:,} bytes. Shorten it, or close its quote."
                )


def without_empty_rows(cells: Cells) -> Cells:
    empty = np.arange(len(cells))
    for column in cells.table.columns:
        left = column if len(empty) == len(cells) else column.take(empty)
        filled = pc.not_equal(pc.utf8_trim(left, BLANKS), "") if is_text(left) else left.is_valid()
        empty = empty[~mask_of(filled)]
        if not len(empty):
            return cells
    return cells.keep(~np.isin(np.arange(len(cells)), empty))


def without_totals(batches: Iterable[Cells], notes: dict[str, None]) -> Iterator[Cells]:
    """Leave out the row of sums with which a spreadsheet ends."""
    last = None
    for batch in filter(len, batches):
        if last is not None:
            yield last
        last = batch
    if last is None:
        return
    ending = [as_text(column[-1:])[0].as_py() or "" for column in last.table.columns]
    filled = [text for cell in ending if (text := cell.strip(BLANKS + ":"))]
    words = [text for text in filled if any(map(str.isalpha, text))]
    if len(words) == 1 and _TOTAL.fullmatch(filled[0]) and len(filled) < len(ending):
        notes[f"{last.file}: row {last.rows[-1]} holds totals and was left out."] = None
        last = last.keep(last.rows != last.rows[-1])
    if len(last):
        yield last
