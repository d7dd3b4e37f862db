"""A log's events as the store holds them: keys and numbers by column name, and no raw cells."""

import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from steelyard.auto.fitted import FittedModel
from steelyard.history.events import ARRIVAL, GAP, LABEL, NEVER, TIME, Events, Field
from steelyard.history.log import Log
from steelyard.serve.store import Store

_MOST_SPARE_COLUMNS = 32


class Event(NamedTuple):
    """`seeded` is for one that came from a history file, and that no request has sent yet."""

    id: str | None
    time: int
    cells: dict[str, Any]
    label: int
    arrival: int | None
    seeded: bool = False
    place: int | None = None

    def facts(self, names: Sequence[str]) -> tuple[Any, ...]:
        return self.time, *map(self.cells.get, names)

    def has(self, name: str, kind: type) -> bool:
        """A key is an int and a number a float, so a column that changed its kind is absent."""
        return isinstance(self.cells.get(name, ""), kind | None)


def widened(log: Log, model: FittedModel, among: Collection[str] | None = None) -> Log:
    """The log with more of the model's columns, which the next model may choose to follow."""
    columns = {x.name: x for x in model.schema_.columns if among is None or x.name in among}
    spare = [columns[x] for x in model.column_importances_ if x in columns.keys() - {*log.columns}]
    spare = [x for x in spare if x.levels or x.is_amount][:_MOST_SPARE_COLUMNS]
    return replace(
        log,
        categories=(*log.categories, *(x.name for x in spare if x.levels)),
        numbers=(*log.numbers, *(x for x in spare if x.is_amount)),
    )


def field_types(log: Log) -> dict[str, type]:
    keys: dict[str, type] = dict.fromkeys((*log.entities, *log.categories), int)
    return keys | dict.fromkeys(log.number_names, float)


def each_event(events: Events, ids: Sequence[str | None], seeded: bool = False) -> Iterator[Event]:
    for key, record in zip(ids, events.records(), strict=True):
        cells = {k: x if x == x else None for k, x in record.items() if isinstance(k, str)}
        yield Event(key, record[TIME], cells, record[LABEL], record.get(ARRIVAL), seeded)


def as_events(log: Log, rows: Sequence[Event]) -> Events:
    """As this log reads them, whichever model stored them."""
    columns: dict[Field, Any] = {
        TIME: np.array([x.time for x in rows], np.int64),
        LABEL: np.array([x.label for x in rows], np.int8),
    }
    for name, kind in field_types(log).items():
        gap, dtype = (GAP, np.int64) if kind is int else (np.nan, np.float32)
        cells = (x.cells.get(name) for x in rows)
        columns[name] = np.array([x if isinstance(x, kind) else gap for x in cells], dtype)
    if log.outcomes.arrival is not None:
        due = columns[TIME] + max(log.outcomes.delay or 0, 1)
        given = [
            last if x.arrival is None else x.arrival for x, last in zip(rows, due, strict=True)
        ]
        columns[ARRIVAL] = np.where(np.array(given, np.int64) <= due, given, NEVER)
    return Events.of(columns)


def stored_events(store: Store, where: str, *values: Any) -> Iterator[Event]:
    found = store.run(f"SELECT *, rowid FROM events WHERE {where}", *values)
    return (Event(key, time, json.loads(cells), *rest) for key, time, cells, *rest in found)


def keep_events(store: Store, events: Sequence[Event]) -> None:
    """Add them, or where they have a `place`, put them in that of the old ones."""
    texts = (json.dumps(x.cells, separators=(",", ":")) for x in events)
    store.run_each(
        "INSERT OR REPLACE INTO events (id, time, cells, label, arrival, seeded, rowid) "
        "VALUES (?, ?, ?, ?, ?, ?, ?)",
        ((x.id, x.time, text, *x[3:]) for x, text in zip(events, texts, strict=True)),
    )
