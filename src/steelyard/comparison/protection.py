"""The table as every method of a comparison gets it, with nothing that `fit` would not learn."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import column_names, to_pandas
from steelyard.auto.validation import ValidationPlan
from steelyard.estimator.base import Training
from steelyard.features.kinds import Date, Text
from steelyard.features.kinds.date import DATE_PARTS
from steelyard.values.roles import ColumnRoles


@dataclass(frozen=True, eq=False)
class Protected:
    """`drop` are the table's columns that are no features; `settings` are for the automatic blend,
    which is told what was chosen on the whole table so that no fold chooses otherwise."""

    training: Training
    drop: list[str]
    settings: dict[str, Any]


def protect(plan: ValidationPlan, roles: ColumnRoles, cost_columns: Collection[str]) -> Protected:
    training = plan.training
    names = column_names(training.table)
    # The estimate is for new ids, and a method must not learn the old ones by heart.
    features = [name for name in plan.schema.kinds if name not in plan.ids]
    changes: dict[str, Any] = {}
    settings: dict[str, Any] = {"time": False}
    schema = plan.schema
    plan_matrix = cache(lambda: schema.encode(plan.training.features))
    for at, column in enumerate(schema.columns):
        is_clock = isinstance(column, Date) and column.parts != DATE_PARTS
        if is_clock or (column.levels and roles.recurring and column.name in features):
            cells = to_pandas(training.table).iloc[:, names.index(column.name)]
            if is_clock:
                parts = [f"{column.name} ({part})" for part in column.parts]
                encoded = plan_matrix()[:, schema.sources == at]
                changes |= zip(parts, encoded.T, strict=True)
                features = [*(name for name in features if name != column.name), *parts]
            elif column.name not in cost_columns:
                changes[column.name] = pd.Categorical(cells)
    if training.times is not None:
        settings["time"] = "_" * (1 + max(map(len, names)))  # No column has this name.
        changes[settings["time"]] = np.asarray(training.times)
    if changes or plan.ids:
        table = to_pandas(training.table).set_axis(names, axis=1).assign(**changes)
        training, names = replace(training, table=table, features=table[features]), list(table)
    drop = [name for name in names if name not in set(features)]
    text = [column.name for column in plan.schema.columns if isinstance(column, Text)]
    return Protected(training, drop, settings | {"keep": features, "text": text})
