"""Against solutions of the primal problems by a general convex solver, and against LIBSVM."""

import json
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.metrics.pairwise import laplacian_kernel, pairwise_kernels, rbf_kernel
from sklearn.preprocessing import OneHotEncoder
from sklearn.svm import SVC

from steelyard import Costs, InputError
from steelyard.svm import BiasedPenaltySVC, CostSensitiveHingeSVC
from support import blobs

MELONS = json.loads(Path(__file__).with_name("watermelon.json").read_text())
COSTS = Costs.binary(positive=1, fn=5, fp=1)


def check_case(estimator, case, **options):
    rows = case.get("rows", slice(None))
    X, y = np.array(MELONS["X"])[rows], np.array(MELONS["y"])[rows]
    costs = Costs.binary(positive=1, fn=case["c_pos"], fp=case["c_neg"])
    options |= {"C": case["C"], "kernel": case["kernel"], "gamma": MELONS["gamma"], "tol": 1e-7}
    model = estimator(costs, **options).fit(X, y)
    assert_allclose(model.decision_function(X), case["decision_train"], atol=1e-4)
    assert_allclose(model.decision_function(MELONS["probes"]), case["decision_probes"], atol=1e-4)
    assert_allclose(model.intercept_, [case["intercept"]], atol=1e-4)
    assert -model.objective_ == pytest.approx(case["primal_objective"], rel=1e-6)
    if "coef" in case:
        assert_allclose(model.coef_, [case["coef"]], atol=1e-4)
    return model


@pytest.mark.parametrize("case", MELONS["biased_penalty"])
def test_biased_penalties_on_the_watermelons(case):
    check_case(BiasedPenaltySVC, case)


@pytest.mark.parametrize("case", MELONS["published_hinge"])
def test_the_published_hinge_on_the_watermelons(case):
    model = check_case(CostSensitiveHingeSVC, case, kappa="published")
    assert model.kappa_ == pytest.approx(case["kappa"])


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_the_default_is_libsvm_with_balanced_weights(kernel, container):
    X, y = blobs(600, 60)
    options = {"kernel": kernel, "coef0": 1.0, "tol": 1e-6}
    ours = BiasedPenaltySVC(**options).fit(container(X), y)
    theirs = SVC(class_weight="balanced", **options).fit(X, y)
    assert_allclose(ours.decision_function(container(X)), theirs.decision_function(X), atol=5e-3)


@pytest.mark.parametrize(("kernel", "width"), [("rbf", 300), ("linear", 300), ("linear", 1500)])
def test_wide_sparse_rows(kernel, width):
    rng = np.random.default_rng(0)
    X = sparse.random_array((200, width), density=0.03, rng=rng, format="csr")
    y = (X @ rng.normal(size=width) + rng.normal(size=200) > 1).astype(int)
    ours = BiasedPenaltySVC(COSTS, kernel=kernel, tol=1e-6).fit(X, y)
    theirs = SVC(class_weight={1: 5}, kernel=kernel, tol=1e-6).fit(X.toarray(), y)
    for rows in (X, X.toarray()):
        assert_allclose(
            ours.decision_function(rows), theirs.decision_function(X.toarray()), atol=1e-4
        )


def test_callable_and_precomputed_kernels():
    (X, y), (new, _) = blobs(600, 60), blobs(20, 20, seed=1)
    gram, cross = laplacian_kernel(X), laplacian_kernel(new, X)
    theirs = SVC(class_weight={1: 5}, kernel="precomputed", tol=1e-6).fit(gram, y)
    called = BiasedPenaltySVC(COSTS, kernel=laplacian_kernel, tol=1e-6).fit(X, y)
    stored = BiasedPenaltySVC(COSTS, kernel="precomputed", tol=1e-6).fit(gram, y)
    assert_allclose(called.decision_function(new), theirs.decision_function(cross), atol=1e-4)
    assert_allclose(stored.decision_function(cross), theirs.decision_function(cross), atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_the_hinge_is_a_weighted_svm_with_its_threshold_moved(kernel):
    X, y = blobs(150, 30)
    ours = CostSensitiveHingeSVC(COSTS, kernel=kernel, tol=1e-7).fit(X, y)
    kappa = 5**-0.5
    half = (1 + kappa) / 2
    theirs = SVC(C=1 / half, class_weight={1: 5}, kernel=kernel, tol=1e-7).fit(X, y)
    expected = half * theirs.decision_function(X) + (1 - kappa) / 2
    assert ours.kappa_ == pytest.approx(kappa)
    assert_allclose(ours.decision_function(X), expected, atol=1e-4)


def test_many_classes_vote_as_libsvm_does():
    rng = np.random.default_rng(0)
    y = rng.choice(4, 300, p=[0.6, 0.2, 0.1, 0.1])
    X = rng.normal(size=(300, 4)) + 2 * np.eye(4)[y]
    theirs = SVC(class_weight="balanced", gamma=0.2, tol=1e-6, break_ties=True).fit(X, y)
    ours = BiasedPenaltySVC(gamma=0.2, tol=1e-6).fit(X, y)
    gram = rbf_kernel(X, gamma=0.2)
    stored = BiasedPenaltySVC(kernel="precomputed", tol=1e-6).fit(gram, y)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    assert_array_equal(stored.predict(gram), theirs.predict(X))


def test_support_vectors_are_counted_by_class():
    X, y = blobs(80, 20)
    model = BiasedPenaltySVC().fit(X, y)
    assert model.n_support_.tolist() == np.bincount(y[model.support_]).tolist()


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
def test_the_sigmoid_kernel(container):
    X, y = blobs(700, 100)
    X = np.column_stack([X, np.zeros((len(X), 200))])
    options = {"kernel": "sigmoid", "gamma": 0.02, "coef0": -1.0, "tol": 1e-6}
    ours = BiasedPenaltySVC(**options).fit(container(X), y)
    theirs = SVC(class_weight="balanced", **options).fit(X, y)
    assert_allclose(ours.decision_function(container(X)), theirs.decision_function(X), atol=5e-3)


@pytest.mark.parametrize("class_weight", [{}, {1: 5}, {0: 0.5, 1: 2}, "balanced"])
def test_class_weight_is_scikit_learns(class_weight):
    X, y = blobs(150, 30)
    ours = BiasedPenaltySVC(class_weight=class_weight, tol=1e-6).fit(X, y)
    theirs = SVC(class_weight=class_weight, tol=1e-6).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-3)


def test_class_weight_is_a_way_to_state_costs():
    X, y = blobs(150, 30)
    weighted, priced = (
        BiasedPenaltySVC(probability=True, random_state=0, **given).fit(X, y).predict(X)
        for given in ({"class_weight": {1: 5}}, {"costs": COSTS})
    )
    assert_array_equal(weighted, priced)
    with pytest.raises(InputError, match="Give only one"):
        BiasedPenaltySVC(COSTS, class_weight="balanced").fit(X, y)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("n_classes", [2, 4])
def test_the_support_vectors_are_libsvms(kernel, n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=150)
    X = rng.normal(size=(150, 4)) + 2 * np.eye(4)[y]
    ours = BiasedPenaltySVC(kernel=kernel, tol=1e-8).fit(X, y)
    theirs = SVC(kernel=kernel, class_weight="balanced", tol=1e-8).fit(X, y)
    assert_array_equal(ours.support_, np.sort(theirs.support_))
    assert_array_equal(ours.support_vectors_, X[ours.support_])
    assert_array_equal(ours.n_support_, theirs.n_support_)
    gram = pairwise_kernels(X, ours.support_vectors_, kernel, filter_params=True, gamma=ours.gamma_)
    margins = theirs.set_params(decision_function_shape="ovo").decision_function(X)
    expected = margins[:, None] if n_classes == 2 else -margins  # LIBSVM favours the first class.
    assert_allclose(gram @ ours.dual_coef_.T + ours.intercept_, expected, atol=1e-3)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_float32_rows_score_as_float64_rows_do(n_classes):
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=700)
    X = (rng.normal(size=(700, 80)) + np.eye(80)[y]).astype(np.float32)
    model = BiasedPenaltySVC().fit(X, y)
    theirs = SVC(class_weight="balanced", break_ties=True).fit(X, y)
    assert (model.predict(X) == theirs.predict(X)).mean() > 0.995
    for rows in (X, X[:1]):
        expected = model.decision_function(rows.astype(np.float64))
        assert_allclose(model.decision_function(rows), expected, atol=1e-4)


@pytest.mark.parametrize("kernel", ["linear", "rbf", "poly"])
def test_many_sparse_rows_with_empty_ones_and_cells_stored_twice(kernel):
    rng = np.random.default_rng(0)
    lengths = rng.integers(12, size=700)
    starts = np.r_[0, lengths.cumsum()]
    cells = rng.random(starts[-1]), rng.integers(200, size=starts[-1]), starts
    X = sparse.csr_array(cells, shape=(700, 200))
    y = (X @ rng.normal(size=200) + rng.normal(size=700) > 1).astype(int)
    ours = BiasedPenaltySVC(COSTS, kernel=kernel, tol=1e-6).fit(X, y)
    theirs = SVC(class_weight={1: 5}, kernel=kernel, tol=1e-6).fit(X.toarray(), y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X.toarray()), atol=1e-3)


def test_one_hot_rows_whose_columns_are_collinear():
    rng = np.random.default_rng(0)
    X = OneHotEncoder().fit_transform(rng.integers([3, 10, 60, 200], size=(1200, 4)))
    y = (X @ rng.normal(size=X.shape[1]) + rng.logistic(size=1200) > 2).astype(int)
    ours = BiasedPenaltySVC(kernel="linear", tol=1e-5).fit(X, y)
    theirs = SVC(kernel="linear", class_weight="balanced", tol=1e-5).fit(X, y)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=2e-3)
