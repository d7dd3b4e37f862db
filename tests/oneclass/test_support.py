import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn import svm
from sklearn.metrics.pairwise import pairwise_kernels, polynomial_kernel, rbf_kernel

from steelyard import InputError, load, save
from steelyard.oneclass import SVDD, OneClassSVM

pytestmark = pytest.mark.filterwarnings("error")

MELONS = json.loads(Path(__file__).with_name("watermelon.json").read_text())
BOTH = pytest.mark.parametrize("estimator", [OneClassSVM, SVDD])


def normal(n_rows, width=2, seed=0):
    return np.random.default_rng(seed).normal(size=(n_rows, width))


def check_case(estimator, case):
    X = np.array(MELONS["X"])[case["rows"]]
    model = estimator(case["nu"], kernel=case["kernel"], gamma=MELONS["gamma"], tol=1e-7).fit(X)
    assert_allclose(model.decision_function(X), case["decision_train"], atol=1e-6)
    assert_allclose(model.decision_function(MELONS["probes"]), case["decision_probes"], atol=1e-6)
    return model


@pytest.mark.parametrize("case", MELONS["one_class_svm"])
def test_one_class_svm_on_the_watermelons(case):
    model = check_case(OneClassSVM, case)
    assert model.offset_ == pytest.approx(case["rho"], abs=1e-6)
    assert -model.objective_ == pytest.approx(case["primal_objective"], rel=1e-6)
    if "coef" in case:
        assert_allclose(model.coef_, [case["coef"]], atol=1e-6)


@pytest.mark.parametrize("case", MELONS["svdd"])
def test_svdd_on_the_watermelons(case):
    model = check_case(SVDD, case)
    assert model.radius_**2 == pytest.approx(case["radius_squared"], abs=1e-6)
    assert_allclose(model.dual_coef_[0], np.array(case["alpha"])[model.support_], atol=1e-5)
    assert hasattr(model, "centre_") == ("centre" in case)
    if "centre" in case:
        assert_allclose(model.centre_, case["centre"], atol=1e-6)


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_scores_are_libsvms_over_nu_n(container):
    X, weights = normal(1500, 4), np.random.default_rng(1).uniform(0.5, 2, 1500)
    ours = OneClassSVM(gamma="scale", tol=1e-6).fit(container(X), sample_weight=weights)
    theirs = svm.OneClassSVM(nu=0.05, tol=1e-6).fit(X, sample_weight=weights)
    total = 0.05 * weights.sum()
    assert_allclose(ours.decision_function(X), theirs.decision_function(X) / total, atol=1e-6)
    assert_allclose(ours.score_samples(X), theirs.score_samples(X) / total, atol=1e-6)


def test_svdd_with_any_kernel_is_libsvm_on_shifted_distances():
    X = normal(150)
    gram = polynomial_kernel(X, degree=2, gamma=0.5, coef0=1)
    shifted = gram - (gram.diagonal() + gram.diagonal()[:, None]) / 2
    theirs = svm.OneClassSVM(kernel="precomputed", nu=0.1, tol=1e-8).fit(shifted)
    expected = 2 * theirs.decision_function(shifted) / 15
    for kernel in ("poly", lambda A, B: (A @ B.T / 2 + 1) ** 2):
        model = SVDD(0.1, kernel=kernel, degree=2, gamma=0.5, coef0=1, tol=1e-8).fit(X)
        assert_allclose(model.score_samples(X), expected, atol=1e-4)
    stored = SVDD(0.1, kernel="precomputed", tol=1e-8).fit(gram)
    assert_allclose(stored.score_samples(gram, diagonal=gram.diagonal()), expected, atol=1e-4)
    with pytest.raises(InputError, match="diagonal="):
        stored.predict(gram)


def test_svdd_on_a_precomputed_kernel_with_any_diagonal_can_be_saved(tmp_path):
    gram = polynomial_kernel(normal(40))
    model = SVDD(kernel="precomputed").fit(gram)
    save(model, tmp_path / "ball.steelyard")
    found = load(tmp_path / "ball.steelyard").score_samples(gram, gram.diagonal())
    assert_allclose(found, model.score_samples(gram, gram.diagonal()))


def test_with_a_constant_diagonal_svdd_scores_twice_the_one_class_svm():
    gram = rbf_kernel(normal(100))
    ball, plane = (e(kernel="precomputed", tol=1e-8).fit(gram) for e in (SVDD, OneClassSVM))
    assert_allclose(ball.decision_function(gram), 2 * plane.decision_function(gram), atol=1e-7)


@pytest.mark.parametrize(("scale", "offset"), [(1, 1e8), (1e-6, 0), (1e6, 0)])
def test_a_linear_ball_moves_and_grows_with_its_rows(scale, offset):
    X = normal(200)
    plain, moved = (SVDD(kernel="linear").fit(rows) for rows in (X, X * scale + offset))
    found = moved.score_samples(X * scale + offset) / scale**2
    assert_allclose(found, plain.score_samples(X), atol=1e-2)
    assert_allclose((moved.centre_ - offset) / scale, plain.centre_, atol=1e-3)


@BOTH
@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly"])
@pytest.mark.parametrize("nu", [0.001, 0.05, 0.5, 1])
@pytest.mark.parametrize("n_rows", [200, 700])
def test_nu_bounds_the_rejected_and_the_support_rows(estimator, kernel, nu, n_rows):
    X = normal(n_rows) + 3
    X[:20] = X[20:40]
    model = estimator(nu, kernel=kernel, gamma=0.5).fit(X)
    assert (model.predict(X) < 0).mean() <= nu <= len(model.support_) / len(X)

    alpha = np.zeros(len(X))
    alpha[model.support_] = model.dual_coef_[0]
    gram = pairwise_kernels(X, metric=kernel, filter_params=True, gamma=0.5, coef0=0)
    slack = np.maximum(-model.decision_function(X), 0).sum() / (nu * len(X))
    square = alpha @ gram @ alpha
    if estimator is SVDD:
        primal, dual = model.radius_**2 + slack, alpha @ gram.diagonal() - square
    else:
        primal, dual = square / 2 + slack - model.offset_, -square / 2
    assert alpha.sum() == pytest.approx(1)
    assert abs(primal - dual) <= 3e-3 * gram.diagonal().mean()


@BOTH
def test_the_default_rejects_a_small_share(estimator):
    assert 0.03 < (estimator().fit(normal(1000)).predict(normal(3000, seed=1)) < 0).mean() < 0.08


@BOTH
def test_the_low_rank_outline_is_near_the_exact_one(estimator):
    X = normal(2000)
    approximate = estimator(solver="low_rank", n_components=100, random_state=0).fit(X)
    assert approximate.solver_ == "low_rank"
    assert (approximate.predict(X) == estimator().fit(X).predict(X)).mean() > 0.98


@BOTH
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_identical_rows_are_inside(estimator, kernel):
    model = estimator(kernel=kernel).fit(np.full((30, 2), 0.1))
    assert model.predict([[0.1, 0.1], [-3, -3]]).tolist() == [1, -1]


@BOTH
@pytest.mark.parametrize("shape", [(200, 30), (100, 10), (200, 100)])
def test_the_default_rejects_about_nu_of_new_rows_in_many_columns(estimator, shape):
    X, new = normal(*shape), normal(2000, shape[1], seed=1)
    assert (estimator(gamma="scale").fit(X).predict(new) < 0).mean() > 0.25
    models = [estimator().fit(normal(*shape, seed=seed)) for seed in range(2, 8)]
    assert 0.03 < np.mean([model.predict(new) < 0 for model in models]) < 0.07
    assert np.mean([model.predict(2 * new) < 0 for model in models]) > 0.8


def test_a_widened_outline_is_one_for_both_methods_and_ignores_rows_without_weight():
    X = normal(150, 20)
    X[0] += 3
    plane = OneClassSVM(tol=1e-7).fit(X)
    padded = sparse.csr_array(np.vstack([X, X[:30] + 5]))
    ball = SVDD(tol=1e-7).fit(padded, sample_weight=np.arange(180) < 150)
    assert ball.gamma_ == pytest.approx(plane.gamma_) and plane.gamma_ < 0.5 / 20
    assert_allclose(ball.decision_function(X), 2 * plane.decision_function(X), atol=1e-6)
    assert plane.predict(X)[0] == -1
