"""What every reader offers, a file's cells in batches, and the sizes past which it refuses."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from itertools import count, islice
from typing import Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard._support.spool import SpooledBatches
from steelyard.errors import InputError
from steelyard.values.cells import BLANKS, Cells, among_text, as_text, is_text, mask_of
from steelyard.values.column_format import ColumnFormat

_BATCH_CELLS = 3_000_000
_BATCH_BYTES = 64_000_000
_FIRST_ROWS = 64  # Their size tells how many to take at a time.
_TOTAL = re.compile(
    r"(grand )?totals?|sum|summe|gesamt|totale|totaal|итого|всего|合计|总计|合計", re.IGNORECASE
)
MOST_COLUMNS = 20_000
MOST_CELL_BYTES = 1_000_000
MOST_LINE_BYTES = 4_000_000
MOST_CLASSES = 1_000
MOST_WORKBOOK_BYTES = 1_000_000_000
MOST_SHEET_CELLS = 50_000_000


class FormatReader(ABC):
    """One format's view of a file. Reading can be repeated."""

    names: list[str]
    separator = ","
    needs_bom = False  # Whether a CSV made from this one needs a byte-order mark.
    named = True  # Whether the column names are the file's own.
    keeps_types = False  # Whether digits that are stored as text were meant as text.
    nameless: tuple[str, ...] = ()  # Columns that have a place in the header but no name.
    decimal: str | None = None  # The decimal mark, if the format fixes one for numbers in text.
    row_count: int | None = None  # If it is known without reading the rows.

    def __init__(self, file: str) -> None:
        self.file = file
        self.kinds: dict[str, str] = {}  # What the format itself declares.
        self.formats: dict[str, ColumnFormat] = {}  # What it shows, and its cells do not.
        self.notes: dict[str, None] = {}  # An ordered set, as a second pass says the same.
        self.repeats: dict[str, str] = {}  # A column's name -> the name that it had in the file.

    def note(self, text: str) -> None:
        self.notes[text] = None

    def distinct_names(self, names: Iterable[str]) -> list[str]:
        """The names, with `a.1`, `a.2`... for the repeats of `a`, as pandas has them."""
        given = list(names)
        check_width(len(given), self.file)
        taken = set(given)
        suffixes: dict[str, Iterator[int]] = {}
        for position, name in enumerate(given):
            if name in suffixes:
                numbered = (f"{name}.{n}" for n in suffixes[name])
                given[position] = next(x for x in numbered if x not in taken)
                taken.add(given[position])
                self.repeats[given[position]] = name
            else:
                suffixes[name] = count(1)
        return given

    @abstractmethod
    def pieces(self) -> Iterator[Cells]:
        """Every row once, in order, in pieces of bounded size."""

    def batches(self) -> Iterator[Cells]:
        """Small pieces are joined, to be worth the fixed cost of handling a batch."""
        held: list[Cells] = []
        rows = size = 0
        for piece in self.pieces():
            if rows >= batch_rows(piece.table.num_columns) or size >= _BATCH_BYTES:
                yield joined(held)
                held, rows, size = [], 0, 0
            if len(piece):
                held.append(piece)
                rows += len(piece)
                size += piece.table.get_total_buffer_size()
        if held:
            yield joined(held)

    def whole(self) -> list[Cells]:
        return list(self.batches())

    def only(self, names: list[str]) -> Self:
        """A reader of at least these columns. Most formats must read them all."""
        return self

    def without_totals(self, batches: Iterable[Cells]) -> Iterator[Cells]:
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
            self.note(f"{self.file}: row {last.rows[-1]} holds totals and was left out.")
            last = last.keep(last.rows != last.rows[-1])
        if len(last):
            yield last


class InMemoryReader(FormatReader):
    """A format whose library gives the whole table at once."""

    held: list[Cells]

    def pieces(self) -> Iterator[Cells]:
        step = batch_rows(len(self.names))
        for cells in self.held:
            for start in range(0, len(cells), step):
                yield Cells(cells.table.slice(start, step), cells.rows[start:][:step], self.file)


class ArrowSpool:
    """Tables with the same columns, kept on disk. They come back with one type for each column."""

    def __init__(self) -> None:
        self._tables = SpooledBatches[pa.Table]()
        self.schema, self.rows = pa.schema([]), 0

    def append(self, table: pa.Table) -> None:
        types = [x.value_type if pa.types.is_dictionary(x) else x for x in table.schema.types]
        if self.rows:
            types = list(map(_common_type, self.schema.types, types))
        self.schema = pa.schema(zip(table.column_names, types, strict=True))
        if len(table):
            self._tables.append(table)
            self.rows += len(table)

    def __iter__(self) -> Iterator[pa.Table]:
        for table in self._tables:
            columns = list(map(_as_type, table.columns, self.schema.types))
            yield pa.table(columns, schema=self.schema)


def _common_type(*types: pa.DataType) -> pa.DataType:
    try:
        schemas = [pa.schema([("", kind)]) for kind in types]
        return pa.unify_schemas(schemas, promote_options="permissive").types[0]
    except pa.ArrowException:
        return pa.large_string()


def _as_type(column: pa.ChunkedArray, kind: pa.DataType) -> pa.Array | pa.ChunkedArray:
    if kind == pa.large_string() and pa.types.is_floating(column.type):
        return pa.array(list(map(among_text, column.to_pylist())), kind)
    return as_text(column) if kind == pa.large_string() else column.cast(kind, safe=False)


def batch_rows(width: int, row_bytes: float = 1.0) -> int:
    return max(min(_BATCH_CELLS // max(width, 12), int(_BATCH_BYTES / max(row_bytes, 1))), 1)


def joined(pieces: Sequence[Cells]) -> Cells:
    rows = np.concatenate([piece.rows for piece in pieces])
    table = pa.concat_tables(piece.table for piece in pieces)
    return Cells(table, rows, pieces[0].file)


def from_text_rows(
    numbered_rows: Iterator[tuple[int, Sequence[str | None]]], names: list[str], file: str
) -> Iterator[Cells]:
    """Pieces of a tenth of a batch, from rows of Python's strings."""
    count = _FIRST_ROWS
    while block := list(islice(numbered_rows, count)):
        numbers, rows = zip(*block, strict=True)
        table = pa.table([pa.array(x, pa.string()) for x in zip(*rows, strict=True)], names=names)
        count = batch_rows(len(names), table.nbytes / len(block)) // 10 + 1
        yield Cells(table, np.array(numbers), file)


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


def check_width(columns: int, file: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{file} has at least {columns:,} columns; the limit is {MOST_COLUMNS:,}. "
            "Keep one row per case, and only the columns that matter."
        )
