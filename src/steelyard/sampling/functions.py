"""Samplers of your own, which return rows. The plan is worked out from what they return."""

from dataclasses import KW_ONLY
from typing import Any, ClassVar, Self

import narwhals as nw
import numpy as np
import pandas as pd
from scipy import sparse

from steelyard._support.frames import (
    as_table,
    is_frame,
    non_numeric_columns,
    row_count,
    take_rows,
    to_pandas,
)
from steelyard.errors import InputError
from steelyard.estimator.inputs import check_weights
from steelyard.estimator.parameters import parameters
from steelyard.sampling.base import Sampler, follow_rows, indexable
from steelyard.sampling.plan import Plan
from steelyard.sampling.strategy import BYPASS, check_sampling_strategy


@parameters
class BaseSampler(Sampler):
    """Base for a sampler written as for imbalanced-learn, with `_fit_resample(X, y)`.

    That gets an array or a sparse matrix, and a vector of labels. A frame of numbers is handed
    over as an array too, and any other frame as it is. If every row that comes back is one of the
    input's, there is a `plan_` and weights follow it; copies of a row are matched in turn.

    Parameters
    ----------
    sampling_strategy : str, float, dict, list or callable, default="auto"
        Read into `sampling_strategy_` as the class's `_sampling_type` says.

    Examples
    --------
    >>> class EverySecond(BaseSampler):
    ...     def _fit_resample(self, X, y):
    ...         return X[::2], y[::2]
    >>> EverySecond().fit([[5], [6], [7]], [0, 0, 1]).sample_indices_.tolist()
    [0, 2]
    """

    _sampling_type: ClassVar[str] = BYPASS

    sampling_strategy: Any = "auto"

    def _fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Resample, and keep only the plan."""
        self.fit_resample(X, y, sample_weight)
        return self

    def fit_resample(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, ...]:
        """The resampled `X` and `y` in the types that came in, and the weights if any did."""
        X, y = indexable(X), indexable(y)
        sample, kind = self._read(X, y, sample_weight), self._sampling_type
        self.sampling_strategy_ = check_sampling_strategy(
            self.sampling_strategy, sample.labels, kind
        )
        table = _numbers_if_all(sample.table)
        # It gets a copy, so that one which writes to its input spoils nothing.
        copy = take_rows(table, np.arange(len(sample.codes)))
        rows, new_labels = self._fit_resample(copy, sample.labels)
        new_codes = pd.Index(self.classes_).get_indexer(np.asarray(new_labels).ravel())
        if not np.isin(new_codes, sample.codes).all() or len(new_codes) != row_count(rows):
            raise InputError(f"{type(self).__name__} must give each row one of the labels of y.")

        sources = _matches(table, sample.codes, rows, new_codes)
        self.forget_plan()
        if sources is None:
            weights = follow_rows(sample.weights, self, len(new_codes))
            of_class = np.zeros(len(self.classes_), np.intp)
            of_class[sample.codes] = sample.given
            resampled = _like(rows, X), _renumbered(take_rows(y, of_class[new_codes]))
        else:
            plan = self.plan_ = Plan.of_rows(sample.given[sources])
            resampled, weights = (plan.take(X), plan.take(y)), sample.weights[sources]
        self._note_factors(sample, new_codes, weights)
        return resampled if sample_weight is None else (*resampled, weights)


@parameters
class FunctionSampler(BaseSampler):
    """Resample with a function of your own, as described under `BaseSampler`.

    Parameters
    ----------
    func : callable or None, default=None
        Takes X and y, and returns new ones. None returns them as they are.
    accept_sparse : bool, default=True
    kw_args : dict or None, default=None
        Further arguments for `func`.
    validate : bool, default=True
        False hands X and y over untouched, whatever they are, and makes no plan.

    Examples
    --------
    >>> small = FunctionSampler(func=lambda X, y: (X[X[:, 0] < 9], y[X[:, 0] < 9]))
    >>> small.fit_resample([[1], [99], [3]], [0, 0, 1])
    ([[1], [3]], [0, 1])
    """

    _: KW_ONLY
    func: Any = None
    accept_sparse: bool = True
    kw_args: dict[str, Any] | None = None
    validate: bool = True

    def _fit_resample(self, X: Any, y: Any) -> tuple[Any, Any]:
        return (X, y) if self.func is None else self.func(X, y, **self.kw_args or {})

    def fit_resample(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, ...]:
        """What `func` returns, and the weights if any came in."""
        if self.validate:
            if sparse.issparse(X) and not self.accept_sparse:
                raise TypeError("Sparse data was passed, but accept_sparse is False.")
            return super().fit_resample(X, y, sample_weight)
        self.forget_plan()
        self.sampling_strategy_ = self.sampling_strategy
        rows, labels = self._fit_resample(X, y)
        if sample_weight is None:
            return rows, labels
        weights = check_weights(sample_weight, row_count(y))
        return rows, labels, follow_rows(weights, self, row_count(labels))


def _numbers_if_all(table: Any) -> Any:
    if not is_frame(table) or non_numeric_columns(table):
        return table
    frame = to_pandas(table)
    numbers = frame.to_numpy()
    return frame.to_numpy(np.float64, na_value=np.nan) if numbers.dtype == object else numbers


def _row_keys(table: Any, codes: np.ndarray) -> np.ndarray:
    if sparse.issparse(table):
        rows = sparse.lil_array(table)
        table = pd.DataFrame({"cells": list(map(str, zip(rows.rows, rows.data, strict=True)))})
    keys = pd.util.hash_pandas_object(to_pandas(table), index=False).to_numpy()
    return keys + codes.astype(np.uint64)


def _matches(table: Any, codes: np.ndarray, rows: Any, new_codes: np.ndarray) -> np.ndarray | None:
    """The input row that each output row is, label and all; None if one of them is new."""
    if not len(new_codes):
        return new_codes
    old, new = _row_keys(table, codes), _row_keys(as_table(rows), new_codes)
    order = np.argsort(old, kind="stable")
    first, last = (np.searchsorted(old[order], new, side) for side in ("left", "right"))
    if (first == last).any():
        return None
    if isinstance(table, pd.DataFrame) and isinstance(rows, pd.DataFrame) and table.index.is_unique:
        by_index = table.index.get_indexer(rows.index)
        if (by_index >= 0).all() and (old[by_index] == new).all():
            return by_index
    turn = pd.Series(new).groupby(new).cumcount().to_numpy()
    return order[first + turn % (last - first)]


def _like(rows: Any, X: Any) -> Any:
    """New rows in the container that came in, where they still have its columns."""
    if isinstance(rows, np.ndarray) and isinstance(X, list):
        return rows.tolist()
    if isinstance(rows, np.ndarray) and is_frame(X) and rows.shape[1:] == X.shape[1:]:
        frame = pd.DataFrame(rows, columns=to_pandas(X).columns)
        if isinstance(X, pd.DataFrame):
            return frame
        return nw.from_dict(frame.to_dict("list"), backend=nw.get_native_namespace(X)).to_native()
    return _renumbered(rows)


def _renumbered(values: Any) -> Any:
    return values.reset_index(drop=True) if isinstance(values, pd.Series | pd.DataFrame) else values
