from copy import deepcopy

import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

from steelyard import AutoCostClassifier, Costs, InputError, SteelyardWarning, load, report, save
from steelyard.datasets import simulate_loans

COSTS = Costs.binary("default", fn="0.6*amount", fp="0.1*amount")
COLUMNS = ["income", "amount", "debt_to_income", "arrears", "purpose"]


def loans(rows, seed, stress=0.0):
    table = simulate_loans(rows, seed, stress=stress)
    return table[COLUMNS], table["outcome"]


@pytest.fixture(scope="module")
def fitted():
    return AutoCostClassifier(COSTS, method="logistic", random_state=0).fit(*loans(2000, 0))


@pytest.fixture
def model(fitted):
    return deepcopy(fitted)


def log_odds(model, X):
    return np.diff(-np.log(model.predict_proba(X)))


def test_it_is_platt_scaling_and_its_estimate_holds(model, fitted, tmp_path):
    (X, y), later = loans(8000, 1, stress=1.2), loans(8000, 2, stress=1.2)
    assert model.recalibrate(X, y) is model
    platt = LogisticRegression().fit(log_odds(fitted, X), y)
    expected = platt.predict_proba(log_odds(fitted, later[0]))
    np.testing.assert_allclose(model.predict_proba(later[0]), expected, atol=0.01)
    assert model.member_weights_ == pytest.approx(fitted.member_weights_)

    save(model, tmp_path / "m.steelyard")
    found = report.as_dict(report.evaluate(load(tmp_path / "m.steelyard"), *later, against=fitted))
    assert (found["verdict"], found["against"]["advice"]) == ("kept", "switch")
    assert (found["fitted_on"]["rows"], found["recalibrated_on"]["rows"]) == (2000, 8000)
    assert found["psi"]["score"] < 0.02


def test_no_held_out_probability_has_seen_its_own_label(model, monkeypatch):
    X, y = loans(600, 1, stress=1)
    halves = np.split(np.arange(600), 2)
    monkeypatch.setattr(
        "steelyard.auto.recalibration.plan_splits", lambda *_: [halves, halves[::-1]]
    )
    other = deepcopy(model).recalibrate(X, y.mask(y.index < 100, "default")).held_out_
    moved = (model.recalibrate(X, y).held_out_.probabilities != other.probabilities).any(axis=1)
    assert moved.tolist() == [False] * 300 + [True] * 300


def test_the_threshold_fills_the_capacity_again(model):
    model.set_params(capacity=0.05)
    later, before = loans(4000, 2, stress=1.5)[0], model.gain_cut_
    model.recalibrate(*loans(4000, 1, stress=1.5))
    assert model.gain_cut_ > before
    assert (model.predict(later, in_order=True) == "default").mean() == pytest.approx(
        0.05, abs=0.015
    )
    assert model.promise_.flagged_share == pytest.approx(0.05)


def test_weights_undo_a_sample(model):
    X, y = loans(6000, 1)
    kept = (y == "default") | (y.index % 4 == 0)
    model.recalibrate(X[kept], y[kept], np.where(y[kept] == "default", 1, 4))
    assert model.predict_proba(X)[:, 0].mean() == pytest.approx((y == "default").mean(), rel=0.1)


@pytest.mark.filterwarnings("ignore:There are under 30")
def test_several_classes_and_actions_get_their_new_shares():
    def table(shares, seed):
        rng = np.random.default_rng(seed)
        codes = rng.choice(3, 1500, p=shares)
        return rng.normal(size=(1500, 3)) + 1.5 * np.eye(3)[codes], codes

    cells = [[0, 1, 5], [9, 2, 0], [20, 3, 1]]
    costs = Costs.matrix(cells, labels=[0, 1, 2], actions=["pass", "check", "stop"])
    model = AutoCostClassifier(costs, method="logistic", random_state=0)
    model.fit(*table([0.8, 0.15, 0.05], 0)).recalibrate(*table([0.6, 0.1, 0.3], 1))
    shares = model.predict_proba(table([0.6, 0.1, 0.3], 2)[0]).mean(axis=0)
    assert shares == pytest.approx([0.6, 0.1, 0.3], abs=0.04)


def test_the_training_rows_are_known_again_even_after_a_recalibration(model, recwarn):
    model.recalibrate(*loans(2000, 1, stress=1))
    assert not recwarn.list
    with pytest.warns(SteelyardWarning, match="was fitted on"):
        model.recalibrate(*(x[:700] for x in loans(2000, 0)))


def test_rows_that_will_not_do_leave_the_model_as_it_was(model, fitted):
    X, y = loans(500, 1)
    for rows, labels, message in (
        (X[:40], y[:40], "at least 10 labelled rows"),
        (X, y.replace("default", "late"), "holds 'late', but the model knows only"),
        (X, y[:400], "400 values"),
    ):
        with pytest.raises(InputError, match=message):
            model.recalibrate(rows, labels)
    np.testing.assert_array_equal(model.predict_proba(X), fitted.predict_proba(X))
