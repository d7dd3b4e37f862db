"""Many classes from two-class models, by one code-matrix engine."""

from steelyard.estimator.wrapping import ConstantMember
from steelyard.multiclass.coupling import couple
from steelyard.multiclass.decoding import code_distances
from steelyard.multiclass.default_member import EncodedLogistic, FilledLogistic
from steelyard.multiclass.reductions import ECOCClassifier, OneVsOneClassifier, OneVsRestClassifier

__all__ = [
    "ECOCClassifier",
    "OneVsOneClassifier",
    "OneVsRestClassifier",
    "code_distances",
    "couple",
]

SAVED = (
    ConstantMember,
    ECOCClassifier,
    EncodedLogistic,
    FilledLogistic,
    OneVsOneClassifier,
    OneVsRestClassifier,
)
