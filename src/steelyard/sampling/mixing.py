"""Builds the rows of a plan, in the container and the column types that came in."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from steelyard._support.frames import in_canonical_format, is_frame
from steelyard.errors import InputError
from steelyard.numerics.segments import between, mix_floats, mix_sparse_floats
from steelyard.numerics.threads import run_blocks

BLOCK_CELLS = 2**18


@dataclass(frozen=True, eq=False)
class Interpolation:
    """Pairs of rows, and how far each output row lies from the first toward the second."""

    source: np.ndarray
    partner: np.ndarray
    fraction: np.ndarray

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

        run_blocks(fill, len(self), max(1, BLOCK_CELLS // table.shape[1]))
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


def mix_rows(X: Any, plan: Interpolation, categorical: np.ndarray | None) -> Any:
    if sparse.issparse(X):
        return type(X)(plan._sparse(sparse.csr_array(X)))
    if isinstance(X, pd.DataFrame):
        # By position, because pandas allows any column names, and the same one twice.
        columns = [_mix_series(column, plan) for _, column in X.items()]
        return pd.concat(columns, axis=1).set_axis(X.columns, axis=1)
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        mixed = [_mix_column(column, plan) for column in frame.iter_columns()]
        return frame[plan.source].with_columns(mixed).to_native()
    if nw.dependencies.is_into_series(X):
        return _mix_series(X, plan)
    if isinstance(X, list | tuple):
        return _mix_array(np.array(X, dtype=object), plan, categorical).tolist()
    return _mix_array(np.asarray(X), plan, categorical)


def with_cells(rows: Any, X: Any, columns: np.ndarray, donors: Callable[[int], np.ndarray]) -> Any:
    """The built rows, with each of these columns taken from the rows `donors(column)` of X."""
    if isinstance(X, pd.DataFrame):
        for at in columns.tolist():
            rows.isetitem(at, X.iloc[donors(at), at].set_axis(rows.index))
        return rows
    if is_frame(X):
        given, built = (nw.from_native(frame, eager_only=True) for frame in (X, rows))
        taken = [given[given.columns[at]][donors(at)] for at in columns.tolist()]
        return built.with_columns(taken).to_native()
    if sparse.issparse(X):
        given, others = sparse.csc_array(X), np.setdiff1d(np.arange(X.shape[1]), columns)
        parts = [rows[:, others], *(given[:, [at]].tocsr()[donors(at)] for at in columns)]
        return type(X)(sparse.hstack(parts, format="csc")[:, np.argsort([*others, *columns])])
    is_list = isinstance(rows, list)
    table, cells = (np.asarray(x, dtype=object if is_list else None) for x in (X, rows))
    for at in columns:
        cells[:, at] = table[donors(at), at]
    return cells.tolist() if is_list else cells


def add_noise(X: Any, noise_for: Callable[[np.ndarray], np.ndarray]) -> Any:
    """X with `noise_for(its float columns)` added. Without floats, it goes to the integers."""
    if sparse.issparse(X):
        return type(X)(add_noise(X.toarray(), noise_for))
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        floats = [x for x in frame.iter_columns() if x.dtype.is_float()]
        floats = floats or [
            x.cast(nw.Float64) for x in frame.iter_columns() if x.dtype.is_integer()
        ]
        if floats:
            noise = noise_for(np.column_stack([column.to_numpy() for column in floats]))
            noisy = [
                (column + nw.new_series("", shift, backend=frame.implementation)).cast(column.dtype)
                for column, shift in zip(floats, noise.T, strict=True)
            ]
            return frame.with_columns(noisy).to_native()
    elif (numbers := np.asarray(X)).dtype.kind in "fiu":
        noisy = numbers + noise_for(numbers)
        return noisy.astype(numbers.dtype) if numbers.dtype.kind == "f" else noisy
    raise InputError("shrinkage adds noise to columns of numbers, and this table has none.")


def _mix_array(
    X: np.ndarray, plan: Interpolation, categorical: np.ndarray | None = None
) -> np.ndarray:
    table = X.reshape(len(X), -1)
    if X.dtype == object:
        rows = np.column_stack([_mix_objects(column, plan) for column in table.T])
    else:
        rows = plan._dense(table)
    if categorical is not None:
        rows[:, categorical] = table[np.ix_(plan.nearer, categorical)]
    return rows.reshape(len(plan), *X.shape[1:])


def _mix_objects(column: np.ndarray, plan: Interpolation) -> np.ndarray:
    """A column of Python objects is mixed if all that it holds are numbers."""
    mixed, known = column[plan.nearer], ~pd.isna(column)
    types = set(map(type, column[known]))
    if bool not in types and all(issubclass(kind, Real) for kind in types):
        numbers = np.array(np.where(known, column, 0).tolist())
        if numbers.dtype != object:  # Fractions, and integers beyond 64 bits, stay as they are.
            rows, numbers = plan._known(numbers, known)
            mixed[rows] = numbers
    return mixed


def _mix_series(series: Any, plan: Interpolation) -> Any:
    if not isinstance(series, pd.Series):
        return _mix_column(nw.from_native(series, series_only=True), plan).to_native()
    if isinstance(series.dtype, np.dtype | pd.SparseDtype):
        values = _mix_array(series.to_numpy(), plan)
    else:
        values = series.array.take(plan.nearer)
        if series.dtype.kind in "fiu":
            numbers = series.to_numpy(dtype=series.dtype.numpy_dtype, na_value=0)
            rows, mixed = plan._known(numbers, series.notna().to_numpy())
            values[rows] = mixed
    return pd.Series(values, series.index[plan.source], series.dtype, series.name, copy=False)


def _mix_column(column: nw.Series[Any], plan: Interpolation) -> nw.Series[Any]:
    values = column[plan.nearer]
    if not (column.dtype.is_float() or column.dtype.is_integer()):
        return values
    rows, mixed = plan._known(column.fill_null(0).to_numpy(), ~column.is_null().to_numpy())
    return values.scatter(rows.tolist(), mixed) if len(rows) else values
