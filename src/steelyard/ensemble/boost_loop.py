"""The one boosting loop, and the rules by which it judges a member and moves the rows' weights."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from steelyard.ensemble.trainers import Bag, FittedMembers, MemberRows, Trainer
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

    def error(self, votes: np.ndarray) -> float:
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

    def error(self, shares: np.ndarray) -> float:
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

#: A rule for the rows' weights, and how each round's bag is drawn if it is not every row.
Scheme = tuple[Rule, Resample | None]

_TRIES = 5
_ROUNDING = 1e-12
_PERFECT = (
    "a member makes no error on the training rows, so there is nothing to boost. "
    "Use a weaker one, or look for a leak."
)
_USELESS = "the next member is no better than chance. Use a stronger one."


def boost(
    trainer: Trainer, schemes: list[Scheme], n_rounds: int, rate: float, rng: Generator
) -> FittedMembers:
    """Fit members in turn, each on the weights that the one before has left.

    At a useless member the next scheme takes over, if there is one. Else, where a second try can
    differ, the member is redrawn, and after several the weights start afresh. The loop ends early
    only when going on would repeat itself.
    """
    (rule, resample), *fallbacks = schemes
    every_row, total_weight = Plan.of_rows(np.arange(len(trainer))), trainer.weights.sum()
    can_differ = resample is not None or rule.drifts
    rounds: list[tuple[Any, float, float, MemberRows | None]] = []
    failures = redraws = restarts = 0
    is_fresh, ending = True, ""
    while len(rounds) < n_rounds and not ending:
        bag = resample(rule.weights, rng) if resample else Bag(every_row, rule.weights)
        # A penalised member should see weights of the size that the user gave.
        scale = total_weight * len(bag.plan) / (len(trainer) * bag.weights.sum())
        member = trainer.fit(bag._replace(weights=bag.weights * scale), int(rng.integers(2**31)))
        error = rule.error(trainer.outputs(member, rule.voting))

        if error < _ROUNDING:
            # The formula's infinite weight becomes that of getting half a row wrong.
            weight = rate * _member_weight(rule.chance / (len(trainer) + 1), rule.chance)
            if not resample:
                weight, ending = weight + sum(earlier for _, earlier, _, _ in rounds), _PERFECT
            rounds.append((member, weight, error, bag.origin))
        elif error < rule.chance - _ROUNDING:
            weight = rate * _member_weight(error, rule.chance)
            rounds.append((member, weight, error, bag.origin))
            rule.update(weight)
            failures, is_fresh = 0, False
        elif fallbacks:
            rule, resample = fallbacks.pop(0)
            is_fresh, redraws = True, redraws + 1
        elif can_differ and failures + 1 < _TRIES:
            rule.update(0.0)
            failures, redraws = failures + 1, redraws + 1
        elif can_differ and not is_fresh:
            rule.restart()
            failures, is_fresh, restarts = 0, True, restarts + 1
        else:
            rounds, ending = rounds or [(member, 0.0, error, bag.origin)], _USELESS

    members, weights, errors, origins = map(list, zip(*rounds, strict=True))
    done, warning = np.count_nonzero(weights), ""
    if done < n_rounds:
        warning = f"Boosting ended after {done} of {n_rounds} rounds: {ending}"
    shown = {"estimator_errors_": np.array(errors), "n_redraws_": redraws, "n_restarts_": restarts}
    return FittedMembers(members, np.array(weights), None, origins, shown, warning)


def _member_weight(error: float, chance: float) -> float:
    """log((1 - error) / error), less its value at chance."""
    return math.log((1 - error) / error * chance / (1 - chance))
