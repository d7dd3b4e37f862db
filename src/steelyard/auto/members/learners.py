"""The paths of the linear, forest and neural members."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steelyard.auto.members.models import Linear, Network, Voting
from steelyard.auto.rows import Rows
from steelyard.numerics.discriminant import fit_discriminant, measure_scatter
from steelyard.numerics.network import train_network
from steelyard.numerics.newton import fit_logistic
from steelyard.trees import random_forests
from steelyard.trees.binning import bin_table

_PENALTIES = (300.0, 100.0, 30.0, 10.0, 3.0, 1.0, 0.2, 0.02)
_SHRINKAGES = (0.9, 0.5, 0.15, 0.03, 0.003)
_EPOCHS = (1, 2, 3.5, 6, 10, 16, 25, 40, 64, 100)


def logistic(rows: Rows, seed: int) -> Iterator[Linear]:
    fit = None
    for alpha in _PENALTIES:
        fit = fit_logistic(
            rows.matrix, rows.codes, rows.weights, rows.n_classes, alpha=alpha, tol=1e-3, start=fit
        )
        yield Linear(fit.coef, fit.intercept)


def lda(rows: Rows, seed: int) -> Iterator[Linear]:
    scatter = measure_scatter(rows.matrix, rows.codes, rows.weights, rows.n_classes)
    for shrinkage in _SHRINKAGES:
        fit = fit_discriminant(scatter, shrinkage)
        yield Linear(fit.coef, fit.intercept)


def forest(
    rows: Rows,
    seed: int,
    *,
    balanced: bool = False,
    trees: int = 150,
    share: float = 0.3,
    leaf: int = 1,
) -> Iterator[Voting]:
    table = bin_table(rows.matrix, rows.level_counts, rows.codes, rows.weights, rows.n_classes)
    n_features = rows.matrix.shape[1]
    if balanced:
        grown = random_forests.balanced_forest(
            table,
            trees,
            seed=seed,
            min_samples_leaf=leaf,
            rows_per_class=int(
                max(
                    rows.class_counts[rows.class_counts > 0].min(),
                    np.median(rows.class_counts) if rows.n_classes > 2 else 0,
                )
            ),
        )
        priors = np.full(rows.n_classes, 1 / rows.n_classes)
    else:
        most = max(int(n_features**0.5), min(16, round(share * n_features)))
        grown = random_forests.extra_trees(
            table, trees, max_features=most, min_samples_leaf=leaf, seed=seed
        )
        priors = (rows.class_weights + 0.5) / rows.weights.sum()
    yield Voting(grown, 0.003 + 0.02 * priors)


def network(rows: Rows, seed: int, **settings: Any) -> Iterator[Network]:
    batch = int(np.clip(len(rows) // 32, 16, 128))
    stops = [round(epochs * 32 * max(1.0, len(rows) / 32 / batch) ** 0.5) for epochs in _EPOCHS]
    path = train_network(
        rows.matrix,
        rows.codes,
        rows.weights,
        rows.n_classes,
        stops=stops,
        batch=batch,
        seed=seed,
        **settings,
    )
    return map(Network, path)
