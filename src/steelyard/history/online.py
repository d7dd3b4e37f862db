"""History for events that come one at a time, with exactly the values of a batch."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard.history.batch import Sorted, counted_columns, counted_entries
from steelyard.history.events import ARRIVAL, LABEL, NA, NEVER, TIME, Events, Longs
from steelyard.history.keys import mix_into
from steelyard.history.rolling import (
    Values,
    WindowMeasures,
    first_after,
    in_steps,
    read_one,
    running_totals,
)
from steelyard.history.spec import HistorySpec
from steelyard.numerics.compiled import compiled


class OnlineAggregator:
    """The events that the spec's windows can still reach. It is not safe across threads.

    Measuring a row takes a few binary searches, however many events there are. Events may come
    late: one is measured as of its own time, and counts for every row that is measured after it.

        measures = memory.measure(events)    # also adds them
        memory.relabel(before, after)        # one event, with its old and its new label
        memory.forget(oldest_time_to_come)   # from time to time
    """

    def __init__(self, spec: HistorySpec, events: Events) -> None:
        """Start with these events. For many, that is far quicker than `add`."""
        self._spec, self._groups = spec, list[_Groups]()
        for readings in spec.readings:
            grouped = Sorted(events, readings[0].aggregate.by)[:]
            columns = counted_columns(events, [x.aggregate for x in readings])
            own = {field: values[grouped.rows] for field, values in columns.items()}
            for x in readings:
                entries = counted_entries(x.aggregate, own, grouped, spec.delay)
                self._groups.append(_Groups(x, *entries))

    def add(self, events: Events, labels_only: bool = False) -> None:
        """Remember events without measuring them. In time order, this is quickest."""
        for group, time, number, units in self._entries(events, labels_only):
            if group.count + 1 == len(group.table):
                group.table = np.concatenate([group.table, group.table])
            _insert(group.table, group.count, time, number, units)
            group.count += 1

    def measure(self, events: Events) -> Values:
        """Add the events, and give the (rows, measures) that `HistorySpec.measure` would."""
        self.add(events)
        spec = self._spec
        measures = np.full((len(events), len(spec.measures)), np.nan, np.float32)
        for row, record in zip(measures, events.records(), strict=True):
            for groups in self._groups:
                x = groups.reading
                key = tuple([record[name] for name in x.aggregate.asked_by or x.aggregate.by])
                if NA not in key:
                    group = groups[key]
                    read_one(group.table, group.count, record[TIME], x.asks, x.lag, x.units, row)
            for place, column in spec.own_numbers.items():
                row[place] = record[column]
        return measures

    def remove(self, events: Events, labels_only: bool = False) -> None:
        """Take back events as they were added, such as those that could not be stored."""
        for group, time, number, units in self._entries(events, labels_only):
            group.count -= _delete(group.table, group.count, time, number, units)

    def relabel(self, before: Events, after: Events) -> None:
        """A label counts from its delay or its time on, even if it is handed over earlier."""
        self.remove(before, labels_only=True)
        self.add(after, labels_only=True)

    def forget(self, now: int) -> None:
        """Drop what no row at this many ticks or later can see.

        A store can drop the events that are more than `HistorySpec.reach` before it.
        """
        for groups in self._groups:
            groups.keep_after(now - groups.reading.lag - int(groups.reading.asks[-1, 0]))

    def __len__(self) -> int:
        """The entries held, over all aggregates."""
        return sum(groups.n_entries for groups in self._groups)

    def _entries(
        self, events: Events, labels_only: bool
    ) -> Iterator[tuple["_Group", int, float, Any]]:
        """What `counted_entries` gives, an event at a time."""
        for record in events.records():
            for groups in self._groups:
                aggregate, time = groups.reading.aggregate, record[TIME]
                if aggregate.counts_labels:
                    counts = record[LABEL] >= aggregate.least_label
                    time = record.get(ARRIVAL, time + self._spec.delay) if counts else NEVER
                elif labels_only:
                    continue
                key = tuple([record[name] for name in aggregate.by])
                number = record.get(aggregate.column, 0.0)
                if time != NEVER and number == number and NA not in key:
                    yield groups[key], time, number, groups.reading.units


@dataclass(slots=True)
class _Group:
    """Row i of the table has the time of entry i, then the running totals of those before it."""

    table: Longs
    count: int


class _Groups(dict[tuple[int, ...], _Group]):
    """One aggregate's entries in time order, by their ids.

    Most loaded ids never come again, so a group stays in the sorted columns until it is asked for.
    """

    def __init__(self, reading: WindowMeasures, keys: Longs, times: Longs, numbers: Values) -> None:
        self.reading, self._keys, self._times, self._numbers = reading, keys, times, numbers
        self._is_waiting = np.ones(len(keys), bool)

    def __missing__(self, ids: tuple[int, ...]) -> _Group:
        key, width = np.zeros(1, np.int64), 4 if self.reading.aggregate.column else 1
        for own in ids:
            mix_into(key, np.array([own]))
        start, stop = self._keys.searchsorted(key[0]), self._keys.searchsorted(key[0], "right")
        rows = start + np.flatnonzero(self._is_waiting[start:stop])
        self._is_waiting[rows] = False
        table = np.zeros((len(rows) + 1, width), np.int64)
        table[:-1, 0] = self._times[rows]
        if width > 1:
            table[:, 1:] = running_totals(self._numbers[rows], self.reading.units)
        return self.setdefault(ids, _Group(table, len(rows)))

    @property
    def n_entries(self) -> int:
        return int(self._is_waiting.sum()) + sum(group.count for group in self.values())

    def keep_after(self, edge: int) -> None:
        self._is_waiting = kept = self._is_waiting & (self._times > edge)
        if 2 * kept.sum() < len(kept):
            self._keys, self._times = self._keys[kept], self._times[kept]
            self._numbers, self._is_waiting = self._numbers[kept[: len(self._numbers)]], kept[kept]
        for ids, group in list(self.items()):
            if group.count and group.table[0, 0] <= edge:
                start = int(group.table[: group.count, 0].searchsorted(edge, "right"))
                group.table = group.table[start : group.count + 1].copy()
                group.count -= start
            if not group.count:
                del self[ids]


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
