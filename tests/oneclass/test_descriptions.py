import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import cdist
from scipy.stats import multivariate_normal
from sklearn.base import clone
from sklearn.datasets import make_blobs
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KernelDensity

from steelyard import InputError, load, save
from steelyard.oneclass import SVDD, ClusterDescription, DensityDescription

EVERY = pytest.mark.parametrize(
    "model",
    [
        *(DensityDescription(method=m, random_state=0) for m in ("gaussian", "mixture", "parzen")),
        *(ClusterDescription(method=m, random_state=0) for m in ("kmeans", "svdd")),
    ],
    ids=lambda model: model.method,
)


def clustered(n_rows, seed=0):
    centres = [[0, 0], [8, 1], [3, 8]]
    return make_blobs(n_rows, centers=centres, cluster_std=[1, 0.6, 0.8], random_state=seed)[0]


def test_the_gaussian_score_is_the_log_density():
    X = clustered(200) @ [[1, 5], [0, 30]]
    model = DensityDescription(reg_covar=1e-12).fit(X)
    expected = multivariate_normal(X.mean(axis=0), np.cov(X.T, ddof=0)).logpdf(X)
    assert_allclose(model.score_samples(X), expected, rtol=1e-8)


def test_the_mixture_finds_its_components():
    X = clustered(400)
    model = DensityDescription(method="mixture", reg_covar=1e-8, random_state=0).fit(X)
    expected = GaussianMixture(3, random_state=0).fit(X).score_samples(X)
    assert model.n_components_ == 3
    assert_allclose(model.score_samples(X), expected, atol=1e-3)


def test_parzen_scores_and_their_left_out_threshold():
    X = clustered(59)
    X /= X.std(axis=0)
    model = DensityDescription(method="parzen", bandwidth=0.3).fit(X)
    peer = KernelDensity(bandwidth=0.3)
    assert_allclose(model.score_samples(X + 1), peer.fit(X).score_samples(X + 1), atol=1e-6)
    left_out = [peer.fit(np.delete(X, i, axis=0)).score(X[[i]]) for i in range(len(X))]
    assert model.offset_ == pytest.approx(np.sort(left_out)[2])  # 3 in 60 is 5%


def test_kmeans_scores_by_the_nearest_of_the_clusters_it_finds():
    X = clustered(400) + 1e7
    model = ClusterDescription(random_state=0).fit(X)
    assert model.n_clusters_ == 3
    assert_allclose(model.score_samples(X), -cdist(X, model.cluster_centers_).min(axis=1))


@EVERY
@pytest.mark.parametrize("copies", [1, 3])
def test_the_rejected_share_of_new_rows_is_near_nu(model, copies):
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(300, 15)), copies, axis=0)
    decided = clone(model).set_params(nu=0.1).fit(X).predict(rng.normal(size=(3000, 15)))
    assert 0.05 < (decided < 0).mean() < 0.15


@pytest.mark.parametrize("method", ["kmeans", "svdd"])
def test_clusters_draw_a_tighter_outline_than_one_ball(method):
    X, new = clustered(400), clustered(2000, seed=1)
    anywhere = np.random.default_rng(0).uniform(-6, 14, (10_000, 2))

    def area_holding_95_per_cent(model):
        cut = np.quantile(model.fit(X).score_samples(new), 0.05)
        return (model.score_samples(anywhere) >= cut).mean()

    tight = area_holding_95_per_cent(ClusterDescription(method=method, random_state=0))
    assert tight < 0.9 * area_holding_95_per_cent(SVDD())


@EVERY
def test_constant_columns_and_few_distinct_rows(model):
    X = np.column_stack([np.tile([0.0, 1.0], 20), np.full(40, 0.1)])
    decided = clone(model).fit(X).predict([[0, 0.1], [1, 0.1], [0, 5], [1e200, -1e200]])
    assert decided.tolist() == [1, 1, -1, -1]


@EVERY
def test_saving(model, tmp_path):
    X = clustered(60)
    model = clone(model).fit(X)
    save(model, tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").decision_function(X), model.decision_function(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (SVDD(nu=5), "nu must be a number above 0 and at most 1"),
        (DensityDescription(method="parzan"), "Did you mean 'parzen'"),
        (DensityDescription(method="parzen", bandwidth=0), "bandwidth must be 'auto' or"),
        (ClusterDescription(n_clusters=0), "n_clusters must be 'auto' or"),
    ],
)
def test_bad_options_are_named(model, message):
    with pytest.raises(InputError, match=message):
        model.fit(clustered(30))
