from support import SAMPLERS

ESTIMATORS = [sampler() for sampler in SAMPLERS]
EXPECTED_FAILURES = {}
