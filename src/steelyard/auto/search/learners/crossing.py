"""Finding the combinations of features whose class rates say what the features alone do not."""

from itertools import combinations

import numpy as np
from scipy.special import softmax

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.boosting import probe
from steelyard.auto.search.learners.models import by_class
from steelyard.features.crosses import count_bins, cuts_of, find_bins
from steelyard.numerics.arrays import Floats, Ints

Cross = tuple[int, ...]

_MOST_FEATURES = 12
_MOST_PARTS = 3
_MOST_CELLS_COUNTED_DIRECTLY = 500_000
_PRIOR_CURVATURE = 3.0
# Standard deviations: about a hundred crosses are tried, and none should pass by chance.
_SURE = 3.5


def choose_crosses(rows: Rows, folds: Ints, most: int, seed: int) -> list[Cross]:
    """Pairs, and triples that extend a chosen pair, each the best at mending what is left.

    What is left is the error of a few small trees. A cross counts only as far as the errors of its
    combinations agree between two halves of the folds.
    """
    booster = probe(rows, seed)
    raw = booster.predict(rows.matrix, raw_score=True, num_threads=1).reshape(len(rows), -1)
    commonest = rows.class_counts.argmax()
    usual = softmax(by_class(raw), axis=1)[:, commonest]
    errors = rows.weights * ((rows.codes == commonest) - usual)
    curvatures = rows.weights * usual * (1 - usual)

    # A category can matter in a pair although the trees had no use for it alone.
    gains = booster.feature_importance("gain")
    appeal = gains + gains.mean() * (rows.level_counts > 2)
    bins: dict[int, Ints] = {}
    for feature in np.argsort(-appeal, kind="stable").tolist():
        if len(bins) < _MOST_FEATURES and not rows.signs[feature]:
            column, n_levels = rows.matrix[:, feature].copy(), rows.level_counts[feature]
            cuts = cuts_of(column, n_levels)
            if n_levels or len(cuts):
                bins[feature] = find_bins(column, cuts, count_bins(cuts, n_levels))

    def cells_of(cross: Cross) -> Ints:
        sizes = [bins[feature].max() + 1 for feature in cross]
        cells = np.ravel_multi_index([bins[feature] for feature in cross], sizes)
        if np.prod(sizes) > _MOST_CELLS_COUNTED_DIRECTLY:
            return np.unique(cells, return_inverse=True)[1]
        return np.asarray(cells)

    def mend(cross: Cross) -> None:
        cells = cells_of(cross)
        steps = np.bincount(cells, errors) / (np.bincount(cells, curvatures) + _PRIOR_CURVATURE)
        errors[:] -= curvatures * steps[cells]

    halves = (folds > np.median(folds)).astype(np.intp)
    for feature in bins:
        mend((feature,))
    chosen: list[Cross] = []
    open_: dict[Cross, float] = dict.fromkeys(combinations(sorted(bins), 2), np.inf)
    while open_ and len(chosen) < most:
        # Gains only fall as errors are mended, so only the leader needs to be measured again.
        cross = max(open_, key=open_.__getitem__)
        open_[cross] = gain = _gain(cells_of(cross), halves, errors, curvatures)
        if gain <= 0:
            del open_[cross]
        elif gain >= max(open_.values()):
            del open_[cross]
            chosen.append(cross)
            mend(cross)
            longer = (tuple(sorted({*cross, feature})) for feature in bins)
            open_ |= {x: np.inf for x in longer if len(x) <= _MOST_PARTS and x not in chosen}
    return chosen


def _gain(cells: Ints, halves: Ints, errors: Floats, curvatures: Floats) -> float:
    """About how much log likelihood a step for each cell would gain; 0 if it may be chance."""
    places, size = 2 * cells + halves, 2 * (cells.max() + 1)
    error, other_error = np.bincount(places, errors, size).reshape(-1, 2).T
    spread, other_spread = np.bincount(places, errors**2, size).reshape(-1, 2).T
    shrinking = 1 / (np.bincount(cells, curvatures) + _PRIOR_CURVATURE)
    gain = (error * other_error) @ shrinking
    return float(gain) if gain > _SURE * np.sqrt((spread * other_spread) @ shrinking**2) else 0.0
