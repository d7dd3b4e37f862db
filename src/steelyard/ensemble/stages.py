"""The staged ensembles' loops. Each larger class is a pool of its own against the smallest."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator

from steelyard.ensemble.boost_loop import RowWeights, boost
from steelyard.ensemble.draws import balanced_bag, draw_rows, smallest
from steelyard.ensemble.trainers import FittedMembers, MemberRows, Trainer
from steelyard.numerics.bits import index
from steelyard.numerics.compiled import compiled
from steelyard.sampling import Plan
from steelyard.sampling.strategy import rarest


@dataclass(frozen=True)
class Stage:
    """AdaBoost on a balanced sample."""

    n_rounds: int
    rate: float
    #: The rows to draw of each class, and whether with replacement.
    sizes: Any
    replacement: Any = False

    def fit(self, trainer: Trainer, pools: list[np.ndarray], rng: Generator) -> FittedMembers:
        drawn = np.sort(draw_rows(pools, self.sizes, self.replacement, rng))
        rows, places = np.unique(drawn, return_inverse=True)
        weights = np.bincount(places, balanced_bag(trainer, Plan.of_rows(drawn)).weights)
        sample = trainer.subset(rows)
        rule = RowWeights(sample.codes, weights)
        run = boost(sample, [(rule, None)], self.n_rounds, self.rate, rng)
        return replace(run, origins=[MemberRows(drawn)])


def pooled(runs: list[FittedMembers], trained: np.ndarray | None, **more: Any) -> FittedMembers:
    """The weak learners of all stages in one sum."""
    members = [member for run in runs for member in run.members]
    weights = np.concatenate([run.weights for run in runs])
    attributes = {"stage_sizes_": np.array([len(run.members) for run in runs]), **more}
    origins, warning = [run.origins[0] for run in runs], ""
    if ended := [run.warning for run in runs if run.warning]:
        warning = f"{len(ended)} of {len(runs)} stages ended early. In one: {ended[0]}"
    return FittedMembers(members, weights, trained, origins, attributes, warning)


def cascade(trainer: Trainer, stage: Stage, n_stages: int) -> FittedMembers:
    """Each stage draws from the common rows that those before it found hardest."""
    rng, pools = np.random.default_rng(trainer.seed), list(trainer.pools)
    rare, size = rarest(trainer.counts), smallest(trainer)
    runs, sizes = [], np.empty((n_stages, len(pools)), np.intp)
    thresholds = np.zeros(sizes.shape)
    for number in range(n_stages):
        sizes[number] = [len(pool) for pool in pools]
        runs.append(stage.fit(trainer, pools, rng))
        committee = trainer.committee(runs[-1])
        for code in np.flatnonzero(trainer.counts > size) if n_stages > 1 else ():
            pool, count = pools[code], trainer.counts[code]
            totals = committee.total(trainer.subset(pool).inputs, voting=True)
            n_kept = max(1, round(count * (size / count) ** ((number + 1) / (n_stages - 1))))
            if n_kept < len(pool):
                kept, threshold = _largest(totals[:, rare] - totals[:, code], n_kept, rng)
                pools[code], thresholds[number, code] = pool[kept], threshold
    return pooled(runs, None, pool_sizes_=sizes, thresholds_=thresholds)


def _largest(leads: np.ndarray, count: int, rng: Generator) -> tuple[np.ndarray, float]:
    """A mask of the `count` largest leads, with ties drawn by lot, and the threshold below them."""
    below, above = np.sort(leads)[[-count - 1, -count]]
    kept = leads > above
    kept[rng.choice(np.flatnonzero(leads == above), count - kept.sum(), replace=False)] = True
    return kept, float(below + above) / 2


def self_paced(trainer: Trainer, n_members: int, n_bins: int) -> FittedMembers:
    """Each member's common rows are drawn by the errors of those before it."""
    rng, size = np.random.default_rng(trainer.seed), smallest(trainer)
    members: list[Any] = []
    summed = np.zeros((len(trainer), trainer.n_classes))
    rates = np.zeros(len(trainer))
    for number in range(n_members):
        pace = math.tan(math.pi * number / (2 * n_members))
        drawn = [
            _draw_by_error(_bin_errors(summed, code, pool, number, n_bins), size, pace, rng)
            if number and len(pool) > size
            else draw_rows([pool], size, True, rng)
            for code, pool in enumerate(trainer.pools)
            if len(pool)
        ]
        rows = np.concatenate(drawn)
        np.add.at(rates, rows, 1 / n_members)
        bag = balanced_bag(trainer, Plan.of_rows(rows))
        members.append(trainer.fit(bag, int(rng.integers(2**31))))
        trainer.add_shares(members[-1], summed)
    # The shift that matters is the rate at which rows were drawn where the classes overlap.
    errors = 1 - summed[np.arange(len(trainer)), trainer.codes] / n_members + 1e-9
    rate = np.bincount(trainer.codes, errors * rates, trainer.n_classes)
    mass = np.bincount(trainer.codes, errors, trainer.n_classes)
    trained = trainer.counts * rate / np.where(mass > 0, mass, 1.0)
    return FittedMembers(members, np.ones(n_members), trained)


@compiled(fastmath={"nnan", "nsz", "reassoc"})
def _bin_errors(
    summed: np.ndarray, code: int, pool: np.ndarray, n_members: int, n_bins: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pool in order of bins of equal width in error; each bin's rows and total error."""
    errors, low, high = np.empty(len(pool)), np.inf, -np.inf
    for at, row in enumerate(pool):
        error = errors[at] = 1 - summed[index(row), code] * (1 / n_members)
        low, high = min(low, error), max(high, error)
    scale = n_bins / (high - low or 1.0)
    # Most rows are in the first bin, which is kept in registers and written first.
    ordered, hard = np.empty(len(pool) + 1, np.int64), np.empty(len(pool) + 1, np.int64)
    n_easy, easy_total = 0, 0.0
    for at, error in enumerate(errors):
        is_easy = (error - low) * scale < 1
        ordered[index(n_easy)], hard[index(at - n_easy)] = pool[at], at
        n_easy, easy_total = n_easy + int(is_easy), easy_total + error * is_easy
    counts, totals = np.zeros(n_bins, np.int64), np.zeros(n_bins)
    counts[0], totals[0], hard = n_easy, easy_total, hard[: len(pool) - n_easy]
    for place in hard:
        number = min(int((errors[place] - low) * scale), n_bins - 1)
        counts[number] += 1
        totals[number] += errors[place]
    places = np.full(n_bins, n_easy)
    for number in range(2, n_bins):
        places[number] = places[number - 1] + counts[number - 1]
    for place in hard:
        number = min(int((errors[place] - low) * scale), n_bins - 1)
        ordered[places[number]] = pool[place]
        places[number] += 1
    return ordered[:-1], counts, totals


def _draw_by_error(
    bins: tuple[np.ndarray, ...], size: int, pace: float, rng: Generator
) -> np.ndarray:
    """A small bin of hard rows keeps its whole share, by giving its rows more than once."""
    ordered, counts, totals = bins
    claims = (counts > 0) / (totals / np.maximum(counts, 1) + pace)
    quotas = np.diff(np.floor(np.cumsum(claims) * (size / claims.sum()) + 0.5), prepend=0)
    numbers = np.repeat(np.arange(len(counts)), quotas.astype(np.intp))
    places = (rng.random(size) * counts[numbers]).astype(np.intp)
    return ordered[(np.cumsum(counts) - counts)[numbers] + places]
