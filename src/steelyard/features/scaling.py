"""A schema's matrix as gap-free numbers on one scale, for linear, kernel and neural learners."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from steelyard._support.state import require, require_array
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.compiled import compiled

SCALES = ("standard", "quantile", "log")
_KNOTS = 65
_FARTHEST = 8.0  # Standard deviations: one wild value must not rule a distance or a logit.
_MOST_INDICATORS_PER_COLUMN = 40


@dataclass(frozen=True, eq=False)
class Scaling:
    """Numbers go through a piecewise-linear map each; categories and gaps become 0/1 columns.

    Attributes
    ----------
    numbers : the features that are mapped. A gap takes the value in `fills`.
    knots, values : (numbers, knots) points of each map, which is flat beyond its ends.
    indicators : (feature, code) of each 0/1 column; code -1 marks a gap.
    """

    n_features: int
    numbers: Ints
    knots: Floats
    values: Floats
    fills: Floats
    indicators: Ints

    @classmethod
    def fit(cls, matrix: Floats, level_counts: NDArray[np.integer], scale: str) -> "Scaling":
        """`scale` is `standard`, `quantile` (normal scores) or `log` (long tails drawn in)."""
        numbers, maps, indicators = [], [], []
        gap_patterns: set[bytes] = set()
        for feature, column in enumerate(matrix.T):
            gaps = np.isnan(column)
            known = column[np.isfinite(column)]
            if level_counts[feature]:
                indicators += [(feature, code) for code in _common_levels(known, gaps.any())]
            elif len(known) and known.min() < known.max():
                numbers.append(feature)
                maps.append(_fit_map(np.sort(known).astype(np.float64), scale))
            if gaps.any() and not gaps.all() and gaps.tobytes() not in gap_patterns:
                gap_patterns.add(gaps.tobytes())
                indicators.append((feature, -1))
        return cls(
            matrix.shape[1],
            np.array(numbers, dtype=np.int64),
            np.array([knots for knots, _, _ in maps]).reshape(-1, _KNOTS),
            np.array([values for _, values, _ in maps]).reshape(-1, _KNOTS),
            np.array([fill for _, _, fill in maps], dtype=np.float64),
            np.array(indicators, dtype=np.int64).reshape(-1, 2),
        )

    @property
    def width(self) -> int:
        """At least 1: a table of constants becomes one column of zeros."""
        return max(1, len(self.numbers) + len(self.indicators))

    def transform(self, matrix: Floats) -> Floats:
        require(matrix.shape[1] == self.n_features, "a scaling gets the features it was fitted on")
        scaled = np.zeros((len(matrix), self.width))
        matrix = np.require(matrix, np.float64, ["C", "W"])
        _apply(matrix, self.numbers, self.knots, self.values, self.fills, self.indicators, scaled)
        return scaled

    def _check_state(self) -> None:
        require_array(self.numbers, "the scaled features", kind="i")
        require_array(self.indicators, "the indicators", kind="i", shape=(None, 2))
        require_array(self.knots, "the knots", shape=(len(self.numbers), None))
        require_array(self.values, "the knots' values", shape=self.knots.shape)
        require_array(self.fills, "the fills", shape=self.numbers.shape)
        features = np.r_[self.numbers, self.indicators[:, 0]]
        require(
            self.knots.shape[1] > 1 and ((features >= 0) & (features < self.n_features)).all(),
            "a scaling reads features that exist",
        )


def _common_levels(codes: Floats, has_gaps: bool) -> list[int]:
    counts = np.bincount(codes.astype(np.intp), minlength=1)
    levels = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]
    if len(levels) <= 2 and not has_gaps:
        return [int(level) for level in levels[1:]]  # The other level's column adds nothing.
    return [int(level) for level in levels[:_MOST_INDICATORS_PER_COLUMN]]


def _fit_map(ordered: Floats, scale: str) -> tuple[Floats, Floats, float]:
    """Knots, their values and the value of a gap, from a column's sorted numbers."""
    size = len(ordered)
    median = ordered[size // 2]
    if not ((ordered > ordered[0]) & (ordered < ordered[-1])).any():
        # Two values are an indicator: standardising a rare one would make it loom large.
        knots, values = ordered[[0, -1]], np.array([0.0, 1.0])
    elif scale == "standard":
        values = np.array([-_FARTHEST, _FARTHEST])
        knots = ordered.mean() + ordered.std() * values
    else:
        half = np.geomspace(1 / size, 0.5, _KNOTS // 4)
        shares = np.r_[0, half, np.linspace(0, 1, _KNOTS // 2 + 1)[1:-1], 1 - half, 1]
        knots = np.unique(ordered[np.minimum((shares * size).astype(int), size - 1)])
        if scale == "quantile":
            ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
            values = ndtri(ranks / (2 * size))
        else:
            values = np.arcsinh(
                (knots - median) / np.median(np.abs(ordered[ordered != median] - median))
            )
        mapped = np.interp(ordered, knots, values)
        values = np.clip((values - mapped.mean()) / mapped.std(), -_FARTHEST, _FARTHEST)
    padding = (0, _KNOTS - len(knots))
    fill = float(np.interp(median, knots, values))
    return np.pad(knots, padding, "edge"), np.pad(values, padding, "edge"), fill


@compiled
def _apply(
    matrix: Floats,
    numbers: Ints,
    knots: Floats,
    values: Floats,
    fills: Floats,
    indicators: Ints,
    scaled: Floats,
) -> None:
    last = knots.shape[1] - 1
    for row in range(len(matrix)):
        for j in range(len(numbers)):
            x = matrix[row, numbers[j]]
            if np.isnan(x):
                scaled[row, j] = fills[j]
            elif x <= knots[j, 0]:
                scaled[row, j] = values[j, 0]
            elif x >= knots[j, last]:
                scaled[row, j] = values[j, last]
            else:
                low, high = 0, last
                while high - low > 1:
                    middle = (low + high) // 2
                    if knots[j, middle] <= x:
                        low = middle
                    else:
                        high = middle
                along = (x - knots[j, low]) / (knots[j, high] - knots[j, low])
                scaled[row, j] = values[j, low] + along * (values[j, high] - values[j, low])
        for j in range(len(indicators)):
            x = matrix[row, indicators[j, 0]]
            if np.isnan(x) if indicators[j, 1] < 0 else x == indicators[j, 1]:
                scaled[row, len(numbers) + j] = 1.0
