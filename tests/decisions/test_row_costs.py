import numpy as np
import pandas as pd
import pytest

from steelyard import AutoCostClassifier, Costs, InputError, decide
from steelyard.errors import held_warnings
from steelyard.metrics import average_cost, savings

ROWS = pd.DataFrame({"amount": [2.0, -80.0, 3000.0, -1.0], "x1": 7.0})


def missed(formula):
    costs = Costs.binary(positive=1, fn=formula, fp=1)
    with held_warnings():
        return 4 * average_cost([1, 1, 1, 1], [0, 0, 0, 0], costs, data=ROWS)


@pytest.mark.parametrize(
    ("formula", "at"),
    [
        ("min(amount, 1,500)", 14),
        ("min(1,500, amount)", 6),
        ("max(amount, 0,5) + 1", 14),
        ("1,500 + amount", 2),
        ("amount * (1 + 0,5)", 16),
        ("abs(amount - 1,500)", 15),
    ],
)
def test_a_comma_inside_a_number_is_pointed_at(formula, at):
    with pytest.raises(InputError, match=f"character {at}: this comma"):
        missed(formula)


@pytest.mark.parametrize(
    ("formula", "total"),
    [
        ("max(0,2*amount)", 6004),
        ("min(x1,500,amount) + 80", 248),
        ("min(amount, 1, 500) + 80", 241),
        ("abs(amount)", 3083),
        ("2*ABS(-abs(amount) + 1)", 6158),
    ],
)
def test_other_commas_and_abs_are_read(formula, total):
    assert missed(formula) == pytest.approx(total)


def said_of(costs):
    with held_warnings() as held:
        decide(np.full((4, 2), 0.5), costs, [0, 1], data=ROWS)
    return held


@pytest.mark.parametrize(
    "costs",
    [
        Costs.binary(positive=1, fn="amount", fp=5, tp=5),
        Costs.binary(positive=1, fn=0, fp=5, tp="-0.1*amount"),
        Costs.matrix([[0, 4], ["amount", 0.5]], [0, 1], ["pass", "check"]),
    ],
)
def test_refunds_that_reward_a_mistake_are_named(costs):
    (warning,) = said_of(costs)
    assert (warning.code, warning.column, warning.row) == ("negative_cost", "amount", 2)
    assert "2 of 4 rows (first in data row 2, 4)" in str(warning)


def test_a_refund_is_priced_as_nothing_at_stake():
    assert missed("amount") == missed("max(amount, 0)") == 3002
    assert missed("amount + 50") == 52 + 50 + 3050 + 49


def test_amounts_that_are_mostly_below_zero_are_refused():
    X = pd.DataFrame({"amount": -np.arange(1.0, 101)})
    model = AutoCostClassifier(Costs.binary(positive=1, fn="amount", fp=5), method="logistic")
    with pytest.raises(InputError, match=r"below 0 in most rows.*abs\(amount\)"):
        model.fit(X, np.arange(100) % 5 // 4)


@pytest.mark.parametrize("fn", ["abs(amount)", "max(amount, 0)", "amount + 100", "x1 - 4"])
def test_a_miss_that_is_merely_small_is_not(fn):
    assert not said_of(Costs.binary(positive=1, fn=fn, fp=5, tp=5))


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
@pytest.mark.parametrize("stakes_mislead", [True, False])
def test_with_no_signal_the_stakes_decide_only_if_they_beat_the_baseline(stakes_mislead):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"noise": rng.normal(size=12_000), "amount": rng.lognormal(3, 1.2, 12_000)})
    y = rng.random(len(X)) < (np.where(X["amount"] < 30, 0.15, 0.01) if stakes_mislead else 0.1)
    costs = Costs.binary(positive=True, fn="amount", fp=5, tp=5)
    model = AutoCostClassifier(costs, drop=["amount"], method="logistic", random_state=0)
    model.fit(X[:4000], y[:4000])
    assert not model.member_weights_
    saved = savings(y[4000:], model.predict(X[4000:]), costs, data=X[4000:])
    if stakes_mislead:
        assert saved == model.promise_.savings == 0
    else:
        assert saved > 0.2
