"""A linear machine on sparse rows of ones, each feature scaled and each row of length 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.dual_descent import DualDescent, RowArrays
from steelyard.numerics.ngrams import Int32s

Float32s = NDArray[np.float32]

_FEWEST_PASSES, _MOST_PASSES, _MOST_VISITS = 4, 40, 100_000_000
# The intercept is the weight of a constant feature. A larger one would slow the descent.
_CONSTANT_SQUARED = 0.25


@dataclass(frozen=True, eq=False)
class BinaryRows:
    """Row i has the distinct features `members[bounds[i] : bounds[i + 1]]`, out of `width`."""

    members: Int32s
    bounds: Ints
    width: int

    def __len__(self) -> int:
        return len(self.bounds) - 1

    def counts(self, rows: Ints) -> Int32s:
        """How many of these rows have each feature."""
        counts = np.zeros(self.width, np.int32)
        _count(self.members, self.bounds, rows, counts)
        return counts

    def scores(self, rows: Ints, terms: Float32s) -> Floats:
        """(rows, machines), without intercepts. `terms` is (features, machines, 2): see `fit`."""
        return _scores(self.members, self.bounds, rows, terms)  # type: ignore[no-any-return]

    def fit(
        self, rows: Ints, positive: Flags, penalties: Floats, scales: Floats, tol: float = 0.3
    ) -> tuple[Float32s, float]:
        """The terms and the intercept that minimise the squared hinge loss, as a linear SVM does.

        `penalties` is each row's C. A feature's terms are its weight times its scale, and its
        scale squared. On many rows, a few passes are enough whatever `tol` is.
        """
        signs, metric = np.where(positive, 1.0, -1.0), np.square(scales).astype(np.float32)
        descent = DualDescent(
            RowArrays(self.bounds, self.members, None),
            rows,
            targets=signs,
            lower=np.where(positive, 0.0, -np.inf),
            upper=np.where(positive, np.inf, 0.0),
            ridges=0.5 / penalties,
            weights=np.zeros(self.width, np.float32),
            metric=metric,
        )
        passes = int(np.clip(_MOST_VISITS / (1 + len(self.members)), _FEWEST_PASSES, _MOST_PASSES))
        descent.run(_CONSTANT_SQUARED, tol, passes * len(rows))
        weights, intercept = descent.primal()
        return np.column_stack([weights, metric]), intercept


@compiled
def _count(members: Int32s, bounds: Ints, rows: Ints, counts: Int32s) -> None:
    for row in rows:
        for feature in members[bounds[row] : bounds[row + 1]]:
            counts[feature] += 1


@compiled
def _scores(members: Int32s, bounds: Ints, rows: Ints, terms: Float32s) -> Floats:
    scores = np.zeros((len(rows), terms.shape[1]))
    for at, row in enumerate(rows):
        for machine in range(terms.shape[1]):
            total = squares = 0.0
            for feature in members[bounds[row] : bounds[row + 1]]:
                total += terms[np.uint32(feature), machine, 0]
                squares += terms[np.uint32(feature), machine, 1]
            if squares > 0:
                scores[at, machine] = total * (1 / np.sqrt(squares))
    return scores
