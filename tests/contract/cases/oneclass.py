from steelyard.oneclass import (
    SVDD,
    ClusterDescription,
    DensityDescription,
    OneClassClassifier,
    OneClassSVM,
)

ESTIMATORS = [
    OneClassSVM(gamma=0.02, tol=1e-10),
    SVDD(kernel="linear", tol=1e-10),
    DensityDescription(),
    ClusterDescription(n_clusters=1, method="svdd"),
    OneClassClassifier(cv=2),
]
_FOLDS = "repeated rows are dealt into other folds than weighted ones, which moves the cut"
EXPECTED_FAILURES = {
    "OneClassClassifier": {
        "check_sample_weight_equivalence_on_dense_data": _FOLDS,
        "check_sample_weight_equivalence_on_sparse_data": _FOLDS,
        "check_dtype_object": "a dict in a cell is a TypeError, worded by the search for copies",
    }
}
