from steelyard.multiclass import ECOCClassifier, OneVsOneClassifier, OneVsRestClassifier

ESTIMATORS = [ECOCClassifier(), OneVsOneClassifier(), OneVsRestClassifier()]
