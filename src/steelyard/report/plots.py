"""The report's charts as functions. Each draws on `ax`, or on a new axes, and returns it.

`result` is a fitted `AutoCostClassifier`, for its held-out rows, or what `evaluate` returns.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steelyard._support.frames import as_table, column_names, has_names
from steelyard.comparison.standings import Comparison
from steelyard.errors import InputError, held_warnings
from steelyard.estimator.inputs import as_labels
from steelyard.evaluation.discrimination import class_curves
from steelyard.evaluation.scenarios import WhatIf
from steelyard.report import drawing
from steelyard.report.summary import as_evaluation, leading_columns
from steelyard.values.series import number_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def plot_confusion(result: Any, ax: Axes | None = None, *, in_cost: bool = False) -> Axes:
    """The confusion matrix.

    Parameters
    ----------
    result : a fitted `AutoCostClassifier`, or what `evaluate` returns.
    ax : Axes, optional
        Where to draw; by default a new figure. It is returned.
    in_cost : bool, default=False
        Show total costs in place of rows.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> ax = plot_confusion(model)
    """
    assessment = as_evaluation(result)
    drawing.confusion(ax := _axes(ax), assessment, in_cost)
    return ax


def plot_cost_curve(result: Any, ax: Axes | None = None) -> Axes:
    """The cost per row against the share flagged, with the baseline and the chosen point.

    Parameters
    ----------
    result, ax : as in `plot_confusion`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> ax = plot_cost_curve(model)
    """
    found = _with_rows(result)
    drawing.cost_curve(ax := _axes(ax), *found.cost_by_share(), found.assessment)
    return ax


def plot_what_if(result: Any, ax: Axes | None = None) -> Axes:
    """The cost per row if a miss really costs from a fifth to five times what was stated.

    Parameters
    ----------
    result, ax : as in `plot_confusion`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> ax = plot_what_if(model)
    """
    cases = _with_rows(result).by_miss_cost()
    drawing.what_if(ax := _axes(ax), cases)
    return ax


def plot_precision_recall(result: Any, ax: Axes | None = None) -> Axes:
    """Precision by recall for the six largest flagged classes, with a dot at the decisions.

    Parameters
    ----------
    result, ax : as in `plot_confusion`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> ax = plot_precision_recall(model)
    """
    found = _with_rows(result)
    by_class = class_curves(found.rows, found.assessment)
    drawing.precision_recall(ax := _axes(ax), by_class, found.assessment)
    return ax


def plot_calibration(result: Any, ax: Axes | None = None) -> Axes:
    """The observed share against the predicted probability, for the same classes.

    Parameters
    ----------
    result, ax : as in `plot_confusion`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> ax = plot_calibration(model)
    """
    found = _with_rows(result)
    drawing.calibration(ax := _axes(ax), class_curves(found.rows, found.assessment))
    return ax


def plot_importances(result: Any, ax: Axes | None = None) -> Axes:
    """The twelve columns that matter most.

    Parameters
    ----------
    result, ax : as in `plot_confusion`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> ax = plot_importances(model)
    """
    shares = leading_columns(as_evaluation(result).model)
    drawing.bars(ax := _axes(ax), shares, "Share of the change when shuffled")
    return ax


def plot_members(result: Any, ax: Axes | None = None) -> Axes:
    """The members of the blend and their weights.

    Parameters
    ----------
    result, ax : as in `plot_confusion`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> ax = plot_members(model)
    """
    weights = as_evaluation(result).model.member_weights_
    drawing.bars(ax := _axes(ax), weights, "Weight in the blend")
    return ax


def plot_comparison(comparison: Comparison, ax: Axes | None = None) -> Axes:
    """Each method's cost above the cheapest, with its 95% interval.

    Parameters
    ----------
    comparison : what `compare` returns.
    ax : as in `plot_confusion`.

    Examples
    --------
    >>> from steelyard import compare
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot_comparison(compare(X, y == 2, methods=["logistic", "lda"]))
    """
    drawing.comparison(ax := _axes(ax), comparison.methods)
    return ax


def plot_decision_boundary(
    model: Any, X: Any, y: Any = None, ax: Axes | None = None, *, resolution: int = 200
) -> Axes:
    """What a classifier decides across the plane of its two numeric features.

    Under a capacity, the boundary is at the model's `gain_cut_`.

    Parameters
    ----------
    model : any fitted classifier
    X : rows that set the range.
    y : labels, optional
        If given, the rows are drawn in their colours.
    ax : as in `plot_confusion`.
    resolution : int, default=200
        Points along each axis.

    Examples
    --------
    >>> from steelyard.linear import FisherLDA
    >>> from sklearn.datasets import load_iris
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot_decision_boundary(FisherLDA().fit(X[:, :2], y), X[:, :2], y)
    """
    X = as_table(X)
    if X.shape[1] != 2:
        raise InputError(
            f"A decision boundary needs exactly two features, but X has {X.shape[1]}. Fit a model "
            "on the two that you want to see."
        )
    names, values = column_names(X), [number_column(X, 0), number_column(X, 1)]
    mesh = np.meshgrid(*(_span(column, resolution) for column in values))
    points = np.column_stack([axis.ravel() for axis in mesh])
    decided = _decisions(model, pd.DataFrame(points, columns=names) if has_names(X) else points)
    actual = np.empty(0, decided.dtype) if y is None else as_labels(y)
    # The commonest class is drawn first, so that it hides no rare row.
    labels = list(dict.fromkeys([*pd.Series(actual).value_counts().index, *pd.unique(decided)]))

    ax = _axes(ax)
    handles = []
    for code, label in enumerate(labels):
        colour = drawing.COLOURS[code % len(drawing.COLOURS)]
        region = (decided == label).reshape(mesh[0].shape).astype(float)
        ax.contourf(*mesh, region, levels=[0.5, 1.5], colors=[colour], alpha=0.18)
        rows = np.flatnonzero(actual == label)
        own = values[0][rows], values[1][rows]
        handles.append(ax.scatter(*own, s=16, color=colour, edgecolor="white", linewidth=0.4))
    drawing.label_axes(ax, *map(drawing.text, names))
    drawing.legend(ax, handles, [drawing.text(label) for label in labels])
    return ax


def _span(values: np.ndarray, resolution: int) -> np.ndarray:
    known = values[np.isfinite(values)]
    margin = 0.06 * np.ptp(known) or 1.0
    return np.linspace(known.min() - margin, known.max() + margin, resolution)


def _decisions(model: Any, points: Any) -> np.ndarray:
    # A grid is no sample of the population, so neither drift nor a share of it means anything.
    with held_warnings():
        if getattr(model, "gain_cut_", None) is not None:
            return model.decisions(points, min_gain=model.gain_cut_).decision
        return np.asarray(model.predict(points))


def _with_rows(result: Any) -> WhatIf:
    evaluation = as_evaluation(result)
    if not evaluation.is_measured:
        raise InputError("The labels follow the decisions, so there is nothing to draw this from.")
    if evaluation.sample is None:
        raise InputError(
            "A loaded model has no held-out rows to draw this from. Pass "
            "steelyard.report.evaluate(model, X, y) in its place."
        )
    return WhatIf(evaluation.sample, evaluation.policy, evaluation)


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        import matplotlib.pyplot as plt

        ax = plt.subplots(layout="constrained")[1]
    return ax
