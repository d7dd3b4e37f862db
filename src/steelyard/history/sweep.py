"""Measures for many rows at once: one sort for each entity, and one pass for each tally."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from steelyard.history.events import (
    ARRIVAL,
    GAP,
    LABEL,
    NEGATIVE,
    NEVER,
    POSITIVE,
    TIME,
    Events,
    Longs,
)
from steelyard.history.keys import mix_into
from steelyard.history.tallies import Reading, Values, read_all, running_totals

_NO_TOTALS = np.zeros((0, 3), np.int64)


@dataclass(frozen=True, eq=False)
class Grouped:
    """The rows that have a value in each of some columns, in order of those values, then time."""

    rows: Longs
    keys: Longs
    times: Longs

    @classmethod
    def of(cls, events: Events, by: Sequence[str], rows: Longs, times: Longs) -> "Grouped":
        """`rows` are in the order of their `times`."""
        keys, filled = np.zeros(len(events), np.int64), np.ones(len(events), dtype=bool)
        for name in by:
            column = events[name]
            mix_into(keys, column)
            filled &= column != GAP
        if not filled.all():
            rows = rows[filled[rows]]
        if by:
            rows, keys = _by_key(rows, keys)
        return cls(rows, keys[: len(rows)], times[rows])


def _by_key(rows: Longs, keys: Longs) -> tuple[Longs, Longs]:
    """A stable sort. With positions in the keys' low bits, NumPy's far quicker plain sort does."""
    low_bits = (1 << len(rows).bit_length()) - 1
    packed = keys[rows]
    packed &= ~low_bits
    packed |= np.arange(len(rows))
    packed.sort()
    packed &= low_bits
    rows = rows[packed]
    del packed
    keys = keys[rows]
    if (keys[1:] < keys[:-1]).any():  # Some differ only in their low bits.
        order = np.argsort(keys, kind="stable")
        return rows[order], keys[order]
    return rows, keys


def time_order(times: Longs) -> Longs:
    """Rows of one time come in no particular order, on which no measure depends."""
    return np.arange(len(times)) if (times[1:] >= times[:-1]).all() else np.argsort(times)


def sweep(
    readings: Sequence[Reading], events: Events, asking: Events, delay: int
) -> Iterator[tuple[Reading, Values]]:
    """Each reading's measures of the events, as known at the time of each asking row."""
    times = events[TIME]
    order = time_order(times)
    asking_times = times if asking is events else asking[TIME]
    asking_order = order if asking is events else time_order(asking_times)
    by_columns = sorted(readings, key=lambda reading: reading.tally)
    for by, of_columns in groupby(by_columns, lambda reading: reading.tally.by):
        grouped = rows = Grouped.of(events, by, order, times)
        if asking is not events:
            rows = Grouped.of(asking, by, asking_order, asking_times)
        for reading in of_columns:
            values = np.empty((len(asking), len(reading.asks)), np.float32)
            if len(rows.rows) < len(asking):
                values[:] = np.nan
            read_all(
                *_entries(reading, events, grouped, delay),
                *(rows.keys, rows.times, rows.rows),
                *(reading.asks, reading.lag, reading.units),
                values,
            )
            yield reading, values
            del values
        del grouped, rows


def _entries(
    reading: Reading, events: Events, grouped: Grouped, delay: int
) -> tuple[Longs, Longs, Longs]:
    """The keys, times and running totals of what a tally counts."""
    tally, keys, times = reading.tally, grouped.keys, grouped.times
    if tally.of == "events":
        return keys, times, _NO_TOTALS
    if tally.of == "numbers":
        numbers = events[tally.column][grouped.rows]
        if (gaps := np.isnan(numbers)).any():
            keys, times, numbers = keys[~gaps], times[~gaps], numbers[~gaps]
        return keys, times, running_totals(numbers, reading.units)
    counted = events[LABEL] >= (POSITIVE if tally.of == "positives" else NEGATIVE)
    if ARRIVAL not in events.fields:
        if not counted.all():
            counted = counted[grouped.rows]
            keys, times = keys[counted], times[counted]
        return keys, times + delay, _NO_TOTALS
    arrivals = events[ARRIVAL]
    rows = np.flatnonzero(counted & (arrivals != NEVER))
    arrived = Grouped.of(events, tally.by, rows[time_order(arrivals[rows])], arrivals)
    return arrived.keys, arrived.times, _NO_TOTALS
