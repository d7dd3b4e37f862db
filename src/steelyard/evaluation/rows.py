"""Scored rows with their decisions and labels: what every evaluation takes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from steelyard.decisions.pricing import costs_of_truth
from steelyard.decisions.results import Scored
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.thinning import thinned_weights

_MOST_FOR_CHARTS = 40_000


@dataclass(frozen=True, eq=False, kw_only=True)
class LabelledRows(Scored):
    """Held-out rows for the fit's estimate, or new ones for an evaluation or a recalibration.

    Attributes
    ----------
    codes, decided : actual classes and decisions, as positions; -1 before they are decided.
    groups : equal for rows that are resampled together: one group, or copies.
    rows : their positions in the table.
    seen : how many rows these stand for, if they are a sample.
    gains, novel : as in `Decisions`.
    instants, local : as in `TimeColumn`.
    amounts : (rows, cost columns).
    values : (rows, columns that were asked about), as positions among their distinct values.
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

    @classmethod
    def of(cls, scored: Scored, **known: Any) -> Self:
        """Only `codes` must be known. Without `groups`, each row is resampled on its own."""
        size = len(scored)
        fields = {"groups": np.arange(size), "rows": np.arange(size), "decided": np.full(size, -1)}
        fields |= scored._by_row() | {"weights": scored.row_weights, "cells": scored.cells}
        fields |= {name: values for name, values in known.items() if values is not None}
        return cls(**fields, seen=size)

    def class_totals(self) -> Floats:
        return np.bincount(self.codes, self.weights, self.cells.shape[1]).astype(np.float64)

    def positives(self, negative: int) -> Floats:
        """Each row's weight if it is of any class but the negative one, else 0."""
        return np.asarray(self.weights * (self.codes != negative))

    def prices(self) -> Floats:
        """(rows, decisions): what each decision would cost, times the row's weight."""
        return costs_of_truth(self.cells, self.codes) * self.weights[:, None]

    def confusion(self) -> Floats:
        """Two (actual, decided) matrices: the rows' weights, and their costs."""
        shape = self.cells.shape[1:]
        places = np.ravel_multi_index((self.codes, self.decided), shape)
        values = self.weights, paid(self.prices(), self.decided)
        return np.array([np.bincount(places, x, np.prod(shape)).reshape(shape) for x in values])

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


def paid(prices: Floats, decided: Ints) -> Floats:
    return np.asarray(prices[np.arange(len(decided)), decided])
