"""Running totals of a group's entries in time order, and what a window of them measures.

The totals are whole numbers. A window's sum is then exact, whatever came before the window, so a
whole log, a pruned one and a stream of single rows give the same bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.history.events import Longs
from steelyard.numerics.compiled import compiled

Values = NDArray[np.float32]

STATISTICS = ("count", "since", "age", "mean", "spread", "last")
_COUNT, _SINCE, _AGE, _MEAN, _SPREAD, _LAST = range(len(STATISTICS))
#: Numbers are held as this many bits and a sign. A square then fits, in two such halves.
BITS = 31


class Tally(NamedTuple):
    """What is counted for each value of the columns `by`.

    That is `events`, `known` labels, `positives`, or the `numbers` of a column.
    """

    by: tuple[str, ...]
    of: str
    column: str = ""

    @property
    def counts_labels(self) -> bool:
        return self.of in ("known", "positives")


class Measure(NamedTuple):
    """A statistic of a tally's entries in a window of so many ticks.

    `since` and `age` are the time since the latest and the earliest entry, and `last` is the mean
    at the latest time.
    """

    tally: Tally
    statistic: str
    window: int


@dataclass(frozen=True, eq=False)
class Reading:
    """The measures of one tally, as the compiled loops take them.

    Attributes
    ----------
    asks : a row for each measure, shortest window first: its window, its statistic, and its
        position among the measures of all tallies.
    lag : ticks until an entry counts: 1 for events, so that rows of one time ignore each other.
    units : ticks to a unit of time; then for numbers, their centre and the worth of a step.
    """

    tally: Tally
    asks: Longs
    lag: int
    units: NDArray[np.float64]

    @classmethod
    def of(cls, tally: Tally, measures: Sequence[Measure], units: Sequence[float]) -> "Reading":
        asks = sorted(
            (measure.window, STATISTICS.index(measure.statistic), place)
            for place, measure in enumerate(measures)
            if measure.tally == tally
        )
        lag = int(not tally.counts_labels)
        return cls(tally, np.array(asks, np.int64), lag, np.array(units, np.float64))

    @property
    def width(self) -> int:
        """The running totals of an entry: its number, and the two halves of its square."""
        return 3 if self.tally.column else 0


@compiled(inline="always")
def in_steps(number: float, units: Any) -> tuple[int, int, int]:
    """What a number adds to the running totals."""
    most = float((1 << BITS) - 1)
    steps: Any = np.int64(np.rint(min(max((number - units[1]) / units[2], -most), most)))
    return steps, (steps * steps) >> BITS, (steps * steps) & ((1 << BITS) - 1)


@compiled
def running_totals(numbers: Values, units: Any) -> Longs:
    """Row i has the totals of the entries before i."""
    totals = np.empty((len(numbers) + 1, 3), np.int64)
    totals[0] = 0
    for at in range(len(numbers)):
        own = in_steps(numbers[at], units)
        for total in range(3):
            totals[at + 1, total] = totals[at, total] + own[total]
    return totals


@compiled(inline="always")
def first_after(times: Longs, start: int, stop: int, time: int) -> int:
    while start < stop:
        middle = (start + stop) >> 1
        if times[middle] <= time:
            start = middle + 1
        else:
            stop = middle
    return start


@compiled(inline="always")
def statistic(
    which: int, times: Longs, totals: Longs, low: int, high: int, now: int, units: Any
) -> float:
    """Of the entries from `low` up to `high`; NaN if they are too few."""
    if which == _COUNT:
        return float(high - low)
    if high - low < 1 + (which == _SPREAD):
        return np.nan
    if which <= _AGE:
        return (now - times[high - 1 if which == _SINCE else low]) / units[0]
    if which == _LAST:
        tied = high - low > 1 and times[high - 2] == times[high - 1]
        low = first_after(times, low, high, times[high - 1] - 1) if tied else high - 1
    count = high - low
    mean = (totals[high, 0] - totals[low, 0]) / count
    if which != _SPREAD:
        return units[1] + units[2] * mean
    squares = (totals[high, 1] - totals[low, 1]) * float(1 << BITS)
    squares = (squares + (totals[high, 2] - totals[low, 2])) / count
    variance = squares - mean * mean
    # What is left of equal numbers is rounding.
    return units[2] * np.sqrt(variance * count / (count - 1)) if variance > 1e-15 * squares else 0.0


@compiled
def read_one(
    table: Longs, count: int, now: int, asks: Longs, lag: int, units: Any, out: Values
) -> None:
    """Set the measures of one row. The table has a group's times, then its running totals."""
    times, totals = table[:, 0], table[:, 1:]
    high = first_after(times, 0, count, now - lag)
    for window, which, place in asks:
        low = first_after(times, 0, high, now - lag - window)
        out[place] = statistic(which, times, totals, low, high, now, units)


@compiled
def read_all(
    keys: Longs,
    times: Longs,
    totals: Longs,
    asking_keys: Longs,
    asking_times: Longs,
    asking_rows: Longs,
    asks: Longs,
    lag: int,
    units: Any,
    out: Values,
) -> None:
    """Fill `out[row]` for each asking row. Entries and rows are in order of key, then time."""
    lows = np.zeros(len(asks), np.int64)
    high = 0
    for at in range(len(asking_rows)):
        key, now, row = asking_keys[at], asking_times[at], asking_rows[at]
        if at == 0 or key != asking_keys[at - 1]:
            while high < len(keys) and keys[high] < key:
                high += 1
            for ask in range(len(asks)):
                lows[ask] = high
        while high < len(keys) and keys[high] == key and times[high] <= now - lag:
            high += 1
        low = 0
        for ask in range(len(asks)):
            if ask == 0 or asks[ask, 0] != asks[ask - 1, 0]:
                low, edge = lows[ask], now - lag - asks[ask, 0]
                while low < high and times[low] <= edge:
                    low += 1
                lows[ask] = low
            out[row, ask] = statistic(asks[ask, 1], times, totals, low, high, now, units)
