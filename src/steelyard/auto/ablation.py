"""The saving without the column that carries it, since no test can rule out target leakage."""

from dataclasses import replace

import numpy as np

from steelyard.auto.estimate import estimate_cost, held_out_rows
from steelyard.auto.fitted import FittedModel
from steelyard.auto.rows import Rows
from steelyard.auto.search.budget import SearchPlan
from steelyard.auto.search.model_search import search
from steelyard.auto.validation.label_tests import clearly_better, leave_one_out, log_losses
from steelyard.decisions.assessment import Assessment
from steelyard.errors import held_warnings, listed
from steelyard.estimator.folds import plan_splits
from steelyard.estimator.runner import Runner
from steelyard.evaluation.rows import LabelledRows
from steelyard.numerics.arrays import Flags, Ints

_MOST_TRIED = 3
#: A column leads if it has this share of the importances, with those that go with it. Another goes
#: with it if it explains this share of that one's loss.
_MUCH = 0.4
_QUICK_MEMBERS = ("logistic", "shallow-boosting", "text")
_FOLDS, _MOST_ROWS = 4, 5000


def estimate_without_leader(
    model: FittedModel, given: LabelledRows, rows: Rows, plan: SearchPlan, is_id: Flags, seed: int
) -> tuple[dict[str, Assessment], list[str]]:
    """The model's `without_`, and a note if other columns were left out with the leader.

    `is_id` marks the blend's columns that the model's own estimate is without.
    """
    saving = model.promise_.saving_per_row
    names, features = _leader_and_followers(model, rows, is_id)
    if not names or saving <= 0:
        return {}, []
    rows, plan = _quick_search_without(features, rows, plan, seed)
    runner = Runner(model.n_jobs)  # Too small a job to send the rows to a cluster again.
    with held_warnings():
        held = held_out_rows(given, search(rows, plan, runner, seed).held_out[rows.places])
        _, _, left = estimate_cost(replace(model.policy_, normal=None), held, given)
    if left.saving_per_row >= saving / 2:
        return {}, []
    leader, *followers = names
    note = (
        f"The saving without {leader!r} is also without what goes with it, and may be known as "
        f"late: {listed(followers)}."
    )
    return {leader: left}, [note] if followers else []


def _leader_and_followers(model: FittedModel, rows: Rows, is_id: Flags) -> tuple[list[str], Ints]:
    """The leading column, if any, and those that go with it; and their and the ids' features."""
    schema, importances = model._blend_schema, model.explainer_.importances * ~is_id
    own, history = list(model.schema_.kinds), model.recipe_.features if model.recipe_ else ()
    about = [*own, *(feature.column for feature in history)]
    surely_in_time = {*model.pricing_.costs.columns, model.validation_["clock"]}
    doubted = [at for at in np.argsort(-importances[: len(own)]) if own[at] not in surely_in_time]
    some = np.random.default_rng(0).permutation(len(rows))[:_MOST_ROWS]
    columns = rows.matrix[np.ix_(some, np.searchsorted(schema.sources, doubted))].T
    ranks = {
        about[at]: np.unique(values, return_inverse=True)[1]
        for at, values in zip(doubted, columns, strict=True)
    }
    best, share, codes = list[str](), _MUCH * importances.sum(), rows.codes[some]
    for name in list(ranks)[:_MOST_TRIED]:
        others = (x for x in ranks if x != name)
        names = [name, *(x for x in others if _goes_with(ranks[x], ranks[name], codes))]
        if (together := importances[np.isin(about, names)].sum()) > share:
            best, share = names, together
    return best, np.flatnonzero((np.isin(about, best) | is_id)[schema.sources])


def _goes_with(ranks: Ints, leader: Ints, codes: Ints) -> bool:
    """Whether the leader predicts if a column is above its median far better than the label does.

    Leaks come in sets, as an inspection's result does with its flags and its counts of faults.
    """
    truth = (ranks > min(np.median(ranks), ranks.max() - 1)).astype(np.float64)
    groups = leader * (codes.max() + 1) + codes
    with_it, without = (log_losses(leave_one_out(x, truth), truth) for x in (groups, codes))
    return clearly_better(with_it, than=without, by=_MUCH)


def _quick_search_without(
    features: Ints, rows: Rows, plan: SearchPlan, seed: int
) -> tuple[Rows, SearchPlan]:
    """Rows in which these features say nothing, and a plan of quick members."""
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
    return rows, SearchPlan(tuple(members), len(rows.splits), min(plan.most_validated, _MOST_ROWS))
