from steelyard.linear import FisherLDA, NewtonLogisticRegression

ESTIMATORS = [FisherLDA(), NewtonLogisticRegression()]
