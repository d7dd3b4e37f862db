"""The samplers whose new rows come from clusters, or from a vote of neighbours."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist, pdist
from sklearn.cluster import KMeans
from sklearn.preprocessing import OneHotEncoder

from steelyard import SteelyardWarning
from steelyard.numerics import points
from steelyard.numerics.kmeans import kmeans
from steelyard.sampling import SMOTEN, SMOTENC, ClusterCentroids, KMeansSMOTE
from support import blobs


@pytest.mark.parametrize(("count", "width"), [(3, 2), (60, 3), (60, 20)])
def test_kmeans_is_as_tight_as_scikit_learns(count, width):
    X = np.random.default_rng(0).normal(size=(1500, width)) + 1e6
    found = kmeans(X, count, np.random.default_rng(0))
    inertia = ((X - found.cluster_centers_[found.labels_]) ** 2).sum()
    assert inertia < 1.04 * KMeans(count, random_state=0).fit(X).inertia_


def test_centroids_are_those_of_the_given_clusterer():
    X, y = blobs(200, 12)
    clusterer = KMeans(random_state=0, tol=0)
    rows, labels = ClusterCentroids(estimator=clusterer).fit_resample(X, y)
    centres = clusterer.set_params(n_clusters=12).fit(X[y == 0]).cluster_centers_
    np.testing.assert_allclose(np.sort(rows[labels == 0], axis=0), np.sort(centres, axis=0))
    hard = ClusterCentroids(estimator=clusterer, voting="hard").fit(X, y).sample_indices_
    assert set(hard[:12]) == set(cdist(centres, X[y == 0]).argmin(axis=1))


def test_a_centroid_leaves_missing_values_out_and_keeps_types():
    X = pd.DataFrame(
        {"size": [0.0, 1, 5, 900, 901, 902, 50, 60], "count": pd.array([1, None, 4] * 2 + [0, 0])}
    ).assign(town=list("aaabbbcc"))
    rows, _ = ClusterCentroids(random_state=0).fit_resample(X, [0] * 6 + [1] * 2)
    assert rows[:2].to_numpy().tolist() == [[2.0, 3, "a"], [901.0, 3, "b"]]


def test_centroids_hit_the_count_when_rows_repeat():
    _, labels = ClusterCentroids().fit_resample(np.ones((30, 2)), [0] * 25 + [1] * 5)
    assert labels == [0] * 5 + [1] * 5


def test_kmeans_smote_fills_the_clusters_that_the_class_holds_by_their_thinness():
    rng = np.random.default_rng(0)
    tight, loose = rng.normal(50, 1, (20, 2)), rng.normal(-50, 2, (10, 2))
    X = np.vstack([tight, loose, rng.normal(size=(605, 2))])
    y = np.repeat([1, 0], [35, 600])
    plan = KMeansSMOTE(kmeans_estimator=3, random_state=0).fit(X, y).plan_[len(y) :]
    assert max(plan.source) < 30 and ((plan.source < 20) == (plan.partner < 20)).all()
    thinness = np.array([pdist(rows).mean() ** 2 / len(rows) for rows in (tight, loose)])
    assert np.sum(plan.source < 20) == pytest.approx(565 * thinness[0] / thinness.sum(), abs=1)


def test_kmeans_smote_without_a_cluster_of_its_own_says_so():
    with pytest.warns(SteelyardWarning, match="prevails in no cluster"):
        assert KMeansSMOTE(random_state=0).fit_resample(*blobs(300, 9, shift=0))[1].sum() == 300


def assert_voted(values, voters, winner):
    tally = pd.Series(values[voters]).value_counts()
    assert tally[winner] == tally.max()


@pytest.mark.parametrize("columns", ["auto", ["town"], [2], [False, False, True]], ids=str)
def test_smote_nc_mixes_numbers_and_votes_on_categories(columns):
    numbers, y = blobs(90, 30)
    towns = np.random.default_rng(0).choice(list("abc"), 120)
    sampler = SMOTENC(columns, random_state=0)
    rows, _ = sampler.fit_resample(pd.DataFrame(numbers, columns=["a", "b"]).assign(town=towns), y)
    np.testing.assert_allclose(rows[["a", "b"]], sampler.plan_.of_column(0).apply(numbers))
    apart = np.median(numbers[90:].std(axis=0)) * (towns[:, None] != towns[90:])
    nearest = 90 + (cdist(numbers, numbers[90:]) ** 2 + apart**2).argsort(axis=1)[:, 1:6]
    plan = sampler.plan_[120:]
    for source, partner, town in zip(plan.source, plan.partner, rows["town"][120:], strict=True):
        assert partner in nearest[source]
        assert_voted(towns, nearest[source], town)


@pytest.mark.parametrize("sizes", [(150, 40), (150, 40, 150)])
def test_smote_n_votes_among_the_nearest_by_value_differences(sizes):
    y = np.repeat(range(len(sizes)), sizes)
    X = np.random.default_rng(0).integers(6, size=(len(y), 7))
    shares = [pd.crosstab(column, y, normalize="index").to_numpy()[column] for column in X.T]
    distances = sum(cdist(own, own[y == 1], "cityblock") ** 2 for own in shares)
    sampler = SMOTEN(random_state=0)
    rows, _ = sampler.fit_resample(X, y)
    for source, row in zip(sampler.sample_indices_[len(y) :], rows[len(y) :], strict=True):
        for column, value in zip(X.T, row, strict=True):
            assert_voted(column, 150 + distances[source].argsort()[1:6], value)


def with_codes():
    numbers, y = blobs(90, 30)
    return np.column_stack([numbers, np.random.default_rng(0).integers(3, size=120)]), y


@pytest.mark.parametrize("container", [pd.DataFrame, pl.DataFrame, sparse.csr_array, list])
def test_votes_are_the_same_in_every_container(container):
    X, y = with_codes()
    sampler = SMOTENC([2], random_state=0)
    expected = sampler.fit_resample(X, y)[0]
    rows = sampler.fit_resample(container(X), y)[0]
    np.testing.assert_allclose(rows.toarray() if sparse.issparse(rows) else rows, expected)
    mixed = sampler.plan_.apply(pl.Series(X[:, 0]))
    np.testing.assert_allclose(mixed, expected[:, 0])


def test_a_plain_one_hot_encoder_changes_no_neighbour():
    X, y = with_codes()
    given = SMOTENC([2], categorical_encoder=OneHotEncoder(), random_state=0).fit(X, y)
    default = SMOTENC([2], random_state=0).fit(X, y)
    np.testing.assert_array_equal(given.plan_.partner, default.plan_.partner)
    assert default.categorical_encoder_.categories_[0].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    "sampler",
    [
        KMeansSMOTE(kmeans_estimator=KMeans(4, random_state=0), random_state=0),
        ClusterCentroids(estimator=KMeans(random_state=0), voting="soft", random_state=0),
    ],
)
def test_rows_too_wide_to_make_dense_give_the_same_rows(sampler, monkeypatch):
    X, y = blobs(90, 30, shift=3)
    expected = sampler.fit_resample(sparse.csr_array(X), y)[0].toarray()
    monkeypatch.setattr(points, "MOST_DENSE_CELLS", 0)
    monkeypatch.setattr(points, "MOST_DENSE_COLUMNS", 0)
    found = sampler.fit_resample(sparse.csr_array(X), y)[0].toarray()
    np.testing.assert_allclose(np.sort(found, axis=0), np.sort(expected, axis=0))
