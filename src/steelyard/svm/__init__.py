"""Support vector machines that take costs."""

from steelyard.svm.biased_penalty import BiasedPenaltySVC
from steelyard.svm.hinge import CostSensitiveHingeSVC

__all__ = ["BiasedPenaltySVC", "CostSensitiveHingeSVC"]
