"""Exact nearest neighbours, in memory that is linear in the rows.

Sparse rows are compared through an inverted index, and few columns go to a k-d tree. Otherwise a
single-precision matrix product gives a lower bound on every distance, and only the pairs that it
cannot rule out are measured, in double precision. That is exact whatever the columns' offsets and
scales, and on any number of threads.
"""

from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from steelyard.numerics.bits import index, lowest_bit
from steelyard.numerics.compiled import compiled, inner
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
        return _by_tree(points.numbers, queries, among, k)
    if sparse.issparse(points.numbers):
        return _by_inverted_index(points, queries, among, k, sign=1)
    return _by_bounds(points, queries, among, k)


def farthest(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, from the other end."""
    if not (finder := points.finder):
        if sparse.issparse(points.numbers):
            return _by_inverted_index(points, queries, among, k, sign=-1)
        return _farthest_by_blocks(points, queries, among, k)

    def search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, places = finder(rows, among, len(among))
        return _without_itself(distances[:, ::-1], places[:, ::-1], rows, among, k)

    return in_blocks(search, queries, 1 + BLOCK_CELLS // len(among))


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
    found = np.append(among, -1).take(places)
    if found.shape[1] > k:
        # Past the row itself, each neighbour moves up by one.
        moved = np.logical_or.accumulate(found[:, :k] == queries[:, None], axis=1)
        found = np.where(moved, found[:, 1 : k + 1], found[:, :k])
        distances = np.where(moved, distances[:, 1 : k + 1], distances[:, :k])
    return found, distances**2


def _by_tree(
    numbers: np.ndarray, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    quickly = {"leafsize": 40, "balanced_tree": False, "compact_nodes": False}
    tree, asked = KDTree(numbers.take(among, axis=0), **quickly), numbers.take(queries, axis=0)
    # Queries that lie near each other take the same branches, and find them in the cache.
    is_same = np.array_equal(queries, among)
    order = tree.indices if is_same else KDTree(asked, **quickly).indices
    count = k + (is_same or np.isin(queries, among).any())
    found = tree.query(asked.take(order, axis=0), range(1, count + 1), workers=thread_count())
    back = np.empty_like(order)
    back[order] = np.arange(len(order))
    distances, places = (values.take(back, axis=0) for values in found)
    return _without_itself(distances, places, queries, among, k)


def _by_inverted_index(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int, sign: int
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest, or with a `sign` of -1 the farthest."""
    rows, columns = points.numbers[queries], points.numbers[among].tocsc()
    row_starts, row_columns = rows.indptr.astype(np.int64), rows.indices.astype(np.uint32)
    by_column = columns.indptr.astype(np.int64), columns.indices.astype(np.uint32), columns.data
    shared = row_columns, -2.0 * sign * rows.data, *by_column, sign * points.norms[among], among
    found = np.empty((len(queries), k), dtype=np.intp)
    keys = np.full(found.shape, np.inf)

    def search(start: int, stop: int) -> None:
        own, starts = slice(start, stop), row_starts[start : stop + 1]
        _search_sparse(starts, *shared, queries[own], found[own], keys[own], np.empty(len(among)))

    run_blocks(search, len(queries), TASK_QUERIES)
    return found, np.maximum(sign * keys + points.norms[queries, None], 0)


@compiled(_nrt=False)
def _search_sparse(
    row_starts: np.ndarray,
    row_columns: np.ndarray,
    row_values: np.ndarray,
    column_starts: np.ndarray,
    column_rows: np.ndarray,
    column_values: np.ndarray,
    offsets: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    found: np.ndarray,
    keys: np.ndarray,
    sums: np.ndarray,
) -> None:
    """For each query, list the rows whose offset and product with it add up to least."""
    for slot, query in enumerate(queries):
        for place in range(len(rows)):
            sums[place] = offsets[place]
        for cell in range(row_starts[slot], row_starts[slot + 1]):
            column, value = row_columns[index(cell)], row_values[index(cell)]
            for other in range(column_starts[column], column_starts[column + 1]):
                sums[column_rows[index(other)]] += value * column_values[index(other)]
        worst = np.inf
        for place in range(len(rows)):
            if sums[place] < worst and rows[place] != query:
                _insert(found, keys, slot, rows[place], sums[place])
                worst = keys[slot, -1]


def _farthest_by_blocks(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    numbers = points.numbers - points.centre
    norms, columns = np.einsum("ij,ij->i", numbers, numbers), numbers[among].T

    def search(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        keys = 2 * (numbers[rows] @ columns)
        keys -= norms[among]
        keys -= norms[rows, None]
        for codes in points.codes.T:
            keys -= points.mismatch * (codes[rows, None] != codes[among])
        keys[rows[:, None] == among] = np.inf
        keys, places = smallest_of_each(keys, k)
        return among[places], np.maximum(-keys, 0)

    return in_blocks(search, queries, 1 + BLOCK_CELLS // len(among))


def smallest_of_each(keys: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Each row's k smallest keys in ascending order, and their places."""
    places = np.argpartition(keys, k - 1, axis=1)[:, :k]
    places = np.take_along_axis(places, np.take_along_axis(keys, places, 1).argsort(axis=1), 1)
    return np.take_along_axis(keys, places, 1), places


def in_blocks(search: Any, queries: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    blocks = run_blocks(lambda start, stop: search(queries[start:stop]), len(queries), size)
    first, second = map(np.vstack, zip(*blocks, strict=True))
    return first, second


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
        probes = np.ones((stop - start + GROUP, sketch.shape[1]), np.float32)
        scratch = np.arange(stop - start), probes, np.full(len(probes), np.nan, np.float32)
        search_panels(*shared, queries[own], found[own], squares[own], radii is not None, *scratch)

    run_blocks(search, len(queries), TASK_QUERIES)
    return found, squares


@compiled(_nrt=False)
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
    slots: np.ndarray,
    probes: np.ndarray,
    limits: np.ndarray,
) -> None:
    """Measure the pairs that the bounds leave open, into each query's sorted list."""
    n_open, width, last = len(queries), sketch.shape[1], found.shape[1] - 1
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
                        # Each row that is listed may rule out more of the panel.
                        worst = squares[slot, last] * scale - sketch[query, -1]
                        mask &= (mask - 1) & at_most(bounds[at - top], repeat_wide(worst))
                    worst = squares[slot, last]
                    is_done = worst == 0 or (any_will_do and found[slot, last] >= 0)
                    limits[at] = np.nan if is_done else worst * scale - sketch[query, -1]
        for at in range(n_open - 1, -1, -1):
            if np.isnan(limits[at]):  # The last open query takes the place of one that is done.
                n_open -= 1
                slots[at], limits[at], limits[n_open] = slots[n_open], limits[n_open], np.nan
                for column in range(width):
                    probes[at, column] = probes[n_open, column]


@inner(forceinline=True)
def _insert(found: np.ndarray, squares: np.ndarray, slot: int, row: int, square: float) -> None:
    place = found.shape[1] - 1
    if square < squares[slot, place]:
        while place and squares[slot, place - 1] > square:
            squares[slot, place] = squares[slot, place - 1]
            found[slot, place] = found[slot, place - 1]
            place -= 1
        squares[slot, place], found[slot, place] = square, row


@inner(forceinline=True, fastmath={"reassoc"})
def _square(numbers: np.ndarray, codes: np.ndarray, mismatch: float, a: int, b: int) -> float:
    total = 0.0
    for column in range(numbers.shape[1]):
        step = numbers[a, column] - numbers[b, column]
        total += step * step
    unequal = 0
    for column in range(codes.shape[1]):
        unequal += codes[a, column] != codes[b, column]
    return total + mismatch * unequal
