"""Events as the store's rows hold them: times, numbers, labels and keyed hashes."""

import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.auto.fitted import FittedModel
from steelyard.history.events import ARRIVAL, ID, LABEL, NA, NEVER, TIME, Events, Field, Longs
from steelyard.history.log import Log
from steelyard.serve.store import Store, in_lists

#: More fields of stored events. NUMBER rises with each write. CELLS is the JSON of all columns,
#: also those that another model stored. REPORTED is the watermark when `/labels` last
#: changed the label, or NEVER. SEEDED is for an event of a history that no request has sent yet.
NUMBER, CELLS, REPORTED, SEEDED = range(ID + 1, ID + 5)
_COLUMNS: dict[Field, type] = {
    NUMBER: np.int64,
    ID: np.int64,
    TIME: np.int64,
    CELLS: object,
    LABEL: np.int8,
    ARRIVAL: np.int64,
    REPORTED: np.int64,
    SEEDED: np.int8,
}
#: Before a column's name in CELLS.
KEY, EXACT_KEY, AMOUNT = "k:", "x:", "n:"
_MOST_SPARE_COLUMNS = 32
_ENCODER = json.JSONEncoder(separators=(",", ":"))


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


class EventTable:
    """Reads and writes events as one log has them, whichever model stored them."""

    def __init__(self, store: Store, log: Log) -> None:
        self._store, self._log = store, log
        keyed = (*log.entities, *log.categories)
        self._cells = {self._cell_name(x, is_key=True): x for x in keyed}
        self._cells |= {self._cell_name(x, is_key=False): x for x in log.number_names}

    def _cell_name(self, column: str, is_key: bool) -> str:
        """Models that read a column in different ways each have a cell of their own for it."""
        if column in self._log.exact_entities:
            return EXACT_KEY + column
        return (KEY if is_key else AMOUNT) + column

    def as_stored(self, events: Events, ids: Longs, seeded: bool = False) -> Events:
        """Events that a log has read, with their keys hashed and with the store's fields."""
        names, count = [x for x in events.fields if isinstance(x, str)], len(events)
        fields: dict[Field, NDArray[Any]] = {
            name: self._hashed(events[name]) for name in names if events[name].dtype.kind == "i"
        }
        fields |= {ID: ids, REPORTED: np.full(count, NEVER), SEEDED: np.full(count, int(seeded))}
        return events.replacing(fields)

    def _hashed(self, keys: Longs) -> Longs:
        given = keys.tolist()
        hashes = {key: self._store.hashed(str(key)) for key in set(given)} | {NA: NA}
        return np.array([hashes[key] for key in given], np.int64)

    def cells_of(self, events: Events) -> list[dict[str, Any]]:
        """Of each event that is to be stored."""
        names = [x for x in events.fields if isinstance(x, str)]
        columns = [[x if x == x else None for x in events[name].tolist()] for name in names]
        names = [self._cell_name(x, events[x].dtype.kind == "i") for x in names]
        return [dict(zip(names, row, strict=True)) for row in zip(*columns, strict=True)]

    def differ(self, stored: Mapping[str, Any], new: Mapping[str, Any]) -> bool:
        """Whether two copies of an event disagree in a column that both have."""
        return any(stored[cell] != new[cell] for cell in self._cells if cell in stored)

    def select_all(self, absent: dict[str, list[int]] | None = None) -> Events:
        """`absent` gets, by column, the numbers of the events that were stored without it."""
        blocks = self._store.blocks("SELECT * FROM steelyard_events ORDER BY number")
        return Events.stacked([self._events([]), *(self._events(x, absent) for x in blocks)])

    def select(self, where: str, *values: Any) -> Events:
        return self._events(self._store.rows(f"SELECT * FROM {where}", *values))

    def find(self, ids: Longs, seeded_at: Collection[int] = ()) -> Events | None:
        """Those with these ids, and those of a history at these times. None if there are none."""
        where = "SELECT * FROM steelyard_events WHERE"
        rows = self._store.rows_among(f"{where} id IN", sorted(set(ids.tolist()) - {NA}))
        rows += self._store.rows_among(f"{where} seeded = 1 AND time IN", sorted(seeded_at))
        return self._events(list(dict.fromkeys(rows))) if rows else None

    def _events(
        self, rows: Sequence[tuple[Any, ...]], absent: dict[str, list[int]] | None = None
    ) -> Events:
        columns = zip(*rows, strict=True) if rows else [()] * len(_COLUMNS)
        typed = zip(_COLUMNS.items(), columns, strict=False)  # Replaced events have one more.
        fields: dict[Field, Any] = {
            field: np.array(values, dtype) for (field, dtype), values in typed
        }
        cells = json.loads(f"[{','.join(fields[CELLS])}]")
        for cell, name in self._cells.items():
            missing, dtype = (None, np.float32) if cell.startswith(AMOUNT) else (NA, np.int64)
            fields[name] = np.array([row.get(cell, missing) for row in cells], dtype)
            if absent is not None and not all(cell in row for row in cells):
                lacking = [cell not in row for row in cells]
                absent.setdefault(name, []).extend(fields[NUMBER][lacking].tolist())
        arrivals = fields.pop(ARRIVAL)
        if self._log.outcomes.arrival is not None:
            due = fields[TIME] + max(self._log.outcomes.delay or 0, 1)
            arrivals = np.where(arrivals == NA, due, arrivals)
            fields[ARRIVAL] = np.where(arrivals <= due, arrivals, NEVER)
        return Events.of(fields)

    def insert(self, events: Events, cells: Iterable[Mapping[str, Any]] | None = None) -> None:
        """With these cells, or else with those that the events were stored with before."""
        facts, count = self._store.facts, len(events)
        last = facts.get("last event", 0)
        texts = events[CELLS].tolist() if cells is None else list(map(_ENCODER.encode, cells))
        arrivals = events[ARRIVAL].tolist() if ARRIVAL in events.fields else [NA] * count
        own = {NUMBER: range(last + 1, last + count + 1), CELLS: texts, ARRIVAL: arrivals}
        columns = [own[x] if x in own else events[x].tolist() for x in _COLUMNS]  # type: ignore[index]
        self._store.insert("events", list(zip(*columns, strict=True)))
        facts["last event"], facts["events"] = last + count, facts.get("events", 0) + count

    def retire(self, events: Events) -> None:
        """Move events aside before their new copies are inserted. Replicas must still see them."""
        store, numbers = self._store, events[NUMBER].tolist()
        if not numbers:
            return
        store.facts["last replacement"] = store.facts["last event"] + 1
        rows = "FROM steelyard_events WHERE number IN"
        keep = f"INSERT INTO steelyard_replaced_events SELECT *, CAST(? AS BIGINT) {rows}"
        for marks, part in in_lists(numbers):
            store.write(keep + marks, store.facts["last replacement"], *part)
            store.write(f"DELETE {rows}{marks}", *part)
        store.facts["events"] -= len(numbers)
