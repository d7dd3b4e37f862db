"""A column that puts rows in order."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import (
    as_table,
    column_at,
    column_names,
    find_columns,
)
from steelyard._support.names import locate
from steelyard.errors import ROW, InputError
from steelyard.features.kinds import Date, Number, fit_column
from steelyard.numerics.arrays import Floats
from steelyard.values.series import as_floats

_UNITS = (1, 1e3, 1e6, 1e9)


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """Each row's time, with NaN for a gap: seconds since 1970 if `dated`, else plain numbers.

    `instants` gives order and distance. `local` is what a clock on the wall showed, so that
    `local // 86_400` is the day in the column's own zone.
    """

    instants: Floats
    local: Floats
    dated: bool

    @property
    def calendar_times(self) -> Floats:
        """`local` in seconds, for Unix times in UTC; NaN for any other number."""
        return self.local if self.dated else self.local / unix_units(self.local)


def read_clock(values: Any, name: str, column: Date | Number | None = None) -> TimeColumn:
    """Read times as the fitted `column` does, or as whatever they turn out to be."""
    values = values if isinstance(values, pd.Series) else pd.Series(np.asarray(values))
    if column is None and isinstance(values.dtype, pd.CategoricalDtype):
        values = values.astype(object)
    found = column or fit_column(name, values)
    if isinstance(found, Date):
        return TimeColumn(*found.seconds(values), dated=True)
    try:  # Digits that are too long or too tidy to be a quantity still give an order.
        numbers = as_floats(values, name, found.habits)
    except InputError:
        if found.is_amount:
            raise
        raise InputError(
            f"{name!r} must hold dates or numbers, so that rows can be put in order."
        ) from None
    return TimeColumn(numbers, numbers, dated=False)


def clock_in(X: Any, column: Date | Number | None) -> TimeColumn | None:
    """None without the clock's column, which a table need not have if it is no feature."""
    if column is None or (at := locate([column.name], column_names(X))[0]) is None:
        return None
    return read_clock(column_at(X, at), column.name, column)


def unix_units(numbers: Floats) -> Floats:
    """How many of each number make a second, if it is a Unix time from 1989 to 2103; else NaN."""
    return np.select([(numbers >= 6e8 * x) & (numbers < 4.2e9 * x) for x in _UNITS], _UNITS, np.nan)


def local_times(X: Any, column: Date | Number | None, needed: bool) -> Floats | None:
    """For periods: the `calendar_times` of a table's clock."""
    X = as_table(X)
    if needed and column is None:
        raise InputError(
            "A capacity per period needs a clock: a column of dates that says when each row came. "
            "Name it at the fit with --time (time= in Python), or give a capacity without a period."
        )
    if needed and column is not None:
        find_columns([column.name], column_names(X), "which a capacity per period needs")
    if column is None or (clock := clock_in(X, column)) is None:
        return None
    local = clock.calendar_times
    gaps = np.flatnonzero(np.isnan(local))
    if len(gaps) and needed:
        state = "is empty" if np.isnan(clock.local[gaps[0]]) else "is no date or Unix time"
        advice = ", and a capacity per period needs a clock with each row's date."
        raise InputError(
            f"The clock {column.name!r} {state} in {ROW}{advice}",
            code="bad_value",
            column=column.name,
            row=gaps[0] + 1,
        )
    return None if len(gaps) else local


def spell_time(instant: float, dated: bool) -> str:
    """A day, with its time if it has one, or the plain number."""
    if not dated:
        return f"{instant:.12g}"
    return str(np.datetime64(round(instant), "s"))[:-3].replace("T", " ").removesuffix(" 00:00")
