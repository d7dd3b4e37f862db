"""Features that a member learns inside its fold, beyond the table's own."""

import numpy as np

from steelyard.auto.learners.boosting import start_booster
from steelyard.auto.learners.member import View
from steelyard.auto.rows import Rows
from steelyard.features.levels import MANY_LEVELS, LevelSummary
from steelyard.features.ramps import Ramps
from steelyard.features.scaling import Scaling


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


def scaled(scale: str) -> View:
    def view(rows: Rows, seed: int) -> tuple[Scaling, Rows]:
        scaling = Scaling.fit(rows.matrix, rows.level_counts, scale)
        return scaling, rows.with_features(scaling.transform(rows.matrix))

    return view


def ramps(rows: Rows, seed: int) -> tuple[Ramps, Rows]:
    """Ramps, with emphasis on what a few boosted trees find telling.

    Unlike trees, a network has no way of its own to pass over columns of noise.
    """
    booster = start_booster(
        rows, seed, num_leaves=8, learning_rate=0.2, lambda_l2=5, max_bin=31, feature_fraction=0.5
    )
    for _ in range(20):
        booster.update()
    gains = booster.feature_importance("gain")
    # The floor and the root keep a voice for columns that so few trees happened not to use.
    emphasis = (gains / (gains.sum() or 1.0) + 0.15 / len(gains)) ** 0.375
    step = Ramps.fit(rows.matrix, emphasis / np.sqrt(np.mean(emphasis**2)))
    return step, rows.with_features(step.transform(rows.matrix))
