from steelyard import AutoCostClassifier

ESTIMATORS = [AutoCostClassifier(method="logistic", random_state=0)]
SAVING_ONLY = [
    AutoCostClassifier(),
    AutoCostClassifier(method="tree", capacity=0.2),
    AutoCostClassifier(method="lda", novelty="the commonest label"),
]

_FOLDS = "The check shuffles the weighted rows, which deals them into other folds."
EXPECTED_FAILURES = {
    "AutoCostClassifier": {
        "check_sample_weight_equivalence_on_dense_data": _FOLDS,
        "check_sample_weight_equivalence_on_sparse_data": _FOLDS,
    }
}
