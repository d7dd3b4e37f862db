"""The saving without the column that carries it, since no test can rule out target leakage."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from steelyard.auto.estimate import estimate_cost, score_held_out
from steelyard.auto.rows import Rows
from steelyard.auto.search.budget import SearchPlan
from steelyard.auto.search.model_search import search
from steelyard.auto.validation.label_tests import clearly_better, leave_one_out, log_losses
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.policy import Policy
from steelyard.errors import held_warnings
from steelyard.estimator.base import Training
from steelyard.estimator.folds import plan_splits
from steelyard.estimator.runner import Runner
from steelyard.features.schema import TableSchema
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Floats, Ints

_MOST_TRIED = 3
#: A column leads if it has this share of the importances, with those that go with it. Another goes
#: with it if it explains this share of that one's loss.
_MUCH = 0.4
_QUICK_MEMBERS = ("logistic", "shallow-boosting", "text")
_FOLDS, _MOST_ROWS = 4, 5000


def leading_columns(
    schema: TableSchema,
    history: HistorySpec | None,
    rows: Rows,
    importances: Floats,
    known: Container[str],
) -> tuple[list[str], Ints]:
    """The column on which a model mostly rests, if any, then those that go with it; their features.

    `schema` is the blend's, with the history's features last. `known` columns are surely in time.
    """
    about = [feature.column for feature in history.features] if history else []
    own = len(schema.columns) - len(about)
    about = [column.name for column in schema.columns[:own]] + about
    doubted = [at for at in np.argsort(-importances[:own]) if about[at] not in known]
    some = np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]
    columns = rows.matrix[np.ix_(some, np.searchsorted(schema.sources, doubted))].T
    places = {
        about[at]: np.unique(values, return_inverse=True)[1]
        for at, values in zip(doubted, columns, strict=True)
    }
    best, share = list[str](), _MUCH * importances.sum()
    for name in list(places)[:_MOST_TRIED]:
        others = (x for x in places if x != name)
        names = [
            name,
            *(x for x in others if _goes_with(places[x], places[name], rows.codes[some])),
        ]
        if (together := importances[np.isin(about, names)].sum()) > share:
            best, share = names, together
    return best, np.flatnonzero(np.isin(about, best)[schema.sources])


def _goes_with(places: Ints, leader: Ints, codes: Ints) -> bool:
    """Whether the leader tells a column's half far better than the label does.

    Leaks come in sets, as an inspection's result does with its flags and its counts of faults.
    """
    truth = (places > min(np.median(places), places.max() - 1)).astype(np.float64)
    groups = leader * (codes.max() + 1) + codes
    with_it, without = (log_losses(leave_one_out(x, truth), truth) for x in (groups, codes))
    return clearly_better(with_it, than=without, by=_MUCH)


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
