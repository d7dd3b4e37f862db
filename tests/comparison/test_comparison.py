import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier

from steelyard import Costs, InputError, compare
from steelyard.comparison.contenders import CONTENDERS
from support import blobs, payments

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")


def test_every_method_runs_on_a_raw_frame_with_per_row_costs():
    X, y = payments(200)
    result = compare(X, y, Costs.binary("fraud", fn="amount", fp=5), drop=["amount"], folds=2)
    assert {m.name: m.status for m in result.methods} == {c.name: "ok" for c in CONTENDERS}
    costs = [method.cost_per_row for method in result.methods]
    assert costs == sorted(costs) and costs[0] == result.best.cost_per_row
    assert result.tied[0] == result.methods[0].name
    assert len(result.to_frame()) == len(CONTENDERS)


def test_a_comparison_with_nothing_to_rank_says_why():
    X, y = blobs(40, 10)
    with pytest.raises(InputError, match=r"No method ran to the end\. broken failed"):
        compare(X, y, methods=[], estimators={"broken": LogisticRegression(max_iter=-1)})
    with pytest.raises(InputError, match="must be a dict"):
        compare(X, y, estimators=[LogisticRegression()])


def test_figures_of_a_method_whose_decisions_are_known():
    X, y = blobs(160, 40, shift=9)
    own = {
        "always": DummyClassifier(strategy="constant", constant=1),
        "broken": LogisticRegression(max_iter=-1),
    }
    best, always, broken = compare(
        X, y, Costs.binary(1, 5, 1), methods=["lda"], estimators=own
    ).methods
    assert (best.name, best.cost_per_row, best.average_precision, best.tied) == ("lda", 0, 1, True)
    assert (always.recall, always.g_mean, always.tied) == (1, 0, False)
    assert [always.difference, always.precision, always.calibration_error] == pytest.approx(
        [0.8, 0.2, 0.8]
    )
    assert always.difference_interval == pytest.approx((0.745, 0.855), abs=0.01)
    assert broken.status.startswith("failed:") and "max_iter" in broken.status


def test_nothing_wins_on_copied_noise():
    rng = np.random.default_rng(0)
    X, y = np.tile(rng.normal(size=(250, 4)), (3, 1)), np.tile(rng.random(250) < 0.2, 3)
    result = compare(
        X, y, methods=["smote alone"], estimators={"memory": KNeighborsClassifier(1)}, folds=3
    )
    assert all(
        method.savings < 0.15 and method.average_precision < 0.3 for method in result.methods
    )


def test_a_slow_method_is_a_row_that_says_so():
    result = compare(*blobs(4000, 100), methods=["lda", "SVMs"], budget=0.2)
    assert [method.status.partition(":")[0] for method in result.methods] == [
        "ok",
        "skipped",
        "skipped",
    ]
    with pytest.raises(InputError, match="Did you mean 'samplers'"):
        compare(*blobs(40, 10), methods=["sampler"])


def test_a_classic_method_outside_the_usual_set_joins_when_named():
    names = ["adacost", "tree", "near-miss + least cost", "cost-weighted", "ecoc"]
    result = compare(*payments(150), methods=names, folds=2)
    assert {m.name: m.status for m in result.methods} == dict.fromkeys(names, "ok")
