"""Kernels, and sets of points between which a kernel is evaluated block by block."""

from abc import ABC, abstractmethod
from copy import copy
from dataclasses import dataclass
from functools import cached_property
from math import log, sqrt
from typing import Any, Self

import numpy as np
import scipy
from scipy import sparse

from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.numerics.distances import dense, is_very_sparse, squared_distances, squared_norms
from steelyard.numerics.kernel_loops import (
    combine_rows,
    exp2_in_place,
    exp2_panels,
    power_in_place,
    sparse_products,
)
from steelyard.numerics.panels import GROUP, pack_panels
from steelyard.numerics.simd import WIDE
from steelyard.numerics.threads import run_blocks, serial_blas

KERNELS = ("linear", "rbf", "poly", "sigmoid", "precomputed")

_TILE_ENTRIES = 2**16  # stays in a core's second-level cache between the product and the sum
_TASK_ENTRIES = 2**20  # enough work to be worth handing to a thread
_CHEAP_WIDTH = 64
# Largest gamma * |x|^2 at which |x|^2 + |z|^2 - 2 x.z still gives a useful RBF kernel.
_MAX_SCALED_NORM = 1e6
_FLOAT32_ROUNDING, _MOST_ROUNDING = 2.0**-24, 1e-3


class KernelPoints(ABC):
    """Rows that are ready for a kernel. The two sides of a block are `like` each other.

    Callers hold `serial_blas`, so that a value rounds alike on any number of threads.
    """

    #: An entry for each point.
    rows: Any
    dtype: np.dtype = np.dtype(np.float64)
    #: Whether reading a kernel value from memory is quicker than computing it.
    is_worth_caching = True
    _tile_rows, _tile_columns = 64, 512

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    @abstractmethod
    def __getitem__(self, index: Any) -> Self: ...

    @abstractmethod
    def block(self, other: Self) -> np.ndarray:
        """K(self, other)."""

    def like(self, X: Any) -> Self:
        """Other rows, dense or sparse, in the same representation."""
        raise NotImplementedError

    def in_float32(self) -> "tuple[KernelPoints, np.ndarray] | None":
        """A quicker form, if there is one, and the rounding error of each point's kernel values."""
        return None

    def times(self, other: Self, weights: Any) -> np.ndarray:
        """K(self, other) @ weights, without holding the matrix. Weights may be a sparse matrix."""
        if 0 < len(self) * len(other) <= _TILE_ENTRIES:
            return self.block(other) @ weights
        out = np.zeros((len(self), *weights.shape[1:]))
        if len(other):
            pieces = [(points, weights[part]) for part, points in other.pieces]
            height = max(self._tile_rows, _TILE_ENTRIES // len(pieces[0][0]))

            def add(start: int, stop: int) -> None:
                for top in range(start, stop, height):
                    part = slice(top, min(top + height, stop))
                    rows = self if len(self) <= height else self[part]
                    for columns, factors in pieces:
                        out[part] += rows.block(columns) @ factors

            _run_tasks(add, len(self), len(other))
        return out

    @cached_property
    def pieces(self) -> list[tuple[slice, Self]]:
        """Runs of the points. Each keeps what it prepares to be the second side of a block."""
        return [(part, self[part]) for part in _slices(len(self), self._tile_columns)]

    def diagonal(self) -> np.ndarray:
        """K(x, x) for each point."""
        parts = (self[part] for part in _slices(len(self), 64))
        return np.concatenate([part.block(part).diagonal().copy() for part in parts])


class ProductPoints(KernelPoints):
    """Dense or sparse rows under a kernel that is a function of their inner product.

    Under the RBF kernel dense rows have had a `centre` taken off, which keeps their digits.
    """

    def __init__(self, rows: Any, kernel: "Kernel", centre: Any = None, norms: Any = None) -> None:
        self.rows, self.kernel, self.centre = rows, kernel, centre
        self.norms = squared_norms(rows) if norms is None else norms
        self.dtype = rows.dtype
        if sparse.issparse(rows):
            self._tile_columns = 4096
        else:  # BLAS packs both sides of each product, which on wide rows pays only if it is tall.
            self._tile_rows = min(max(64, 2 * rows.shape[1]), 512)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.rows[index], self.kernel, self.centre, self.norms[index])

    def like(self, X: Any) -> Self:
        if sparse.issparse(self.rows):
            rows = X if sparse.issparse(X) else sparse.csr_array(X)
        else:
            rows = dense(X) if self.centre is None else dense(X) - self.centre
        return type(self)(rows.astype(np.float64, copy=False), self.kernel, self.centre)

    @cached_property
    def _inverted_index(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        columns = self.rows.tocsc()
        return columns.indptr, columns.indices, columns.data

    def block(self, other: Self) -> np.ndarray:
        if sparse.issparse(self.rows):
            values = np.zeros((len(self), len(other)))
            own = self.rows.indptr, self.rows.indices, self.rows.data
            sparse_products(own, other._inverted_index, values)
        else:
            values = self.rows @ other.rows.T
        return self.kernel.from_products(values, self.norms, other.norms)

    def diagonal(self) -> np.ndarray:
        return self.kernel.from_products(self.norms.copy(), self.norms, self.norms)

    def in_float32(self) -> "tuple[KernelPoints, np.ndarray] | None":
        kernel = self.kernel
        if sparse.issparse(self.rows):
            return None
        with np.errstate(over="ignore"):
            largest = kernel.gamma * self.norms
            if kernel.form == "rbf":
                largest *= 2
            elif not 1e-20 < self.norms.max() < 1e20:
                return None
            else:
                degree = kernel.degree if kernel.form == "poly" else 1
                largest = degree * (largest + abs(kernel.coef0)) ** degree
        rounding = _FLOAT32_ROUNDING * (1 + largest)
        if not rounding.max() < _MOST_ROUNDING:
            return None
        if kernel.form == "rbf":
            return Float32GaussianPoints.of(self), rounding
        return type(self)(self.rows.astype(np.float32), kernel, None, self.norms), rounding


class Float32GaussianPoints(KernelPoints):
    """Rows [x, -|x|^2 / 2, 1], scaled so that one product is the RBF kernel's log2.

    The product and the exponential never leave the registers.
    """

    dtype = np.dtype(np.float32)

    def __init__(self, rows: np.ndarray) -> None:
        self.rows, self.is_worth_caching = rows, rows.shape[1] > _CHEAP_WIDTH

    @classmethod
    def of(cls, points: ProductPoints) -> Self:
        rows = np.empty((len(points), points.rows.shape[1] + 2), np.float32)
        scale = 2 * points.kernel.gamma / log(2)
        np.multiply(points.rows, sqrt(scale), out=rows[:, :-2])
        rows[:, -2], rows[:, -1] = -scale / 2 * points.norms, 1.0
        return cls(rows)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.rows[index])

    @cached_property
    def _panels(self) -> np.ndarray:
        panels = pack_panels(self.rows, np.arange(len(self)), 0.0)
        panels[:, -1], panels[:, -2] = panels[:, -2], 1
        return panels

    @property
    def _padded_rows(self) -> np.ndarray:
        return self.rows if len(self) >= GROUP else self.rows[np.arange(GROUP) % len(self)]

    def block(self, other: Self) -> np.ndarray:
        rows, panels = self._padded_rows, other._panels
        values = np.empty((len(rows), len(panels) * WIDE), np.float32)
        exp2_panels(rows, panels, np.empty(0, np.float32), np.empty(0), values)
        return values[: len(self), : len(other)]

    def times(self, other: Self, weights: Any) -> np.ndarray:
        if weights.ndim > 1 or not len(other):
            return super().times(other, weights)
        out, panels, no_block = np.zeros(len(self)), other._panels, np.empty((0, 0), np.float32)
        factors = np.zeros(len(other) + WIDE, np.float32)
        factors[: len(other)] = weights

        def add(start: int, stop: int) -> None:
            exp2_panels(self[start:stop]._padded_rows, panels, factors, out[start:stop], no_block)

        _run_tasks(add, len(self), len(other))
        return out


class FormulaPoints(KernelPoints):
    """Dense or sparse rows under any function of two matrices."""

    def __init__(self, rows: Any, formula: Any) -> None:
        self.rows, self.formula = rows, formula

    def __getitem__(self, index: Any) -> Self:
        return self.like(self.rows[index])

    def like(self, X: Any) -> Self:
        return type(self)(X, self.formula)

    def block(self, other: Self) -> np.ndarray:
        values = np.asarray(dense(self.formula(self.rows, other.rows)), dtype=np.float64)
        if values.shape != (len(self), len(other)):
            raise InputError(
                f"The kernel returned shape {values.shape} for {len(self)} and {len(other)} rows. "
                "It must take two matrices and return one value for each pair of their rows."
            )
        return _finite(values)


class StoredPoints(KernelPoints):
    """The `rows` are positions in a symmetric kernel matrix that is already in memory."""

    is_worth_caching = False

    def __init__(self, matrix: np.ndarray) -> None:
        self.matrix, self.rows = matrix, np.arange(len(matrix))
        self.dtype = matrix.dtype

    def __getitem__(self, index: Any) -> Self:
        part = copy(self)
        part.rows = self.rows[index]
        return part

    def _matrix_rows(self) -> np.ndarray:
        return self.rows

    def block(self, other: Self) -> np.ndarray:
        return self.matrix.take(self._matrix_rows()[:, None] * len(self.matrix) + other.rows)

    def times(self, other: Self, weights: np.ndarray) -> np.ndarray:
        return combine_rows(self.matrix, other._matrix_rows(), weights)[self.rows]


class CachedPoints(StoredPoints):
    """A kernel matrix whose rows are computed when they are first needed, and then kept."""

    def __init__(self, points: KernelPoints) -> None:
        # Rows are stored in the order of their use, so the rest never takes up real memory.
        super().__init__(np.empty((len(points), len(points)), points.dtype))
        self._points, self._slots = points, np.full(len(points), -1)

    def _matrix_rows(self) -> np.ndarray:
        missing, first = self.rows[self._slots[self.rows] < 0], self._slots.max() + 1
        self._slots[missing] = np.arange(first, first + len(missing))

        def fill(start: int, stop: int) -> None:
            rows = self._points[missing[start:stop]]
            for part, columns in self._points.pieces:
                self.matrix[first + start : first + stop, part] = rows.block(columns)

        run_blocks(fill, len(missing), 132)
        return self._slots[self.rows]


@dataclass(frozen=True)
class Kernel:
    """A kernel with its numbers settled. `form` is one of `KERNELS`, or a function."""

    form: Any
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def points(self, X: Any) -> KernelPoints:
        """The rows in the representation that suits them."""
        if self.form == "precomputed":
            return StoredPoints(np.ascontiguousarray(X))
        if callable(self.form):
            return FormulaPoints(X, self.form)
        if is_very_sparse(X):
            return ProductPoints(X, self)
        X = dense(X)
        if self.form != "rbf":
            return ProductPoints(X, self)
        centre = X.mean(axis=0)
        points = ProductPoints(X - centre, self, centre)
        if self.gamma * float(points.norms.max()) > _MAX_SCALED_NORM:
            return FormulaPoints(X, self._from_differences)
        return points

    def diagonal(self, X: Any) -> np.ndarray:
        """K(x, x) for each row."""
        return np.ones(X.shape[0]) if self.form == "rbf" else self.points(X).diagonal()

    def from_products(self, values: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        """The kernel, from inner products that it may overwrite and both sides' squared norms."""
        if self.form == "linear":
            return values
        if self.form == "rbf":
            exp2_in_place(values, 2 * self.gamma / log(2), left / 2, right / 2)
            return values
        if self.form == "sigmoid":
            values *= self.gamma
            values += self.coef0
            return np.tanh(values, out=values)
        with np.errstate(over="ignore"):
            if self.degree < 8:
                power_in_place(values.reshape(-1), self.gamma, self.coef0, self.degree)
            else:
                values = (self.gamma * values + self.coef0) ** self.degree
            largest = self.gamma * np.sqrt(left.max()) * np.sqrt(right.max()) + abs(self.coef0)
            return values if largest**self.degree < 1e30 else _finite(values)

    def _from_differences(self, A: Any, B: Any) -> np.ndarray:
        return np.exp(-self.gamma * scipy.spatial.distance.cdist(dense(A), dense(B), "sqeuclidean"))

    def _check_state(self) -> None:
        require(self.form in KERNELS, "the kernel is known")
        require(isinstance(self.gamma, float) and self.gamma > 0, "gamma is positive")
        require(isinstance(self.degree, int) and 0 <= self.degree <= 1000, "the degree is whole")


def _finite(values: np.ndarray) -> np.ndarray:
    if not np.isfinite(values).all():
        raise InputError("The kernel gave values that are not finite. Scale the features.")
    return values


def _slices(length: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def _run_tasks(work: Any, n_rows: int, n_columns: int) -> None:
    run_blocks(work, n_rows, 512 * max(1, _TASK_ENTRIES // 512 // n_columns))


def squared_distances_from_mean(X: Any, weights: np.ndarray) -> np.ndarray:
    """From the weighted mean of a matrix's rows, or of `KernelPoints` in their kernel's space."""
    shares = weights / weights.sum()
    if not isinstance(X, KernelPoints):
        return squared_distances(X, X.T @ shares)
    pull = X.times(X, shares)
    return np.maximum(X.diagonal() - 2 * pull + np.sum(shares * pull), 0.0)


def kernel_variance(kernel: Kernel, X: Any, rows: np.ndarray) -> float:
    """Roughly, the rows' typical squared distance from their mean in the kernel's space."""
    rows = rows[:: 1 + len(rows) // 100]
    if kernel.form == "linear":
        return float(np.median(squared_distances_from_mean(X[rows], np.ones(len(rows))))) or 1.0
    sample = kernel.points(X)[rows] if kernel.form == "precomputed" else kernel.points(X[rows])
    with serial_blas:
        gram = sample.block(sample)
    squares = gram.diagonal() - 2 * gram.mean(axis=1) + gram.mean()
    # Rows that are all alike leave only rounding, which is no scale to measure a gap by.
    return float(max(np.median(squares), 1e-9 * np.abs(gram.diagonal()).max())) or 1.0
