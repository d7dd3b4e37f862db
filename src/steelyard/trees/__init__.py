"""Decision trees grown on a binned table, and the flat form in which they are scored."""

from steelyard.trees.classifier import TreeClassifier
from steelyard.trees.forest import Forest

__all__ = ["Forest", "TreeClassifier"]
