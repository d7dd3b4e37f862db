"""Rolling windows: running totals of a group's entries, and what a window measures.

The totals are whole numbers. A window's sum is then exact, whatever came before the window, so a
whole log, a pruned one and a stream of single rows give the same bits.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from steelyard.history.events import NEGATIVE, POSITIVE, Longs
from steelyard.numerics.compiled import compiled

Values = NDArray[np.float32]

STATISTICS = ("count", "since", "age", "mean", "spread", "last")
_COUNT, _SINCE, _AGE, _MEAN, _SPREAD, _LAST = range(len(STATISTICS))
#: Numbers are held as this many bits and a sign. A square then fits, in two such halves.
BITS = 31


class Aggregate(NamedTuple):
    """What is counted for each value of the columns `by`.

    That is `events`, `known` labels, `positives`, or the `numbers` of a column. A row gets the
    entries of its own ids in `by`, or those of its ids in `asked_by`, if that names other columns.
    """

    by: tuple[str, ...]
    of: str
    column: str = ""
    asked_by: tuple[str, ...] = ()

    @property
    def counts_labels(self) -> bool:
        return self.of in ("known", "positives")

    @property
    def least_label(self) -> int:
        return POSITIVE if self.of == "positives" else NEGATIVE


class Measure(NamedTuple):
    """A statistic of an aggregate's entries in a window of so many ticks.

    `since` and `age` are the time since the latest and the earliest entry, and `last` is the mean
    at the latest time.
    """

    aggregate: Aggregate
    statistic: str
    window: int


@dataclass(frozen=True, eq=False)
class WindowMeasures:
    """The measures of one aggregate, as the compiled loops take them.

    Attributes
    ----------
    asks : a row for each measure, shortest window first: its window, its statistic, and its
        position among the measures of all aggregates.
    lag : ticks until an entry counts: 1 for events, so that rows of one time ignore each other.
    units : ticks to a unit of time; then for numbers, their centre and the worth of a step.
    """

    aggregate: Aggregate
    asks: Longs
    lag: int
    units: NDArray[np.float64]

    @classmethod
    def of(
        cls, aggregate: Aggregate, measures: Sequence[Measure], units: Sequence[float]
    ) -> "WindowMeasures":
        asks = sorted(
            (measure.window, STATISTICS.index(measure.statistic), place)
            for place, measure in enumerate(measures)
            if measure.aggregate == aggregate
        )
        lag = int(not aggregate.counts_labels)
        return cls(aggregate, np.array(asks, np.int64), lag, np.array(units, np.float64))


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


@compiled
def _fill(
    which: int,
    times: Longs,
    totals: Longs,
    lows: Longs,
    highs: Longs,
    nows: Longs,
    units: Any,
    out: Values,
) -> None:
    """One statistic of the entries from each of `lows` up to its high; NaN if they are too few."""
    unit, centre, step = units[0], units[1], units[2]
    for at in range(len(nows)):
        low, high = lows[at], highs[at]
        if which == _COUNT:
            out[at] = high - low
        elif high - low < 1 + (which == _SPREAD):
            out[at] = np.nan
        elif which <= _AGE:
            out[at] = (nows[at] - times[high - 1 if which == _SINCE else low]) / unit
        elif which == _SPREAD:
            count = high - low
            mean = (totals[high, 0] - totals[low, 0]) / count
            squares = (totals[high, 1] - totals[low, 1]) * float(1 << BITS)
            squares = (squares + (totals[high, 2] - totals[low, 2])) / count
            variance = squares - mean * mean
            is_rounding = variance <= 1e-15 * squares
            out[at] = 0.0 if is_rounding else step * np.sqrt(variance * count / (count - 1))
        else:
            if which == _LAST:
                tied = high - low > 1 and times[high - 2] == times[high - 1]
                low = first_after(times, low, high, times[high - 1] - 1) if tied else high - 1
            out[at] = centre + step * ((totals[high, 0] - totals[low, 0]) / (high - low))


@compiled
def read_one(
    table: Longs, count: int, now: int, asks: Longs, lag: int, units: Any, out: Values
) -> None:
    """Set the measures of one row. The table has a group's times, then its running totals."""
    times, totals = table[:, 0], table[:, 1:]
    lows, highs, nows = np.empty(1, np.int64), np.empty(1, np.int64), np.full(1, now)
    highs[0] = first_after(times, 0, count, now - lag)
    for window, which, place in asks:
        lows[0] = first_after(times, 0, highs[0], now - lag - window)
        _fill(which, times, totals, lows, highs, nows, units, out[place:])


@compiled(inline="always")
def _step(keys: Longs, times: Longs, entry: Any, own: int, edge: int) -> Any:
    """1 if the entry comes before this key's entries after the edge, else 0."""
    return np.uint64((keys[entry] < own) | ((keys[entry] == own) & (times[entry] <= edge)))


@compiled
def _advance(keys: Longs, times: Longs, owns: Longs, nows: Longs, back: int, out: Longs) -> None:
    """For each asking row, the first entry beyond its key's entries up to `back` before it."""
    # Unsigned positions spare each step the test for a negative one.
    one, at, entry = np.uint64(1), np.uint64(0), np.uint64(0)
    stop, end = np.uint64(len(nows)), np.uint64(len(keys))
    # Which side moves next is as good as random, so this merge has no branches. It goes from both
    # ends at once, since each step must wait for the one before it.
    while 8 * len(keys) > len(nows) and at + one < stop and entry + one < end:
        passed = _step(keys, times, entry, owns[at], nows[at] - back)
        last = _step(keys, times, end - one, owns[stop - one], nows[stop - one] - back)
        out[at], out[stop - one] = entry, end
        entry, at = entry + passed, at + one - passed
        end, stop = end - one + last, stop - last
    for row in range(at, stop):
        while entry < end and _step(keys, times, entry, owns[row], nows[row] - back):
            entry += one
        out[row] = entry


@compiled
def read_all(
    keys: Longs,
    times: Longs,
    totals: Longs,
    asking_keys: Longs,
    nows: Longs,
    asks: Longs,
    lag: int,
    units: Any,
    out: Values,
) -> None:
    """Fill a row of `out` for each ask. Entries and asking rows are in order of key, then time."""
    lows, highs = np.empty(len(nows), np.int64), np.empty(len(nows), np.int64)
    _advance(keys, times, asking_keys, nows, lag, highs)
    for ask in range(len(asks)):
        if ask == 0 or asks[ask, 0] != asks[ask - 1, 0]:
            _advance(keys, times, asking_keys, nows, lag + asks[ask, 0], lows)
        _fill(asks[ask, 1], times, totals, lows, highs, nows, units, out[ask])
