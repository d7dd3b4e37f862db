"""Sizes past which a file is refused at once, before it can exhaust memory."""

from steelyard.errors import InputError

MOST_COLUMNS = 20_000
MOST_CELL_BYTES = 1_000_000
MOST_LINE_BYTES = 4_000_000
MOST_CLASSES = 1_000
MOST_WORKBOOK_BYTES = 1_000_000_000
MOST_SHEET_CELLS = 50_000_000


def check_width(columns: int, file: str) -> None:
    if columns > MOST_COLUMNS:
        raise InputError(
            f"{file} has at least {columns:,} columns; the limit is {MOST_COLUMNS:,}. "
            "Keep one row per case, and only the columns that matter."
        )
