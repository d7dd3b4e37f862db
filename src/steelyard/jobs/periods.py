"""The periods by which figures are broken down, and the work that each day brought."""

from dataclasses import dataclass

import numpy as np

from steelyard.decisions.judged import Judged
from steelyard.decisions.limits import PERIODS, period_numbers
from steelyard.features.time_column import spell_time
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.time_span import TimeSpan

_DAY = 86_400
_MOST = {"hour": 48, "day": 35, "week": 30, "month": 48}
_MOST_OF_A_LIMIT = 62
_MOST_YEARS = 100
_STRETCHES = 8


@dataclass(frozen=True, eq=False)
class Calendar:
    """`unit` is an hour, day, week, month or year, or None for equal stretches of a number.

    A period lasts from its entry in `starts` to the next one's.
    """

    unit: str | None
    starts: Floats
    names: list[str]

    @classmethod
    def of(cls, span: TimeSpan, dated: bool, limited: str | None = None) -> "Calendar":
        """By the period that is `limited`, or else the finest that gives few enough to read."""
        first, last = span.first, span.last
        if not dated:
            ends = np.linspace(first, last, (_STRETCHES if last > first else 1) + 1)
            whole = first % 1 == last % 1 == 0
            starts = np.unique(np.ceil(ends[:-1]) if whole else ends[:-1])
            return cls(None, starts, [f"from {spell_time(x, False)}" for x in starts])
        has_hours = first % _DAY or last % _DAY
        units = [(x, _MOST[x]) for x in PERIODS if has_hours or x != "hour"]
        for unit, most in [(limited, _MOST_OF_A_LIMIT), *units] if limited else units:
            low, high = period_numbers(np.array([first, last]), unit)
            if high - low < most:
                return cls._from_moments(unit, _starts(np.arange(low, high + 1), unit))
        low, high = np.array([first, last]).astype("datetime64[s]").astype("datetime64[Y]")
        step = 1 + (high - low).astype(int) // _MOST_YEARS
        return cls._from_moments("year", np.arange(low, high + 1, step))

    @classmethod
    def _from_moments(cls, unit: str, moments: np.ndarray) -> "Calendar":
        names = [str(x).replace("T", " ") for x in moments]
        return cls(unit, moments.astype("datetime64[s]").astype(float), names)

    def parts(self, times: Floats) -> Ints:
        """A row with no time is put after the last period, and an outlier in the nearest."""
        found = np.maximum(np.searchsorted(self.starts, times, side="right") - 1, 0)
        return np.where(np.isnan(times), len(self.starts), found)


def _starts(numbers: Ints, unit: str) -> np.ndarray:
    if unit == "week":
        return (7 * numbers - 3).astype("datetime64[D]")
    if unit == "hour":
        return (60 * numbers).astype("datetime64[m]")
    return numbers.astype("datetime64[D]" if unit == "day" else "datetime64[M]")


@dataclass(frozen=True, eq=False)
class Workload:
    """For each of the `days` that had rows, how many got each decision."""

    days: np.ndarray
    decided: Floats


class DaySums:
    def __init__(self, n_decisions: int) -> None:
        self._width, self._by_day = n_decisions, dict[int, Floats]()

    def add(self, rows: Judged, times: Floats) -> None:
        known = ~np.isnan(times)
        days, places = np.unique((times[known] // _DAY).astype(np.intp), return_inverse=True)
        sums = np.zeros((len(days), self._width))
        np.add.at(sums, (places, rows.decided[known]), rows.weights[known])
        for day, own in zip(days.tolist(), sums, strict=True):
            self._by_day[day] = self._by_day.get(day, 0) + own

    def workload(self) -> Workload | None:
        if not (days := sorted(self._by_day)):
            return None
        return Workload(np.array(days, "datetime64[D]"), np.array([self._by_day[x] for x in days]))
