from steelyard import AutoCostClassifier

ESTIMATORS = [AutoCostClassifier(method="logistic", random_state=0)]
SAVING_ONLY = [
    AutoCostClassifier(random_state=0),
    AutoCostClassifier(method="tree", capacity=0.2, random_state=0),
]
EXPECTED_FAILURES = {}
