"""Making a store fit its model: adding a history file, and checking what another model left."""

from collections import defaultdict, deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from steelyard._support.names import locate
from steelyard.auto.fitted import FittedModel
from steelyard.errors import InputError, listed, warn
from steelyard.history.events import TIME, UNLABELLED, Events
from steelyard.history.joining import is_cold_start
from steelyard.history.spec import HistorySpec
from steelyard.jobs.history_join import open_history
from steelyard.serve.event_store import kept_span, latest_of
from steelyard.serve.events import (
    Event,
    each_event,
    field_types,
    keep_events,
    stored_events,
    widened,
)
from steelyard.serve.idempotency import id_text
from steelyard.serve.store import Store
from steelyard.tables import ReadOptions

# So that a replay may start well before the end of a small history.
_FEWEST_KEPT = 100_000


class Seed(NamedTuple):
    """A history's events that a window can still reach, and its time zone."""

    events: list[Event]
    zone: str | None


def read_seed(
    model: FittedModel,
    recipe: HistorySpec,
    history: Any,
    options: ReadOptions,
    id_column: str | None,
) -> Seed | None:
    if history is None:
        return None
    if is_cold_start(history):
        return Seed([], None)
    blocks, zone = list[tuple[Events, Any]](), None
    for block in _blocks(model, recipe, history, options, id_column):
        blocks.append(block)
        zone = block[0].zone
        times = np.concatenate([events[TIME] for events, _ in blocks])
        if len(times) > _FEWEST_KEPT:
            edge = latest_of(recipe, times) - kept_span(recipe)
            edge = min(edge, np.partition(times, -_FEWEST_KEPT)[-_FEWEST_KEPT])
            blocks = [_from(edge, *x) for x in blocks if x[0][TIME].max() >= edge]
    seed = [x for events, ids in blocks for x in each_event(events, ids, seeded=True)]
    seen = set()
    for key in (x.id for x in seed if x.id is not None):
        if key in seen:
            raise InputError(
                f"In the history, {id_column!r} has {key!r} twice. --id must name a column that "
                "tells each event from all others."
            )
        seen.add(key)
    return Seed(seed, zone)


def _blocks(
    model: FittedModel,
    recipe: HistorySpec,
    history: Any,
    options: ReadOptions,
    id_column: str | None,
) -> Iterator[tuple[Events, Any]]:
    wide, source = widened(recipe.log, model), open_history(recipe.log, history, options)
    assert source.table is not None
    has = [name for name in wide.columns if locate([name], source.columns) != [None]]
    log, [id_at] = widened(recipe.log, model, has), locate([id_column], source.columns)
    if id_column and id_at is None and log.uses_labels:
        warn(f"The history has no column {id_column!r}, so its rows cannot be given labels later.")
    for batch in filter(len, source.table.batches()):
        frame = batch.frame
        with source.naming():
            events = log.read(frame, frame.get(source.target), batch.rows)
        keys = frame[source.columns[id_at]].tolist() if id_column and id_at is not None else None
        yield events, np.array(list(map(id_text, keys or [None] * len(frame))), object)


def _from(edge: int, events: Events, ids: Any) -> tuple[Events, Any]:
    kept = events[TIME] >= edge
    return Events.of({x: events[x][kept] for x in events.fields}), ids[kept]


def prepare_store(store: Store, recipe: HistorySpec, given: Seed | None) -> None:
    """Add the seed's events that the store lacks, and fill in what its own events lack."""
    log, stored = recipe.log, list(stored_events(store, "1"))
    usual = str(log.outcomes.classes[log.outcomes.usual]) if log.uses_labels else None
    types = field_types(log)
    lacking = [name for name, kind in types.items() if not all(x.has(name, kind) for x in stored)]
    if stored:
        _refuse_another_log(store, recipe, usual)
    seed, zone = given or ([], None)
    if stored and not given and (lacking or (usual and not store.fact("usual class"))):
        raise InputError(
            f"The events in {store.path} were stored for a model that did not use "
            f"{listed(lacking) or 'labels'}. Give --history with the log up to now: it fills "
            "that in, and the store's answers and counts stay."
        )
    if stored:
        edge = latest_of(recipe, np.array([x.time for x in stored])) - kept_span(recipe)
        edge = min(edge, store.fact("pruned before") or min(x.time for x in stored))
        seed = [x for x in seed if x.time >= edge]
    keep_events(store, list(_merged(seed, stored, [x for x in types if x not in lacking])))
    if lacking and (left := sum(not _is_whole(x, types) for x in stored_events(store, "1"))):
        warn(f"{left:,} stored events are not in the history, so they have no {listed(lacking)}.")
    store.keep_fact("clock", _clock_of(recipe))
    store.keep_fact("usual class", usual or store.fact("usual class"))
    if seed:
        store.keep_fact("zone", zone)
        store.keep_fact("seeded until", store.value("SELECT max(time) FROM events WHERE seeded"))


def _is_whole(event: Event, types: dict[str, type]) -> bool:
    return all(event.has(name, kind) for name, kind in types.items())


def _clock_of(recipe: HistorySpec) -> str:
    timeline = recipe.log.timeline
    return "dates" if timeline.timed else f"numbers in steps of {1 / timeline.scale:g}"


def _refuse_another_log(store: Store, recipe: HistorySpec, usual: str | None) -> None:
    clock, theirs = store.fact("clock"), store.fact("usual class")
    if clock != _clock_of(recipe):
        problem = f"times that are {clock}, and this model's are {_clock_of(recipe)}"
    elif usual and theirs and locate([usual], [theirs]) == [None]:
        problem = f"{theirs!r} as their negative class, and this model has {usual!r}"
    else:
        return
    raise InputError(f"The events in {store.path} have {problem}. Name a new file with --store.")


def _merged(seed: list[Event], stored: list[Event], names: list[str]) -> Iterator[Event]:
    """An event is known by its id, or where either has none, by its time and cells."""
    by_id, ids = {x.id: x for x in stored if x.id is not None}, {x.id for x in seed}
    alike: dict[tuple[Any, ...], deque[Event]] = defaultdict(deque)
    for event in sorted(stored, key=lambda x: not x.seeded):
        if event.id is None or event.id not in ids:
            alike[event.facts(names)].append(event)
    for new in seed:
        old = by_id.get(new.id or "")
        if old is None and (twins := alike.get(new.facts(names))):
            old = twins.popleft() if None in (new.id, twins[0].id) else None
        if old is None:
            yield new
            continue
        labelled = new if old.label == UNLABELLED else old
        cells = old.cells | new.cells | {name: old.cells[name] for name in names}
        filled = old._replace(
            id=old.id or new.id, cells=cells, label=labelled.label, arrival=labelled.arrival
        )
        if filled != old:
            yield filled
