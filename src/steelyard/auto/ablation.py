"""The saving without the column that carries it, since no test can rule out target leakage."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from steelyard.auto.estimate import estimate_cost, score_held_out
from steelyard.auto.rows import Rows
from steelyard.auto.search.budget import SearchPlan
from steelyard.auto.search.model_search import search
from steelyard.auto.validation.fields import Field, depends_on
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.policy import Policy
from steelyard.errors import held_warnings
from steelyard.estimator.base import Training
from steelyard.estimator.folds import plan_splits
from steelyard.estimator.runner import Runner
from steelyard.features.schema import TableSchema
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Floats, Ints

_MOST_COMPARED = 6
#: A column is tried if it has this share of the importances, with those that follow from it.
_LEADING = 0.4
_QUICK_MEMBERS = ("logistic", "shallow-boosting", "text")
_FOLDS, _MOST_ROWS = 4, 5000


def leading_column(
    schema: TableSchema,
    history: HistorySpec | None,
    matrix: Floats,
    importances: Floats,
    known: Container[str],
) -> tuple[str, Ints] | None:
    """The column on which a model mostly rests, and the features that would go with it.

    `schema` is the blend's, with the history's features last. `known` columns are surely in time.
    """
    about = [feature.column for feature in history.features] if history else []
    own = len(schema.columns) - len(about)
    about = [column.name for column in schema.columns[:own]] + about
    tops = [at for at in np.argsort(-importances[:own])[:_MOST_COMPARED] if about[at] not in known]
    firsts = np.searchsorted(schema.sources, tops)
    fields = [Field(about[at], "number", matrix[:, x]) for at, x in zip(tops, firsts, strict=True)]
    best, share = None, _LEADING * importances.sum()
    for field in fields:
        names = [other.name for other in fields if other is field or _follows(other, field)]
        going = np.isin(about, names)
        if importances[going].sum() > share:
            best = field.name, np.flatnonzero(going[schema.sources])
            share = importances[going].sum()
    return best


def _follows(field: Field, other: Field) -> bool:
    """Like a flag for `failed` from a result. From a value for each row, anything would."""
    varies = int(field.counts.max()) < 0.95 * len(field.values)
    return varies and 10 * len(other.distinct) < len(other.values) and depends_on(field, other)


def estimate_without(
    features: Ints,
    rows: Rows,
    plan: SearchPlan,
    policy: Policy,
    training: Training,
    local_times: Floats | None,
    runner: Runner,
    seed: int,
) -> Assessment:
    """What quick members save on held-out rows in which these features say nothing."""
    rows = replace(
        rows, matrix=rows.matrix.copy(), splits=rows.splits[: len(rows.splits) // plan.repeats]
    )
    rows.matrix[:, features] = 0
    if rows.by_split is not None:
        values = rows.by_split.values * ~np.isin(rows.by_split.features, features)
        rows = replace(rows, by_split=replace(rows.by_split, values=values))
    elif rows.times is None:
        rows = replace(rows, splits=plan_splits(rows.codes, rows.units, None, _FOLDS, 1, seed))
    quick = [member for member in plan.members if member.name in _QUICK_MEMBERS]
    members = (
        replace(x, most_rows=min(x.most_rows, _MOST_ROWS)) for x in quick or plan.members[:1]
    )
    plan = SearchPlan(tuple(members), len(rows.splits), min(plan.most_validated, _MOST_ROWS))
    with held_warnings():
        held_out = search(rows, plan, runner, seed).held_out
        given, scored = score_held_out(training, rows, held_out, local_times)
        return estimate_cost(replace(policy, normal=None), training, given, scored)[2]
