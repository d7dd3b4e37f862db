import warnings

import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs
from support import payments


@pytest.fixture(scope="session")
def model():
    costs = Costs.binary("fraud", fn="amount", fp=10, tp=10)
    return AutoCostClassifier(costs, method="logistic", random_state=0).fit(*payments(700))


@pytest.fixture(scope="session")
def hostile_model():
    """Five classes, whose names and columns would break a page that trusted them."""
    labels = np.array(
        ["正常", "мошенничество", "</script><script>window.hit=1</script>", "$\\bad{$", "_a\x07b"]
    )
    rng = np.random.default_rng(0)
    codes = rng.choice(5, 400, p=[0.6, 0.1, 0.1, 0.1, 0.1])
    names = ["收入", "<img src=x onerror=hit=1>", "{{ 7*7 }}", "long" * 40]
    X = pd.DataFrame(rng.normal(size=(400, 4)) + 2.5 * np.eye(5)[codes, 1:], columns=names)
    X["<b>id</b>"] = [f"secret{row}" for row in range(400)]
    with warnings.catch_warnings(action="ignore"):
        return AutoCostClassifier(method="logistic", capacity=0.3, random_state=0).fit(
            X, labels[codes]
        )
