"""What must be known about an xlsx file and its reader does not tell: size, and formulas."""

import re
import zipfile
from pathlib import Path, PurePosixPath
from xml.etree import ElementTree

from steelyard.errors import InputError
from steelyard.tables.limits import MOST_SHEET_CELLS, MOST_WORKBOOK_BYTES

_FILLED_CELL = re.compile(rb"""[<:]c\s(?:[^<>]{0,80}\s)?r=["']([A-Z]+)(\d{1,10})[^<>/]{0,80}>""")
_FORMULA = re.compile(
    rb"""[<:]c(?=[^<>]{0,160}\sr=["']([A-Z]+)(\d{1,10}))(\s[^<>]*+)>\s*+<(?:\w+:)?f\b[^<>]*+>"""
    rb"""[^<]*+(?:</(?:\w+:)?f>)?\s*+(?:<(?:\w+:)?(v|is)\b[^<>]*+>([^<]*+))?"""
)


def check_size(path: Path, file: str) -> None:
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


def uncalculated_cells(path: Path, sheet: str) -> list[tuple[int, str]]:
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
