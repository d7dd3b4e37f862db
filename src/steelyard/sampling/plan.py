"""What a sampler decides: where each output row comes from."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy import sparse

from steelyard._support.frames import take_rows
from steelyard.sampling.mixing import Interpolation, mix_rows, with_cells


class Plan(Interpolation):
    """Output row i is `X[source[i]] + fraction[i] * (X[partner[i]] - X[source[i]])`.

    Attributes
    ----------
    source : ndarray of int
        The position of the input row that gives the label, weight and group.
    partner : ndarray of int
        The position of the row that it is mixed with. A real row is its own partner.
    fraction : ndarray of float
        How far the row lies from its source toward its partner, in [0, 1). 0 for a real row, and
        below 0 where `SVMSMOTE` steps away from the partner.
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

    def renumbered(self, rows: np.ndarray) -> Self:
        """The same plan for a table in which the input's rows are at these positions."""
        return replace(self, source=rows[self.source], partner=rows[self.partner])

    def of_column(self, position: int) -> "Plan":
        """The plan that builds one column of the table."""
        return self

    def take(self, values: Any) -> Any:
        """Each output row's label, weight or group: that of its source."""
        return self._uniquely_indexed(take_rows(values, self.source))

    def _uniquely_indexed(self, rows: Any) -> Any:
        """A repeated pandas index would multiply the rows in a join, so it is renumbered from 0."""
        if isinstance(rows, pd.DataFrame | pd.Series) and self._adds_rows:
            rows.index = pd.RangeIndex(len(rows))
        return rows

    @cached_property
    def _adds_rows(self) -> bool:
        return bool(self.synthetic.any() or np.bincount(self.source).max(initial=0) > 1)

    def apply(self, X: Any, categorical: np.ndarray | None = None) -> Any:
        """The output rows of a frame, series, array or sparse matrix, in the same types.

        Numbers are mixed, and rounded in an integer column. `categorical` marks the columns of a
        dense array that hold category codes, which are not mixed.
        """
        if not self.synthetic.any():
            return self.take(X)
        return self._uniquely_indexed(mix_rows(X, self, categorical))

    def to_frame(self) -> pd.DataFrame:
        """The plan as a pandas frame."""
        return pd.DataFrame(
            {"source": self.source, "partner": self.partner, "fraction": self.fraction}
        )


@dataclass(frozen=True, eq=False)
class VotedPlan(Plan):
    """A plan whose new rows get some columns by a vote of neighbours.

    Attributes
    ----------
    columns : ndarray of int
        The positions of those columns, ascending.
    donors : ndarray of shape (votes, columns)
        For each vote and column, an input row that has the winning value.
    votes : ndarray of int
        The vote that each output row follows; -1 for a real row.
    """

    columns: np.ndarray
    donors: np.ndarray
    votes: np.ndarray

    def __getitem__(self, rows: Any) -> Self:
        return replace(super().__getitem__(rows), votes=self.votes[rows])

    def renumbered(self, rows: np.ndarray) -> Self:
        return replace(super().renumbered(rows), donors=rows[self.donors])

    def of_column(self, position: int) -> Plan:
        if position not in self.columns:
            return Plan(self.source, self.partner, self.fraction)
        return Plan.of_rows(self._donors_of(position))

    def _donors_of(self, position: int) -> np.ndarray:
        winners = np.append(self.donors[:, np.searchsorted(self.columns, position)], 0)
        return np.where(self.votes < 0, self.source, winners[self.votes])

    def apply(self, X: Any, categorical: np.ndarray | None = None) -> Any:
        shape = X.shape if hasattr(X, "shape") else np.shape(X[:1])
        if len(shape) == 1:
            return super().apply(X)
        rows = self.take(X) if shape[1] == len(self.columns) else super().apply(X, categorical)
        if not isinstance(rows, np.ndarray):
            return with_cells(rows, X, self.columns, self._donors_of)
        new = np.flatnonzero(self.votes >= 0)
        rows[np.ix_(new, self.columns)] = X[self.donors, self.columns][self.votes[new]]
        return rows


@dataclass(frozen=True, eq=False)
class CentroidPlan(Plan):
    """A plan whose new rows have the means of several rows' known numbers.

    The source and the partner are the two of those rows that are nearest to the centre.

    Attributes
    ----------
    members : sparse matrix of shape (output rows, input rows)
        1 where an input row is part of a mean. A real row has none.
    """

    members: Any

    def __getitem__(self, rows: Any) -> Self:
        return replace(super().__getitem__(rows), members=self.members[rows])

    def renumbered(self, rows: np.ndarray) -> Self:
        old = self.members
        moved = sparse.csr_array(
            (old.data, rows[old.indices], old.indptr), (len(self), rows.max() + 1)
        )
        return replace(super().renumbered(rows), members=moved)

    def _means(self, table: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The means in the table's type, and whether each is of any value."""
        table, known = table[: self.members.shape[1]], known[: self.members.shape[1]]
        counts = self.members @ known.astype(np.float64)
        if table.dtype.kind == "f":
            means = self.members @ np.where(known, table, 0).astype(np.float64, copy=False)
            return (means / np.maximum(counts, 1)).astype(table.dtype), counts > 0
        # Python's integers cannot overflow, and keep all the digits of a large one.
        sums, members = np.zeros(counts.shape, dtype=object), self.members.tocoo()
        np.add.at(sums, members.row, np.where(known, table, 0)[members.col].astype(object))
        whole = np.maximum(counts, 1).astype(np.int64).astype(object)
        return ((2 * sums + whole) // (2 * whole)).astype(table.dtype), counts > 0

    def _dense(self, table: np.ndarray) -> np.ndarray:
        if table.dtype.kind not in "iuf":
            return table[self.source]
        means, found = self._means(table, np.isfinite(table))
        return np.where(found, means, table[self.source])

    def _known(self, numbers: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, found = self._means(numbers, known & np.isfinite(numbers))
        return np.flatnonzero(found), means[found]

    def _sparse(self, table: Any) -> Any:
        if table.dtype.kind not in "iuf":
            return table[self.source]
        shares = sparse.diags_array(1 / np.maximum(self.members.sum(axis=1), 1)) @ self.members
        real = sparse.diags_array(1.0 * ~self.synthetic) @ table[self.source]
        rows = shares @ table[: shares.shape[1]] + real
        return (rows if table.dtype.kind == "f" else rows.rint()).astype(table.dtype)
