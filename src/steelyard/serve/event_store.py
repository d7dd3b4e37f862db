"""Each entity's history in a running service: on disk to last, and in memory to be quick."""

import time
from collections.abc import Sequence
from contextlib import ExitStack
from itertools import islice
from statistics import median_low

import numpy as np

from steelyard.history.events import TIME, UNLABELLED, Events, Longs
from steelyard.history.joining import cautions
from steelyard.history.online import OnlineAggregator
from steelyard.history.spec import HistorySpec
from steelyard.history.timeline import MOST_TICKS, TICKS_A_SECOND
from steelyard.history.values import HistoryValues
from steelyard.history.zones import check_same_zone
from steelyard.serve.events import Event, as_events, each_event, keep_events, stored_events
from steelyard.serve.store import Store

_EVENTS_BETWEEN_PRUNINGS = 256
_LOADED_AT_ONCE = 50_000
_LATE = (
    "This event is so late that some of the history before it has been pruned. It was decided "
    "from what is left."
)


class Disagreement(Exception):
    """The event at this position has the id of another."""


def kept_span(recipe: HistorySpec) -> int:
    """Ticks of history to keep: what the windows reach, and half as much for late events."""
    return min(recipe.reach * 3 // 2, MOST_TICKS)


def latest_of(recipe: HistorySpec, times: Longs) -> int:
    """A wrong year must not age the history, so times beyond tomorrow count only if all are."""
    tomorrow = (time.time() + 86_400) * TICKS_A_SECOND
    if recipe.log.timeline.timed and times.min() <= tomorrow:
        times = times[times <= tomorrow]
    return int(times.max())


class EventStore:
    """Its changes belong in a transaction of the store, with `undo` to run if that fails."""

    def __init__(self, recipe: HistorySpec, store: Store) -> None:
        self._recipe, self._store, self._memory = recipe, store, OnlineAggregator(recipe)
        self._names = recipe.log.columns[1:]
        self._recent: list[int] = []
        self._edge = self._forgotten = store.fact("pruned before") or -MOST_TICKS
        self._seeded_until, self.zone = store.fact("seeded until"), store.fact("zone")
        times = np.array(store.run("SELECT time FROM events").fetchall(), np.int64).ravel()
        self.count, self._start, self._latest = len(times), MOST_TICKS, -MOST_TICKS
        if len(times):
            self._extend(times)
        stored = stored_events(store, "1 ORDER BY time")
        while block := list(islice(stored, _LOADED_AT_ONCE)):
            self._memory.add(as_events(recipe.log, block))

    def measure(self, events: Events, ids: Sequence[str | None], undo: ExitStack) -> HistoryValues:
        """Add the events, each once, and give their history."""
        rows, known = list(each_event(events, ids)), dict[int | None, Event]()
        for at, row in enumerate(rows):
            if old := self._already_held(row, known):
                if old.facts(self._names) != row.facts(self._names):
                    raise Disagreement(at)
                labelled = old if row.label == UNLABELLED else row
                rows[at] = labelled._replace(id=row.id, seeded=False, place=old.place)
                known[old.place] = old
        keep_events(self._store, rows)
        if known:
            before, events = self._as_events(list(known.values())), self._as_events(rows)
            self._memory.remove(before)
            undo.callback(self._memory.add, before)
        measures = self._memory.measure(events)
        undo.callback(self._memory.remove, events)
        undo.callback(setattr, self, "count", self.count)
        self.count += len(rows) - len(known)
        return HistoryValues(self._recipe, measures)

    def check_zone(self, events: Events) -> None:
        """A clock that has a zone of its own puts any time in its place."""
        log = self._recipe.log
        if self.zone is not None and not getattr(log.timeline.column, "zone", ""):
            check_same_zone(log.time, self.zone, events.zone)

    def _already_held(self, row: Event, taken: dict[int | None, Event]) -> Event | None:
        if row.id is not None and (found := self._with_id(row.id)):
            return found
        if self._seeded_until is None or row.time > self._seeded_until:
            return None
        query = "time = ? AND seeded AND (id IS NULL OR ? IS NULL)"
        facts, others = row.facts(self._names), stored_events(self._store, query, row.time, row.id)
        return next(
            (x for x in others if x.place not in taken and x.facts(self._names) == facts), None
        )

    def _with_id(self, key: str) -> Event | None:
        return next(stored_events(self._store, "id = ?", key), None)

    def _as_events(self, rows: Sequence[Event]) -> Events:
        return as_events(self._recipe.log, rows)

    def relabel(self, key: str, sign: int, known_at: int | None, undo: ExitStack) -> bool:
        """False if no event has this id. Without `known_at`, it is the latest event's time."""
        if (old := self._with_id(key)) is None:
            return False
        new, log = old._replace(label=sign), self._recipe.log
        if log.outcomes.arrival is not None:
            now = self._latest - log.outcomes.slack
            given = now if known_at is None else known_at
            if known_at is not None or sign != old.label:  # A repeat must not make a label later.
                [arrival] = log.arrivals(np.array([old.time]), np.array([given])).tolist()
                new = new._replace(arrival=arrival)
        keep_events(self._store, [new])
        before, after = self._as_events([old]), self._as_events([new])
        self._memory.relabel(before, after)
        undo.callback(self._memory.relabel, after, before)
        return True

    def warnings(self, events: Events) -> list[list[str]]:
        """For each event that is about to be measured."""
        times, shared = events[TIME], []
        if self._seeded_until is not None and self.count and times.min() >= self._start:
            ends = np.array([self._start, min(self._latest, times.min())])
            shared = list(cautions(self._recipe, Events.of({TIME: ends}, events.zone), events))
        return [[_LATE] if x - self._recipe.reach < self._edge else shared for x in times.tolist()]

    def passed(self, events: Events) -> None:
        """Move the service's clock on to events that are now stored."""
        self._recent += events[TIME].tolist()
        self._extend(events[TIME])

    def _extend(self, times: Longs) -> None:
        self._start = min(self._start, int(times.min()))
        self._latest = max(self._latest, latest_of(self._recipe, np.append(times, self._start)))

    def prune(self, undo: ExitStack) -> None:
        """Go by the middle of the latest events, which a few wrong times do not move."""
        if len(self._recent) < _EVENTS_BETWEEN_PRUNINGS:
            return
        recipe, middle, self._recent = self._recipe, median_low(self._recent), []
        edge = latest_of(recipe, np.array([self._start, middle])) - kept_span(recipe)
        if dropped := self._store.run("DELETE FROM events WHERE time < ?", edge).rowcount:
            undo.callback(setattr, self, "count", self.count)
            self._edge, self.count = max(edge, self._edge), self.count - dropped
            self._store.keep_fact("pruned before", self._edge)
            # This visits every entity, so it waits until there is enough to forget.
            if edge - self._forgotten > recipe.reach // 8:
                self._memory.forget(edge + recipe.reach)
                self._forgotten = edge
