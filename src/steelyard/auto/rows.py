"""Training rows as the search sees them: encoded, distinct and weighted."""

from dataclasses import dataclass, replace

import numpy as np

from steelyard.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Rows:
    """A schema's matrix with its labels.

    `units` numbers the rows that must stay together (a group, or equal features), and `stakes` is
    what getting each row wrong costs.
    """

    matrix: Floats
    level_counts: Ints
    codes: Ints
    n_classes: int
    weights: Floats
    units: Ints
    stakes: Floats

    def __len__(self) -> int:
        return len(self.codes)

    def take(self, rows: Ints) -> "Rows":
        return replace(
            self,
            matrix=self.matrix[rows],
            codes=self.codes[rows],
            weights=self.weights[rows],
            units=self.units[rows],
            stakes=self.stakes[rows],
        )

    def with_features(self, matrix: Floats, level_counts: Ints | None = None) -> "Rows":
        """The same rows with other features; those beyond `level_counts` are numbers."""
        counts = np.zeros(matrix.shape[1], dtype=np.intp)
        if level_counts is not None:
            counts[: len(level_counts)] = level_counts
        return replace(self, matrix=matrix, level_counts=counts)

    @property
    def class_counts(self) -> Ints:
        return np.bincount(self.codes, minlength=self.n_classes)

    @property
    def class_weights(self) -> Floats:
        return np.bincount(self.codes, self.weights, self.n_classes).astype(np.float64)

    @property
    def one_row(self) -> float:
        """What a row of the least sampled class weighs: the unit of evidence."""
        counts = self.class_counts
        return float((self.class_weights[counts > 0] / counts[counts > 0]).min())


def thinned_weights(codes: Ints, weights: Floats, most: int, seed: int) -> Floats:
    """Weights under which at most about `most` rows of each class remain, and the rest are 0.

    Priority sampling (Duffield, Lund and Thorup 2007): heavy rows stay, and the light ones that
    are drawn stand in for those left out. Each class keeps its total weight.
    """
    thinned = weights.copy()
    priorities = weights / (1 - np.random.default_rng(seed).random(len(weights)))
    for code in np.flatnonzero(np.bincount(codes) > most):
        own = codes == code
        cut = np.partition(priorities[own], -most - 1)[-most - 1]
        kept = np.where(priorities[own] > cut, np.maximum(weights[own], cut), 0.0)
        thinned[own] = kept * (weights[own].sum() / kept.sum())
    return thinned
