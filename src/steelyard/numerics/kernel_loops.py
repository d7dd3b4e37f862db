"""Compiled loops over blocks of a kernel matrix, with an exponential that vectorises."""

from math import factorial, log
from typing import Any

import numpy as np
from numba import types
from numba.extending import overload

from steelyard.numerics.compiled import compiled
from steelyard.numerics.panels import GROUP, panels_a_tile, products
from steelyard.numerics.simd import WIDE, exp2, lane_sum, load_wide, repeat_wide

# A tile of this shape stays in a core's second-level cache between the product and the sum.
_TILE_ROWS, _TILE_COLUMNS = 128, 256


def _exp2(power: Any) -> Any:
    """2 ** power for power <= 0, to the precision of its type. Exists only in compiled code."""


@overload(_exp2, jit_options={"fastmath": {"contract", "nnan", "nsz"}})
def _exp2_for(power: Any) -> Any:
    # The floors keep products with the result away from subnormal numbers, which are slow.
    real, whole, mantissa, bias, lowest, degree = (
        (np.float32, np.int32, 23, 127, -60, 6)
        if power == types.float32
        else (np.float64, np.int64, 52, 1023, -500, 12)
    )
    terms = tuple(real(log(2) ** k / factorial(k)) for k in range(degree, -1, -1))
    floor, zero = real(lowest), real(0)

    def exp2(power: Any) -> Any:
        power = power if power > floor else floor
        power = power if power < zero else zero
        nearest = np.rint(power)
        fraction = power - nearest
        series: Any = terms[0]
        for k in range(1, degree + 1):
            series = series * fraction + terms[k]
        return series * whole((np.int32(nearest) + bias) << mantissa).view(real)

    return exp2


@compiled(fastmath=True)
def exp2_in_place(values: np.ndarray) -> None:
    for k in range(len(values)):
        values[k] = _exp2(values[k])


@compiled(fastmath=True)
def add_exp2_products(
    left: np.ndarray, right: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """out += 2 ** (left @ right.T) @ weights, one tile at a time."""
    buffer = np.empty(_TILE_ROWS * _TILE_COLUMNS)
    for first in range(0, len(right), _TILE_COLUMNS):
        columns = right[first : first + _TILE_COLUMNS]
        factors = weights[first : first + _TILE_COLUMNS]
        for top in range(0, len(left), _TILE_ROWS):
            rows = left[top : top + _TILE_ROWS]
            tile = buffer[: len(rows) * len(columns)].reshape(len(rows), len(columns))
            np.dot(rows, columns.T, tile)
            for i in range(len(rows)):
                total = 0.0
                for j in range(len(columns)):
                    total += _exp2(tile[i, j]) * factors[j]
                out[top + i] += total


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


@compiled
def add_exp2_panels(
    rows: np.ndarray, panels: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    """`add_exp2_products` in single precision, without a tile in memory."""
    if len(rows) < GROUP:
        given, rows = rows, np.zeros((GROUP, rows.shape[1]), np.float32)
        for row, column in np.ndindex(given.shape):
            rows[row, column] = given[row, column]
    tile, sums = panels_a_tile(rows.shape[1]), np.empty(GROUP)
    for first in range(0, len(panels), tile):
        for start in range(0, len(rows), GROUP):
            top = min(start, len(rows) - GROUP)
            a = b = c = d = e = f = repeat_wide(0)
            for panel in range(first, min(first + tile, len(panels))):
                powers, factors = (
                    products(rows, top, panels, panel),
                    load_wide(weights, panel * WIDE),
                )
                a += exp2(powers[0]) * factors
                b += exp2(powers[1]) * factors
                c += exp2(powers[2]) * factors
                d += exp2(powers[3]) * factors
                e += exp2(powers[4]) * factors
                f += exp2(powers[5]) * factors
            sums[0], sums[1], sums[2] = lane_sum(a), lane_sum(b), lane_sum(c)
            sums[3], sums[4], sums[5] = lane_sum(d), lane_sum(e), lane_sum(f)
            for row in range(start, min(top + GROUP, len(out))):
                out[row] += sums[row - top]
