import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.base import BaseEstimator
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.dummy import DummyClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from steelyard import Costs, InputError, SteelyardWarning, load, save
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.meta import CostWeightedClassifier, LeastCostClassifier, ResampledClassifier
from steelyard.meta.weighted import rescaling_weights
from steelyard.sampling import (
    SMOTE,
    CostProportionateSampler,
    NearMiss,
    RandomOverSampler,
    RandomUnderSampler,
)
from support import blobs

CONSISTENT = np.array([[0, 2, 3], [4, 0, 2], [12, 4, 0]])
INCONSISTENT = np.array([[0, 1, 5], [5, 0, 1], [1, 5, 0]])
FIVE_TO_ONE = Costs.binary(1, fn=5, fp=1)


def three_blobs(seed=0):
    y = np.repeat([0, 1, 2], [600, 300, 100])
    return np.random.default_rng(seed).normal(size=(len(y), 3)) + 1.5 * np.eye(3)[y], y


def test_the_rescaling_examples():
    assert_allclose(rescaling_weights(CONSISTENT), [1, 2, 4])
    assert rescaling_weights(INCONSISTENT) is None
    assert rescaling_weights(np.array([[0, 0, 1], [1, 0, 1], [1, 1, 0]])) is None
    assert_allclose(rescaling_weights(np.array([[0, 0, 1], [0, 0, 2], [4, 4, 0]])), [1, 2, 4])


@pytest.mark.parametrize("seed", range(5))
def test_weights_hidden_in_a_matrix_are_found(seed):
    rng = np.random.default_rng(seed)
    weights, gravity = rng.lognormal(0, 3, 6), np.triu(rng.random((6, 6)), 1)
    found = rescaling_weights(weights[:, None] * (gravity + gravity.T))
    assert_allclose(found, weights / weights.min())


def test_balanced_weights_are_scikit_learns():
    X, y = three_blobs()
    theirs = LogisticRegression(class_weight="balanced", solver="newton-cg", tol=1e-10).fit(X, y)
    ours = CostWeightedClassifier(calibrate=False).fit(X, y)
    assert_allclose(ours.estimator_.coef_, theirs.coef_, atol=1e-6)
    assert_array_equal(ours.predict(X), theirs.predict(X))


def test_elkans_weights_allow_for_the_cost_of_being_right():
    model = CostWeightedClassifier(DummyClassifier(), Costs.binary(1, fn=10, fp=3, tp=2, tn=1))
    model.set_params(calibrate=False).fit(*blobs(90, 10))
    assert_allclose(model.class_weight_, [1, 4])
    assert_allclose(model.estimator_.class_prior_, [90 / 130, 40 / 130])
    assert_allclose(model.predict_proba([[0, 0]]), [[0.9, 0.1]])


def test_inconsistent_costs_are_rescaled_by_pairs():
    X, y = three_blobs()
    costs = Costs.matrix(INCONSISTENT, [0, 1, 2])
    model = CostWeightedClassifier(DummyClassifier(), costs, calibrate=False).fit(X, y)
    assert model.class_weight_ is None
    odds = [member.class_prior_[1] / member.class_prior_[0] for member in model.estimators_]
    assert_allclose(odds, [5 * 300 / 600, 100 / (5 * 600), 5 * 100 / 300])
    assert_allclose(model.predict_proba(X[:1]), [[0.6, 0.3, 0.1]])


@pytest.mark.parametrize("cells", [CONSISTENT, INCONSISTENT, [[0, 0, 2], [4, 0, 1], [9, 3, 0]]])
def test_many_classes_cost_less_and_keep_their_shares(cells):
    model = CostWeightedClassifier(costs=Costs.matrix(cells, [0, 1, 2]), cv=2, random_state=0)
    X, y = three_blobs(1)
    plain = NewtonLogisticRegression().fit(*three_blobs()).predict(X)
    decided = model.fit(*three_blobs()).predict(X)
    assert np.array(cells)[y, decided].mean() < 0.95 * np.array(cells)[y, plain].mean()
    assert_allclose(model.predict_proba(X).mean(axis=0), [0.6, 0.3, 0.1], atol=0.025)


def test_a_learner_without_weights_gets_rows_in_proportion():
    model = CostWeightedClassifier(LinearDiscriminantAnalysis(), FIVE_TO_ONE, calibrate=False)
    assert_allclose(model.fit(*blobs(500, 100)).estimator_.priors_, [0.5, 0.5], atol=0.005)


def orders(seed=0):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame({"risk": rng.normal(size=4000), "amount": rng.choice([10, 200], 4000)})
    chance = expit(2 * frame["risk"].to_numpy() - 2)
    return frame, (rng.random(4000) < chance).astype(int), chance


@pytest.mark.parametrize("drop", [None, "amount"])
@pytest.mark.parametrize("by_sampling", [False, True])
def test_per_row_costs_leave_no_trace_in_the_probabilities(by_sampling, drop):
    costs = Costs.binary(1, fn="amount", fp=40)
    model = CostWeightedClassifier(costs=costs, drop=drop)
    if by_sampling:
        model = ResampledClassifier(CostProportionateSampler(costs, drop=drop))
    frame, _, chance = orders(1)
    proba = model.set_params(random_state=0).fit(*orders()[:2]).predict_proba(frame)
    assert np.abs(proba[:, 1] - chance).mean() < 0.025


def test_a_row_is_not_flagged_when_that_cannot_pay():
    model = CostWeightedClassifier(costs=Costs.binary(1, fn="amount", fp=20, tp=20), drop="amount")
    rows = pd.DataFrame({"risk": [3.0, 3.0], "amount": [10, 200]})
    with warnings.catch_warnings(action="ignore", category=SteelyardWarning):
        assert model.fit(*orders()[:2]).predict(rows).tolist() == [0, 1]


def test_members_that_would_undo_or_double_the_weights_are_refused():
    X, y = blobs(20, 10)
    with pytest.raises(InputError, match="count twice"):
        CostWeightedClassifier(LeastCostClassifier()).fit(X, y)
    with pytest.raises(InputError, match="frozen"):
        CostWeightedClassifier(FrozenEstimator(FisherLDA().fit(X, y))).fit(X, y)


@pytest.mark.parametrize(
    "model",
    [
        ResampledClassifier(SMOTE()),
        ResampledClassifier(SMOTE(), calibrate=False),
        ResampledClassifier(NearMiss(version=3)),
        ResampledClassifier(RandomUnderSampler(sampling_strategy={0: 1800, 1: 100})),
        ResampledClassifier(RandomOverSampler(sampling_strategy={1: 100})),
        CostWeightedClassifier(calibrate=False),
    ],
    ids=repr,
)
def test_the_mean_probability_is_the_rare_share(model):
    X, y = blobs(1900, 100)
    proba = model.set_params(random_state=0).fit(X, y).predict_proba(X)
    assert proba[:, 1].mean() == pytest.approx(0.05, abs=0.012)


def test_without_costs_the_resampled_model_decides():
    X, y = blobs(300, 30)
    sampler = SMOTE(random_state=3)
    by_hand = FisherLDA().fit(*sampler.fit_resample(X, y))
    model = ResampledClassifier(sampler, FisherLDA()).fit(X, y)
    assert_array_equal(model.predict(X), by_hand.predict(X))


@pytest.mark.parametrize("inside", [False, True])
def test_costs_apply_once_wherever_they_are_given(inside):
    X, y = blobs(950, 50)
    member = LeastCostClassifier(costs=FIVE_TO_ONE, calibrate=False) if inside else None
    model = ResampledClassifier(SMOTE(), member, None if inside else FIVE_TO_ONE).fit(X, y)
    assert_array_equal(model.predict(X), model.predict_proba(X)[:, 1] > 1 / 6)


def test_weights_follow_the_rows():
    X, y = blobs(60, 12)
    weights = np.random.default_rng(0).uniform(1, 5, len(y))
    model = ResampledClassifier(SMOTE(), FisherLDA(), random_state=0).fit(X, y, weights)
    plan = model.sampler_.plan_
    by_hand = FisherLDA().fit(plan.apply(X), y[plan.source], weights[plan.source])
    assert_allclose(model.estimator_.coef_, by_hand.coef_)


def test_noise_scores_at_chance_in_cross_validation():
    model = ResampledClassifier(SMOTE(), KNeighborsClassifier(), calibrate=False, random_state=0)
    scores = cross_val_score(model, *blobs(900, 100, shift=0), scoring="roc_auc")
    assert scores.mean() == pytest.approx(0.5, abs=0.07)


def test_a_small_class_gets_a_warning_and_no_failure():
    with pytest.warns(SteelyardWarning, match="Class '1' has only"):
        model = ResampledClassifier(SMOTE(), DecisionTreeClassifier())
        assert np.isfinite(cross_val_score(model, *blobs(40, 7), scoring="neg_log_loss")).all()


class ForeignDoubler(BaseEstimator):
    def fit_resample(self, X, y):
        return np.vstack([X, X[y == 1]]), np.append(y, y[y == 1])


def test_a_foreign_sampler_works_but_cannot_carry_weights():
    X, y = blobs(60, 20)
    model = ResampledClassifier(ForeignDoubler(), DummyClassifier(), calibrate=False)
    assert_allclose(model.fit(X, y).predict_proba(X[:1]), [[0.75, 0.25]])
    with pytest.raises(InputError, match="weights cannot follow"):
        model.fit(X, y, 1 + y)
    with pytest.raises(InputError, match="sampler comes first"):
        ResampledClassifier(FisherLDA()).fit(X, y)


@pytest.mark.parametrize("wrapper", [CostWeightedClassifier, ResampledClassifier])
def test_deferred_calibration_keeps_what_fit_saw(wrapper):
    X, y = blobs(200, 30)
    expected = wrapper(estimator=LogisticRegression(), random_state=0).fit(X, y).predict_proba(X)
    rows = X.copy()
    model = wrapper(estimator=LogisticRegression(), random_state=0).fit(rows, y)
    rows[:] = 0
    model.set_params(estimator__C=1e-6, cv=2, random_state=1)
    np.testing.assert_array_equal(model.predict_proba(X), expected)


def test_many_classes_with_costs_by_row_vote_in_pairs(tmp_path):
    X, y = three_blobs()
    table = pd.DataFrame(X, columns=list("abc")).assign(amount=2.0 + np.arange(len(y)) % 9)
    costs = Costs.matrix([[0, 1, 1], [2, 0, 1], ["amount", "amount", 0]], [0, 1, 2])
    model = CostWeightedClassifier(costs=costs, cv=2, random_state=0).fit(table, y)
    assert len(model.estimators_) == 3 and not hasattr(model, "estimator_")
    assert_allclose(model.predict_proba(table).mean(axis=0), [0.6, 0.3, 0.1], atol=0.025)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").predict(table), model.predict(table))
