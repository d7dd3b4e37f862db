"""From probabilities to decisions: the one place where costs and limits are applied."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from steelyard._support.state import require
from steelyard.decisions.costs import Costs, label_position
from steelyard.decisions.limits import Limit, read_limits
from steelyard.decisions.pricing import Pricing, expected_costs
from steelyard.decisions.ranking import by_gain, gain_ranks
from steelyard.decisions.results import Decisions, Scored
from steelyard.decisions.sketch import Sketch
from steelyard.errors import InputError
from steelyard.numerics.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Policy:
    """Costs, the decision that is no flag, and limits on the others.

    Attributes
    ----------
    default : the position of the default decision.
    normal : the class that a row with `Scored.outside` is taken not to be.
    sketch : held-out rows in outline, from which the cuts are found.
    stored_cuts : the cuts, if they were found already.
    """

    pricing: Pricing
    default: int
    limits: tuple[Limit, ...] = ()
    normal: int | None = None
    sketch: Sketch | None = None
    stored_cuts: tuple[float, ...] | None = None

    @classmethod
    def of(cls, pricing: Pricing, default_decision: Any = None, capacity: Any = None) -> "Policy":
        default = pricing.default
        if default_decision is not None:
            default = label_position(default_decision, pricing.costs.labels, "default decision")
        return cls(pricing, default, read_limits(capacity))

    def under(self, costs: Costs | None, capacity: Any, default_decision: Any, X: Any) -> "Policy":
        """This policy with other terms, for a table such as X; itself, if none has changed."""
        pricing, own = self.pricing.with_costs(costs, X), self.pricing.costs
        if own in (pricing.costs, pricing.costs.for_columns(own.columns)):
            pricing = self.pricing
        new = Policy.of(pricing, default_decision, capacity)
        if (new.pricing, new.default, new.limits) == (self.pricing, self.default, self.limits):
            return self
        return replace(new, normal=self.normal, sketch=self.sketch)

    def with_cuts(self, scored: Scored, amounts: Mapping[str, Floats], total: float) -> "Policy":
        """Learn the cuts from held-out rows, which stand for training rows of weight `total`."""
        weights = scored.row_weights
        gains = self.gains(self.expected(scored)[0])[1]
        sketch = Sketch.of(scored, gains, amounts, weights * (total / weights.sum()))
        sketched = replace(self, sketch=sketch, stored_cuts=None)
        return replace(sketched, stored_cuts=sketched.cuts)

    def for_part(self, rows: float) -> "Policy":
        """For some of the training rows: a count is meant for them all, so it becomes a share."""
        total = self.sketch.weights.sum() if self.sketch else rows
        if np.isclose(rows, total):
            return self
        limits = (x if x.is_share else Limit(min(1.0, x.amount / total), True) for x in self.limits)
        return replace(self, limits=tuple(limits))

    @cached_property
    def cuts(self) -> tuple[float, ...] | None:
        """For each limit, the largest gain that it left unflagged in training; None if unknown."""
        if self.stored_cuts is not None or not self.limits:
            return self.stored_cuts or ()
        points = None if self.sketch is None else self.sketch.scored(self.pricing)
        if points is None:
            return None
        gains, total = self.gains(self.expected(points)[0])[1], points.row_weights.sum()
        return tuple(
            float(gains[~_within(gains, points.row_weights, limit.room(total))].max(initial=0.0))
            for limit in self.limits
        )

    def expected(self, scored: Scored) -> tuple[Floats, Flags]:
        """(rows, decided) expected costs, and the novel rows: those are priced as not normal."""
        proba, cells = scored.probabilities, scored.cells
        expected = expected_costs(proba, cells)
        if self.normal is None or scored.outside is None:
            return expected, np.zeros(len(proba), dtype=bool)
        others = proba.copy()
        others[:, self.normal] = 0
        given_not = expected_costs(others / others.sum(axis=1, keepdims=True), cells)
        novel = scored.outside & (expected.argmin(axis=1) == self.normal)
        novel &= given_not.argmin(axis=1) != self.normal
        return np.where(novel[:, None], given_not, expected), novel

    def gains(self, expected: Floats) -> tuple[Ints, Floats]:
        """Each row's cheapest decision other than the default, and what it saves on the default."""
        others = expected.copy()
        others[:, self.default] = np.inf
        return others.argmin(axis=1), expected[:, self.default] - others.min(axis=1)

    def choose(self, scored: Scored, strict: bool = False) -> Ints:
        """The positions of the cheapest decisions that keep the limits, for the rows of a call."""
        queue = Queue(self, strict)
        queue.add(scored)
        return queue.take(scored)

    def choose_above(self, scored: Scored, cut: float) -> Ints:
        """Each row on its own: flagged if its gain is above the cut."""
        flags, gains = self.gains(self.expected(scored)[0])
        return np.where(gains > max(cut, 0.0), flags, self.default)

    def decide(
        self, scored: Scored, codes: Ints | None = None, ranks: Ints | None = None
    ) -> Decisions:
        """Decisions with their figures. A stream of batches brings its own codes and ranks."""
        expected, novel = self.expected(scored)
        codes, gains = self.choose(scored) if codes is None else codes, self.gains(expected)[1]
        labels = self.pricing.costs.labels
        return Decisions(
            np.array(labels, dtype=object if isinstance(labels[0], str) else None)[codes],
            codes,
            scored.probabilities,
            expected[np.arange(len(codes)), codes],
            gains,
            gain_ranks(gains) if ranks is None else ranks,
            novel,
            labels,
        )

    def _check_state(self) -> None:
        size = len(self.pricing.priors)
        require(
            self.default in range(size)
            and self.normal in (None, *range(size))
            and all(isinstance(limit, Limit) for limit in self.limits)
            and (self.sketch is None or self.sketch.probabilities.shape[1] == size)
            and all(cut >= 0 for cut in self.stored_cuts or ())
            and (self.stored_cuts is None or len(self.stored_cuts) == len(self.limits)),
            "a policy has a default among its decisions, and a cut for each limit",
        )


class Queue:
    """The rows of one call, competing for a policy's room: `add` every batch, then `take` each.

    Only the gains of rows that are worth flagging are held. With `strict`, a call that has no
    room flags nothing, where it would otherwise be judged against the cuts.
    """

    def __init__(self, policy: Policy, strict: bool = False) -> None:
        self._policy, self._strict = policy, strict
        self._gains: list[Floats] = []
        self._weights: list[Floats] = []
        self._rows, self._taken = 0.0, 0

    def add(self, scored: Scored) -> None:
        if self._policy.limits:
            gains = self._policy.gains(self._policy.expected(scored)[0])[1]
            weights = scored.row_weights
            self._gains.append(gains[gains > 0])
            self._weights.append(weights[gains > 0])
            self._rows += weights.sum()

    def take(self, scored: Scored) -> Ints:
        policy = self._policy
        if not policy.limits:
            return policy.expected(scored)[0].argmin(axis=1)
        codes = policy.choose_above(scored, 0.0)
        waiting = np.flatnonzero(codes != policy.default)
        start, self._taken = self._taken, self._taken + len(waiting)
        codes[waiting[~self._admitted[start : self._taken]]] = policy.default
        return codes

    @cached_property
    def _admitted(self) -> Flags:
        gains, weights = np.concatenate(self._gains), np.concatenate(self._weights)
        admitted = np.ones(len(gains), dtype=bool)
        for at, limit in enumerate(self._policy.limits):
            if self._strict or limit.can_rank(self._rows):
                admitted &= _within(gains, weights, limit.room(self._rows))
            else:
                admitted &= gains > self._cuts()[at]
        return admitted

    def _cuts(self) -> tuple[float, ...]:
        policy = self._policy
        if policy.cuts is not None:
            return policy.cuts
        why = "this model keeps nothing from which to find one for other costs or another capacity"
        if policy.sketch is not None:
            why = "there is none for costs on a column that the fit's costs did not read"
        raise InputError(
            "These rows are too few to compete for the capacity, so each needs a stored cut, and "
            f"{why}. Decide more rows at once, lift the capacity, or refit with these settings."
        )


def _within(gains: Floats, weights: Floats, room: float) -> Flags:
    order, fits = by_gain(gains), np.empty(len(gains), dtype=bool)
    fits[order] = np.cumsum(weights[order]) <= room + 1e-6
    return fits
