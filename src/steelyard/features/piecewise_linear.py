"""Piecewise-linear features, with which a linear model bends and a network learns steps quickly."""

from dataclasses import dataclass

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.privacy import coarsened

_MOST_RAMPS = 150
_FEWEST_EACH, _MOST_EACH = 3, 7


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
