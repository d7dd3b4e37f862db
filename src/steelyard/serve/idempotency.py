"""Answers kept by their row's id, so that a request that is sent again counts once."""

import json
import time
from collections.abc import Iterable, Sequence
from hashlib import blake2b

from steelyard._support.names import find_spellings
from steelyard.serve.inputs import Refusal, Row
from steelyard.serve.store import Store
from steelyard.values.cells import value_text


def conflict(column: str, number: int) -> Refusal:
    problem = f"this {column!r} came before with other values. Give each event an id of its own."
    return Refusal(409, problem, number, column)


class Answers:
    """`column` has the ids. `seconds` is how long an answer is kept, by this machine's clock.

    A row is known by a digest of the cells that the model read. Each digest names those columns,
    so a retry is still known when another model has taken over.
    """

    def __init__(self, store: Store, column: str, seconds: float) -> None:
        self._store, self.column, self.seconds = store, column, seconds

    def earlier(self, ids: Sequence[int], given: Sequence[Row]) -> dict[int, str]:
        """The answers that are kept, by id. A row with other values than it had is refused."""
        query, oldest = "SELECT * FROM steelyard_answers WHERE id IN", time.time() - self.seconds
        found = self._store.rows_among(query, ids)
        kept = {key: (digest, text) for key, digest, text, received in found if received >= oldest}
        for number, (key, row) in enumerate(zip(ids, given, strict=True), 1):
            if key in kept:
                columns, digest = kept[key][0].split(":")
                if columns:  # Version 1 of the store took all cells.
                    spelt = find_spellings(self._store.facts["columns"][columns], list(row))
                    row = {name: row[key] for name, key in spelt.items()}
                if digest != str(self.digest(row)):
                    raise conflict(self.column, number)
        return {key: text for key, (_, text) in kept.items()}

    def keep(
        self, keys: Sequence[tuple[int, int]], names: list[str], answers: Iterable[str]
    ) -> None:
        """`keys` are the rows' ids with their digests, which are of the columns in `names`."""
        known = self._store.facts.setdefault("columns", {})
        columns = next((key for key, theirs in known.items() if theirs == names), str(len(known)))
        known[columns], now = names, time.time()
        self._store.insert(
            "answers",
            [
                (key, f"{columns}:{digest}", answer, now)
                for (key, digest), answer in zip(keys, answers, strict=True)
            ],
            "(id) DO UPDATE SET digest = excluded.digest, answer = excluded.answer, "
            "received = excluded.received",
        )

    def digest(self, row: Row) -> int:
        """The same for rows that differ in order, in nulls left out, or as 12, 12.0 and '12'."""
        cells = sorted((name, value_text(x)) for name, x in row.items() if x is not None and x == x)
        return self._store.hashed(blake2b(json.dumps(cells).encode(), digest_size=12).hexdigest())

    def prune(self, most: int) -> None:
        old = "SELECT id FROM steelyard_answers WHERE received < ? LIMIT ?"
        statement = f"DELETE FROM steelyard_answers WHERE id IN ({old})"
        self._store.write(statement, time.time() - self.seconds, most)
