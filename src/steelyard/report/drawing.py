"""Each chart, drawn on a Matplotlib axes from figures that are already computed."""

from __future__ import annotations

import io
import re
import threading
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar, copy_context
from typing import TYPE_CHECKING, Any

import numpy as np
from markupsafe import Markup, escape

from steelyard._support.formatting import grouped_number
from steelyard.auto.partial_dependence import PartialDependence
from steelyard.comparison.standings import MethodResult
from steelyard.decisions.assessment import Assessment
from steelyard.evaluation.discrimination import ClassCurves
from steelyard.evaluation.scenarios import Scenario
from steelyard.report.figures import amount, count, share, short

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Told apart with the common kinds of colour blindness too.
COLOURS = ("#1f5f8b", "#d9730d", "#2a9d78", "#a4508b", "#6fb1d8", "#8c6d1f")
GREY, INK = "#7b8794", "#1c2733"
#: Gives what is drawn in place of a name, for a chart whose text something else will set.
stand_ins: ContextVar[Callable[[str], str] | None] = ContextVar("stand_ins", default=None)
# Text stays text, so that the browser's fonts show any script; the salt makes pages repeatable.
_CHART_STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "steelyard",
    "axes.edgecolor": GREY,
    "axes.labelcolor": INK,
    "xtick.color": "#566372",
    "ytick.color": "#566372",
}
# Matplotlib's style is shared by all threads. Taken in turn, each leaves it as it found it.
_one_chart_at_a_time = threading.Lock()


def as_svg(
    draw: Callable[..., None], *data: Any, width: float = 4.7, height: float = 3.2
) -> Markup:
    from matplotlib import font_manager, style
    from matplotlib.figure import Figure

    names: dict[str, str] = {}

    def stand_in(name: str) -> str:
        """A browser has letters that Matplotlib's font lacks, so as wide a blank is laid out."""
        font = font_manager.get_font(font_manager.findfont("DejaVu Sans"))
        if all(font.get_char_index(ord(letter)) for letter in name):
            return name
        return names.setdefault(name, str(len(names)) + "\N{EM SPACE}" * len(name))

    with _one_chart_at_a_time, style.context(["default", _CHART_STYLE]):
        figure, context = Figure(figsize=(width, height), layout="constrained"), copy_context()
        context.run(stand_ins.set, stand_in)
        context.run(draw, figure.subplots(), *data)
        text = io.StringIO()
        unsigned = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", transparent=True, metadata=unsigned)
    # Inside HTML the prologue and namespaces are not needed, and group ids would repeat.
    svg = text.getvalue()
    svg = re.sub(r'(?<=<g) id="\w[\w.]*"| xmlns(:\w+)?="http[^"]*"', "", svg[svg.index("<svg") :])
    written = {blank: str(escape(name)) for name, blank in names.items()}
    return Markup(re.sub("\\d+\N{EM SPACE}+", lambda found: written.get(found[0], found[0]), svg))


def text(name: object) -> str:
    """A user's name that Matplotlib will not read as mathematics."""
    stand_in = stand_ins.get() or str
    return stand_in(short(name)).replace("$", r"\$")


def label_axes(ax: Axes, x: str, y: str) -> None:
    ax.set_xlabel(x)
    ax.set_ylabel(y)
    ax.spines[["top", "right"]].set_visible(False)


def legend(ax: Axes, handles: Sequence[Any], names: Sequence[str], **layout: Any) -> None:
    # Names are passed outright, since Matplotlib hides a label that starts with an underscore.
    ax.legend(handles, names, edgecolor="none", framealpha=0.85, fontsize="small", **layout)


def cost_curve(ax: Axes, shares: np.ndarray, costs: np.ndarray, chosen: Assessment) -> None:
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
    ax.xaxis.set_major_formatter(_percent)
    ax.yaxis.set_major_formatter(_money)
    label_axes(ax, "Share of rows flagged", "Cost per row")
    names = ["Largest savings first", "No model", f"Chosen: {share(chosen.flagged_share)}"]
    legend(ax, [line, baseline, point], names)


def precision_recall(ax: Axes, curves: Sequence[ClassCurves], chosen: Assessment) -> None:
    lines = []
    for curve, colour in zip(curves, COLOURS, strict=False):
        lines += ax.plot(curve.recall, curve.precision, color=colour, linewidth=1.8)
        actual, decided = chosen.counts[curve.code], chosen.counts[:, chosen.fitting[curve.code]]
        if decided.sum():
            right = chosen.right[curve.code]
            point = right / actual.sum(), right / decided.sum()
            ax.plot(*point, "o", color=colour, ms=8, markeredgecolor="white", clip_on=False)
    _percent_axes(ax, 1.0)
    label_axes(ax, "Recall: share of the class found", "Precision: share that is right")
    legend(ax, lines, [f"{text(c.label)} (average {c.average_precision:.0%})" for c in curves])


def calibration(ax: Axes, curves: Sequence[ClassCurves]) -> None:
    end = max((max(c.predicted.max(), c.observed.max()) for c in curves), default=1.0)
    lines = ax.plot([0, 1], [0, 1], color=GREY, linestyle="--", linewidth=1.2)
    for curve, colour in zip(curves, COLOURS, strict=False):
        lines += ax.plot(curve.predicted, curve.observed, "o-", color=colour, ms=4, linewidth=1.5)
    _percent_axes(ax, min(1.0, 1.1 * end) or 1.0)
    label_axes(ax, "Predicted probability", "Observed share")
    legend(ax, lines, ["Perfect", *(text(curve.label) for curve in curves)])


def what_if(ax: Axes, by_factor: Mapping[float, Scenario]) -> None:
    factors, cases = list(by_factor), by_factor.values()
    lines = [
        *ax.plot(factors, [x.assessment.cost_per_row for x in cases], "o-", color=COLOURS[0]),
        *ax.plot(factors, [x.unchanged_cost for x in cases], color=COLOURS[1], zorder=1),
        *ax.plot(factors, [x.assessment.baseline_cost_per_row for x in cases], "--", color=GREY),
    ]
    ax.set_xscale("log")
    ax.set_xticks(factors, [f"{factor:g}×" for factor in factors])
    ax.minorticks_off()
    ax.yaxis.set_major_formatter(_money)
    label_axes(ax, "True cost of a miss, against the stated one", "Cost per row")
    legend(ax, lines, ["Decided for the true cost", "Decided for the stated cost", "No model"])


def comparison(ax: Axes, methods: Sequence[MethodResult]) -> None:
    scored = [method for method in methods if method.difference_interval is not None]
    for place, method in enumerate(scored):
        colour = COLOURS[2] if method.tied else GREY
        ax.plot(np.array(method.difference_interval), [place, place], color=colour, linewidth=2)
        ax.plot(method.difference or 0.0, place, "o", color=colour, ms=5)
    ax.axvline(0, color=INK, linewidth=0.8)
    ax.set_yticks(range(len(scored)), [text(method.name) for method in scored])
    ax.set_ylim(len(scored) - 0.4, -0.6)
    ax.grid(axis="y", color="#eef1f4")
    ax.xaxis.set_major_formatter(_money)
    label_axes(ax, "Cost per row above the cheapest", "")


def confusion(ax: Axes, assessment: Assessment, in_cost: bool) -> None:
    figures, shades = confusion_cells(assessment, in_cost)
    ax.imshow(shades, cmap="Oranges" if in_cost else "Blues", vmin=0, vmax=1)
    for (row, column), shade in np.ndenumerate(shades):
        ink = "white" if shade > 0.6 else INK
        ax.text(column, row, figures[row][column], ha="center", va="center", color=ink)
    ax.set_xticks(range(len(assessment.decisions)), [text(x) for x in assessment.decisions])
    ax.set_yticks(range(len(assessment.labels)), [text(x) for x in assessment.labels])
    ax.set(xlabel="Decided", ylabel="Actual", title="Total cost" if in_cost else "Rows")


def confusion_cells(assessment: Assessment, in_cost: bool) -> tuple[list[list[str]], np.ndarray]:
    """Each cell's figure, and its shade: its part in the cost, or in its actual class's rows."""
    if in_cost:
        largest = np.abs(assessment.costs).max() or 1
        like = max(largest, 1000) if np.allclose(assessment.costs % 1, 0) else largest
        figures = [[amount(x, like) if x else "0" for x in row] for row in assessment.costs]
        return figures, np.abs(assessment.costs) / largest
    totals = np.maximum(assessment.counts.sum(axis=1, keepdims=True), 1e-12)
    return [[count(x) for x in row] for row in assessment.counts], assessment.counts / totals


def bars(ax: Axes, shares: Mapping[str, float], what: str) -> None:
    ax.barh(range(len(shares)), list(shares.values()), color=COLOURS[0])
    ax.set_yticks(range(len(shares)), [text(name) for name in shares])
    ax.invert_yaxis()
    ax.xaxis.set_major_formatter(_percent)
    label_axes(ax, what, "")


def by_period(ax: Axes, names: Sequence[str], totals: Mapping[str, Sequence[float]]) -> None:
    """`totals` has the baseline first and the model last."""
    colours = [GREY, *COLOURS[1 : len(totals) - 1], COLOURS[0]]
    lines = [
        ax.plot(costs, "--" if colour == GREY else ".-", color=colour, linewidth=1.6)[0]
        for costs, colour in zip(totals.values(), colours, strict=True)
    ]
    _some_ticks(ax, names)
    low, high = ax.get_ylim()
    ax.set_ylim(min(0, low), high + 0.2 * (high - min(0, low)))
    ax.yaxis.set_major_formatter(_money)
    label_axes(ax, "", "Total cost")
    legend(ax, lines, list(totals), ncols=2, loc="upper left")


def workload(ax: Axes, days: np.ndarray, loads: Mapping[str, np.ndarray]) -> None:
    places = (days - days[0]).astype(int)
    edges, below, areas = np.c_[places - 0.5, places + 0.5].ravel(), np.zeros(len(days)), []
    for rows, colour in zip(loads.values(), COLOURS, strict=False):
        # A step of no height after each day leaves days without rows empty.
        top, bottom = (np.c_[x, 0 * x].ravel()[:-1] for x in (below + rows, below))
        areas.append(ax.stairs(top, edges, baseline=bottom, fill=True, color=colour))
        below = below + rows
    ticks = np.unique(np.linspace(0, places[-1], 4).round().astype(int))
    ax.set_xticks(ticks, [str(days[0] + at) for at in ticks], fontsize="small")
    ax.set_ylim(0, 1.25 * max(below.max(), 1))
    ax.locator_params(axis="y", integer=True)
    ax.yaxis.set_major_formatter(_money)
    label_axes(ax, "", "Rows a day")
    legend(ax, areas, list(map(text, loads)), ncols=3, loc="upper left")


def effect(
    ax: Axes, effect: PartialDependence, levels: Sequence[str], span: tuple[float, float]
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
        ax.xaxis.set_major_formatter(_money)
    base = 10 if np.ptp(span) > 5 else 2
    powers = np.arange(np.ceil(span[0] / np.log(base)), span[1] / np.log(base))
    ticks = float(base) ** powers[powers % (1 + len(powers) // 6) == 0]
    (ax.xaxis if levels else ax.yaxis).set_ticks(ticks, [f"{grouped_number(x)}×" for x in ticks])
    ax.minorticks_off()
    label_axes(ax, "", "")


def _some_ticks(ax: Axes, names: Sequence[str]) -> None:
    ticks = range(0, len(names), -(-len(names) // (4 if len(names[0]) <= 10 else 3)))
    ax.set_xticks(ticks, [text(names[at]) for at in ticks], fontsize="small")


def _money(value: float, _: object) -> str:
    return grouped_number(round(value, 10))


def _percent_axes(ax: Axes, end: float) -> None:
    ax.set(xlim=(0, 1.02 * end), ylim=(0, 1.02 * end))
    ax.xaxis.set_major_formatter(_percent)
    ax.yaxis.set_major_formatter(_percent)


def _percent(value: float, _: object) -> str:
    return f"{100 * value:.6g}%"
