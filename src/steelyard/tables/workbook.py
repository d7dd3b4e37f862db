"""Excel workbooks, xlsx and xls."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from steelyard._support.names import fold, locate
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.tables.cells import InMemoryReader, without_empty_rows, without_totals
from steelyard.tables.layout import HEAD_ROWS, find_layout, position_name
from steelyard.tables.options import ReadOptions
from steelyard.tables.xlsxparts import check_size, uncalculated_cells
from steelyard.values.cells import Cells, typed_column, value_text


class Workbook(InMemoryReader):
    marked_utf8 = True

    def __init__(
        self, path: Path, file: str, options: ReadOptions, wanted: Collection[str], zipped: bool
    ) -> None:
        if zipped:
            check_size(path, file)
        sheet, rows = _read_sheet(path, options.sheet, wanted, file)
        super().__init__(f"{file} (sheet {sheet.name!r})")
        uncalculated = uncalculated_cells(path, sheet.name) if zipped else []
        if len(rows) < 2:
            self._refuse_formulas(uncalculated)
        head = [list(map(value_text, row)) for row in rows[:HEAD_ROWS]]
        layout = find_layout(head, wanted, options.header, self.file)
        columns = list(zip(*rows[layout.start :], strict=True))
        named = {
            position: layout.columns.get(position, position_name(position))
            for position, column in enumerate(columns)
            if position in layout.columns or any(cell != "" for cell in column)
        }
        self.names = self.distinct_names(named.values())
        self.named, self.nameless = layout.named, layout.nameless
        self.notes |= dict.fromkeys(layout.notes)
        table = pa.table([typed_column(columns[position]) for position in named], names=self.names)
        first_row = (sheet.start or (0, 0))[0] + layout.start + 1
        cells = without_empty_rows(Cells(table, np.arange(len(table)) + first_row, self.file))
        self.held = list(without_totals([cells], self.notes))
        totals = set(cells.rows[sum(map(len, self.held)) :])
        top = first_row - layout.named
        self._refuse_formulas([c for c in uncalculated if c[0] >= top and c[0] not in totals])

    def _refuse_formulas(self, uncalculated: list[tuple[int, str]]) -> None:
        for row, column in uncalculated:
            raise InputError(
                f"{self.file}, cell {column}{row}: its formula was never calculated, so it has no "
                "value. Open the file in a spreadsheet, recalculate it and save it."
            )


def _read_sheet(
    path: Path, asked: str | None, wanted: Collection[str], file: str
) -> tuple[Any, list[list[Any]]]:
    try:
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            sheet = _choose_sheet(book, asked, wanted, file)
            return sheet, sheet.to_python()
    except BaseException as error:
        # A damaged file can make the Rust library panic, which has no class to import.
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{file} is not a readable workbook ({error}). Save it again as xlsx or CSV, "
            "without a password."
        ) from None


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
            ranks[about.name] = _rank([list(map(value_text, row)) for row in head], keys)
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
