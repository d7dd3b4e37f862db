"""From probabilities to decisions: the one place where costs and limits are applied."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from steelyard._support.state import require
from steelyard.decisions.allocation import BatchAllocator, Ledger, OnlineAllocator
from steelyard.decisions.costs import Costs
from steelyard.decisions.limits import Limit, Limits, read_limits
from steelyard.decisions.pricing import Pricing, expected_costs
from steelyard.decisions.quota_groups import QuotaGroups
from steelyard.decisions.ranking import gain_ranks
from steelyard.decisions.results import Decisions, Scored
from steelyard.decisions.sketch import Sketch
from steelyard.errors import InputError
from steelyard.numerics.allotment import prices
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
    limits: Limits = ()
    normal: int | None = None
    sketch: Sketch | None = None
    stored_cuts: tuple[float, ...] | None = None

    @classmethod
    def of(cls, pricing: Pricing, default_decision: Any = None, capacity: Any = None) -> "Policy":
        costs, default = pricing.costs, pricing.default
        if default_decision is not None:
            default = costs.position_of(default_decision, "default decision")
        return cls(
            pricing, default, tuple(_named(x, costs, default) for x in read_limits(capacity))
        )

    def under(self, costs: Costs | None, capacity: Any, default_decision: Any, X: Any) -> "Policy":
        """This policy with other terms, for a table such as X; itself, if none has changed."""
        new = Policy.of(self.pricing.with_costs(costs, X), default_decision, capacity)
        if (new.pricing, new.default, new.limits) == (self.pricing, self.default, self.limits):
            return self
        return replace(new, normal=self.normal, sketch=self.sketch)

    def within(self, limits: Limits) -> "Policy":
        return replace(self, limits=limits, stored_cuts=None)

    def with_cuts(self, scored: Scored, amounts: Mapping[str, Floats], total: float) -> "Policy":
        """Learn the cuts from held-out rows, which stand for training rows of weight `total`."""
        gains = self.gains(self.expected(scored)[0])[1]
        sketch = Sketch.of(scored, gains, amounts, total)
        if self.sketch and scored.times is None:  # These rows do not say how full a period is.
            sketch = replace(sketch, period_rows=self.sketch.period_rows)
        sketched = replace(self, sketch=sketch, stored_cuts=None)
        return replace(sketched, stored_cuts=sketched.cuts)

    def for_part(self, rows: float) -> "Policy":
        """For some of the training rows: a bare count is meant for them all, so it is a share."""
        total = self.sketch.weights.sum() if self.sketch else rows
        if np.isclose(rows, total):
            return self
        limits = (
            x if x.is_share or x.period else Limit(min(1.0, x.amount / total), True, x.action)
            for x in self.limits
        )
        return replace(self, limits=tuple(limits))

    @property
    def has_periods(self) -> bool:
        return any(limit.period for limit in self.limits)

    @property
    def usual(self) -> int:
        """The commonest class for which the default is right; failing that, the commonest."""
        fits = np.array(self.pricing.fitting) == self.default
        return int((self.pricing.priors + 2 * fits).argmax())

    @cached_property
    def lanes(self) -> QuotaGroups:
        return QuotaGroups.of(self.limits, self.pricing.costs.decisions, self.default)

    @cached_property
    def cuts(self) -> tuple[float, ...] | None:
        """For each limit, the gain that just failed to get a place in training; None if unknown."""
        if self.stored_cuts is not None or not self.limits:
            return self.stored_cuts or ()
        if self.sketch is None or (points := self.sketch.scored(self.pricing)) is None:
            return None
        gains = self.lanes.offers(self.expected(points)[0]).gains
        rooms = np.array([self.sketch.room(limit) for limit in self.limits])
        return tuple(prices(gains, points.row_weights, self.lanes.covers, rooms).tolist())

    def needed_cuts(self) -> Floats:
        if self.cuts is not None:
            return np.array(self.cuts)
        why = "this model keeps nothing from which to find one for other costs or another capacity"
        if self.sketch is not None:
            why = "there is none for costs on a column that the fit's costs did not read"
        raise InputError(
            "Rows that are decided one by one, or are too few to compete for the capacity, need a "
            f"stored cut, and {why}. Decide more rows at once, lift the capacity, or refit with "
            "these settings."
        )

    def expected(self, scored: Scored) -> tuple[Floats, Flags]:
        """(rows, decided) expected costs, and the novel rows: those are priced as not normal."""
        proba, cells = scored.probabilities, scored.cells
        expected = expected_costs(proba, cells)
        if self.normal is None or scored.outside is None:
            return expected, np.zeros(len(proba), dtype=bool)
        others, passed = proba.copy(), self.pricing.fitting[self.normal]
        others[:, self.normal] = 0
        given_not = expected_costs(others / others.sum(axis=1, keepdims=True), cells)
        novel = scored.outside & (expected.argmin(axis=1) == passed)
        novel &= given_not.argmin(axis=1) != passed
        return np.where(novel[:, None], given_not, expected), novel

    def gains(self, expected: Floats) -> tuple[Ints, Floats]:
        """Each row's cheapest decision other than the default, and what it saves on the default."""
        others = expected.copy()
        others[:, self.default] = np.inf
        return others.argmin(axis=1), expected[:, self.default] - others.min(axis=1)

    def queue(self, strict: bool = False) -> BatchAllocator:
        """For the batches of one call. With `strict`, rows with no room get none, and no cut."""
        return BatchAllocator(self, strict)

    def line(self, ledger: Ledger | None = None) -> OnlineAllocator:
        """For rows that are decided as they come. `ledger` has the places taken before them."""
        return OnlineAllocator(self, defaultdict(float) if ledger is None else ledger)

    def choose(self, scored: Scored, strict: bool = False) -> Ints:
        """The positions of the cheapest decisions that keep the limits, for the rows of a call."""
        queue = self.queue(strict)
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
        return Decisions(
            self.pricing.costs.names(codes),
            codes,
            scored.probabilities,
            expected[np.arange(len(codes)), codes],
            gains,
            gain_ranks(gains) if ranks is None else ranks,
            novel,
            self.pricing.costs.labels,
        )

    def _check_state(self) -> None:
        size, decisions = len(self.pricing.priors), self.pricing.costs.decisions
        require(
            self.default in range(len(decisions))
            and self.normal in (None, *range(size))
            and all(x.action in (None, *decisions) for x in self.limits)
            and (self.sketch is None or self.sketch.probabilities.shape[1] == size)
            and all(cut >= 0 for cut in self.stored_cuts or ())
            and (self.stored_cuts is None or len(self.stored_cuts) == len(self.limits)),
            "a policy has a default among its decisions, and a cut for each limit",
        )


def _named(limit: Limit, costs: Costs, default: int) -> Limit:
    """The limit, with its action spelled as the costs spell it."""
    if limit.action is None:
        return limit
    if (at := costs.position_of(limit.action, "capacity's action")) == default:
        raise InputError(
            f"The capacity {limit} limits the default decision, which is what a row gets when "
            "there is no room elsewhere. Limit another, or name another --default-decision."
        )
    return replace(limit, action=costs.decisions[at])
