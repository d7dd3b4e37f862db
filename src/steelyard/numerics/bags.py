"""A linear machine on sparse rows of ones, each feature scaled and each row of length 1."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.ngrams import Int32s

Float32s = NDArray[np.float32]

_MOST_PASSES = 40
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
        the gradient's root mean square below `tol`.
        """
        terms = np.zeros((self.width, 2), np.float32)
        terms[:, 1] = np.square(scales)
        order = np.random.default_rng(0).permutation(len(rows))
        signs, slacks = np.where(positive, 1.0, -1.0)[order], 0.5 / penalties[order]
        return terms, _descend(self.members, self.bounds, rows[order], signs, slacks, terms, tol)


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
def _descend(
    members: Int32s,
    bounds: Ints,
    rows: Ints,
    signs: Floats,
    slacks: Floats,
    terms: Float32s,
    tol: float,
) -> float:
    duals, order, intercept, state = np.zeros(len(rows)), np.arange(len(rows)), 0.0, 1
    for _ in range(_MOST_PASSES):
        squares, moved = 0.0, 0
        for at in order:
            bag = members[bounds[rows[at]] : bounds[rows[at] + 1]]
            score, shrink = _sums(bag, terms)
            gradient = signs[at] * (score + intercept) - 1 + slacks[at] * duals[at]
            step = max(-duals[at], -gradient / ((shrink > 0) + _CONSTANT_SQUARED + slacks[at]))
            if step:
                squares, moved = squares + gradient**2, moved + 1
                duals[at] += step
                intercept += step * signs[at] * _CONSTANT_SQUARED
                change = np.float32(step * signs[at] * shrink)
                for feature in bag:
                    terms[np.uint32(feature), 0] += change * terms[np.uint32(feature), 1]
        if squares <= tol**2 * moved:
            break
        for at in range(1, len(order)):  # A new order for each pass converges far sooner.
            state = state * 48_271 % 2_147_483_647
            order[at], order[state % (at + 1)] = order[state % (at + 1)], order[at]
    return intercept
