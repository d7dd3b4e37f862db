"""Arrow tables into files, a batch at a time, with users' text kept inert."""

import gzip
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from decimal import Decimal
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from steelyard.values.cells import (
    INFINITE_DATES,
    as_text,
    infinite_dates,
    is_date,
    mask_of,
    value_text,
)

_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_HARMLESS = r"^\s*[-+]+\s*$|^\s*[-+] ?\p{Sc}?[\d.,'\pZ]+([eE][-+]?\d+)?(%|\p{Sc}|\pL{0,3})\s*$"


@dataclass(frozen=True)
class Style:
    separator: str = ","
    decimal: str = "."
    marked_utf8: bool = False


Write = Callable[[pa.Table], None]


@contextmanager
def csv_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    def write(table: pa.Table) -> None:
        fields = [_csv_fields(column, style) for column in table.columns]
        lines = _join(_join(*fields, between=style.separator), _text("\n"), between="")
        stream.write(_bytes(lines))

    stream.write(b"\xef\xbb\xbf" if style.marked_utf8 else b"")
    write(pa.table([[name] for name in schema.names], names=schema.names))
    yield write


@contextmanager
def packed_csv_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    with (
        gzip.GzipFile("", "wb", compresslevel=4, fileobj=stream, mtime=0) as packed,
        csv_sink(cast(IO[bytes], packed), schema, style) as write,
    ):
        yield write


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def _join(*parts: Any, between: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(between))


def _bytes(text: pa.Array) -> bytes:
    """All the strings end to end, which is how Arrow stores them."""
    _, offsets, data = text.buffers()
    start, stop = np.frombuffer(offsets, np.int64)[[text.offset, text.offset + len(text)]]
    return data[start:stop].to_pybytes() if stop > start else b""


def _csv_fields(column: pa.ChunkedArray, style: Style) -> pa.Array:
    text = as_text(column).fill_null("")
    quoted = np.zeros(len(text), bool)
    if pa.types.is_floating(column.type) or pa.types.is_decimal(column.type):
        text = text if style.decimal == "." else pc.replace_substring(text, ".", style.decimal)
    elif not pa.types.is_integer(column.type) and (quoted := _formulas(text)).any():
        text = pc.if_else(quoted, _join(_text("'"), text, between=""), text)
    content = _bytes(text)
    # A spreadsheet may split at any usual separator, and a formula could start right after it.
    for mark in {style.separator, '"', "\n", "\r", ";", "\t"}:
        if mark.encode() in content:
            quoted |= mask_of(pc.match_substring(text, mark))
    if style.separator != "," and b"," in content:
        quoted |= mask_of(pc.match_substring_regex(text, r",\s*[-+=@]"))
    if not quoted.any():
        return text
    wrapped = _join(_text('"'), pc.replace_substring(text, '"', '""'), _text('"'), between="")
    return pc.if_else(quoted, wrapped, text)


def _formulas(text: pa.Array) -> np.ndarray:
    """The cells that a spreadsheet would run. A negative number is not among them."""
    _, offsets, data = text.buffers()
    starts = np.frombuffer(offsets, np.int64)[text.offset :][: len(text)]
    if data is None or not data.size:
        return np.zeros(len(text), bool)
    first = np.frombuffer(data, np.uint8).take(starts, mode="clip")
    suspect = np.isin(first, list(b"-+=@ \t\r\n"))
    if suspect.any():
        chosen = text.filter(suspect)
        harmless = mask_of(pc.match_substring_regex(chosen, _HARMLESS))
        if not harmless.all():
            harmless |= ~mask_of(pc.match_substring_regex(chosen, _FORMULA))
        suspect[suspect] = ~harmless
    return suspect


@contextmanager
def parquet_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    # Filling a dictionary that a column of measurements will outgrow would take most of the time.
    with pq.ParquetWriter(stream, schema, dictionary_pagesize_limit=1 << 15) as writer:
        yield writer.write_table


@contextmanager
def json_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    encode = json.JSONEncoder(ensure_ascii=False, default=value_text).encode
    keys = [f"{encode(name)}: " for name in schema.names]

    def token(value: Any) -> str:
        return f"{value:f}" if isinstance(value, Decimal) else encode(value)

    def write(table: pa.Table) -> None:
        for row in python_rows(table):
            pairs = ", ".join(key + token(value) for key, value in zip(keys, row, strict=True))
            stream.write(f"{{{pairs}}}\n".encode())

    yield write


def python_rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    for start in range(0, len(table), 5_000):
        yield from zip(*map(_python_values, table.slice(start, 5_000).columns), strict=True)


def _python_values(column: pa.ChunkedArray) -> list[Any]:
    """Neither JSON nor a sheet has a number or a date for infinity, so that is a word."""
    if pa.types.is_floating(column.type):
        # Widening a short float directly would turn 0.1 into 0.10000000149.
        wide = column if column.type == pa.float64() else as_text(column).cast(pa.float64())
        values = wide.to_numpy(zero_copy_only=False).tolist()
        return [x if math.isfinite(x) else str(x) if math.isinf(x) else None for x in values]
    if is_date(column):
        signs = infinite_dates(column)
        dates = pc.if_else(signs == 0, column, None).to_pylist()
        return [INFINITE_DATES.get(sign, x) for sign, x in zip(signs.tolist(), dates, strict=True)]
    binary = column.type in (pa.binary(), pa.large_binary())
    return (as_text(column) if binary else column).to_pylist()
