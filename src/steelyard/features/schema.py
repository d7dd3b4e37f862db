"""What each column of a table is, and the table as one matrix of floats."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from steelyard._support.frames import column_names, is_frame, to_pandas
from steelyard.features.kinds import Column, Date, Number, fit_columns
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.privacy import FEWEST_ROWS
from steelyard.values.column_format import ColumnFormat
from steelyard.values.scalar_parsing import FEW_ROWS

_RARE_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The columns of a table, in order."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(
        cls, X: Any, codes: Ints | None = None, finds_text: bool = True, to_be_saved: bool = False
    ) -> "TableSchema":
        """The rows' classes, if given, only settle whether `a` and `A` are one level.

        A schema that is `to_be_saved` pools the rare levels.
        """
        names = column_names(X)
        if _is_numeric_array(X):
            return cls(tuple(map(Number, names)))
        series = [values for _, values in to_pandas(X).items()]
        columns = fit_columns(names, series, codes, finds_text)
        # In a textbook's table of a dozen rows, every level is rare.
        fewest = min(FEWEST_ROWS, math.ceil(_RARE_SHARE * len(X))) if to_be_saved else 1
        return cls(tuple(column.without_rare_levels(fewest) for column in columns))

    def with_formats(self, formats: Mapping[str, ColumnFormat]) -> "TableSchema":
        return TableSchema(tuple(x.with_formats(formats) for x in self.columns))

    @property
    def kinds(self) -> dict[str, str]:
        """Column name -> its kind, such as `number`, `category`, `date` or `time`."""
        return {x.name: x.reading for x in self.columns}

    @cached_property
    def sources(self) -> Ints:
        """For each feature of the matrix, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(x.parts) for x in self.columns])

    @property
    def feature_names(self) -> list[str]:
        return [f"{x.name} ({part})" if part else x.name for x in self.columns for part in x.parts]

    @property
    def level_counts(self) -> Ints:
        """For each feature of the matrix, how many levels it has; 0 for a number."""
        return np.array([len(column.levels) for column in self.columns], np.intp)[self.sources]

    def encode(self, X: Any) -> Any:
        """A row-major matrix with a code for each category, and NaN for what is missing.

        X has the schema's columns in order. An array of float32 or float64 is returned as it is.
        """
        if _is_numeric_array(X) and self.takes_numbers_as_they_are:
            X = X.toarray() if sparse.issparse(X) else X
            return np.ascontiguousarray(X, X.dtype if X.dtype == np.float32 else np.float64)
        frame = to_pandas(X)
        matrix = self._encode_few(frame) if 0 < len(frame) <= FEW_ROWS else self._encode_many(frame)
        for at, (reference, features) in self.date_distances.items():
            matrix[:, features] -= reference.encode(frame.iloc[:, at])
        return matrix

    @cached_property
    def date_distances(self) -> dict[int, tuple[Date, list[int]]]:
        """By position, each date that others are measured from, as days; and those features."""
        dates = {x.name: (at, x) for at, x in enumerate(self.columns) if isinstance(x, Date)}
        found: dict[int, tuple[Date, list[int]]] = {}
        for own, column in dates.values():
            for part, name in column.distances.items():
                at, reference = dates[name]
                _, features = found.setdefault(at, (replace(reference, parts=("day",)), []))
                features.append(int(self.sources.searchsorted(own)) + part)
        return found

    def _encode_many(self, frame: pd.DataFrame) -> Floats:
        # Filled by column and turned once, which is quicker than a strided pass for each column.
        matrix = np.empty((len(frame), len(self.sources)), order="F")
        start = 0
        for column, (_, values) in zip(self.columns, frame.items(), strict=True):
            matrix[:, start : start + len(column.parts)] = column.encode(values)
            start += len(column.parts)
        return np.ascontiguousarray(matrix)

    @cached_property
    def takes_numbers_as_they_are(self) -> bool:
        return all(column.is_amount and not column.format.missing for column in self.columns)

    def _encode_few(self, frame: pd.DataFrame) -> Floats:
        """Cell by cell, which for a service's single row beats making a Series of each column."""
        rows: list[list[float]] = [[] for _ in range(len(frame))]
        table = frame.to_numpy(dtype=object)
        if self.takes_numbers_as_they_are and set(map(type, table.flat)) == {float}:
            return table.astype(np.float64, order="C")
        for column, cells in zip(self.columns, table.T.tolist(), strict=True):
            encoded = list(map(column.encode_cell, cells))
            if None in encoded:
                encoded = column.encode(pd.Series(cells, dtype=object)).tolist()
            for row, parts in zip(rows, encoded, strict=True):
                row += parts or ()
        return np.array(rows, dtype=np.float64)


def _is_numeric_array(X: Any) -> bool:
    return not is_frame(X) and X.dtype.kind in "biuf"
