import copy
import dataclasses

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

from steelyard import Costs, InputError, SteelyardWarning
from steelyard.decisions.formulas import Cell
from steelyard.decisions.pricing import Pricing, cost_cells, match_costs, miss_costs

LABELS = np.array(["fraud", "ok"])


def fit(costs, frame, codes):
    return Pricing.fit(costs, frame, LABELS, np.asarray(codes), np.ones(len(codes)))


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("5", (5, None, 1)),
        ("-2.5e1", (-25, None, 1)),
        ("amount", (0, "amount", 1)),
        ("-amount", (0, "amount", -1)),
        ("0.75*loan amount + 20", (20, "loan amount", 0.75)),
        ("-0.1 * amount - 3", (-3, "amount", -0.1)),
        ("amount*2", (0, "amount", 2)),
        ("50 - 0.5*amount", (50, "amount", -0.5)),
        ("2nd fee", (0, "2nd fee", 1)),
        ("__import__('os')", (0, "__import__('os')", 1)),
    ],
)
def test_cells_are_parsed_not_evaluated(text, parts):
    cell = Cell.parse(text, "fn")
    constant, column, scale = parts
    assert cell.columns == ((column,) if column else ())
    assert cell.value({column: 7.0}) == pytest.approx(constant + 7 * scale * bool(column))


def test_a_column_whose_name_looks_like_a_formula_is_that_column():
    frame = pd.DataFrame({"loss": [1.0], "loss-1": [7.0]})
    costs = match_costs(Costs.binary("fraud", fn="loss-1", fp=1), LABELS, frame)
    assert cost_cells(costs, frame)[0, 0, 1] == 7


def test_costs_follow_labels_not_positions():
    expected = [[0, 5], [1, 0]]
    for costs in (Costs.binary("bad", fn=5, fp=1), Costs.matrix([[0, 1], [5, 0]], ["good", "bad"])):
        ordered = costs.for_labels(["bad", "good"])
        assert ordered.constants.tolist() == expected
        assert ordered.for_labels(["good", "bad"]).constants.tolist() == [[0, 1], [5, 0]]
    assert Costs.binary("1", fn=5, fp=1).for_labels([0, 1]).positive == 1


def test_costs_are_immutable_values():
    costs = Costs.binary("bad", fn="amount", fp=1)
    assert copy.deepcopy(costs) == costs
    assert hash(costs) == hash(Costs.binary("bad", fn="amount", fp=1.0))
    with pytest.raises(dataclasses.FrozenInstanceError):
        costs.positive = "good"


def test_balanced_costs():
    assert Costs.balanced("abc", [60, 30, 10]).constants[:, 2] == pytest.approx([5 / 9, 10 / 9, 0])


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Costs.binary("bad", fn=np.nan, fp=1), "fn is nan"),
        (lambda: Costs.binary("bad", fn=5, fp="inf"), "fp is inf"),
        (lambda: Costs.binary("bad", fn=np.ones(3), fp=1), "column of the table"),
        (lambda: Costs.binary("bad", fn=0, fp=0), "cannot matter"),
        (lambda: Costs.binary("bad", fn=5, fp=0), "always deciding 'bad'"),
        (lambda: Costs.matrix([[1, 1], [4, 4]], "ab"), "cannot matter"),
        (lambda: Costs.matrix([[0, 1], [np.inf, 0]], "ab"), "'a' when the truth is 'b'"),
        (lambda: Costs.matrix([[0, 1], [1, 0]], "abc"), "shape"),
        (lambda: Costs.matrix([[0, 1], [1, 0]], "aa"), "distinct"),
        (lambda: Costs.binary("frad", 5, 1).for_labels(LABELS), "Did you mean 'fraud'"),
        (lambda: Costs.binary("a", 5, 1).for_labels("abc"), "cost matrix"),
        (lambda: Costs.matrix(1 - np.eye(2), "ab").for_labels("ac"), "cover 'c'.*no 'b'"),
        (lambda: fit([[0, 1], [5, 0]], None, [0, 1]), "Costs.binary or Costs.matrix"),
    ],
)
def test_refusals_name_the_cause(make, message):
    with pytest.raises(InputError, match=message):
        make()


def test_doubtful_costs_are_warned_of():
    with pytest.warns(SteelyardWarning, match="wrong is cheaper than being right"):
        Costs.binary("bad", fn=5, fp=1, tp=6)
    with pytest.warns(SteelyardWarning, match="swapped"):
        fit(Costs.binary("fraud", fn=1, fp=5), None, [0] + [1] * 9)


@pytest.mark.filterwarnings("error")
def test_refunds_under_abs_are_not_taken_for_swapped_costs():
    frame = pd.DataFrame({"amount": [100, -100, *[50] * 8]})
    fit(Costs.binary("fraud", fn="abs(amount)", fp=5), frame, [0, 0] + [1] * 8)
    with pytest.warns(SteelyardWarning, match="costs 100, less than the 500"):
        fit(Costs.binary("fraud", fn="abs(amount)", fp=500), frame, [0, 0] + [1] * 8)


def test_a_missing_cost_is_filled_from_the_rows_of_its_class_and_counted():
    frame = pd.DataFrame({"amount": [100, 300, np.nan, 1, 2, 3, np.nan]})
    codes = np.array([0, 0, 0, 1, 1, 1, 1])
    pricing = fit(Costs.binary("fraud", fn="amount", fp="2*amount"), frame, codes)
    with pytest.warns(SteelyardWarning, match="'amount' is missing in 2 of 7 rows"):
        cells = pricing.cells(frame)
    assert cells[2].tolist() == [[0, 200], [4, 0]]
    assert miss_costs(cells, codes).tolist() == [100, 300, 200, 2, 4, 6, 4]


@pytest.mark.parametrize("blank", [0, np.nan, -1])
@pytest.mark.parametrize("recorded_share", [1, 0.5])
def test_a_loss_recorded_only_for_frauds_is_refused(blank, recorded_share):
    rng = np.random.default_rng(0)
    codes = (rng.random(500) > 0.08).astype(int)
    recorded = (codes == 0) & (rng.random(500) <= recorded_share)
    frame = pd.DataFrame({"loss": np.where(recorded, rng.lognormal(5, 1, 500), blank)})
    with pytest.raises(InputError, match="'loss' gives the label away"):
        fit(Costs.binary("fraud", fn="loss", fp=1), frame, codes)


def test_an_amount_that_is_often_zero_and_larger_for_frauds_is_accepted():
    rng = np.random.default_rng(0)
    codes = (rng.random(2000) > 0.05).astype(int)
    amount = rng.lognormal(5 + 2 * (codes == 0)) * (rng.random(2000) < np.where(codes, 0.3, 0.9))
    pricing = fit(Costs.binary("fraud", fn="amount", fp=1), pd.DataFrame({"amount": amount}), codes)
    assert pricing.mean_cells[0, 1] == pytest.approx(amount[codes == 0].mean())


def test_a_cost_column_behind_a_scaler_is_refused():
    frame = pd.DataFrame({"amount": np.random.default_rng(0).lognormal(size=100)})
    costs, codes = Costs.binary("fraud", fn="amount", fp=1), np.arange(100) % 2
    scaler = StandardScaler()
    with pytest.raises(InputError, match="around a pipeline"):
        fit(costs, scaler.fit_transform(frame), codes)
    with pytest.raises(InputError, match="looks standardised"):
        fit(costs, scaler.set_output(transform="pandas").fit_transform(frame), codes)


def test_a_frame_of_costs_is_read_by_its_own_labels():
    table = pd.DataFrame([[0, 5], [1, 0]], index=["bad", "good"], columns=["bad", "good"])
    expected = Costs.matrix([[0, 1], [5, 0]], ["good", "bad"])
    assert Costs.matrix(table, ["good", "bad"]) == expected
    assert Costs.matrix(table.reset_index(drop=True), ["good", "bad"]) == expected
    with pytest.raises(InputError, match="Use those, or name other columns"):
        Costs.matrix(table, ["good", "poor"])


def test_a_few_rare_rows_may_share_one_amount():
    table = pd.DataFrame({"amount": np.r_[np.arange(500.0), 9.99, 9.99, 9.99]})
    codes = np.repeat([0, 1], [500, 3])
    pricing = Pricing.fit(Costs.binary(1, "amount", 2), table, [0, 1], codes, np.ones(503))
    assert pricing.typical["amount"][1] == pytest.approx(9.99)
