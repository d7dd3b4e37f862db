"""Excel workbooks."""

import datetime
import re
import zipfile
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from steelyard._support.names import fold, locate
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.tables.cells import (
    Cells,
    Source,
    batch_rows,
    without_empty_rows,
    without_totals,
)
from steelyard.tables.layout import HEAD_ROWS, find_layout, position_name
from steelyard.tables.limits import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES
from steelyard.tables.options import ReadOptions

_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]{0,80}\s)?r=["']([A-Z]+)(\d{1,10})[^<>/]{0,80}>""")
_THREE_DECIMALS = re.compile(r"-?[1-9]\d{0,2}\.\d{3}")


class Workbook(Source):
    marked_utf8 = True

    def __init__(
        self, path: Path, file: str, options: ReadOptions, wanted: Collection[str]
    ) -> None:
        super().__init__(file)
        _check_size(path, file)
        try:
            with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
                sheet = _choose_sheet(book, options.sheet, wanted, file)
                rows = sheet.to_python()
        except CalamineError as error:
            raise InputError(
                f"{file} is not a readable workbook ({error}). Save it again as xlsx or CSV."
            ) from None
        self.file = f"{file} (sheet {sheet.name!r})"
        head = [list(map(_text, row)) for row in rows[:HEAD_ROWS]]
        layout = find_layout(head, wanted, options.header, self.file)
        columns = list(zip(*rows[layout.start :], strict=True))
        named = {
            position: layout.columns.get(position, position_name(position))
            for position, column in enumerate(columns)
            if position in layout.columns or any(cell != "" for cell in column)
        }
        self.names, self.named = list(named.values()), layout.named
        table = pa.table([_column(columns[position]) for position in named], names=self.names)
        first_row = (sheet.start or (0, 0))[0] + layout.start + 1
        cells = without_empty_rows(Cells(table, np.arange(len(table)) + first_row, self.file))
        self._cells = list(without_totals([cells], self.notes))

    def batches(self) -> Iterator[Cells]:
        step = batch_rows(len(self.names))
        for cells in self._cells:
            for start in range(0, len(cells), step):
                yield Cells(cells.table.slice(start, step), cells.rows[start:][:step], self.file)


def _check_size(path: Path, file: str) -> None:
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{file} is a zip archive but not an xlsx workbook. Unpack it first.")
        if (size := sum(entry.file_size for entry in archive.infolist())) > MOST_WORKBOOK_BYTES:
            raise InputError(
                f"{file} unpacks to {size:,} bytes; the limit for a workbook is "
                f"{MOST_WORKBOOK_BYTES:,}. Save the sheet as CSV."
            )
        for entry in archive.infolist():
            # A sheet is loaded as a full rectangle, so one far cell can ask for terabytes.
            height, letters, rest = 0, {b"A"}, b""
            try:
                with archive.open(entry) as part:
                    while block := part.read(1 << 22):
                        if found := _FILLED_CELL.findall(rest + block):
                            columns, rows = zip(*found, strict=True)
                            height = max(height, *map(int, set(rows)))
                            letters.update(columns)
                        rest = block[-200:]
            except (NotImplementedError, RuntimeError) as error:  # Locked, or packed oddly.
                raise zipfile.BadZipFile(error) from None
            last = max(letters, key=lambda name: (len(name), name))[:8]
            width = sum((letter - 64) * 26**power for power, letter in enumerate(reversed(last)))
            if height * width > MOST_SHEET_CELLS:
                raise InputError(
                    f"{file} has a sheet that reaches cell {last.decode()}{height}; the limit is "
                    f"{MOST_SHEET_CELLS:,} cells. Clear stray cells, or save the sheet as CSV."
                )


def _choose_sheet(
    book: CalamineWorkbook, asked: str | None, wanted: Collection[str], file: str
) -> Any:
    names = book.sheet_names
    if asked is not None:
        [index] = locate([asked], names)
        if index is None and str(asked).isdecimal() and 1 <= int(asked) <= len(names):
            index = int(asked) - 1
        if index is None:
            raise InputError(
                f"{file} has no sheet {asked!r}; it has {listed(names)}."
                + did_you_mean(asked, names)
            )
        return book.get_sheet_by_name(names[index], load_merged_cells=False)

    keys = set(map(fold, wanted))
    ranks = {}
    for about in book.sheets_metadata:
        if about.typ == SheetTypeEnum.WorkSheet and about.visible == SheetVisibleEnum.Visible:
            head = book.get_sheet_by_name(about.name, load_merged_cells=False).to_python(nrows=30)
            ranks[about.name] = _rank([list(map(_text, row)) for row in head], keys)
    if not ranks:
        raise InputError(f"{file} has no visible sheet. Name one with --sheet.")
    best = [name for name, rank in ranks.items() if rank == max(ranks.values())]
    if len(best) > 1 and any(ranks[best[0]]):
        raise InputError(f"{file} has tables on the sheets {listed(best)}. Name one with --sheet.")
    return book.get_sheet_by_name(best[0], load_merged_cells=False)


def _rank(head: list[list[str]], keys: set[str]) -> tuple[int, bool, bool]:
    """How like the wanted table a sheet is. A page of notes may name the target too."""
    full = [row for row in head if sum(map(bool, row)) > 1]
    matches = [len(keys.intersection(map(fold, row))) for row in full]
    most = max(matches, default=0)
    wide = any(sum(map(bool, row)) > 2 for row, n in zip(full, matches, strict=True) if n == most)
    figures = sum(any(cell[:1].isdigit() for cell in row) for row in full)
    return most, wide, 2 * figures >= len(head) > 1


def _text(cell: object) -> str:
    if isinstance(cell, float):
        return repr(cell).removesuffix(".0")
    return str(cell).lower() if isinstance(cell, bool) else str(cell)


def _column(cells: Sequence[Any]) -> pa.Array:
    values = [None if cell == "" else cell for cell in cells]
    types = set(map(type, values)) - {type(None)}
    if types and types <= {int, float}:
        numbers = np.array(values, dtype=float)
        whole = np.isnan(numbers) | ((numbers == np.floor(numbers)) & (np.abs(numbers) < 2**53))
        column = pa.array(numbers, from_pandas=True)
        return column.cast(pa.int64()) if whole.all() else column
    if types in ({bool}, {datetime.date}):
        return pa.array(values)
    if types and types <= {datetime.date, datetime.datetime}:
        return pa.array(np.array(values, dtype="datetime64[us]"))
    texts = [None if value is None else _text(value) for value in values]
    for index, value in enumerate(values):
        # A true number among text must not be taken for one with a thousands point.
        if isinstance(value, float) and _THREE_DECIMALS.fullmatch(_text(value)):
            texts[index] = f"{value:.4f}"
    return pa.array(texts, pa.string())
