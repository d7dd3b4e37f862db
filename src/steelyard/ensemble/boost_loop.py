"""The one boosting loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.random import Generator

from steelyard.ensemble.reweighting import Rule
from steelyard.ensemble.trainers import Bag, MemberRows, Trainer
from steelyard.sampling import Plan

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
) -> BoostingRun:
    """Fit members in turn, each on the weights that the one before has left.

    Where a second try can differ, a useless member is redrawn, and after several the weights
    start afresh. The loop ends early only when going on would repeat itself.
    """
    chain, every_row = BoostingRun(), Plan.of_rows(np.arange(len(trainer)))
    total_weight = trainer.weights.sum()
    can_differ = resample is not None or rule.drifts
    failures, is_fresh = 0, True
    while len(chain.members) < n_rounds:
        bag = resample(rule.weights, rng) if resample else Bag(every_row, rule.weights)
        # A penalised member should see weights of the size that the user gave.
        scale = total_weight * len(bag.plan) / (len(trainer) * bag.weights.sum())
        member = trainer.fit(bag._replace(weights=bag.weights * scale), int(rng.integers(2**31)))
        error = rule.judge(trainer.outputs(member, rule.voting))

        if error < _ROUNDING:
            # The formula's infinite weight becomes that of getting half a row wrong.
            weight = rate * _member_weight(rule.chance / (len(trainer) + 1), rule.chance)
            chain.add(member, bag, weight if resample else weight + sum(chain.weights), error)
            if not resample:
                chain.end(n_rounds, "a member makes no error on the training rows, so there is "
                          "nothing to boost. Use a weaker one, or look for a leak.")  # fmt: skip
                break
        elif error < rule.chance - _ROUNDING:
            chain.add(member, bag, rate * _member_weight(error, rule.chance), error)
            rule.update(chain.weights[-1])
            failures, is_fresh = 0, False
        elif can_differ and failures + 1 < _TRIES:
            rule.update(0.0)
            failures, chain.redraws = failures + 1, chain.redraws + 1
        elif can_differ and not is_fresh:
            rule.restart()
            failures, is_fresh, chain.restarts = 0, True, chain.restarts + 1
        else:
            if not chain.members:
                chain.add(member, bag, 0.0, error)
            chain.end(n_rounds, "the next member is no better than chance. Use a stronger one.")
            break
    return chain


def _member_weight(error: float, chance: float) -> float:
    """log((1 - error) / error), less its value at chance."""
    return math.log((1 - error) / error * chance / (1 - chance))
