import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import expit

from steelyard.numerics.logistic import fit_logistic


@pytest.mark.parametrize("seed", range(4))
def test_it_finds_the_optimum_that_a_bounded_optimiser_finds(seed):
    rng = np.random.default_rng(seed)
    X, weights, signs = rng.normal(size=(200, 6)), rng.random(200), np.resize([1, -1, 0], 6)
    codes = (rng.random(200) < expit(X @ rng.normal(size=6))).astype(int)

    def loss(point):
        logits = X @ point[:-1] + point[-1]
        return weights @ (np.logaddexp(0, logits) - codes * logits) + point[:-1] @ point[:-1]

    bounds = [(0 if s > 0 else None, 0 if s < 0 else None) for s in [*signs, 0]]
    expected = minimize(loss, np.zeros(7), bounds=bounds, tol=1e-13).x
    fit = fit_logistic(X, codes, weights, 2, alpha=2, signs=signs)
    found = np.append(fit.coef, fit.intercept)
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert (signs * found[:-1] >= 0).all()


def test_signs_hold_on_sparse_rows_with_empty_columns():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(60, 400)) * (rng.random((60, 400)) < 0.01)
    codes, signs = rng.integers(2, size=60), rng.integers(-1, 2, 400)
    dense, stored = (
        fit_logistic(rows, codes, np.ones(60), 2, signs=signs).coef
        for rows in (X, sparse.csr_array(X))
    )
    np.testing.assert_allclose(stored, dense, atol=1e-4)
    assert (signs * stored >= 0).all()
