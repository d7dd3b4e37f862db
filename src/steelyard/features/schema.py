"""What each column of a table is, and the table as one matrix of floats."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse

from steelyard._support.frames import column_names, is_frame, to_pandas
from steelyard.features.kinds import Column, Number, fit_column
from steelyard.numerics.arrays import Floats


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The columns of a table, in order. It learns nothing from labels."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, X: Any) -> "TableSchema":
        names = column_names(X)
        if _is_numeric_array(X):
            return cls(tuple(map(Number, names)))
        series = (values for _, values in to_pandas(X).items())
        return cls(tuple(map(fit_column, names, series)))

    @property
    def kinds(self) -> dict[str, str]:
        """Column name -> its kind, such as `number`, `category` or `date`."""
        return {column.name: column.kind for column in self.columns}

    @property
    def sources(self) -> NDArray[np.intp]:
        """For each feature of the matrix, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [len(x.parts) for x in self.columns])

    @property
    def level_counts(self) -> NDArray[np.intp]:
        """For each feature of the matrix, how many levels it has; 0 for a number."""
        return np.array([len(column.levels) for column in self.columns], np.intp)[self.sources]

    def encode(self, X: Any) -> Any:
        """A row-major matrix with a code for each category, and NaN for gaps and unseen levels.

        X has the schema's columns in order. An array of float32 or float64 is returned as it is.
        """
        if _is_numeric_array(X) and all(column.is_amount for column in self.columns):
            X = X.toarray() if sparse.issparse(X) else X
            return np.ascontiguousarray(X, X.dtype if X.dtype == np.float32 else np.float64)
        frame = to_pandas(X)
        if len(frame) <= 8 and (few := self._encode_few(frame)) is not None:
            return few
        matrix = np.empty((len(frame), len(self.sources)))
        start = 0
        for column, (_, values) in zip(self.columns, frame.items(), strict=True):
            matrix[:, start : start + len(column.parts)] = column.encode(values)
            start += len(column.parts)
        return matrix

    def _encode_few(self, frame: pd.DataFrame) -> Floats | None:
        """Cell by cell, which for a service's single row beats making a Series of each column."""
        rows = []
        for cells in frame.to_numpy(dtype=object).tolist():
            row: list[float] = []
            for column, cell in zip(self.columns, cells, strict=True):
                if (parts := column.encode_cell(cell)) is None:
                    return None
                row += parts
            rows.append(row)
        return np.array(rows, dtype=np.float64)


def _is_numeric_array(X: Any) -> bool:
    return not is_frame(X) and X.dtype.kind in "biuf"
