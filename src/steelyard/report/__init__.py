"""A model, an evaluation or a comparison as text, data, a page or charts."""

from steelyard.report.data import as_dict
from steelyard.report.evaluation import evaluate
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
