"""From a request's bytes to rows with the columns that are read, or to a refusal that says why."""

import json
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from math import isfinite
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import flat_items
from steelyard._support.names import find_spellings
from steelyard.errors import InputError, did_you_mean
from steelyard.values.cells import value_text
from steelyard.values.column_format import Kind
from steelyard.values.records import JsonObject, flattened

Row = dict[str, Any]

MOST_BYTES = 8 * 2**20
MOST_ROWS = 10_000
DEEPEST = 8
LONGEST_ID = 200


class Refusal(InputError):
    """A request that gets this HTTP status. Rows count from 1."""

    def __init__(
        self, status: int, detail: str, row: int | None = None, column: str | None = None
    ) -> None:
        text = detail if row is None else f"Row {row:,}: {detail}"
        super().__init__(text, row=row, column=column)
        self.status = status


@dataclass(eq=False, slots=True)
class SentRow:
    """A row on its way from a request to its answer.

    Attributes
    ----------
    number, request : its place, from 1, and its request's, among those that are decided together.
    given, cells : as it was sent, and as the model reads it.
    id, digest : keyed hashes of its id and of its cells, if the service has ids.
    repeat_of : the first of those rows with its id, if that is another.
    answer : its JSON, once it has one.
    """

    number: int
    request: int
    given: Row
    cells: Row
    id: int | None = None
    digest: int | None = None
    repeat_of: "SentRow | None" = None
    answer: str = ""

    @property
    def is_new(self) -> bool:
        return not (self.answer or self.repeat_of)


def read_rows(body: bytes) -> tuple[list[Row], bool]:
    """The rows, and whether they came as a list. `{"pay": {"amount": 5}}` has `pay.amount`."""
    try:
        found = json.loads(body, object_pairs_hook=JsonObject)
    except RecursionError:
        raise Refusal(422, f"The body is nested more than {DEEPEST} levels deep.") from None
    except ValueError as error:
        raise Refusal(422, f"The body is not JSON: {error}.") from None
    objects = found if isinstance(found, list) else [found]
    if len(objects) > MOST_ROWS:
        raise Refusal(413, f"There are {len(objects):,} rows; send at most {MOST_ROWS:,} at once.")
    return [_row(x, number) for number, x in enumerate(objects, 1)], isinstance(found, list)


def _row(given: Any, number: int) -> Row:
    if not isinstance(given, JsonObject):
        raise Refusal(422, "a row must be a JSON object, keyed by column name.", number)
    for name, cell in given.items():
        if isinstance(cell, list | dict) and _is_too_deep(cell):
            problem = f"column {name!r} is nested more than {DEEPEST} levels deep."
            raise Refusal(422, problem, number, name)
    pairs = [(name, _plain(cell)) for name, cell in flat_items(given)]
    row = dict(pairs)
    if len(row) < len(pairs):
        [(name, _)] = Counter(name for name, _ in pairs).most_common(1)
        raise Refusal(422, f"column {name!r} is given twice.", number, name)
    return row


def _is_too_deep(cell: Any) -> bool:
    level = [cell]
    for _ in range(DEEPEST):
        inner = (x.values() if isinstance(x, dict) else x for x in level)
        level = [x for values in inner for x in values if isinstance(x, list | dict)]
    return bool(level)


def id_text(cell: Any) -> str | None:
    """One text for 17, 17.0 and '17'; None for what cannot be an id."""
    if isinstance(cell, bool) or not isinstance(cell, str | int | float):
        return None
    if isinstance(cell, float) and not isfinite(cell):
        return None
    text = value_text(cell).strip()
    return text if 0 < len(text) <= LONGEST_ID and text.isprintable() else None


def read_ids(rows: Sequence[Row], column: str) -> list[str]:
    texts = []
    for number, row in enumerate(rows, 1):
        if (text := id_text(row[column])) is None:
            rule = f"must be a number, or a printable text of 1 to {LONGEST_ID} characters"
            raise Refusal(422, f"{column!r} {rule}.", number, column)
        texts.append(text)
    return texts


class Inputs:
    """A row needs the columns of `kinds`, but for those that training's records often lacked.

    The `others` are read if they are there, and come first.
    """

    def __init__(self, kinds: Mapping[str, str], others: Sequence[str] = ()) -> None:
        self.kinds = dict(kinds)
        self.names = list(dict.fromkeys([*others, *kinds]))
        formats = {
            name: kind.column_format for name, kind in kinds.items() if isinstance(kind, Kind)
        }
        self._formats = {k: x for k, x in formats.items() if x.optional or x.content == "list"}
        self.required = [x for x in kinds if x not in formats or not formats[x].optional]
        self._index = pd.Index(self.names, dtype=object)

    def sent(self, requests: Sequence[Sequence[Row]]) -> list[SentRow]:
        """The rows of requests that are to be decided together."""
        given = [(request, row) for request, rows in enumerate(requests) for row in rows]
        cells = self.aligned([row for _, row in given])
        return [SentRow(at + 1, request, row, cells[at]) for at, (request, row) in enumerate(given)]

    def aligned(self, rows: Sequence[Row]) -> list[Row]:
        """Each row's cells under the model's names. Other columns are passed over."""
        keys, found, aligned = None, {}, []
        for number, row in enumerate(rows, 1):
            row = flattened(row, self._formats) if self._formats else row
            if keys != list(row):
                keys = list(row)
                found = self._find(keys, number)
            cells = {name: row[found[name]] if name in found else None for name in self.names}
            for name, cell in cells.items():
                if isinstance(cell, list):
                    problem = f"column {name!r} must be a number, a text, true, false or null."
                    raise Refusal(422, problem, number, name)
            aligned.append(cells)
        return aligned

    def _find(self, keys: list[str], number: int) -> dict[str, str]:
        found = find_spellings(self.names, keys)
        for name in self.kinds:
            if name not in found:
                hint = did_you_mean(name, set(keys[:1000]).difference(self.names))
                problem = f"there is no column {name!r}. Send null for a missing value.{hint}"
                raise Refusal(422, problem, number, name)
        return found

    def frame(self, rows: Sequence[Row]) -> pd.DataFrame:
        """Of aligned rows. Each cell keeps its own type, whatever its neighbours have."""
        cells = np.array([list(row.values()) for row in rows], dtype=object)
        return pd.DataFrame(cells, columns=self._index, dtype=cells.dtype, copy=False)


def readable_parts(read: Callable[[list[Row]], object], rows: list[SentRow]) -> list[list[SentRow]]:
    """The rows, halved until `read` takes each part's cells. A row that fails alone is refused.

    Rows that are each sound may not go into one column, as `5%` and `$12` do not.
    """
    try:
        read([row.cells for row in rows])
    except InputError as error:
        if len(rows) == 1:
            problem = str(error.at_row(1, "this row"))
            raise Refusal(422, problem, rows[0].number, error.column) from None
        middle = len(rows) // 2
        return readable_parts(read, rows[:middle]) + readable_parts(read, rows[middle:])
    return [rows]


def _plain(cell: object) -> object:
    """JSON allows what a frame cannot hold: half of a character, and integers of any length."""
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()
    return str(cell) if isinstance(cell, int) and cell.bit_length() > 63 else cell
