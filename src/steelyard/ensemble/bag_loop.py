"""The one bagging loop, and its out-of-bag estimates."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from steelyard.ensemble.base import FittedMembers
from steelyard.ensemble.trainers import Bag, Trainer
from steelyard.numerics.compiled import compiled
from steelyard.numerics.threads import thread_map

#: Gives the bag of the member with this number.
Draw = Callable[[int, Generator], Bag]

_ROWS_PER_TASK = 2560


def fit_bags(
    trainer: Trainer, draw: Draw, numbers: range, seed: int, workers: int
) -> FittedMembers:
    def fit(number: int) -> tuple[Any, ...]:
        rng = np.random.default_rng([seed, number])
        bag = draw(number, rng)
        plan = bag.plan
        weights = np.zeros(len(plan)) if bag.built else bag.weights
        seen, trained, n_synthetic = _summarise(
            plan.source, plan.partner, weights, trainer.codes, trainer.n_classes
        )
        if bag.built:
            trained = np.bincount(bag.built[1], bag.weights, trainer.n_classes)
        added = len(plan) - len(trainer)
        copied = max(0.0, 1 - n_synthetic / added) if added > 0 else 0.0
        return trainer.fit(bag, int(rng.integers(2**31))), seen, trained, copied, bag.origin

    results = thread_map(fit, numbers, workers)
    members, seen, trained, copied, origins = map(list, zip(*results, strict=True))
    committee, mean = trainer.committee(members, np.ones(len(members))), np.mean(trained, axis=0)
    return FittedMembers(committee, mean, float(np.mean(copied)), seen, members, origins=origins)


@compiled
def _summarise(
    source: np.ndarray, partner: np.ndarray, weights: np.ndarray, codes: np.ndarray, n_classes: int
) -> tuple[np.ndarray, np.ndarray, int]:
    """A bag's rows and parents as packed bits, its weight by class, and its number of mixtures."""
    seen, trained, n_synthetic = np.zeros(len(codes) // 8 + 1, np.uint8), np.zeros(n_classes), 0
    for at, row in enumerate(source):
        seen[row >> 3] |= 128 >> (row & 7)
        trained[codes[row]] += weights[at]
        if partner[at] != row:
            seen[partner[at] >> 3] |= 128 >> (partner[at] & 7)
            n_synthetic += 1
    return seen, trained, n_synthetic


def left_out(trainer: Trainer, seen: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """(members, rows): whether the member saw nothing of the row, no copy and no mixture."""
    groups = trainer.copies()
    unseen = np.empty((len(seen), len(rows)), np.bool_)
    for member, bits in enumerate(seen):
        in_bag = np.unpackbits(bits, count=len(trainer)).view(np.bool_)
        if groups is not None:
            in_bag = (np.bincount(groups, in_bag) > 0)[groups]
        unseen[member] = ~in_bag[rows]
    return unseen


def mean_shares(
    trainer: Trainer, members: list[Any], rows: np.ndarray, unseen: np.ndarray, workers: int
) -> np.ndarray:
    """Each row's class shares over the members that left it out; NaN if none did."""

    def average(start: int) -> np.ndarray:
        block = slice(start, start + _ROWS_PER_TASK)
        part = trainer.subset(rows[block])
        total = np.zeros((trainer.n_classes, len(part)))
        for member, counts in zip(members, unseen[:, block], strict=True):
            total += part.outputs(member, voting=False).T * counts
        with np.errstate(invalid="ignore"):
            return (total / unseen[:, block].sum(axis=0)).T

    return np.concatenate(thread_map(average, range(0, len(rows), _ROWS_PER_TASK), workers))
