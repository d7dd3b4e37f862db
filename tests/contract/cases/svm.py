from steelyard.svm import BiasedPenaltySVC, CostSensitiveHingeSVC

# Weights equal repeats only once the solver has converged, and gamma="scale" ignores weights.
ESTIMATORS = [
    BiasedPenaltySVC(gamma=0.5, tol=1e-10),
    CostSensitiveHingeSVC(kernel="linear", tol=1e-10),
]
SAVING_ONLY = [BiasedPenaltySVC(kernel="sigmoid", class_weight="balanced")]
EXPECTED_FAILURES = {}
