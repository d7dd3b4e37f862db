"""The parameters and attributes that the ensembles share with imbalanced-learn's."""

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB

from steelyard import Costs, InputError, SteelyardWarning, load, save
from steelyard.ensemble import (
    BalancedBaggingClassifier,
    BalancedRandomForestClassifier,
    EasyEnsembleClassifier,
    RUSBoostClassifier,
)
from steelyard.sampling import FunctionSampler, RandomOverSampler
from steelyard.trees import TreeClassifier
from support import SAMPLERS, blobs, payments

pytestmark = pytest.mark.filterwarnings("ignore:.*(ended early|prevails in no|in every bag)")

X, y = blobs(160, 40)
EXTENSIBLE = [BalancedBaggingClassifier, BalancedRandomForestClassifier, EasyEnsembleClassifier]


class Foreign:
    def fit_resample(self, X, y):
        return X[::2], y[::2]


@pytest.mark.parametrize("member", [None, GaussianNB()])
@pytest.mark.parametrize(
    "sampler",
    [
        *SAMPLERS,
        Foreign(),
        RandomOverSampler(shrinkage=1),
        FunctionSampler(func=lambda X, y: (X + 0.1, y)),
    ],
    ids=lambda sampler: type(sampler).__name__,
)
def test_a_member_is_what_its_own_sampler_and_rows_give(sampler, member):
    model = BalancedBaggingClassifier(member, 2, sampler=sampler, random_state=0).fit(X, y)
    fitted, rows = model.estimators_[1], model.estimators_samples_[1]
    seen, labels = fitted["sampler"].fit_resample(X[rows], y[rows])
    if member:
        np.testing.assert_allclose(fitted[-1].theta_, GaussianNB().fit(seen, labels).theta_)
    else:  # Only rows that share all their bins can be told wrongly.
        assert np.mean(fitted.predict(seen) == labels) > 0.97


@pytest.mark.parametrize("again", [False, True])
def test_members_on_drawn_columns(again):
    wide = np.hstack([X, X**2, X**3])
    model = BalancedBaggingClassifier(
        LogisticRegression(),
        max_features=4,
        bootstrap_features=again,
        max_samples=77,
        random_state=0,
    ).fit(wide, y)
    assert {len(rows) for rows in model.estimators_samples_} == {77}
    assert (min(len(set(own)) for own in model.estimators_features_) < 4) == again
    pairs = list(zip(model.estimators_, model.estimators_features_, strict=True))
    margins = np.mean([member.decision_function(wide[:, own]) for member, own in pairs], axis=0)
    proba = np.mean([member.predict_proba(wide[:, own]) for member, own in pairs], axis=0)
    np.testing.assert_allclose(model.decision_function(wide), margins)
    np.testing.assert_array_equal(model.predict(wide), proba.argmax(axis=1))


def test_drawn_columns_of_a_raw_frame():
    frame, labels = payments()
    model = BalancedBaggingClassifier(bootstrap_features=True, drop="amount", random_state=0)
    assert frame.columns[model.fit(frame, labels).feature_importances_.argmax()] == "risk"
    assert 0 not in np.concatenate(model.estimators_features_)


@pytest.mark.parametrize("method", EXTENSIBLE)
def test_a_warm_start_ends_where_one_fit_does(method, capsys):
    model = method(n_estimators=3, warm_start=True, verbose=1, random_state=0).fit(X, y)
    model.set_params(n_estimators=8).fit(X, y)
    assert "members 4 to 8" in capsys.readouterr().out
    at_once = clone(model).fit(X, y)
    np.testing.assert_allclose(model.predict_proba(X), at_once.predict_proba(X))
    np.testing.assert_equal(model.estimators_samples_, at_once.estimators_samples_)
    with pytest.warns(SteelyardWarning, match="without increasing"):
        model.fit(X, y)
    with pytest.raises(InputError, match="same classes"):
        model.set_params(n_estimators=9).fit(X, y + 1)
    np.testing.assert_array_equal(model.predict(X), at_once.predict(X))
    with pytest.raises(InputError, match="n_estimators=2"):
        model.set_params(n_estimators=2).fit(X, y)


@pytest.mark.parametrize("method", EXTENSIBLE)
def test_a_loaded_model_goes_on_with_other_rows(method, tmp_path):
    (frame, labels), (more, more_labels) = payments(), payments(400, seed=1)
    first = method(n_estimators=3, warm_start=True, random_state=0).fit(frame, labels)
    save(first, tmp_path / "model")
    model = load(tmp_path / "model").set_params(n_estimators=6)
    model.fit(more.replace("phone", "web"), more_labels)
    np.testing.assert_array_equal(
        model.estimators_[2].predict(frame), first.estimators_[2].predict(frame)
    )
    assert len(model.estimators_) == 6 and not hasattr(model, "estimators_samples_")


@pytest.mark.parametrize("method", [*EXTENSIBLE[1:], RUSBoostClassifier])
def test_samplers_show_each_members_rows(method):
    weights = np.arange(200) % 5 > 0
    model = method(n_estimators=4, sampling_strategy={0: 50}, replacement=True, random_state=0)
    model.fit(X, y, weights)
    for sampler, pipeline, member in zip(
        model.samplers_, model.pipelines_, model.estimators_, strict=True
    ):
        rows = sampler.sample_indices_
        assert weights[rows].all() and len(set(rows[:50])) < 50
        np.testing.assert_array_equal(rows[50:], np.flatnonzero(weights & y))
        np.testing.assert_array_equal(pipeline.predict(X), member.predict(X))
    assert (model.n_classes_, model.base_sampler_.replacement) == (2, True)


@pytest.mark.parametrize(
    ("class_weight", "share"),
    [(None, 1 / 3), ({1: 4}, 2 / 3), ("balanced", 2 / 3), ("balanced_subsample", 1 / 2)],
)
def test_class_weights_reach_the_trees(class_weight, share):
    forest = BalancedRandomForestClassifier(1, sampling_strategy=0.5, class_weight=class_weight)
    tree = forest.fit(0 * X, y).estimators_[0]
    assert tree.predict_proba(X)[0, 1] == pytest.approx(share)


def test_a_class_of_no_weight_is_never_picked():
    labels = np.where(X[:, 0] > np.quantile(X[:, 0], 0.9), 2, y)
    forest = BalancedRandomForestClassifier(10, class_weight={2: 0}, random_state=0).fit(X, labels)
    assert set(forest.predict(X)) == {0, 1}
    np.testing.assert_allclose(forest.predict_proba(X).sum(axis=1), 1)


def test_the_forests_bootstrap_and_paths():
    forest = BalancedRandomForestClassifier(3, bootstrap=True, max_samples=0.15).fit(X, y)
    assert np.bincount(y[forest.estimators_samples_[0]]).tolist() == [15, 15]
    assert set(forest.estimators_samples_[0]) < set(forest.samplers_[0].sample_indices_)
    passed, starts = forest.decision_path(X)
    assert passed.toarray()[np.arange(200)[:, None], forest.apply(X) + starts[:-1]].all()


def test_pruned_and_monotone_forests():
    pruned = BalancedRandomForestClassifier(3, ccp_alpha=0.1, random_state=0).fit(X, y)
    assert max(tree.get_n_leaves() for tree in pruned.estimators_) <= 3
    rising = BalancedRandomForestClassifier(20, monotonic_cst=[1, 0], random_state=0).fit(X, y)
    steps = np.diff(rising.predict_proba(np.c_[np.linspace(-3, 4, 200), np.ones(200)])[:, 1])
    assert steps.min() >= 0 < steps.max()


@pytest.mark.parametrize("costs", [None, Costs.binary(1, fn=5, fp=1)])
def test_stages_lead_to_the_whole(costs):
    model = RUSBoostClassifier(TreeClassifier(max_depth=2), 6, costs=costs, random_state=0).fit(
        X, y
    )
    for method in ("predict", "predict_proba", "decision_function"):
        stages = list(getattr(model, f"staged_{method}")(X))
        np.testing.assert_allclose(stages[5], getattr(model, method)(X), atol=1e-12)
    assert list(model.staged_score(X, y))[-1] == model.score(X, y)
    shorter = clone(model).set_params(n_estimators=2).fit(X, y)
    np.testing.assert_allclose(stages[1], shorter.decision_function(X))


def test_sampling_parameters_reach_the_sampler_once():
    model = BalancedBaggingClassifier(n_estimators=2, sampling_strategy=0.5, random_state=0)
    assert model.fit(X, y).estimator_["sampler"].sampling_strategy == 0.5
    assert len(model.estimators_[0]["sampler"].sample_indices_) == 120
    with pytest.raises(InputError, match="both here and in the sampler"):
        model.set_params(sampler=RandomOverSampler(sampling_strategy=0.7)).fit(X, y)


def test_the_unfitted_member_and_each_members_columns():
    forest = BalancedRandomForestClassifier(2, max_depth=3, drop=0).fit(X, y)
    assert forest.estimator_.max_depth == 3
    assert [own.tolist() for own in forest.estimators_features_] == [[1], [1]]
    assert EasyEnsembleClassifier(n_estimators=1, n_rounds=2).fit(X, y).estimator_.n_estimators == 2


@pytest.mark.parametrize("method", [*EXTENSIBLE[1:], RUSBoostClassifier])
def test_a_callable_strategy_gets_the_labels_of_the_rows_that_count(method):
    def as_many_as_yes(labels):
        return {"no": np.count_nonzero(labels == "yes")}

    labels, weights = np.array(["no", "yes"])[y], np.arange(200) % 5 > 0
    model = method(n_estimators=2, sampling_strategy=as_many_as_yes, random_state=0)
    rows = model.fit(X, labels, weights).estimators_samples_[0]
    assert np.bincount(y[rows]).tolist() == [np.count_nonzero(weights & y)] * 2
