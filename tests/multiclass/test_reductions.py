import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import multiclass
from sklearn.datasets import load_iris, make_blobs
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import ExtraTreeClassifier

from steelyard import Costs, InputError, load, save
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.meta import LeastCostClassifier
from steelyard.multiclass import ECOCClassifier, OneVsOneClassifier, OneVsRestClassifier
from support import blobs, payments

REDUCTIONS = [OneVsOneClassifier, OneVsRestClassifier, ECOCClassifier]
LABELS = np.array(["ant", "bee", "cat", "dog"])


def animals(seed=0):
    X, codes = make_blobs([120, 60, 40, 20], 4, centers=2.5 * np.eye(4), random_state=seed)
    return X, LABELS[codes]


@pytest.mark.parametrize("member", [LogisticRegression(), RidgeClassifier()])
@pytest.mark.parametrize("reduction", REDUCTIONS[:2])
def test_decides_as_scikit_learn_does(reduction, member):
    theirs = getattr(multiclass, reduction.__name__)(member).fit(*animals())
    probes = np.random.default_rng(0).normal(size=(1000, 4))
    ours = reduction(member, cv=None).fit(*animals())
    assert_array_equal(ours.predict(probes), theirs.predict(probes))


@pytest.mark.parametrize("decoding", ["hamming", "euclidean", "loss"])
@pytest.mark.parametrize("code", ["exhaustive", "dense", "sparse"])
def test_every_code_and_decoding_learns(code, decoding):
    model = ECOCClassifier(FisherLDA(), code=code, decoding=decoding, random_state=0)
    assert model.fit(*animals()).score(*animals(1)) > 0.85


@pytest.mark.parametrize("member", [None, RidgeClassifier()])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_probabilities_are_nearly_as_good_as_the_true_model(reduction, member):
    X, y = animals(1)
    proba = reduction(member, random_state=0).fit(*animals()).predict_proba(X)
    best = NewtonLogisticRegression().fit(*animals()).predict_proba(X)
    assert log_loss(y, proba) < log_loss(y, best) + 0.08
    assert_allclose(proba.mean(axis=0), [1 / 2, 1 / 4, 1 / 6, 1 / 12], atol=0.03)


def test_without_folds_a_margin_model_has_no_probabilities():
    assert not hasattr(OneVsOneClassifier(SVC(), cv=None), "predict_proba")


def test_a_users_matrix_may_point_either_way():
    X, y = animals()
    pairs = OneVsOneClassifier().fit(X, y)
    turned = ECOCClassifier(code=(-pairs.code_).tolist(), decoding="hamming").fit(X, y)
    assert_allclose(turned.decision_function(X), pairs.decision_function(X))
    assert_allclose(turned.predict_proba(X), pairs.predict_proba(X), atol=1e-12)
    assert turned.min_distance_ == 3.5


def test_members_see_the_users_labels_and_columns():
    X, y = animals()
    frame = pd.DataFrame(X, columns=list("wxyz"))
    member = LogisticRegression(class_weight={"ant": 1, "bee": 1, "cat": 1, "dog": 100})
    model = OneVsOneClassifier(member).fit(frame, y)
    assert model.estimators_[2].classes_.tolist() == ["ant", "dog"]
    assert model.estimators_[2].feature_names_in_.tolist() == list("wxyz")
    assert np.mean(model.predict(frame[list("zyxw")]) == "dog") > 0.1


def test_a_member_with_costs_votes_by_them():
    X, y = blobs(200, 40)
    member = LeastCostClassifier(costs=Costs.binary(1, fn=20, fp=1), random_state=0)
    model = OneVsOneClassifier(member).fit(X, y)
    assert_array_equal(model.predict(X), member.fit(X, y).predict(X))


@pytest.mark.parametrize("member", [FisherLDA(), KNeighborsClassifier(3), RidgeClassifier()])
@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_a_class_without_weight_is_never_predicted(reduction, member):
    X, y = animals()
    model = reduction(member, random_state=0).fit(X, y, y != "bee")
    assert "bee" not in model.predict(X[y != "bee"])
    assert model.predict_proba(X[y != "bee"])[:, 1].mean() < 0.02


@pytest.mark.parametrize("reduction", REDUCTIONS)
def test_one_seed_gives_one_model_on_any_number_of_workers(reduction):
    models = [reduction(ExtraTreeClassifier(), n_jobs=n, random_state=0) for n in (None, 2)]
    assert_array_equal(*(each.fit(*animals()).predict_proba(animals(1)[0]) for each in models))


def test_the_default_member_takes_a_raw_table_and_is_saved(tmp_path):
    frame, y = payments(300)
    y = np.where((y == "ok") & (frame["channel"] == "shop"), "local", y)
    model = OneVsOneClassifier().fit(pl.from_pandas(frame), y)
    save(model, tmp_path / "model")
    assert load(tmp_path / "model").score(frame, y) > 0.88


def test_works_in_a_search_over_a_pipeline():
    pipeline = make_pipeline(StandardScaler(), OneVsRestClassifier(NewtonLogisticRegression()))
    grid = {"onevsrestclassifier__estimator__alpha": [1e6, 1]}
    assert GridSearchCV(pipeline, grid, cv=2).fit(*animals()).best_index_ == 1


@pytest.mark.parametrize(
    ("option", "message"),
    [
        ({"code": "spares"}, "Did you mean 'sparse'"),
        ({"decoding": "manhattan"}, "decoding must be one of"),
        ({"estimator": LinearRegression()}, "scikit-learn classifier"),
        ({"estimator": SVC}, "instance"),
        ({"estimator": SVC(kernel="precomputed")}, "Pass the features"),
    ],
)
def test_bad_options_are_explained(option, message):
    with pytest.raises(InputError, match=message):
        ECOCClassifier(**option).fit(*animals())


@pytest.mark.parametrize("as_numbers", [False, True])
@pytest.mark.parametrize("reduction", REDUCTIONS[1:])
def test_class_weights_by_label_reach_members_that_face_groups(reduction, as_numbers):
    X, y = animals()
    labels, codes = np.unique(y, return_inverse=True)
    labels, y = (range(4), codes) if as_numbers else (labels, y)
    weights = np.array([1, 9, 1, 30])
    member = LogisticRegression(class_weight=dict(zip(labels, weights, strict=True)))
    by_class = reduction(member, random_state=0).fit(X, y)
    by_row = reduction(LogisticRegression(), random_state=0).fit(X, y, weights[codes])
    assert_allclose(by_class.margins(X), by_row.margins(X))


@pytest.mark.parametrize("container", [np.asarray, pl.DataFrame, sparse.csr_array])
def test_the_default_member_takes_missing_values_that_training_did_not_have(container):
    X, y = blobs(60, 20)
    model = OneVsOneClassifier().fit(container(X), y)
    found = model.predict_proba(container(np.array([[np.nan, 2], [X[:, 0].mean(), 2]])))
    assert_allclose(found[0], found[1])


class CountingSVC(LinearSVC):
    """Counts its fits. As a subclass, it is also scored member by member."""

    fits = 0

    def fit(self, X, y):
        type(self).fits += 1
        return super().fit(X, y)


def test_calibration_waits_for_its_first_use_and_keeps_what_fit_saw(monkeypatch):
    X, y = load_iris(return_X_y=True)
    expected = OneVsRestClassifier(LinearSVC(), random_state=0).fit(X, y).predict_proba(X)
    monkeypatch.setattr(CountingSVC, "fits", 0)
    rows = X.copy()
    model = OneVsRestClassifier(CountingSVC(), random_state=0).fit(rows, y)
    model.predict(X)
    assert CountingSVC.fits == 3
    rows[:] = 0
    model.set_params(estimator__C=1e-6, cv=2)
    pickled = pickle.dumps(model)
    assert len(pickled) < X.nbytes
    for each in (model, pickle.loads(pickled)):
        np.testing.assert_allclose(each.predict_proba(X), expected)
    assert CountingSVC.fits == 12


def test_one_product_gives_each_linear_members_own_margin():
    X, y = load_iris(return_X_y=True)
    code = [[1, 0, -1, 1], [-1, 1, 0, -1], [-1, -1, 1, 0]]
    stacked, each = (ECOCClassifier(m(), code=code).fit(X, y) for m in (LinearSVC, CountingSVC))
    np.testing.assert_allclose(stacked.margins(X), each.margins(X), atol=1e-9)
