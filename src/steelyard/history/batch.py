"""Measures for many rows at once: one sort for each entity, then a few of its ids at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from steelyard.history.events import ARRIVAL, LABEL, NA, NEVER, TIME, Events, Field, Longs
from steelyard.history.keys import mix_into
from steelyard.history.rolling import Aggregate, Values, WindowMeasures, read_all, running_totals
from steelyard.numerics.compiled import compiled
from steelyard.numerics.threads import thread_map

_NO_NUMBERS = np.zeros(0, np.float32)
_ROWS_IN_CACHE = 16_384
_ROWS_IN_FLIGHT = 128


@dataclass(frozen=True, eq=False)
class Grouped:
    """Rows in order of their keys, then of time."""

    rows: Longs
    keys: Longs
    times: Longs


class Sorted:
    """The rows that have a value in each of some columns, ready to be taken by ranges of keys."""

    def __init__(self, events: Events, by: Sequence[str]) -> None:
        self._times, self._keys = events[TIME], np.zeros(len(events), np.int64)
        filled = np.ones(len(events), dtype=bool)
        for name in by:
            column = events[name]
            mix_into(self._keys, column)
            filled &= column != NA
        # Rows of one time come in no particular order, on which no measure depends.
        in_order = (self._times[1:] >= self._times[:-1]).all()
        self._order = np.empty(0, np.int64) if in_order else np.argsort(self._times)
        # With places in time in the keys' low bits, NumPy's quick plain sort is a stable one.
        self._low_bits = (1 << len(events).bit_length()) - 1
        self._packed = np.empty(len(events), np.int64)  # NumPy's own arrays get huge pages.
        count = _pack(self._keys, filled, self._order, self._low_bits, self._packed)
        self._packed = self._packed[:count]
        self._packed.sort()

    def __len__(self) -> int:
        return len(self._packed)

    def parts(self, count: int) -> list[slice]:
        """Even ranges of the keys, which are evenly spread. `count` is a power of two."""
        edges = np.array([at * 2**64 // count - 2**63 for at in range(count)], np.int64)
        return [slice(*x) for x in pairwise([*np.searchsorted(self._packed, edges), len(self)])]

    def __getitem__(self, part: slice) -> Grouped:
        rows = self._packed[part] & self._low_bits
        rows = self._order[rows] if len(self._order) else rows
        keys = self._keys.take(rows)
        if (keys[1:] < keys[:-1]).any():  # Some differ only in their low bits.
            order = np.argsort(keys, kind="stable")
            rows, keys = rows[order], keys[order]
        return Grouped(rows, keys, self._times.take(rows))


@compiled
def _pack(keys: Longs, filled: Any, order: Longs, low_bits: int, packed: Longs) -> int:
    count = 0
    for place in range(len(keys)):
        row = order[place] if len(order) else place
        packed[count] = keys[row] & ~low_bits | place
        count += filled[row]
    return count


class BatchAggregator:
    """What the events of each asking row's ids were, as known at its time.

    It serves the aggregates that go by the same columns as `like`.
    """

    def __init__(self, events: Events, asking: Events, like: Aggregate, delay: int) -> None:
        self._events, self._delay = events, delay
        self._entries = self._asking = Sorted(events, like.by)
        if like.asked_by or asking is not events:
            self._asking = Sorted(asking, like.asked_by or like.by)

    def fill(self, readings: Sequence[WindowMeasures], out: Values, places: Longs) -> None:
        """Put the readings' measures, in the order of their asks, in these columns of `out`.

        A row that lacks an id is left as it is.
        """
        columns = counted_columns(self._events, [x.aggregate for x in readings])

        def fill_part(parts: tuple[slice, slice]) -> None:
            grouped = asking = self._entries[parts[0]]
            if self._asking is not self._entries:
                asking = self._asking[parts[1]]
            own = {field: values.take(grouped.rows) for field, values in columns.items()}
            block, start = np.empty((len(places), len(asking.rows)), np.float32), 0
            for x in readings:
                keys, times, numbers = counted_entries(x.aggregate, own, grouped, self._delay)
                entries = keys, times, running_totals(numbers, x.units)
                read_all(*entries, asking.keys, asking.times, x.asks, x.lag, x.units, block[start:])
                start += len(x.asks)
            _scatter(block, asking.rows, places, out)

        count = 1 << (len(self._entries) // _ROWS_IN_CACHE).bit_length()
        pairs = zip(self._entries.parts(count), self._asking.parts(count), strict=True)
        thread_map(fill_part, [pair for pair in pairs if pair[1].stop > pair[1].start])


@compiled
def _scatter(block: Values, rows: Longs, places: Longs, out: Values) -> None:
    """A measure at a time, so that many of the far-flung rows are on their way from memory."""
    for start in range(0, len(rows), _ROWS_IN_FLIGHT):
        some = rows[start : start + _ROWS_IN_FLIGHT]
        for measure in range(len(places)):
            values, column = block[measure, start:], out[:, places[measure]]
            for at in range(len(some)):
                column[np.uint64(some[at])] = values[at]


def counted_columns(events: Events, aggregates: Sequence[Aggregate]) -> dict[Field, Any]:
    """The columns that these aggregates read, beside keys and times."""
    needed: set[Field] = {x.column for x in aggregates if x.column}
    if any(x.counts_labels for x in aggregates):
        needed |= {LABEL, ARRIVAL}.intersection(events.fields)
    return {field: events[field] for field in needed}


def counted_entries(
    aggregate: Aggregate, columns: Mapping[Field, Any], grouped: Grouped, delay: int
) -> tuple[Longs, Longs, Values]:
    """The keys, times and any numbers that an aggregate counts. `columns` are in grouped order."""
    keys, times = grouped.keys, grouped.times
    if aggregate.of == "events":
        return keys, times, _NO_NUMBERS
    if aggregate.of == "numbers":
        numbers = columns[aggregate.column]
        if (missing := np.isnan(numbers)).any():
            return keys[~missing], times[~missing], numbers[~missing]
        return keys, times, numbers
    counted = columns[LABEL] >= aggregate.least_label
    if ARRIVAL not in columns:
        keys, times = (keys, times) if counted.all() else (keys[counted], times[counted])
        return keys, times + delay, _NO_NUMBERS
    counted &= columns[ARRIVAL] != NEVER
    keys, times = keys[counted], columns[ARRIVAL][counted]
    order = np.lexsort((times, keys))
    return keys[order], times[order], _NO_NUMBERS
