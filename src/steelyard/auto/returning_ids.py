"""A second blend, for rows whose ids training saw.

The first blend never sees an id, and is judged on new ones: its estimate is the cautious one, and
a row with no known id is scored by it alone. The second target encodes the ids and their crosses,
on folds that split the rows of an id. Each id that a row has brings in a share of it.
"""

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize

from steelyard.auto.rows import Rows
from steelyard.auto.search.blend import ReturningBlend, is_known
from steelyard.auto.search.budget import SearchPlan
from steelyard.auto.search.feature_search import explains_residuals, with_derived_features
from steelyard.auto.search.learners.boosting import Boosting
from steelyard.auto.search.model_search import NATS_BY_CHANCE, SearchResult, search
from steelyard.calibration import log_scores
from steelyard.estimator.folds import plan_splits
from steelyard.estimator.runner import Runner
from steelyard.features.derived import Subset
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Flags, Floats
from steelyard.numerics.pooling import row_losses, softmax

# With this many rows, three folds choose as well as five.
_MANY_ROWS = 10_000
# One unit in so many is still held out whole, to show the blend a new id beside a known one.
_ONE_NEW_IN = 10


def search_with_ids(
    rows: Rows,
    schema: TableSchema,
    first: SearchResult,
    plan: SearchPlan,
    runner: Runner,
    seed: int,
) -> SearchResult | None:
    """The `first` blend, found without ids, joined by the second; None unless some id adds to it.

    A row's held-out probabilities are given the other rows of its ids, and NaN if it has none.
    """
    rare_codes = {x: schema.columns[schema.sources[x]].rare_code for x in rows.ids}
    known = {x: is_known(rows.matrix[:, x], rare_codes[x]) for x in rows.ids}
    ids = [x for x in rows.ids if explains_residuals(rows, x, known[x], first.held_out, seed)]
    if not ids:
        return None

    trees = [member for member in plan.members[1:] if isinstance(member.path, Boosting)]
    members = (plan.members[0], *trees[-1:])  # By default, logistic regression and deep trees.
    folds = min(plan.folds, 3 if len(rows) >= _MANY_ROWS else 5)
    plan = SearchPlan(members, folds, plan.most_validated)
    rows = replace(rows, ids=tuple(x for x in rows.ids if x not in ids)).without_ids()
    if rows.times is None:
        rows = _with_ids_across_folds(rows, folds, seed)
    if any(member.derives for member in members):
        rows = with_derived_features(rows, schema, seed)
    second = search(rows, plan, runner, seed)

    has_id = np.column_stack([known[x] for x in ids])
    judged = has_id.any(axis=1) & ~np.isnan(first.held_out + second.held_out).any(axis=1)
    start, end = (log_scores(found.held_out[judged]) for found in (first, second))
    shares = _fit_shares(start, end, has_id[judged], rows.take(np.flatnonzero(judged)))
    if shares is None:
        return None
    own_features = Subset(np.arange(rows.matrix.shape[1]))
    blend = replace(second.blend, steps=(own_features, *second.blend.steps))
    codes = np.array([rare_codes[x] for x in ids], np.float64)
    found = ReturningBlend(blend, np.array(ids), codes, shares)
    held_out = np.full_like(first.held_out, np.nan)
    held_out[judged] = softmax(start + found.share(rows.matrix[judged]) * (end - start))
    return SearchResult(replace(first.blend, returning=found), held_out)


def _with_ids_across_folds(rows: Rows, folds: int, seed: int) -> Rows:
    rng = np.random.default_rng(seed)
    stays_whole = rng.integers(_ONE_NEW_IN, size=rows.units.max() + 1)[rows.units] == 0
    units = np.where(stays_whole, rows.units, rows.units.max() + 1 + np.arange(len(rows)))
    units = np.unique(units, return_inverse=True)[1]
    splits = plan_splits(rows.codes, units, None, folds, 1, seed)
    return replace(rows, units=units, inner_units=None, splits=splits, by_split=None)


def _fit_shares(start: Floats, end: Floats, has_id: Flags, rows: Rows) -> Floats | None:
    """How far each id moves a row's logits from `start` to `end`; None if luck gains as much."""
    if not len(rows):
        return None

    def loss(shares: Floats) -> float:
        moved = start + np.minimum(has_id @ shares, 1)[:, None] * (end - start)
        return float(rows.weights @ row_losses(moved, rows.codes)) / rows.one_row

    count = has_id.shape[1]
    best = minimize(loss, np.full(count, 0.8 / count), bounds=[(0, 1)] * count, tol=1e-6)
    return best.x if best.fun < loss(np.zeros(count)) - NATS_BY_CHANCE else None
