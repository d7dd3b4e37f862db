import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.dummy import DummyClassifier
from sklearn.neighbors import KNeighborsClassifier

from steelyard import Costs, InputError, SteelyardWarning, load, save
from steelyard.linear import FisherLDA
from steelyard.meta import LeastCostClassifier, MetaCostClassifier
from support import blobs

FIVE_TO_ONE = Costs.matrix([[0, 1], [5, 0]], [0, 1])
PLAIN = Costs.matrix([[0, 1], [1, 0]], [0, 1])

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")


class FourToOne(DummyClassifier):
    def predict_proba(self, X):
        return np.tile([0.8, 0.2], (len(X), 1))


class Recogniser(ClassifierMixin, BaseEstimator):
    """Says 1 for exactly the rows that it was trained on."""

    def fit(self, X, y):
        self.classes_, self.seen_ = np.unique(y), X[:, 0]
        return self

    def predict(self, X):
        return np.isin(X[:, 0], self.seen_).astype(int)


def test_the_worked_example_and_a_single_remaining_label(tmp_path):
    X, y = blobs(40, 20)
    with pytest.warns(SteelyardWarning, match="no training row is '0'"):
        model = MetaCostClassifier(FourToOne(), FIVE_TO_ONE, voting="soft").fit(X, y)
    assert model.relabelled_.index.tolist() == list(range(40))
    assert model.relabelled_.iloc[0].tolist() == pytest.approx([0, 1, 1.0 - 0.8])
    save(model.set_params(estimator=None), tmp_path / "model")
    assert load(tmp_path / "model").predict_proba(X[:1]).tolist() == [[0, 1]]


@pytest.mark.parametrize(
    ("options", "share"),
    [
        ({"judges": "in-bag"}, 1),
        ({"judges": "out-of-bag"}, 0),
        ({}, 1 - np.exp(-1)),
        ({"max_samples": 0.25}, 1 - np.exp(-0.25)),
        ({"max_samples": 400}, 1 - np.exp(-2)),
    ],
)
def test_which_models_judge_a_row(options, share):
    model = MetaCostClassifier(Recogniser(), voting="hard", random_state=0, **options).fit(
        *blobs(100, 100)
    )
    assert model.training_proba_[:, 1].mean() == pytest.approx(share, abs=0.01)


def test_a_row_in_every_resample_is_judged_by_all():
    model = MetaCostClassifier(Recogniser(), n_estimators=1, judges="out-of-bag", random_state=0)
    assert_allclose(model.fit(*blobs(50, 50)).training_proba_.sum(axis=1), 1)


def test_plain_costs_give_the_bagged_prediction_and_the_final_model_learns_it():
    X, y = blobs(100, 60)
    model = MetaCostClassifier(
        KNeighborsClassifier(), PLAIN, n_estimators=7, voting="hard", random_state=0
    )
    labels = model.fit(X, y).training_labels_
    assert_array_equal(labels, model.training_proba_.argmax(axis=1))
    assert_array_equal(model.relabelled_.index, np.flatnonzero(labels != y))
    assert_array_equal(model.predict(X), KNeighborsClassifier().fit(X, labels).predict(X))


def test_soft_votes_approach_the_bayes_rule():
    X, y = blobs(800, 200)
    model = MetaCostClassifier(FisherLDA(), FIVE_TO_ONE, voting="soft", random_state=0).fit(X, y)
    chance = FisherLDA().fit(X, y).predict_proba(X)[:, 1]
    assert np.mean(model.training_labels_ == (chance > 1 / 6)) > 0.99


def test_resamples_that_lack_a_class_keep_their_columns_aligned():
    y = np.repeat(["a", "b", "c"], [1, 30, 30])
    X = np.searchsorted(["a", "b", "c"], y)[:, None] + np.linspace(0, 0.1, 61)[:, None]
    model = MetaCostClassifier(KNeighborsClassifier(1), voting="soft", n_estimators=20)
    assert_array_equal(model.set_params(random_state=0).fit(X, y).training_labels_, y)
    assert 0 < model.training_proba_[0, 0] < 1


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"judges": "out_of_bag"}, "Did you mean 'out-of-bag'"),
        ({"max_samples": 1.5}, "max_samples must be"),
        ({"n_estimators": 0}, "n_estimators must be"),
        ({"estimator": LeastCostClassifier()}, "count twice"),
    ],
)
def test_bad_options_are_explained(option, message):
    with pytest.raises(InputError, match=message):
        MetaCostClassifier(**option).fit(*blobs(20, 10))
