"""The estimated cost is not optimistic."""

import numpy as np
import pytest
from scipy.special import expit

from steelyard import AutoCostClassifier, Costs, InputError
from steelyard.estimator.folds import plan_splits
from steelyard.metrics import average_cost

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

COSTS = Costs.binary(1, fn=4, fp=1)


def fit(X, y, method="boosting", seed=0, **by_row):
    return AutoCostClassifier(COSTS, method=method, random_state=seed).fit(X, y, **by_row)


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("seed", range(2))
def test_noise_promises_no_saving(copies, seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(300, 6)), (rng.random(300) < 0.2).astype(int)
    model = fit(np.tile(X, (copies, 1)), np.tile(y, copies), "auto", seed)
    assert model.promise_.saving_per_row <= 0
    assert any("No model did better" in text for text in model.warnings_)


def test_stopping_and_calibrating_on_the_same_folds_is_not_optimistic():
    """Stages and calibrators are chosen without a row, but from models that trained on it."""
    rng = np.random.default_rng(0)

    def draw(n_rows):
        X = rng.normal(size=(n_rows, 5))
        return X, (rng.random(n_rows) < expit(X[:, 0] + X[:, 1] * X[:, 2] - 1.7)).astype(int)

    X_new, y_new = draw(10_000)
    excess = []
    for seed in range(25):
        model = fit(*draw(400), seed=seed)
        excess.append(
            average_cost(y_new, model.predict(X_new), COSTS) / model.promise_.cost_per_row
        )
    assert np.mean(excess) < 1.03


def test_groups_share_a_fold():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(60), 8)
    X = rng.normal(size=(60, 4))[groups] + 0.01 * rng.normal(size=(480, 4))
    y = (rng.random(60) < 0.25).astype(int)[groups]
    assert fit(X, y, groups=np.arange(480)).promise_.savings > 0.7
    assert fit(X, y, groups=groups).promise_.savings < 0.2


def test_time_validates_forward():
    rng = np.random.default_rng(0)
    times = rng.permutation(900)
    X = np.c_[times, rng.normal(size=900)]
    y = (times // 25 % 4 == 0).astype(int)  # Bursts, which only hindsight can place.
    forward = fit(X, y, times=times)
    shuffled = AutoCostClassifier(COSTS, method="boosting", keep=0, time=False, random_state=0)
    assert shuffled.fit(X, y).promise_.savings > 0.6
    assert forward.promise_.savings < 0.1
    assert forward.validation_["kind"] == "forward"


def test_forward_splits_train_on_the_past_only():
    times = np.random.default_rng(0).integers(30, size=200)
    rows = np.arange(200)
    for train, held in plan_splits(rows % 2, rows, times, 5, 1, 0):
        assert times[train].max() < times[held].min()
    with pytest.raises(InputError, match="too few distinct times"):
        plan_splits(rows % 2, rows, rows % 2, 5, 1, 0)
