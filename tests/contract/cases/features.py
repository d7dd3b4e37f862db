from steelyard.features import TableEncoder

ESTIMATORS = [TableEncoder(), TableEncoder(scale="quantile")]
EXPECTED_FAILURES = {}
