"""Columns that name a row and say nothing of it."""

import re

import numpy as np
import pandas as pd

from steelyard.estimator.folds import copy_groups
from steelyard.features.kinds import Column
from steelyard.features.schema import TableSchema

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[^\W\d_A-Za-z]+")
_NAMING_WORDS = {"id", "uid", "uuid", "guid", "key", "no", "nr", "number", "ref", "index", "row"}
_NEARLY_ALL = 0.95


def find_identifiers(frame: pd.DataFrame, schema: TableSchema) -> list[int]:
    """Positions of the columns with a value for (nearly) each row that look like names or serials.

    A model would learn the order of the file from them, which new rows do not continue.
    """
    distinct_rows = int(copy_groups(frame).max()) + 1
    found = [
        position
        for position, (column, (_, values)) in enumerate(
            zip(schema.columns, frame.items(), strict=True)
        )
        if distinct_rows >= 12 and _names_rows(column, values, distinct_rows)
    ]
    return found if len(found) < len(schema.columns) else []


def _are_whole(values: pd.Series) -> bool:
    numbers = values.dropna().to_numpy(np.float64)
    return bool((np.isfinite(numbers) & (numbers == numbers.round())).all())


def _names_rows(column: Column, values: pd.Series, distinct_rows: int) -> bool:
    if column.levels:
        return bool(values.nunique() >= _NEARLY_ALL * distinct_rows)
    if values.dtype.kind not in "iuf" or not _are_whole(values.head(1000)):
        return False
    serials = np.asarray(values.dropna().unique(), np.float64)
    if values.nunique() < _NEARLY_ALL * distinct_rows:
        return False
    words = [word.casefold() for word in _WORD.findall(column.name)]
    # Measurements that crowd a range this closely would repeat; serial numbers do not.
    crowded = np.ptp(serials) < len(serials) * np.clip(len(serials) / 20, 1, 4)
    of_one_length = serials.min() >= 1e8 and np.ptp(np.log10(serials).astype(int)) == 0
    return bool(crowded or of_one_length or _NAMING_WORDS.intersection(words[-1:]))
