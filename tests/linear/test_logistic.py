import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits
from watermelon import watermelons

from steelyard import InputError, SteelyardWarning
from steelyard.linear import NewtonLogisticRegression
from steelyard.numerics.logistic import fit_logistic
from steelyard.numerics.softmax_loss import working_type
from support import blobs

pytestmark = pytest.mark.filterwarnings("error")


def problem(n_rows, n_features, n_classes, seed=0):
    X, y = make_classification(
        n_rows, n_features, n_informative=5, n_redundant=0, n_classes=n_classes, random_state=seed
    )
    return X, y, np.random.default_rng(seed).uniform(0.2, 3, n_rows)


def largest_slope(model, X, y, weights):
    """The objective's gradient, written out plainly, in units of each column."""
    residuals = (model.predict_proba(X) - (y[:, None] == model.classes_)) * weights[:, None]
    residuals = residuals[:, -len(model.coef_) :]
    slopes = (residuals.T @ X + model.alpha * model.coef_) / np.abs(X).max(axis=0)
    return max(np.abs(slopes).max(), model.fit_intercept * np.abs(residuals.sum(axis=0)).max())


def test_the_watermelon_exercise():
    X, y = watermelons()
    model = NewtonLogisticRegression(alpha=0).fit(X, y)
    assert_allclose(model.coef_, [[3.1583296623, 12.5211957919]], atol=1e-7)
    assert_allclose(model.intercept_, [-4.4288645102], atol=1e-7)
    assert model.loss_ == pytest.approx(8.6836605842)
    assert np.flatnonzero(model.predict(X) != y).tolist() == [5, 6, 7, 13, 14]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("shape", [(200, 6, 2), (200, 6, 4), (400, 140, 2), (400, 30, 6)])
def test_agrees_with_scikit_learn(shape, fit_intercept):
    X, y, weights = problem(*shape)
    ours = NewtonLogisticRegression(fit_intercept=fit_intercept).fit(X, y, weights)
    theirs = LogisticRegression(solver="newton-cg", tol=1e-11, fit_intercept=fit_intercept)
    theirs.fit(X, y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-5)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("seed", range(12))
def test_reaches_the_minimum_in_any_units(seed):
    rng = np.random.default_rng(seed)
    X, y, weights = problem(300, rng.choice([5, 40, 400]), rng.choice([2, 3, 7]), seed)
    X = (X + rng.normal(size=X.shape[1]) * 100) * 10 ** rng.uniform(-2, 2, X.shape[1])
    model = NewtonLogisticRegression(10 ** rng.uniform(-1, 2)).fit(X, y, weights)
    assert largest_slope(model, X, y, weights) < 1e-4


def test_a_large_rare_problem_is_solved_alike_on_any_threads():
    X, y = blobs(90_000, 300)
    fits = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            fits.append(NewtonLogisticRegression().fit(X, y))
    assert_array_equal(fits[0].coef_, fits[1].coef_)
    assert largest_slope(fits[0], X, y, np.ones(len(y))) < 2e-8 * len(y)


@pytest.mark.parametrize("shape", [(150, 8, 2), (300, 60, 3), (100, 300, 3)])
def test_sparse_rows_give_the_dense_model(shape):
    X, y, weights = problem(*shape)
    X[np.abs(X) < 1] = 0
    dense = NewtonLogisticRegression().fit(X, y, weights)
    model = NewtonLogisticRegression().fit(sparse.csc_matrix(X), y, weights)
    assert_allclose(model.predict_proba(sparse.csr_array(X)), dense.predict_proba(X), atol=1e-5)


@pytest.mark.parametrize("shape", [(300, 5, 2), (300, 5, 3), (1500, 40, 4)])
def test_collinear_and_constant_columns_change_nothing(shape):
    X, y, _ = problem(*shape)
    padded = np.column_stack([X, X[:, 0], X[:, 1] - 2 * X[:, 2], np.full(len(X), 0.1)])
    plain = NewtonLogisticRegression(alpha=0).fit(X, y)
    model = NewtonLogisticRegression(alpha=0).fit(padded, y)
    assert_allclose(model.predict_proba(padded), plain.predict_proba(X), atol=1e-5)
    assert np.abs(model.coef_).max() < 2 * np.abs(plain.coef_).max()


@pytest.mark.parametrize("n_classes", [2, 3])
def test_separable_rows_get_finite_coefficients_and_a_warning(n_classes):
    y = np.repeat(np.arange(n_classes), 10)
    X = (10 * y + np.linspace(0, 1, len(y)))[:, None]
    with pytest.warns(SteelyardWarning, match="separable.*alpha above 0"):
        model = NewtonLogisticRegression(alpha=0).fit(X, y)
    assert np.isfinite(model.coef_).all()
    assert model.score(X, y) == NewtonLogisticRegression().fit(X, y).score(X, y) == 1


def test_a_column_that_separates_only_some_rows_is_reported_too():
    X, y = blobs(60, 40)
    with pytest.warns(SteelyardWarning, match="separable"):
        NewtonLogisticRegression(alpha=0).fit(np.column_stack([X, np.arange(100) > 94]), y)


def test_a_far_outlier_on_its_own_side_does_not_stall_the_fit():
    X, y = blobs(100, 100)
    plain = NewtonLogisticRegression(alpha=0).fit(X, y)
    with pytest.warns(SteelyardWarning, match="far from its other values"):
        model = NewtonLogisticRegression(alpha=0).fit(np.vstack([X, [1e10, 0]]), np.append(y, 1))
    assert_allclose(model.coef_, plain.coef_, rtol=1e-6)


def test_rows_of_zero_weight_play_no_part():
    X, y = np.array([[9], [-9], [-0.5], [0.5], [1.5], [2.5]]), np.array([0, 0, 0, 1, 1, 1])
    model = NewtonLogisticRegression(alpha=0.01).fit(X, y, [0, 0, 1, 1, 1, 1])
    assert model.predict(X[2:]).tolist() == [0, 1, 1, 1]


def test_a_class_without_weight_gets_no_probability():
    X, y, _ = problem(200, 6, 3)
    proba = NewtonLogisticRegression(alpha=0.5).fit(X, y, y != 1).predict_proba(X)
    assert proba[:, 1].max() < 1e-8


def test_a_warm_start_saves_steps_and_a_bad_one_does_no_harm():
    X, y, weights = problem(500, 6, 3)
    cold = fit_logistic(X, y, weights, 3)
    warm = fit_logistic(X, y, weights, 3, start=fit_logistic(X, y, weights, 3, alpha=3))
    misled = fit_logistic(X, y, weights, 3, start=fit_logistic(-X, y, weights, 3))
    assert warm.n_iter < cold.n_iter
    assert_allclose([warm.coef, misled.coef], [cold.coef] * 2, atol=1e-6)


def test_frames_are_matched_by_name_and_labels_kept():
    X, y = blobs(40, 20)
    frame, labels = pd.DataFrame(X, columns=["a", "b"]), np.array(["好", "bad"])[y]
    model = NewtonLogisticRegression().fit(frame, labels)
    expected = np.array(["好", "bad"])[NewtonLogisticRegression().fit(X, y).predict(X)]
    assert_array_equal(model.predict(frame[["b", "a"]]), expected)
    with pytest.raises(InputError, match=r"'town'.*TableEncoder"):
        model.fit(frame.assign(town="Lyon"), labels)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n_classes", "l1_ratio"), [(2, 1.0), (2, 0.5), (3, 1.0), (4, 0.3)])
def test_the_l1_penalty_agrees_with_scikit_learn(n_classes, l1_ratio, container):
    X, y, weights = problem(200, 15, n_classes)
    ours = NewtonLogisticRegression(20, l1_ratio=l1_ratio).fit(container(X), y, weights)
    # Lighter rows stand for a stronger penalty, whose parameter varies with the release.
    theirs = LogisticRegression(l1_ratio=l1_ratio, solver="saga", tol=1e-10)
    theirs.set_params(max_iter=10_000, random_state=0).fit(X, y, weights / 20)
    assert_allclose(ours.coef_, theirs.coef_, atol=2e-4)
    assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=2e-4)
    assert_array_equal(ours.coef_ == 0, theirs.coef_ == 0)
    assert 0 < np.count_nonzero(ours.coef_) < ours.coef_.size


@pytest.mark.parametrize("class_weight", ["balanced", {0: 0.5, 2: 7}])
def test_class_weight_agrees_with_scikit_learn(class_weight):
    X, y, weights = problem(200, 6, 3)
    ours = NewtonLogisticRegression(class_weight=class_weight).fit(X, y, weights)
    theirs = LogisticRegression(class_weight=class_weight, solver="newton-cg", tol=1e-11)
    assert_allclose(ours.coef_, theirs.fit(X, y, weights).coef_, atol=1e-5)


@pytest.mark.parametrize("shape", [(4000, 40, 2), (400, 600, 2), (3000, 50, 5)])
def test_float32_products_reach_the_minimum_of_float64(shape):
    X, y, weights = problem(*shape)
    X = np.column_stack([X, X[:, 0], X[:, 1] + 30])
    assert working_type(X, weights, 1.0, 1e-8) == np.float32
    exact = NewtonLogisticRegression(tol=1e-12).fit(X, y, weights)
    for rows in (X, X.astype(np.float32)):
        model = NewtonLogisticRegression().fit(rows, y, weights)
        assert model.loss_ == pytest.approx(exact.loss_, rel=1e-6)
        assert_allclose(model.predict_proba(rows), exact.predict_proba(X), atol=1e-4)


def test_empty_sparse_columns_get_no_weight():
    X, y, _ = problem(100, 6, 3)
    padded = sparse.hstack([sparse.csr_array((100, 5000)), sparse.csr_array(X)], format="csr")
    model = NewtonLogisticRegression().fit(padded, y)
    assert not model.coef_[:, :5000].any()
    assert_allclose(model.coef_[:, 5000:], NewtonLogisticRegression().fit(X, y).coef_, atol=1e-6)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("cell", [np.nan, np.inf])
def test_a_bad_cell_is_refused_though_its_coefficient_is_zero(cell, dtype):
    X, y = blobs(40, 20)
    X = np.column_stack([X, np.zeros(60)]).astype(dtype)
    model = NewtonLogisticRegression().fit(X, y)
    X[3, 2] = cell
    for rows in (X, sparse.csr_array(X)):
        with pytest.raises(InputError, match="column 'x2', row 4"):
            model.predict(rows)


def test_running_out_of_steps_is_reported():
    with pytest.warns(SteelyardWarning, match="did not converge in 1 "):
        NewtonLogisticRegression(max_iter=1).fit(*blobs(40, 20))


@pytest.mark.parametrize(
    "option",
    [
        {"alpha": -1},
        {"alpha": "1"},
        {"tol": np.nan},
        {"max_iter": 0},
        {"l1_ratio": 2},
        {"class_weight": "even"},
    ],
)
def test_bad_options_are_named(option):
    with pytest.raises(InputError, match=f"{next(iter(option))} must be"):
        NewtonLogisticRegression(**option).fit(*blobs(10, 10))
