import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import recall_score, roc_auc_score
from sklearn.pipeline import make_pipeline

from steelyard import ensemble
from steelyard.decisions.costs import Costs
from steelyard.ensemble import (
    AsymmetricBaggingClassifier,
    BaggingClassifier,
    BalancedRandomForestClassifier,
    OverBaggingClassifier,
    SMOTEBaggingClassifier,
    UnderBaggingClassifier,
)
from steelyard.errors import InputError, SteelyardWarning
from steelyard.linear import NewtonLogisticRegression
from steelyard.sampling import SMOTE, CostProportionateSampler, TomekLinks
from steelyard.trees import TreeClassifier
from support import blobs

# The first column is the row's number, so a member's rows can be traced.
Y = np.repeat([0, 1, 2], [100, 40, 10])
X = np.column_stack([np.arange(150.0), np.random.default_rng(0).normal(size=150)])


class Recorder(ClassifierMixin, BaseEstimator):
    def fit(self, X, y, sample_weight=None):
        self.X_, self.y_, self.weights_, self.classes_ = X, y, sample_weight, np.unique(y)
        return self

    def predict(self, X):
        return self.classes_[(X[:, 1] > self.X_[:, 1].mean()).astype(int)]


def bags(method, sample_weight=None, **options):
    return method(Recorder(), 10, random_state=0, **options).fit(X, Y, sample_weight).estimators_


@pytest.mark.parametrize(
    ("method", "counts"),
    [
        (BaggingClassifier, [100, 40, 10]),
        (UnderBaggingClassifier, [10, 10, 10]),
        (OverBaggingClassifier, [100, 100, 100]),
    ],
)
def test_each_class_is_drawn_with_replacement(method, counts):
    members = bags(method)
    for bag in members:
        assert np.bincount(bag.y_).tolist() == counts
        np.testing.assert_array_equal(Y[bag.X_[:, 0].astype(int)], bag.y_)
    for code, count in enumerate(counts):
        assert any(len(set(bag.X_[bag.y_ == code, 0])) < count for bag in members)
    assert len({bag.X_.tobytes() for bag in members}) == 10


def test_asymmetric_bags_hold_every_rare_row_once():
    for bag in bags(AsymmetricBaggingClassifier):
        assert np.bincount(bag.y_).tolist() == [10, 10, 10]
        assert sorted(bag.X_[bag.y_ == 2, 0]) == list(range(140, 150))


def test_smote_bags_vary_the_share_of_copies():
    for number, bag in enumerate(bags(SMOTEBaggingClassifier)):
        is_real = bag.X_[:, 0] % 1 == 0
        assert np.bincount(bag.y_).tolist() == [100, 100, 100]
        assert np.bincount(bag.y_[is_real]).tolist() == [100, *[10 * (number + 1)] * 2]
        for row, code in zip(bag.X_[~is_real], bag.y_[~is_real], strict=True):
            to_parents = (X[code == Y] - row) @ [1, 1j]
            directions = to_parents / np.abs(to_parents)
            assert np.abs(directions[:, None] + directions).min() < 1e-8


def test_the_forest_balances_every_tree():
    model = BalancedRandomForestClassifier(3, random_state=0).fit(X * 0, Y)
    for tree in model.estimators_:
        np.testing.assert_allclose(tree.predict_proba(X[:1]), 1 / 3)
    model.set_params(sampling_strategy={0: 20, 1: 20}).fit(X * 0, Y)
    np.testing.assert_allclose(model.estimators_[0].predict_proba(X[:1]), [[0.4, 0.4, 0.2]])


def test_weights_count_within_a_class_and_zero_leaves_a_row_out():
    weights = np.arange(150) % 3 * (1 + 10.0 * Y)
    for bag in bags(UnderBaggingClassifier, weights):
        given = weights[bag.X_[:, 0].astype(int)]
        assert given.all()
        np.testing.assert_allclose(bag.weights_, given * 7 / np.bincount(bag.y_, given)[bag.y_])


def test_any_sampler_resamples_each_bag():
    assert all(
        np.bincount(b.y_).tolist() == [100] * 3 for b in bags(BaggingClassifier, sampler=SMOTE())
    )
    assert len({b.X_.tobytes() for b in bags(BaggingClassifier, sampler=TomekLinks())}) == 10
    assert {len(b.y_) for b in bags(BaggingClassifier, max_samples=0.5, bootstrap=False)} == {75}


def test_a_sampler_that_reads_each_rows_cost_is_undone_row_by_row():
    rng = np.random.default_rng(0)
    y = rng.random(4000) < 0.2
    table = pd.DataFrame({"x": rng.normal(size=4000) + y, "amount": rng.choice([2.0, 10], 4000)})
    costs = Costs.binary(positive=True, fn="amount", fp=1)
    model = BaggingClassifier(NewtonLogisticRegression(), 10, random_state=0)
    model.set_params(sampler=CostProportionateSampler(costs)).fit(table, y)
    means = pd.Series(model.predict_proba(table)[:, 1]).groupby(table["amount"]).mean()
    np.testing.assert_allclose(means, 0.2, atol=0.03)
    model.set_params(sampler__drop="amount").fit(table, y)
    assert model.estimators_[0].feature_names_in_.tolist() == ["x", "amount"]
    assert model.estimators_[0].coef_.size == 1


def test_what_is_no_sampler_is_refused():
    with pytest.raises(InputError, match="fit_resample"):
        BaggingClassifier(sampler="smote").fit(X, Y)


def test_out_of_bag_estimates_use_only_members_that_never_saw_the_row():
    model = UnderBaggingClassifier(Recorder(), 25, oob_score=recall_of_0, random_state=0).fit(X, Y)
    unseen = np.array([~np.isin(X[:, 0], bag.X_[:, 0]) for bag in model.estimators_])
    votes = np.array([np.eye(3)[bag.predict(X)] for bag in model.estimators_])
    expected = (votes * unseen[:, :, None]).sum(axis=0) / unseen.sum(axis=0)[:, None]
    np.testing.assert_allclose(model.oob_decision_function_, expected)
    assert model.oob_score_ == np.mean(expected[:100, 0] > 0.5)


def recall_of_0(truth, decided):
    return recall_score(truth == 0, decided == 0)


def test_copies_of_a_row_do_not_leak_into_its_estimate():
    noise, y = blobs(150, 150, shift=0)
    model = BaggingClassifier(n_estimators=100, oob_score=True, random_state=0)
    y = np.tile(y, 2)
    model.fit(np.tile(noise, (2, 1)), y)
    assert roc_auc_score(y, model.oob_decision_function_[:, 1]) < 0.6


@pytest.mark.parametrize("method", [AsymmetricBaggingClassifier, SMOTEBaggingClassifier])
def test_a_class_that_is_never_left_out_has_no_score(method):
    with pytest.warns(SteelyardWarning, match="class '1' is in every bag"):
        model = method(n_estimators=5, oob_score=True, random_state=0).fit(*blobs(400, 10))
    assert np.isnan(model.oob_score_)
    assert model.calibration_ == "prior shift"


def test_the_members_vote():
    data, y = blobs(300, 40)
    model = UnderBaggingClassifier(TreeClassifier(max_depth=2), 4, random_state=0).fit(data, y)
    votes = np.mean([tree.predict(data) for tree in model.estimators_], axis=0)
    shares = np.mean([tree.predict_proba(data)[:, 1] for tree in model.estimators_], axis=0)
    assert (votes == 0.5).any()
    np.testing.assert_array_equal(model.predict(data), np.where(votes == 0.5, shares, votes) >= 0.5)


@pytest.mark.parametrize("method", [UnderBaggingClassifier, SMOTEBaggingClassifier])
def test_the_shared_table_gives_the_trees_that_copying_would(method):
    data, y = blobs(100, 30)
    stump = TreeClassifier(max_depth=1)
    shared, copied = (
        method(member, 10, random_state=0).fit(data, y) for member in (stump, make_pipeline(stump))
    )
    for ours, theirs in zip(shared.estimators_, copied.estimators_, strict=True):
        assert np.mean(ours.predict(data) == theirs.predict(data)) > 0.9


def test_a_unanimous_vote_is_not_a_certainty():
    model = ensemble.OverBaggingClassifier(random_state=0).fit(*blobs(400, 4))
    assert model.calibration_ == "prior shift"
    assert model.predict_proba([[-3, -3]])[0, 1] > 1e-5


def test_the_forest_can_bootstrap_its_balanced_draw():
    X, y = blobs(200, 30)
    forest = ensemble.BalancedRandomForestClassifier(
        20, replacement=False, bootstrap=True, oob_score=True, random_state=0
    )
    assert not np.isnan(forest.fit(X, y).oob_decision_function_[y == 1]).any()
