"""Cells as a file holds them, before anyone asks what they mean."""

import datetime
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import count, islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.errors import InputError
from steelyard.tables.limits import MOST_CELL_BYTES, check_width

BLANKS = " \t\r\n\0\x1a\xa0\u200b\u202f\u3000\ufeff"
#: A cell that starts with the mark that keeps a spreadsheet from running it.
MARKED_FORMULA = r"^'([-=+@])"
_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")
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

    def only(self, names: list[str]) -> "Cells":
        return Cells(self.table.select(names), self.rows, self.file)

    def place(self, column: str, index: int) -> str:
        return f"{self.file}, column {column!r}, row {self.rows[index]}"


class Source(ABC):
    """One format's view of a file. Reading can be repeated."""

    names: list[str]
    separator = ","
    marked_utf8 = False  # Whether a CSV made from this one needs a byte-order mark.
    named = True  # Whether the column names are the file's own.
    nameless: tuple[str, ...] = ()  # Columns that have a place in the header but no name.
    decimal: str | None = None  # The decimal mark, if the format fixes one for numbers in text.

    def __init__(self, file: str) -> None:
        self.file = file
        self.kinds: dict[str, str] = {}  # What the format itself declares.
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
                given[position] = next(
                    f for n in suffixes[name] if (f := f"{name}.{n}") not in taken
                )
                taken.add(given[position])
                self.repeats[given[position]] = name
            else:
                suffixes[name] = count(1)
        return given

    @abstractmethod
    def batches(self) -> Iterator[Cells]:
        """Every row once, in order, in pieces of bounded size."""

    def whole(self) -> list[Cells]:
        return list(self.batches())


class HeldSource(Source):
    """A format whose library gives the whole table at once."""

    held: list[Cells]

    def batches(self) -> Iterator[Cells]:
        step = batch_rows(len(self.names))
        for cells in self.held:
            for start in range(0, len(cells), step):
                yield Cells(cells.table.slice(start, step), cells.rows[start:][:step], self.file)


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
    records: Iterable[tuple[int, Sequence[Any]]],
    names: list[str],
    file: str,
    types: Sequence[pa.DataType] | None = None,
) -> Iterator[Cells]:
    """Batches from numbered rows of Python values, which are strings unless `types` are given."""
    remaining = iter(records)
    types = types or [pa.string()] * len(names)

    def pieces() -> Iterator[Cells]:
        while block := list(islice(remaining, batch_rows(len(names)) // 10 + 1)):
            numbers, rows = zip(*block, strict=True)
            columns = list(map(pa.array, zip(*rows, strict=True), types))
            yield Cells(pa.table(columns, names=names), np.array(numbers), file)

    return gathered(pieces())


def typed_column(cells: Sequence[Any]) -> pa.Array:
    """A column of Python values in the type that they share, or else as text."""
    values = [None if cell == "" or cell != cell else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        numbers = np.array(values, dtype=float)
        whole = np.isnan(numbers) | ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53))
        column = pa.array(numbers, from_pandas=True)
        return column.cast(pa.int64()) if whole.all() else column
    if types in ({bool}, {datetime.date}, {datetime.time}, {datetime.timedelta}):
        return pa.array(values)
    if types and types <= {datetime.date, datetime.datetime}:
        return pa.array(np.array(values, dtype="datetime64[us]"))
    return pa.array(list(map(among_text, values)), pa.string())


def among_text(value: object) -> str | None:
    """A value for a column of text, where 1.234 could be taken to have a thousands point."""
    if value is None:
        return None
    text = value_text(value)
    return f"{text}0" if isinstance(value, float) and _THREE_DECIMALS.fullmatch(text) else text


def value_text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=value_text)
    if isinstance(value, datetime.timedelta):  # As a spreadsheet's [h]:mm:ss.
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        clock = f"{rest.seconds // 60:02}:{rest.seconds % 60:02}.{rest.microseconds:06}"
        return f"{'-' * (value.days < 0)}{hours}:{clock.rstrip('0').removesuffix('.')}"
    return value.hex() if isinstance(value, bytes) else str(value)


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Any column as one array of strings, with nulls where it has none."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if isinstance(column.type, pa.UuidType) or pa.types.is_duration(column.type):
        return _text_by_value(column)  # A cast would give raw bytes, or ticks without their unit.
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowException:  # Lists, records and raw bytes have no cast.
        return _text_by_value(column)
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        text = pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?|\.0+)$", "")
    return text.combine_chunks() if isinstance(text, pa.ChunkedArray) else text


def _text_by_value(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    texts = [None if value is None else value_text(value) for value in column.to_pylist()]
    return pa.array(texts, pa.large_string())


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
