"""History for events that come one at a time, with exactly the values of a batch."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any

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
from steelyard.history.rolling import (
    Aggregate,
    Values,
    WindowMeasures,
    first_after,
    in_steps,
    read_one,
    running_totals,
)
from steelyard.history.spec import HistorySpec
from steelyard.numerics.compiled import compiled

#: One event's fields, as `Events.records` gives them.
Record = dict[Any, Any]


class OnlineAggregator:
    """The events that the spec's windows can still reach. It is not safe across threads.

    Measuring a row takes a few binary searches, however many events there are. Events may come
    late: one is measured as of its own time, and counts for every row that is measured after it.

        measures = memory.measure(events)    # also adds them
        memory.relabel(before, after)        # one event, with its old and its new label
        memory.forget(oldest_time_to_come)   # from time to time
    """

    def __init__(self, spec: HistorySpec) -> None:
        self._spec = spec
        self._tracks: list[dict[tuple[int, ...], _Track]] = [{} for _ in spec.readings]

    def load(self, events: Events) -> None:
        """Hold these events and no others. For many, this is far quicker than `add`."""
        self._tracks = [self._tracks_of(events, reading) for reading in self._spec.readings]

    def _tracks_of(self, events: Events, reading: WindowMeasures) -> dict[Any, "_Track"]:
        aggregate, times = reading.aggregate, events[TIME]
        if aggregate.counts_labels:
            times = events[ARRIVAL] if ARRIVAL in events.fields else times + self._spec.delay
            times = np.where(events[LABEL] >= _least_label(aggregate), times, NEVER)
        numbers = events[aggregate.column] if aggregate.column else np.zeros(len(times), np.float32)
        keys = np.array([events[x] for x in aggregate.by], np.int64).reshape(
            len(aggregate.by), len(times)
        )
        rows = np.flatnonzero((times != NEVER) & ~np.isnan(numbers) & (keys != GAP).all(axis=0))
        rows = rows[np.lexsort((times[rows], *keys[:, rows]))]
        keys, table = keys[:, rows], np.zeros((len(rows) + 1, 1 + reading.width), np.int64)
        table[:-1, 0] = times[rows]
        if reading.width:
            table[:, 1:] = running_totals(numbers[rows], reading.units)
        is_first = np.r_[True, (keys[:, 1:] != keys[:, :-1]).any(axis=0)][: len(rows)]
        starts = np.flatnonzero(is_first).tolist()
        groups = zip(keys[:, is_first].T.tolist(), pairwise([*starts, len(rows)]), strict=True)
        return {tuple(key): _Track(table[a : b + 1].copy(), b - a) for key, (a, b) in groups}

    def add(self, events: Events, labels_only: bool = False) -> None:
        """Remember events without measuring them. In time order, this is quickest."""
        for record in events.records():
            for reading, tracks, key, time, number in self._entries(record, labels_only):
                if key not in tracks:
                    tracks[key] = _Track(np.zeros((2, 1 + reading.width), np.int64))
                tracks[key].insert(time, number, reading)

    def measure(self, events: Events) -> Values:
        """Add the events, and give the (rows, measures) that `HistorySpec.measure` would."""
        self.add(events)
        spec = self._spec
        measures = np.full((len(events), len(spec.measures)), np.nan, np.float32)
        for row, record in zip(measures, events.records(), strict=True):
            for reading, tracks in zip(spec.readings, self._tracks, strict=True):
                key = tuple([record[name] for name in reading.aggregate.by])
                if GAP not in key:
                    tracks.get(key, _EMPTY).read(record[TIME], reading, row)
            for place, column in spec.own_numbers.items():
                row[place] = record[column]
        return measures

    def remove(self, events: Events, labels_only: bool = False) -> None:
        """Take back events as they were added, such as those that could not be stored."""
        for record in events.records():
            for reading, tracks, key, time, number in self._entries(record, labels_only):
                if key in tracks:
                    tracks[key].delete(time, number, reading)

    def relabel(self, before: Events, after: Events) -> None:
        """A label counts from its delay or its time on, even if it is handed over earlier."""
        self.remove(before, labels_only=True)
        self.add(after, labels_only=True)

    def forget(self, now: int) -> None:
        """Drop what no row at this many ticks or later can see.

        A store can drop the events that are more than `HistorySpec.reach` before it.
        """
        for reading, tracks in zip(self._spec.readings, self._tracks, strict=True):
            edge = now - reading.lag - int(reading.asks[-1, 0])
            for key in [key for key, track in tracks.items() if not track.keep_after(edge)]:
                del tracks[key]

    def __len__(self) -> int:
        """The entries held, over all aggregates."""
        return sum(track.count for tracks in self._tracks for track in tracks.values())

    def _entries(
        self, record: Record, labels_only: bool
    ) -> Iterator[tuple[WindowMeasures, Any, Any, int, float]]:
        for reading, tracks in zip(self._spec.readings, self._tracks, strict=True):
            aggregate = reading.aggregate
            if labels_only and not aggregate.counts_labels:
                continue
            key = tuple([record[name] for name in aggregate.by])
            time, number = self._time_of(record, aggregate), record.get(aggregate.column, 0.0)
            if time != NEVER and number == number and GAP not in key:
                yield reading, tracks, key, time, number

    def _time_of(self, record: Record, aggregate: Aggregate) -> int:
        if not aggregate.counts_labels:
            return int(record[TIME])
        if record[LABEL] < _least_label(aggregate):
            return NEVER
        return int(record.get(ARRIVAL, record[TIME] + self._spec.delay))


def _least_label(aggregate: Aggregate) -> int:
    return POSITIVE if aggregate.of == "positives" else NEGATIVE


class _Track:
    """One group's entries in time order. Row i of the table has the time of entry i, and then the
    running totals of those before it."""

    __slots__ = ("count", "table")

    def __init__(self, table: Longs, count: int = 0) -> None:
        self.table, self.count = table, count

    def insert(self, time: int, number: float, reading: WindowMeasures) -> None:
        if self.count + 1 == len(self.table):
            self.table = np.concatenate([self.table, self.table])
        _insert(self.table, self.count, time, number, reading.units)
        self.count += 1

    def delete(self, time: int, number: float, reading: WindowMeasures) -> None:
        self.count -= _delete(self.table, self.count, time, number, reading.units)

    def read(self, now: int, reading: WindowMeasures, out: Values) -> None:
        asks, lag, units = reading.asks, reading.lag, reading.units
        read_one(self.table, self.count, now, asks, lag, units, out)

    def keep_after(self, edge: int) -> int:
        if self.count and self.table[0, 0] <= edge:
            start = int(np.searchsorted(self.table[: self.count, 0], edge, side="right"))
            self.table = self.table[start : self.count + 1].copy()
            self.count -= start
        return self.count


_EMPTY = _Track(np.zeros((2, 4), np.int64))


@compiled
def _insert(table: Longs, count: int, time: int, number: float, units: Any) -> None:
    at = first_after(table[:, 0], 0, count, time)
    own = in_steps(number, units)
    for row in range(count, at - 1, -1):
        table[row + 1, 0] = table[row, 0]
        for total in range(1, table.shape[1]):
            table[row + 1, total] = table[row, total] + own[total - 1]
    table[at, 0] = time


@compiled
def _delete(table: Longs, count: int, time: int, number: float, units: Any) -> int:
    """1 if there was such an entry, else 0."""
    own, at = in_steps(number, units), first_after(table[:, 0], 0, count, time) - 1
    while at >= 0 and table.shape[1] > 1 and table[at + 1, 1] - table[at, 1] != own[0]:
        at -= 1
    if at < 0 or table[at, 0] != time:
        return 0
    for row in range(at, count):
        table[row, 0] = table[row + 1, 0]
        for total in range(1, table.shape[1]):
            table[row, total] = table[row + 1, total] - own[total - 1]
    return 1
