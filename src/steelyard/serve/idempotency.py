"""Answers kept by their row's id, so that a request that is sent again counts once."""

import json
import time
from collections.abc import Sequence
from hashlib import blake2b

from steelyard._support.names import find_spellings
from steelyard.serve.inputs import Refusal, Row, SentRow, read_ids
from steelyard.serve.store import Store
from steelyard.values.cells import value_text

_CONFLICT = "this {!r} came before with other values. Give each event an id of its own."
_REPLACE = (
    "(id) DO UPDATE SET digest = excluded.digest, answer = excluded.answer, "
    "received = excluded.received"
)


class Answers:
    """`column` has the ids. `seconds` is how long an answer is kept, by this machine's clock.

    A row is known by a digest of the cells that the model read. Each digest names those columns,
    so a retry is still known when another model has taken over.
    """

    def __init__(self, store: Store, column: str, seconds: float) -> None:
        self._store, self.column, self.seconds = store, column, seconds

    def identify(self, rows: Sequence[SentRow]) -> None:
        """Give each row its id and its digest, and mark those that repeat another of these."""
        firsts: dict[int, SentRow] = {}
        for row, text in zip(rows, read_ids([x.cells for x in rows], self.column), strict=True):
            row.id, row.digest = self._store.hashed(text), self._digest(row.cells)
            first = firsts.setdefault(row.id, row)
            if first.digest != row.digest:
                raise self.conflict(row)
            row.repeat_of = None if first is row else first

    def recall(self, rows: Sequence[SentRow]) -> None:
        """Give the rows that came before their answers. One with other values is refused."""
        query, oldest = "SELECT * FROM steelyard_answers WHERE id IN", time.time() - self.seconds
        found = self._store.rows_among(query, [row.id for row in rows])
        kept = {key: (digest, text) for key, digest, text, received in found if received >= oldest}
        for row in (x for x in rows if x.id in kept):
            named_digest, row.answer = kept[row.id]
            columns, digest = named_digest.split(":")
            if digest != str(self._digest_under(columns, row)):
                raise self.conflict(row)

    def _digest_under(self, columns: str, row: SentRow) -> int | None:
        """As the model that read these columns had it. Version 1 of the store took all cells."""
        if not columns:
            return self._digest(row.given)
        names = self._store.facts["columns"][columns]
        if names == list(row.cells):
            return row.digest
        spelt = find_spellings(names, list(row.given))
        return self._digest({name: row.given[key] for name, key in spelt.items()})

    def keep(self, rows: Sequence[SentRow], names: list[str]) -> None:
        """The rows' digests are of the columns in `names`."""
        known = self._store.facts.setdefault("columns", {})
        columns = next((key for key, theirs in known.items() if theirs == names), str(len(known)))
        known[columns], now = names, time.time()
        answers = [(row.id, f"{columns}:{row.digest}", row.answer, now) for row in rows]
        self._store.insert("answers", answers, _REPLACE)

    def conflict(self, row: SentRow) -> Refusal:
        return Refusal(409, _CONFLICT.format(self.column), row.number, self.column)

    def _digest(self, row: Row) -> int:
        """The same for rows that differ in order, in nulls left out, or as 12, 12.0 and '12'."""
        cells = sorted((name, value_text(x)) for name, x in row.items() if x is not None and x == x)
        return self._store.hashed(blake2b(json.dumps(cells).encode(), digest_size=12).hexdigest())

    def prune(self, most: int) -> None:
        old = "SELECT id FROM steelyard_answers WHERE received < ? LIMIT ?"
        statement = f"DELETE FROM steelyard_answers WHERE id IN ({old})"
        self._store.write(statement, time.time() - self.seconds, most)
