"""Rows of numbers, categories and missing values, as points with distances between them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from steelyard.numerics.threads import run_blocks

TREE_COLUMNS = 8
SKETCH_LEVELS = 16
MOST_DENSE_CELLS, MOST_DENSE_COLUMNS = 2**24, 128
_CACHED_CELLS = 2**16

#: Given query rows, rows to search and a count, gives as scikit-learn's `kneighbors` does the
#: distances to the nearest, and their places among the rows searched.
Finder = Callable[[np.ndarray, np.ndarray, int], tuple[np.ndarray, np.ndarray]]


@dataclass(frozen=True)
class Points:
    """Rows whose squared distance is Euclidean in `numbers`, plus `mismatch` per unequal code."""

    numbers: Any
    codes: np.ndarray
    mismatch: float
    #: A search with a measure of its own, which then stands in for that distance.
    finder: Finder | None = None

    @classmethod
    def from_features(cls, features: Any, level_counts: np.ndarray | None = None) -> Self:
        """Columns with levels are categories: a difference counts as one typical deviation.

        A missing value stands at its column's median (zero if sparse), or is a category of its own.
        """
        no_codes = np.empty((features.shape[0], 0), dtype=np.int32)
        if sparse.issparse(features):
            numbers = sparse.csr_array(features, dtype=np.float64, copy=True)
            numbers.sum_duplicates()
            numbers.data[np.isnan(numbers.data)] = 0.0
            return cls(numbers, no_codes, 0.0)
        if level_counts is None or not np.any(level_counts):
            return cls(_imputed(features), no_codes, 0.0)
        is_category = np.asarray(level_counts) > 0
        numbers = _imputed(features[:, ~is_category])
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

    @property
    def suits_bounds(self) -> bool:
        return not (self.finder or self.suits_tree or sparse.issparse(self.numbers))

    def matrix(self, rows: Any = slice(None)) -> Any:
        """Plain numbers at the same distances: categories are one-hot. Sparse only if large."""
        numbers, codes = self.numbers[rows], self.codes[rows]
        if not (codes.size or sparse.issparse(numbers)):
            return numbers
        widths = self.codes.max(axis=0, initial=0) + 2
        places = (np.cumsum(widths) - widths + codes % widths).ravel()
        cells = np.full(len(places), (self.mismatch / 2) ** 0.5)
        starts = np.arange(len(codes) + 1) * codes.shape[1]
        hot = sparse.csr_array((cells, places, starts), (len(codes), widths.sum()))
        whole = sparse.hstack([sparse.csr_array(numbers), hot], format="csr")
        if len(self) * whole.shape[1] <= MOST_DENSE_CELLS or whole.shape[1] <= MOST_DENSE_COLUMNS:
            return whole.toarray()
        # scikit-learn's compiled loops take 32-bit indices only.
        return sparse.csr_array((whole.data, *sparse.safely_cast_index_arrays(whole)), whole.shape)

    @cached_property
    def centre(self) -> np.ndarray:
        """The median of a few rows. Near it, single precision keeps the most digits."""
        some = np.sort(self.numbers[:: max(1, len(self) // 16)].T)
        return some[:, some.shape[1] // 2].copy()

    @cached_property
    def norms(self) -> np.ndarray:
        """Of sparse rows, squared."""
        return self.numbers.power(2).sum(axis=1)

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
            centred = self.numbers[start:stop] - centre
            np.multiply(centred, unit, out=block[:, :n_numbers], casting="same_kind")
            if len(widths):
                hot = n_numbers + np.cumsum(widths) - widths + self.codes[start:stop] % widths
                np.put_along_axis(block, hot, unit * (self.mismatch / 2) ** 0.5, axis=1)
            block[:, -1] = np.einsum("ij,ij->i", block, block) * (1 - slack) - 1e-30

        run_blocks(fill, len(self), max(1, _CACHED_CELLS // sketch.shape[1]))
        return sketch, unit * unit


def _imputed(features: np.ndarray) -> np.ndarray:
    numbers = np.require(features, np.float64, ["C", "W"])
    missing = np.isnan(numbers)
    if not missing.any():
        return numbers
    numbers = numbers.copy()
    for column in np.flatnonzero(missing.any(axis=0)):
        known = numbers[~missing[:, column], column]
        numbers[missing[:, column], column] = np.median(known) if len(known) else 0.0
    return numbers


def class_shares(
    levels: np.ndarray, codes: np.ndarray, n_classes: int, n_levels: int = 0
) -> np.ndarray:
    """(levels, classes): each class's share of the rows at each level of one column."""
    n_levels = max(n_levels, int(levels.max()) + 1)
    flat = np.bincount(levels * np.intp(n_classes) + codes, minlength=n_levels * n_classes)
    counts = flat.reshape(n_levels, n_classes)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)


def value_differences(first: np.ndarray, second: np.ndarray, k: float, r: float) -> np.ndarray:
    """The distances between two sets of rows, each given as (columns, rows, classes) shares."""
    total = np.zeros((first.shape[1], second.shape[1]))
    for these, those in zip(first, second, strict=True):
        distinct, places = np.unique(these, axis=0, return_inverse=True)
        total += (cdist(distinct, those, "minkowski", p=k) ** r)[places.ravel()]
    return total
