"""The categories as a model may hold them: rare levels pooled, and ids as salted hashes."""

from collections.abc import Container
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import select_columns, to_pandas
from steelyard.auto.rows import Rows
from steelyard.features.kinds import Category, Identifier
from steelyard.features.schema import TableSchema
from steelyard.features.target_encoding import MANY_LEVELS
from steelyard.numerics.privacy import FEWEST_ROWS


def anonymise(
    schema: TableSchema,
    features: Any,
    rows: Rows,
    ids: Container[str],
    recurring: Container[str],
    keep: Container[str],
) -> tuple[TableSchema, Rows]:
    """The schema to be saved, and the rows in its codes. The checks needed every level.

    A `recurring` column keeps its rare levels, and one to `keep` is not hashed.
    """
    columns, matrix, level_counts = list(schema.columns), rows.matrix, rows.level_counts.copy()
    firsts, every_level = np.searchsorted(schema.sources, np.arange(len(columns))), []
    for at, (column, feature) in enumerate(zip(schema.columns, firsts.tolist(), strict=True)):
        if not isinstance(column, Category):
            continue
        name, saved = column.name, column
        if name not in keep and (name in ids or name in recurring or _is_mostly_rare(column)):
            saved = replace(Identifier.fit(name, _cells(features, at)), format=column.format)
        if name in recurring:
            every_level.append(feature)
        else:
            saved = saved.without_rare_levels(FEWEST_ROWS)
        if saved is not column:
            matrix = matrix.copy() if matrix is rows.matrix else matrix
            matrix[:, feature] = saved.encode(_cells(features, at))[rows.originals, 0]
            columns[at], level_counts[feature] = saved, len(saved.levels)
    rows = replace(rows, matrix=matrix, level_counts=level_counts, recurring=tuple(every_level))
    return TableSchema(tuple(columns)), rows


def _cells(features: Any, at: int) -> pd.Series:
    return to_pandas(select_columns(features, [at])).iloc[:, 0]


def _is_mostly_rare(column: Category) -> bool:
    """Where most rows have a value nearly to themselves, the commoner ones are ids as well."""
    sizes = np.array(column.sizes, np.intp)
    rare = sizes < FEWEST_ROWS
    return bool(rare.sum() > MANY_LEVELS and sizes[rare].sum() > sizes[~rare].sum() > 0)
