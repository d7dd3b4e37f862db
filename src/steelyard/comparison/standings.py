"""The table that a comparison gives: each method's figures on the same held-out rows."""

from dataclasses import asdict, dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

from steelyard._support.formatting import plain_number
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.pricing import Pricing
from steelyard.evaluation.rows import LabelledRows
from steelyard.numerics.arrays import Flags, Floats

_CALIBRATION_BINS = 10
_SHORT = partial(plain_number, digits=4)


@dataclass(frozen=True)
class MethodResult:
    """One row of a comparison. The figures are None where `status` is not `ok`.

    Attributes
    ----------
    status : `ok`, or a sentence that starts with `failed:` or `skipped:`.
    seconds : fitting and deciding, summed over the folds.
    difference, difference_interval : the cost per row above the cheapest method's, on the same
        rows, and its 95% interval.
    tied : whether that interval includes 0. The cheapest method is tied with itself.
    recall, precision, average_precision : of the positive class; with many classes, the mean over
        all but the default one.
    calibration_error : the mean distance of probability from frequency in ten equal bins, for
        the same classes. None for a method without probabilities.
    """

    name: str
    family: str
    status: str
    seconds: float
    cost_per_row: float | None = None
    savings: float | None = None
    difference: float | None = None
    difference_interval: tuple[float, float] | None = None
    tied: bool | None = None
    recall: float | None = None
    precision: float | None = None
    g_mean: float | None = None
    average_precision: float | None = None
    calibration_error: float | None = None


@dataclass(frozen=True, eq=False)
class Comparison:
    """Methods from the cheapest down; those that failed or were skipped come last.

    Attributes
    ----------
    best : the cheapest method's assessment, which also names the baseline and its cost. Being the
        best of many, it flatters; `AutoCostClassifier.promise_` is the figure to quote.
    validation : `kind` (stratified, grouped or forward), `folds`, and `copies` held out together.
    without, returning : as `without_` and `returning_` of `AutoCostClassifier`, from one quick fit
        of the whole table. The methods themselves are judged on new ids.
    source, class_counts, notes, pricing : what the command knows of the table that it read.
    """

    methods: tuple[MethodResult, ...]
    best: Assessment
    validation: dict[str, Any]
    warnings: list[str]
    without: dict[str, Assessment] = field(default_factory=dict)
    returning: Assessment | None = None
    source: str = ""
    class_counts: dict[Any, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    pricing: Pricing | None = None

    @property
    def tied(self) -> list[str]:
        """The methods that these rows cannot tell from the cheapest, which comes first."""
        return [method.name for method in self.methods if method.tied]

    def to_frame(self) -> pd.DataFrame:
        return pd.DataFrame(map(asdict, self.methods))

    def __repr__(self) -> str:
        table = self.to_frame().drop(columns="difference_interval")
        return str(table.to_string(index=False, float_format=_SHORT, max_colwidth=60))

    def _repr_html_(self) -> str:
        return str(self.to_frame().to_html(index=False, float_format=_SHORT))


def method_figures(
    assessment: Assessment, rows: LabelledRows, has_probabilities: bool
) -> dict[str, Any]:
    """Fields of a `MethodResult`. If the method has no probabilities, the rows hold its scores."""
    figures = {"cost_per_row": assessment.cost_per_row, "savings": assessment.savings}
    counts, scores, weights = assessment.counts, rows.probabilities, rows.weights
    actual, decided, right = counts.sum(axis=1), counts.sum(axis=0), np.diag(counts)
    present = np.flatnonzero(actual)
    if not (flags := [code for code in present if code != assessment.default]):
        return figures
    by_class: dict[str, Any] = {
        "recall": right[flags] / actual[flags],
        "precision": right[flags] / np.maximum(decided[flags], 1e-300),
        "average_precision": [
            average_precision_score(rows.codes == k, scores[:, k], sample_weight=weights)
            for k in flags
        ],
    }
    if has_probabilities:
        errors = [_calibration_error(scores[:, k], rows.codes == k, weights) for k in flags]
        by_class["calibration_error"] = errors
    figures["g_mean"] = float(np.prod((right[present] / actual[present]) ** (1 / len(present))))
    return figures | {name: float(np.mean(values)) for name, values in by_class.items()}


def _calibration_error(proba: Floats, happened: Flags, weights: Floats) -> float:
    edges = np.quantile(proba, np.linspace(0, 1, _CALIBRATION_BINS + 1)[1:-1])
    errors = np.bincount(np.searchsorted(edges, proba), weights * (proba - happened))
    return float(np.abs(errors).sum() / weights.sum())
