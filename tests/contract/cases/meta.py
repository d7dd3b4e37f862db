from steelyard.linear import FisherLDA
from steelyard.meta import (
    CostWeightedClassifier,
    LeastCostClassifier,
    MetaCostClassifier,
    ResampledClassifier,
    ThresholdClassifier,
)
from steelyard.sampling import SMOTE

ESTIMATORS = [
    CostWeightedClassifier(FisherLDA(), cv=2),
    LeastCostClassifier(cv=2),
    MetaCostClassifier(n_estimators=3),
    ResampledClassifier(SMOTE(), FisherLDA(), cv=2),
    ThresholdClassifier(FisherLDA(), cv=2),
]

_WEIGHTS = dict.fromkeys(
    [
        "check_sample_weight_equivalence_on_dense_data",
        "check_sample_weight_equivalence_on_sparse_data",
    ],
    "Calibration and resampling count rows, so a weight of 2 is not quite two rows.",
)
_ARGMAX = {"check_classifiers_train": "The cheapest decision need not be the likeliest class."}

EXPECTED_FAILURES = {
    "CostWeightedClassifier": _WEIGHTS | _ARGMAX,
    "LeastCostClassifier": _WEIGHTS,
    "MetaCostClassifier": _WEIGHTS,
    "ResampledClassifier": _WEIGHTS | _ARGMAX,
    "ThresholdClassifier": _ARGMAX,
}
