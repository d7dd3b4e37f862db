"""A log's times in whole ticks, so that a window's edge is exact; its durations and zones."""

import math
import re
from dataclasses import dataclass, replace
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.features.kinds import Date, Number
from steelyard.features.time_column import TimeColumn, fit_time_column, read_time_column
from steelyard.history.events import NEVER, TIME, Events, Longs
from steelyard.numerics.arrays import Floats
from steelyard.numerics.time_span import TimeSpan
from steelyard.values.epochs import common_unix_unit, in_unix_unit
from steelyard.values.scalar_parsing import plain_date
from steelyard.values.series import read_series
from steelyard.values.zones import HOUR, fixed_offset, offsets_in, only_zone

TICKS_A_SECOND = 1_000_000
#: Times and durations stay below this many ticks, so that a few of them add up without overflow.
MOST_TICKS = 2**60
A_DAY = 86_400 * TICKS_A_SECOND
_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "s": 1}
_WORDS = {"d": "day", "h": "hour", "min": "minute", "s": "second"}
_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+) ?(w|d|h|min|s)?")
_SEVERAL = "several offsets"
_SEASONS = np.array(["2025-01-15", "2025-07-15"], "datetime64[us]").astype(np.float64)
_ROWS_LOOKED_AT = 1000


@dataclass(frozen=True, eq=False)
class Timeline:
    """How a column of dates or numbers becomes ticks.

    Attributes
    ----------
    scale : ticks to one of the column's numbers, or to a second of its dates.
    timed : whether a tick is a microsecond: so for dates, and for Unix times in any usual unit.
    """

    column: Date | Number
    scale: float
    timed: bool

    @classmethod
    def fit(cls, name: str, values: pd.Series) -> "Timeline":
        column: Any = fit_time_column(name, values)
        times = read_time_column(values, name, column)
        if times.dated:
            return cls(column, float(TICKS_A_SECOND), True)
        column = Number(name, format=column.format)  # Long digits may have passed for a code.
        if unit := common_unix_unit(times.instants):
            return cls(column, TICKS_A_SECOND / unit, True)
        numbers = times.instants[np.isfinite(times.instants)]
        numbers = numbers[~TimeSpan.of(numbers).outliers(numbers)] if len(numbers) else numbers
        digits = np.ceil(np.log10(np.abs(numbers).max(initial=1.0)))
        return cls(column, float(10 ** min(6, 15 - digits)), False)

    @property
    def unit(self) -> float:
        """Ticks to the unit in which features give times: a second, or else the column's own."""
        return TICKS_A_SECOND if self.timed else self.scale

    def read(self, values: pd.Series, name: str) -> Longs:
        """Ticks, with `NEVER` for a missing time."""
        ticks = np.rint(self._in_own_unit(self._times(values, name).instants) * self.scale)
        missing = ~(np.abs(ticks) < MOST_TICKS)
        ticks[missing] = 0
        return np.where(missing, NEVER, ticks.astype(np.int64))

    def plain_ticks(self, cell: Any) -> tuple[int, str] | None:
        """A shortcut to one cell's ticks and zone, or None if the cell needs the long way."""
        column, instant, zone = self.column, np.nan, ""
        if isinstance(column, Number):
            [instant] = self._in_own_unit(np.array(column.encode_cell(cell) or [np.nan]))
        elif isinstance(cell, str) and (found := plain_date(cell, column.format)):
            local, offset = found
            if np.isnan(offset) and not column.zone:
                instant = local / 1e6
            elif not (np.isnan(offset) or column.refuses_utc):
                instant, zone = (local - offset) / 1e6, only_zone(np.array([offset]))
        ticks = instant * self.scale
        return (round(ticks), zone) if abs(ticks) < MOST_TICKS else None

    def _in_own_unit(self, numbers: Floats) -> Floats:
        """A log in seconds may be sent milliseconds."""
        is_unix = self.timed and isinstance(self.column, Number)
        return in_unix_unit(numbers, TICKS_A_SECOND / self.scale) if is_unix else numbers

    def zone_of(self, values: pd.Series) -> str:
        """A zone's name or offset, or "" if the times state none."""
        if not isinstance(self.column, Date):
            return ""
        some = values.iloc[:: max(1, len(values) // _ROWS_LOOKED_AT)]
        found = read_series(some, self.column.name, "date", self.column.format)
        return "" if found.offsets is None else found.zone or _SEVERAL

    def are_days(self, values: pd.Series) -> bool:
        """Whether they are dates with no time of day."""
        times = self._times(values, str(values.name))
        return times.dated and not (times.local % 86_400 > 0).any()

    def _times(self, values: pd.Series, name: str) -> TimeColumn:
        return read_time_column(values, name, replace(self.column, name=name))

    def ticks_in(self, duration: Any, what: str) -> int:
        length, has_unit = read_duration(duration, what)
        if has_unit and not self.timed:
            raise InputError(
                f"{self.column.name!r} holds plain numbers, whose unit is not known, so "
                f"{what.lower()} cannot be {duration!r}. Give a bare number, in that column's unit."
            )
        if length and not has_unit and isinstance(self.column, Date):
            raise InputError(f"{what} needs a unit (s, min, h, d or w), such as {length:g}d.")
        return round(min(length * (TICKS_A_SECOND if has_unit else self.scale), MOST_TICKS))

    def short(self, ticks: float) -> str:
        """Such as `7d`, exactly."""
        length = ticks / self.unit
        if not self.timed:
            return f"{length:.12g}"
        unit = next((x for x in _WORDS if length and length % _UNITS[x] == 0), "s")
        return f"{length / _UNITS[unit]:.12g}{unit}"

    def spoken(self, ticks: float, up: bool = False) -> str:
        """Such as `7 days`, to two figures or so, or rounded `up` to a whole number."""
        length = ticks / self.unit
        if not self.timed:
            return f"{length:,.6g} of {self.column.name}"
        unit = next((x for x in _WORDS if length >= _UNITS[x]), "s")
        count = max(1, math.ceil(length / _UNITS[unit] - 1e-6)) if up else length / _UNITS[unit]
        shown = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
        return f"1 {_WORDS[unit]}" if shown == "1" else f"{shown} {_WORDS[unit]}s"

    def moment(self, ticks: int, zone: str = "") -> str:
        if not isinstance(self.column, Date):
            return f"{ticks / self.scale:.15g}"
        text = str(np.datetime64(int(ticks) // TICKS_A_SECOND, "s")).replace("T", " ")
        return f"{text} UTC" if zone else text.removesuffix(" 00:00:00")

    def name_outliers(self, events: Events) -> str | None:
        """A warning on the rows whose times lie far outside the others'."""
        return events.span.name_outliers(
            events[TIME], self.column.name, lambda ticks: self.moment(ticks, events.zone)
        )

    def _check_state(self) -> None:
        require(0 < self.scale <= TICKS_A_SECOND, "a timeline has a scale")


def read_duration(value: Any, what: str) -> tuple[float, bool]:
    """Seconds and True; or for a bare number, that number and False."""
    if isinstance(value, timedelta | np.timedelta64):
        if (seconds := pd.Timedelta(value).total_seconds()) >= 0:
            return seconds, True
    elif isinstance(value, Real) and not isinstance(value, bool):
        if 0 <= float(value) < math.inf:
            return float(value), False
    elif found := _DURATION.fullmatch(str(value).strip().lower()):
        return float(found[1]) * _UNITS.get(found[2], 1), bool(found[2])
    raise InputError(
        f"{what} must be a number and s, min, h, d or w, such as 7d or 90min, not {value!r}."
    )


def check_same_zone(name: str, theirs: str, ours: str) -> None:
    """`theirs` is the history's zone, and `ours` that of the new rows."""
    if theirs != ours and not (theirs and ours and _agree(theirs, ours)):
        theirs, ours = (
            zone if zone == _SEVERAL else f"the time zone {zone}" if zone else "no time zone"
            for zone in (theirs, ours)
        )
        raise InputError(
            f"{name!r} has {theirs} in the history, but {ours} in the new rows. Export both with "
            "the same zone, so that they can be put in one order."
        )


def _agree(*zones: str) -> bool:
    """A text file shows only the offset of its season, which may be an hour from the other's."""
    if _SEVERAL in zones:
        return True
    one, other = (offsets_in(zone, _SEASONS) for zone in zones)
    fixed = sum(fixed_offset(zone) is not None for zone in zones)
    if fixed == 2:
        return bool(abs(one[0] - other[0]) <= HOUR)
    return bool((one == other).any() if fixed else (one == other).all())
