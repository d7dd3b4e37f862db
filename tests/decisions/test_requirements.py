import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from scipy.stats import binom, norm

from steelyard import AutoCostClassifier, Costs, InputError, load, save
from steelyard.decisions.requirements import Requirements, ThresholdTests
from steelyard.export import to_onnx
from steelyard.metrics import average_cost

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

BY_AMOUNT = Costs.binary(True, fn="amount", fp=20)
DESK = Costs.matrix([[0, 9, 40], ["amount", "9 + amount/4", 0]], [False, True], ["a", "r", "d"])


def scored(rng, rows, apart=2.0):
    positive = rng.random(rows) < 0.1
    return rng.normal(size=rows) + apart * positive, positive


@pytest.mark.parametrize("copies", [1, 3])
@pytest.mark.parametrize("wanted", [(0.9, None, None), (None, 0.5, None), (None, None, 0.02)])
def test_a_requirement_fails_in_about_one_run_of_ten_at_most(wanted, copies):
    rng, wanted, failed = np.random.default_rng(0), Requirements(*wanted), []
    for _ in range(300):
        scores, positive = (np.repeat(x, copies) for x in scored(rng, 1000))
        units = np.arange(len(scores)) // copies
        tests = ThresholdTests(scores, positive, np.ones(len(scores)), units)
        threshold = tests.sweep.thresholds[tests.best_without_costs(wanted)]
        recall, fpr = norm.sf(threshold - 2), norm.sf(threshold)
        failed.append(
            recall < (wanted.min_recall or 0)
            or fpr > (wanted.max_fpr or 1)
            or recall / (recall + 9 * fpr) < (wanted.min_precision or 0)
        )
    assert 0.02 < np.mean(failed) < 0.13


def test_the_false_positive_rate_takes_the_neyman_pearson_order_statistic():
    scores, positive = scored(np.random.default_rng(1), 3000)
    negatives = np.sort(scores[~positive])
    n = len(negatives)
    k = next(k for k in range(1, n + 1) if binom.sf(k - 1, n, 0.95) <= 0.1)
    tests = ThresholdTests(scores, positive, np.ones(3000))
    loosest = tests.sweep.thresholds[tests.allowed(Requirements(max_fpr=0.05))[-1]]
    assert (negatives > loosest).sum() == n - k


def test_a_mass_of_copies_far_from_the_threshold_does_not_matter():
    scores, positive = scored(np.random.default_rng(0), 3000)
    scores, positive = np.r_[scores, np.full(2000, -9)], np.r_[positive, np.zeros(2000, bool)]
    alone, as_one = (
        ThresholdTests(scores, positive, np.ones(5000), units).allowed(Requirements(max_fpr=0.01))
        for units in (None, np.arange(5000).clip(max=3000))
    )
    assert len(alone) and alone.tolist() == as_one.tolist()


def test_what_cannot_be_met_is_refused_with_the_best_that_can():
    tests = ThresholdTests(np.arange(100.0), np.arange(100) >= 90, np.ones(100))
    # Ten of ten shows a recall of 0.1 ** (1 / 10) with 90% confidence.
    with pytest.raises(InputError, match=r"can be met is a recall of at least 79\.4%"):
        tests.needed(Requirements(min_recall=0.9))
    assert len(tests.needed(Requirements(min_recall=0.794)))


def table(rows, seed):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"risk": rng.normal(size=rows), "amount": rng.lognormal(3.5, 1, rows)})
    return X, (rng.random(rows) < expit(2.5 * X["risk"] - 4)).to_numpy()


def fitted(costs=None, **settings):
    model = AutoCostClassifier(costs, method="logistic", random_state=0, **settings)
    return model.fit(*table(4000, 0))


@pytest.mark.parametrize(
    ("costs", "settings"),
    [
        (None, {"min_recall": 0.9}),
        (None, {"min_precision": 0.6}),
        (None, {"max_fpr": 0.01, "min_recall": 0.1}),
        (BY_AMOUNT, {"min_recall": 0.9}),
        (BY_AMOUNT, {"max_fpr": 0.01}),
        (BY_AMOUNT, {"min_precision": 0.7}),
        (BY_AMOUNT, {"min_recall": 0.6, "capacity": 0.15}),
        (DESK, {"min_recall": 0.9, "capacity": {"r": 0.05}}),
    ],
)
def test_requirements_hold_on_new_rows_by_every_route(costs, settings, tmp_path):
    model, (X, y) = fitted(costs, confidence=0.99, **settings), table(40_000, 1)
    decided = model.decisions(X, in_order=True)
    flagged = decided.codes != model.policy_.default
    assert flagged[y].mean() >= settings.get("min_recall", 0.05)
    assert y[flagged].mean() >= settings.get("min_precision", 0)
    assert flagged[~y].mean() <= settings.get("max_fpr", 0.35)
    save(model, tmp_path / "model")
    assert (load(tmp_path / "model").predict(X, in_order=True) == decided.decision).all()
    runtime = pytest.importorskip("onnxruntime")
    session = runtime.InferenceSession(to_onnx(model).SerializeToString())
    (exported,) = session.run(["decision"], {name: X[name].to_numpy() for name in X})
    assert (exported == decided.decision.astype(str)).all()


def test_costs_choose_among_the_rules_that_meet_a_requirement():
    X, y = table(40_000, 1)
    assert (fitted(BY_AMOUNT, max_fpr=0.5).predict(X) == fitted(BY_AMOUNT).predict(X)).all()
    with_costs, alone = (fitted(costs, max_fpr=0.02).predict(X) for costs in (BY_AMOUNT, None))
    assert average_cost(y, with_costs, BY_AMOUNT, data=X) < average_cost(
        y, alone, BY_AMOUNT, data=X
    )


def test_a_requirement_outlasts_other_costs_and_a_recalibration():
    model, (X, y) = fitted(BY_AMOUNT, min_recall=0.8), table(20_000, 1)
    assert model.decisions(X, Costs.binary(True, fn=1, fp=1)).decision[y].mean() >= 0.8
    model.set_params(min_recall=0.95).recalibrate(*table(4000, 2))
    assert model.predict(X)[y].mean() >= 0.95


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"min_recall": 90}, "from 0 to 1"),
        ({"min_recall": 0.9, "confidence": 1}, "under 100%"),
        ({"min_recall": 0.9, "capacity": 0.02}, r"can be met is a recall of at least 1\d"),
        ({"min_recall": 0.9, "max_fpr": 0.01}, "; or a recall of at least 90%"),
    ],
)
def test_bad_requirements_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        fitted(**settings)
