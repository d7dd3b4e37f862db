"""Costs for any classifier: change its data, its decision or its labels."""

from steelyard.meta.least_cost import LeastCostClassifier
from steelyard.meta.metacost import MetaCostClassifier
from steelyard.meta.resampled import ResampledClassifier
from steelyard.meta.threshold import ThresholdClassifier
from steelyard.meta.weighted import CostWeightedClassifier

__all__ = [
    "CostWeightedClassifier",
    "LeastCostClassifier",
    "MetaCostClassifier",
    "ResampledClassifier",
    "ThresholdClassifier",
]
