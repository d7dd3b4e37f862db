"""Linear classifiers. They take no costs; wrap them in one of `steelyard.meta`."""

from steelyard.linear.lda import FisherLDA
from steelyard.linear.logistic import NewtonLogisticRegression

__all__ = ["FisherLDA", "NewtonLogisticRegression"]
