"""Making a store fit its model: adding a history file, and checking what another model left."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import locate_one
from steelyard.auto.fitted import FittedModel
from steelyard.errors import InputError, listed, rows_numbered, warn
from steelyard.history.events import ARRIVAL, ID, LABEL, NA, NEVER, TIME, UNLABELLED, Events, Field
from steelyard.history.joining import is_cold_start, merge_copies
from steelyard.history.spec import HistorySpec
from steelyard.history.timeline import MOST_TICKS
from steelyard.jobs.history_join import open_history
from steelyard.serve.event_store import EventStore, unneeded_before
from steelyard.serve.events import CELLS, NUMBER, REPORTED, EventTable, widened
from steelyard.serve.inputs import id_text
from steelyard.serve.store import Store
from steelyard.tables import ReadOptions

# So that a replay may start well before the end of a small history.
_FEWEST_KEPT = 100_000
_WRITTEN_AT_ONCE = 20_000


def read_seed(
    model: FittedModel, history: Any, options: ReadOptions, id_column: str | None
) -> Events | None:
    """A history's events that a window can still reach, with their ids as text."""
    if (spec := model.recipe_) is None or is_cold_start(history):
        return None
    seed = None
    for block in _blocks(model, spec, history, options, id_column):
        seed = block if seed is None else Events.stacked([seed, block])
        if len(seed) > _FEWEST_KEPT:
            edge = seed.span.last - min(spec.reach * 3 // 2, MOST_TICKS)
            edge = min(edge, np.partition(seed[TIME], -_FEWEST_KEPT)[-_FEWEST_KEPT])
            seed = seed.take(seed[TIME] >= edge)
    if seed is None:
        return None
    ids = pd.Series(seed[ID]).dropna()
    for repeated in ids[ids.duplicated()][:1]:
        raise InputError(
            f"In the history, {id_column!r} has {repeated!r} twice. --id must name a column that "
            "tells each event from all others."
        )
    return seed


def _blocks(
    model: FittedModel, spec: HistorySpec, history: Any, options: ReadOptions, id_column: str | None
) -> Iterator[Events]:
    wide, source = widened(spec.log, model), open_history(spec.log, history, options)
    assert source.table is not None
    has = [name for name in wide.columns if locate_one(name, source.columns) is not None]
    log, id_at = widened(spec.log, model, has), locate_one(id_column, source.columns)
    if id_column and id_at is None and log.uses_labels:
        warn(f"The history has no column {id_column!r}, so its rows cannot be given labels later.")
    for batch in filter(len, source.table.batches()):
        frame = batch.frame
        with source.naming(), rows_numbered(batch.rows):
            events = log.read(frame, frame.get(source.target))
        ids = np.full(len(frame), None, object)
        if id_column and id_at is not None:
            ids[:] = list(map(id_text, frame[source.columns[id_at]].tolist()))
        yield events.replacing({ID: ids})


def open_event_store(
    store: Store, spec: HistorySpec, seed: Events | None, has_history: bool
) -> EventStore:
    """The store's events, with those of the seed that it lacks and with what its own lack."""
    opened = EventStore(spec, store)
    # Most starts have nothing to add, and other replicas need not wait while that is found out.
    with store.transaction(write=False):
        backfill, facts = _Backfill(store, spec, seed, has_history), dict(store.facts)
        opened.load(backfill.stored)
    if backfill.has_events or facts != facts | backfill.facts:
        with store.transaction():
            if store.facts.get("last event") != facts.get("last event"):
                backfill = _Backfill(store, spec, seed, has_history)
            backfill.write()
    for note in backfill.notes:
        warn(note)
    del backfill
    with store.transaction(write=False):
        opened.catch_up()
    return opened


class _Backfill:
    """What a seed would change in a store. Nothing is changed until `write`."""

    def __init__(
        self, store: Store, spec: HistorySpec, seed: Events | None, has_history: bool
    ) -> None:
        self._store, self._table = store, EventTable(store, spec.log)
        self._absent: dict[str, list[int]] = {}
        self.stored = self._table.select_all(self._absent)
        self.notes: list[str] = []
        self.has_events = False
        timeline, outcomes = spec.log.timeline, spec.log.outcomes
        unit = "dates" if timeline.timed else f"numbers in steps of {1 / timeline.scale:g}"
        self.facts: dict[str, Any] = {"clock": unit}
        if spec.log.uses_labels:
            self.facts["usual class"] = str(outcomes.classes[outcomes.usual])
        if len(self.stored):
            self._check_fit(has_history)
        if seed:
            self._merge(spec, seed)

    def _check_fit(self, has_history: bool) -> None:
        ours, theirs, name = self.facts, self._store.facts, self._store.name
        negative, their_negative = ours.get("usual class"), theirs.get("usual class")
        problem = None
        if theirs["clock"] != ours["clock"]:
            problem = f"times that are {theirs['clock']}, and this model's are {ours['clock']}"
        elif negative and their_negative and locate_one(negative, [their_negative]) is None:
            problem = f"{their_negative!r} as their negative class, and this model has {negative!r}"
        if problem:
            raise InputError(f"The events in {name} have {problem}. Name a new one with --store.")
        if not has_history and (self._absent or (negative and not their_negative)):
            raise InputError(
                f"The events in {name} were stored for a model that did not use "
                f"{listed(self._absent) or 'labels'}, or not as this one does. Give --history with "
                "the log up to now: it fills that in, and the store's answers and counts stay."
            )

    def _merge(self, spec: HistorySpec, seed: Events) -> None:
        """The seed's label is the newer one, unless the stored one was posted to `/labels`."""
        store, stored = self._store, self.stored
        if (edge := unneeded_before(store, spec.reach)) is not None:
            seed = seed.take(seed[TIME] >= min(edge, stored[TIME].min()))
        ids = np.array([NA if x is None else store.hashed(x) for x in seed[ID]], np.int64)
        seed = self._table.as_stored(seed, ids, seeded=True)
        shared = [name for name in spec.log.fields if name not in self._absent]
        seed, theirs, ours = merge_copies(shared, stored, seed)
        old, self._copies = stored.take(theirs), seed.take(ours)
        posted = old[REPORTED] != NEVER
        labels: dict[Field, Any] = {
            field: np.where(posted, old[field], self._copies[field])
            for field in (LABEL, ARRIVAL)
            if field in old.fields
        }
        labels[ID] = np.where(old[ID] == NA, self._copies[ID], old[ID])
        incomplete = [number for numbers in self._absent.values() for number in numbers]
        changed = np.any([values != old[x] for x, values in labels.items()], axis=0)
        changed |= np.isin(old[NUMBER], incomplete)
        if overruled := int((labels[LABEL] != self._copies[LABEL])[old[LABEL] != UNLABELLED].sum()):
            self.notes.append(
                f"{overruled:,} labels of the history differ from those that were posted to "
                "/labels, which stand. Post them again to change them."
            )
        if left := len(np.setdiff1d(incomplete, old[NUMBER])):
            self.notes.append(
                f"{left:,} stored events are not in the history, so they have no "
                f"{listed(self._absent)}."
            )
        self._changed = old.replacing(labels).take(changed)
        self._copies = self._copies.take(changed)
        self._new = seed.take(np.setdiff1d(np.arange(len(seed)), ours))
        self.has_events = bool(len(self._changed) or len(self._new))

    def write(self) -> None:
        table, facts = self._table, self._store.facts
        facts |= self.facts
        if not self.has_events:
            return
        for start in range(0, len(self._changed), _WRITTEN_AT_ONCE):
            part = slice(start, start + _WRITTEN_AT_ONCE)
            changed, copies = self._changed.take(part), self._copies.take(part)
            table.retire(changed)
            both = zip(changed[CELLS], table.cells_of(copies), strict=True)
            table.insert(changed, [given | json.loads(kept) for kept, given in both])
        for start in range(0, len(self._new), _WRITTEN_AT_ONCE):
            new = self._new.take(slice(start, start + _WRITTEN_AT_ONCE))
            table.insert(new, table.cells_of(new))
        facts["zone"], facts["reload before"] = self._new.zone, facts["last event"]
        self._store.write("DELETE FROM steelyard_replaced_events")
        times = self._new[TIME]
        if len(times):
            facts["seeded until"] = max(int(times.max()), facts.get("seeded until", -MOST_TICKS))
            if times.min() < facts.get("pruned before", -MOST_TICKS):
                del facts["pruned before"]
