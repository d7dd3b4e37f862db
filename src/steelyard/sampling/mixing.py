"""Builds the rows of a plan, in the container and the column types that came in."""

from collections.abc import Callable
from dataclasses import dataclass
from numbers import Real
from typing import Any, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from steelyard._support.frames import is_frame
from steelyard.errors import InputError
from steelyard.numerics.threads import run_blocks

BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Mixture:
    """Pairs of rows, and how far each output row lies from the first toward the second."""

    source: np.ndarray
    partner: np.ndarray
    fraction: np.ndarray

    def __len__(self) -> int:
        return len(self.source)

    def __getitem__(self, rows: Any) -> Self:
        return type(self)(self.source[rows], self.partner[rows], self.fraction[rows])

    @property
    def synthetic(self) -> np.ndarray:
        """Whether each output row is a mixture of two rows."""
        return self.source != self.partner

    @property
    def nearer(self) -> np.ndarray:
        """The parent that gives each row whatever cannot be mixed: categories, dates and gaps."""
        return np.where(self.fraction > 0.5, self.partner, self.source)


def mix_rows(X: Any, plan: Mixture, categorical: np.ndarray | None) -> Any:
    if sparse.issparse(X):
        return _mix_sparse(X, plan)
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


def add_noise(X: Any, noise_for: Callable[[np.ndarray], np.ndarray]) -> Any:
    """X with `noise_for(its float columns)` added to them."""
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        if floats := [column for column in frame.iter_columns() if column.dtype.is_float()]:
            noise = noise_for(np.column_stack([column.to_numpy() for column in floats]))
            noisy = [
                (column + nw.new_series("", shift, backend=frame.implementation)).cast(column.dtype)
                for column, shift in zip(floats, noise.T, strict=True)
            ]
            return frame.with_columns(noisy).to_native()
    elif (numbers := np.asarray(X)).dtype.kind == "f":
        return (numbers + noise_for(numbers)).astype(numbers.dtype)
    raise InputError("shrinkage adds noise to dense columns of floats, and this table has none.")


def _between(start: np.ndarray, end: np.ndarray, fraction: np.ndarray) -> np.ndarray:
    """Values part of the way from `start` to `end`, in their type; else those of the nearer."""
    if start.dtype.kind == "f":
        with np.errstate(invalid="ignore", over="ignore"):
            mixed = (start + fraction * (end - start)).astype(start.dtype, copy=False)
        gaps = ~np.isfinite(mixed)
        if gaps.any():
            mixed[gaps] = np.where(fraction > 0.5, end, start)[gaps]
        return mixed
    near, far = np.where(fraction > 0.5, end, start), np.where(fraction > 0.5, start, end)
    if start.dtype.kind not in "iu":
        return near
    # Unsigned 64-bit steps are exact across any integer type's whole range. A step from the
    # nearer parent that rounds a half down cannot split a set of 0/1 indicator columns.
    rising, origin, goal = far > near, near.astype(np.uint64), far.astype(np.uint64)
    span = np.where(rising, goal - origin, origin - goal)
    step = np.ceil(np.minimum(fraction, 1 - fraction) * span - 0.5).astype(np.uint64)
    return np.where(rising, origin + step, origin - step).astype(start.dtype)


def _mix_array(X: np.ndarray, plan: Mixture, categorical: np.ndarray | None = None) -> np.ndarray:
    table = X.reshape(len(X), -1)
    rows = np.empty((len(plan), table.shape[1]), dtype=X.dtype)

    def fill(start: int, stop: int) -> None:
        part = plan[start:stop]
        block = table[part.source]
        if part.synthetic.any():
            block = _between(block, table[part.partner], part.fraction[:, None])
        rows[start:stop] = block

    if X.dtype == object:
        for column in range(table.shape[1]):
            rows[:, column] = _mix_objects(table[:, column], plan)
    else:
        run_blocks(fill, len(plan), max(1, BLOCK_CELLS // table.shape[1]))
    if categorical is not None:
        rows[:, categorical] = table[np.ix_(plan.nearer, categorical)]
    return rows.reshape(len(plan), *X.shape[1:])


def _mix_objects(column: np.ndarray, plan: Mixture) -> np.ndarray:
    """A column of Python objects is mixed if all that it holds are numbers."""
    mixed, known = column[plan.nearer], ~pd.isna(column)
    types = set(map(type, column[known]))
    if bool not in types and all(issubclass(kind, Real) for kind in types):
        rows, numbers = _mix_known(np.where(known, column, 0).tolist(), known, plan)
        mixed[rows] = numbers
    return mixed


def _mix_known(numbers: Any, known: np.ndarray, plan: Mixture) -> tuple[np.ndarray, np.ndarray]:
    """The new rows whose parents both have a value, and their mixtures."""
    rows = np.flatnonzero(plan.synthetic & known[plan.source] & known[plan.partner])
    return rows, _mix_array(np.asarray(numbers), plan[rows])


def _mix_series(series: Any, plan: Mixture) -> Any:
    if not isinstance(series, pd.Series):
        return _mix_column(nw.from_native(series, series_only=True), plan).to_native()
    if isinstance(series.dtype, np.dtype | pd.SparseDtype):
        values = _mix_array(series.to_numpy(), plan)
    else:
        values = series.array.take(plan.nearer)
        if series.dtype.kind in "fiu":
            numbers = series.to_numpy(dtype=series.dtype.numpy_dtype, na_value=0)
            rows, mixed = _mix_known(numbers, series.notna().to_numpy(), plan)
            values[rows] = mixed
    return pd.Series(values, series.index[plan.source], series.dtype, series.name, copy=False)


def _mix_column(column: nw.Series[Any], plan: Mixture) -> nw.Series[Any]:
    values = column[plan.nearer]
    if not (column.dtype.is_float() or column.dtype.is_integer()):
        return values
    rows, mixed = _mix_known(column.fill_null(0).to_numpy(), ~column.is_null().to_numpy(), plan)
    return values.scatter(rows.tolist(), mixed) if len(rows) else values


def _mix_sparse(X: Any, plan: Mixture) -> Any:
    table = sparse.csr_array(X)
    start, end = table[plan.source], table[plan.partner]
    cells = ((start != 0) + (end != 0)).nonzero()
    if not len(cells[0]):
        return type(X)(start)
    values = _between(start[cells], end[cells], plan.fraction[cells[0]])
    mixed = sparse.csr_array((values, cells), shape=start.shape)
    mixed.eliminate_zeros()
    return type(X)(mixed)
