"""Least recall, least precision and greatest false positive rate, as they will hold on new rows.

A threshold is allowed if an exact binomial test on held-out rows rejects that it falls short. For
recall and the false positive rate that is the order statistic of Neyman-Pearson classification
(Tong, Feng and Li, 2018).
"""

from bisect import bisect_left
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import betainc

from steelyard._support.formatting import percent
from steelyard._support.state import require
from steelyard.decisions.curves import Sweep
from steelyard.errors import InputError
from steelyard.numerics.arrays import Flags, Floats, Ints

RATES = {"min_recall": "recall", "min_precision": "precision", "max_fpr": "false positive rate"}
#: Under a threshold on the risk, costs only choose among the flags.
TIE_BREAK = 1e-12
_ROUNDING = 1e-12
# Precision is tested first where it looks surest, a choice that is worth about so many tests.
_LOOKS_AT_PRECISION = 5
# The share of each class that scores most like the other, among which thresholds lie.
_TAIL = 0.2


@dataclass(frozen=True)
class Requirements:
    """Rates that must all hold with `confidence`; if that is None, on the held-out rows alone."""

    min_recall: float | None = None
    min_precision: float | None = None
    max_fpr: float | None = None
    confidence: float | None = 0.9

    @classmethod
    def of(
        cls, min_recall: Any, min_precision: Any, max_fpr: Any, confidence: Any
    ) -> "Requirements | None":
        """From a user's parameters; None if they require nothing."""
        given = dict(zip(RATES, (min_recall, min_precision, max_fpr), strict=True))
        for name, value in {**given, "confidence": confidence}.items():
            is_number = isinstance(value, Real) and not isinstance(value, bool)
            if value is not None and not (is_number and 0 <= value <= 1):
                raise InputError(f"{name} must be a number from 0 to 1, not {value!r}.")
        if confidence is not None and not 0.5 <= confidence < 1:
            raise InputError(
                f"The confidence must be from 50% to under 100%, not {confidence:.0%}."
            )
        if all(value is None for value in given.values()):
            return None
        return cls(*(None if x is None else float(x) for x in (*given.values(), confidence)))

    @property
    def rates(self) -> dict[str, float]:
        return {name: value for name in RATES if (value := getattr(self, name)) is not None}

    @property
    def level(self) -> float | None:
        """The significance level of each one's test, with Bonferroni's correction."""
        return None if self.confidence is None else (1 - self.confidence) / len(self.rates)

    def __str__(self) -> str:
        return " and ".join(
            f"a {RATES[name]} of at {'most' if name == 'max_fpr' else 'least'} {percent(value)}"
            for name, value in self.rates.items()
        )

    def _check_state(self) -> None:
        require(self.rates and all(0 <= x <= 1 for x in self.rates.values()), "rates are shares")


class ThresholdTests:
    """Held-out rows, which test each threshold of a `Sweep` of their scores.

    Rows of one unit (a group, copies) count for less the more alike their scores are. A row that
    is not `placed` finds no room under a capacity, whatever the threshold.
    """

    def __init__(
        self,
        scores: Floats,
        is_positive: Flags,
        weights: Floats,
        units: Ints | None = None,
        placed: Flags | bool = True,
    ) -> None:
        self.sweep = sweep = Sweep(scores, weights)
        if is_positive.all() or not is_positive.any():
            raise InputError("A requirement needs held-out rows both positive and negative.")
        self._totals = weights @ is_positive, weights @ ~is_positive
        self._hits = sweep.flagged_total(is_positive & placed)
        self._false_positives = sweep.flagged_total(~is_positive & placed)
        classes = is_positive, ~is_positive
        effects = (
            _design_effect(-scores, weights * is_positive, units),
            _design_effect(scores, weights * ~is_positive, units),
        )
        squares = weights * np.where(is_positive, *effects)
        # Kish's effective sizes: of each class, and of the flagged rows.
        self._sizes = [float((weights @ own) ** 2 / (weights @ (squares * own))) for own in classes]
        flagged = self._hits + self._false_positives
        self._flagged_sizes = _ratio(flagged**2, sweep.flagged_total(squares * placed))
        self._scores, self._positives = scores, weights * is_positive

    def allowed(self, wanted: Requirements) -> Ints:
        """The positions of the thresholds that meet the requirements."""
        passes, level = np.ones(len(self._hits), dtype=bool), wanted.level
        if wanted.min_recall:
            recall = self._hits / self._totals[0]
            passes &= _reaches(recall, self._sizes[0], wanted.min_recall, level)
        if wanted.max_fpr is not None and wanted.max_fpr < 1:
            specificity = 1 - self._false_positives / self._totals[1]
            passes &= _reaches(specificity, self._sizes[1], 1 - wanted.max_fpr, level)
        if wanted.min_precision:
            passes &= self._precise(wanted.min_precision, level)
        return np.flatnonzero(passes)

    def _precise(self, least: float, level: float | None) -> Flags:
        """Precision can rise again by luck, so the tests go in sequence and stop at a failure."""
        precision = _ratio(self._hits, self._hits + self._false_positives)
        passes = precision >= least - _ROUNDING
        if level is None:
            return passes
        p_values = _p_values(precision, self._flagged_sizes, least)
        start = int(p_values.argmin())
        passes[start:] = np.logical_and.accumulate(p_values[start:] <= level)
        return passes & (p_values[start] <= level / _LOOKS_AT_PRECISION)

    def needed(self, wanted: Requirements) -> Ints:
        """The `allowed` thresholds, or an error that says what can be had instead."""
        allowed = self.allowed(wanted)
        if len(allowed):
            return allowed
        nearest = [self._loosened(wanted, name) for name in wanted.rates]
        if not any(nearest):
            rates, confidence = wanted.rates.items(), wanted.confidence
            alone = (Requirements(confidence=confidence, **{name: x}) for name, x in rates)
            nearest = [self._loosened(x, *x.rates) for x in alone]
        offers = "; or ".join(str(x) for x in nearest if x)
        best = f" The best that can be met is {offers}." if offers else ""
        sure = "" if wanted.confidence is None else f" with {percent(wanted.confidence)} confidence"
        raise InputError(
            f"No threshold gives {wanted}{sure}, on held-out rows of which "
            f"{np.count_nonzero(self._positives):,} are positive.{best} Loosen a requirement, the "
            "confidence or any capacity, or fit on more rows or better columns.",
            code="unmet_requirement",
        )

    def _loosened(self, wanted: Requirements, name: str) -> Requirements | None:
        """With one rate as near to its value as can be met, in steps that a person would type."""
        steps = np.r_[np.arange(1, 100) / 10_000, np.arange(10, 1000) / 1000].tolist()
        own = wanted.rates[name]
        if name == "max_fpr":
            looser = [x for x in steps if x >= own]
        else:
            looser = [x for x in reversed(steps) if x <= own]
        tried = [replace(wanted, **{name: x}) for x in looser]
        at = bisect_left(tried, True, key=lambda x: len(self.allowed(x)) > 0)
        return tried[at] if at < len(tried) else None

    def nearest_to_zero(self, wanted: Requirements) -> float | None:
        """The allowed threshold that is nearest to 0, if there is a finite one."""
        allowed = self.allowed(wanted)
        if np.count_nonzero(np.unique(self._scores) > 0) in allowed:
            return 0.0
        thresholds = self.sweep.thresholds[allowed]
        return min(thresholds[np.isfinite(thresholds)].tolist(), key=abs, default=None)

    def has_recall(self, flagged: Flags, wanted: Requirements) -> bool:
        """Whether flagging just these rows passes the test of recall."""
        recall = np.array([self._positives @ flagged / self._totals[0]])
        least = wanted.min_recall
        return not least or bool(_reaches(recall, self._sizes[0], least, wanted.level)[0])

    def best_without_costs(self, wanted: Requirements) -> int:
        """Given a recall, the fewest false positives; otherwise, and of equals, the most recall."""
        among = self.needed(wanted)
        if wanted.min_recall:
            among = among[self._false_positives[among] == self._false_positives[among[0]]]
        return int(among[self._hits[among].argmax()])


@dataclass(frozen=True)
class OperatingPoint:
    """The rule by which a policy meets its requirements.

    Attributes
    ----------
    risk_threshold : a row is flagged if its probability of being positive is above this.
    multiplier : if not None, the rule is least cost instead, with so much added to the price of
        a miss, or if it is negative, of a false positive: the requirements' Lagrange multiplier.
    """

    risk_threshold: float
    multiplier: float | None = None

    def penalised(self, costs: Floats, risks: Floats, default: int) -> Floats:
        """(rows, decided) expected costs, changed so that the least of each row keeps the rule."""
        is_default = np.arange(costs.shape[1]) == default
        if self.multiplier is not None:
            chances = risks if self.multiplier > 0 else 1 - risks
            return costs + np.outer(self.multiplier * chances, is_default)
        cheapest_flag = costs[:, ~is_default].min(axis=1, keepdims=True)
        margins = risks[:, None] - self.risk_threshold
        return np.where(is_default, margins, TIE_BREAK * (costs - cheapest_flag))

    def _check_state(self) -> None:
        figures = [self.risk_threshold, self.multiplier or 0.0]
        require(np.isfinite(figures).all(), "an operating point is finite")


def break_even(gains: Floats, risks: Floats) -> Floats:
    """Minus the multiplier at which each row is just worth flagging."""
    return gains / np.maximum(np.where(gains > 0, 1 - risks, risks), _ROUNDING)


def _reaches(shares: Floats, size: float, least: float, level: float | None) -> Flags:
    if level is None:
        return shares >= least - _ROUNDING
    return _p_values(shares, size, least) <= level


def _p_values(shares: Floats, sizes: Any, least: float) -> Floats:
    """The chance of such a share among so many rows, were the true one only `least`."""
    p_values, above = np.ones(len(shares)), shares > least
    sizes = np.broadcast_to(sizes, shares.shape)[above]
    p_values[above] = betainc(shares[above] * sizes, (1 - shares[above]) * sizes + 1, least)
    return p_values


def _design_effect(scores: Floats, weights: Floats, units: Ints | None) -> float:
    """How many times larger the variance of a share of high scores is than for independent rows."""
    in_tail = scores > np.quantile(scores[weights > 0], 1 - _TAIL, method="lower")
    if units is None or not weights @ in_tail:
        return 1.0
    places = np.unique(units, return_inverse=True)[1]

    def effect(values: Floats | Flags) -> float:
        by_unit = np.bincount(places, weights * values)
        return float(by_unit @ by_unit / np.square(weights * values).sum())

    # The first would count a mass of copies far from any threshold, the second any large group.
    return max(1.0, min(effect(in_tail - np.average(in_tail, weights=weights)), effect(in_tail)))


def _ratio(part: Floats, whole: Floats) -> Floats:
    return np.divide(part, whole, out=np.zeros(len(part)), where=whole > 0)
