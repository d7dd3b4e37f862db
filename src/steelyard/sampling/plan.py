"""What a sampler decides: where each output row comes from."""

from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import pandas as pd

from steelyard._support.frames import take_rows
from steelyard.sampling.mixing import Mixture, mix_rows


class Plan(Mixture):
    """Output row i is `X[source[i]] + fraction[i] * (X[partner[i]] - X[source[i]])`.

    Attributes
    ----------
    source : ndarray of int
        The position of the input row that gives the label, weight, group and index.
    partner : ndarray of int
        The position of the row that it is mixed with. A real row is its own partner.
    fraction : ndarray of float
        How far the row lies from its source toward its partner, in [0, 1). 0 for a real row.
    """

    @classmethod
    def of_rows(cls, rows: Any) -> Self:
        """The plan that takes the rows at these positions as they are."""
        rows = np.asarray(rows, dtype=np.intp)
        return cls(rows, rows, np.zeros(len(rows)))

    @classmethod
    def join(cls, plans: Iterable["Plan"]) -> Self:
        """The rows of the plans, one after another."""
        fields = [(plan.source, plan.partner, plan.fraction) for plan in plans]
        return cls(*map(np.concatenate, zip(*fields, strict=True)))

    def take(self, values: Any) -> Any:
        """Each output row's label, weight or group: that of its source."""
        return take_rows(values, self.source)

    def apply(self, X: Any, categorical: np.ndarray | None = None) -> Any:
        """The output rows of a frame, series, array or sparse matrix, in the same types.

        Numbers are mixed, and rounded in an integer column. `categorical` marks the columns of a
        dense array that hold category codes, which are not mixed.
        """
        return mix_rows(X, self, categorical) if self.synthetic.any() else self.take(X)

    def to_frame(self) -> pd.DataFrame:
        """The plan as a pandas frame."""
        return pd.DataFrame(vars(self))
