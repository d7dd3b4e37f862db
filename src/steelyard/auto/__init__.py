"""The search for the cheapest model."""

from steelyard.auto.classifier import AutoCostClassifier

__all__ = ["AutoCostClassifier"]
