"""What `--record` keeps: each row with its answer, its later label and a challenger's answer."""

import json
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from steelyard._support.names import find_spellings
from steelyard.serve.inputs import Row, SentRow
from steelyard.serve.store import Store


class RecordedRow(NamedTuple):
    """`received` is in seconds by the machine's clock. `label_time` is as the log writes times."""

    number: int
    received: float
    row: Row
    answer: dict[str, Any]
    label: Any
    label_time: Any
    shadow: dict[str, Any] | None


class Records:
    """Its methods belong in a transaction of the store."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def set_up(self, seconds: float, target: str, label_time: str | None) -> None:
        """How long a row is kept, by this machine's clock, and the columns of its label."""
        self._store.facts |= {"record seconds": seconds, "label columns": [target, label_time]}

    def keep(self, rows: Sequence[SentRow], names: list[str]) -> range:
        """Gives the rows' numbers. A row with the id and the digest of another is kept once.

        All its cells are kept, under the model's `names` where those are other spellings.
        """
        facts, now, values = self._store.facts, time.time(), []
        label_columns, first = facts["label columns"], facts.get("last record", 0) + 1
        known = list(dict.fromkeys([*names, *filter(None, label_columns)]))
        for number, row in enumerate(rows, first):
            spelt = {key: name for name, key in find_spellings(known, list(row.given)).items()}
            cells = {spelt.get(key, key): cell for key, cell in row.given.items()}
            label = [_text(cells.get(name)) for name in label_columns]  # It may bring its own.
            values.append((number, row.id, row.digest, now, _text(cells), row.answer, *label, None))
        self._store.insert("records", values, "(id, digest) DO NOTHING")
        facts["last record"] = number
        return range(first, number + 1)

    def label(self, labels: Sequence[tuple[int, Any, Any]]) -> set[int]:
        """Each is an id, a label and its time. Gives the ids that are recorded."""
        query = "SELECT id, number, label, label_time FROM steelyard_records WHERE id IN"
        found = self._store.rows_among(query, [key for key, *_ in labels])
        latest = {key: rest for key, *rest in sorted(found, key=lambda row: row[1])}
        statement = "UPDATE steelyard_records SET label = ?, label_time = ? WHERE number = ?"
        for key, label, known in labels:
            if key in latest and latest[key][1] != _text(label):  # A repeat changes nothing.
                number, latest[key][1] = latest[key][0], _text(label)
                known = None if label is None else known
                self._store.write(statement, _text(label), _text(known), number)
                self._note_change()
        return set(latest)

    def add_shadow(self, numbers: Sequence[int], rows: Sequence[SentRow]) -> None:
        statement = "UPDATE steelyard_records SET shadow = ? WHERE number = ?"
        for number, row in zip(numbers, rows, strict=True):
            self._store.write(statement, row.answer, number)
        self._note_change()

    def prune(self) -> None:
        """Also for a service that no longer records."""
        statement = "DELETE FROM steelyard_records WHERE received < ?"
        if self._store.write(statement, _oldest(self._store)):
            self._note_change()

    def _note_change(self) -> None:
        self._store.facts["record changes"] = self._store.facts.get("record changes", 0) + 1


def read_records(store: Store, after: int = 0, until: int = 2**62) -> Iterator[list[RecordedRow]]:
    """In blocks, in the order of acceptance. Those whose time is up are left out."""
    query = (
        "SELECT number, received, cells, answer, label, label_time, shadow FROM steelyard_records "
        "WHERE number > ? AND number <= ? AND received >= ? ORDER BY number"
    )
    for block in store.blocks(query, after, until, _oldest(store)):
        yield [RecordedRow(*row[:2], *(x and json.loads(x) for x in row[2:])) for row in block]


def _oldest(store: Store) -> float:
    return float(time.time() - store.facts.get("record seconds", 0))


def _text(value: Any) -> str | None:
    return None if value is None else json.dumps(value)
