"""Further features made from a matrix's numbers: ramps, ratios and projections."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from steelyard.features.scaling import Scaling
from steelyard.state import require, require_array

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class Ramps:
    """Appends ramps that rise from 0 to 1 between a feature's quantiles.

    A linear model on them is additive and piecewise linear, and its L2 penalty makes it smooth.
    """

    features: Ints
    starts: Floats
    slopes: Floats

    @classmethod
    def fit(cls, scaled: Floats, most_in_all: int, most_each: int) -> "Ramps":
        levels = [np.unique(column) for column in scaled[:5000].T]
        varied = [feature for feature, values in enumerate(levels) if len(values) > 2]
        each = min(most_each, max(2, most_in_all // max(1, len(varied))))
        features, starts, ends = [], [], []
        for feature in varied:
            knots = np.unique(np.quantile(scaled[:, feature], np.linspace(0, 1, each + 1)))
            if len(knots) <= each // 2 + 1:  # One value fills most of the column.
                knots = np.unique(
                    np.quantile(levels[feature], np.linspace(0, 1, each + 1), method="nearest")
                )
            features += [feature] * (len(knots) - 1)
            starts += knots[:-1].tolist()
            ends += knots[1:].tolist()
        return cls(np.array(features, np.intp), np.array(starts), 1 / np.subtract(ends, starts))

    def transform(self, scaled: Floats) -> Floats:
        ramps = np.clip((scaled[:, self.features] - self.starts) * self.slopes, 0, 1)
        return np.hstack([scaled, ramps - 0.5])

    def _check_state(self) -> None:
        require_array(self.features, "the ramps' features", kind="i")
        for values in (self.starts, self.slopes):
            require_array(values, "the ramps", shape=self.features.shape)


@dataclass(frozen=True, eq=False)
class Pairs:
    """Appends, for pairs of features, their ratio or their difference.

    A ratio is written (a - b) / (|a| + |b|), which has the order of a / b and survives zeros.
    """

    left: Ints
    right: Ints
    #: What the right feature is multiplied by, to bring it to the left one's scale.
    factors: Floats
    is_ratio: NDArray[np.bool_]

    @classmethod
    def fit(cls, matrix: Floats, features: Ints) -> "Pairs":
        """Ratios among these features where both are amounts; differences where they go together."""
        columns = np.nan_to_num(matrix[:5000, features], posinf=0, neginf=0).T
        found = []
        for i, j in combinations(range(len(features)), 2):
            a, b = columns[i], columns[j]
            if not (a.std() and b.std()):
                continue
            correlation = np.corrcoef(a, b)[0, 1]
            if min(a.min(), b.min()) >= 0:
                found.append((features[i], features[j], a.mean() / b.mean(), True))
            elif abs(correlation) > 0.3:
                found.append(
                    (features[i], features[j], np.sign(correlation) * a.std() / b.std(), False)
                )
        left, right, factors, is_ratio = np.array(found, dtype=np.float64).reshape(-1, 4).T
        return cls(left.astype(np.intp), right.astype(np.intp), factors.copy(), is_ratio > 0)

    def transform(self, matrix: Floats) -> Floats:
        with np.errstate(all="ignore"):
            a, b = matrix[:, self.left], matrix[:, self.right] * self.factors
            size = np.where(self.is_ratio, np.abs(a) + np.abs(b), 1.0)
            return np.hstack([matrix, (a - b) / np.where(size == 0, 1.0, size)])

    def _check_state(self) -> None:
        require_array(self.left, "the paired features", kind="i")
        for values, kind in ((self.right, "i"), (self.factors, "f"), (self.is_ratio, "b")):
            require_array(values, "the pairs", kind=kind, shape=self.left.shape)


@dataclass(frozen=True, eq=False)
class Projection:
    """Appends weighted sums of the scaled features, along which trees can then cut."""

    scaling: Scaling
    directions: Floats

    def transform(self, matrix: Floats) -> Floats:
        # Unlike BLAS, einsum rounds a row the same way in any batch, and trees compare exactly.
        sums = np.einsum("nf,df->nd", self.scaling.transform(matrix), self.directions)
        return np.hstack([matrix, sums])

    def _check_state(self) -> None:
        require(isinstance(self.scaling, Scaling), "a projection has a scaling")
        require_array(self.directions, "the directions", shape=(None, self.scaling.width))
