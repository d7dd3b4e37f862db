import pickle

import numpy as np
import polars as pl
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier
from threadpoolctl import threadpool_limits

from steelyard import Costs, decide, ensemble, load, save
from steelyard.errors import InputError, SteelyardWarning
from steelyard.linear import NewtonLogisticRegression
from steelyard.sampling import SMOTE
from steelyard.trees import TreeClassifier
from support import blobs, payments

pytestmark = pytest.mark.filterwarnings("ignore:.*ended (early|after)")

PLAIN = ["AdaBoostClassifier", "BaggingClassifier"]
every_method = pytest.mark.parametrize("name", ensemble.__all__)
rare_methods = pytest.mark.parametrize("name", sorted({*ensemble.__all__} - {*PLAIN}))


def build(name, member=None, n_estimators=5, **options):
    if name == "StackingClassifier":
        members = [("one", member or TreeClassifier(max_depth=3)), ("two", TreeClassifier())]
        return ensemble.StackingClassifier(members, cv=3, random_state=0, **options)
    model = getattr(ensemble, name)(n_estimators=n_estimators, random_state=0, **options)
    return model.set_params(estimator=member) if hasattr(model, "estimator") else model


@every_method
@pytest.mark.parametrize("member", [None, NewtonLogisticRegression()])
def test_probabilities_average_to_the_real_share(name, member):
    proba = (
        build(name, member, 10 if member else 20)
        .fit(*blobs(1900, 100))
        .predict_proba(blobs(3800, 200, 1)[0])
    )
    assert proba[:, 1].mean() == pytest.approx(0.05, abs=0.025)


@rare_methods
def test_costs_decide_from_calibrated_probabilities(name):
    costs = Costs.binary(positive=1, fn=10, fp=1)
    model = build(name, costs=costs).fit(*blobs(1900, 100))
    X, _ = blobs(3800, 200, seed=1)
    proba = model.predict_proba(X)
    assert getattr(model, "calibration_", "held-out") in ("out-of-bag", "held-out")
    assert proba[:, 1].mean() == pytest.approx(0.05, abs=0.012)
    np.testing.assert_array_equal(model.predict(X), proba[:, 1] > 1 / 11)


@rare_methods
def test_a_raw_frame_with_a_dropped_cost_column(name, tmp_path):
    X, y = payments()
    costs = Costs.binary(positive="fraud", fn="amount", fp=10)
    # On so few rows, later rounds fit noise, and a date's five parts then add up to the most.
    short = {"n_rounds": 10} if name == "EasyEnsembleClassifier" else {}
    model = build(name, costs=costs, drop="amount", **short).fit(X, y)
    decided = decide(model.predict_proba(X), costs, labels=model.classes_, data=X)
    np.testing.assert_array_equal(model.predict(pl.from_pandas(X[X.columns[::-1]])), decided)
    importances = dict(zip(X, model.feature_importances_, strict=True))
    assert importances["amount"] == 0
    assert max(importances, key=importances.get) == "risk"
    member = model.estimators_[0]
    assert set(member.predict(X)) <= {"fraud", "ok"}
    np.testing.assert_array_equal(member.predict_proba(X.to_numpy()), member.predict_proba(X))
    save(model, tmp_path / "model.steelyard")
    for copy in (load(tmp_path / "model.steelyard"), pickle.loads(pickle.dumps(model))):
        np.testing.assert_array_equal(copy.predict(X), decided)
        np.testing.assert_array_equal(copy.estimators_[0].predict(X), member.predict(X))


@every_method
def test_many_classes_and_a_member_without_weights(name):
    y = np.repeat(["a", "b", "c"], [200, 60, 30])
    X = np.random.default_rng(0).normal(size=(290, 3)) + 2 * (y[:, None] == ["a", "b", "c"])
    model = build(name, KNeighborsClassifier(), 3).fit(X, y, 1 + np.arange(290) % 2)
    assert roc_auc_score(y, model.predict_proba(X), multi_class="ovr") > 0.9
    assert model.estimators_[0].classes_.tolist() == ["a", "b", "c"]


@every_method
def test_threads_change_nothing(name):
    X, y = blobs(5000, 150)
    with threadpool_limits(1):
        alone = build(name).fit(X, y).predict_proba(X)
    np.testing.assert_array_equal(build(name, n_jobs=3).fit(X, y).predict_proba(X), alone)


@every_method
def test_a_class_of_no_weight_is_never_predicted(name):
    X, y = blobs(200, 60)
    y[:20] = 2
    model = build(name).fit(X, y, y < 2)
    assert 2 not in model.predict(X)
    assert model.predict_proba(X)[:, 2].mean() < 0.02


@pytest.mark.parametrize("name", ["SMOTEBaggingClassifier", "SMOTEBoostClassifier"])
@pytest.mark.parametrize("rare", [1, 5])
def test_a_tiny_class_is_named_once(name, rare):
    model = build(name, costs=Costs.binary(positive=1, fn=10, fp=1))
    with pytest.warns(SteelyardWarning, match="Class '1' has only") as caught:
        model.fit(*blobs(40, rare))
    assert sum("has only" in str(warning.message) for warning in caught) == 1


@pytest.mark.parametrize(
    ("name", "option"),
    [
        ("UnderBaggingClassifier", {"n_estimators": 0}),
        ("UnderBaggingClassifier", {"estimator": TreeClassifier}),
        ("UnderBaggingClassifier", {"estimator": LinearRegression()}),
        ("BaggingClassifier", {"max_samples": 1.5}),
        ("BalancedBaggingClassifier", {"max_features": 3}),
        ("BalancedBaggingClassifier", {"replacement": True, "sampler": SMOTE()}),
        ("BalancedRandomForestClassifier", {"max_samples": 0.5}),
        ("BalancedRandomForestClassifier", {"class_weight": "even"}),
        ("BalancedRandomForestClassifier", {"criterion": "mse"}),
        ("RUSBoostClassifier", {"algorithm": "SAMME.R"}),
        ("AdaBoostClassifier", {"learning_rate": 0}),
        ("AdaCostClassifier", {"cost_exponent": -1}),
        ("EasyEnsembleClassifier", {"n_rounds": 0}),
        ("SelfPacedEnsembleClassifier", {"k_bins": 0}),
        ("SMOTEBoostClassifier", {"sampling_strategy": 2.0}),
    ],
)
def test_a_bad_option_is_named(name, option):
    with pytest.raises(InputError, match=next(iter(option))):
        getattr(ensemble, name)(**option).fit(*blobs(20, 10))


def test_a_class_of_copies_of_one_row_cannot_be_held_out():
    X, y = blobs(200, 8)
    X[y == 1] = 5.0
    model = build("RUSBoostClassifier", costs=Costs.binary(positive=1, fn=10, fp=1)).fit(X, y)
    assert model.calibration_ == "prior shift"
    assert model.predict(X)[y == 1].all()


def test_a_generator_seeds_as_well_as_a_number():
    X, y = blobs(200, 30)
    model = build("UnderBaggingClassifier")
    first, second = (
        model.set_params(random_state=np.random.default_rng(1)).fit(X, y).predict_proba(X)
        for _ in range(2)
    )
    np.testing.assert_array_equal(first, second)
