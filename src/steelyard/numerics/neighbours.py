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

from steelyard.numerics.bits import index, lowest_bit
from steelyard.numerics.compiled import compiled
from steelyard.numerics.panels import GROUP, pack_panels, panels_a_tile, products
from steelyard.numerics.points import Points
from steelyard.numerics.simd import WIDE, at_most, repeat_wide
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


@compiled
def search_panels(
    sketch: np.ndarray,
    scale: float,
    numbers: np.ndarray,
    codes: np.ndarray,
    mismatch: float,
    panels: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    found: np.ndarray,
    squares: np.ndarray,
    any_will_do: bool,
) -> None:
    """Measure the pairs that the bounds leave open, into each query's sorted list."""
    n_open, width, last = len(queries), sketch.shape[1], found.shape[1] - 1
    slots = np.arange(n_open)
    probes = np.ones((n_open + GROUP, width), np.float32)
    limits = np.full(n_open + GROUP, np.nan, np.float32)
    for at, query in enumerate(queries):
        for column in range(width - 1):
            probes[at, column] = -2 * sketch[query, column]
        limits[at] = squares[at, last] * scale - sketch[query, -1]

    tile = panels_a_tile(width)
    for first in range(0, len(panels), tile):
        for top in range(0, n_open, GROUP):
            for panel in range(first, min(first + tile, len(panels))):
                bounds = products(probes, top, panels, panel)
                a = at_most(bounds[0], repeat_wide(limits[top]))
                b = at_most(bounds[1], repeat_wide(limits[top + 1]))
                c = at_most(bounds[2], repeat_wide(limits[top + 2]))
                d = at_most(bounds[3], repeat_wide(limits[top + 3]))
                e = at_most(bounds[4], repeat_wide(limits[top + 4]))
                f = at_most(bounds[5], repeat_wide(limits[top + 5]))
                if not a | b | c | d | e | f:
                    continue
                masks = a, b, c, d, e, f
                for at in range(top, top + GROUP):
                    mask = masks[at - top]
                    if not mask:
                        continue
                    slot = slots[at]
                    query = queries[slot]
                    while mask:
                        row = rows[index(panel * WIDE + lowest_bit(mask))]
                        if row != query:
                            square = _square(numbers, codes, mismatch, query, row)
                            _insert(found, squares, slot, row, square)
                        mask &= mask - 1
                    worst = squares[slot, last]
                    is_done = worst == 0 or (any_will_do and found[slot, last] >= 0)
                    limits[at] = np.nan if is_done else worst * scale - sketch[query, -1]
        for at in range(n_open - 1, -1, -1):
            if np.isnan(limits[at]):  # The last open query takes the place of one that is done.
                n_open -= 1
                slots[at], limits[at], limits[n_open] = slots[n_open], limits[n_open], np.nan
                for column in range(width):
                    probes[at, column] = probes[n_open, column]


@compiled(forceinline=True, _nrt=False)
def _insert(found: np.ndarray, squares: np.ndarray, slot: int, row: int, square: float) -> None:
    place = found.shape[1] - 1
    if square < squares[slot, place]:
        while place and squares[slot, place - 1] > square:
            squares[slot, place] = squares[slot, place - 1]
            found[slot, place] = found[slot, place - 1]
            place -= 1
        squares[slot, place], found[slot, place] = square, row


@compiled(forceinline=True, _nrt=False, fastmath={"reassoc"})
def _square(numbers: np.ndarray, codes: np.ndarray, mismatch: float, a: int, b: int) -> float:
    total = 0.0
    for column in range(numbers.shape[1]):
        gap = numbers[a, column] - numbers[b, column]
        total += gap * gap
    unequal = 0
    for column in range(codes.shape[1]):
        unequal += codes[a, column] != codes[b, column]
    return total + mismatch * unequal
