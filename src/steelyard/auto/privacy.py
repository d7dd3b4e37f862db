"""The categories as a model may hold them: rare levels pooled, and ids as salted hashes."""

from dataclasses import replace

import numpy as np

from steelyard._support.frames import column_at, column_names
from steelyard.auto.rows import Rows
from steelyard.auto.validation import ValidationPlan
from steelyard.estimator.parameters import named_columns
from steelyard.features.kinds import Category, Identifier
from steelyard.features.schema import TableSchema
from steelyard.features.target_encoding import MANY_LEVELS
from steelyard.numerics.privacy import FEWEST_ROWS
from steelyard.values.roles import ColumnRoles


def anonymise(
    schema: TableSchema, plan: ValidationPlan, roles: ColumnRoles
) -> tuple[TableSchema, Rows]:
    """The schema to be saved, and the plan's rows in its codes. The checks needed every level.

    A `recurring` column keeps its rare levels, and one to `keep` is not hashed.
    """
    rows, features, names = plan.rows, plan.training.features, column_names(plan.training.table)
    entities, recurring, keep = (
        {names[at] for at in named_columns(names, getattr(roles, role), role)}
        for role in ("entities", "recurring", "keep")
    )
    ids = {*entities, *recurring, *plan.summary["entities"]}
    columns, matrix, level_counts = list(schema.columns), rows.matrix, rows.level_counts.copy()
    firsts, every_level = np.searchsorted(schema.sources, np.arange(len(columns))), []
    for at, (column, feature) in enumerate(zip(schema.columns, firsts.tolist(), strict=True)):
        if not isinstance(column, Category):
            continue
        name, saved = column.name, column
        if name not in keep and (name in ids or _is_mostly_rare(column)):
            saved = replace(Identifier.fit(name, column_at(features, at)), format=column.format)
        if name in recurring:
            every_level.append(feature)
        else:
            saved = saved.without_rare_levels(FEWEST_ROWS)
        if saved is not column:
            matrix = matrix.copy() if matrix is rows.matrix else matrix
            matrix[:, feature] = saved.encode(column_at(features, at))[rows.originals, 0]
            columns[at], level_counts[feature] = saved, len(saved.levels)
    rows = replace(rows, matrix=matrix, level_counts=level_counts, recurring=tuple(every_level))
    return TableSchema(tuple(columns)), rows


def _is_mostly_rare(column: Category) -> bool:
    """Where most rows have a value nearly to themselves, the commoner ones are ids as well."""
    sizes = np.array(column.sizes, np.intp)
    rare = sizes < FEWEST_ROWS
    return bool(rare.sum() > MANY_LEVELS and sizes[rare].sum() > sizes[~rare].sum() > 0)
