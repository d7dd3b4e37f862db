"""The population stability index: how far a column's or a score's rows have moved among bands."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steelyard._support.state import require, require_array
from steelyard.numerics.arrays import Floats
from steelyard.numerics.shares import stability_index

_TENTHS = np.arange(1, 10) / 10
_MOST_LEVELS = 19
_FEWEST_IN_A_LEVEL = 0.005
_MOST_ROWS_FOR_EDGES = 50_000


@dataclass(frozen=True)
class Shift:
    """An index, and what it would be on average for so many rows if nothing had changed."""

    index: float
    by_chance: float

    @property
    def word(self) -> str:
        """By the customary marks of 0.1 and 0.25, unless chance could have passed them."""
        if self.index < max(0.1, 4 * self.by_chance):
            return "none"
        return "moderate" if self.index < 0.25 else "large"


@dataclass(frozen=True, eq=False)
class Stability:
    score: Shift | None
    columns: dict[str, Shift]


@dataclass(frozen=True, eq=False)
class Bands:
    """`counts` has a band up to each of `edges`, one past them, and one for gaps."""

    edges: Floats
    counts: Floats

    @classmethod
    def fit(
        cls, values: Floats, gaps: NDArray[np.bool_], weights: Floats, is_coded: bool = False
    ) -> "Bands":
        """Tenths of a number; or the commonest levels, with the rest as one."""
        known = np.isfinite(values)
        edges = (_level_edges if is_coded else _number_edges)(values[known], weights[known])
        return cls(edges, _count(edges, values, gaps, weights))

    def count(self, values: Floats, gaps: NDArray[np.bool_]) -> Floats:
        return _count(self.edges, values, gaps, np.ones(len(values)))

    def shift(self, counts: Floats) -> Shift:
        return Shift(*stability_index(self.counts, counts))

    def _check_state(self) -> None:
        require_array(self.edges, "the edges of bands")
        require_array(self.counts, "the rows in bands", shape=(len(self.edges) + 2,))
        require((self.counts >= 0).all() and self.counts.any(), "some band has rows")


def _count(edges: Floats, values: Floats, gaps: NDArray[np.bool_], weights: Floats) -> Floats:
    # NaN sorts last, so a level that training never saw joins its rare ones.
    bands = np.where(gaps, len(edges) + 1, np.searchsorted(edges, values))
    return np.bincount(bands, weights, len(edges) + 2).astype(np.float64)


def _level_edges(codes: Floats, weights: Floats) -> Floats:
    rows = np.bincount(codes.astype(np.intp), weights)[:_MOST_LEVELS]
    return np.flatnonzero(rows >= _FEWEST_IN_A_LEVEL * weights.sum()).astype(np.float64) + 0.5


def _number_edges(values: Floats, weights: Floats) -> Floats:
    if not weights.any():
        return np.empty(0)
    if len(values) > _MOST_ROWS_FOR_EDGES:
        kept = np.random.default_rng(0).integers(len(values), size=_MOST_ROWS_FOR_EDGES)
        values, weights = values[kept], weights[kept]
    tenths = np.quantile(values, _TENTHS, weights=weights, method="inverted_cdf")
    marks, repeats = np.unique(tenths, return_counts=True)
    # Edges lie between round numbers, so no row's value is kept and none sits on an edge.
    gap = np.diff(marks).min() if len(marks) > 1 else abs(marks[0]) or 1e-6
    step = 10 ** np.floor(np.log10(np.maximum(gap / 100, 1e-6 * np.abs(marks)) + 1e-300))
    rounded = np.round(marks / step)
    # A value that fills a tenth by itself gets a band of its own.
    return np.unique(np.r_[(rounded + 0.5) * step, ((rounded - 0.5) * step)[repeats > 1]])
