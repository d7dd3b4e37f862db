import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from steelyard.numerics.neighbours import farthest, nearest, surrounded
from steelyard.numerics.points import Points

ROWS = 1100  # More than one tile.
KINDS = ["tree", "wide", "offset", "scales", "outlier", "tiny", "ties", "mixed", "codes", "sparse"]


def problem(kind):
    """Points, and every squared distance worked out directly."""
    rng = np.random.default_rng(KINDS.index(kind))
    X, levels = rng.normal(size=(ROWS, 3 if kind == "tree" else 12)), np.zeros(12, dtype=int)
    if kind == "offset":
        X += 1e9
    elif kind == "scales":
        X *= 10.0 ** np.arange(-6, 6)
    elif kind == "outlier":
        X[5, 0] = 1e60
    elif kind == "tiny":
        X *= 1e-30
    elif kind == "ties":
        X = (X > 0.8).astype(float)
    elif kind == "sparse":
        X[X < 0.3] = 0
    elif kind in ("mixed", "codes"):
        levels[9 if kind == "mixed" else 0 :] = 3
        levels[-1] = 40
        X[:, levels > 0] = rng.integers(levels[levels > 0], size=(ROWS, np.count_nonzero(levels)))
    is_code = levels[: X.shape[1]] > 0
    points = Points.from_features(sparse.csr_array(X) if kind == "sparse" else X, levels)
    squares = cdist(X[:, ~is_code], X[:, ~is_code], "sqeuclidean")
    for column in X[:, is_code].T:
        squares += points.mismatch * (column[:, None] != column)
    np.fill_diagonal(squares, np.inf)
    return points, squares


@pytest.mark.parametrize("kind", KINDS)
def test_nearest_rows_are_those_of_the_full_distance_matrix(kind):
    points, squares = problem(kind)
    queries, among = np.arange(0, ROWS, 3), np.arange(20, ROWS)
    found, distances = nearest(points, queries, among, 4)
    expected = np.sort(squares[np.ix_(queries, among)], axis=1)[:, :4]
    np.testing.assert_allclose(squares[queries[:, None], found], expected, rtol=1e-9)
    np.testing.assert_allclose(distances, expected, rtol=1e-9)
    assert found.min() >= 20
    assert (np.diff(np.sort(found, axis=1)) > 0).all()


@pytest.mark.parametrize("kind", ["tree", "wide", "offset", "mixed", "sparse"])
def test_farthest_rows_are_too(kind):
    points, squares = problem(kind)
    distances = farthest(points, np.arange(100), np.arange(100, 300), 3)[1]
    np.testing.assert_allclose(distances, -np.sort(-squares[:100, 100:300])[:, :3], rtol=1e-9)


@pytest.mark.parametrize("kind", KINDS)
def test_a_row_is_surrounded_when_no_other_is_nearer_than_its_kth(kind):
    points, squares = problem(kind)
    expected = np.sort(squares[60:, 60:])[:, 2] <= squares[60:, :60].min(axis=1)
    assert 0 < expected.mean() < 1
    np.testing.assert_array_equal(
        surrounded(points, np.arange(60, ROWS), np.arange(60), 3), expected
    )


@pytest.mark.parametrize("width", [2, 12])
def test_a_copy_is_a_neighbour_but_the_row_itself_is_not(width):
    rows = np.arange(9)
    found, distances = nearest(Points.from_features(np.ones((9, width))), rows, rows, 2)
    assert (found != rows[:, None]).all()
    assert not distances.any()


def test_ties_fall_the_same_way_on_any_number_of_threads():
    points, rows = problem("ties")[0], np.arange(ROWS)
    with threadpool_limits(1):
        alone = nearest(points, rows, rows, 5)[0]
    with threadpool_limits(2):
        np.testing.assert_array_equal(nearest(points, rows, rows, 5)[0], alone)


def test_missing_values_stand_at_the_median_and_a_mismatch_is_one_typical_deviation():
    X = np.array([[0, 0], [2, 1], [np.nan, np.nan], [10, 0]])
    points = Points.from_features(X, np.array([0, 2]))
    assert points.numbers[:, 0].tolist() == [0, 2, 2, 10]
    assert points.codes[:, 0].tolist() == [0, 1, -1, 0]
    assert points.mismatch == np.var([0, 2, 2, 10])
    assert np.isnan(X[2]).all()
