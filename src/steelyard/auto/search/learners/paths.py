"""The paths of the linear, forest and neural members."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.models import Linear, Network, Voting
from steelyard.numerics.discriminant import fit_discriminant, measure_scatter
from steelyard.numerics.logistic import fit_logistic
from steelyard.numerics.network import train_network
from steelyard.trees import random_forests
from steelyard.trees.binning import BinnedTable, bin_table

PENALTIES = (200.0, 50.0, 15.0, 4.0, 1.0, 0.2, 0.02)
SHRINKAGES = (0.9, 0.5, 0.15, 0.03, 0.003)
NETWORK_STEPS = (32, 64, 112, 192, 320, 512, 800, 1280, 2048)
_TREES = 100


def logistic(rows: Rows, seed: int) -> Iterator[Linear]:
    fit, data = None, (rows.matrix, rows.codes, rows.weights, rows.n_classes)
    for alpha in PENALTIES:
        fit = fit_logistic(*data, alpha=alpha, signs=rows.signs, tol=1e-3, start=fit)
        yield Linear(fit.coef, fit.intercept)


def lda(rows: Rows, seed: int) -> Iterator[Linear]:
    scatter = measure_scatter(rows.matrix, rows.codes, rows.weights, rows.n_classes)
    for shrinkage in SHRINKAGES:
        fit = fit_discriminant(scatter, shrinkage)
        yield Linear(fit.coef, fit.intercept)


def _binned(rows: Rows) -> BinnedTable:
    return bin_table(rows.matrix, rows.level_counts, rows.codes, rows.weights, rows.n_classes)


def extra_trees(rows: Rows, seed: int) -> Iterator[Voting]:
    n_features = rows.matrix.shape[1]
    tried = max(int(n_features**0.5), min(16, round(0.3 * n_features)))
    # Leaves of one row learn accidents of their time, which later rows do not repeat.
    leaf = 1 if rows.times is None else int(np.clip(rows.class_counts.min() // 20, 1, 10))
    forest = random_forests.extra_trees(
        _binned(rows), _TREES, max_features=tried, min_samples_leaf=leaf, seed=seed
    )
    yield Voting.of(forest, rows.class_weights)


def balanced_forest(rows: Rows, seed: int) -> Iterator[Voting]:
    """With many classes, bags are sized by the middle class: the smallest may have two rows."""
    counts = np.sort(rows.class_counts[rows.class_counts > 0])
    size = int(counts[(len(counts) - 1) // 2])
    forest = random_forests.balanced_forest(_binned(rows), _TREES, rows_per_class=size, seed=seed)
    yield Voting.of(forest, np.ones(rows.n_classes))


@dataclass(frozen=True)
class NetworkPath:
    """A network's path of more and more steps, which `length` multiplies."""

    width: int = 64
    length: float = 1.0
    rate: float = 3e-3

    def __call__(self, rows: Rows, seed: int) -> Iterator[Network]:
        batch = int(np.clip(len(rows) // 32, 16, 128))
        longer = self.length * max(1.0, len(rows) / 32 / batch) ** 0.5
        stops = [round(steps * longer) for steps in NETWORK_STEPS]
        given = rows.matrix, rows.codes, rows.weights, rows.n_classes
        path = train_network(
            *given, stops=stops, batch=batch, seed=seed, width=self.width, rate=self.rate
        )
        return map(Network, path)
