"""Scaling, imputation and one-hot encoding of a schema's matrix, and piecewise-linear features."""

from dataclasses import astuple, dataclass

import numpy as np
from scipy.special import ndtri

from steelyard._support.state import require, require_array
from steelyard.numerics.arrays import Flags, Floats, Ints, plain_doubles
from steelyard.numerics.compiled import compiled
from steelyard.numerics.extremes import inlier_range
from steelyard.numerics.privacy import FEWEST_ROWS, coarsened, hardly_varies

SCALES = ("standard", "quantile", "log")
_KNOTS = 65
_ROWS_AT_ONCE = 64
_FARTHEST = 8.0  # Standard deviations: one wild value must not rule a distance or a logit.
_MOST_INDICATORS_PER_COLUMN = 40
_LARGEST = float(np.finfo(np.float64).max)
_TINY_TABLE = 20
_NEGLIGIBLE = 1e-250

#: Knots, their values and what a missing value becomes.
Map = tuple[Floats, Floats, float]
_MOST_RAMPS = 150
_FEWEST_EACH, _MOST_EACH = 3, 7


@dataclass(frozen=True, eq=False)
class Scaling:
    """Numbers go through a piecewise-linear map each; categories are one-hot encoded.

    Attributes
    ----------
    numbers : the feature that each map reads. A missing value is imputed from `fills`. A feature
        with extreme or infinite values has a further map, which marks them by -1 or 1.
    knots, values : (numbers, knots) points of each map, which is flat beyond its ends.
    indicators : (feature, code) of each 0/1 column; code -1 marks a missing value.
    """

    n_features: int
    numbers: Ints
    knots: Floats
    values: Floats
    fills: Floats
    indicators: Ints

    @classmethod
    def fit(cls, matrix: Floats, level_counts: Ints, scale: str) -> "Scaling":
        """`scale` is `standard`, `quantile` (normal scores) or `log` (long tails drawn in)."""
        numbers, maps, indicators = [], [], []
        missing_patterns: set[bytes] = set()
        for feature, column in enumerate(matrix.T):
            missing = np.isnan(column)
            if level_counts[feature]:
                levels = _common_levels(column[~missing], missing.any())
                indicators += [(feature, code) for code in levels]
            elif not missing.all():
                own = _fit_maps(np.sort(column[~missing]).astype(np.float64), scale)
                numbers += [feature] * len(own)
                maps += own
            if missing.any() and not missing.all() and missing.tobytes() not in missing_patterns:
                missing_patterns.add(missing.tobytes())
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

    @property
    def marks(self) -> Flags:
        """Whether each map is a feature's second, which marks its extreme values."""
        return np.diff(self.numbers, prepend=-1) == 0

    def equals(self, other: object) -> bool:
        if not isinstance(other, Scaling):
            return False
        return all(map(np.array_equal, astuple(self), astuple(other)))

    def transform(self, matrix: Floats) -> Floats:
        require(matrix.shape[1] == self.n_features, "a scaling gets the features it was fitted on")
        scaled = np.zeros((len(matrix), self.width))
        matrix = plain_doubles(matrix)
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


def _common_levels(codes: Floats, has_missing: bool) -> list[int]:
    counts = np.bincount(codes.astype(np.intp), minlength=1)
    levels = np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)].tolist()
    if len(levels) <= 2 and not has_missing:
        return levels[1:]  # The other level's column adds nothing.
    return levels[:_MOST_INDICATORS_PER_COLUMN]


def _fit_maps(ordered: Floats, scale: str) -> list[Map]:
    """A map of the inliers if they vary, and one that marks any others.

    Left among the inliers, one 99999 would squeeze them all into a point.
    """
    finite = ordered[np.isfinite(ordered)]
    low, high = inlier_range(finite) if len(finite) else (0.0, 0.0)
    below, above = ordered[0] < low, ordered[-1] > high
    # In units of the largest inlier, no square, difference or slope overflows.
    unit = 2.0 ** (int(np.frexp(max(-low, high))[1]) - 1) if low or high else 1.0
    inliers = finite[(finite >= low) & (finite <= high)] / unit
    inliers[np.abs(inliers) < _NEGLIGIBLE] = 0
    maps = [_fit_map(inliers, scale)] if low < high else []
    is_line = low < high and scale == "standard"
    low = coarsened(np.array([low / unit]), inliers, np.floor).item()
    high = coarsened(np.array([high / unit]), inliers, np.ceil).item()
    if len(inliers) < len(ordered) and ordered[0] < ordered[-1]:
        # A new value a little past them gets only a little of the mark.
        reach = 2 * (high - low) or abs(high) or 1.0
        knots = np.array([low - reach, low, high, high + reach])
        marks = np.array([-float(below), 0.0, 0.0, float(above)])
        maps.append(_padded(knots, marks, 0.0))
    farthest = _LARGEST / max(unit, 1.0)
    if is_line:  # Its line would run on past the inliers.
        knots, values, fill = maps[0]
        ends = knots[:2].clip(low if below else -farthest, high if above else farthest)
        maps[0] = _padded(ends, np.interp(ends, knots[:2], values[:2]), fill)
    return [(knots.clip(-farthest, farthest) * unit, values, fill) for knots, values, fill in maps]


def _fit_map(ordered: Floats, scale: str) -> Map:
    size = len(ordered)
    first, median, last = coarsened(ordered[[0, size // 2, -1]], ordered)
    is_constant_but_for_a_few = size > _TINY_TABLE and hardly_varies(ordered)
    if is_constant_but_for_a_few or not ((ordered > ordered[0]) & (ordered < ordered[-1])).any():
        # Two values are an indicator: standardising a rare one would make it loom large.
        knots, values = np.array([first, last]), np.array([0.0, 1.0])
    elif scale == "standard":
        values = np.array([-_FARTHEST, _FARTHEST])
        knots = ordered.mean() + ordered.std() * values
    else:
        half = np.geomspace(min(FEWEST_ROWS / size, 0.5), 0.5, _KNOTS // 4)
        shares = np.r_[0, half, np.linspace(0, 1, _KNOTS // 2 + 1)[1:-1], 1 - half, 1]
        quantiles = ordered[np.minimum((shares * size).astype(int), size - 1)]
        knots = np.unique(coarsened(quantiles, ordered))
        if scale == "quantile":
            ranks = np.searchsorted(ordered, knots) + np.searchsorted(ordered, knots, "right")
            values = ndtri(ranks.clip(1, 2 * size - 1) / (2 * size))
        else:
            spread = np.median(np.abs(ordered[ordered != median] - median))
            values = np.arcsinh((knots - median) / spread)
        mapped = np.interp(ordered, knots, values)
        values = np.clip((values - mapped.mean()) / mapped.std(), -_FARTHEST, _FARTHEST)
    return _padded(knots, values, float(np.interp(median, knots, values)))


def _padded(knots: Floats, values: Floats, fill: float) -> Map:
    padding = (0, _KNOTS - len(knots))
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
    last, below = knots.shape[1] - 1, np.empty(_ROWS_AT_ONCE, np.uint64)
    column = np.empty(_ROWS_AT_ONCE)
    for start in range(0, len(matrix), _ROWS_AT_ONCE):
        rows, into = matrix[start : start + _ROWS_AT_ONCE], scaled[start : start + _ROWS_AT_ONCE]
        for j in range(len(numbers)):
            own, heights, feature = knots[j], values[j], np.uint64(numbers[j])
            for row in range(len(rows)):
                column[row], below[row] = min(max(rows[row, feature], own[0]), own[last]), 0
            # All rows are bisected in step, with no branch to mispredict.
            span = 1 if own[1] == own[last] else last
            while span > 1:
                half = np.uint64(span // 2)
                for row in range(len(rows)):
                    below[row] += half * np.uint64(own[below[row] + half] < column[row])
                span -= span // 2
            for row in range(len(rows)):
                low, high = below[row], below[row] + np.uint64(1)
                first = 0.5 * own[low]  # In halves, no difference overflows.
                along = (0.5 * column[row] - first) / max(0.5 * own[high] - first, 5e-324)
                # Rounding must not carry a value past the next knot's: the map never falls.
                value = min(heights[low] + along * (heights[high] - heights[low]), heights[high])
                value = heights[last] if column[row] >= own[last] else value
                into[row, j] = fills[j] if np.isnan(rows[row, feature]) else value
        for row in range(len(rows)):
            for j in range(len(indicators)):
                x, code = rows[row, np.uint64(indicators[j, 0])], indicators[j, 1]
                into[row, len(numbers) + j] = np.isnan(x) if code < 0 else x == code


@dataclass(frozen=True, eq=False)
class PiecewiseLinear:
    """Appends ramps that rise from 0 to 1 between a feature's quantiles, and weighs each feature.

    A linear model on them is additive, and its L2 penalty makes it smooth.
    """

    features: Ints
    starts: Floats
    slopes: Floats
    #: What each input, and its ramps, is multiplied by.
    emphasis: Floats

    @classmethod
    def fit(cls, scaled: Floats, emphasis: Floats) -> "PiecewiseLinear":
        """In a wide table, only the features with the most emphasis get ramps."""
        levels = [np.unique(column) for column in scaled[:: 1 + len(scaled) // 5000].T]
        varied = [f for f in np.argsort(-emphasis, kind="stable") if len(levels[f]) > 2]
        varied = varied[: _MOST_RAMPS // _FEWEST_EACH]
        shares = np.linspace(0, 1, 1 + min(_MOST_EACH, _MOST_RAMPS // max(1, len(varied))))
        features, starts, ends = [], [], []
        for feature in varied:
            ordered = np.sort(scaled[:, feature])
            knots = np.unique(ordered[(shares * (len(ordered) - 1)).round().astype(np.intp)])
            if len(knots) <= (len(shares) + 1) // 2:  # One value fills most of the column.
                knots = np.quantile(levels[feature], shares, method="nearest")
            knots = np.unique(coarsened(knots, ordered))
            features += [feature] * (len(knots) - 1)
            starts += knots[:-1].tolist()
            ends += knots[1:].tolist()
        slopes = 1 / np.subtract(ends, starts)
        return cls(np.array(features, np.intp), np.array(starts), slopes, emphasis)

    def transform(self, scaled: Floats) -> Floats:
        require(scaled.shape[1] == len(self.emphasis), "ramps get the features they were fitted on")
        return _extend(scaled, self.features, self.starts, self.slopes, self.emphasis)

    def _check_state(self) -> None:
        require_array(self.features, "the ramps' features", kind="i")
        require_array(self.emphasis, "the features' emphasis")
        for values in (self.starts, self.slopes):
            require_array(values, "the ramps", shape=self.features.shape)
        require(
            ((self.features >= 0) & (self.features < len(self.emphasis))).all(),
            "ramps rise over features that exist",
        )


@compiled
def _extend(
    scaled: Floats, features: Ints, starts: Floats, slopes: Floats, emphasis: Floats
) -> Floats:
    width = scaled.shape[1]
    extended = np.empty((len(scaled), width + len(features)))
    heights = np.empty(len(features))
    for j in range(len(features)):
        heights[j] = emphasis[features[j]]
    for row in range(len(scaled)):
        own, ramps = scaled[row], extended[row, width:]
        for j in range(width):
            extended[row, j] = own[j] * emphasis[j]
        for j in range(len(features)):
            ramps[j] = own[np.uint64(features[j])]
        for j in range(len(features)):
            ramps[j] = min(max((ramps[j] - starts[j]) * slopes[j] - 0.5, -0.5), 0.5) * heights[j]
    return extended
