"""Many classes from two-class models, by one code-matrix engine."""

from steelyard.multiclass.codes import code_distances, couple
from steelyard.multiclass.reductions import ECOCClassifier, OneVsOneClassifier, OneVsRestClassifier

__all__ = [
    "ECOCClassifier",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "code_distances",
    "couple",
]
