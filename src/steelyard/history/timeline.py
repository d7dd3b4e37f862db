"""A log's clock in whole ticks, so that the edge of a window is exact."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.features.clock import read_clock
from steelyard.features.kinds import Date, Number, fit_column
from steelyard.history.durations import read_duration, short_duration, spoken_duration
from steelyard.history.events import NEVER, Events, Longs

TICKS_A_SECOND = 1_000_000
#: Times and durations stay below this many ticks, so that a few of them add up without overflow.
MOST_TICKS = 2**60
_OFFSET = re.compile(r":\d\d(?:[.,]\d+)? ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$")
_OFFSETS = "offsets from UTC"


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
        numbers = clock.instants[np.isfinite(clock.instants)]
        for a_second in (1, 1e3, 1e6, 1e9):
            if len(numbers) and 6e8 <= numbers.min() / a_second <= numbers.max() / a_second < 4.2e9:
                return cls(column, TICKS_A_SECOND / a_second, True)
        digits = np.ceil(np.log10(np.abs(numbers).max(initial=1.0)))
        return cls(column, float(10 ** min(6, 15 - digits)), False)

    @property
    def unit(self) -> float:
        """Ticks to the unit in which features give times: a second, or else the column's own."""
        return TICKS_A_SECOND if self.timed else self.scale

    def read(self, values: pd.Series, name: str) -> Longs:
        """Ticks, with `NEVER` for a gap."""
        ticks = np.rint(read_clock(values, name, self.column).instants * self.scale)
        gaps = ~(np.abs(ticks) < MOST_TICKS)
        ticks[gaps] = 0
        return np.where(gaps, NEVER, ticks.astype(np.int64))

    def ticks_in(self, duration: Any, what: str) -> int:
        length, has_unit = read_duration(duration, what)
        if has_unit and not self.timed:
            raise InputError(
                f"{self.column.name!r} holds plain numbers, whose unit is not known, so {what} "
                f"cannot be {duration!r}. Give it as a bare number, in that column's unit."
            )
        if length and not has_unit and isinstance(self.column, Date):
            raise InputError(f"{what} needs a unit (s, min, h, d or w), such as {length:g}d.")
        return round(min(length * (TICKS_A_SECOND if has_unit else self.scale), MOST_TICKS))

    def short(self, ticks: float) -> str:
        return short_duration(ticks / self.unit) if self.timed else f"{ticks / self.unit:.12g}"

    def spoken(self, ticks: float) -> str:
        if self.timed:
            return spoken_duration(ticks / self.unit)
        return f"{ticks / self.unit:,.6g} of {self.column.name}"

    def moment(self, ticks: int, zone: str = "") -> str:
        if not isinstance(self.column, Date):
            return f"{ticks / self.scale:.15g}"
        text = str(np.datetime64(int(ticks) // TICKS_A_SECOND, "s")).replace("T", " ")
        return f"{text} UTC" if zone else text.removesuffix(" 00:00:00")

    def _check_state(self) -> None:
        require(
            isinstance(self.column, Date | Number) and 0 < self.scale <= TICKS_A_SECOND,
            "a timeline has a column of dates or numbers, and a scale",
        )


def zone_of(values: pd.Series) -> str:
    if zone := getattr(values.dtype, "tz", None):
        return "UTC" if str(zone) in ("Etc/UTC", "GMT", "UTC+00:00") else str(zone)
    first = values.iloc[0] if len(values) else None
    aware = first.tzinfo if isinstance(first, datetime) else _OFFSET.search(str(first).strip())
    return _OFFSETS if aware else ""


def check_same_zone(name: str, history: Events, rows: Events) -> None:
    """Times that each state their offset go with any zone."""
    zones = history.zone, rows.zone
    if zones[0] != zones[1] and not (_OFFSETS in zones and all(zones)):
        theirs, ours = (
            zone if zone == _OFFSETS else f"the time zone {zone}" if zone else "no time zone"
            for zone in zones
        )
        raise InputError(
            f"{name!r} has {theirs} in the history, but {ours} in the new rows. Export both with "
            "the same zone, so that they can be put in one order."
        )
