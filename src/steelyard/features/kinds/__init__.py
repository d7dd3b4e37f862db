"""A class for each kind of column. A new kind is a subclass of `Column`, listed in `KINDS`."""

from collections.abc import Sequence
from dataclasses import replace

import pandas as pd

from steelyard.features.kinds.base import Column, Number
from steelyard.features.kinds.category import Category, Identifier
from steelyard.features.kinds.date import Date, TimeOfDay
from steelyard.features.kinds.text import Text
from steelyard.numerics.arrays import Ints
from steelyard.values.series import infer_kinds

__all__ = [
    "KINDS",
    "Category",
    "Column",
    "Date",
    "Identifier",
    "Number",
    "Text",
    "TimeOfDay",
    "fit_column",
    "fit_columns",
]

#: By name. The first that suits a column gets it, so a narrow kind precedes a broad one.
KINDS: dict[str, type[Column]] = {
    kind.kind: kind for kind in (Number, Date, TimeOfDay, Text, Category)
}


def fit_columns(
    names: Sequence[str],
    columns: Sequence[pd.Series],
    codes: Ints | None = None,
    finds_text: bool = True,
) -> tuple[Column, ...]:
    """Columns as their cells show them to be. To force a kind, call that kind's `fit`."""
    fitted, kinds = [], [x for x in KINDS.values() if finds_text or x is not Text]
    for name, (reads, format, values) in zip(names, infer_kinds(names, columns), strict=True):
        kind = next(x for x in kinds if x.reads == reads and x.suits(values))
        fitted.append(replace(kind.fit(name, values, codes), format=format))
    return tuple(fitted)


def fit_column(name: str, values: pd.Series) -> Column:
    return fit_columns([name], [values])[0]
