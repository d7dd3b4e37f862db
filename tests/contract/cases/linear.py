from steelyard.linear import FisherLDA, NewtonLogisticRegression

ESTIMATORS = [FisherLDA(), NewtonLogisticRegression()]
SAVING_ONLY = [NewtonLogisticRegression(l1_ratio=0.5, class_weight="balanced")]
