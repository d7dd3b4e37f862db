from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

from steelyard import Costs, InputError, decide
from steelyard.decisions.pricing import expected_costs


def test_worked_example():
    costs = Costs.matrix([[0, 1], [5, 0]], labels=[0, 1])
    assert expected_costs(np.array([[0.8, 0.2]]), costs.constants[None])[0] == pytest.approx(
        [1, 0.8]
    )
    assert decide([[0.8, 0.2]], costs).tolist() == [1]


def test_two_classes_follow_elkans_threshold():
    p = np.linspace(0.001, 0.999, 200)
    costs = Costs.binary("bad", fn=9, fp=3, tp=1, tn=-1)
    decided = decide(np.c_[p, 1 - p], costs, ["bad", "good"])
    assert ((decided == "bad") == (p > 4 / 12)).all()


@pytest.mark.parametrize("seed", range(5))
def test_decisions_survive_scaling_and_shifting_a_row(seed):
    rng = np.random.default_rng(seed)
    matrix, proba = rng.uniform(1, 9, (4, 4)) * (1 - np.eye(4)), rng.dirichlet(np.ones(4), 200)
    moved = 3.7 * matrix + rng.normal(size=(4, 1))
    by_hand = ["abcd"[min(range(4), key=lambda j: row @ matrix[:, j])] for row in proba]
    assert decide(proba, Costs.matrix(moved, "abcd")).tolist() == by_hand


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_per_row_costs(frame):
    costs, proba = Costs.binary("fraud", fn="amount", fp=50, tp=50), [[0.1, 0.9]] * 2
    data = frame({"amount": [499.0, 501.0]})
    assert decide(proba, costs, ["fraud", "ok"], data=data).tolist() == ["ok", "fraud"]
    with pytest.raises(InputError, match="'amount' is missing in row 2,"):
        decide(proba, costs, ["fraud", "ok"], data=frame({"amount": [1.0, None]}))


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("limit", [0, 2, 6])
def test_a_capacity_gives_the_cheapest_decisions_that_keep_to_it(seed, limit):
    rng = np.random.default_rng(seed)
    matrix, proba = rng.uniform(1, 9, (3, 3)) * (1 - np.eye(3)), rng.dirichlet([3, 1, 1], 6)
    expected, rows = proba @ matrix, np.arange(6)
    allowed = [c for c in product(range(3), repeat=6) if np.count_nonzero(c) <= limit]
    decided = decide(proba, Costs.matrix(matrix, [0, 1, 2]), capacity=limit, default_decision=0)
    assert np.count_nonzero(decided) <= limit
    assert expected[rows, decided].sum() == pytest.approx(expected[rows, allowed].sum(axis=1).min())


def test_an_int_is_a_count_and_a_float_a_share_even_among_ties():
    proba, costs = np.full((100, 2), 0.5), Costs.binary(1, fn=5, fp=1)
    flagged = [decide(proba, costs, [0, 1], capacity=c).sum() for c in (1, 1.0, 0.29, 0.015)]
    assert flagged == [1, 100, 29, 1]


@pytest.mark.parametrize(
    ("proba", "options", "message"),
    [
        ([[0.5, 0.5]], {"labels": None}, "labels=model.classes_"),
        ([0.1, 0.2, 0.3], {}, "one column for each"),
        ([[0.5, np.nan]], {}, "Row 1"),
        ([[2.0, 3.0]], {}, "sum to 1"),
        ([[0.5, 0.5]], {"capacity": 10.0}, "capacity"),
        ([[0.5, 0.5]], {"capacity": 1, "default_decision": 7}, "default decision"),
    ],
)
def test_bad_input(proba, options, message):
    with pytest.raises(InputError, match=message):
        decide(proba, Costs.binary(1, fn=5, fp=1), **{"labels": [0, 1], **options})


@pytest.mark.parametrize("data", [{"amount": [1, 100]}, pd.Series([1, 100], name="amount")])
def test_a_cost_column_may_come_without_its_frame(data):
    costs = Costs.binary(1, fn="amount", fp=10)
    assert decide([[0.8, 0.2]] * 2, costs, [0, 1], data=data).tolist() == [0, 1]
