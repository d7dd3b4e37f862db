import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sklearn.linear_model import RidgeClassifier
from sklearn.pipeline import make_pipeline

from steelyard import Costs, InputError
from steelyard.features import TableEncoder
from steelyard.oneclass import (
    SVDD,
    ClusterDescription,
    DensityDescription,
    OneClassClassifier,
    OneClassSVM,
)
from support import blobs, payments


@pytest.mark.parametrize(("target", "label"), [("common", 0), ("rare", 1), (1, 1)])
@pytest.mark.parametrize(
    "description", [OneClassSVM(), SVDD(), DensityDescription(), ClusterDescription(n_clusters=1)]
)
def test_any_description_of_either_class(description, target, label):
    (X, y), (new, truth) = blobs(300, 60, shift=3.5), blobs(500, 500, seed=1, shift=3.5)
    model = OneClassClassifier(description, target_class=target, random_state=0).fit(X, y)
    assert model.target_class_ == label
    assert (model.predict(new) == truth).mean() > 0.9
    assert_array_equal(model.predict(new), model.decision_function(new) > 0)


def test_other_rows_move_only_the_threshold():
    X, y = blobs(200, 3, shift=3)
    near = OneClassClassifier(random_state=0).fit(X, y)
    far = OneClassClassifier(random_state=0).fit(X + 5 * y[:, None], y)
    assert_array_equal(near.estimator_.score_samples(X), far.estimator_.score_samples(X))
    assert far.threshold_ < near.threshold_


@pytest.mark.parametrize("miss", [1, 20])
def test_the_threshold_is_near_the_cheapest_for_new_rows(miss):
    (X, y), (new, truth) = blobs(1800, 200, shift=2), blobs(9000, 1000, seed=1, shift=2)
    costs = Costs.binary(positive=1, fn=miss, fp=1)
    model = OneClassClassifier(DensityDescription(), costs, random_state=0).fit(X, y)
    prices, scores = np.where(truth, miss, 1), model.estimator_.score_samples(new)
    best = min(prices @ ((scores < cut) != truth) for cut in np.linspace(-12, -1, 200))
    assert prices @ (model.predict(new) != truth) < 1.1 * best


def test_rejected_rows_get_the_cheapest_other_label():
    X, y = blobs(200, 40, shift=4)
    labels = np.where(y == 0, "ok", np.tile(["probe", "probe", "theft"], 80))
    costs = Costs.matrix([[0, 1, 1], [3, 0, 1], [30, 30, 0]], labels=["ok", "probe", "theft"])
    model = OneClassClassifier(costs=costs, random_state=0).fit(X, labels)
    assert set(model.predict(X)) == {"ok", "theft"}
    assert_array_equal(model.classes_[model.decision_function(X).argmax(axis=1)], model.predict(X))


def test_a_raw_frame_with_per_row_costs():
    frame, y = payments()
    description = make_pipeline(TableEncoder(), DensityDescription())

    def flagged(price):
        costs = Costs.binary(positive="fraud", fn="amount", fp=price)
        model = OneClassClassifier(description, costs, drop=["amount"], random_state=0)
        return (model.fit(frame, y).predict(frame) == "fraud").mean()

    assert flagged(1) > 0.5 > flagged(30)


def test_scores_stay_finite_when_no_threshold_pays():
    X, y = blobs(200, 5, shift=0)
    X[y == 1] /= 100
    model = OneClassClassifier(DensityDescription(), Costs.binary(1, fn=1, fp=1), random_state=0)
    assert not model.fit(X, y).predict(X).any()
    assert np.isfinite(model.decision_function(X)).all()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_class": "usual"}, "target_class"),
        ({"target_class": "rare"}, "too few different rows"),
        ({"estimator": RidgeClassifier()}, "must describe one class"),
        ({"estimator": SVDD(kernel="precomputed")}, "as a function"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(InputError, match=message):
        OneClassClassifier(**options).fit(*blobs(30, 1))


def test_a_single_class_is_sent_to_the_description():
    with pytest.raises(InputError, match="Fit the description by itself"):
        OneClassClassifier().fit(np.eye(5), ["ok"] * 5)


def test_the_default_needs_no_scaling():
    X, y = blobs(200, 30)
    plain, stretched = (OneClassClassifier(random_state=0).fit(X * s, y) for s in (1, [1, 1e4]))
    assert_array_equal(plain.predict(X), stretched.predict(X * [1, 1e4]))
