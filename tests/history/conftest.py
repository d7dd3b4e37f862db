import warnings

import pytest

from steelyard import AutoCostClassifier, Costs, SteelyardWarning
from steelyard.datasets import simulate_card_log


@pytest.fixture(scope="session")
def card_log():
    """Earlier rows and new ones. Shared: do not change them."""
    log = simulate_card_log(9000, days=45)
    log["terminal"] = "T" + (7_000_000 + log["terminal"]).astype(str)
    return log[:7000], log[7000:]


@pytest.fixture(scope="session")
def fit_log():
    def fit(log, **settings):
        roles = {"entities": ["customer", "terminal"], "time": "time", "label_delay": "2d"}
        settings = {**roles, "method": "logistic", "random_state": 0, **settings}
        model = AutoCostClassifier(Costs.binary(1, fn=30, fp=1), **settings)
        with warnings.catch_warnings(action="ignore", category=SteelyardWarning):
            return model.fit(log.drop(columns="fraud"), log["fraud"])

    return fit


@pytest.fixture(scope="session")
def log_model(card_log, fit_log):
    return fit_log(card_log[0])
