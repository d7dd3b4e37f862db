"""How well the probabilities rank and fit the labels, whatever the costs: AUC, lift and curves."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from steelyard.evaluation.bootstrap import Estimate, interval
from steelyard.evaluation.rows import LabelledRows
from steelyard.numerics.arrays import Floats

MEASURES = ("auc", "gini", "ks", "average_precision")
_RESAMPLES = 300
_TOP_SHARES = (0.01, 0.02, 0.05)
_FEWEST_IN_A_TOP_BAND = 20
_POINTS = 200
_BINS = 8
_MOST_CLASSES = 6


@dataclass(frozen=True)
class Band:
    """Rows with neighbouring scores. `top` and `found` count from the highest score to its end."""

    lowest: float
    highest: float
    rows: float
    positives: float
    predicted: float
    observed: Estimate
    top: float
    found: float
    lift: float


class Discrimination:
    """Labelled rows from the highest score down. Equal scores are one step."""

    def __init__(self, labelled: LabelledRows, negative: int) -> None:
        falling, self._steps = np.unique(-labelled.risks(negative), return_inverse=True)
        self._risks, self._weights = -falling, labelled.weights
        self._positive = labelled.codes != negative
        self._units = np.unique(labelled.groups, return_inverse=True)[1]

    def measures(self, resamples: int = _RESAMPLES) -> dict[str, Estimate]:
        """Each of `MEASURES`, with an interval from resampling units; none for rows of one kind."""
        if self._positive.all() or not self._positive.any():
            return {}
        # Steps with no positive row between them are one: no measure can tell them apart.
        has_positives = np.bincount(self._steps, self._positive) > 0
        runs = np.cumsum(has_positives | np.r_[True, has_positives[:-1]]) - 1
        places, size = 2 * runs[self._steps] + self._positive, 2 * (runs[-1] + 1)

        def under(weights: Floats) -> list[float]:
            return _measures(*np.bincount(places, weights, size).reshape(-1, 2).T)

        rng, n_units = np.random.default_rng(0), self._units.max() + 1
        draws = (rng.standard_exponential(n_units)[self._units] for _ in range(resamples))
        intervals = map(interval, np.transpose([under(self._weights * draw) for draw in draws]))
        found = zip(MEASURES, under(self._weights), intervals, strict=True)
        return {name: Estimate(x, min(x, low), max(x, high)) for name, x, (low, high) in found}

    def bands(self) -> list[Band]:
        """Tenths of the rows, with the top one split finer, since a rare class gathers there."""
        weights = self._weights
        rows, positives, squares = (
            np.bincount(self._steps, x) for x in (weights, weights * self._positive, weights**2)
        )
        reached, total = np.cumsum(rows), rows.sum()
        finer = [x for x in _TOP_SHARES if x * len(weights) >= _FEWEST_IN_A_TOP_BAND]
        shares = np.r_[finer, np.arange(1, 10) / 10]
        ends = np.unique(np.r_[0, np.searchsorted(reached, shares * total - 1e-9) + 1, len(rows)])
        bands, all_positives = [], positives.sum() or 1
        for start, stop in pairwise(ends):
            own = slice(start, stop)
            size, hits = rows[own].sum(), positives[own].sum()
            rate = min(1.0, hits / size)
            band = Band(
                lowest=self._risks[stop - 1],
                highest=self._risks[start],
                rows=size,
                positives=hits,
                predicted=float(rows[own] @ self._risks[own] / size),
                observed=Estimate.of_share(rate, size**2 / squares[own].sum()),
                top=reached[stop - 1] / total,
                found=positives[:stop].sum() / all_positives,
                lift=rate * total / all_positives,
            )
            bands.append(band)
        return bands


def _measures(negatives: Floats, positives: Floats) -> list[float]:
    hits, false_positives = np.cumsum(positives), np.cumsum(negatives)
    recall, false_positive_rate = hits / hits[-1], false_positives / false_positives[-1]
    auc = float(negatives @ (hits - positives / 2) / (hits[-1] * false_positives[-1]))
    precision = float(positives @ (hits / (hits + false_positives)) / hits[-1])
    return [auc, 2 * auc - 1, float(np.abs(recall - false_positive_rate).max()), precision]


def largest_classes(labelled: LabelledRows, negative: int) -> list[int]:
    """Those that get a curve of their own against the rest."""
    totals = np.bincount(labelled.codes, labelled.weights)
    codes = [int(k) for k in np.argsort(-totals, kind="stable") if k != negative and totals[k]]
    return codes[:_MOST_CLASSES]


def precision_by_recall(labelled: LabelledRows, code: int) -> tuple[Floats, Floats, float]:
    """Points of one class's recall and precision, and its average precision."""
    from sklearn.metrics import average_precision_score, precision_recall_curve  # Slow to import.

    truth, proba = labelled.codes == code, labelled.probabilities[:, code]
    precision, recall, _ = precision_recall_curve(truth, proba, sample_weight=labelled.weights)
    # The highest threshold that reaches each step of recall.
    steps = np.linspace(1, 1 / _POINTS, _POINTS)
    kept = np.unique(np.searchsorted(-recall, -steps, side="right") - 1)
    average = float(average_precision_score(truth, proba, sample_weight=labelled.weights))
    return recall[kept], precision[kept], average


def calibration_curve(labelled: LabelledRows, code: int) -> Floats:
    """One class's predicted and its observed share, in bins of its probability."""
    proba, weights = labelled.probabilities[:, code], labelled.weights
    # Bins of equal size would put every likely row of a rare class into the last one.
    mass = weights * (proba + proba.mean() / 4 + 1e-12)
    edges = np.quantile(proba, np.arange(1, _BINS) / _BINS, weights=mass, method="inverted_cdf")
    bins = np.unique(np.searchsorted(edges, proba), return_inverse=True)[1]
    sums = [np.bincount(bins, weights * x) for x in (proba, labelled.codes == code)]
    return np.asarray(sums / np.bincount(bins, weights))
