import numpy as np
import pytest
from sklearn.cluster import KMeans

from steelyard.numerics.kmeans import lloyd


@pytest.mark.parametrize(("count", "steps"), [(5, 1), (5, 3), (50, 1)])
def test_lloyds_steps_are_scikit_learns(count, steps):
    X = np.random.default_rng(0).normal(size=(800, 12))
    expected = KMeans(count, init=X[:count], n_init=1, max_iter=steps, tol=0).fit(X)
    found = lloyd(X, X[:count], steps)
    np.testing.assert_allclose(found.cluster_centers_, expected.cluster_centers_, atol=1e-12)


def test_an_empty_cluster_keeps_its_centre():
    found = lloyd(np.array([[0.0], [2.0]]), np.array([[0.0], [50.0]]), 5)
    assert found.cluster_centers_.tolist() == [[1.0], [50.0]]
