"""Features that a member learns inside its fold, beyond the table's own."""

import numpy as np

from steelyard.auto.members.boosting import start_booster
from steelyard.auto.rows import Rows
from steelyard.features.derived import Pairs, Projection, Ramps
from steelyard.features.levels import MANY_LEVELS, LevelSummary
from steelyard.features.scaling import Scaling
from steelyard.numerics.newton import fit_logistic

_PAIRED_FEATURES = 7


def summarise_levels(rows: Rows, seed: int) -> tuple[list[LevelSummary], Rows]:
    """Every member gets these in place of a category with very many levels."""
    steps, original = [], rows.level_counts
    folds = np.random.default_rng(seed).integers(5, size=rows.units.max() + 1)[rows.units]
    for feature in np.flatnonzero(original > MANY_LEVELS):
        step, matrix = LevelSummary.fit_transform(
            rows.matrix, int(feature), original, rows.codes, folds
        )
        steps.append(step)
        rows = rows.with_features(matrix, np.minimum(original, MANY_LEVELS))
    return steps, rows


def ramps(rows: Rows, seed: int) -> tuple[Ramps, Rows]:
    step = Ramps.fit(rows.matrix, most_in_all=200, most_each=8)
    return step, rows.with_features(step.transform(rows.matrix))


def _importances(rows: Rows, seed: int) -> np.ndarray:
    booster = start_booster(
        rows, seed, num_leaves=8, learning_rate=0.2, lambda_l2=5, max_bin=31, feature_fraction=0.5
    )
    for _ in range(20):
        booster.update()
    return np.asarray(booster.feature_importance("gain"))


def pairs(rows: Rows, seed: int) -> tuple[Pairs, Rows]:
    """Ratios and differences of the numbers that a few boosted trees find most telling."""
    order = np.argsort(-_importances(rows, seed), kind="stable")
    measured = (
        f for f in order if not rows.level_counts[f] and len(np.unique(rows.matrix[:2000, f])) > 8
    )
    chosen = [feature for feature, _ in zip(measured, range(_PAIRED_FEATURES), strict=False)]
    step = Pairs.fit(rows.matrix, np.array(chosen, dtype=np.intp))
    return step, rows.with_features(step.transform(rows.matrix), rows.level_counts)


def projections(rows: Rows, seed: int) -> tuple[Projection, Rows]:
    """The leading principal components, and the directions of a logistic regression."""
    scaling = Scaling.fit(rows.matrix, rows.level_counts, "log")
    scaled = scaling.transform(rows.matrix)
    _, vectors = np.linalg.eigh(np.atleast_2d(np.cov(scaled.T)))
    fit = fit_logistic(scaled, rows.codes, rows.weights, rows.n_classes, alpha=10.0, tol=1e-2)
    step = Projection(scaling, np.vstack([vectors.T[::-1][:10], fit.coef]))
    return step, rows.with_features(step.transform(rows.matrix), rows.level_counts)
