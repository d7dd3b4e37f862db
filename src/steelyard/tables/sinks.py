"""Arrow tables into files, a batch at a time, with users' text kept inert."""

import datetime
import gzip
import json
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from tempfile import TemporaryDirectory
from typing import IO, Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import xlsxwriter
from xlsxwriter.exceptions import FileCreateError

from steelyard.errors import InputError
from steelyard.tables.cells import as_text, is_text, mask_of

_FORMULA = r"^\s*[-+=@]|^[\t\r]"
_HARMLESS = r"^\s*[-+]+\s*$|^\s*[-+] ?\p{Sc}?[\d.,'\pZ]+([eE][-+]?\d+)?(%|\p{Sc}|\pL{0,3})\s*$"
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL = 1_048_576, 16_384, 32_767
_SHORT_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?")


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
    with pq.ParquetWriter(stream, schema) as writer:
        yield writer.write_table


@contextmanager
def json_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    def write(table: pa.Table) -> None:
        for row in _python_rows(table):
            record = dict(zip(schema.names, row, strict=True))
            stream.write(json.dumps(record, ensure_ascii=False, default=str).encode() + b"\n")

    yield write


def _python_rows(table: pa.Table) -> Iterator[tuple[Any, ...]]:
    columns = [
        pc.if_else(pc.is_finite(column), column, None)
        if pa.types.is_floating(column.type)
        else column
        for column in table.columns
    ]
    for start in range(0, len(table), 5_000):
        yield from zip(
            *(column[start : start + 5_000].to_pylist() for column in columns), strict=True
        )


@contextmanager
def xlsx_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    written = 1  # The header.

    def too_large(what: str) -> InputError:
        return InputError(f"An xlsx sheet holds at most {what}. Write .csv or .parquet instead.")

    def write_cell(row: int, column: int, value: Any, numeric: bool) -> None:
        if isinstance(value, bool):
            sheet.write_boolean(row, column, value)
        elif isinstance(value, datetime.date) and value.year > 1900:
            timed = isinstance(value, datetime.datetime)
            sheet.write_datetime(row, column, value, moment if timed else day)
        elif isinstance(value, float):
            sheet.write_number(row, column, value)
        elif numeric and _SHORT_NUMBER.fullmatch(figure := str(value).translate(to_point)):
            sheet.write_number(row, column, float(figure))
        elif len(str(value)) > _SHEET_CELL:
            raise too_large(f"{_SHEET_CELL:,} characters in a cell")
        elif (text := str(value)).startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would copy such a string into the sheet as markup.
            sheet.write_rich_string(row, column, text[0], text[1], text[2:])
        else:
            sheet.write_string(row, column, text)

    def write(table: pa.Table) -> None:
        nonlocal written
        if written + len(table) > _SHEET_ROWS:
            raise too_large(f"{_SHEET_ROWS:,} rows")
        numeric = [not is_text(c) or _all_figures(c) for c in table.columns]
        for row in _python_rows(table):
            for column, value in enumerate(row):
                if value is not None and value != "":
                    write_cell(written, column, value, numeric[column])
            written += 1

    if len(schema) > _SHEET_COLUMNS:
        raise too_large(f"{_SHEET_COLUMNS:,} columns")
    to_point = str.maketrans(",.", ".,") if style.decimal == "," else {}
    with TemporaryDirectory(prefix="steelyard-") as scratch:
        settings = {"constant_memory": True, "remove_timezone": True, "tmpdir": scratch}
        book = xlsxwriter.Workbook(stream, settings)
        sheet = book.add_worksheet()
        sheet.freeze_panes(1, 0)
        day = book.add_format({"num_format": "yyyy-mm-dd"})
        moment = book.add_format({"num_format": "yyyy-mm-dd hh:mm:ss"})
        for position, field in enumerate(schema):
            width = 19 if pa.types.is_temporal(field.type) else min(len(field.name) + 3, 40)
            sheet.set_column(position, position, max(width, 10))
            write_cell(0, position, field.name, False)
        yield write
        try:
            book.close()
        except FileCreateError as error:
            raise error.args[0] from None


def _all_figures(text: pa.ChunkedArray) -> bool:
    """Whether no cell is an identifier, so that the column's figures can be numbers."""
    return not mask_of(pc.match_substring_regex(text, r"^(0\d|\d{16})")).any()
