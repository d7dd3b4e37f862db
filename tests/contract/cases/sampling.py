from steelyard.sampling import SAVED

ESTIMATORS = [sampler() for sampler in SAVED]
EXPECTED_FAILURES = {}
