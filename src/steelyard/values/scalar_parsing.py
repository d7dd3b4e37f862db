"""A few cells as programs write them, read without Arrow, whose calls outweigh a request's row.

Each shortcut gives what the long way would, or None for a cell that needs the long way.
"""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from steelyard.values.cells import THREE_DECIMALS
from steelyard.values.column_format import ColumnFormat
from steelyard.values.columns import LONG_NUMBER, missing_codes
from steelyard.values.reading import Reading

FEW_ROWS = 16
_NUMBER = re.compile(r"-?\d{1,15}(\.\d{1,20})?", re.ASCII)
_CLOCK = r"([01]\d|2[0-3]):([0-5]\d)(?::([0-5]\d(?:\.\d{1,6})?))?"
_TIME = re.compile(_CLOCK, re.ASCII)
_DATE = re.compile(rf"\d{{4}}-\d\d-\d\d([T ]{_CLOCK}(Z|[-+][01]\d:[0-5]\d)?)?", re.ASCII)
_EPOCH = datetime.datetime(1970, 1, 1)
_MICROSECOND = datetime.timedelta(microseconds=1)


def read_few(cells: Sequence[Any], kind: str, format: ColumnFormat) -> Reading | None:
    if kind == "date":
        dates = [plain_date(cell, format) for cell in cells]
        return None if None in dates else Reading.of_dates(tuple(np.array(dates, float).T))
    shortcut = plain_number if kind == "number" else plain_time
    values = [shortcut(cell, format) for cell in cells]
    return None if None in values else Reading(kind, np.array(values, float))


def plain_number(cell: Any, format: ColumnFormat) -> float | None:
    if _is_missing(cell):
        return np.nan
    if isinstance(cell, bool) and not format.takes("flag"):
        return None
    if isinstance(cell, str) and _NUMBER.fullmatch(cell):
        if THREE_DECIMALS.fullmatch(cell) and (format.convention == "," or cell[-1] == "0"):
            return None
    elif not (isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < LONG_NUMBER)):
        return None
    number = float(cell)
    is_code = format.missing and number in missing_codes(format.missing, "number")
    return np.nan if is_code else number


def plain_time(cell: Any, format: ColumnFormat) -> float | None:
    if _is_missing(cell):
        return np.nan
    if not (isinstance(cell, str) and (found := _TIME.fullmatch(cell))) or cell in format.missing:
        return None
    return round(3600 * int(found[1]) + 60 * int(found[2]) + float(found[3] or 0), 6)


def plain_date(cell: Any, format: ColumnFormat) -> tuple[float, float] | None:
    """Microseconds of wall-clock time, and how far that was ahead of UTC."""
    if _is_missing(cell):
        return np.nan, np.nan
    if any(word[:4].isdecimal() for word in format.missing):  # Perhaps a date that means none.
        return None
    if isinstance(cell, str) and _DATE.fullmatch(cell):
        try:
            cell = datetime.datetime.fromisoformat(cell)
        except ValueError:
            return None
    # A place's zone has a name, which says more than its offset.
    if not (isinstance(cell, datetime.datetime) and _has_no_place(cell)):
        return None
    offset = cell.utcoffset()
    local = datetime.datetime.combine(cell.date(), cell.time()) - _EPOCH
    return local // _MICROSECOND, np.nan if offset is None else offset // _MICROSECOND


def _has_no_place(moment: datetime.datetime) -> bool:
    return moment.tzinfo is None or isinstance(moment.tzinfo, datetime.timezone)


def _is_missing(cell: Any) -> bool:
    return cell is None or (isinstance(cell, float | datetime.datetime) and cell != cell)
