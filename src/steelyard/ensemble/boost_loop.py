"""The one boosting loop, and the rules by which it judges a member and moves the rows' weights."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from steelyard.ensemble.trainers import Bag, MemberRows, Trainer
from steelyard.sampling import Plan


class RowWeights:
    """SAMME: one weight a row, raised where the vote is wrong. With `costs`, AdaC2."""

    voting = True

    def __init__(
        self, codes: np.ndarray, weights: np.ndarray, costs: np.ndarray | None = None
    ) -> None:
        n_classes = np.count_nonzero(np.bincount(codes))
        self.chance = 1 - 1 / n_classes
        #: Whether the weights move even after a member that counts for nothing.
        self.drifts = costs is not None and bool(np.ptp(costs))
        self._codes, self._start = codes, weights / weights.sum()
        self._costs = costs if self.drifts else 1.0
        self.restart()

    def restart(self) -> None:
        self.weights = self._start

    def judge(self, votes: np.ndarray) -> float:
        """The member's error. `update` then acts on this member."""
        self._wrong = 1 - _of_own_class(votes, self._codes)
        self._at_stake = self.weights * self._costs
        return float((self._at_stake * self._wrong).sum() / self._at_stake.sum())

    def update(self, member_weight: float) -> None:
        kept = np.exp(-member_weight)
        weights = self._at_stake * (kept + (1 - kept) * self._wrong)
        self.weights = weights / weights.sum()


class PairWeights:
    """AdaBoost.M2: a weight for each row and wrong class, moved by the member's class shares."""

    voting = False
    drifts = False
    chance = 0.5

    def __init__(self, codes: np.ndarray, weights: np.ndarray, present: np.ndarray) -> None:
        classes = np.flatnonzero(present)
        others = np.arange(len(classes) - 1)[:, None]
        # (wrong classes, rows)
        self._wrong_classes = classes[others + (others >= np.searchsorted(classes, codes))]
        self._codes = codes
        self._start = np.broadcast_to(
            weights / (weights.sum() * len(others)), self._wrong_classes.shape
        )
        self.restart()

    def restart(self) -> None:
        self._pairs = self._start

    @property
    def weights(self) -> np.ndarray:
        return self._pairs.sum(axis=0)

    def judge(self, shares: np.ndarray) -> float:
        """The member's pseudo-loss. `update` then acts on this member."""
        lead = _of_own_class(shares, self._codes) - _of_own_class(shares, self._wrong_classes)
        self._losses = (1 - lead) / 2
        return float((self._pairs * self._losses).sum())

    def update(self, member_weight: float) -> None:
        pairs = self._pairs * np.exp(member_weight * (self._losses - self._losses.max()))
        self._pairs = pairs / pairs.sum()


Rule = RowWeights | PairWeights


def _of_own_class(outputs: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return outputs.take(np.arange(0, outputs.size, outputs.shape[1]) + codes)


#: Gives a round's bag from the rows' current weights.
Resample = Callable[[np.ndarray, Generator], Bag]

_TRIES = 5
_ROUNDING = 1e-12


@dataclass
class BoostingRun:
    """The members of one run, and what happened on the way."""

    members: list[Any] = field(default_factory=list)
    weights: list[float] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    origins: list[MemberRows | None] = field(default_factory=list)
    redraws: int = 0
    restarts: int = 0
    warnings: list[str] = field(default_factory=list)

    def add(self, member: Any, bag: Bag, weight: float, error: float) -> None:
        self.origins.append(bag.origin)
        self.members.append(member)
        self.weights.append(weight)
        self.errors.append(error)

    def end(self, n_rounds: int, reason: str) -> None:
        if len(self.members) < n_rounds or not any(self.weights):
            done = np.count_nonzero(self.weights)
            self.warnings.append(f"Boosting ended after {done} of {n_rounds} rounds: {reason}")


def boost(
    trainer: Trainer,
    rule: Rule,
    resample: Resample | None,
    n_rounds: int,
    rate: float,
    rng: Generator,
    fallback: tuple[Rule, Resample] | None = None,
) -> BoostingRun:
    """Fit members in turn, each on the weights that the one before has left.

    Where a second try can differ, a useless member is redrawn, and after several the weights
    start afresh. The loop ends early only when going on would repeat itself. A `fallback` takes
    over at the first useless member.
    """
    run, every_row = BoostingRun(), Plan.of_rows(np.arange(len(trainer)))
    total_weight = trainer.weights.sum()
    can_differ = resample is not None or rule.drifts
    failures, is_fresh = 0, True
    while len(run.members) < n_rounds:
        bag = resample(rule.weights, rng) if resample else Bag(every_row, rule.weights)
        # A penalised member should see weights of the size that the user gave.
        scale = total_weight * len(bag.plan) / (len(trainer) * bag.weights.sum())
        member = trainer.fit(bag._replace(weights=bag.weights * scale), int(rng.integers(2**31)))
        error = rule.judge(trainer.outputs(member, rule.voting))

        if error < _ROUNDING:
            # The formula's infinite weight becomes that of getting half a row wrong.
            weight = rate * _member_weight(rule.chance / (len(trainer) + 1), rule.chance)
            run.add(member, bag, weight if resample else weight + sum(run.weights), error)
            if not resample:
                run.end(n_rounds, "a member makes no error on the training rows, so there is "
                          "nothing to boost. Use a weaker one, or look for a leak.")  # fmt: skip
                break
        elif error < rule.chance - _ROUNDING:
            run.add(member, bag, rate * _member_weight(error, rule.chance), error)
            rule.update(run.weights[-1])
            failures, is_fresh = 0, False
        elif fallback:
            (rule, resample), fallback = fallback, None
            is_fresh, run.redraws = True, run.redraws + 1
        elif can_differ and failures + 1 < _TRIES:
            rule.update(0.0)
            failures, run.redraws = failures + 1, run.redraws + 1
        elif can_differ and not is_fresh:
            rule.restart()
            failures, is_fresh, run.restarts = 0, True, run.restarts + 1
        else:
            if not run.members:
                run.add(member, bag, 0.0, error)
            run.end(n_rounds, "the next member is no better than chance. Use a stronger one.")
            break
    return run


def _member_weight(error: float, chance: float) -> float:
    """log((1 - error) / error), less its value at chance."""
    return math.log((1 - error) / error * chance / (1 - chance))
