"""Cells as a file or a frame holds them, before anyone asks what they mean."""

import datetime
import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

BLANKS = " \t\r\n\0\x1a\xa0\u200b\u202f\u3000\ufeff"
#: A cell that starts with the mark that keeps a spreadsheet from running it.
MARKED_FORMULA = r"^'([-=+@])"
INFINITE_DATES = {1: "infinity", -1: "-infinity"}
#: A number whose point could also be taken to group thousands.
THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


@dataclass(frozen=True)
class Cells:
    """Some rows of a file, with the numbers under which an editor shows them.

    Those of a frame have no `file`.
    """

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
        where = f"{self.file}, column" if self.file else "Column"
        return f"{where} {column!r}, row {self.rows[index]}"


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
    return f"{text}0" if isinstance(value, float) and THREE_DECIMALS.fullmatch(text) else text


def value_text(value: object) -> str:
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    if isinstance(value, bool | list | dict):
        return json.dumps(value, ensure_ascii=False, default=value_text)
    if isinstance(value, datetime.timedelta):  # As a spreadsheet's [h]:mm:ss.
        hours, rest = divmod(abs(value), datetime.timedelta(hours=1))
        clock = f"{rest.seconds // 60:02}:{rest.seconds % 60:02}.{rest.microseconds:06}"
        return f"{'-' if value.days < 0 else ''}{hours}:{clock.rstrip('0').removesuffix('.')}"
    return decoded(value) if isinstance(value, bytes) else str(value)


def decoded(raw: bytes) -> str:
    """Text, as SciPy's ARFF reader and older Parquet writers store it; else hexadecimal."""
    try:
        return raw.decode()
    except UnicodeDecodeError:
        return raw.hex()


def is_text(column: pa.Array | pa.ChunkedArray) -> bool:
    return column.type in (pa.string(), pa.large_string(), pa.string_view())


def is_date(column: pa.Array | pa.ChunkedArray) -> bool:
    return bool(pa.types.is_timestamp(column.type) or pa.types.is_date(column.type))


def infinite_dates(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """1 for a date after the year 9999, -1 for one before the year 1, and 0 for any other."""
    unit = getattr(column.type, "unit", "D" if column.type == pa.date32() else "ms")
    ticks = np.asarray(column.cast(pa.int32() if unit == "D" else pa.int64()).fill_null(0))
    if unit == "ns":  # They reach neither year, and DuckDB's infinities are their extremes.
        return (ticks == 2**63 - 1) * 1 - (ticks <= 1 - 2**63)
    first, end = np.array(["0001", "10000"], f"datetime64[{unit}]").astype(np.int64)
    return (ticks >= end) * 1 - (ticks < first)


def as_text(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Any column as one array of strings, with nulls where it has none."""
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if pa.types.is_floating(column.type):
        column = pc.if_else(pc.is_nan(column), None, column)
    if isinstance(column.type, pa.UuidType) or pa.types.is_duration(column.type):
        return _text_by_value(column)  # A cast would give raw bytes, or ticks without their unit.
    if is_date(column) and (signs := infinite_dates(column)).any():
        words = pa.array(map(INFINITE_DATES.get, signs.tolist()), pa.large_string())
        return pc.coalesce(words, as_text(pc.if_else(signs == 0, column, None)))
    try:
        text = column.cast(pa.large_string())
    except pa.ArrowException:  # Lists, records and raw bytes have no cast.
        return _text_by_value(column)
    if pa.types.is_timestamp(column.type) or pa.types.is_time(column.type):
        text = pc.replace_substring_regex(text, r"( 00:00:00(\.0+)?|\.0+)$", "")
    if isinstance(text, pa.ChunkedArray):  # Combining copies even a single chunk.
        return text.chunk(0) if text.num_chunks == 1 else text.combine_chunks()
    return text


def _text_by_value(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    texts = [None if value is None else value_text(value) for value in column.to_pylist()]
    return pa.array(texts, pa.large_string())


def text_buffer(text: pa.Array) -> memoryview:
    """All the strings of `as_text` end to end, which is how Arrow stores them."""
    _, offsets, data = text.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    return memoryview(data[start:stop] if stop > start else b"")


def mask_of(flags: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(flags.fill_null(False) if flags.null_count else flags)


def matches(text: pa.Array | pa.ChunkedArray, pattern: str) -> np.ndarray:
    return mask_of(pc.match_substring_regex(text, pattern))


def looked_up(text: pa.Array, numbers: Mapping[str, float]) -> np.ndarray:
    """The number of each cell's word in small letters, or NaN."""
    found = pc.index_in(pc.utf8_lower(text), pa.array(list(numbers), text.type))
    return np.asarray(pa.array(numbers.values(), pa.float64()).take(found))
