"""From a request's bytes to its rows, within the stated limits."""

import json
from collections import Counter
from typing import Any

from steelyard.errors import InputError

Row = dict[str, Any]

MOST_BYTES = 8 * 2**20
MOST_ROWS = 10_000
DEEPEST = 8


class Refusal(InputError):
    """A request that gets this HTTP status. Rows count from 1."""

    def __init__(
        self, status: int, detail: str, row: int | None = None, column: str | None = None
    ) -> None:
        super().__init__(detail if row is None else f"Row {row:,}: {detail}")
        self.status, self.row, self.column = status, row, column

    def body(self) -> dict[str, Any]:
        return {"detail": str(self), "row": self.row, "column": self.column}


class _Repeated(dict[str, Any]):
    """An object that has one key twice."""

    key: str


def read_rows(body: bytes) -> tuple[list[Row], bool]:
    """The rows, and whether they came as a list."""
    try:
        found = json.loads(body, object_pairs_hook=_object)
    except RecursionError:
        raise Refusal(422, f"The body is nested more than {DEEPEST} levels deep.") from None
    except ValueError as error:
        raise Refusal(422, f"The body is not JSON: {error}.") from None
    rows = found if isinstance(found, list) else [found]
    if len(rows) > MOST_ROWS:
        raise Refusal(413, f"There are {len(rows):,} rows; send at most {MOST_ROWS:,} at once.")
    for number, row in enumerate(rows, 1):
        if not isinstance(row, dict):
            raise Refusal(422, "a row must be a JSON object, keyed by column name.", number)
        if isinstance(row, _Repeated):
            raise Refusal(422, f"column {row.key!r} is given twice.", number, row.key)
        for name, cell in row.items():
            if isinstance(cell, list | dict) and _is_too_deep(cell):
                problem = f"column {name!r} is nested more than {DEEPEST} levels deep."
                raise Refusal(422, problem, number, name)
    return rows, isinstance(found, list)


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) == len(pairs):
        return found
    repeated = _Repeated(found)
    [(repeated.key, _)] = Counter(key for key, _ in pairs).most_common(1)
    return repeated


def _is_too_deep(cell: Any) -> bool:
    level = [cell]
    for _ in range(DEEPEST):
        inner = (x.values() if isinstance(x, dict) else x for x in level)
        level = [x for values in inner for x in values if isinstance(x, list | dict)]
    return bool(level)
