import numpy as np
import pytest

from steelyard import AutoCostClassifier, Costs, load, save
from support import blobs, payments

CHEAP = Costs.binary("fraud", fn=2, fp=1)


@pytest.mark.parametrize("later", [Costs.binary("fraud", fn="amount", fp=1), None])
def test_costs_set_after_a_fit_take_effect(later, tmp_path):
    X, y = payments()
    model = AutoCostClassifier(CHEAP, method="logistic", random_state=0).fit(X, y)
    before = model.predict(X)
    refitted = AutoCostClassifier(later, method="logistic", random_state=0).fit(X, y)
    save(model.set_params(costs=later), tmp_path / "model")
    for changed in (model, load(tmp_path / "model")):
        assert (changed.predict(X) == refitted.predict(X)).all()
    assert (before != model.predict(X)).any()
    assert (model.set_params(costs=CHEAP).predict(X) == before).all()


def capped(capacity, weights=None, times=None):
    costs = Costs.binary(1, fn=5, fp=1)
    model = AutoCostClassifier(costs, method="logistic", capacity=capacity, random_state=0)
    return model.fit(*blobs(160, 40), weights, times=times)


def test_a_capacity_set_after_a_fit_moves_the_threshold_for_single_rows():
    model = capped(0.02)
    assert model.set_params(capacity=0.15).gain_cut_ == capped(0.15).gain_cut_
    assert model.set_params(capacity=None).gain_cut_ is None


def test_a_count_set_after_a_forward_fit_is_for_the_whole_table():
    times = np.random.default_rng(0).permutation(200)
    later = capped(None, times=times).set_params(capacity=20)
    assert later.gain_cut_ == capped(20, times=times).gain_cut_ > 0


def test_weights_that_sum_to_one_leave_a_capacity_its_room():
    assert capped(0.1, np.full(200, 1 / 256)).promise_.flagged_share == pytest.approx(0.1)
