"""From probabilities to decisions: the one place where costs and limits are applied."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard._support.state import require
from steelyard.decisions.allocation import BatchAllocator, Ledger, QuotaGroups, allocate_online
from steelyard.decisions.costs import Costs
from steelyard.decisions.limits import Limit, Limits, local_seconds, read_limits
from steelyard.decisions.pricing import Pricing, cost_cells, expected_costs, match_costs
from steelyard.decisions.requirements import (
    OperatingPoint,
    Requirements,
    ThresholdTests,
    break_even,
)
from steelyard.decisions.results import Expected, Scored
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
    sketch : a summary of the held-out rows, from which the thresholds are found.
    stored_cuts : the thresholds, if they were found already.
    novelty_action : the position of the decision for such a row, if the user named one.
    minimax : whether, among actions, it otherwise gets the one with the least worst-case regret.
    mean_cells : (actual, decided) costs that stand for every row's own, where those misled.
    operating_point : the rule that meets the `requirements`, once that has been found.
    """

    pricing: Pricing
    default: int
    limits: Limits = ()
    normal: int | None = None
    sketch: Sketch | None = None
    stored_cuts: tuple[float, ...] | None = None
    novelty_action: int | None = None
    minimax: bool = True
    mean_cells: Floats | None = None
    requirements: Requirements | None = None
    operating_point: OperatingPoint | None = None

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
        new = replace(
            self, pricing=new.pricing, default=new.default, limits=new.limits, stored_cuts=None
        )
        if (new.pricing, new.default) == (self.pricing, self.default):
            return new
        # What was found for the old costs goes. A threshold on the risk holds under any.
        point = self.operating_point and replace(self.operating_point, multiplier=None)
        return replace(new, mean_cells=None, operating_point=point)

    def meeting_requirements(
        self, scored: Scored, codes: Ints, units: Ints, total: float
    ) -> "Policy":
        """With the cheapest rule that these held-out rows show to meet the requirements.

        `codes` are their classes. They stand for training rows of weight `total`.
        """
        if (wanted := self.requirements) is None:
            return replace(self, operating_point=None) if self.operating_point else self
        weights, risks = scored.row_weights, scored.risks(self.negative)
        held = self.for_part(weights.sum(), total)
        plain = replace(self, operating_point=None).expected(replace(scored, outside=None))

        def flagged_at(point: OperatingPoint) -> Flags:
            chosen = replace(held, operating_point=point).choose(scored, strict=True)
            return np.asarray(chosen != self.default)

        def tests(scores: Floats, placed: Flags | bool = True) -> ThresholdTests:
            if self.normal is not None and scored.outside is not None:
                scores = np.where(scored.outside, np.inf, scores)
            return ThresholdTests(scores, codes != self.negative, weights, units, placed)

        placed = flagged_at(OperatingPoint(-1.0))
        by_risk = tests(risks, placed)
        if self.pricing.balanced:
            best = by_risk.best_without_costs(wanted)
        else:
            allowed = by_risk.needed(wanted)
            best = allowed[by_risk.sweep.flagged_total(plain.gains * placed)[allowed].argmax()]
        point = OperatingPoint(float(np.clip(by_risk.sweep.thresholds[best], -1, 1)))
        if not self.pricing.balanced:
            multiplier = tests(break_even(plain.gains, risks)).nearest_to_zero(wanted)
            if multiplier is not None:
                other = replace(point, multiplier=-multiplier)
                flagged = flagged_at(other)  # A capacity may keep out the rows that it counts on.
                saves_more = weights @ (plain.gains * (1.0 * flagged - flagged_at(point))) >= 0
                if saves_more and by_risk.has_recall(flagged, wanted):
                    point = other
        return replace(self, operating_point=point, stored_cuts=None)

    @property
    def without_model(self) -> "Policy":
        """The costs and limits alone, as a baseline has them."""
        return replace(self, mean_cells=None, operating_point=None)

    def diverting(self, normal: int | None, action: Any) -> "Policy":
        """With a novelty check on this class, and perhaps a named decision for what it finds."""
        at = None
        if action is not None:
            if normal is None:
                raise InputError("novelty_action needs novelty, which names the normal class.")
            at = self.pricing.costs.position_of(action, "novelty action")
            if at == self.pricing.right_decisions[normal]:
                raise InputError(
                    f"The novelty action {action!r} is what normal rows get anyway. Name another."
                )
        if (normal, at) == (self.normal, self.novelty_action):
            return self
        return replace(self, normal=normal, novelty_action=at, stored_cuts=None)

    def within(self, limits: Limits) -> "Policy":
        return replace(self, limits=limits, stored_cuts=None)

    def with_thresholds(
        self, scored: Scored, amounts: Mapping[str, Floats], total: float
    ) -> "Policy":
        """Learn the thresholds from held-out rows that stand for training rows of this weight."""
        gains = self.expected(scored).gains
        sketch = Sketch.of(scored, gains, amounts, total)
        if self.sketch and scored.times is None:  # These rows do not say how full a period is.
            sketch = replace(sketch, period_rows=self.sketch.period_rows)
        sketched = replace(self, sketch=sketch, stored_cuts=None)
        return replace(sketched, stored_cuts=sketched.thresholds)

    def for_part(self, rows: float, total: float | None = None) -> "Policy":
        """For some of the training rows: a bare count is meant for them all, so it is a share."""
        total = total or (self.sketch.weights.sum() if self.sketch else rows)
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
    def negative(self) -> int:
        """The commonest class for which the default is right; failing that, the commonest."""
        fits = np.array(self.pricing.right_decisions) == self.default
        return int((self.pricing.priors + 2 * fits).argmax())

    @cached_property
    def quota_groups(self) -> QuotaGroups:
        return QuotaGroups.of(self.limits, self.pricing.costs.decisions, self.default)

    @cached_property
    def thresholds(self) -> tuple[float, ...] | None:
        """For each limit, the gain that just failed to get a place in training; None if unknown."""
        if self.stored_cuts is not None or not self.limits:
            return self.stored_cuts or ()
        if self.sketch is None or (points := self.sketch.scored(self.pricing)) is None:
            return None
        gains = self.quota_groups.offers(self.expected(points).penalised).gains
        rooms = np.array([self.sketch.room(limit) for limit in self.limits])
        return tuple(prices(gains, points.row_weights, self.quota_groups.covers, rooms).tolist())

    def required_thresholds(self) -> Floats:
        if self.thresholds is not None:
            return np.array(self.thresholds)
        why = "this model keeps nothing from which to find one for other costs or another capacity"
        if self.sketch is not None:
            why = "there is none for costs on a column that the fit's costs did not read"
        raise InputError(
            "Rows that are decided one by one, or are too few to compete for the capacity, need a "
            f"stored threshold, and {why}. Decide more rows at once, lift the capacity, or refit "
            "with these settings."
        )

    def expected(self, scored: Scored) -> Expected:
        """Worked out once for these rows, however often it is asked for."""
        if self not in scored.expected_by:
            scored.expected_by[self] = self._expected(scored)
        return scored.expected_by[self]

    def _expected(self, scored: Scored) -> Expected:
        cells = scored.cells if self.mean_cells is None else self.mean_cells[None]
        penalised = costs = expected_costs(scored.probabilities, cells)
        if self.operating_point:
            risks = scored.risks(self.negative)
            penalised = self.operating_point.penalised(costs, risks, self.default)
        novel = np.zeros(len(scored), dtype=bool)
        if self.normal is not None and scored.outside is not None:
            passed = self.pricing.right_decisions[self.normal]
            others = scored.probabilities * (np.arange(cells.shape[1]) != self.normal)
            given_not = expected_costs(others / others.sum(axis=1, keepdims=True), cells)
            diverted = self._diversions(given_not, cells, passed)
            novel = scored.outside & (penalised.argmin(axis=1) == passed)
            novel &= diverted.argmin(axis=1) != passed
            costs = np.where(novel[:, None], given_not, costs)
            penalised = np.where(novel[:, None], diverted, penalised)
        others = np.where(np.arange(costs.shape[1]) == self.default, np.inf, penalised)
        flags = others.argmin(axis=1)
        gains = penalised[:, self.default] - penalised[np.arange(len(flags)), flags]
        return Expected(penalised, novel, costs, flags, gains)

    def _diversions(self, given_not: Floats, cells: Floats, passed: int) -> Floats:
        """The costs of rows that are not normal, with all diversions but one dearer than none.

        Most such rows are normal all the same, so the harshest action is seldom the wisest.
        """
        if self.novelty_action is not None:
            chosen = np.array([self.novelty_action])
        elif self.minimax and self.pricing.costs.actions:
            worst = (cells - cells.min(axis=2, keepdims=True)).max(axis=1)
            chosen = np.where(given_not < given_not[:, [passed]], worst, np.inf).argmin(axis=1)
        else:
            return given_not
        decisions = np.arange(given_not.shape[1])
        allowed = (decisions == chosen[:, None]) | (decisions == passed)
        return np.where(allowed, given_not, given_not[:, [passed]] + 1)

    def choose(self, scored: Scored, strict: bool = False) -> Ints:
        """The positions of the cheapest decisions that keep the limits, for the rows of a call."""
        allocator = BatchAllocator(self, strict)
        allocator.add(scored)
        return allocator.take(scored)

    def choose_in_order(self, scored: Scored, ledger: Ledger | None = None) -> Ints:
        """The same for rows that are decided as they come. `ledger` has the places taken so far."""
        return allocate_online(self, scored, defaultdict(float) if ledger is None else ledger)

    def choose_above(self, scored: Scored, least: float) -> Ints:
        """Each row on its own: flagged if its gain is above `least`."""
        expected = self.expected(scored)
        return np.where(expected.gains > max(least, 0.0), expected.flags, self.default)

    def _check_state(self) -> None:
        size, decisions = len(self.pricing.priors), self.pricing.costs.decisions
        require(
            self.default in range(len(decisions))
            and self.normal in (None, *range(size))
            and self.novelty_action in (None, *range(len(decisions)))
            and (self.mean_cells is None or self.mean_cells.shape == (size, len(decisions)))
            and all(x.action in (None, *decisions) for x in self.limits)
            and (self.sketch is None or self.sketch.probabilities.shape[1] == size)
            and all(x >= 0 for x in self.stored_cuts or ())
            and (self.stored_cuts is None or len(self.stored_cuts) == len(self.limits)),
            "a policy has a default among its decisions, and a threshold for each limit",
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


def decide(
    proba: Any,
    costs: Costs,
    labels: Sequence[Any] | None = None,
    *,
    data: Any = None,
    capacity: Any = None,
    default_decision: Any = None,
    times: Any = None,
) -> NDArray[Any]:
    """The decisions of least expected cost, for probabilities from any model.

    Parameters
    ----------
    proba : array of shape (rows, classes)
        Calibrated probabilities for the real population.
    costs : Costs
    labels : sequence, optional
        The class of each column of `proba`, usually `model.classes_`. It may be left out for a
        cost matrix whose labels are in sorted order, as scikit-learn's columns are.
    data : frame, dict of columns or named series, optional
        The same rows, if the costs read a column. A missing cost is refused.
    capacity : int, float, str, dict or list, optional
        At most this count (int) or share (float) of the rows gets anything but the default
        decision: those with the largest expected gain, and none at an expected loss. There is no
        stored threshold, so a share with room for no row flags none. A limit can also
        be for a period or an action: `"100/day"`, `{"review": 0.05}`.
    default_decision : label or action, optional
        What is right for the negative class of binary costs, else for the class with the most
        probability in total.
    times : array of datetimes, optional
        When each row came, for a limit per period.

    Returns
    -------
    An array with one label or action a row. A tie goes to the one that comes first.

    Examples
    --------
    >>> costs = Costs.binary(positive="bad", fn=5, fp=1)
    >>> decide([[0.2, 0.8], [0.1, 0.9]], costs, labels=["bad", "good"]).tolist()
    ['bad', 'good']
    """
    names = np.asarray(_implied_labels(costs) if labels is None else labels)
    costs = match_costs(costs, list(names), data)
    proba = _check_probabilities(proba, len(names))
    cells = cost_cells(costs, data)
    if costs.columns and len(cells) != len(proba):
        raise InputError(f"proba has {len(proba):,} rows, but data has {len(cells):,}.")
    policy = Policy.of(
        Pricing.untrained(costs, proba.sum(axis=0), data), default_decision, capacity
    )
    local = local_seconds(times, len(proba))
    codes = policy.choose(Scored(probabilities=proba, cells=cells, times=local), strict=True)
    return costs.names(codes) if costs.actions else names[codes]


def _implied_labels(costs: Costs) -> list[Any]:
    labels = list(getattr(costs, "labels", ()))
    if None in labels or labels != np.sort(labels).tolist():
        raise InputError(
            "Say which class each column of proba stands for, with labels=model.classes_."
        )
    return labels


def _check_probabilities(proba: Any, n_classes: int) -> Floats:
    values = np.atleast_2d(np.asarray(proba, dtype=np.float64))
    if values.ndim != 2 or values.shape[1] != n_classes:
        raise InputError(
            f"proba needs one column for each of the {n_classes} labels, as predict_proba gives, "
            f"but its shape is {np.shape(proba)}."
        )
    sound = (values >= -1e-9).all(axis=1) & (np.abs(values.sum(axis=1) - 1) < 0.011)
    for row in np.flatnonzero(~sound)[:1]:
        raise InputError(
            f"Row {row + 1:,} of proba is {values[row].tolist()}: probabilities lie between 0 and "
            "1 and sum to 1."
        )
    return values
