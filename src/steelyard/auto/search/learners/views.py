"""Features that a member learns inside its fold, beyond the table's own."""

from dataclasses import replace
from typing import Any

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.boosting import probe
from steelyard.auto.search.learners.member import MOST_FEATURES, Member, View
from steelyard.features.derived import Subset
from steelyard.features.scaling import PiecewiseLinear, Scaling
from steelyard.features.target_encoding import MANY_LEVELS, TargetEncoding
from steelyard.numerics.arrays import Ints
from steelyard.numerics.association import association
from steelyard.numerics.privacy import FEWEST_ROWS

_WIDE = 250
# The share of a wide table's kept features that may have passed by chance.
_FALSE_DISCOVERIES = 0.2
INNER_FOLDS = 5


def fit_steps(member: Member, rows: Rows) -> tuple[list[Any], Rows]:
    """All that the matrix goes through on its way to the member, and the rows that come out."""
    steps: list[Any] = []
    kept = np.arange(rows.matrix.shape[1])
    n_own = len(kept) - rows.n_derived
    if member.fewest_features is not None and n_own > _WIDE:
        kept = np.union1d(_select_features(rows, member.fewest_features), kept[n_own:])
        steps.append(Subset(kept))
        rows = rows.with_features(rows.matrix[:, kept], rows.level_counts[kept], rows.signs[kept])

    numbers = np.flatnonzero((rows.level_counts == 0) & (rows.signs == 0) & (kept < n_own))
    folds = inner_folds(rows, member.seed)
    for feature in np.flatnonzero(rows.level_counts > MANY_LEVELS).tolist():
        fewest = 1 if kept[feature] in rows.recurring else FEWEST_ROWS
        encoding, matrix = TargetEncoding.fit_transform(
            rows.matrix, feature, rows.level_counts[feature], numbers, rows.codes, folds, fewest
        )
        steps.append(encoding)
        rows = rows.with_features(matrix, rows.level_counts, rows.signs)
    rows = replace(rows, level_counts=np.minimum(rows.level_counts, MANY_LEVELS))

    for view in member.views:
        step, rows = view(rows, member.seed)
        steps.append(step)
    return steps, rows


def _select_features(rows: Rows, fewest: int) -> Ints:
    """Feature selection by Benjamini and Hochberg's test. Categories of many levels all stay."""
    p_values, strengths = association(rows.matrix, rows.codes, rows.n_classes)
    order = np.lexsort([-strengths, p_values])
    ranks = np.arange(1, len(order) + 1)
    passed = ranks[p_values[order] <= _FALSE_DISCOVERIES * ranks / len(order)].max(initial=0)
    best = order[: np.clip(passed, fewest, MOST_FEATURES)]
    return np.union1d(best, np.flatnonzero(rows.level_counts > MANY_LEVELS))


def inner_folds(rows: Rows, seed: int, by_time: bool = False, count: int = INNER_FOLDS) -> Ints:
    """Each row's fold. `by_time` makes periods: a rate is worth what it says of another one."""
    times, units = rows.times, rows.units if rows.inner_units is None else rows.inner_units
    if times is None or not by_time:
        return np.random.default_rng(seed).integers(count, size=units.max() + 1)[units]
    starts = np.full(units.max() + 1, times.max())
    np.minimum.at(starts, units, times)
    ends = np.quantile(starts[units], np.arange(1, count) / count)
    return np.searchsorted(ends, starts[units])


def scaled(scale: str) -> View:
    def view(rows: Rows, seed: int) -> tuple[Scaling, Rows]:
        scaling = Scaling.fit(rows.matrix, rows.level_counts, scale)
        signs = rows.signs[scaling.numbers]
        return scaling, rows.with_features(scaling.transform(rows.matrix), signs=signs)

    return view


def piecewise_linear(rows: Rows, seed: int) -> tuple[PiecewiseLinear, Rows]:
    """Ramps, with each feature scaled by its importance to a few boosted trees.

    Unlike trees, a network has no way of its own to pass over columns of noise.
    """
    gains = probe(rows, seed).feature_importance("gain")
    # The floor and the root keep some weight on columns that so few trees happened not to use.
    emphasis = (gains / (gains.sum() or 1.0) + 0.15 / len(gains)) ** 0.375
    step = PiecewiseLinear.fit(rows.matrix, emphasis / np.sqrt(np.mean(emphasis**2)))
    signs = np.r_[rows.signs, rows.signs[step.features]]
    return step, rows.with_features(step.transform(rows.matrix), signs=signs)
