"""Answers kept by their row's id, so that a repeated request counts once."""

import json
import math
import time
from hashlib import blake2b
from typing import Any

from steelyard.serve.bodies import Refusal, Row
from steelyard.serve.store import Store
from steelyard.values.cells import value_text

LONGEST_ID = 200


def id_text(cell: Any) -> str | None:
    """One text for 17, 17.0 and '17'; None for what cannot be an id."""
    if isinstance(cell, bool) or not isinstance(cell, str | int | float):
        return None
    if isinstance(cell, float) and not math.isfinite(cell):
        return None
    text = value_text(cell).strip()
    return text if 0 < len(text) <= LONGEST_ID and text.isprintable() else None


def read_id(row: Row, column: str, number: int) -> str:
    if (text := id_text(row.get(column))) is None:
        problem = (
            f"{column!r} must be a number, or a printable text of 1 to {LONGEST_ID} characters."
        )
        raise Refusal(422, problem, number, column)
    return text


def digest_of(row: Row) -> bytes:
    """The same for rows that differ only in order, in gaps left out, or as 12, 12.0 and '12'."""
    cells = sorted((name, value_text(x)) for name, x in row.items() if x is not None and x == x)
    return blake2b(json.dumps(cells).encode(), digest_size=12).digest()


def conflict(column: str, number: int) -> Refusal:
    problem = f"this {column!r} came before with other values. Give each event an id of its own."
    return Refusal(409, problem, number, column)


class Answers:
    """`column` has the ids. `seconds` is how long an answer is kept, by this machine's clock."""

    def __init__(self, store: Store, column: str, seconds: float) -> None:
        self._store, self.column, self.seconds = store, column, seconds

    def recognise(
        self, rows: list[Row], given: list[Row]
    ) -> tuple[list[str], list[int], list[tuple[str, bytes]]]:
        """Each row's earlier answer, if any, the first row with its id, and its id and digest."""
        keys = [
            (read_id(row, self.column, at + 1), digest_of(given[at])) for at, row in enumerate(rows)
        ]
        query = "SELECT digest, answer FROM answers WHERE id = ? AND received >= ?"
        texts, firsts, seen = [], [], dict[str, int]()
        for at, (key, digest) in enumerate(keys):
            firsts.append(first := seen.setdefault(key, at))
            stored = self._store.run(query, key, time.time() - self.seconds).fetchone()
            earlier, text = stored or (keys[first][1], "")
            if digest != earlier:
                raise conflict(self.column, at + 1)
            texts.append(text)
        return texts, firsts, keys

    def keep(self, key: str, digest: bytes, answer: str) -> None:
        statement = "INSERT OR REPLACE INTO answers VALUES (?, ?, ?, ?)"
        self._store.run(statement, key, digest, answer, time.time())

    def prune(self, most: int) -> None:
        old = "SELECT rowid FROM answers WHERE received < ? LIMIT ?"
        self._store.run(
            f"DELETE FROM answers WHERE rowid IN ({old})", time.time() - self.seconds, most
        )
