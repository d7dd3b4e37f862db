"""Deciding under a limit on how many rows may be flagged."""

from numbers import Integral, Real

import numpy as np
from numpy.typing import NDArray

from steelyard.errors import InputError
from steelyard.numerics.arrays import Floats


def capacity_limit(capacity: float, total: float) -> float:
    """How many of `total` rows may be flagged: an int is a count and a float a share."""
    if isinstance(capacity, Real) and not isinstance(capacity, bool) and capacity >= 0:
        if isinstance(capacity, Integral):
            return float(capacity)
        if capacity <= 1:
            return float(np.floor(round(capacity * total, 6)))  # 0.29 * 100 is 28.999...
    raise InputError(
        f"capacity must be a count of rows (an int, 0 or more) or a share of them (a float from "
        f"0 to 1), not {capacity!r}."
    )


def as_row_counts(weights: Floats) -> Floats:
    """A capacity counts rows by weight, so weights that are shares are scaled to a mean of 1."""
    return np.asarray(weights / min(1.0, weights[weights > 0].mean()))


def flag_gains(expected: Floats, default: int) -> tuple[NDArray[np.intp], Floats]:
    """Each row's cheapest decision other than the default, and what it saves on the default."""
    others = expected.copy()
    others[:, default] = np.inf
    return others.argmin(axis=1), expected[:, default] - others.min(axis=1)


def gain_ranks(gains: Floats) -> NDArray[np.intp]:
    """1 for the largest gain; of equal gains, the earlier row comes first."""
    ranks = np.empty(len(gains), dtype=np.intp)
    ranks[np.argsort(-gains, kind="stable")] = np.arange(1, len(gains) + 1)
    return ranks


def within_capacity(
    gains: Floats, capacity: float, weights: Floats | None = None
) -> NDArray[np.bool_]:
    """Which rows to flag: the largest gains that fit the limit, and never one at a loss."""
    weights = np.ones(len(gains)) if weights is None else weights
    order = np.argsort(-gains, kind="stable")
    fits = np.empty(len(gains), dtype=bool)
    fits[order] = np.cumsum(weights[order]) <= capacity_limit(capacity, weights.sum())
    return fits & (gains > 0)


def limited_decisions(
    expected: Floats, default: int, capacity: float | None, weights: Floats | None = None
) -> NDArray[np.intp]:
    """The cheapest decisions, of which at most `capacity` differ from the default."""
    if capacity is None:
        return expected.argmin(axis=1)
    flags, gains = flag_gains(expected, default)
    return np.where(within_capacity(gains, capacity, weights), flags, default)
