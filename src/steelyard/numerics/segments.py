"""Values on the line through two others, in the type that those have."""

import numpy as np

from steelyard.numerics.bits import index
from steelyard.numerics.compiled import compiled

_NO_COLUMN = 2**62


def between(start: np.ndarray, end: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Values part of the way from `start` to `end`; those of the nearer if they are not numbers.

    A negative fraction leads away from `end`.
    """
    near, far = np.where(fraction > 0.5, end, start), np.where(fraction > 0.5, start, end)
    if start.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            mixed = (start + fraction * (end - start)).astype(start.dtype, copy=False)
        return np.where(np.isfinite(mixed), mixed, near)
    if start.dtype.kind not in "iu":
        return near
    # Unsigned 64-bit steps are exact across any integer type's whole range. A step from the
    # nearer parent that rounds a half down cannot split a set of 0/1 indicator columns.
    rising, origin, goal = far > near, near.astype(np.uint64), far.astype(np.uint64)
    span = np.where(rising, goal - origin, origin - goal)
    share = np.abs(np.minimum(fraction, 1 - fraction))
    step = np.ceil(np.minimum(share * span, 2.0**63) - 0.5).astype(np.uint64)
    if (fraction < 0).any():  # Outward steps stop at the ends of the type.
        rising, limits = rising ^ (fraction < 0), np.iinfo(start.dtype)
        low, high = np.array([limits.min, limits.max], start.dtype).astype(np.uint64)
        step = np.minimum(step, np.where(rising, high - origin, origin - low))
    return np.where(rising, origin + step, origin - step).astype(start.dtype)


@compiled(_nrt=False)  # Counting references to each row would cost more than mixing it.
def mix_floats(
    table: np.ndarray,
    source: np.ndarray,
    partner: np.ndarray,
    fraction: np.ndarray,
    out: np.ndarray,
) -> None:
    """`between` for pairs of a table's rows, in one pass."""
    for at in range(len(source)):
        start, end, row, share = table[source[at]], table[partner[at]], out[at], fraction[at]
        if source[at] == partner[at]:
            for column in range(len(row)):
                row[column] = start[column]
            continue
        is_finite = True
        for column in range(len(row)):
            row[column] = mixed = out.dtype.type(
                start[column] + share * (end[column] - start[column])
            )
            is_finite &= abs(mixed) < np.inf
        for column in range(0 if is_finite else len(row)):
            if not abs(row[column]) < np.inf:
                row[column] = end[column] if share > 0.5 else start[column]


@compiled(_nrt=False)
def mix_sparse_floats(
    starts: np.ndarray,
    columns: np.ndarray,
    values: np.ndarray,
    source: np.ndarray,
    partner: np.ndarray,
    fraction: np.ndarray,
    out_starts: np.ndarray,
    out_columns: np.ndarray,
    out: np.ndarray,
) -> None:
    """The same for compressed sparse rows with sorted columns. Zeros are not written."""
    n = out_starts[0] = 0
    for at in range(len(source)):
        i, i_stop = starts[source[at]], starts[source[at] + 1]
        j, j_stop = starts[partner[at]], starts[partner[at] + 1]
        while i < i_stop or j < j_stop:
            first = columns[index(i)] if i < i_stop else _NO_COLUMN
            second = columns[index(j)] if j < j_stop else _NO_COLUMN
            start = values[index(i)] if first <= second else out.dtype.type(0)
            end = values[index(j)] if second <= first else out.dtype.type(0)
            mixed = out.dtype.type(start + fraction[at] * (end - start))
            if not abs(mixed) < np.inf:
                mixed = end if fraction[at] > 0.5 else start
            out_columns[index(n)], out[index(n)] = min(first, second), mixed
            i, j, n = i + (first <= second), j + (second <= first), n + (mixed != 0)
        out_starts[at + 1] = n
