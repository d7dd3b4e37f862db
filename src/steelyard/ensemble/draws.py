"""How the rows of a bag are drawn. Every draw is made within each class."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.random import Generator
from sklearn.base import clone

from steelyard._support.frames import take_rows
from steelyard.ensemble.priors import restore_shares
from steelyard.ensemble.trainers import Bag, Trainer
from steelyard.errors import InputError
from steelyard.estimator.parameters import check_count, is_share
from steelyard.sampling import Plan, is_sampler
from steelyard.sampling.base import Sample
from steelyard.sampling.neighbourhood import Neighbourhood
from steelyard.sampling.strategy import wanted_counts


def class_sizes(
    trainer: Trainer, strategy: Any, kind: str, replacement: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of each class that `sampling_strategy` asks for, or a fold's share of them, and
    whether they are drawn with replacement: a class that it leaves alone is not.
    """
    training = trainer.training
    codes = training.codes[training.weights > 0]
    whole = np.bincount(codes, minlength=trainer.n_classes)
    sizes, wanted = whole.copy(), wanted_counts(strategy, kind, training.classes, whole, codes)
    sizes[list(wanted)] = list(wanted.values())
    replace = np.isin(np.arange(len(sizes)), list(wanted)) & bool(replacement)
    return np.ceil(sizes * trainer.counts / np.maximum(whole, 1)).astype(np.intp), replace


def apportion(total: int, counts: np.ndarray) -> np.ndarray:
    """So many rows in the proportions of the counts, and at least one of each class present."""
    ends = np.floor(np.cumsum(counts) * (total / counts.sum()) + 0.5)
    return np.maximum(np.diff(ends, prepend=0), counts > 0).astype(np.intp)


def count_of(name: str, value: Any, whole: int, things: str) -> int:
    """A parameter that is a count, or as a float a share of the whole."""
    if is_share(value):
        return max(1, int(float(value) * whole + 1e-6))
    if check_count(name, value, otherwise=f"a share of the {things} or ") > whole:
        raise InputError(f"{name} must be at most the {whole:,} {things}, not {value}.")
    return int(value)


def bag_size(trainer: Trainer, max_samples: Any) -> int:
    """The rows that `max_samples` asks for, or a fold's share of them."""
    whole = int(np.count_nonzero(trainer.training.weights))
    return count_of("max_samples", max_samples, whole, "rows") * len(trainer) // whole


def smallest(trainer: Trainer) -> int:
    return int(trainer.counts[trainer.counts > 0].min())


def draw_rows(pools: Sequence[np.ndarray], sizes: Any, replace: Any, rng: Generator) -> np.ndarray:
    """Rows from each pool that has any. The size and the manner may differ by pool."""
    sizes, replace = np.full(len(pools), sizes), np.full(len(pools), replace)
    return np.concatenate(
        [
            pool.take(rng.integers(len(pool), size=size))
            if with_replacement
            else rng.choice(pool, size, replace=False, shuffle=False)
            for pool, size, with_replacement in zip(pools, sizes, replace, strict=True)
            if len(pool)
        ]
    )


def balanced_bag(trainer: Trainer, plan: Plan) -> Bag:
    """Weights count within each class; between classes only the plan's counts do."""
    codes, weights = trainer.codes.take(plan.source), trainer.weights.take(plan.source)
    return Bag(plan, restore_shares(codes, weights, np.bincount(codes)))


def neighbourhoods(trainer: Trainer, codes: np.ndarray, k: Any) -> dict[int, Neighbourhood]:
    """SMOTE's partners within each of these classes, found once for all members."""
    found, classes = {}, trainer.training.classes
    is_fold = len(trainer) < np.count_nonzero(trainer.training.weights)
    for code in codes:
        pool = trainer.pools[code]
        table = take_rows(trainer.training.features, trainer.rows[pool])
        sample = Sample(table, classes, trainer.codes[pool], trainer.weights[pool], pool)
        # A small class is warned of only once.
        near = Neighbourhood.search(sample, np.arange(len(pool)), k, warns=not is_fold)
        found[code] = Neighbourhood(pool, pool[near.partners])
    return found


def reseeded(sampler: Any, seed: int) -> Any:
    """A clone with this seed in place of all its own, or every bag would be drawn alike."""
    if not is_sampler(sampler):
        raise InputError(f"sampler must have fit_resample, as SMOTE() has, not {sampler!r}.")
    sampler = clone(sampler, safe=False)
    names = [x for x in getattr(sampler, "get_params", dict)() if x.endswith("random_state")]
    return sampler.set_params(**dict.fromkeys(names, seed)) if names else sampler
