"""Checks on what an estimator is handed: the table, the labels and the weights."""

from collections import Counter
from collections.abc import Sequence
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import issparse
from sklearn.utils import check_array, column_or_1d

from steelyard._support.frames import (
    as_table,
    column_names,
    find_columns,
    has_names,
    is_frame,
    is_numeric_matrix,
    non_numeric_columns,
    refuse_name,
    select_columns,
    to_pandas,
)
from steelyard._support.state import require, require_array
from steelyard.errors import InputError, listed, warn
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.extremes import LARGEST_NUMBER, RULING_LEAP, column_ranges

_ENCODE = "Put steelyard.features.TableEncoder before this estimator, or drop the column."
_ADVICE = "Correct it, or put steelyard.features.TableEncoder before this estimator."


def as_labels(y: Any) -> np.ndarray:
    """Labels as a plain vector; a missing one is refused."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    refuse_name("y", y)
    # np.asarray, unlike scikit-learn, keeps pandas' nullable integers and booleans as they are.
    labels = np.asarray(y)
    if labels.ndim != 1 or labels.dtype.kind == "c":
        labels = column_or_1d(labels, warn=True)
    missing = np.flatnonzero(pd.isna(labels))
    if len(missing):
        raise InputError(
            f"Input y contains NaN: {len(missing):,} rows have no label, first row "
            f"{missing[0] + 1:,}. Leave those rows out."
        )
    return np.asarray(labels)


def check_target(y: Any, n_rows: int) -> tuple[np.ndarray, Ints]:
    """The sorted classes, and each row's position among them."""
    labels = as_labels(y)
    if len(labels) != n_rows:
        raise InputError(
            f"Found inconsistent numbers of samples: X has {n_rows:,} rows, y {len(labels):,}."
        )
    codes, classes = pd.factorize(labels)
    if classes.dtype == object and not all(isinstance(label, str) for label in classes):
        if not all(isinstance(label, int | float | np.number | np.bool_) for label in classes):
            raise InputError(
                f"Unknown label type: labels must be all text or all numbers: {listed(classes)}."
            )
        classes = np.array(classes.tolist())
    elif labels.dtype != object:
        classes = classes.astype(labels.dtype)
    if classes.dtype.kind == "f" and (np.isinf(classes) | (classes != classes.round())).any():
        raise InputError(
            "Unknown label type: continuous. The target holds fractions or infinity, which makes "
            "this regression; classification needs a label for each row."
        )
    if len(classes) < 2:
        raise InputError(f"The target has only one class, {listed(classes)}; two are needed.")
    order = np.argsort(classes)  # pandas' own sorting takes a tenth of a small fit.
    return classes[order], np.argsort(order)[codes]


def check_weights(sample_weight: Any, n_rows: int) -> Floats:
    """One finite, non-negative weight a row, in an array that the caller may change."""
    if sample_weight is None:
        return np.ones(n_rows)
    refuse_name("sample_weight", sample_weight)
    weights = np.asarray(sample_weight).astype(np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise InputError(f"sample_weight has shape {weights.shape}; expected ({n_rows},).")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise InputError("sample_weight must be finite and not negative.")
    if not weights.any():
        raise InputError("Every sample weight is zero; at least one must be above zero.")
    return weights


def _as_floats(X: Any, sparse: bool, keep_float32: bool) -> Any:
    if is_frame(X):
        X = to_pandas(X)
        kinds = set(X.dtypes)
        if all(isinstance(kind, np.dtype) and kind.kind in "biuf" for kind in kinds):
            X = X.to_numpy(np.float32 if kinds == {np.dtype(np.float32)} else np.float64)
        elif others := non_numeric_columns(X):
            raise InputError(f"Column {listed(others)} does not hold numbers. {_ENCODE}")
        else:
            X = X.infer_objects()
    dtype = np.float32 if keep_float32 and getattr(X, "dtype", None) == np.float32 else np.float64
    if is_numeric_matrix(X) and not issparse(X):
        return np.ascontiguousarray(X, dtype)
    if is_numeric_matrix(X) and sparse:
        return X.astype(np.float64, copy=False)
    formats = "csr" if sparse else False
    return check_array(
        X, formats, dtype=np.float64, order="C", ensure_all_finite=False, input_name="X"
    )


def as_numbers(
    X: Any, *, sparse: bool = False, allow_nan: bool = False, keep_float32: bool = False
) -> Any:
    """A row-major array of floats, or CSR if `sparse`. A column that will not do is named.

    Values stop at `LARGEST_NUMBER`, as infinity does where missing values are allowed. With
    `keep_float32`, a dense float32 table stays so, unless its squares would overflow.
    """
    numbers = _as_floats(X, sparse, keep_float32)
    values = numbers.data if issparse(numbers) else numbers.ravel()
    if float(np.vdot(values, values)) < LARGEST_NUMBER**2:
        return numbers
    if not (allow_nan or np.isfinite(values).all()):
        first = np.isfinite(values).argmin()
        if issparse(numbers):
            row, column = (axis[first] for axis in numbers.tocoo().coords)
        else:
            row, column = divmod(first, numbers.shape[1])
        raise InputError(
            f"Input X contains {'NaN' if np.isnan(values[first]) else 'infinity'} in column "
            f"{column_names(X)[column]!r}, row {row + 1:,}. {_ENCODE}"
        )
    numbers = numbers.astype(np.float64)
    values = numbers.data if issparse(numbers) else numbers
    values.clip(-LARGEST_NUMBER, LARGEST_NUMBER, out=values)
    return numbers


def linear_scores(X: Any, coef: Floats, intercept: Floats, *, sparse: bool = True) -> Floats:
    """`as_numbers(X) @ coef.T + intercept`. For sparse rows, `coef` is best column-major.

    Any cell that `as_numbers` would refuse or clip shows in the scores, so that a sound table is
    read once and not twice.
    """
    rows = _as_floats(X, sparse, keep_float32=True)
    with np.errstate(all="ignore"):
        products = rows @ coef.T.astype(rows.dtype, copy=False)
    if not float(np.vdot(products, products)) < LARGEST_NUMBER:
        products = as_numbers(X, sparse=sparse) @ coef.T
    scores = products.astype(np.float64, copy=False)
    scores += intercept
    return scores


def remember_columns(estimator: Any, X: Any) -> Any:
    """Set `n_features_in_` and `feature_names_in_`; return X as a table."""
    X = training_table(X)
    estimator.n_features_in_ = X.shape[1]
    vars(estimator).pop("feature_names_in_", None)
    if has_names(X):
        estimator.feature_names_in_ = np.array(column_names(X), dtype=object)
    return X


def training_table(X: Any) -> Any:
    """X as a table in which no two columns have one name."""
    X = as_table(X)
    if has_names(X):
        _refuse_repeats(column_names(X), column_names(X))
    return X


def _refuse_repeats(names: Sequence[str], used: Sequence[str]) -> None:
    counts = Counter(names)
    if repeated := [name for name in dict.fromkeys(used) if counts[name] > 1]:
        raise InputError(f"Column name {listed(repeated)} is repeated. Rename one of them.")


def require_columns(estimator: Any) -> None:
    """Check what an estimator knows of its columns, after loading a model file."""
    require(isinstance(estimator.n_features_in_, Integral), "n_features_in_ is a count")
    if hasattr(estimator, "feature_names_in_"):
        shape = (estimator.n_features_in_,)
        require_array(estimator.feature_names_in_, "feature_names_in_", kind="UO", shape=shape)
    if hasattr(estimator, "used_columns_"):
        require_array(estimator.used_columns_, "used_columns_", kind="i")
        exist = np.isin(estimator.used_columns_, np.arange(estimator.n_features_in_))
        require(exist.all(), "the used columns are among the training columns")


def align_columns(estimator: Any, X: Any, used: Sequence[int] | Ints | None = None) -> Any:
    """The training columns (those at the ascending positions `used`, or all) under their names.

    Columns are matched by name where both tables have names, and by position otherwise.
    """
    X = as_table(X)
    if used is not None and len(used) == estimator.n_features_in_:
        used = None
    known = getattr(estimator, "feature_names_in_", None)
    wanted = [] if known is None else (known if used is None else known[used]).tolist()
    if isinstance(X, pd.DataFrame) and X.columns.tolist() == wanted:
        return X
    if known is None or not has_names(X):
        if X.shape[1] != estimator.n_features_in_:
            raise InputError(
                f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
                f"{estimator.n_features_in_} features as input."
            )
        return X if used is None else select_columns(X, used)
    names = column_names(X)
    if names == wanted:
        return X
    _refuse_repeats(names, wanted)
    positions = find_columns(wanted, names, "which the model was trained on")
    X = select_columns(X, positions)
    if [names[position] for position in positions] != wanted:
        X = to_pandas(X).set_axis(wanted, axis=1)
    return X


def check_extremes(X: Any, table: Any, *, are_harmless: bool = False) -> None:
    """Refuse a cell too large to square, and warn of one that would rule the fit.

    X holds `table`'s numbers. Sparse entries are judged together, as a column may have only a few.
    """
    cells = X.data[:, None] if issparse(X) else X
    if not cells.size or (are_harmless and float(np.vdot(cells, cells)) < LARGEST_NUMBER**2):
        return
    whole, inliers = np.array(column_ranges(cells, RULING_LEAP), dtype=np.float64)

    def first(marked: np.ndarray) -> tuple[str, float]:
        end, column = np.argwhere(marked)[0]
        value = whole[end, column]
        column = X.indices[np.argmax(X.data == value)] if issparse(X) else column
        return column_names(table)[column], value

    if (huge := np.abs(whole) >= LARGEST_NUMBER).any():
        raise InputError(
            f"Column {first(huge)[0]!r} holds a value of {LARGEST_NUMBER:g} or more in size, too "
            f"large to square. {_ADVICE}"
        )
    if not are_harmless and (whole != inliers).any():
        name, value = first(whole != inliers)
        warn(
            f"Column {name!r} holds {value:g}, so far from its other values that it can rule the "
            f"fit. {_ADVICE}"
        )
