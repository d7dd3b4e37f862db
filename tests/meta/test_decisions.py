import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.frozen import FrozenEstimator
from sklearn.metrics import log_loss, precision_score, recall_score
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import SVC, LinearSVC
from watermelon import watermelons

from steelyard import Costs, InputError, SteelyardWarning
from steelyard.decisions.curves import ThresholdCurve
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.meta import LeastCostClassifier, ThresholdClassifier
from support import blobs


class Echo(ClassifierMixin, BaseEstimator):
    """Its input is its probabilities."""

    def fit(self, X, y):
        self.classes_ = np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[X.argmax(axis=1)]

    def predict_proba(self, X):
        return X


def two_columns(positive):
    return np.column_stack([1 - np.asarray(positive), positive])


def test_balanced_costs_rescale_the_odds():
    X, y = watermelons()
    model = LeastCostClassifier(NewtonLogisticRegression(alpha=0), calibrate=False).fit(X, y)
    assert np.flatnonzero(model.predict(X)).tolist() == [0, 1, 2, 3, 4, 13, 14]
    model = LeastCostClassifier(Echo(), calibrate=False).fit(X, y)
    assert model.predict(two_columns([8 / 17 - 1e-9, 8 / 17 + 1e-9])).tolist() == [0, 1]


def test_a_symmetric_matrix_can_call_for_the_least_likely_class():
    costs = Costs.matrix([[0, 1, 10], [1, 0, 1], [10, 1, 0]], ["a", "b", "c"])
    model = LeastCostClassifier(Echo(), costs, calibrate=False).fit(np.eye(3), ["a", "b", "c"])
    assert model.predict([[0.45, 0.2, 0.35]]).tolist() == ["b"]


def test_an_overconfident_model_is_calibrated():
    (X, y), (fresh, truth) = blobs(500, 100), blobs(1000, 200, seed=1)
    X, fresh = np.tile(X, 5), np.tile(fresh, 5)
    calibrated = LeastCostClassifier(GaussianNB(), random_state=0).fit(X, y).predict_proba(fresh)
    best = FisherLDA().fit(X, y).predict_proba(fresh)
    assert log_loss(truth, calibrated) < log_loss(truth, best) + 0.01


def test_a_frozen_model_is_neither_refitted_nor_calibrated_unless_asked():
    fitted = FisherLDA().fit(*blobs(100, 100))
    X, y = blobs(950, 50, seed=1)
    model = clone(LeastCostClassifier(FrozenEstimator(fitted), Costs.binary(1, fn=5, fp=1)))
    assert_allclose(model.fit(X, y).predict_proba(X), fitted.predict_proba(X))
    assert_array_equal(model.predict(X), fitted.predict_proba(X)[:, 1] > 1 / 6)
    model.set_params(calibrate=True).fit(X, y)
    assert model.estimator_ is fitted
    assert model.predict_proba(X)[:, 1].mean() == pytest.approx(0.05, abs=0.005)
    with pytest.raises(InputError, match="knows the classes '0', '1', but y has '0', '2'"):
        LeastCostClassifier(FrozenEstimator(fitted)).fit(X, 2 * y)


def test_priors_for_deployment_move_the_probabilities():
    model = LeastCostClassifier(priors={0: 0.98, 1: 0.02}, random_state=0).fit(*blobs(500, 500))
    proba = model.predict_proba(blobs(4900, 100, seed=1)[0])
    assert proba[:, 1].mean() == pytest.approx(0.02, abs=0.004)


@pytest.mark.parametrize("seed", [0, 4])
def test_margins_whose_scale_changes_from_fold_to_fold_are_calibrated(seed):
    model = LeastCostClassifier(SVC(kernel="linear"), random_state=0).fit(*blobs(950, 50, seed))
    X, y = blobs(1900, 100, seed=99)
    assert model.estimator_.decision_function(X).std() < 0.01
    assert log_loss(y, model.predict_proba(X)) < 0.14  # The prior alone gives 0.199.


def test_margins_are_never_taken_for_probabilities():
    with pytest.raises(InputError, match="SVC gives no probabilities"):
        LeastCostClassifier(SVC(), calibrate=False).fit(*blobs(20, 10))


def test_every_distinct_score_is_tried():
    X, y = two_columns([0.001] * 95 + [0.005] * 4 + [0.99]), np.repeat([0, 1], [95, 5])
    model = ThresholdClassifier(Echo()).fit(X, y)
    assert model.threshold_ == pytest.approx(0.003)
    assert model.score(X, y) == 1


@pytest.mark.parametrize("seed", range(5))
def test_thresholds_match_a_count_by_hand(seed):
    rng = np.random.default_rng(seed)
    scores = 1 + rng.integers(12, size=60) * np.finfo(float).eps
    truth, (weights, flagging, passing) = rng.random(60) < 0.3, rng.random((3, 60))
    cuts = ThresholdCurve.measure(scores, truth, weights, flagging, passing)
    flagged = scores > cuts.threshold[:, None]
    assert len(np.unique(flagged, axis=0)) == len(np.unique(scores)) + 1
    assert_allclose(cuts.cost, np.where(flagged, flagging, passing) @ weights / weights.sum())
    assert_allclose(cuts.recall, flagged @ (weights * truth) / (weights @ truth))
    assert_allclose(cuts.false_alarm_rate, flagged @ (weights * ~truth) / (weights @ ~truth))
    assert_allclose(cuts.precision[1:], flagged[1:] @ (weights * truth) / (flagged[1:] @ weights))


@pytest.mark.parametrize(
    ("options", "flagged"),
    [
        ({"min_precision": 0.5}, 6),
        ({"min_precision": 0.6}, 3),
        ({"max_false_alarm_rate": 1 / 8}, 3),
        ({"max_false_alarm_rate": 0}, 1),
        ({"min_recall": 0.7}, 6),
        ({"min_recall": 0.5, "min_precision": 0.5}, 3),
        ({"costs": Costs.binary(1, fn=100, fp=1)}, 11),
        ({"costs": Costs.binary(1, fn=100, fp=1), "max_false_alarm_rate": 0.5}, 6),
        ({"costs": Costs.binary(1, fn=1.5, fp=1), "max_false_alarm_rate": 0.5}, 3),
    ],
)
def test_limits_are_kept(options, flagged):
    X, y = two_columns(np.linspace(0.9, 0.1, 12)), [1, 0, 1, 0, 0, 1, 0, 0, 0, 0, 1, 0]
    model = ThresholdClassifier(Echo(), confidence=None, **options)
    assert model.fit(X, y).predict(X).sum() == flagged


@pytest.mark.parametrize("member", [None, LinearSVC()])
@pytest.mark.parametrize("labels", [["common", "rare"], ["ok", "fraud"]])
def test_limits_hold_on_new_rows(member, labels):
    (X, y), (fresh, truth) = blobs(4000, 400), blobs(8000, 800, seed=1)
    model = ThresholdClassifier(member, confidence=None, random_state=0)
    model.set_params(max_false_alarm_rate=0.01).fit(X, np.array(labels)[y])
    assert 1 - recall_score(truth, model.predict(fresh) == labels[1], pos_label=0) == pytest.approx(
        0.01, abs=0.004
    )
    assert_array_equal(model.decision_function(fresh) > 0, model.predict(fresh) == max(labels))
    model.set_params(max_false_alarm_rate=None, min_precision=0.5).fit(X, np.array(labels)[y])
    assert precision_score(truth, model.predict(fresh) == labels[1]) == pytest.approx(0.5, abs=0.05)


def test_with_many_classes_the_others_share_the_rows_not_flagged():
    X = np.array([[0.7, 0.1, 0.2], [0.2, 0.1, 0.7], [0.5, 0.2, 0.3], [0.1, 0.3, 0.6]]).repeat(5, 0)
    y = np.repeat(["a", "c", "b", "b"], 5)
    model = ThresholdClassifier(FrozenEstimator(Echo().fit(X, y)), positive="b").fit(X, y)
    assert model.threshold_ == pytest.approx(0.15)
    assert_array_equal(model.predict(X), y)
    assert_array_equal(model.classes_[model.decision_function(X).argmax(axis=1)], y)


def test_a_useless_score_is_reported():
    X, y = two_columns([0.2] * 20), np.repeat([0, 1], [16, 4])
    with pytest.warns(SteelyardWarning, match="No row will be flagged"):
        model = ThresholdClassifier(Echo(), Costs.binary(1, fn=2, fp=1)).fit(X, y)
    assert model.predict(two_columns([0.21])).tolist() == [0]
    with pytest.raises(InputError, match="can be met is a precision of at least 20%"):
        ThresholdClassifier(Echo(), confidence=None, min_precision=0.5).fit(X, y)
    with pytest.raises(InputError, match="No threshold gives a recall of at least 50% and"):
        ThresholdClassifier(Echo(), min_recall=0.5, max_false_alarm_rate=0.1).fit(X, y)
    with pytest.raises(InputError, match="min_recall must be a number from 0 to 1"):
        ThresholdClassifier(Echo(), min_recall=90).fit(X, y)
