"""Coordinate descent on the dual of a linear SVM (Hsieh et al., 2008), with shrinking.

A step reads one row, so a pass costs as much as the rows have non-zeros. The rows are centred,
since what they have in common would slow the descent. That stays implicit, to keep them sparse:
the weights are those of the rows as given, less the coefficients' sum times the mean row.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.compiled import compiled, inner

_LONGEST_RUN, _PASSES_AN_ORDER = 16, 20
# Steps grow to this multiple of the best for one row (successive over-relaxation). In a steady
# order that saves two passes in three of a long descent; nearer 2 it unsettles the intercept.
_RELAXATION = 1.7


class RowArrays(NamedTuple):
    """Row i is `cells[starts[i] : starts[i + 1]]`, at those `columns`, as in a CSR matrix."""

    starts: np.ndarray
    #: None if the rows are dense.
    columns: np.ndarray | None
    #: None if all are 1.
    cells: np.ndarray | None

    @classmethod
    def of(cls, X: Any) -> Self:
        if sparse.issparse(X):
            return cls(X.indptr, X.indices, X.data)
        return cls(np.arange(X.shape[0] + 1) * X.shape[1], None, X.ravel())


@dataclass(eq=False)
class DualDescent:
    """Minimises  |w|^2 / 2 + sum(ridges * c^2) / 2 - targets'c  over  lower <= c <= upper.

    w is the sum of the centred rows times their coefficients c. The intercept is the weight of a
    constant feature, which `run` can also make the multiplier of a constraint on the sum of c.

    Attributes
    ----------
    rows : the rows of `arrays` that take part. The per-row arrays follow their order.
    weights : zeros at first, in the type to work in.
    metric : the square of a scale for each column. With it, the scaled rows are also brought to
        length 1, and `weights` holds the weights times their scales.
    """

    arrays: RowArrays
    rows: Ints
    targets: Floats
    lower: Floats
    upper: Floats
    ridges: Floats
    weights: np.ndarray
    metric: np.ndarray | None = None

    def __post_init__(self) -> None:
        self.mean = np.zeros_like(self.weights)
        factors, norms, self.overlaps = np.empty((3, len(self.rows)))
        self._data = *self.arrays, self.metric, self.rows, factors
        _measure(*self._data, self.mean, norms, self.overlaps)
        self.mean_squared = float(self.overlaps.mean())
        self.centred_norms = np.maximum(norms - 2 * self.overlaps + self.mean_squared, 0.0)
        self.coefficients = np.zeros(len(self.rows))
        self.intercept = 0.0

    def run(self, constant: float, tol: float, visits: int, total: float | None = None) -> int:
        """Descend until no row breaches the optimality conditions by `tol`; count the passes.

        `constant` is the constant feature's square. The descent stops early once it has made
        `visits` visits to rows. With a `total`, the intercept is not penalised, and the
        coefficients' sum tends to that (the method of multipliers).
        """
        passes, self.intercept = _descend(
            *self._data,
            self.targets,
            self.lower,
            self.upper,
            self.ridges,
            self.centred_norms + self.ridges + constant,
            self.overlaps,
            self.coefficients,
            self.weights,
            *np.empty((2, len(self.rows)), np.intp),
            constant,
            self.intercept,
            total or 0.0,
            total is not None,
            tol,
            visits,
        )
        return int(passes)

    def primal(self) -> tuple[np.ndarray, float]:
        """The weights and the intercept, for rows that are not centred."""
        total = float(self.coefficients.sum())
        score_of_mean = self.coefficients @ self.overlaps - total * self.mean_squared
        return self.weights - total * self.mean, float(self.intercept - score_of_mean)


@inner(fastmath=True, forceinline=True)
def _dot(start: int, stop: int, columns: Any, cells: Any, vector: np.ndarray) -> float:
    # Unsigned positions need no check for wrapping round.
    total, first = vector.dtype.type(0), np.uint64(start)
    for at in range(first, np.uint64(stop)):
        value = vector[at - first if columns is None else np.uint32(columns[at])]
        total += value if cells is None else value * cells[at]
    return total


@inner(fastmath=True, forceinline=True)
def _add(
    start: int, stop: int, columns: Any, cells: Any, metric: Any, amount: float, vector: np.ndarray
) -> None:
    first, factor = np.uint64(start), vector.dtype.type(amount)
    for at in range(first, np.uint64(stop)):
        column = at - first if columns is None else np.uint32(columns[at])
        change = factor if cells is None else factor * cells[at]
        vector[column] += change if metric is None else change * metric[column]


@compiled(fastmath=True, _nrt=False)
def add_gram_product(
    starts: np.ndarray,
    columns: Any,
    cells: Any,
    factors: np.ndarray,
    vector: np.ndarray,
    out: np.ndarray,
) -> None:
    """out += X' (factors * (X @ vector)), reading each row from memory once."""
    for row in range(len(factors)):
        start, stop = starts[row], starts[row + 1]
        amount = factors[row] * _dot(start, stop, columns, cells, vector)
        _add(start, stop, columns, cells, None, amount, out)


@compiled(fastmath=True, _nrt=False)
def _measure(
    starts: np.ndarray,
    columns: Any,
    cells: Any,
    metric: Any,
    rows: Ints,
    factors: Floats,
    mean: np.ndarray,
    norms: Floats,
    overlaps: Floats,
) -> None:
    """Fill in the mean row, and each row's factor, squared length and product with the mean."""
    for at in range(len(rows)):
        start, stop = starts[rows[at]], starts[rows[at] + 1]
        factors[at] = 1.0
        if cells is not None:
            norms[at] = _dot(start, stop, None, cells, cells[start:stop])
        if metric is not None:
            square = _dot(start, stop, columns, cells, metric)
            factors[at], norms[at] = (1 / np.sqrt(square), 1.0) if square > 0 else (0.0, 0.0)
        _add(start, stop, columns, cells, metric, factors[at] / len(rows), mean)
    for at in range(len(rows)):
        start, stop = starts[rows[at]], starts[rows[at] + 1]
        overlaps[at] = factors[at] * _dot(start, stop, columns, cells, mean)


@compiled(fastmath={"reassoc", "contract"}, _nrt=False)
def _descend(
    starts: np.ndarray,
    columns: Any,
    cells: Any,
    metric: Any,
    rows: Ints,
    factors: Floats,
    targets: Floats,
    lower: Floats,
    upper: Floats,
    ridges: Floats,
    curvatures: Floats,
    overlaps: Floats,
    coefficients: Floats,
    weights: np.ndarray,
    active: Ints,
    runs: Ints,
    constant: float,
    intercept: float,
    wanted_total: float,
    is_constrained: bool,
    tol: float,
    visits: int,
) -> tuple[int, float]:
    n = len(rows)
    total = score_of_mean = mean_squared = 0.0
    for at in range(n):
        total += coefficients[at]
        score_of_mean += coefficients[at] * overlaps[at]
        mean_squared += overlaps[at] / n
    n_active, seed, passes, margin, goal = 0, 1, 0, np.inf, tol
    while visits > 0:
        if n_active == 0:
            n_active = n
            for at in range(n):
                active[at] = at
        # Many rows are shuffled in short runs, as fetching each from a random place in memory
        # would take longer than its step.
        length, state = min(1 + n_active // 512, _LONGEST_RUN), seed
        n_runs = -(-n_active // length)
        for last in range(n_runs):
            state = state * 48_271 % 2_147_483_647
            other = state * (last + 1) >> 31
            runs[last] = runs[other]
            runs[other] = last * length
        relaxation = 1 + (_RELAXATION - 1) * passes / (passes + 10)
        passes, visits, worst = passes + 1, visits - n_active, 0.0
        if passes < _PASSES_AN_ORDER // 2 or passes % _PASSES_AN_ORDER == 0:
            seed = state
        for run in range(n_runs):
            for k in range(runs[run], min(runs[run] + length, n_active)):
                at = active[k]
                start, stop, before = starts[rows[at]], starts[rows[at] + 1], coefficients[at]
                score = factors[at] * _dot(start, stop, columns, cells, weights) + intercept
                score += total * (mean_squared - overlaps[at]) - score_of_mean
                residual = targets[at] - score - ridges[at] * before
                if before == (upper[at] if residual > 0 else lower[at]):
                    if abs(residual) > margin:  # Held firmly at its bound, so set aside for now.
                        active[k] = -1
                    continue
                worst = max(worst, abs(residual))
                after = before + residual * (relaxation / curvatures[at])
                coefficients[at] = after = min(max(after, lower[at]), upper[at])
                step = after - before
                total += step
                intercept += constant * step
                score_of_mean += step * overlaps[at]
                _add(start, stop, columns, cells, metric, step * factors[at], weights)
        n_visited, n_active = n_active, 0
        for k in range(n_visited):
            active[n_active] = active[k]
            n_active += active[k] >= 0
        if is_constrained:
            intercept += constant * (total - wanted_total)
            worst = max(worst, constant * abs(total - wanted_total))
        margin = worst / 4
        if n_visited == n:
            if worst <= tol:
                break
            goal = max(tol, 0.3 * worst)
        elif worst <= goal:  # All rows come back early, or the wrong few would be solved finely.
            n_active = 0
    return passes, intercept
