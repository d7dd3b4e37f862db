"""Excel workbooks, xlsx and xls."""

import re
import zipfile
from collections.abc import Collection
from pathlib import Path, PurePosixPath
from typing import Any
from xml.etree import ElementTree

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from steelyard._support.names import fold, locate_one
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.tables.layout import HEAD_ROWS, find_layout, position_name
from steelyard.tables.options import ReadOptions
from steelyard.tables.reader import (
    MOST_SHEET_CELLS,
    MOST_WORKBOOK_BYTES,
    InMemoryReader,
    without_empty_rows,
)
from steelyard.values.cells import Cells, typed_column, value_text

_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]{0,80}\s)?r=["']([A-Z]+)(\d{1,10})[^<>/]{0,80}>""")
_FORMULA = re.compile(
    rb"""[<:]c(?=[^<>]{0,160}\sr=["']([A-Z]+)(\d{1,10}))(\s[^<>]*+)>\s*+<(?:\w+:)?f\b[^<>]*+>"""
    rb"""[^<]*+(?:</(?:\w+:)?f>)?\s*+(?:<(?:\w+:)?(v|is)\b[^<>]*+>([^<]*+))?"""
)


class Workbook(InMemoryReader):
    needs_bom = True

    def __init__(
        self, path: Path, file: str, options: ReadOptions, wanted: Collection[str], zipped: bool
    ) -> None:
        if zipped:
            _check_size(path, file)
        sheet, rows = _read_sheet(path, options.sheet, wanted, file)
        super().__init__(f"{file} (sheet {sheet.name!r})")
        uncalculated = _uncalculated_cells(path, sheet.name) if zipped else []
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
        self.held = list(self.without_totals([cells]))
        totals = set(cells.rows[sum(map(len, self.held)) :])
        top = first_row - layout.named
        self._refuse_formulas([c for c in uncalculated if c[0] >= top and c[0] not in totals])

    def _refuse_formulas(self, uncalculated: list[tuple[int, str]]) -> None:
        if uncalculated:
            row, column = uncalculated[0]
            raise InputError(
                f"{self.file}, cell {column}{row}: its formula was never calculated, so it has no "
                "value. Open the file in a spreadsheet, recalculate it and save it."
            )


def _read_sheet(
    path: Path, asked: str | None, wanted: Collection[str], file: str
) -> tuple[Any, list[list[Any]]]:
    try:
        with path.open("rb") as stream, CalamineWorkbook.from_filelike(stream) as book:
            if asked is None:
                name = _likeliest_sheet(book, wanted, file)
            else:
                name = _sheet_named(asked, book.sheet_names, file)
            sheet = book.get_sheet_by_name(name, load_merged_cells=False)
            return sheet, sheet.to_python()
    except BaseException as error:
        # A damaged file can make the Rust library panic, which has no class to import.
        if not isinstance(error, CalamineError) and type(error).__name__ != "PanicException":
            raise
        raise InputError(
            f"{file} is not a readable workbook ({error}). Save it again as xlsx or CSV, "
            "without a password."
        ) from None


def _sheet_named(asked: str, names: list[str], file: str) -> str:
    if (index := locate_one(asked, names)) is not None:
        return names[index]
    if str(asked).isdecimal() and 1 <= int(asked) <= len(names):
        return names[int(asked) - 1]
    hint = did_you_mean(asked, names)
    raise InputError(f"{file} has no sheet {asked!r}; it has {listed(names)}.{hint}")


def _likeliest_sheet(book: CalamineWorkbook, wanted: Collection[str], file: str) -> str:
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
    return best[0]


def _rank(head: list[list[str]], keys: set[str]) -> tuple[int, bool, bool]:
    """How like the wanted table a sheet is. A page of notes may name the target too."""
    full = [row for row in head if sum(map(bool, row)) > 1]
    matches = [len(keys.intersection(map(fold, row))) for row in full]
    most = max(matches, default=0)
    wide = any(sum(map(bool, row)) > 2 for row, n in zip(full, matches, strict=True) if n == most)
    figures = sum(any(cell[:1].isdigit() for cell in row) for row in full)
    return most, wide, 2 * figures >= len(head) > 1


def _check_size(path: Path, file: str) -> None:
    """The workbook's reader does not tell this before it has loaded a sheet."""
    with zipfile.ZipFile(path) as archive:
        if "xl/workbook.xml" not in archive.namelist():
            raise InputError(f"{file} is a zip archive inside another. Unpack it first.")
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


def _uncalculated_cells(path: Path, sheet: str) -> list[tuple[int, str]]:
    """The row and the column's letters of each formula that has no result.

    Programs that cannot calculate store none, or store 0 and ask for a calculation on loading.
    """
    with zipfile.ZipFile(path) as archive:
        try:
            book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
            links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
            entry = next(e for e in book.iterfind(".//{*}sheet") if e.get("name") == sheet)
            part = next(e.attrib["Target"] for e in links if e.get("Id") in entry.attrib.values())
            content = archive.read(str(PurePosixPath("/xl", part)).lstrip("/"))
        except (ElementTree.ParseError, KeyError, StopIteration) as error:
            raise zipfile.BadZipFile(error) from None
    if not re.search(rb"[<:]f[\s>]", content):
        return []
    stale = any(e.get("fullCalcOnLoad") in ("1", "true") for e in book.iterfind("{*}calcPr"))
    formulas = _FORMULA.findall(content)
    calculated = {column for column, *_, value in formulas if value not in (b"", b"0")}
    return [
        (int(row), column.decode())
        for column, row, attributes, tag, value in formulas
        if (not value and not (tag and b"str" in attributes.lower()))
        or (stale and value == b"0" and column not in calculated)
    ]
