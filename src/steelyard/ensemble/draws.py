"""How the rows of a bag are drawn. Every draw is made within each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.base import clone

from steelyard._support.frames import take_rows
from steelyard.ensemble.trainers import Bag, Trainer
from steelyard.errors import InputError
from steelyard.numerics.compiled import compiled
from steelyard.sampling import Neighbourhood, Plan, Sampler
from steelyard.sampling.base import Sample
from steelyard.sampling.strategy import wanted_counts


def class_sizes(trainer: Trainer, strategy: Any, kind: str) -> np.ndarray:
    """The rows of each class that `sampling_strategy` asks for; in a fold, that fold's share."""
    training = trainer.training
    whole = np.bincount(training.codes[training.weights > 0], minlength=trainer.n_classes)
    labels = training.y[training.weights > 0] if callable(strategy) else training.classes
    sizes = whole.copy()
    for code, count in wanted_counts(strategy, kind, training.classes, whole, labels).items():
        sizes[code] = count
    return np.ceil(sizes * trainer.counts / np.maximum(whole, 1)).astype(np.intp)


def smallest(trainer: Trainer) -> int:
    return int(trainer.counts[trainer.counts > 0].min())


def draw_rows(pools: Sequence[np.ndarray], sizes: Any, replace: Any, rng: Generator) -> np.ndarray:
    """Rows from each pool that has any. The size and the manner may differ by pool."""
    sizes, replace = np.full(len(pools), sizes), np.full(len(pools), replace)
    return np.concatenate(
        [
            pool.take(rng.integers(len(pool), size=size))
            if again
            else rng.choice(pool, size, replace=False, shuffle=False)
            for pool, size, again in zip(pools, sizes, replace, strict=True)
            if len(pool)
        ]
    )


def balanced_bag(trainer: Trainer, plan: Plan, weights: np.ndarray | None = None) -> Bag:
    """Weights count within each class; between classes only the plan's counts do.

    `weights` has one for each of the plan's rows, and is rescaled in place.
    """
    weights = trainer.weights.take(plan.source) if weights is None else weights
    _balance(trainer.codes.take(plan.source), weights, trainer.n_classes)
    return Bag(plan, weights)


@compiled
def _balance(codes: np.ndarray, weights: np.ndarray, n_classes: int) -> None:
    counts, totals = np.zeros(n_classes), np.zeros(n_classes)
    for at, code in enumerate(codes):
        counts[code] += 1
        totals[code] += weights[at]
    for at, code in enumerate(codes):
        weights[at] *= counts[code] / (totals[code] or 1.0)


def neighbourhoods(trainer: Trainer, codes: np.ndarray, k: Any) -> dict[int, Neighbourhood]:
    """SMOTE's partners within each of these classes, found once for all members."""
    found, classes = {}, trainer.training.classes
    is_fold = len(trainer) < np.count_nonzero(trainer.training.weights)
    for code in codes:
        pool = trainer.pools[code]
        table = take_rows(trainer.training.features, trainer.rows[pool])
        features, levels = Sample(
            table, classes, trainer.codes[pool], trainer.weights[pool], pool
        ).encoded
        label = None if is_fold else classes[code]  # A small class is warned of only once.
        near = Neighbourhood.search(features, np.arange(len(pool)), k, levels, label)
        found[code] = Neighbourhood(pool, pool[near.partners])
    return found


def fit_sampler(sampler: Any, X: Any, y: np.ndarray, weights: np.ndarray, seed: int) -> Sampler:
    """A clone with its plan made. It is always reseeded, or every bag would be drawn alike."""
    if not isinstance(sampler, Sampler):
        raise InputError(
            f"sampler must be one from steelyard.sampling, such as SMOTE(), not {sampler!r}. To "
            "use another, put it in a pipeline and make that the member."
        )
    parameters = sampler.get_params()
    if parameters.get("shrinkage"):
        raise InputError(
            "An ensemble follows the sampler's plan, which has no place for the noise that "
            "shrinkage adds. Leave it out, or make a ResampledClassifier the member."
        )
    seeded = {"random_state": seed} if "random_state" in parameters else {}
    return clone(sampler).set_params(**seeded).fit(X, y, weights)
