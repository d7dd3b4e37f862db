"""The compiled steps of the QP solvers: SMO, the choice of rows, and a line search."""

import numpy as np

from steelyard.numerics.compiled import compiled

# A search for the best row vectorises when it is an integer maximum, so a row's number rides
# in the lowest bits of its score.
_ROW_BITS = 2**11 - 1
_MAGNITUDE = 2**63 - 1
_FLAT = 1e-14  # stands in for the curvature between identical rows


@compiled
def _ranked(score: float, row: int) -> np.int64:
    bits = np.float64(score).view(np.int64)
    return ((bits ^ ((bits >> 63) & _MAGNITUDE)) & ~_ROW_BITS) | row


@compiled
def smo(
    kernel: np.ndarray,
    coefficients: np.ndarray,
    residuals: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    tol: float,
    max_steps: int,
) -> int:
    """Move pairs of coefficients, in place, until the gap is within `tol`; count the steps.

    Pairs are chosen by second-order gain (Fan, Chen and Lin, 2005). At most 2,048 rows.
    """
    n = len(coefficients)
    diagonal, bar_rise, bar_fall = np.empty(n), np.empty(n), np.empty(n)
    for k in range(n):
        diagonal[k] = kernel[k, k]
        bar_rise[k] = 0.0 if coefficients[k] < upper[k] else np.inf
        bar_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    i, j, move = 0, 0, 0.0
    for step in range(max_steps):
        row_i, row_j = kernel[i], kernel[j]
        best = -_MAGNITUDE
        for k in range(n):
            residuals[k] -= move * (np.float64(row_i[k]) - row_j[k])
            best = max(best, _ranked(residuals[k] - bar_rise[k], k))
        i = best & _ROW_BITS
        row_i, highest, own = kernel[i], residuals[i] - bar_rise[i], diagonal[i]
        best, breaches = 0, 0
        for k in range(n):
            slope = highest - residuals[k] - bar_fall[k]
            slope = slope if slope > 0.0 else 0.0
            curvature = own + diagonal[k] - 2.0 * row_i[k]
            curvature = curvature if curvature > _FLAT else _FLAT
            gain = np.float64(slope * slope / curvature).view(np.int64)
            best = max(best, int(gain & ~_ROW_BITS) | k)
            breaches += slope > tol
        if not breaches:
            return step
        j = best & _ROW_BITS
        room_i, room_j = upper[i] - coefficients[i], coefficients[j] - lower[j]
        curvature = max(own + diagonal[j] - 2.0 * row_i[j], _FLAT)
        move = min((highest - residuals[j]) / curvature, room_i, room_j)
        # Rounding must not leave a coefficient a hair inside its bound, where it counts as free.
        near = move * (1.0 + 1e-13)
        coefficients[i] = upper[i] if room_i <= near else coefficients[i] + move
        coefficients[j] = lower[j] if room_j <= near else coefficients[j] - move
        for k in (i, j):
            bar_rise[k] = 0.0 if coefficients[k] < upper[k] else np.inf
            bar_fall[k] = 0.0 if coefficients[k] > lower[k] else np.inf
    return max_steps


@compiled
def extremes(
    coefficients: np.ndarray, residuals: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> tuple[float, float]:
    """The highest residual among rows that can rise, and the lowest among rows that can fall."""
    highest, lowest = -np.inf, np.inf
    for k in range(len(residuals)):
        highest = max(highest, residuals[k] if coefficients[k] < upper[k] else -np.inf)
        lowest = min(lowest, residuals[k] if coefficients[k] > lower[k] else np.inf)
    return highest, lowest


@compiled
def mark_worst(
    coefficients: np.ndarray,
    residuals: np.ndarray,
    limits: np.ndarray,
    sign: float,
    count: int,
    chosen: np.ndarray,
) -> None:
    """Mark `count` more rows: those off their limit with the largest sign * residual."""
    scores, rows = np.empty(count), np.empty(count, np.int64)  # a heap, least score first
    for k in range(count):
        scores[k], rows[k] = -np.inf, -1
    for k in range(len(residuals)):
        score = sign * residuals[k]
        if score <= scores[0] or coefficients[k] == limits[k] or chosen[k]:
            continue
        place, child = 0, 1
        while child < count:
            if child + 1 < count and scores[child + 1] < scores[child]:
                child += 1
            if scores[child] >= score:
                break
            scores[place], rows[place] = scores[child], rows[child]
            place, child = child, 2 * child + 1
        scores[place], rows[place] = score, k
    for k in range(count):
        if rows[k] >= 0:
            chosen[rows[k]] = True


@compiled(fastmath={"reassoc", "contract", "nsz"})
def line_minimum(
    slope: float,
    curvature: float,
    shifts: np.ndarray,
    unclipped: np.ndarray,
    gains: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
) -> float:
    """The root s of  slope + curvature * s - shifts' clip(unclipped - s * gains * shifts).

    That function rises and is piecewise linear, so Newton's method is kept within a bracket.
    """
    below, above, s, stride = -np.inf, np.inf, 0.0, 1.0
    for _ in range(200):
        value, rate, size = slope + curvature * s, curvature, abs(slope)
        for k in range(len(shifts)):
            pull = gains[k] * shifts[k]
            raw = unclipped[k] - s * pull
            term = shifts[k] * min(max(raw, lower[k]), upper[k])
            value -= term
            size += abs(term)
            rate += pull * shifts[k] if (raw > lower[k]) & (raw < upper[k]) else 0.0
        if abs(value) <= 1e-14 * size:
            break
        below, above = (s, above) if value < 0 else (below, s)
        following = s - value / rate
        if following == s:
            break
        if not below < following < above:
            following = (below + above) / 2
            if abs(following) == np.inf:
                following = s + stride if value < 0 else s - stride
                stride *= 4
            elif following in (below, above):
                break
        s = following
    return s
