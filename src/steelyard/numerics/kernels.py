"""Kernels, and sets of points between which a kernel is evaluated block by block."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from math import log, sqrt
from typing import Any, Self

import numpy as np
import scipy

from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.numerics.kernel_loops import (
    add_exp2_panels,
    add_exp2_products,
    combine_rows,
    exp2_in_place,
)
from steelyard.numerics.panels import pack_panels
from steelyard.numerics.simd import WIDE
from steelyard.numerics.spread import dense, is_very_sparse, squared_distances, squared_norms
from steelyard.numerics.threads import run_blocks, serial_blas

KERNELS = ("linear", "rbf", "poly", "precomputed")

_BLOCK = 512
_CHEAP_WIDTH = 48
_TASK_ENTRIES = 2**20  # enough work to be worth handing to a thread
# Largest gamma * |x|^2 at which |x|^2 + |z|^2 - 2 x.z still gives a useful RBF kernel.
_MAX_SCALED_NORM = 1e6


class KernelPoints(ABC):
    """Rows that are ready for a kernel. The two sides of a block come from one `Kernel.points`."""

    dtype = np.dtype(np.float64)

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def __getitem__(self, index: Any) -> Self: ...

    @abstractmethod
    def block(self, other: Self) -> np.ndarray:
        """K(self, other)."""

    def times(self, other: Self, weights: np.ndarray) -> np.ndarray:
        """K(self, other) @ weights, without holding the matrix."""
        out = np.zeros(len(self))
        if len(other):
            add = self._product_adder(other, weights, out)
            with serial_blas:
                run_blocks(add, len(self), _BLOCK * max(1, _TASK_ENTRIES // _BLOCK // len(other)))
        return out

    def _product_adder(
        self, other: Self, weights: np.ndarray, out: np.ndarray
    ) -> Callable[[int, int], None]:
        pieces = [(other[part], weights[part]) for part in _slices(len(other))]

        def add(start: int, stop: int) -> None:
            rows = self[start:stop]
            for columns, factors in pieces:
                out[start:stop] += rows.block(columns) @ factors

        return add

    def diagonal(self) -> np.ndarray:
        """K(x, x) for each point."""
        parts = (self[part] for part in _slices(len(self), 64))
        return np.concatenate([part.block(part).diagonal().copy() for part in parts])

    @property
    def is_worth_storing(self) -> bool:
        """Whether reading a kernel value from memory is quicker than computing it."""
        return True

    def stored(self) -> "StoredPoints":
        """The same points with their whole kernel matrix computed."""
        matrix = np.empty((len(self), len(self)), self.dtype)

        def fill(start: int, stop: int) -> None:
            matrix[start:stop] = self[start:stop].block(self)

        run_blocks(fill, len(self), 128)
        return StoredPoints(matrix, np.arange(len(self)))


class GaussianPoints(KernelPoints):
    """Dense rows [x, -|x|^2 / 2, 1], scaled so that one product is the RBF kernel's log2."""

    def __init__(self, rows: np.ndarray) -> None:
        self.rows = rows
        self.dtype = rows.dtype

    @classmethod
    def around(cls, centre: np.ndarray, X: np.ndarray, gamma: float) -> Self:
        rows = np.ones((len(X), X.shape[1] + 2))
        scaled = np.subtract(X, centre, out=rows[:, :-2])
        scaled *= sqrt(2 * gamma / log(2))
        np.clip(scaled, -1e100, 1e100, out=scaled)
        rows[:, -2] = -0.5 * squared_norms(scaled)
        return cls(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.rows[index])

    def _as_columns(self) -> np.ndarray:
        columns = self.rows.copy()
        columns[:, -2], columns[:, -1] = 1, self.rows[:, -2]
        return columns

    def block(self, other: Self) -> np.ndarray:
        values = self.rows @ other._as_columns().T
        exp2_in_place(values.reshape(-1))
        return values

    def _product_adder(
        self, other: Self, weights: np.ndarray, out: np.ndarray
    ) -> Callable[[int, int], None]:
        columns, add = other._as_columns(), add_exp2_products
        if self.dtype == np.float32:
            columns, add = pack_panels(columns, np.arange(len(other)), 0.0), add_exp2_panels
        factors = np.zeros(len(other) + WIDE, self.dtype)
        factors[: len(other)] = weights
        return lambda start, stop: add(self.rows[start:stop], columns, factors, out[start:stop])

    @property
    def is_worth_storing(self) -> bool:
        return self.dtype == np.float64 or self.rows.shape[1] > _CHEAP_WIDTH

    def diagonal(self) -> np.ndarray:
        return np.ones(len(self))

    def scaled_norms(self) -> np.ndarray:
        """gamma * |x|^2: rounding errors in a point's kernel values grow with it."""
        return -log(2) * self.rows[:, -2]

    def in_float32(self) -> Self:
        return type(self)(self.rows.astype(np.float32))


class FormulaPoints(KernelPoints):
    """Dense or sparse rows under any function of two matrices."""

    def __init__(self, rows: Any, formula: Callable[[Any, Any], Any]) -> None:
        self.rows = rows
        self.formula = formula

    def __len__(self) -> int:
        return int(self.rows.shape[0])

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.rows[index], self.formula)

    def block(self, other: Self) -> np.ndarray:
        values = np.asarray(dense(self.formula(self.rows, other.rows)), dtype=np.float64)
        if values.shape != (len(self), len(other)):
            raise InputError(
                f"The kernel returned shape {values.shape} for {len(self)} and {len(other)} rows. "
                "It must take two matrices and return one value for each pair of their rows."
            )
        if not np.isfinite(values).all():
            raise InputError("The kernel gave values that are not finite. Scale the features.")
        return values


class StoredPoints(KernelPoints):
    """Positions in a symmetric kernel matrix that is already in memory."""

    def __init__(self, matrix: np.ndarray, index: np.ndarray) -> None:
        self.matrix = matrix
        self.index = index
        self.dtype = matrix.dtype

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, index: Any) -> Self:
        return type(self)(self.matrix, self.index[index])

    def block(self, other: Self) -> np.ndarray:
        return self.matrix.take(self.index[:, None] * len(self.matrix) + other.index)

    def times(self, other: Self, weights: np.ndarray) -> np.ndarray:
        return combine_rows(self.matrix, other.index, weights)[self.index]

    def diagonal(self) -> np.ndarray:
        return self.matrix[self.index, self.index]


@dataclass(frozen=True)
class Kernel:
    """A kernel with its numbers settled. `form` is one of `KERNELS`, or a function."""

    form: Any
    gamma: float = 1.0
    degree: int = 3
    coef0: float = 0.0

    def points(self, anchor: Any, *others: Any) -> list[Any]:
        """Each matrix as `KernelPoints`, in the representation that suits the first."""
        matrices = [anchor, *others]
        if self.form == "precomputed":
            return [StoredPoints(np.ascontiguousarray(anchor), np.arange(len(anchor)))]
        if callable(self.form):
            return [FormulaPoints(X, self.form) for X in matrices]
        if any(is_very_sparse(X) for X in matrices):
            return [FormulaPoints(X, self._from_products) for X in matrices]
        matrices = [dense(X) for X in matrices]
        if self.form != "rbf":
            return [FormulaPoints(X, self._from_products) for X in matrices]
        centre = matrices[0].mean(axis=0)
        points = [GaussianPoints.around(centre, X, self.gamma) for X in matrices]
        if points[0].scaled_norms().max() > _MAX_SCALED_NORM:
            return [FormulaPoints(X, self._from_differences) for X in matrices]
        return points

    def diagonal(self, X: Any) -> np.ndarray:
        """K(x, x) for each row."""
        if self.form == "rbf":
            return np.ones(X.shape[0])
        if self.form == "linear":
            return squared_norms(X)
        if self.form == "poly":
            return (self.gamma * squared_norms(X) + self.coef0) ** self.degree
        return self.points(X)[0].diagonal()

    def _from_products(self, A: Any, B: Any) -> np.ndarray:
        values = dense(A @ B.T)
        if self.form == "rbf":
            values -= 0.5 * squared_norms(A)[:, None]
            values -= 0.5 * squared_norms(B)
            values = np.multiply(values, 2 * self.gamma / log(2), order="C")
            exp2_in_place(values.reshape(-1))
        elif self.form == "poly":
            base = self.gamma * values + self.coef0
            values.fill(1.0)
            with np.errstate(over="ignore"):  # refused by the caller
                for _ in range(self.degree):
                    values *= base
        return values

    def _from_differences(self, A: np.ndarray, B: np.ndarray) -> np.ndarray:
        return np.exp(-self.gamma * scipy.spatial.distance.cdist(A, B, "sqeuclidean"))

    def _check_state(self) -> None:
        require(isinstance(self.form, str) and self.form in KERNELS, "the kernel is known")
        require(isinstance(self.gamma, float) and self.gamma > 0, "gamma is positive")
        require(isinstance(self.degree, int) and 0 <= self.degree <= 1000, "the degree is whole")


def _slices(length: int, step: int = _BLOCK) -> list[slice]:
    return [slice(start, start + step) for start in range(0, length, step)]


def squared_distances_from_mean(X: Any, weights: np.ndarray) -> np.ndarray:
    """From the weighted mean of a matrix's rows, or of `KernelPoints` in their kernel's space."""
    shares = weights / weights.sum()
    if not isinstance(X, KernelPoints):
        return squared_distances(X, X.T @ shares)
    pull = X.times(X, shares)
    return np.maximum(X.diagonal() - 2 * pull + np.sum(shares * pull), 0.0)


def kernel_variance(kernel: Kernel, X: Any, rows: np.ndarray) -> float:
    """Roughly, the rows' typical squared distance from their mean in the kernel's space."""
    rows = rows[:: 1 + len(rows) // 200]
    if kernel.form == "precomputed":
        sample = kernel.points(X)[0][rows]
    else:
        sample = X[rows] if kernel.form == "linear" else kernel.points(X[rows])[0]
    with serial_blas:
        squares = squared_distances_from_mean(sample, np.ones(len(rows)))
    # Rows that are all alike leave only rounding, which is no scale to measure a gap by.
    rounding = 1e-9 * np.abs(sample.diagonal()).max() if isinstance(sample, KernelPoints) else 0.0
    return float(max(np.median(squares), rounding)) or 1.0
