"""The report's charts. Each `plot_` draws on `ax`, or on a new axes, and returns it.

`result` is a fitted `AutoCostClassifier`, for its held-out rows, or what `evaluate` returns.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from steelyard._support.formatting import grouped_number, percent
from steelyard._support.frames import as_table, column_names, has_names
from steelyard.auto.partial_dependence import PartialDependence
from steelyard.comparison.standings import Comparison
from steelyard.errors import InputError, held_warnings
from steelyard.estimator.inputs import as_labels
from steelyard.evaluation.discrimination import (
    calibration_curve,
    largest_classes,
    precision_by_recall,
)
from steelyard.evaluation.scenarios import FACTORS, WhatIf
from steelyard.report.figures import share, short
from steelyard.report.summary import as_evaluation
from steelyard.report.svg import GREY, INK, text
from steelyard.report.tables import confusion_cells, leading_columns
from steelyard.values.series import number_column

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Told apart with the common kinds of colour blindness too.
COLOURS = ("#1f5f8b", "#d9730d", "#2a9d78", "#a4508b", "#6fb1d8", "#8c6d1f")
#: Writes a tick, given its value and position.
_Spell = Callable[[float, object], str] | None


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
    assessment, ax = as_evaluation(result), _axes(ax)
    figures, shades = confusion_cells(assessment, in_cost)
    ax.imshow(shades, cmap="Oranges" if in_cost else "Blues", vmin=0, vmax=1)
    for (row, column), shade in np.ndenumerate(shades):
        ink = "white" if shade > 0.6 else INK
        ax.text(column, row, figures[row][column], ha="center", va="center", color=ink)
    ax.set_xticks(range(len(assessment.decisions)), [text(x) for x in assessment.decisions])
    ax.set_yticks(range(len(assessment.labels)), [text(x) for x in assessment.labels])
    ax.set(xlabel="Decided", ylabel="Actual", title="Total cost" if in_cost else "Rows")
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
    found, ax = _with_rows(result), _axes(ax)
    chosen, (shares, costs) = found.assessment, found.cost_by_share()
    widest = max(chosen.flagged_share, shares[costs.argmin()])
    end = min(1.0, max(4 * widest, 0.02))
    shown = slice(np.searchsorted(shares, end) + 1)
    (line,) = ax.plot(shares[shown], costs[shown], color=COLOURS[0], linewidth=2)
    baseline = ax.axhline(chosen.baseline_cost_per_row, color=GREY, linestyle="--", linewidth=1.2)
    (point,) = ax.plot(chosen.flagged_share, chosen.cost_per_row, "o", color=COLOURS[1], ms=8)
    point.set_clip_on(False)
    ax.set_xlim(0, end)
    # Flagging nothing can cost a hundred times the baseline, which would flatten the saving.
    marks = costs[shown].min(), chosen.cost_per_row, chosen.baseline_cost_per_row
    room = 2 * max(np.ptp(marks), 0.25 * abs(chosen.baseline_cost_per_row))
    if room and costs[shown].max() > max(marks) + 2 * room:
        ax.set_ylim(min(marks) - room / 10, max(marks) + room)
    _label_axes(ax, "Share of rows flagged", "Cost per row", _percent, _number)
    names = ["Largest savings first", "No model", f"Chosen: {share(chosen.flagged_share)}"]
    _legend(ax, [line, baseline, point], names)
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
    found, ax = _with_rows(result), _axes(ax)
    cases = found.scenarios([(miss, 1) for miss in FACTORS], found.policy.limits).values()
    lines = [
        *ax.plot(FACTORS, [x.assessment.cost_per_row for x in cases], "o-", color=COLOURS[0]),
        *ax.plot(FACTORS, [x.unchanged_cost for x in cases], color=COLOURS[1], zorder=1),
        *ax.plot(FACTORS, [x.assessment.baseline_cost_per_row for x in cases], "--", color=GREY),
    ]
    ax.set_xscale("log")
    ax.set_xticks(FACTORS, [f"{factor:g}×" for factor in FACTORS])
    ax.minorticks_off()
    _label_axes(ax, "True cost of a miss, against the stated one", "Cost per row", spell_y=_number)
    _legend(ax, lines, ["Decided for the true cost", "Decided for the stated cost", "No model"])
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
    found, ax = _with_rows(result), _axes(ax)
    chosen, lines, names = found.assessment, [], []
    for code, colour in zip(largest_classes(found.rows, chosen.usual), COLOURS, strict=False):
        recall, precision, average = precision_by_recall(found.rows, code)
        lines += ax.plot(recall, precision, color=colour, linewidth=1.8)
        names.append(f"{text(chosen.labels[code])} (average {average:.0%})")
        if decided := chosen.counts[:, chosen.fitting[code]].sum():
            point = chosen.right[code] / chosen.counts[code].sum(), chosen.right[code] / decided
            ax.plot(*point, "o", color=colour, ms=8, markeredgecolor="white", clip_on=False)
    _share_axes(ax, "Recall: share of the class found", "Precision: share that is right", 1.0)
    _legend(ax, lines, names)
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
    found, ax = _with_rows(result), _axes(ax)
    codes = largest_classes(found.rows, found.assessment.usual)
    curves = [calibration_curve(found.rows, code) for code in codes]
    lines = ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1.2)
    for curve, colour in zip(curves, COLOURS, strict=False):
        lines += ax.plot(*curve, "o-", color=colour, ms=4, linewidth=1.5)
    end = min(1.0, 1.1 * max(map(np.max, curves), default=1.0)) or 1.0
    _share_axes(ax, "Predicted probability", "Observed share", end)
    _legend(ax, lines, ["Perfect", *(text(found.assessment.labels[code]) for code in codes)])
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
    return _bars(shares, "Share of the change when shuffled", _axes(ax))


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
    return _bars(as_evaluation(result).model.member_weights_, "Weight in the blend", _axes(ax))


def _bars(shares: Mapping[str, float], what: str, ax: Axes) -> Axes:
    ax.barh(range(len(shares)), list(shares.values()), color=COLOURS[0])
    ax.set_yticks(range(len(shares)), [text(name) for name in shares])
    ax.invert_yaxis()
    _label_axes(ax, what, "", _percent)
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
    ax = _axes(ax)
    scored = [method for method in comparison.methods if method.difference_interval is not None]
    for place, method in enumerate(scored):
        colour = COLOURS[2] if method.tied else GREY
        ax.plot(np.array(method.difference_interval), [place, place], color=colour, linewidth=2)
        ax.plot(method.difference or 0.0, place, "o", color=colour, ms=5)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(range(len(scored)), [text(method.name) for method in scored])
    ax.set_ylim(len(scored) - 0.4, -0.6)
    ax.grid(axis="y", color="#eef1f4")
    _label_axes(ax, "Cost per row above the cheapest", "", _number)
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
        colour = COLOURS[code % len(COLOURS)]
        region = (decided == label).reshape(mesh[0].shape).astype(float)
        ax.contourf(*mesh, region, levels=[0.5, 1.5], colors=[colour], alpha=0.18)
        rows = np.flatnonzero(actual == label)
        own = values[0][rows], values[1][rows]
        handles.append(ax.scatter(*own, s=16, color=colour, edgecolor="white", linewidth=0.4))
    _label_axes(ax, text(names[0]), text(names[1]))
    _legend(ax, handles, [text(label) for label in labels])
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


def draw_periods(names: Sequence[str], totals: Mapping[str, Sequence[float]], ax: Axes) -> None:
    """`totals` has the baseline first and the model last."""
    colours = [GREY, *COLOURS[1 : len(totals) - 1], COLOURS[0]]
    lines = [
        ax.plot(costs, "--" if colour == GREY else ".-", color=colour, linewidth=1.6)[0]
        for costs, colour in zip(totals.values(), colours, strict=True)
    ]
    ticks = range(0, len(names), math.ceil(len(names) / (4 if len(names[0]) <= 10 else 3)))
    ax.set_xticks(ticks, [text(names[at]) for at in ticks], fontsize="small")
    low, high = ax.get_ylim()
    ax.set_ylim(min(0, low), high + 0.2 * (high - min(0, low)))
    _label_axes(ax, "", "Total cost", spell_y=_number)
    _legend(ax, lines, list(totals), ncols=2, loc="upper left")


def draw_workload(loads: pd.DataFrame, ax: Axes) -> None:
    days = np.array(loads.index, "M8[D]")
    places = (days - days[0]).astype(int)
    edges, below, areas = np.c_[places - 0.5, places + 0.5].ravel(), np.zeros(len(days)), []
    for rows, colour in zip(loads.to_numpy().T, COLOURS, strict=False):
        # A step of no height after each day leaves days without rows empty.
        top, bottom = (np.c_[x, 0 * x].ravel()[:-1] for x in (below + rows, below))
        areas.append(ax.stairs(top, edges, baseline=bottom, fill=True, color=colour))
        below = below + rows
    ticks = np.unique(np.linspace(0, places[-1], 4).round().astype(int))
    ax.set_xticks(ticks, [str(days[0] + at) for at in ticks], fontsize="small")
    ax.set_ylim(0, 1.25 * max(below.max(), 1))
    ax.locator_params(axis="y", integer=True)
    _label_axes(ax, "", "Rows a day", spell_y=_number)
    _legend(ax, areas, list(map(text, loads)), ncols=3, loc="upper left")


def draw_effect(
    effect: PartialDependence, levels: Sequence[str], span: tuple[float, float], ax: Axes
) -> None:
    """`span` is of the changes that any of the curves shows, so that they can be compared."""
    odds, values = np.exp(effect.changes), effect.values
    if levels:
        order = np.argsort(odds)
        ax.hlines(range(len(odds)), 1, odds[order], color=COLOURS[0])
        ax.plot(odds[order], range(len(odds)), "o", color=COLOURS[0], ms=5)
        ax.set_yticks(range(len(odds)), [text(short(levels[int(x)], 16)) for x in values[order]])
        ax.set_ylim(-0.6, len(odds) - 0.4)
        ax.axvline(1, color=GREY, linestyle="--", linewidth=1)
        ax.set(xscale="log", xlim=np.exp(span))
    else:
        ax.plot(values, odds, ".-", color=COLOURS[0], linewidth=1.8)
        ax.axhline(1, color=GREY, linestyle="--", linewidth=1)
        ax.set(yscale="log", ylim=np.exp(span))
        ax.locator_params(axis="x", nbins=4)
    base = 10 if np.ptp(span) > 5 else 2
    powers = np.arange(np.ceil(span[0] / np.log(base)), span[1] / np.log(base))
    ticks = float(base) ** powers[powers % (1 + len(powers) // 6) == 0]
    (ax.xaxis if levels else ax.yaxis).set_ticks(ticks, [f"{grouped_number(x)}×" for x in ticks])
    ax.minorticks_off()
    _label_axes(ax, "", "", None if levels else _number)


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


def _label_axes(ax: Axes, x: str, y: str, spell_x: _Spell = None, spell_y: _Spell = None) -> None:
    ax.set(xlabel=x, ylabel=y)
    ax.spines[["top", "right"]].set_visible(False)
    if spell_x:
        ax.xaxis.set_major_formatter(spell_x)
    if spell_y:
        ax.yaxis.set_major_formatter(spell_y)


def _share_axes(ax: Axes, x: str, y: str, end: float) -> None:
    ax.set(xlim=(0, 1.02 * end), ylim=(0, 1.02 * end))
    _label_axes(ax, x, y, _percent, _percent)


def _legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **layout: Any) -> None:
    # Names are passed outright, since Matplotlib hides a label that starts with an underscore.
    ax.legend(handles, names, edgecolor="none", framealpha=0.85, fontsize="small", **layout)


def _number(value: float, _: object) -> str:
    return grouped_number(round(value, 10))


def _percent(value: float, _: object) -> str:
    return percent(value)
