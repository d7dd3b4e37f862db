"""Exact nearest neighbours, in memory that is linear in the rows.

Sparse rows are compared block by block, and few columns go to a k-d tree. Otherwise a
single-precision matrix product gives a lower bound on every distance, and only the pairs that it
cannot rule out are measured, in double precision. That is exact whatever the columns' offsets and
scales, and on any number of threads.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from steelyard.numerics.neighbour_loops import search_panels
from steelyard.numerics.panels import pack_panels
from steelyard.numerics.points import Points
from steelyard.numerics.threads import run_blocks, thread_count

TASK_QUERIES = 252
BLOCK_CELLS = 2**21


def nearest(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each query row, the k nearest of the rows `among` and their squared distances.

    Nearest come first. A row is not its own neighbour, though its copies are; `among` must hold
    k other rows.
    """
    if not len(queries):
        return np.empty((0, k), dtype=np.intp), np.empty((0, k))
    if points.finder:
        distances, places = points.finder(queries, among, min(k + 1, len(among)))
        return _without_itself(distances, places, queries, among, k)
    if points.suits_tree:
        tree = KDTree(points.numbers[among], balanced_tree=False)
        distances, places = tree.query(points.numbers[queries], k + 1, workers=thread_count())
        return _without_itself(distances, places, queries, among, k)
    if sparse.issparse(points.numbers):
        return _by_blocks(points, queries, among, k, sign=1)
    return _by_bounds(points, queries, among, k)


def farthest(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, from the other end."""
    if not (finder := points.finder):
        return _by_blocks(points, queries, among, k, sign=-1)

    def search(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        distances, places = finder(queries[start:stop], among, len(among))
        return _without_itself(distances[:, ::-1], places[:, ::-1], queries[start:stop], among, k)

    return _in_blocks(search, len(queries), len(among))


def surrounded(points: Points, rows: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """Whether each of `rows` has k more of them at least as near as the nearest of `others`."""
    if len(rows) <= k:
        return np.zeros(len(rows), dtype=bool)
    radii = nearest(points, rows, others, 1)[1]
    if not points.suits_bounds:
        return nearest(points, rows, rows, k)[1][:, -1] <= radii[:, 0]
    # Any k rows within the radius settle it. In shuffled order they turn up early.
    shuffled = np.random.default_rng(0).permutation(rows)
    return _by_bounds(points, rows, shuffled, k, np.nextafter(radii, np.inf))[0][:, -1] >= 0


def _without_itself(
    distances: np.ndarray, places: np.ndarray, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    found = np.append(among, -1)[places]
    others = np.argsort(found == queries[:, None], axis=1, kind="stable")[:, :k]
    return np.take_along_axis(found, others, 1), np.take_along_axis(distances, others, 1) ** 2


def _by_blocks(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int, sign: int
) -> tuple[np.ndarray, np.ndarray]:
    is_sparse = sparse.issparse(points.numbers)
    numbers = points.numbers if is_sparse else points.numbers - points.centre
    norms = (numbers * numbers).sum(axis=1)
    columns = numbers[among].T.tocsr() if is_sparse else numbers[among].T

    def search(start: int, stop: int) -> tuple[np.ndarray, np.ndarray]:
        rows = queries[start:stop]
        products = numbers[rows] @ columns
        keys = -2 * (products.toarray() if is_sparse else products)
        keys += norms[among]
        keys += norms[rows, None]
        for codes in points.codes.T:
            keys += points.mismatch * (codes[rows, None] != codes[among])
        keys *= sign
        keys[rows[:, None] == among] = np.inf
        best = np.argpartition(keys, k - 1, axis=1)[:, :k]
        best = np.take_along_axis(best, np.take_along_axis(keys, best, 1).argsort(axis=1), 1)
        return among[best], np.maximum(sign * np.take_along_axis(keys, best, 1), 0)

    return _in_blocks(search, len(queries), len(among))


def _in_blocks(search: Any, n_queries: int, n_among: int) -> tuple[np.ndarray, np.ndarray]:
    blocks = run_blocks(search, n_queries, max(1, BLOCK_CELLS // n_among))
    return np.vstack([rows for rows, _ in blocks]), np.vstack([squares for _, squares in blocks])


def _by_bounds(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int, radii: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """With `radii`, a query ends once it has any k rows inside its radius; -1 pads the rest."""
    sketch, scale = points.sketch
    panels = pack_panels(sketch, among, np.nan)  # NaN is within no limit.
    found = np.full((len(queries), k), -1, dtype=np.intp)
    squares = np.full(found.shape, np.inf) if radii is None else np.repeat(radii, k, axis=1)
    shared = (sketch, scale, points.numbers, points.codes, points.mismatch, panels, among)

    def search(start: int, stop: int) -> None:
        own = slice(start, stop)
        search_panels(*shared, queries[own], found[own], squares[own], radii is not None)

    run_blocks(search, len(queries), TASK_QUERIES)
    return found, squares
