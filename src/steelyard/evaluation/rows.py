"""Scored rows with their decisions and labels: what every evaluation takes."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np

from steelyard.decisions.pricing import expected_costs
from steelyard.decisions.results import Scored
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.thinning import thinned_weights

_MOST_FOR_CHARTS = 40_000


class Outcomes(NamedTuple):
    """What rows add to any total: their counted weight, the part of that in any class but the
    negative one, and the (rows, decisions) cost of each decision at that weight."""

    weights: Floats
    positives: Floats
    prices: Floats

    def cost_of(self, decided: Ints) -> Floats:
        return np.asarray(self.prices[np.arange(len(decided)), decided])


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledRows(Scored):
    """Held-out rows for the fit's estimate, or new ones for an evaluation or a recalibration.

    Attributes
    ----------
    codes, decided : actual classes and decisions, as positions; -1 where there is none yet.
    groups : equal for rows that are resampled together: one group, or copies.
    rows : their positions in the table.
    seen : how many rows these stand for, if they are a sample.
    gains, novel : as in `Decisions`.
    instants, local : as in `TimeColumn`.
    amounts : (rows, cost columns).
    values : (rows, columns that were asked about), as positions among their distinct values.
    audit : the rows that a random audit marked, whose outcome was to be found out in any case.
    acted : the decisions that were acted on, as `read_marks` gives them, if not `decided`.
    label_weights : for how many rows each label stands; 0 if it is missing or not to be used.
    stands_for : for how many it would stand if it were known. If this is given, rows with no
        label count too, by their probabilities, and the labels correct that expectation.
    audit_weights : the factor that an audit has in `weights`, if only labelled rows are here.
    """

    weights: Floats
    codes: Ints
    decided: Ints
    groups: Ints
    rows: Ints
    seen: int
    gains: Floats | None = None
    novel: Flags | None = None
    instants: Floats | None = None
    local: Floats | None = None
    amounts: Floats | None = None
    values: Ints | None = None
    audit: Flags | None = None
    acted: Ints | None = None
    label_weights: Floats | None = None
    stands_for: Floats | None = None
    audit_weights: Floats | None = None

    @classmethod
    def of(cls, scored: Scored, **known: Any) -> Self:
        """Only `codes` must be known. Without `groups`, each row is resampled on its own."""
        size = len(scored)
        fields = {"groups": np.arange(size), "rows": np.arange(size), "decided": np.full(size, -1)}
        fields |= scored._by_row() | {"weights": scored.row_weights, "cells": scored.cells}
        fields |= {name: values for name, values in known.items() if values is not None}
        return cls(**fields, seen=size)

    @property
    def counted(self) -> Floats:
        """Each row's weight in the figures. In `weights` it still takes its place under a limit."""
        if self.label_weights is None or self.stands_for is not None:
            return self.weights
        return np.asarray(self.weights * self.label_weights)

    @property
    def counts_unlabelled(self) -> bool:
        """Whether the figures are also for rows that have no label."""
        return self.stands_for is not None or self.audit_weights is not None

    def class_weights(self) -> Floats:
        """(rows, classes): how each row's counted weight is shared out.

        With `stands_for` this is augmented inverse probability weighting (Robins, Rotnitzky and
        Zhao 1994): unbiased whatever the probabilities, and the steadier the better they are.
        """
        trust = np.ones(len(self)) if self.label_weights is None else self.label_weights
        shares = np.zeros((len(self), self.cells.shape[1]))
        if self.stands_for is not None:
            shares += (1 - trust)[:, None] * self.probabilities
        shares[np.arange(len(self)), self.codes] += trust
        return shares * self.weights[:, None]

    def outcomes(self, negative: int) -> Outcomes:
        return self._outcomes(self.counted, self.class_weights(), negative)

    def unseen_outcomes(self, negative: int) -> Iterator[tuple[Outcomes, Floats]]:
        """For a negative and a positive outcome that an audit could have found in each row: how
        it would have changed the `outcomes`, and how many such go unseen."""
        if self.stands_for is not None:
            each, weights = self.stands_for, self.weights * self.stands_for
        elif self.audit_weights is not None:
            each, weights = self.audit_weights, self.weights
        else:
            return
        is_negative = np.arange(self.cells.shape[1]) == negative
        for classes in (is_negative, ~is_negative):
            chance = self.probabilities @ classes
            found = self.probabilities * classes / np.maximum(chance, 1e-300)[:, None]
            change = (found - self.probabilities) * weights[:, None]
            unseen = chance * np.maximum(each - 1, 0)
            yield self._outcomes(np.zeros(len(self)), change, negative), unseen

    def _outcomes(self, weights: Floats, by_class: Floats, negative: int) -> Outcomes:
        positives = by_class @ (np.arange(by_class.shape[1]) != negative)
        return Outcomes(weights, positives, expected_costs(by_class, self.cells))

    def confusion(self) -> Floats:
        """Two (actual, decided) matrices: the rows' weights, and their costs."""
        weights, chosen = self.class_weights(), np.eye(self.cells.shape[2])[self.decided]
        costs = weights * self.cells[np.arange(len(self.cells)), :, self.decided]
        return np.array([weights.T @ chosen, costs.T @ chosen])

    def observed(self) -> Self:
        """With only the labels that are used counting, each for its own row."""
        if self.label_weights is None:
            return self
        return replace(self, label_weights=np.sign(self.label_weights), stands_for=None)

    def labelled(self) -> Self:
        """Only the rows whose labels are used, each weighing as much as it stands for."""
        weights = self.weights * (1 if self.label_weights is None else self.label_weights)
        kept = np.flatnonzero(weights)
        if self.label_weights is None and len(kept) == len(self):
            return self
        plain = replace(self, weights=weights, label_weights=None, stands_for=None, seen=len(kept))
        return plain.take(kept)

    def joined(self, more: Self) -> Self:
        return replace(self.stacked([self, more]), seen=self.seen + more.seen)

    def thinned(self, default: int) -> Self:
        """As many rows as charts need, keeping the flagged and unflagged total of every class."""
        if len(self) <= _MOST_FOR_CHARTS:
            return self
        most = max(100, _MOST_FOR_CHARTS // (2 * self.probabilities.shape[1]))
        strata = 2 * self.codes + (self.decided != default)
        weights = thinned_weights(strata, self.weights, most, self.seen)
        return replace(self, weights=weights).take(np.flatnonzero(weights))
