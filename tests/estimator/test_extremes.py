"""Codes such as 99999, huge cells and far-off columns, in each family of estimators."""

import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.base import clone, is_outlier_detector
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline

from steelyard import AutoCostClassifier, InputError, SteelyardWarning
from steelyard.ensemble import SMOTEBaggingClassifier
from steelyard.features import TableEncoder
from steelyard.linear import FisherLDA, NewtonLogisticRegression
from steelyard.meta import LeastCostClassifier, ResampledClassifier
from steelyard.multiclass import OneVsRestClassifier
from steelyard.numerics.extremes import column_ranges, inlier_range
from steelyard.oneclass import (
    SVDD,
    ClusterDescription,
    DensityDescription,
    OneClassClassifier,
    OneClassSVM,
)
from steelyard.svm import BiasedPenaltySVC

pytestmark = pytest.mark.filterwarnings(
    "error::RuntimeWarning", "error::steelyard.SteelyardWarning"
)

SCALES = ["standard", "log", "quantile"]
ENCODING = [
    *(make_pipeline(TableEncoder(scale), NewtonLogisticRegression()) for scale in SCALES),
    AutoCostClassifier(method="logistic", n_jobs=1, random_state=0),
    LeastCostClassifier(random_state=0),
    OneVsRestClassifier(),
]
BY_DISTANCE = [
    BiasedPenaltySVC(),
    BiasedPenaltySVC(solver="low_rank", n_components=30, random_state=0),
    OneClassSVM(random_state=0),
    SVDD(random_state=0),
    DensityDescription(random_state=0),
    ClusterDescription(n_clusters=1, random_state=0),  # More would split the blob at random.
    OneClassClassifier(random_state=0),
]
EXACT = [NewtonLogisticRegression(), FisherLDA(), BiasedPenaltySVC(kernel="linear")]


def table(seed=0):
    rng = np.random.default_rng(seed)
    y = (rng.random(600) < 0.15).astype(int)
    X = pd.DataFrame(rng.normal(size=(600, 3)), columns=["useful", "noise", "other"])
    return X.assign(useful=X["useful"] + 2 * y), y


def with_cells(value, count=1):
    X, y = table()
    X.loc[np.flatnonzero(y == 0)[:count], "useful"] = value
    return X, y


def fit(estimator, X, y):
    return clone(estimator).fit(*([X[y == 0]] if is_outlier_detector(estimator) else [X, y]))


def auc(estimator, training, test=None):
    model, (X, y) = fit(estimator, *training), test or table(1)
    if hasattr(model, "predict_proba"):
        return roc_auc_score(y, model.predict_proba(X)[:, 1])
    return roc_auc_score(y, model.decision_function(X) * (-1 if is_outlier_detector(model) else 1))


@pytest.mark.parametrize(
    ("values", "inliers"),
    [
        ([0, 1, 99999], (0, 1)),
        ([-999, *range(50), 9999, 99999], (0, 49)),
        ([*range(28), *[999] * 500], (0, 27)),
        ([0, 99999], (0, 99999)),
        (2.0 ** np.arange(40), (1, 2.0**39)),
        ([*range(50), *range(10_000, 10_030)], (0, 10_029)),
    ],
)
def test_what_is_extreme(values, inliers):
    assert inlier_range(np.array(values, dtype=float)) == inliers


@pytest.mark.parametrize("shape", [(40, 3), (1500, 1), (5000, 7), (600, 600)])
def test_the_sample_misses_no_extreme_cell(shape):
    X = np.random.default_rng(0).normal(size=shape)
    X[1, 0], X[-1, -1] = 1e4, -1e4
    whole, inliers = column_ranges(X)
    assert whole.tolist() == [X.min(axis=0).tolist(), X.max(axis=0).tolist()]
    assert list(map(tuple, inliers.T)) == [inlier_range(column) for column in np.sort(X, axis=0).T]


@pytest.mark.parametrize("estimator", ENCODING, ids=str)
@pytest.mark.parametrize(("value", "count"), [(99999, 1), (99999, 60), (1e300, 1), (np.inf, 30)])
def test_models_that_encode_are_not_misled(estimator, value, count):
    warnings.filterwarnings("ignore", "A repeated value .* 99999 in 'useful'")
    assert auc(estimator, with_cells(value, count)) > 0.88  # 0.89 without those cells


def test_three_dates_of_1900():
    def dated(X, y):
        days = pd.to_timedelta((100 * X["useful"]).round(), unit="D")
        return X.assign(useful=pd.Timestamp("2020-01-01") + days), y

    X, y = dated(*table())
    X.loc[np.flatnonzero(y)[:3], "useful"] = pd.Timestamp("1900-01-01")
    assert auc(ENCODING[0], (X, y), dated(*table(1))) > 0.87


def test_the_encoder_marks_what_it_draws_in():
    X = pd.DataFrame({"days": [-np.inf, 1, 2, 3, 4, 99999]})
    encoder = TableEncoder().fit(X)
    assert encoder.get_feature_names_out().tolist() == ["days", "days is extreme"]
    scores = (np.array([1, 1, 2, 3, 4, 4]) - 2.5) / np.std([1, 2, 3, 4])
    np.testing.assert_allclose(encoder.transform(X).T, [scores, [-1, 0, 0, 0, 0, 1]])


@pytest.mark.parametrize("scale", SCALES)
@pytest.mark.parametrize("size", [1.7e308, 1e-310])
def test_the_encoder_does_not_care_for_the_unit(scale, size):
    X = np.random.default_rng(0).uniform(-1, 1, (200, 2))
    X[:5, 0], X[5:9, 0] = np.inf, np.nan
    expected = TableEncoder(scale).fit_transform(X)
    np.testing.assert_allclose(TableEncoder(scale).fit_transform(X * size), expected, atol=1e-9)


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.floats(allow_nan=False), min_size=2, max_size=12), st.sampled_from(SCALES))
def test_any_numbers_are_encoded_in_order_and_within_bounds(values, scale):
    X = np.sort(values)[:, None]
    encoded = TableEncoder(scale).fit_transform(X)
    assert (np.abs(encoded) <= 8).all()
    assert (np.diff(encoded, axis=0) >= -1e-12).all()


@pytest.mark.parametrize("estimator", BY_DISTANCE, ids=str)
@pytest.mark.parametrize("value", [99999, -1e100])
def test_one_far_row_leaves_distances_as_they_were(estimator, value):
    assert auc(estimator, with_cells(value)) == pytest.approx(auc(estimator, table()), abs=0.025)


@pytest.mark.parametrize("value", [99999, -1e100])
def test_one_far_row_gets_no_cluster_of_its_own(value):
    model = fit(ClusterDescription(n_clusters=2, random_state=0), *with_cells(value))
    assert np.abs(model.cluster_centers_).max() < 1.5


@pytest.mark.parametrize("estimator", EXACT + BY_DISTANCE, ids=str)
def test_a_constant_column_of_1e9_is_as_one_of_zeros(estimator):
    def score(value):
        return auc(estimator, *((X.assign(other=value), y) for X, y in (table(), table(1))))

    assert score(1e9) == pytest.approx(score(0.0), abs=0.01)


def test_gamma_is_scikit_learns_unless_an_offset_swells_it():
    X, y = table()
    moved = X.to_numpy() + np.array([0, 5, 20])
    assert BiasedPenaltySVC().fit(moved, y).gamma_ == pytest.approx(1 / (3 * moved.var()))
    with pytest.raises(InputError, match="drowns"):
        BiasedPenaltySVC(kernel="poly").fit(X.assign(other=1e9), y)


@pytest.mark.parametrize("estimator", EXACT + BY_DISTANCE, ids=str)
def test_huge_cells_are_refused_in_training_and_scored_in_new_rows(estimator):
    with pytest.raises(InputError, match=r"'useful' holds a value of 1e\+150 or more"):
        fit(estimator, *with_cells(1e300))
    with pytest.raises(InputError, match="infinity in column 'useful', row 1"):
        fit(estimator, *with_cells(np.inf))
    new = pd.DataFrame([[1.7e308, -1.7e308, 0]], columns=["useful", "noise", "other"])
    assert np.isfinite(fit(estimator, *table()).decision_function(new)).all()


@pytest.mark.parametrize("estimator", [*EXACT, SVDD(kernel="linear")], ids=str)
def test_an_exact_method_names_the_cell_that_rules_it(estimator):
    with pytest.warns(SteelyardWarning, match="'useful' holds 99999"):
        fit(estimator, *with_cells(99999))


def test_sparse_cells_are_named_too():
    for value, message in [(1e300, "'x2' holds a value"), (np.inf, "column 'x2', row 8")]:
        X, y = table()
        X.iloc[7, 2] = value
        with pytest.raises(InputError, match=message):
            NewtonLogisticRegression().fit(sparse.csr_array(X), y)


@pytest.mark.parametrize(
    "estimator",
    [ResampledClassifier(random_state=0), SMOTEBaggingClassifier(n_estimators=10, random_state=0)],
    ids=str,
)
def test_rare_rows_with_infinity_are_resampled(estimator):
    X, y = table()
    X.loc[np.flatnonzero(y)[:20], "useful"] = np.inf
    assert auc(estimator, (X, y)) > 0.8
