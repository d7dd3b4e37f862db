"""Labelled rows with what every decision would have cost, for questions that come afterwards."""

from dataclasses import dataclass

import numpy as np

from steelyard.numerics.arrays import Flags, Floats, Ints


@dataclass(frozen=True, eq=False)
class Judged:
    """One entry a row.

    Attributes
    ----------
    codes, decided : actual classes and decisions, as positions.
    sought : whether the class is any but the usual one.
    risk : the probability of that.
    flags : the cheapest decision other than the default.
    prices : (rows, decided) costs, times the row's weight.
    baseline : what the policy with no model pays, likewise.
    units : equal for rows that are resampled together.
    rows : their numbers in the table.
    """

    weights: Floats
    codes: Ints
    decided: Ints
    sought: Flags
    risk: Floats
    flags: Ints
    prices: Floats
    baseline: Floats
    units: Ints
    rows: Ints

    def __len__(self) -> int:
        return len(self.codes)

    def cost_of(self, decided: Ints) -> Floats:
        return np.asarray(self.prices[np.arange(len(decided)), decided])
