"""The optimality conditions and the duality gap, worked out afresh from a fitted model."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits

from steelyard import Costs, SteelyardWarning
from steelyard.numerics.kernel_loops import exp2_in_place
from steelyard.numerics.kernels import Float32GaussianPoints
from steelyard.numerics.threads import thread_map
from steelyard.svm import BiasedPenaltySVC, kernel_estimator
from support import blobs

pytestmark = pytest.mark.filterwarnings("error")

COSTS = Costs.binary(positive=1, fn=4, fp=1)
GAMMA = 0.3


def random_problem(seed, n_rows, twist):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < 0.2).astype(int)
    X = rng.normal(size=(n_rows, rng.integers(2, 8))) + y[:, None]
    if twist == "duplicates":  # some with the other label
        X = X[rng.integers(n_rows // 3, size=n_rows)]
    elif twist == "offset":
        X += 1e6
    elif twist == "stray":
        X[0] = 1e7
    return X, y, rng.uniform(0.2, 2, n_rows) * (rng.random(n_rows) < 0.9)


def check_optimal(model, X, y, weights):
    centred = X - np.median(X, axis=0)
    if model.kernel == "rbf":
        gram = np.exp(-GAMMA * cdist(X, X, "sqeuclidean"))
    else:
        gram = centred @ centred.T
    signs, bounds = 2 * y - 1, model.C * weights * np.where(y, 4, 1)
    signed = np.zeros(len(y))
    signed[model.support_] = model.dual_coef_[0]
    alpha = signs * signed
    assert (alpha >= 0).all()
    assert (alpha <= bounds * (1 + 1e-12)).all()
    assert abs(signed.sum()) <= 1e-9 * alpha.sum()

    values = model.decision_function(X)
    slack = 1 - signs * values
    assert slack[alpha < bounds * (1 - 1e-12)].max(initial=0) <= 1.01 * model.tol
    assert slack[alpha > 0].min() >= -1.01 * model.tol

    square = signed @ gram @ signed
    primal = square / 2 + bounds @ np.maximum(slack, 0)
    dual = alpha.sum() - square / 2
    on_margin = np.abs(slack) <= 1.01 * model.tol
    assert abs(primal - dual) <= model.tol * (dual + bounds[on_margin].sum())
    assert -model.objective_ == pytest.approx(dual, rel=1e-5)


@pytest.mark.parametrize("twist", ["plain", "duplicates", "offset"])
@pytest.mark.parametrize("C", [1e-6, 1, 1e3, 1e6])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_small_problems(kernel, C, twist):
    for seed in range(3):
        X, y, weights = random_problem(seed, 120, twist)
        model = BiasedPenaltySVC(
            COSTS, kernel=kernel, C=C, gamma=GAMMA, tol=1e-4 / max(C, 1) ** 0.5
        )
        check_optimal(model.fit(X, y, weights), X, y, weights)


@pytest.mark.parametrize("twist", ["plain", "duplicates", "offset", "stray"])
@pytest.mark.parametrize(("C", "tol"), [(1, 1e-3), (1, 1e-8), (300, 1e-3)])
def test_problems_large_enough_for_float32_and_shrinking(C, tol, twist):
    X, y, weights = random_problem(3, 1500, twist)
    model = BiasedPenaltySVC(COSTS, C=C, gamma=GAMMA, tol=tol)
    check_optimal(model.fit(X, y, weights), X, y, weights)


def test_the_exponential_is_as_precise_as_its_type():
    powers = np.linspace(-59, 0, 10_001).astype(np.float32)
    expected = np.exp2(powers.astype(np.float64))
    doubles = powers.astype(np.float64)
    exp2_in_place(doubles[None], 1.0, np.zeros(1), np.zeros(len(doubles)))
    assert_allclose(doubles, expected, rtol=1e-15)
    rows = np.column_stack([powers, np.zeros_like(powers)])
    origin = Float32GaussianPoints(np.array([[0, 1]], np.float32))
    singles = Float32GaussianPoints(rows).block(origin)
    assert_allclose(singles[:, 0], expected, rtol=3e-7)


def test_the_linear_kernel_takes_unscaled_columns():
    X, y = blobs(2000, 200)
    X = np.column_stack([X * [1e6, 1], X[:, 0] * 1e6, np.ones(len(y))])
    model = BiasedPenaltySVC(COSTS, kernel="linear").fit(X, y)
    hinge = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    primal = np.sum(model.coef_**2) / 2 + np.where(y, 4, 1) @ hinge
    assert primal == pytest.approx(-model.objective_, rel=1e-4)


@pytest.mark.parametrize("width", [200, 1100])
def test_newton_steps_finish_a_sparse_problem(width):
    rng = np.random.default_rng(0)
    X = sparse.random_array((600, width), density=5 / width, rng=rng).toarray()
    X[:, 0], y = rng.normal(scale=1000, size=600), (rng.random(600) < 0.3).astype(int)
    model = BiasedPenaltySVC(COSTS, kernel="linear").fit(sparse.csr_array(X), y)
    check_optimal(model, X, y, np.ones(600))


@pytest.mark.parametrize("options", [{}, {"kernel": "linear"}, {"solver": "low_rank"}])
def test_threads_change_no_bit(options):
    X, y, weights = random_problem(0, 5000, "plain")

    def margins(_=None):
        model = BiasedPenaltySVC(COSTS, n_components=64, random_state=0, **options)
        return model.fit(X, y, weights).decision_function(X)

    with threadpool_limits(1):
        alone = margins()
    with threadpool_limits(2):
        assert_array_equal(margins(), alone)
    assert_array_equal(thread_map(margins, range(2), workers=2), [alone, alone])


def test_memory_keeps_to_the_cache():
    X, y = blobs(2000, 1000, shift=0.5)
    model = BiasedPenaltySVC(C=30, cache_size=1).fit(X[::4], y[::4])
    tracemalloc.start()
    model.fit(X, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12e6  # the kernel matrix is 72 MB


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_stopping_early_warns_with_the_gap(kernel):
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        model = BiasedPenaltySVC(kernel=kernel, max_iter=3).fit(*blobs(100, 30))
    assert isinstance(caught[0].message, SteelyardWarning)
    assert model.n_iter_ == 3
    assert model.gap_ > model.tol
    assert f"gap of {model.gap_:.3g}" in str(caught[0].message)


def test_a_full_rank_approximation_is_exact():
    X, y = blobs(150, 30)
    exact = BiasedPenaltySVC(COSTS, tol=1e-6).fit(X, y)
    approximate = BiasedPenaltySVC(COSTS, tol=1e-6, solver="low_rank").fit(X, y)
    assert_allclose(approximate.decision_function(X), exact.decision_function(X), atol=1e-3)


def test_auto_goes_to_low_rank_past_its_limit(monkeypatch):
    X, y = blobs(1800, 200)
    monkeypatch.setattr(kernel_estimator, "MOST_EXACT_ROWS", 2000)
    exact = BiasedPenaltySVC(COSTS).fit(X, y)
    monkeypatch.setattr(kernel_estimator, "MOST_EXACT_ROWS", 1999)
    approximate = BiasedPenaltySVC(COSTS, n_components=60, random_state=0).fit(X, y)
    assert (exact.solver_, approximate.solver_) == ("exact", "low_rank")
    assert BiasedPenaltySVC(kernel="linear").fit(X, y).solver_ == "linear"
    assert (exact.predict(X) == approximate.predict(X)).mean() > 0.99
    assert approximate.objective_ == pytest.approx(exact.objective_, rel=0.01)
