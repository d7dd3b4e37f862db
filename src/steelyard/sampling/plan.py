"""A sampler's plan: where each output row comes from, and how a table of any type follows it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from steelyard._support.frames import in_canonical_format, is_frame, take_rows
from steelyard.numerics.segments import between, mix_floats, mix_sparse_floats
from steelyard.numerics.threads import run_blocks

_BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Plan:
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

    source: np.ndarray
    partner: np.ndarray
    fraction: np.ndarray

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

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Any) -> Self:
        source, partner, fraction = self.source[rows], self.partner[rows], self.fraction[rows]
        return replace(self, source=source, partner=partner, fraction=fraction)

    @cached_property
    def synthetic(self) -> np.ndarray:
        """Whether each output row is a mixture of rows."""
        return self.source != self.partner

    @cached_property
    def nearer(self) -> np.ndarray:
        """The parent that gives what cannot be mixed: a category, a date or a missing value."""
        return np.where(self.fraction > 0.5, self.partner, self.source)

    def renumbered(self, rows: np.ndarray) -> Self:
        """The same plan for a table in which the input's rows are at these positions."""
        return replace(self, source=rows[self.source], partner=rows[self.partner])

    def of_column(self, position: int) -> "Plan":
        """The plan that builds one column of the table."""
        return self

    def take(self, values: Any) -> Any:
        """Each output row's label, weight or group: that of its source."""
        rows = take_rows(values, self.source)
        # A repeated pandas index would multiply the rows in a join, so it is renumbered from 0.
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
        if sparse.issparse(X):
            return type(X)(self._sparse(sparse.csr_array(X)))
        if is_frame(X):
            return _mix_frame(X, self)
        if isinstance(X, pd.Series):
            return _mix_series(X, self)
        if nw.dependencies.is_into_series(X):
            return _mix_column(nw.from_native(X, series_only=True), self).to_native()
        if isinstance(X, list | tuple):
            return _mix_array(np.array(X, dtype=object), self, categorical).tolist()
        return _mix_array(np.asarray(X), self, categorical)

    def to_frame(self) -> pd.DataFrame:
        """The plan as a pandas frame."""
        return pd.DataFrame(
            {"source": self.source, "partner": self.partner, "fraction": self.fraction}
        )

    def _dense(self, table: np.ndarray) -> np.ndarray:
        """The output rows of a two-dimensional array of one plain type."""
        rows = np.empty((len(self), table.shape[1]), dtype=table.dtype)
        table = np.ascontiguousarray(table)

        def fill(start: int, stop: int) -> None:
            part, block = self[start:stop], rows[start:stop]
            if table.dtype in (np.float32, np.float64):
                mix_floats(table, part.source, part.partner, part.fraction, block)
            elif part.synthetic.any():
                block[:] = between(table[part.source], table[part.partner], part.fraction[:, None])
            else:
                block[:] = table[part.source]

        run_blocks(fill, len(self), max(1, _BLOCK_CELLS // table.shape[1]))
        return rows

    def _known(self, numbers: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of one column: the new rows whose parents both have a value, and their mixtures."""
        rows = np.flatnonzero(self.synthetic & known[self.source] & known[self.partner])
        return rows, self[rows]._dense(numbers[:, None])[:, 0]

    def _sparse(self, table: Any) -> Any:
        if table.dtype in (np.float32, np.float64):
            return self._sparse_floats(in_canonical_format(table))
        start, end = table[self.source], table[self.partner]
        cells = ((start != 0) + (end != 0)).nonzero()
        if not len(cells[0]):
            return start
        values = between(start[cells], end[cells], self.fraction[cells[0]])
        mixed = sparse.csr_array((values, cells), shape=start.shape)
        mixed.eliminate_zeros()
        return mixed

    def _sparse_floats(self, table: sparse.csr_array) -> sparse.csr_array:
        sizes = np.diff(table.indptr)
        most = int(sizes[self.source].sum() + sizes[self.partner[self.synthetic]].sum())
        positions = sparse.get_index_dtype(table.indices, maxval=most)
        starts, columns = np.empty(len(self) + 1, positions), np.empty(most, positions)
        values, pairs = np.empty(most, table.dtype), (self.source, self.partner, self.fraction)
        mix_sparse_floats(table.indptr, table.indices, table.data, *pairs, starts, columns, values)
        stored = values[: starts[-1]], columns[: starts[-1]], starts
        return sparse.csr_array(stored, (len(self), table.shape[1]))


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
        winners = np.append(self.donors[:, np.searchsorted(self.columns, position)], 0)
        return Plan.of_rows(np.where(self.votes < 0, self.source, winners[self.votes]))

    def apply(self, X: Any, categorical: np.ndarray | None = None) -> Any:
        if isinstance(X, list | tuple):
            return self.apply(np.array(X, dtype=object), categorical).tolist()
        if is_frame(X) or np.ndim(X) == 1:  # A frame's columns are built by `of_column`.
            return super().apply(X)
        others = np.setdiff1d(np.arange(X.shape[1]), self.columns)
        rows = super().apply(X, categorical) if len(others) else self.take(X)
        if sparse.issparse(X):
            given = sparse.csc_array(X)
            voted = [self.of_column(at).take(given[:, [at]].tocsr()) for at in self.columns]
            stacked = sparse.hstack([rows[:, others], *voted], format="csc")
            return type(X)(stacked[:, np.argsort([*others, *self.columns])])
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
        old, shape = self.members, (len(self), rows.max() + 1)
        moved = sparse.csr_array((old.data, rows[old.indices], old.indptr), shape)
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


def _mix_frame(X: Any, plan: Plan) -> Any:
    if isinstance(X, pd.DataFrame):
        # By position, because pandas allows any column names, and the same one twice.
        columns = [_mix_series(x, plan.of_column(at)) for at, (_, x) in enumerate(X.items())]
        return pd.concat(columns, axis=1).set_axis(X.columns, axis=1)
    frame = nw.from_native(X, eager_only=True)
    mixed = [_mix_column(x, plan.of_column(at)) for at, x in enumerate(frame.iter_columns())]
    return frame[plan.source].with_columns(mixed).to_native()


def _mix_array(X: np.ndarray, plan: Plan, categorical: np.ndarray | None = None) -> np.ndarray:
    table = X.reshape(len(X), -1)
    if X.dtype == object and plan.synthetic.any():
        rows = np.column_stack([_mix_objects(column, plan) for column in table.T])
    else:
        rows = plan._dense(table)
    if categorical is not None:
        rows[:, categorical] = table[np.ix_(plan.nearer, categorical)]
    return rows.reshape(len(plan), *X.shape[1:])


def _mix_objects(column: np.ndarray, plan: Plan) -> np.ndarray:
    """A column of Python objects is mixed if all that it holds are numbers."""
    mixed, known = column[plan.nearer], ~pd.isna(column)
    types = set(map(type, column[known]))
    if bool not in types and all(issubclass(kind, Real) for kind in types):
        numbers = np.array(np.where(known, column, 0).tolist())
        if numbers.dtype != object:  # Fractions, and integers beyond 64 bits, stay as they are.
            rows, numbers = plan._known(numbers, known)
            mixed[rows] = numbers
    return mixed


def _mix_series(series: pd.Series, plan: Plan) -> pd.Series:
    if isinstance(series.dtype, np.dtype | pd.SparseDtype):
        values = _mix_array(series.to_numpy(), plan)
    else:
        values = series.array.take(plan.nearer)
        if series.dtype.kind in "fiu":
            numbers = series.to_numpy(dtype=series.dtype.numpy_dtype, na_value=0)
            rows, mixed = plan._known(numbers, series.notna().to_numpy())
            values[rows] = mixed
    return pd.Series(values, dtype=series.dtype, name=series.name, copy=False)


def _mix_column(column: nw.Series[Any], plan: Plan) -> nw.Series[Any]:
    if not plan.synthetic.any():  # A column that is voted on.
        return column[plan.source]
    values = column[plan.nearer]
    if not (column.dtype.is_float() or column.dtype.is_integer()):
        return values
    rows, mixed = plan._known(column.fill_null(0).to_numpy(), ~column.is_null().to_numpy())
    return values.scatter(rows.tolist(), mixed) if len(rows) else values
