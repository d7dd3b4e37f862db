"""A linear machine on sparse rows of ones, each feature scaled and each row of length 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.ngrams import Int32s

Float32s = NDArray[np.float32]

_FEWEST_PASSES, _MOST_PASSES, _MOST_VISITS = 4, 40, 100_000_000
# The intercept is the weight of a constant feature. A larger one would slow the descent.
_CONSTANT_SQUARED = 0.25


@dataclass(frozen=True, eq=False)
class Bags:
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
        self, rows: Ints, positive: Flags, penalties: Floats, scales: Floats, tol: float = 0.03
    ) -> tuple[Float32s, float]:
        """The terms and the intercept that minimise the squared hinge loss, as a linear SVM does.

        `penalties` is each row's C. A feature's terms are its weight times its scale, and its
        scale squared. The method is descent on the dual (Hsieh et al., 2008), until a pass finds
        the gradient's root mean square below `tol`; on many rows, a few passes are enough. Rows are
        centred, since what long texts have in common would slow the descent.
        """
        terms = np.zeros((self.width, 2), np.float32)
        terms[:, 1] = np.square(scales)
        order = np.random.default_rng(0).permutation(len(rows))
        signs, slacks = np.where(positive, 1.0, -1.0)[order], 0.5 / penalties[order]
        passes = int(np.clip(_MOST_VISITS / (1 + len(self.members)), _FEWEST_PASSES, _MOST_PASSES))
        sparse = self.members, self.bounds, rows[order]
        return terms, _descend(*sparse, signs, slacks, terms, tol, passes)


@compiled
def _count(members: Int32s, bounds: Ints, rows: Ints, counts: Int32s) -> None:
    for row in rows:
        for feature in members[bounds[row] : bounds[row + 1]]:
            counts[feature] += 1


@compiled(inline="always")
def _sums(bag: Int32s, terms: Float32s) -> tuple[float, float]:
    """The bag's score, and 1 over its length; both 0 if no feature of it has a scale."""
    total = squares = 0.0
    for feature in bag:
        total += terms[np.uint32(feature), 0]
        squares += terms[np.uint32(feature), 1]
    shrink = 1 / np.sqrt(squares) if squares > 0 else 0.0
    return total * shrink, shrink


@compiled
def _scores(members: Int32s, bounds: Ints, rows: Ints, terms: Float32s) -> Floats:
    scores = np.empty((len(rows), terms.shape[1]))
    for at, row in enumerate(rows):
        for machine in range(terms.shape[1]):
            bag = members[bounds[row] : bounds[row + 1]]
            scores[at, machine] = _sums(bag, terms[:, machine])[0]
    return scores


@compiled
def _mean_row(
    members: Int32s, bounds: Ints, rows: Ints, terms: Float32s
) -> tuple[Float32s, Floats]:
    """The mean row in the form of terms, and each row's product with it."""
    mean = terms.copy()
    for row in rows:
        bag = members[bounds[row] : bounds[row + 1]]
        _add(bag, mean, _sums(bag, mean)[1] / len(rows))
    return mean, np.array([_sums(members[bounds[x] : bounds[x + 1]], mean)[0] for x in rows])


@compiled(inline="always")
def _add(bag: Int32s, terms: Float32s, amount: float) -> None:
    change = np.float32(amount)
    for feature in bag:
        terms[np.uint32(feature), 0] += change * terms[np.uint32(feature), 1]


@compiled
def _descend(
    members: Int32s,
    bounds: Ints,
    rows: Ints,
    signs: Floats,
    slacks: Floats,
    terms: Float32s,
    tol: float,
    passes: int,
) -> float:
    """The weights are `terms` less `total` times the mean row, so that a step stays sparse."""
    mean, overlaps = _mean_row(members, bounds, rows, terms)
    mean_squared, total, score_of_mean = overlaps.mean(), 0.0, 0.0
    duals, order, state = np.zeros(len(rows)), np.arange(len(rows)), 1
    for _ in range(passes):
        squares, moved = 0.0, 0
        for at in order:
            bag = members[bounds[rows[at]] : bounds[rows[at] + 1]]
            score, shrink = _sums(bag, terms)
            offset = mean_squared - overlaps[at] + _CONSTANT_SQUARED
            score += total * offset - score_of_mean
            gradient = signs[at] * score - 1 + slacks[at] * duals[at]
            step = max(-duals[at], -gradient / ((shrink > 0) - overlaps[at] + offset + slacks[at]))
            if step:
                squares, moved = squares + gradient**2, moved + 1
                duals[at] += step
                total += step * signs[at]
                score_of_mean += step * signs[at] * overlaps[at]
                _add(bag, terms, step * signs[at] * shrink)
        if squares <= tol**2 * moved:
            break
        for k in range(1, len(order)):  # A new order for each pass converges far sooner.
            state = state * 48_271 % 2_147_483_647
            order[k], order[state % (k + 1)] = order[state % (k + 1)], order[k]
    for feature in range(len(terms)):
        terms[feature, 0] -= total * mean[feature, 0]
    return total * (mean_squared + _CONSTANT_SQUARED) - score_of_mean
