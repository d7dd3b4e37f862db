from steelyard import AutoCostClassifier

ESTIMATORS = [AutoCostClassifier(method="logistic", random_state=0)]
EXPECTED_FAILURES = {}
