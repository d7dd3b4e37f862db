"""Exact nearest neighbours, in memory that is linear in the rows.

Sparse rows are compared block by block, and few columns go to a k-d tree. Otherwise a
single-precision matrix product gives a lower bound on every distance, and only the pairs that it
cannot rule out are measured, in double precision. That is exact whatever the columns' offsets and
scales, and on any number of threads.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from steelyard.numerics.compiled import compiled
from steelyard.numerics.threads import run_blocks, thread_count

TREE_COLUMNS = 8
TILE_QUERIES, TILE_ROWS, RUN = 256, 1024, 64
BLOCK_CELLS = 2**21
SKETCH_LEVELS = 16


@dataclass(frozen=True)
class Points:
    """Rows whose squared distance is Euclidean in `numbers`, plus `mismatch` per unequal code."""

    numbers: Any
    codes: np.ndarray
    mismatch: float

    @classmethod
    def from_features(cls, features: Any, level_counts: np.ndarray | None = None) -> Self:
        """Columns with levels are categories: a difference counts as one typical deviation.

        A gap stands at its column's median (zero if sparse), or is a category of its own.
        """
        no_codes = np.empty((features.shape[0], 0), dtype=np.int32)
        if sparse.issparse(features):
            numbers = sparse.csr_array(features, dtype=np.float64, copy=True)
            np.nan_to_num(numbers.data, copy=False)
            return cls(numbers, no_codes, 0.0)
        if level_counts is None or not np.any(level_counts):
            return cls(_without_gaps(features), no_codes, 0.0)
        is_category = np.asarray(level_counts) > 0
        numbers = _without_gaps(features[:, ~is_category])
        codes = np.nan_to_num(features[:, is_category], nan=-1).astype(np.int32, order="C")
        variances = numbers.var(axis=0)
        varied = variances[variances > 0]
        return cls(numbers, codes, float(np.median(varied)) if len(varied) else 1.0)

    def __len__(self) -> int:
        return len(self.codes)

    @property
    def suits_tree(self) -> bool:
        plain = not (sparse.issparse(self.numbers) or self.codes.size)
        return plain and self.numbers.shape[1] <= TREE_COLUMNS

    @cached_property
    def centre(self) -> np.ndarray:
        return np.median(self.numbers[:: max(1, len(self) // 256)], axis=0)

    @cached_property
    def sketch(self) -> tuple[np.ndarray, float]:
        """Single-precision rows (x, s), and the scale of their squared distances.

        s is |x|² less the most that rounding can add, so s + s' - 2 x·x' never exceeds the scaled
        squared distance. Categories are one-hot, and levels that share a column only lower it.
        """
        n_numbers = self.numbers.shape[1]
        widths = np.minimum(self.codes.max(axis=0, initial=0) + 2, SKETCH_LEVELS)
        reach = max(self.numbers.max(initial=0), -self.numbers.min(initial=0), self.mismatch**0.5)
        unit = 2.0**40 / max(reach, 1e-100)  # Keeps squares well inside the range of float32.
        sketch = np.zeros((len(self), n_numbers + widths.sum() + 1), dtype=np.float32)
        slack = 4 * (sketch.shape[1] + 4) * float(np.finfo(np.float32).eps)
        centre = self.centre

        def fill(start: int, stop: int) -> None:
            block = sketch[start:stop]
            block[:, :n_numbers] = (self.numbers[start:stop] - centre) * unit
            hot = n_numbers + np.cumsum(widths) - widths + self.codes[start:stop] % widths
            np.put_along_axis(block, hot, unit * (self.mismatch / 2) ** 0.5, axis=1)
            block[:, -1] = np.einsum("ij,ij->i", block, block) * (1 - slack) - 1e-30

        run_blocks(fill, len(self), 4096)
        return sketch, unit * unit


def _without_gaps(features: np.ndarray) -> np.ndarray:
    numbers = np.require(features, np.float64, ["C", "W"])
    gaps = np.isnan(numbers)
    if not gaps.any():
        return numbers
    numbers = numbers.copy()
    for column in np.flatnonzero(gaps.any(axis=0)):
        known = numbers[~gaps[:, column], column]
        numbers[gaps[:, column], column] = np.median(known) if len(known) else 0.0
    return numbers


def nearest(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """For each query row, the k nearest of the rows `among` and their squared distances.

    Nearest come first. A row is not its own neighbour, though its copies are; `among` must hold
    k other rows.
    """
    if not len(queries):
        return np.empty((0, k), dtype=np.intp), np.empty((0, k))
    if points.suits_tree:
        return _by_tree(points, queries, among, k)
    if sparse.issparse(points.numbers):
        return _by_blocks(points, queries, among, k, sign=1)
    return _by_bounds(points, queries, among, k)


def farthest(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """As `nearest`, from the other end."""
    return _by_blocks(points, queries, among, k, sign=-1)


def surrounded(points: Points, rows: np.ndarray, others: np.ndarray, k: int) -> np.ndarray:
    """Whether each of `rows` has k more of them at least as near as the nearest of `others`."""
    if len(rows) <= k:
        return np.zeros(len(rows), dtype=bool)
    radii = nearest(points, rows, others, 1)[1]
    if points.suits_tree or sparse.issparse(points.numbers):
        return nearest(points, rows, rows, k)[1][:, -1] <= radii[:, 0]
    # Any k rows within the radius settle it. In shuffled order they turn up early.
    shuffled = np.random.default_rng(0).permutation(rows)
    return _by_bounds(points, rows, shuffled, k, np.nextafter(radii, np.inf))[0][:, -1] >= 0


def _by_tree(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    tree = KDTree(points.numbers[among], balanced_tree=False)
    distances, found = tree.query(points.numbers[queries], k + 1, workers=thread_count())
    found = np.append(among, -1)[found]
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

    blocks = run_blocks(search, len(queries), max(1, BLOCK_CELLS // len(among)))
    return np.vstack([rows for rows, _ in blocks]), np.vstack([squares for _, squares in blocks])


def _by_bounds(
    points: Points, queries: np.ndarray, among: np.ndarray, k: int, radii: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """With `radii`, a query ends once it has any k rows inside its radius; -1 pads the rest."""
    sketch, scale = points.sketch
    candidates = sketch[among]
    found = np.full((len(queries), k), -1, dtype=np.intp)
    squares = np.full(found.shape, np.inf) if radii is None else np.repeat(radii, k, axis=1)
    measured = (points.numbers, points.codes, points.mismatch)

    def search(start: int, stop: int) -> None:
        slots = np.arange(start, stop)
        probes = sketch[queries[slots]]
        norms = probes[:, -1].astype(np.float64)
        probes *= -2
        probes[:, -1] = 1
        for first in range(0, len(among), TILE_ROWS):
            tile = slice(first, first + TILE_ROWS)
            for top in range(0, len(slots), TILE_QUERIES):
                part = slice(top, top + TILE_QUERIES)
                bounds = probes[part] @ candidates[tile].T
                limits = (bounds, norms[part], scale)
                _scan(*limits, *measured, slots[part], queries, among[tile], found, squares)
            if radii is not None:
                unsettled = found[slots, -1] < 0
                slots, probes, norms = slots[unsettled], probes[unsettled], norms[unsettled]

    run_blocks(search, len(queries), TILE_QUERIES * (1 if radii is None else 16))
    return found, squares


@compiled
def _scan(
    bounds: np.ndarray,
    norms: np.ndarray,
    scale: float,
    numbers: np.ndarray,
    codes: np.ndarray,
    mismatch: float,
    slots: np.ndarray,
    queries: np.ndarray,
    rows: np.ndarray,
    found: np.ndarray,
    squares: np.ndarray,
) -> None:
    """Measure the pairs that a tile's bounds leave open, into each query's sorted list."""
    last = found.shape[1] - 1
    for i in range(len(slots)):
        slot = slots[i]
        query, worst = queries[slot], squares[slot, last]
        limit = np.float32(worst * scale - norms[i])
        if worst == 0 or not _any_within(bounds, i, 0, len(rows), limit):
            continue
        for first in range(0, len(rows), RUN):
            stop = min(first + RUN, len(rows))
            if not _any_within(bounds, i, first, stop, limit):
                continue
            for j in range(first, stop):
                if bounds[i, j] > limit or rows[j] == query:
                    continue
                square = _square(numbers, codes, mismatch, query, rows[j])
                if square >= worst:
                    continue
                place = last
                while place and squares[slot, place - 1] > square:
                    squares[slot, place] = squares[slot, place - 1]
                    found[slot, place] = found[slot, place - 1]
                    place -= 1
                squares[slot, place], found[slot, place] = square, rows[j]
                worst = squares[slot, last]
                limit = np.float32(worst * scale - norms[i])


@compiled(inline="always")
def _any_within(bounds: np.ndarray, i: int, first: int, stop: int, limit: np.float32) -> bool:
    # Unsigned indices and no early exit let the loop compile to vector instructions.
    within = False
    for j in range(np.uint64(first), np.uint64(stop)):
        within |= bounds[i, j] <= limit
    return within


@compiled(inline="always")
def _square(numbers: np.ndarray, codes: np.ndarray, mismatch: float, a: int, b: int) -> float:
    total = 0.0
    for column in range(numbers.shape[1]):
        gap = numbers[a, column] - numbers[b, column]
        total += gap * gap
    unequal = 0
    for column in range(codes.shape[1]):
        unequal += codes[a, column] != codes[b, column]
    return total + mismatch * unequal
