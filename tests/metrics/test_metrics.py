import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.metrics import confusion_matrix, recall_score
from sklearn.model_selection import KFold, cross_val_score

from steelyard import Costs, InputError
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.totals import CostTotals, assess
from steelyard.metrics import (
    average_cost,
    cost_curve,
    cost_scorer,
    g_mean,
    savings,
    sensitivity,
    specificity,
)
from support import priced

FIVE_TO_ONE = Costs.binary(1, fn=5, fp=1)


@pytest.mark.parametrize("seed", range(3))
def test_metrics_agree_with_the_confusion_matrix(seed):
    rng = np.random.default_rng(seed)
    y, decided = rng.choice(list("abc"), (2, 200))
    weights, matrix = rng.random(200), rng.uniform(1, 9, (3, 3)) * (1 - np.eye(3))
    counts = confusion_matrix(y, decided, sample_weight=weights, labels=list("cab"))
    costs, total = Costs.matrix(matrix, "cab"), (counts * matrix).sum()
    recalls = recall_score(y, decided, average=None, sample_weight=weights)
    assert average_cost(y, decided, costs, sample_weight=weights) == pytest.approx(
        total / weights.sum()
    )
    baseline = (counts.sum(axis=1) @ matrix).min()
    assert savings(y, decided, costs, sample_weight=weights) == pytest.approx(1 - total / baseline)
    assert g_mean(y, decided, sample_weight=weights) == pytest.approx(recalls.prod() ** (1 / 3))
    assert sensitivity(y, decided, positive="b", sample_weight=weights) == pytest.approx(recalls[1])


def test_weighted_specificity():
    got = specificity([0, 0, 0, 1, 1], [0, 0, 1, 1, 0], sample_weight=[2] * 5)
    assert got == pytest.approx(2 / 3)


def test_the_positive_class_is_one_or_else_the_rarer():
    assert sensitivity([1, 1, 0], [1, 0, 0]) == 0.5
    assert sensitivity(["ok", "ok", "bad"], ["ok", "bad", "bad"]) == 1


def test_a_sample_may_lack_a_class_but_not_bring_a_new_one():
    assert average_cost([0, 0], [0, 0], FIVE_TO_ONE) == 0
    assert average_cost([1, 1], [1, 1], Costs.binary(1, fn=5, fp=1, tp=2)) == 2
    with pytest.raises(InputError, match="not among"):
        average_cost(["a", "b"], ["a", "a"], FIVE_TO_ONE)


def test_savings_on_gains_are_positive_when_more_is_gained():
    costs = Costs.binary(1, fn=0, fp=1, tp=-10)
    assert savings([1, 0, 0], [1, 0, 0], costs) == pytest.approx((10 - 8) / 8)


def test_the_baseline_keeps_the_capacity():
    y = np.repeat([1, 0], [30, 70])
    decided = np.repeat([1, 0], [10, 90])
    # Flagging everyone costs 70, which a limit of 10 forbids: a random 10 leave 27 * 5 + 7.
    assert savings(y, decided, FIVE_TO_ONE, capacity=10) == pytest.approx(1 - 100 / 142)


def test_under_a_capacity_the_baseline_may_flag_the_largest_amounts():
    data = pd.DataFrame({"amount": [1000.0, 10, 10, 10]})
    costs = Costs.binary(1, fn="amount", fp=1)
    assert savings([1, 1, 0, 0], [1, 0, 0, 0], costs, data, capacity=1) == 0


def test_the_scorer_reads_per_row_costs_from_each_fold():
    X, y = pd.DataFrame({"amount": [10.0, 20, 30, 40]}), [1, 0, 0, 1]
    scorer = cost_scorer(Costs.binary(1, fn="amount", fp=1))
    never = DummyClassifier(strategy="constant", constant=0)
    assert cross_val_score(never, X, y, scoring=scorer, cv=KFold(2)).tolist() == [-5, -20]


def test_the_cost_curve_tries_every_distinct_score():
    y, scores = np.repeat([0, 1, 1], [95, 4, 1]), np.repeat([0.001, 0.005, 0.99], [95, 4, 1])
    curve = cost_curve(y, scores, FIVE_TO_ONE)
    assert curve.thresholds.tolist() == [np.inf, 0.99, 0.005, 0.001]
    assert curve.flagged_share == pytest.approx([0, 0.01, 0.05, 1])
    assert curve.cost_per_row == pytest.approx([0.25, 0.2, 0, 0.95])


def noisy_decisions(n_rows, rng):
    y = (rng.random(n_rows) < 0.1).astype(int)
    return y, np.where(rng.random(n_rows) < 0.1, 1 - y, y)


def test_the_interval_covers_the_true_saving():
    rng, terms = np.random.default_rng(0), priced(FIVE_TO_ONE, 500)
    truth = 1 - (0.01 * 5 + 0.09) / 0.5
    intervals = [assess(*terms, *noisy_decisions(500, rng)).savings_interval for _ in range(100)]
    assert 88 <= sum(low <= truth <= high for low, high in intervals) < 100


def test_the_interval_resamples_groups_and_batches_add_up():
    y, decided = noisy_decisions(600, np.random.default_rng(0))
    policy, rows = priced(FIVE_TO_ONE, 600)
    once = assess(policy, rows, y, decided)
    totals = CostTotals(policy, [LabelledRows.of(rows, codes=y, decided=decided)] * 9)
    assert totals.assessment().rows == 5400
    assert totals.assessment().savings_interval == pytest.approx(once.savings_interval)


def test_booleans_and_ones_are_the_same_labels():
    y, decided = [False, False, True, True], [0, 1, 1, 1]
    assert g_mean(y, decided) == pytest.approx(0.5**0.5)
    assert average_cost(y, decided, Costs.binary(1, fn=5, fp=2)) == 0.5


@pytest.mark.parametrize(("label", "positive"), [(0, None), (False, None), ("ok", "fraud")])
def test_a_sample_without_positives_has_no_sensitivity(label, positive):
    y = [label] * 3
    assert np.isnan(sensitivity(y, y, positive=positive))
    assert specificity(y, y, positive=positive) == 1
