"""Compiled loops over blocks of a kernel matrix, with an exponential that vectorises."""

from math import factorial, log

import numpy as np

from steelyard.numerics.compiled import compiled
from steelyard.numerics.panels import GROUP, panels_a_tile, products
from steelyard.numerics.simd import WIDE, exp2, lane_sum, load_wide, repeat_wide, store

_TERMS = tuple(log(2) ** k / factorial(k) for k in range(12, -1, -1))
_LOWEST_POWER = -500.0  # Keeps products away from subnormal numbers, which are slow.


@compiled(fastmath={"contract", "nnan", "nsz"}, _nrt=False)
def exp2_in_place(values: np.ndarray, scale: float, left: np.ndarray, right: np.ndarray) -> None:
    """2 ** (scale * (value - its row's left - its column's right)), in float64 and at most 1.

    NumPy's exponential vectorises only under AVX-512.
    """
    for row in range(len(left)):
        own, shift = values[row], left[row]
        for k in range(len(right)):
            power = scale * (own[k] - shift - right[k])
            power = power if power > _LOWEST_POWER else _LOWEST_POWER
            power = power if power < 0.0 else 0.0
            nearest = np.rint(power)
            fraction = power - nearest
            # The even and the odd terms are summed apart, so that neither waits for the other.
            square, even, odd = fraction * fraction, _TERMS[0], _TERMS[1]
            for term in range(2, len(_TERMS) - 1, 2):
                even, odd = even * square + _TERMS[term], odd * square + _TERMS[term + 1]
            series = (even * fraction + odd) * fraction + 1.0
            own[k] = series * np.int64((np.int32(nearest) + 1023) << 52).view(np.float64)


@compiled
def power_in_place(values: np.ndarray, scale: float, shift: float, degree: int) -> None:
    """(scale * value + shift) ** degree for a degree under 8, in a form that vectorises."""
    for k in range(len(values)):
        base = scale * values[k] + shift
        square = base * base
        power = (base if degree & 1 else 1.0) * (square if degree & 2 else 1.0)
        values[k] = power * (square * square if degree & 4 else 1.0)


@compiled(fastmath=True)
def sparse_products(left: tuple, right: tuple, out: np.ndarray) -> None:
    """out += left @ right, for two CSR matrices given as (indptr, indices, data)."""
    starts, columns, cells = left
    right_starts, right_columns, right_cells = right
    for row in range(len(out)):
        sums = out[row]
        for at in range(starts[row], starts[row + 1]):
            cell, inner = cells[at], columns[at]
            for k in range(np.uint64(right_starts[inner]), np.uint64(right_starts[inner + 1])):
                sums[np.uint32(right_columns[k])] += cell * right_cells[k]


@compiled(fastmath=True)
def combine_rows(matrix: np.ndarray, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """weights @ matrix[rows] in float64, without copying the rows."""
    out = np.zeros(matrix.shape[1])
    for k in range(len(rows)):
        row, weight = matrix[rows[k]], weights[k]
        for j in range(len(out)):
            out[j] += weight * row[j]
    return out


@compiled(fastmath=True)
def row_products(matrix: np.ndarray, vector: np.ndarray) -> np.ndarray:
    """matrix @ vector in float64, without converting the matrix."""
    out = np.empty(len(matrix))
    for i in range(len(matrix)):
        total = 0.0
        for j in range(len(vector)):
            total += matrix[i, j] * vector[j]
        out[i] = total
    return out


@compiled(_nrt=False)
def exp2_panels(
    rows: np.ndarray, panels: np.ndarray, weights: np.ndarray, sums: np.ndarray, block: np.ndarray
) -> None:
    """Put K = 2 ** (rows @ panels) in `block`, or if that is empty add K @ weights to `sums`.

    All is float32 but the sums, and there are `GROUP` rows or more.
    """
    tile, width = panels_a_tile(rows.shape[1]), block.shape[1]
    for first in range(0, len(panels), tile):
        for start in range(0, len(rows), GROUP):
            top = min(start, len(rows) - GROUP)
            a = b = c = d = e = f = repeat_wide(0)
            for panel in range(first, min(first + tile, len(panels))):
                p = products(rows, top, panels, panel)
                values = exp2(p[0]), exp2(p[1]), exp2(p[2]), exp2(p[3]), exp2(p[4]), exp2(p[5])
                if width:
                    for row in range(GROUP):
                        store(block, (top + row) * width + panel * WIDE, values[row])
                    continue
                factors = load_wide(weights, panel * WIDE)
                a += values[0] * factors
                b += values[1] * factors
                c += values[2] * factors
                d += values[3] * factors
                e += values[4] * factors
                f += values[5] * factors
            totals = lane_sum(a), lane_sum(b), lane_sum(c), lane_sum(d), lane_sum(e), lane_sum(f)
            for row in range(start, min(top + GROUP, len(sums))):
                sums[row] += totals[row - top]
