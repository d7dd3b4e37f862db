"""Support vector machines that take costs."""

from steelyard.numerics.kernels import Kernel
from steelyard.numerics.machine import Machine
from steelyard.svm.biased_penalty import BiasedPenaltySVC
from steelyard.svm.hinge import CostSensitiveHingeSVC

__all__ = ["BiasedPenaltySVC", "CostSensitiveHingeSVC"]

SAVED = (BiasedPenaltySVC, CostSensitiveHingeSVC, Kernel, Machine)
