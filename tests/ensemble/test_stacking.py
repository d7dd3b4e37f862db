from collections import Counter
from typing import ClassVar

import numpy as np
import pytest
from sklearn.base import clone
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import LinearSVC

from steelyard.ensemble import StackingClassifier, UnderBaggingClassifier
from steelyard.errors import InputError
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.sampling import SMOTE
from steelyard.trees import TreeClassifier
from support import blobs

MEMBERS = [("lda", FisherLDA()), ("tree", TreeClassifier(max_depth=3)), ("svm", LinearSVC())]


class Recorder(NewtonLogisticRegression):
    def fit(self, X, y, sample_weight=None):
        self.auc_ = roc_auc_score(y, X[:, 0])
        return super().fit(X, y, sample_weight)


def nearest_neighbour_auc(X, y, groups=None, **options):
    members = [("nearest", KNeighborsClassifier(1))]
    model = StackingClassifier(members, Recorder(), random_state=0, **options)
    return model.fit(X, y, groups=groups).final_estimator_.auc_


@pytest.mark.parametrize("sampler", [None, SMOTE()])
def test_on_noise_the_final_model_sees_chance(sampler):
    assert nearest_neighbour_auc(*blobs(400, 100, shift=0), sampler=sampler) < 0.58


def test_groups_and_copies_stay_in_one_fold():
    noise, y = blobs(200, 100, shift=0)
    X, y, groups = np.repeat(noise, 3, axis=0), np.repeat(y, 3), np.arange(900) // 3
    near = X + 1e-6 * np.random.default_rng(1).normal(size=X.shape)
    assert nearest_neighbour_auc(near, y) > 0.9
    assert nearest_neighbour_auc(near, y, groups) < 0.58
    assert nearest_neighbour_auc(X, y) < 0.58


def test_plain_combiners_count_votes_and_average_probabilities():
    X, y = blobs(300, 100)
    vote = StackingClassifier(MEMBERS, "vote", random_state=0).fit(X, y)
    majority = np.mean([member.predict(X) for member in vote.estimators_], axis=0) > 0.5
    np.testing.assert_array_equal(vote.predict(X), majority)
    mean = StackingClassifier(MEMBERS[:2], "mean", random_state=0).fit(X, y)
    proba = np.mean([member.predict_proba(X) for member in mean.estimators_], axis=0)
    np.testing.assert_array_equal(mean.predict(X), proba.argmax(axis=1))


@pytest.mark.parametrize("final", [None, "vote", "mean", LinearSVC(class_weight="balanced")])
def test_probabilities_are_of_the_real_population(final):
    model = StackingClassifier(MEMBERS, final, sampler=SMOTE(), cv=3, random_state=0)
    proba = model.fit(*blobs(950, 50)).predict_proba(blobs(3800, 200, seed=1)[0])
    assert proba[:, 1].mean() == pytest.approx(0.05, abs=0.015)


def test_a_splitter_need_not_hold_out_every_row():
    X, y = blobs(300, 100)
    order = np.random.default_rng(0).permutation(400)
    model = StackingClassifier(MEMBERS, cv=TimeSeriesSplit(3)).fit(X[order], y[order])
    assert roc_auc_score(y, model.predict_proba(X)[:, 1]) > 0.9


def test_members_can_be_tuned_by_name():
    model = StackingClassifier(MEMBERS).set_params(svm=TreeClassifier(), svm__max_depth=2)
    assert model.get_params()["svm__max_depth"] == 2
    assert model.fit(*blobs(60, 30)).named_estimators_.svm.get_depth() == 2
    assert isinstance(MEMBERS[2][1], LinearSVC)


@pytest.mark.parametrize(
    ("members", "message"),
    [([FisherLDA()], "pairs"), (MEMBERS * 2, "Rename"), ([("cv", FisherLDA())], "Rename")],
)
def test_malformed_members_are_explained(members, message):
    with pytest.raises(InputError, match=message):
        StackingClassifier(members).fit(*blobs(20, 20))


class Counted(GaussianNB):
    """Counts the calls to all its clones."""

    calls: ClassVar = Counter()

    def fit(self, X, y, sample_weight=None):
        self.calls["fit"] += 1
        return super().fit(X, y, sample_weight)

    def predict_proba(self, X):
        self.calls["predict_proba"] += 1
        return super().predict_proba(X)


@pytest.mark.parametrize(
    ("model", "calls_in_fit"),
    [
        (StackingClassifier([("a", Counted()), ("b", Counted())], "vote"), {"fit": 2}),
        (UnderBaggingClassifier(Counted(), 7), {"fit": 7}),
    ],
    ids=["vote", "bagging"],
)
def test_calibration_waits_for_its_first_use_and_keeps_to_the_fit(model, calls_in_fit):
    X = np.random.default_rng(0).normal(size=(300, 3))
    y, new = X[:, 0] + X[::-1, 1] > 1, X[:20].copy()
    expected = clone(model.set_params(random_state=0)).fit(X, y).predict_proba(new)
    Counted.calls.clear()
    model.fit(X, y)
    assert Counted.calls == calls_in_fit
    X[:] = 0
    model.set_params(random_state=1)
    np.testing.assert_array_equal(model.predict_proba(new), expected)
