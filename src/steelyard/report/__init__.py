"""A model, an evaluation or a comparison as text, data, a page or charts."""

from typing import TYPE_CHECKING

from steelyard._support.lazy import on_first_use

if TYPE_CHECKING:
    from steelyard.jobs.evaluate import evaluate
    from steelyard.report.data import as_dict
    from steelyard.report.page import show_report, write_report
    from steelyard.report.plots import (
        plot_calibration,
        plot_comparison,
        plot_confusion,
        plot_cost_curve,
        plot_decision_boundary,
        plot_importances,
        plot_members,
        plot_precision_recall,
        plot_what_if,
    )
    from steelyard.report.text import as_text

__all__ = [
    "as_dict",
    "as_text",
    "evaluate",
    "plot_calibration",
    "plot_comparison",
    "plot_confusion",
    "plot_cost_curve",
    "plot_decision_boundary",
    "plot_importances",
    "plot_members",
    "plot_precision_recall",
    "plot_what_if",
    "show_report",
    "write_report",
]

_HOMES = {name: "plots" for name in __all__ if name.startswith("plot_")} | {
    "as_dict": "data",
    "as_text": "text",
    "evaluate": ".jobs.evaluate",
    "show_report": "page",
    "write_report": "page",
}
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
