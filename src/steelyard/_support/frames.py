"""Rows and columns of whatever holds the table: a frame, an array or a sparse matrix."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_dataframe, is_polars_lazyframe
from numpy.typing import NDArray
from pandas.api.types import is_list_like
from scipy import sparse

from steelyard._support.names import locate
from steelyard.errors import InputError, did_you_mean, listed


def is_frame(X: object) -> bool:
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return False
    return isinstance(X, pd.DataFrame) or is_into_dataframe(X)


def is_numeric_matrix(X: Any) -> bool:
    """Whether `check_array`, which takes longer than scoring a row, would have nothing to do."""
    is_plain = type(X) is np.ndarray or (sparse.issparse(X) and X.format == "csr")
    return is_plain and X.ndim == 2 and 0 not in X.shape and X.dtype.kind in "biuf"


def as_table(X: Any) -> Any:
    """A frame as it is, a sparse matrix as CSR, anything else as a two-dimensional array.

    A dict is one row (or columns, if it holds only lists), and a list of dicts is rows.
    """
    if is_numeric_matrix(X):
        return X
    if records := as_records(X):
        X = _of_rows([dict(flat_items(record)) for record in records])
    elif isinstance(X, Mapping) and not sparse.issparse(X):
        X = pd.DataFrame(X)
    if is_frame(X):
        if 0 in X.shape:
            raise InputError(f"The table is empty: {X.shape[0]} rows, {X.shape[1]} columns.")
        return X
    if is_polars_lazyframe(X):
        raise InputError("The table is a lazy frame. Call its collect() first.")
    if isinstance(X, list | tuple) and np.asarray(X[:100]).dtype.kind == "U":
        X = np.asarray(X, dtype=object)  # NumPy would turn the numbers beside text into text.
    from sklearn.utils import check_array  # Slow to import, and a frame does without it.

    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)


def as_records(X: Any) -> Sequence[Mapping[Any, Any]] | None:
    """The rows, if X is one or more dicts that are rows."""
    if isinstance(X, Mapping) and not sparse.issparse(X):
        return None if X and all(map(_is_column, X.values())) else [X]
    if isinstance(X, list | tuple) and X and all(isinstance(row, Mapping) for row in X):
        return X
    return None


def _is_column(values: Any) -> bool:
    """pandas writes a column as a dict by row number; a dict by name is a nested record."""
    is_record = isinstance(values, Mapping) and all(isinstance(key, str) for key in values)
    return is_list_like(values) and not is_record


def flat_items(record: Mapping[Any, Any], prefix: str = "") -> Iterator[tuple[Any, Any]]:
    """Each value under its column's name: `{"pay": {"amount": 5}}` has `pay.amount`."""
    for key, value in record.items():
        name = f"{prefix}{key}" if prefix else key
        if isinstance(value, dict):
            yield from flat_items(value, f"{name}.")
        else:
            yield name, value


def _of_rows(rows: Sequence[Mapping[Any, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(rows)
    return _exact(frame, lambda name: [row.get(name) for row in rows]) if len(rows) > 1 else frame


def _exact(frame: pd.DataFrame, cells_of: Callable[[Any], list[Any]]) -> pd.DataFrame:
    """Beside a missing value pandas makes floats of integers, which spoils a long identifier."""
    floats = frame.select_dtypes(np.float64)
    for name in floats.columns[(np.abs(floats.to_numpy()) >= 2**53).any(axis=0)]:
        if any(isinstance(cell, int) for cell in cells_of(name)):
            frame[name] = pd.Series(cells_of(name), dtype=object)
    return frame


def to_pandas(X: Any) -> pd.DataFrame:
    if isinstance(X, pd.DataFrame):
        return X
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        converted = frame.to_pandas()
        integers = (name for name, kind in frame.schema.items() if kind in (nw.Int64, nw.UInt64))
        if any(frame[name].null_count() for name in integers):
            return _exact(converted, lambda name: frame[name].to_list())
        return converted
    return pd.DataFrame(X.toarray() if sparse.issparse(X) else X, columns=column_names(X))


def row_count(X: Any) -> int:
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def _frame_columns(X: Any) -> list[Any]:
    return X.columns.tolist() if isinstance(X, pd.DataFrame) else nw.from_native(X).columns


def has_names(X: Any) -> bool:
    """Whether columns are known by name; pandas' default 0, 1, 2 are positions."""
    return is_frame(X) and any(
        not isinstance(name, int) or name != at for at, name in enumerate(_frame_columns(X))
    )


def column_names(X: Any) -> list[str]:
    """A frame's column names, or `x0`, `x1`, ... for an array."""
    if is_frame(X):
        return [str(name) for name in _frame_columns(X)]
    return [f"x{position}" for position in range(X.shape[1])]


def refuse_name(role: str, values: Any) -> None:
    """Refuse a column's name where its values are due."""
    if isinstance(values, str):
        raise InputError(f"{role} takes a value for each row, not a name: pass table[{values!r}].")


def check_length(role: str, values: Any, n_rows: int) -> None:
    refuse_name(role, values)
    if len(values) != n_rows:
        raise InputError(f"{role} has {len(values):,} values for {n_rows:,} rows.")


def find_columns(wanted: Sequence[str], names: Sequence[str], why: str) -> list[int]:
    """The positions of the wanted columns. `why` finishes the sentence 'no column X, ...'."""
    positions = locate(wanted, names)
    missing = [name for name, position in zip(wanted, positions, strict=True) if position is None]
    if missing:
        hint = did_you_mean(missing[0], set(names).difference(wanted))
        raise InputError(
            f"The table has no column {listed(missing)}, {why}.{hint}",
            code="missing_column",
            column=missing[0],
        )
    return [position for position in positions if position is not None]


def non_numeric_columns(frame: Any) -> list[Any]:
    kinds = to_pandas(frame).infer_objects().dtypes
    return [name for name, kind in kinds.items() if kind.kind not in "biuf"]


def in_canonical_format(X: sparse.csr_array) -> sparse.csr_array:
    """With sorted columns and no cell stored twice. X itself is left as it is."""
    if not X.has_canonical_format:
        X = X.copy()
        X.sum_duplicates()
    return X


def take_rows(X: Any, rows: NDArray[np.integer]) -> Any:
    """The rows at these positions, in the same kind of container."""
    if isinstance(X, pd.DataFrame | pd.Series):
        return X.take(rows)
    if isinstance(X, np.ndarray) or sparse.issparse(X):
        return X[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return nw.from_native(X, eager_only=True, allow_series=True)[rows].to_native()


def select_columns(X: Any, positions: Sequence[int] | NDArray[np.integer]) -> Any:
    """The columns at these positions, in the same kind of container."""
    positions = np.asarray(positions, dtype=np.intp)
    if len(positions) == X.shape[1] and (positions == np.arange(len(positions))).all():
        return X
    if isinstance(X, pd.DataFrame):
        return X.take(positions, axis=1)
    if is_frame(X):
        return nw.from_native(X, eager_only=True)[:, positions.tolist()].to_native()
    return X[:, positions]


def column_at(X: Any, position: int) -> pd.Series:
    if isinstance(X, pd.DataFrame):
        return X.iloc[:, position]
    return to_pandas(select_columns(X, [position])).iloc[:, 0]
