"""Arrow tables into files, a batch at a time, guarded against formula injection."""

import datetime
import json
import math
import re
import traceback
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain
from tempfile import TemporaryDirectory
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from steelyard.errors import InputError
from steelyard.tables.reader import ArrowSpool
from steelyard.values.cells import (
    INFINITE_DATES,
    as_text,
    infinite_dates,
    is_date,
    is_text,
    mask_of,
    matches,
    text_buffer,
    value_text,
)

_FORMULA = r"^(\s*[-+=@]|[\t\r])"
_HARMLESS = r"^\s*[-+]+\s*$|^\s*[-+] ?\p{Sc}?[\d.,'\pZ]+([eE][-+]?\d+)?(%|\p{Sc}|\pL{0,3})\s*$"
_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL, _SHEET_DIGITS = 1_048_576, 16_384, 32_767, 15
_PYTHON_ROWS = 5_000  # So many are made Python values at a time.
_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


@dataclass(frozen=True)
class Style:
    separator: str = ","
    decimal: str = "."
    needs_bom: bool = False


Write = Callable[[pa.Table], None]


@contextmanager
def csv_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    def write(table: pa.Table) -> None:
        fields = [_csv_fields(column, style) for column in table.columns]
        fields[-1] = _join(fields[-1], _text("\n"), between="")
        stream.write(text_buffer(_join(*fields, between=style.separator)))

    stream.write(b"\xef\xbb\xbf" if style.needs_bom else b"")
    write(pa.table([[name] for name in schema.names], names=schema.names))
    yield write


def _text(value: str) -> pa.Scalar:
    return pa.scalar(value, pa.large_string())


def _join(*parts: Any, between: str) -> pa.Array:
    return pc.binary_join_element_wise(*parts, _text(between))


def _csv_fields(column: pa.ChunkedArray, style: Style) -> pa.Array:
    text = as_text(column).fill_null("")
    is_number = pa.types.is_floating(column.type) or pa.types.is_decimal(column.type)
    if is_number and style.decimal != ".":
        text = pc.replace_substring(text, ".", style.decimal)
    content, quoted = bytes(text_buffer(text)), np.zeros(len(text), bool)
    if not (is_number or _are_figures(text, content)) and (quoted := _formulas(text)).any():
        text = pc.if_else(quoted, _join(_text("'"), text, between=""), text)
    # A spreadsheet may split at any usual separator, and a formula could start right after it.
    for mark in {style.separator, '"', "\n", "\r", ";", "\t"}:
        if mark.encode() in content:
            quoted |= mask_of(pc.match_substring(text, mark))
    if style.separator != "," and b"," in content:
        quoted |= matches(text, r",\s*[-+=@]")
    if not quoted.any():
        return text
    wrapped = _join(_text('"'), pc.replace_substring(text, '"', '""'), _text('"'), between="")
    return pc.if_else(quoted, wrapped, text)


def _are_figures(text: pa.Array, content: bytes) -> bool:
    """Digits and marks, with a minus only in front. Far quicker to tell than `_formulas`."""
    rest = content.translate(None, b"0123456789.,")
    return not rest.strip(b"-") and len(rest) == pc.starts_with(text, "-").true_count


def _formulas(text: pa.Array) -> np.ndarray:
    """The cells that a spreadsheet would run. A negative number is not among them."""
    suspect = np.array(matches(text, _FORMULA))
    suspect[suspect] = ~matches(text.filter(suspect), _HARMLESS)
    return suspect


@contextmanager
def parquet_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    # Filling a dictionary that a column of measurements will outgrow would take most of the time.
    coded = [field.name for field in schema if not pa.types.is_floating(field.type)]
    settings = {"use_dictionary": coded, "dictionary_pagesize_limit": 1 << 15}
    with pq.ParquetWriter(stream, schema, **settings) as writer:
        yield writer.write_table


@contextmanager
def json_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    encode = json.JSONEncoder(ensure_ascii=False, default=value_text).encode
    keys = [f"{', ' if at else '{'}{encode(name)}: " for at, name in enumerate(schema.names)]

    def tokens(column: pa.ChunkedArray) -> pa.Array:
        values = _python_values(column)
        if pa.types.is_floating(column.type) or pa.types.is_integer(column.type):  # All at once.
            return pa.array(encode(values)[1:-1].split(", "), pa.large_string())
        texts = [f"{x:f}" if isinstance(x, Decimal) else encode(x) for x in values]
        return pa.array(texts, pa.large_string())

    def write(table: pa.Table) -> None:
        for start in range(0, len(table), _PYTHON_ROWS):
            columns = map(tokens, table.slice(start, _PYTHON_ROWS).columns)
            parts = chain.from_iterable(zip(map(_text, keys), columns, strict=True))
            stream.write(text_buffer(_join(*parts, _text("}\n"), between="")))

    yield write


def _python_values(column: pa.ChunkedArray) -> list[Any]:
    """Neither JSON nor a sheet has a number or a date for infinity, so that is a word."""
    if pa.types.is_floating(column.type):
        # Widening a short float directly would turn 0.1 into 0.10000000149.
        wide = column if column.type == pa.float64() else as_text(column).cast(pa.float64())
        numbers = wide.to_numpy(zero_copy_only=False)
        values = numbers.tolist()
        if np.isfinite(numbers).all():
            return list(values)
        return [x if math.isfinite(x) else str(x) if math.isinf(x) else None for x in values]
    if is_date(column):
        signs = infinite_dates(column)
        dates = pc.if_else(signs == 0, column, None).to_pylist()
        return [INFINITE_DATES.get(sign, x) for sign, x in zip(signs.tolist(), dates, strict=True)]
    binary = column.type in (pa.binary(), pa.large_binary())
    return (as_text(column) if binary else column).to_pylist()


@contextmanager
def xlsx_sink(stream: IO[bytes], schema: pa.Schema, style: Style) -> Iterator[Write]:
    import xlsxwriter
    from xlsxwriter.exceptions import FileCreateError, FileSizeError

    if len(schema) > _SHEET_COLUMNS:
        raise _too_large(f"{_SHEET_COLUMNS:,} columns")
    with TemporaryDirectory(prefix="steelyard-") as scratch, ExitStack() as spools:
        settings = {"constant_memory": True, "remove_timezone": True, "tmpdir": scratch}
        book = xlsxwriter.Workbook(stream, settings)
        sheet = book.add_worksheet()
        # XlsxWriter closes its file of rows only when the whole book is written.
        spools.callback(lambda: sheet.row_data_fh.close())
        write = _Sheet(book, sheet, schema, style.decimal).write
        # Cells are slow to write, so they wait on disk until it is known that all will fit.
        waiting = ArrowSpool()

        def keep(table: pa.Table) -> None:
            check_sheet_rows(waiting.rows + len(table))
            waiting.append(table)

        yield keep
        for table in waiting:
            write(table)
        try:
            book.close()
        except (FileCreateError, FileSizeError) as error:
            # The abandoned archive must go while its stream is open, or it prints a traceback.
            for failure in (error, error.__context__):
                traceback.clear_frames(failure and failure.__traceback__)
            if isinstance(error, FileCreateError):
                raise error.args[0] from None
            raise _too_large("2 GiB, unpacked") from None


def check_sheet_rows(rows: int) -> None:
    if rows >= _SHEET_ROWS:
        raise _too_large(f"{_SHEET_ROWS:,} rows, with its header")


def _too_large(what: str) -> InputError:
    return InputError(f"An xlsx sheet holds at most {what}. Write .csv or .parquet instead.")


class _Sheet:
    def __init__(self, book: Any, sheet: Any, schema: pa.Schema, decimal: str) -> None:
        self._sheet = sheet
        self._sheet.freeze_panes(1, 0)
        self._formats = {kind: book.add_format({"num_format": f}) for kind, f in _FORMATS.items()}
        self._decimal = decimal
        self._figure = re.compile(rf"-?[0-9]+([{decimal}][0-9]+)?")
        self._row = 0
        for position, field in enumerate(schema):
            width = 19 if pa.types.is_temporal(field.type) else min(len(field.name) + 3, 40)
            self._sheet.set_column(position, position, max(width, 10))
            self._write_text(position, field.name)

    def write(self, table: pa.Table) -> None:
        figures = [is_text(column) and self._has_no_codes(column) for column in table.columns]
        blocks = (table.slice(at, _PYTHON_ROWS) for at in range(0, len(table), _PYTHON_ROWS))
        rows = (zip(*map(_python_values, block.columns), strict=True) for block in blocks)
        for row in chain.from_iterable(rows):
            self._row += 1
            for column, value in enumerate(row):
                if figures[column] and value and self._figure.fullmatch(value):
                    value = Decimal(value.replace(self._decimal, "."))
                if value is not None and value != "":
                    self._write_value(column, value)

    def _has_no_codes(self, text: pa.ChunkedArray) -> bool:
        """Whether its figures lose nothing as numbers, as `007` and `1.10` would."""
        mark = f"[{self._decimal}]"
        spoilt = rf"^-?0\d|^-0$|^-?\d+{mark}\d*0$|^-?(\d{mark}?){{{_SHEET_DIGITS + 1}}}"
        return not matches(text, spoilt).any()

    def _write_value(self, column: int, value: Any) -> None:
        if isinstance(value, bool):
            self._sheet.write_boolean(self._row, column, value)
        elif isinstance(value, float) or (isinstance(value, int | Decimal) and _is_short(value)):
            self._sheet.write_number(self._row, column, float(value))
        elif (kind := _calendar_kind(value)) is not None:
            self._sheet.write_datetime(self._row, column, value, self._formats[kind])
        else:
            self._write_text(column, value_text(value))

    def _write_text(self, column: int, text: str) -> None:
        if len(text) > _SHEET_CELL:
            raise _too_large(f"{_SHEET_CELL:,} characters in a cell")
        if text.startswith("<r>") and text.endswith("</r>"):
            # XlsxWriter would copy such a string into the sheet as markup.
            self._sheet.write_rich_string(self._row, column, text[0], text[1], text[2:])
        else:
            self._sheet.write_string(self._row, column, text)


def _is_short(number: int | Decimal) -> bool:
    digits = str(number) if isinstance(number, int) else f"{number:f}"
    digits = digits.rstrip("0") if "." in digits else digits
    return len(digits.replace(".", "").lstrip("-0")) <= _SHEET_DIGITS


def _calendar_kind(value: Any) -> type | None:
    """The kind of a date, time or duration that a sheet can show."""
    if getattr(value, "year", 1901) <= 1900 or getattr(value, "days", 0) < 0:
        return None
    return next((kind for kind in _FORMATS if isinstance(value, kind)), None)
