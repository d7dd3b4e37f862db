"""Arrow tables into an xlsx sheet, where every cell must come out as it went in."""

import datetime
import re
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from decimal import Decimal
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import IO, Any

import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import feather

from steelyard.errors import InputError
from steelyard.tables.sinks import Style, Write, python_rows
from steelyard.values.cells import is_text, mask_of, value_text

_SHEET_ROWS, _SHEET_COLUMNS, _SHEET_CELL, _SHEET_DIGITS = 1_048_576, 16_384, 32_767, 15
_FORMATS = {
    datetime.datetime: "yyyy-mm-dd hh:mm:ss",
    datetime.date: "yyyy-mm-dd",
    datetime.time: "hh:mm:ss",
    datetime.timedelta: "[h]:mm:ss",
}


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
        counts: list[int] = []

        def keep(table: pa.Table) -> None:
            check_sheet_rows(sum(counts) + len(table))
            feather.write_feather(table, Path(scratch, f"{len(counts)}.arrow"))
            counts.append(len(table))

        yield keep
        for number in range(len(counts)):
            write(feather.read_table(Path(scratch, f"{number}.arrow")))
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
        for row in python_rows(table):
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
        return not mask_of(pc.match_substring_regex(text, spoilt)).any()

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
