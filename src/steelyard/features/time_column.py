"""A column that puts rows in order."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd

from steelyard._support.frames import (
    as_table,
    column_at,
    column_names,
    find_columns,
)
from steelyard._support.names import locate, locate_one
from steelyard._support.state import require
from steelyard.errors import ROW, InputError, refuse_rows
from steelyard.features.kinds import Column, Date, Number, fit_column
from steelyard.numerics.arrays import Flags, Floats
from steelyard.values.column_format import Kind
from steelyard.values.epochs import calendar_seconds, common_unix_unit, in_unix_unit
from steelyard.values.series import as_floats

#: Each with its largest value.
_DATE_PARTS = (("year", 9999), ("month", 12), ("day", 31))


@dataclass(frozen=True, eq=False)
class SplitDate(Date):
    """A date with its year, month and perhaps day in columns of their own: `year-month-day`."""

    made_of: tuple[str, ...] = ()

    @classmethod
    def named(cls, name: Any, columns: Sequence[str]) -> Self | None:
        """None unless the name is no column's, and joins those of two or three with hyphens."""
        parts = str(name).split("-")
        if len(parts) not in (2, 3) or locate_one(str(name), columns) is not None:
            return None
        found = tuple(columns[at] for at in locate(parts, columns) if at is not None)
        return cls("-".join(found), made_of=found) if len(found) == len(parts) else None

    def joined(self, parts: Sequence[pd.Series]) -> pd.Series:
        """The dates, which are missing where a part is."""
        numbers = np.ones((3, len(parts[0])))
        for at, (name, cells) in enumerate(zip(self.made_of, parts, strict=True)):
            part, largest = _DATE_PARTS[at]
            numbers[at] = as_floats(cells, name)
            wrong = (numbers[at] < 1) | (numbers[at] > largest) | (numbers[at] % 1 > 0)
            message = (
                f"{name!r} is the {part} of {self.name!r}, so it must be a whole number from 1 to "
                f"{largest}, and in {ROW} it is not."
            )
            refuse_rows(wrong, message, name)
        year, month, day = np.nan_to_num(numbers, nan=1).astype(np.int64)
        months = (12 * (year - 1970) + month - 1).astype("datetime64[M]")
        dates = pd.Series((months + (day - 1).astype("timedelta64[D]")).astype("datetime64[s]"))
        return dates.mask(np.isnan(numbers).any(axis=0)).rename(self.name)

    def _check_state(self) -> None:
        super()._check_state()
        require(len(self.made_of) in (2, 3), "a split date has a year, a month and perhaps a day")


@dataclass(frozen=True, eq=False)
class TimeColumn:
    """Each row's time, NaN if missing: seconds since 1970 if `dated`, else plain numbers.

    `instants` gives order and distance. `local` is the wall-clock time, so that
    `local // 86_400` is the day in the column's own zone.
    """

    instants: Floats
    local: Floats
    dated: bool

    @property
    def calendar_times(self) -> Floats:
        """`local` in seconds, for Unix times in UTC; NaN for any other number."""
        return self.local if self.dated else calendar_seconds(self.local)


def fit_time_column(name: str, values: pd.Series) -> Column:
    """By what the cells are: a column that is named as the time may be typed as categories."""
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    return fit_column(name, values.astype(object) if is_categorical else values)


def read_time_column(values: pd.Series, name: str, column: Column | None = None) -> TimeColumn:
    """Read times as the fitted `column` does, or as whatever they turn out to be."""
    found = column or fit_time_column(name, values)
    if isinstance(found, Date):
        return TimeColumn(*found.seconds(values), dated=True)
    try:  # Digits that are too long or too tidy to be a quantity still give an order.
        numbers = as_floats(values, name, found.format)
    except InputError:
        if found.is_amount:
            raise
        raise InputError(
            f"{name!r} must hold dates or numbers, so that rows can be put in order."
        ) from None
    if unit := common_unix_unit(numbers):
        numbers = in_unix_unit(numbers, unit)
    return TimeColumn(numbers, numbers, dated=False)


@dataclass(frozen=True, eq=False)
class _DatePart(Number):
    example: str = "1"

    def synthetic_values(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        return [self.example] * rows


def time_sources(column: Date | Number) -> list[Date | Number]:
    """The table's columns that a time column is read from."""
    if isinstance(column, SplitDate):
        year, *others = column.made_of
        return [_DatePart(year, "2020"), *map(_DatePart, others)]
    return [column]


def time_kinds(column: Date | Number) -> dict[str, Kind]:
    return {source.name: source.reading for source in time_sources(column)}


def time_cells(X: Any, column: Date | Number) -> pd.Series | None:
    """None if the table lacks the time column, as it may if that is no feature."""
    found = locate(list(time_kinds(column)), column_names(X))
    parts = [column_at(X, at) for at in found if at is not None]
    if len(parts) < len(found):
        return None
    return column.joined(parts) if isinstance(column, SplitDate) else parts[0]


def named_times(X: Any, name: str, why: str) -> pd.Series:
    """The cells of a column or of a `SplitDate`, under the table's spelling of its name."""
    names = column_names(X)
    if split := SplitDate.named(name, names):
        return split.joined([column_at(X, names.index(part)) for part in split.made_of])
    (at,) = find_columns([name], names, why)
    return column_at(X, at).rename(names[at])


def time_column_in(X: Any, column: Date | Number | None) -> TimeColumn | None:
    if column is None or (cells := time_cells(X, column)) is None:
        return None
    return read_time_column(cells, column.name, column)


def refuse_missing_times(name: str, missing: Flags) -> None:
    message = f"{name!r} is empty in {ROW}. Each row needs its time: fill it in, or remove the row."
    refuse_rows(missing, message, name, code="missing_value")


def local_times(X: Any, column: Date | Number | None, needed: bool) -> Floats | None:
    """For periods: the `calendar_times` of a table's time column."""
    X = as_table(X)
    if needed and column is None:
        raise InputError(
            "A capacity per period needs a time column, with the date on which each row came. "
            "Name it at the fit with --time (time= in Python), or give a capacity without a period."
        )
    if needed and column is not None:
        find_columns([*time_kinds(column)], column_names(X), "which a capacity per period needs")
    if column is None or (times := time_column_in(X, column)) is None:
        return None
    local = times.calendar_times
    missing = np.flatnonzero(np.isnan(local))
    if len(missing) and needed:
        state = "is empty" if np.isnan(times.local[missing[0]]) else "is no date or Unix time"
        advice = ", and a capacity per period needs each row's date."
        raise InputError(
            f"The time column {column.name!r} {state} in {ROW}{advice}",
            code="bad_value",
            column=column.name,
            row=missing[0] + 1,
        )
    return None if len(missing) else local


def spell_time(instant: float, dated: bool) -> str:
    """A day, with its time if it has one, or the plain number."""
    if not dated:
        return f"{instant:.12g}"
    return str(np.datetime64(round(instant), "s"))[:-3].replace("T", " ").removesuffix(" 00:00")
