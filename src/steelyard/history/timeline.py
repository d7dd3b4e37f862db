"""A log's clock in whole ticks, so that the edge of a window is exact."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.features.kinds import Date, Number, fit_column
from steelyard.features.time_column import TimeColumn, read_clock
from steelyard.history.durations import read_duration, short_duration, spoken_duration
from steelyard.history.events import NEVER, TIME, Events, Longs
from steelyard.numerics.arrays import Floats
from steelyard.numerics.time_span import TimeSpan
from steelyard.values.epochs import in_unix_unit, usual_unix_unit
from steelyard.values.scalar_parsing import plain_date
from steelyard.values.zones import only_zone

TICKS_A_SECOND = 1_000_000
#: Times and durations stay below this many ticks, so that a few of them add up without overflow.
MOST_TICKS = 2**60
A_DAY = 86_400 * TICKS_A_SECOND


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
        column: Any = fit_column(name, values)
        clock = read_clock(values, name, column)
        if clock.dated:
            return cls(column, float(TICKS_A_SECOND), True)
        column = Number(name, habits=column.habits)  # Long digits may have passed for a code.
        if unit := usual_unix_unit(clock.instants):
            return cls(column, TICKS_A_SECOND / unit, True)
        numbers = clock.instants[np.isfinite(clock.instants)]
        numbers = numbers[~TimeSpan.of(numbers).outliers(numbers)] if len(numbers) else numbers
        digits = np.ceil(np.log10(np.abs(numbers).max(initial=1.0)))
        return cls(column, float(10 ** min(6, 15 - digits)), False)

    @property
    def unit(self) -> float:
        """Ticks to the unit in which features give times: a second, or else the column's own."""
        return TICKS_A_SECOND if self.timed else self.scale

    def read(self, values: pd.Series, name: str) -> Longs:
        """Ticks, with `NEVER` for a gap."""
        ticks = np.rint(self._in_own_unit(self._clock(values, name).instants) * self.scale)
        gaps = ~(np.abs(ticks) < MOST_TICKS)
        ticks[gaps] = 0
        return np.where(gaps, NEVER, ticks.astype(np.int64))

    def plain_ticks(self, cell: Any) -> tuple[int, str] | None:
        """A shortcut to one cell's ticks and zone, or None if the cell needs the long way."""
        column, instant, zone = self.column, np.nan, ""
        if isinstance(column, Number):
            [instant] = self._in_own_unit(np.array(column.encode_cell(cell) or [np.nan]))
        elif isinstance(cell, str) and (found := plain_date(cell, column.habits)):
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

    def are_days(self, values: pd.Series) -> bool:
        """Whether they are dates with no time of day."""
        clock = self._clock(values, str(values.name))
        return clock.dated and not (clock.local % 86_400 > 0).any()

    def _clock(self, values: pd.Series, name: str) -> TimeColumn:
        return read_clock(values, name, replace(self.column, name=name))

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
        return short_duration(ticks / self.unit) if self.timed else f"{ticks / self.unit:.12g}"

    def spoken(self, ticks: float, up: bool = False) -> str:
        if self.timed:
            return spoken_duration(ticks / self.unit, up)
        return f"{ticks / self.unit:,.6g} of {self.column.name}"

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
        require(
            isinstance(self.column, Date | Number) and 0 < self.scale <= TICKS_A_SECOND,
            "a timeline has a column of dates or numbers, and a scale",
        )
