"""Each entity's history in a running service: in the store to last, and in memory to be quick."""

import json
from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from itertools import compress
from statistics import median_low

import numpy as np

from steelyard.history.checks import HistoryCheck
from steelyard.history.events import (
    ARRIVAL,
    ID,
    LABEL,
    NA,
    NEVER,
    POSITIVE,
    TIME,
    UNLABELLED,
    Events,
    Field,
    Longs,
)
from steelyard.history.joining import merge_copies
from steelyard.history.online import OnlineAggregator
from steelyard.history.spec import HistorySpec
from steelyard.history.timeline import MOST_TICKS, check_same_zone
from steelyard.history.values import HistoryValues
from steelyard.numerics.time_span import TimeSpan
from steelyard.serve.events import CELLS, REPORTED, SEEDED, EventTable
from steelyard.serve.store import Store

#: The watermark is the end of the span of so many of the latest events.
_WATERMARK_EVENTS = 10_000
_RECENT_LABELS, _FEWEST_LABELS = 1000, 20
_RECENT_REQUESTS = 255
#: A replica that is more writes behind than this loads its memory anew.
_MOST_BEHIND = 100_000
_LATE = (
    "This event is so late that some of the history before it has been pruned. It was decided "
    "from what is left."
)


class Disagreement(Exception):
    """The event at this position has the id of another."""


class EventStore:
    """Its methods belong in a transaction of the store, which begins with `catch_up`.

    Memory follows the store: each write has a number, and what others wrote since is applied.
    """

    def __init__(self, spec: HistorySpec, store: Store) -> None:
        self._spec, self._store, self._table = spec, store, EventTable(store, spec.log)
        self._last_seen = -1

    def load(self, events: Events | None = None) -> None:
        """Start again from the store's events, which the caller may have read already."""
        facts = self._store.facts
        events = self._table.select_all() if events is None else events
        self._memory = OnlineAggregator(self._spec, events)
        times, sent = np.sort(events[TIME]), events[TIME][events[SEEDED] == 0]
        if len(sent):
            times = times[times <= sent.max()]
        self._times = deque(times[-_WATERMARK_EVENTS:].tolist(), _WATERMARK_EVENTS)
        self._lateness = [deque[int](maxlen=_RECENT_LABELS) for _ in range(2)]
        self._last_labelled = -MOST_TICKS
        self._note_lateness(events)
        self._check = None
        if "seeded until" in facts and len(events):  # A cold start was asked for as such.
            history = replace(events, zone=facts["zone"])
            self._check = HistoryCheck(self._spec, history, [facts["seeded until"]])
        self._last_seen = facts.get("last event", 0)
        self._pruned_before = facts.get("pruned before")

    def catch_up(self) -> None:
        facts, seen = self._store.facts, self._last_seen
        if not facts.get("reload before", 0) <= seen <= facts.get("last event", 0):
            self.load()
        elif seen < facts.get("last event", 0):
            added = self._table.select("steelyard_events WHERE number > ? ORDER BY number", seen)
            if facts.get("last replacement", 0) > seen:
                where = "steelyard_replaced_events WHERE replaced_at > ? AND number <= ?"
                self._note_lateness(added)
                added = self._take_back(self._table.select(where, seen, seen), added)
            if len(added):
                self._memory.add(added)
                self._note_times(added)
            self._last_seen = facts["last event"]
        if facts.get("pruned before") != self._pruned_before:
            self._pruned_before = facts["pruned before"]
            self._memory.forget(self._pruned_before + self._spec.reach)

    def _take_back(self, old: Events, new: Events) -> Events:
        """Forget replaced events. Of the new ones, gives those that are more than relabelled."""
        before, after = (list(zip(x[ID].tolist(), x[CELLS], strict=True)) for x in (old, new))
        same = {key for key in set(before) & set(after) if key[0] != NA}
        stays, stayed = (np.array([x in same for x in keys], bool) for keys in (before, after))
        self._memory.remove(old.take(~stays))
        self._memory.relabel(old.take(stays), new.take(stayed))
        return new.take(~stayed)

    def measure(self, events: Events, ids: Longs) -> tuple[HistoryValues, list[list[str]]]:
        """Add the events, each once, and give their history and the warnings on it."""
        undo, events = self._store.undo, self._table.as_stored(events, ids)
        cells, changed = self._table.cells_of(events), np.ones(len(events), bool)
        until = self._store.facts.get("seeded until", -MOST_TICKS)
        # A history may lack ids, so the copies of its events are found by their times.
        stored = self._table.find(ids, {x for x in events[TIME].tolist() if x <= until})
        if stored is not None:
            events, theirs, ours = merge_copies(self._spec.log.fields, stored, events)
            copies = stored.take(theirs)
            for at, time, text in zip(ours, copies[TIME], copies[CELLS], strict=True):
                kept = json.loads(text)
                if time != events[TIME][at] or self._table.differ(kept, cells[at]):
                    raise Disagreement(at)
                cells[at] = kept | cells[at]
                changed[at] = cells[at] != kept
            events[REPORTED][ours] = copies[REPORTED]
            for field in {ID, LABEL, ARRIVAL, SEEDED}.intersection(events.fields):
                changed[ours] |= events[field][ours] != copies[field]
            self._table.retire(copies.take(changed[ours]))
            self._memory.remove(copies)
            undo.callback(self._memory.add, copies)
        self._insert(events.take(changed), list(compress(cells, changed)))
        measures = self._memory.measure(events)
        undo.callback(self._memory.remove, events)
        return HistoryValues(self._spec, measures), self._note_times(events)

    def _insert(self, events: Events, cells: Sequence[dict[str, object]] | None = None) -> None:
        self._table.insert(events, cells)
        self._store.undo.callback(setattr, self, "_last_seen", self._last_seen)
        self._last_seen = self._store.facts["last event"]

    def relabel(self, labels: Events) -> set[int]:
        """Gives the ids that are held. `labels` has ID, LABEL, and as TIME when each was known."""
        if (old := self._table.find(labels[ID])) is None:
            return set()
        held, log, now = old[ID].tolist(), self._spec.log, self.watermark()
        places = {key: at for at, key in enumerate(held)}
        fields: dict[Field, Longs] = {
            x: old[x].copy() for x in (LABEL, ARRIVAL, REPORTED) if x in old.fields
        }
        for label in labels.records():
            if (at := places.get(label[ID])) is None:
                continue
            is_repeat = label[LABEL] == fields[LABEL][at]
            if ARRIVAL in fields and not (is_repeat and label[TIME] == NEVER):
                known = now - log.outcomes.slack if label[TIME] == NEVER else label[TIME]
                [arrival] = log.arrivals(old[TIME][at : at + 1], np.array([known]))
                fields[ARRIVAL][at] = min(arrival, fields[ARRIVAL][at] if is_repeat else NEVER)
            if not is_repeat or fields[REPORTED][at] == NEVER:
                fields[LABEL][at] = label[LABEL]
                fields[REPORTED][at] = old[TIME][at] if is_repeat else now
        changed = np.any([values != old[field] for field, values in fields.items()], axis=0)
        if changed.any():
            old, new = old.take(changed), old.replacing(fields).take(changed)
            self._table.retire(old)
            self._insert(new)
            self._memory.relabel(old, new)
            self._store.undo.callback(self._memory.relabel, new, old)
            self._note_lateness(new)
        return set(held)

    def watermark(self) -> int:
        """The time of the latest event, in ticks, whatever a few wrong times say."""
        return int(TimeSpan.of(np.array(self._times)).last) if self._times else -MOST_TICKS

    def watermark_text(self) -> str | None:
        """As the log would write it."""
        zone = self._store.facts.get("zone", "")
        return self._spec.log.timeline.moment(self.watermark(), zone) if self._times else None

    def _note_lateness(self, events: Events) -> None:
        """Positives count apart too, since they often come later, as corrections."""
        spec = self._spec
        due = events[ARRIVAL] if ARRIVAL in events.fields else events[TIME] + spec.delay
        due = np.where(due == NEVER, events[TIME] + spec.delay, due)
        posted = (events[REPORTED] != NEVER) & (events[REPORTED] > events[TIME])
        kinds = events[LABEL] != UNLABELLED, events[LABEL] == POSITIVE
        for recent, counted in zip(self._lateness, kinds, strict=True):
            recent.extend((events[REPORTED] - due)[posted & counted][-_RECENT_LABELS:].tolist())
        self._last_labelled = _last_labelled(events, self._last_labelled)
        self._late_labels: list[str] = []
        lateness = max([0, *(median_low(x) for x in self._lateness if len(x) >= _FEWEST_LABELS)])
        if spec.log.uses_labels and lateness > max(spec.delay / 2, spec.typical_reach / 100):
            spoken = spec.log.timeline.spoken
            self._late_labels = [
                f"Labels reach the service about {spoken(lateness)} later than the "
                "model assumes, so it misses recent outcomes and the estimated cost may not hold. "
                "Send them sooner, or refit with the true --label-delay."
            ]

    def warnings(self) -> list[str]:
        """What is wrong with the history that the next event will be decided from."""
        spec, found = self._spec, self._check.warnings() if self._check else []
        since = max(self._last_labelled, self._times[0]) if self._times else MOST_TICKS
        counts_labels = any(x.aggregate.counts_labels for x in spec.measures)
        wait = self.watermark() - since if counts_labels else 0
        if wait > spec.delay + spec.typical_reach // 8:
            found.append(
                f"No event of the last {spec.log.timeline.spoken(wait)} has a label, so the model "
                "misses recent outcomes and the estimated cost may not hold. Post them to /labels."
            )
        return [*found, *self._late_labels]

    def _note_times(self, events: Events) -> list[list[str]]:
        """Move the watermark and the history's check on, and give the warnings of each event."""
        times = events[TIME].tolist()
        self._times.extend(times)
        self._last_labelled = _last_labelled(events, self._last_labelled)
        found = self._check.row_warnings(events) if self._check else [list[str]()] * len(times)
        edge = -MOST_TICKS if self._pruned_before is None else self._pruned_before
        return [
            [_LATE] if time - self._spec.reach < edge else [*own, *self._late_labels]
            for time, own in zip(times, found, strict=True)
        ]

    def check_zone(self, events: Events) -> None:
        """A time column that has a zone of its own puts any time in its place."""
        log, zone = self._spec.log, self._store.facts.get("zone")
        if zone is not None and not getattr(log.timeline.column, "zone", ""):
            check_same_zone(log.time, zone, events.zone)


def _last_labelled(events: Events, so_far: int) -> int:
    return int(events[TIME][events[LABEL] != UNLABELLED].max(initial=so_far))


def unneeded_before(store: Store, reach: int) -> int | None:
    """The time before which no event is needed any more, if that is sure.

    Deleting cannot be undone, so this trusts times less than a log's span does. It looks back
    from the median of all events, which wrong times move only if they are most of the store; and
    only if events fill that period, which those beyond a jump of the clock do not.
    """
    latest = "SELECT time FROM steelyard_events WHERE seeded = 0 ORDER BY number DESC LIMIT ?"
    if not (sent := store.rows(latest, _RECENT_REQUESTS)):
        return None
    by_time = "SELECT time FROM steelyard_events ORDER BY time LIMIT 1 OFFSET ?"
    # A replay may be in the middle of its history.
    middle = min(store.value(by_time, store.facts["events"] // 2), median_low(sent)[0])
    third = reach * 3 // 8 + 1
    between = "SELECT 1 FROM steelyard_events WHERE time >= ? AND time < ? LIMIT 1"
    starts = [middle - third * count for count in (1, 2, 3)]
    return starts[-1] if all(store.value(between, x, x + third) for x in starts) else None


def prune_events(store: Store, reach: int) -> None:
    facts = store.facts
    edge, before = unneeded_before(store, reach), facts.get("pruned before", -MOST_TICKS)
    # Forgetting visits every entity, so it waits until there is enough. An edge that has moved
    # back shows that the times which set the last one were wrong.
    if edge is not None and not before - reach <= edge <= before + reach // 8:
        dropped = store.write("DELETE FROM steelyard_events WHERE time < ?", edge)
        if dropped or edge < before:
            facts["events"], facts["pruned before"] = facts["events"] - dropped, edge
            store.write("DELETE FROM steelyard_replaced_events WHERE time < ?", edge)
    if (oldest := facts.get("last event", 0) - _MOST_BEHIND) > facts.get("reload before", 0):
        store.write("DELETE FROM steelyard_replaced_events WHERE replaced_at <= ?", oldest)
        facts["reload before"] = oldest
