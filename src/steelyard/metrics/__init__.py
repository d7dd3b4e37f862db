"""How good decisions are: in cost, and by class."""

from steelyard.decisions.curves import CostCurve
from steelyard.metrics.averaged import (
    geometric_mean_score,
    macro_averaged_mean_absolute_error,
    make_index_balanced_accuracy,
    sensitivity_score,
    sensitivity_specificity_support,
    specificity_score,
)
from steelyard.metrics.by_class import classification_report_imbalanced
from steelyard.metrics.pairwise import ValueDifferenceMetric
from steelyard.metrics.priced import average_cost, cost_curve, cost_scorer, savings
from steelyard.metrics.rates import g_mean, sensitivity, specificity

__all__ = [
    "CostCurve",
    "ValueDifferenceMetric",
    "average_cost",
    "classification_report_imbalanced",
    "cost_curve",
    "cost_scorer",
    "g_mean",
    "geometric_mean_score",
    "macro_averaged_mean_absolute_error",
    "make_index_balanced_accuracy",
    "savings",
    "sensitivity",
    "sensitivity_score",
    "sensitivity_specificity_support",
    "specificity",
    "specificity_score",
]
