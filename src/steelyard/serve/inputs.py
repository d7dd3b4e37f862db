"""The columns that a request's rows must have, and what is odd about one row's cells."""

import re
from collections.abc import Callable, Mapping, Sequence
from math import isnan

import numpy as np
import pandas as pd

from steelyard._support.frames import as_table
from steelyard._support.names import locate
from steelyard.errors import InputError, did_you_mean
from steelyard.features.kinds import Column
from steelyard.serve.bodies import Refusal, Row
from steelyard.values.cells import value_text
from steelyard.values.numbers import is_gap_word
from steelyard.values.scalar_parsing import FEW_ROWS

#: A row that is read alone is row 1 to its reader.
_OWN_ROW = re.compile(r"\brow 1\b")


class Inputs:
    """`kinds` has the columns that every row needs. `optional` ones are gaps where absent."""

    def __init__(
        self, kinds: Mapping[str, str], optional: Sequence[str] = (), id_column: str | None = None
    ) -> None:
        self.kinds = ({id_column: "id"} if id_column else {}) | dict(kinds)
        self.names = list(dict.fromkeys([*optional, *self.kinds]))
        self._index = pd.Index(self.names, dtype=object)

    def aligned(self, rows: Sequence[Row]) -> list[Row]:
        """Each row's cells under the model's names. Other columns are passed over."""
        keys: list[str] = []
        found: dict[str, str | None] = {}
        aligned = []
        for number, row in enumerate(rows, 1):
            if not found or keys != list(row):
                found = self._find(keys := list(row), number)
            cells = ((name, None if key is None else row[key]) for name, key in found.items())
            aligned.append({name: _plain(cell, number, name) for name, cell in cells})
        return aligned

    def _find(self, keys: list[str], number: int) -> dict[str, str | None]:
        places = zip(self.names, locate(self.names, keys), strict=True)
        found = {name: None if at is None else keys[at] for name, at in places}
        for name in self.kinds:
            if found[name] is None:
                hint = did_you_mean(name, set(keys[:1000]).difference(self.names))
                problem = f"there is no column {name!r}. Send null for a gap.{hint}"
                raise Refusal(422, problem, number, name)
        return found

    def frame(self, rows: list[Row]) -> pd.DataFrame:
        """Of aligned rows. For a few, finding each column's type would take longer than scoring."""
        if len(rows) > FEW_ROWS:
            return as_table(rows)
        cells = np.array([list(row.values()) for row in rows], dtype=object)
        return pd.DataFrame(cells, columns=self._index, dtype=object, copy=False)

    def blame(
        self,
        error: InputError,
        read: Callable[[pd.DataFrame], object],
        rows: list[Row],
        numbers: Sequence[int],
    ) -> Refusal:
        """Rows that gave `error`, halved until the first that `read` refuses is found."""
        if len(rows) == 1:
            return self._refusal(error, numbers[0])
        for half in (slice(len(rows) // 2), slice(len(rows) // 2, None)):
            try:
                read(self.frame(rows[half]))
            except InputError as narrower:
                return self.blame(narrower, read, rows[half], numbers[half])
        return self._refusal(error, None)

    def _refusal(self, error: InputError, number: int | None) -> Refusal:
        text = str(error)
        if number is not None:
            text = _OWN_ROW.sub("this row", text, 1)
        named = [x for x in self.names if repr(x) in text] or [x for x in self.names if x in text]
        return Refusal(422, text, number, min(named, key=text.index, default=None))


def _plain(cell: object, number: int, column: str) -> object:
    """JSON allows what a frame cannot hold: half of a character, and integers of any length."""
    if isinstance(cell, list | dict):
        problem = f"column {column!r} must be a number, a text, true, false or null."
        raise Refusal(422, problem, number, column)
    if isinstance(cell, str):
        return cell.encode(errors="replace").decode()
    return str(cell) if isinstance(cell, int) and cell.bit_length() > 63 else cell


def cell_warnings(
    row: Row, categories: Sequence[Column], cost_columns: Sequence[str], missing: Sequence[str]
) -> list[str]:
    """What a file's warnings say of many rows, for one."""
    gaps = [
        f"Cost column {name!r} is missing. It was priced at its mean over the training rows of "
        "each class."
        for name in cost_columns
        if _is_gap(row[name], missing)
    ]
    return gaps + [
        f"Column {column.name!r} has a category that training never saw. It was read as a gap."
        for column in categories
        if isnan((column.encode_cell(cell := row[column.name]) or [0])[0])
        and not _is_gap(cell, missing)
    ]


def _is_gap(cell: object, missing: Sequence[str]) -> bool:
    if missing and locate([value_text(cell)], missing) != [None]:
        return True
    return cell is None or cell != cell or (isinstance(cell, str) and is_gap_word(cell))
