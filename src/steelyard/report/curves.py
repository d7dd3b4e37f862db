"""The figures behind the charts, from labelled rows and their probabilities."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.metrics import average_precision_score, precision_recall_curve

from steelyard.decisions.assessment import Assessment
from steelyard.decisions.curves import Sweep
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import costs_of_truth
from steelyard.decisions.results import Evidence
from steelyard.numerics.arrays import Floats

_POINTS = 200
_BINS = 8
_MOST_CLASSES = 6


@dataclass(frozen=True, eq=False)
class ClassCurves:
    """One class against the rest: precision by recall, and its observed by its predicted share."""

    code: int
    label: Any
    recall: Floats
    precision: Floats
    average_precision: float
    predicted: Floats
    observed: Floats


def cost_by_share(evidence: Evidence, policy: Policy) -> tuple[Floats, Floats]:
    """The share flagged and the cost per row, as rows are flagged in the order of their gains."""
    flags, gains = policy.gains(policy.expected(evidence)[0])
    prices = costs_of_truth(evidence.cells, evidence.codes)
    if_flagged = prices[np.arange(len(flags)), flags]
    _, flagged, cost = Sweep(gains, evidence.weights).costs(if_flagged, prices[:, policy.default])
    # Denser near 0, where the choice lies for a rare class.
    kept = np.unique(np.searchsorted(flagged, np.linspace(0, 1, 2 * _POINTS) ** 3 * flagged[-1]))
    return flagged[kept], cost[kept]


def class_curves(evidence: Evidence, assessment: Assessment) -> list[ClassCurves]:
    """Curves for the largest classes other than the default one."""
    labels, default = assessment.labels, assessment.usual
    totals = np.bincount(evidence.codes, evidence.weights, len(labels))
    codes = [int(k) for k in np.argsort(-totals, kind="stable") if k != default and totals[k]]
    return [_curves(evidence, code, labels[code]) for code in codes[:_MOST_CLASSES]]


def _curves(evidence: Evidence, code: int, label: Any) -> ClassCurves:
    truth, proba, weights = (
        evidence.codes == code,
        evidence.probabilities[:, code],
        evidence.weights,
    )
    precision, recall, _ = precision_recall_curve(truth, proba, sample_weight=weights)
    # The highest cut that reaches each step of recall.
    steps = np.linspace(1, 1 / _POINTS, _POINTS)
    kept = np.unique(np.searchsorted(-recall, -steps, side="right") - 1)
    average = float(average_precision_score(truth, proba, sample_weight=weights))
    return ClassCurves(
        code, label, recall[kept], precision[kept], average, *_calibration(truth, proba, weights)
    )


def _calibration(truth: NDArray[np.bool_], proba: Floats, weights: Floats) -> tuple[Floats, Floats]:
    # Bins of equal size would put every likely row of a rare class into the last one.
    mass = weights * (proba + proba.mean() / 4 + 1e-12)
    edges = np.quantile(proba, np.arange(1, _BINS) / _BINS, weights=mass, method="inverted_cdf")
    bins = np.unique(np.searchsorted(edges, proba), return_inverse=True)[1]
    rows = np.bincount(bins, weights)
    return np.bincount(bins, weights * proba) / rows, np.bincount(bins, weights * truth) / rows
