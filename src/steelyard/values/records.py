"""Records, as JSON and Python hold rows: nested, and with keys that may be absent."""

from collections import Counter
from collections.abc import Container, Mapping, Sequence
from itertools import chain
from typing import Any

import pandas as pd

from steelyard._support.frames import (
    as_records,
    as_table,
    column_names,
    flat_items,
    has_names,
    to_pandas,
)
from steelyard._support.names import find_spellings, locate_one
from steelyard.values.cells import value_text
from steelyard.values.column_format import ColumnFormat
from steelyard.values.series import note_formats

_OFTEN = 0.01


class JsonObject(dict[str, Any]):
    """Its items are as they were written, so that a repeated key is seen and not overwritten."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self._pairs = pairs

    def items(self) -> Any:
        return self._pairs


def flattened(record: Mapping[Any, Any], formats: Mapping[str, ColumnFormat]) -> dict[Any, Any]:
    """A record as the reader of JSON Lines has it, for a model whose columns have these formats.

    Where training had lists, a list is its text. An optional key that is absent is None, and
    so is each key of an object that is None.
    """
    row = dict(flat_items(record))
    for name, known in formats.items():
        if known.content == "list" and isinstance(row.get(name), list):
            row[name] = value_text(row[name])
        elif name not in row:
            may_be_absent = known.optional or _is_within_none(name, row, formats)
            if may_be_absent and locate_one(name, list(row)) is None:
                row[name] = None
    return row


def _is_within_none(name: str, row: Mapping[Any, Any], columns: Container[str]) -> bool:
    parents = (name[:at] for at, mark in enumerate(name) if mark == ".")
    return any(x not in columns and row.get(x, "") is None for x in parents)


def conformed(X: Any, formats: Mapping[str, ColumnFormat]) -> Any:
    """As `as_table`, with the records, or a frame made of them, `flattened`."""
    if records := as_records(X):
        return as_table([flattened(record, formats) for record in records])
    X = as_table(X)
    if not has_names(X):
        return X
    names = column_names(X)
    present = find_spellings(list(formats), names)
    absent = [name for name in formats if name not in present]
    is_nested = not {name.partition(".")[0] for name in absent}.isdisjoint(names)
    if is_nested or any(known.content == "list" for known in formats.values()):
        frame = to_pandas(X)
        return conformed(frame.to_dict("records"), formats).set_axis(frame.index)
    optional = [name for name in absent if formats[name].optional]
    return to_pandas(X).assign(**dict.fromkeys(optional)) if optional else X


def read_records(records: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    """Training's records as `read_table` makes a frame of JSON Lines."""
    rows = [dict(flat_items(record)) for record in records]
    formats = KeyCensus(rows).formats()
    has_lists = {name: x for name, x in formats.items() if x.content == "list"}
    return note_formats(as_table([flattened(row, has_lists) for row in rows]), formats)


class KeyCensus:
    """What flat records show of their keys, which the table made of them no longer does."""

    def __init__(self, rows: Sequence[Mapping[Any, Any]] = ()) -> None:
        self._rows, self._present, self._lists = 0, Counter[Any](), set[Any]()
        self.add(rows)

    def add(self, rows: Sequence[Mapping[Any, Any]]) -> None:
        self._rows += len(rows)
        self._present.update(chain.from_iterable(rows))
        for row in (x for x in rows if list in map(type, x.values())):
            self._lists.update(key for key, value in row.items() if type(value) is list)

    def formats(self) -> dict[str, ColumnFormat]:
        """Of the keys that are optional, or hold lists."""
        fewest_absent = max(2, _OFTEN * self._rows)
        optional = {key for key, n in self._present.items() if self._rows - n >= fewest_absent}
        return {
            key: ColumnFormat(
                content="list" if key in self._lists else "", optional=key in optional
            )
            for key in optional | self._lists
        }
