"""A class for each kind of column. A new kind is a subclass of `Column`, listed in `KINDS`."""

import pandas as pd

from steelyard.features.kinds.base import Column
from steelyard.features.kinds.category import Category
from steelyard.features.kinds.content import content_of
from steelyard.features.kinds.date import Date
from steelyard.features.kinds.number import Number

__all__ = ["KINDS", "Category", "Column", "Date", "Number", "fit_column"]

#: By name. The first that suits a column gets it, so a narrow kind precedes a broad one.
KINDS: dict[str, type[Column]] = {kind.kind: kind for kind in (Number, Date, Category)}


def fit_column(name: str, values: pd.Series) -> Column:
    """The column as its cells show it to be. To force a kind, call that kind's `fit`."""
    content = content_of(name, values)
    suited = (kind for kind in KINDS.values() if kind.reads == content and kind.suits(values))
    return next(suited).fit(name, values)
