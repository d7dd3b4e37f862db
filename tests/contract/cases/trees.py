from steelyard.trees import TreeClassifier

ESTIMATORS = [TreeClassifier()]
