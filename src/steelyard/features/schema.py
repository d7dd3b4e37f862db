"""What each column of a table is, and the table as one matrix of floats."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.api.types import infer_dtype
from scipy import sparse

from steelyard._support.frames import as_floats, column_names, is_frame, is_gap_marker, to_pandas
from steelyard._support.names import fold
from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.numerics.arrays import Floats

DATE_PARTS = ("day", "month", "day of month", "weekday", "hour")
MOST_LEVELS = 50_000
_SAME_ANSWER = {"true": "1", "false": "0", "1": "true", "0": "false"}
_NUMBER_TYPES = {"integer", "floating", "mixed-integer-float", "decimal", "empty"}
_ISO_DATE = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:\d\d.*)?"


@dataclass(frozen=True, eq=False)
class Column:
    """One input column. `levels` are a category's folded values, commonest first."""

    name: str
    kind: str
    levels: tuple[str, ...] = ()

    _not_saved = ("_codes",)

    @classmethod
    def fit(cls, name: str, values: pd.Series) -> "Column":
        kind = _kind(name, values)
        if kind != "category":
            return cls(name, kind)
        counts: dict[str, int] = {}
        for value, count in values.value_counts(sort=False).items():
            if count and (level := fold(value)):
                counts[level] = counts.get(level, 0) + count
        levels = sorted(counts, key=lambda level: (-counts[level], level))
        return cls(name, kind, tuple(levels[:MOST_LEVELS]))

    @property
    def width(self) -> int:
        return len(DATE_PARTS) if self.kind == "date" else 1

    @cached_property
    def _codes(self) -> dict[str, int]:
        codes = {level: code for code, level in enumerate(self.levels)}
        return {_SAME_ANSWER[x]: codes[x] for x in _SAME_ANSWER if x in codes} | codes

    def code_of(self, value: object) -> float:
        """A category's position among the levels; NaN if training never saw it."""
        return self._codes.get(fold(value), np.nan)

    def encode(self, values: pd.Series) -> Floats:
        """(rows, width) floats."""
        if self.kind == "number":
            return as_floats(values, self.name)[:, None]
        if self.kind == "date":
            return _date_parts(values, self.name)
        positions, distinct = pd.factorize(values)
        return np.array([*map(self.code_of, distinct.tolist()), np.nan])[positions, None]

    def _check_state(self) -> None:
        require(
            self.kind in ("number", "category", "date")
            and all(isinstance(text, str) for text in (self.name, *self.levels)),
            "a column has a name, a kind and levels",
        )


@dataclass(frozen=True, eq=False)
class TableSchema:
    """The columns of a table, in order. It learns nothing from labels."""

    columns: tuple[Column, ...]

    @classmethod
    def fit(cls, X: Any) -> "TableSchema":
        names = column_names(X)
        if _is_numeric_array(X):
            return cls(tuple(Column(name, "number") for name in names))
        series = (values for _, values in to_pandas(X).items())
        return cls(tuple(map(Column.fit, names, series)))

    @property
    def kinds(self) -> dict[str, str]:
        """Column name -> `number`, `category` or `date`."""
        return {column.name: column.kind for column in self.columns}

    @property
    def sources(self) -> NDArray[np.intp]:
        """For each feature of the matrix, the position of the column that it comes from."""
        return np.repeat(np.arange(len(self.columns)), [column.width for column in self.columns])

    @property
    def level_counts(self) -> NDArray[np.intp]:
        """For each feature of the matrix, how many levels it has; 0 for a number."""
        return np.array([len(column.levels) for column in self.columns], np.intp)[self.sources]

    def encode(self, X: Any) -> Any:
        """A row-major matrix with a code for each category, and NaN for gaps and unseen levels.

        X has the schema's columns in order. An array of float32 or float64 is returned as it is.
        """
        if _is_numeric_array(X) and all(column.kind == "number" for column in self.columns):
            X = X.toarray() if sparse.issparse(X) else X
            return np.ascontiguousarray(X, X.dtype if X.dtype == np.float32 else np.float64)
        frame = to_pandas(X)
        if len(frame) <= 8 and (few := self._encode_few(frame)) is not None:
            return few
        matrix = np.empty((len(frame), len(self.sources)))
        start = 0
        for column, (_, values) in zip(self.columns, frame.items(), strict=True):
            matrix[:, start : start + column.width] = column.encode(values)
            start += column.width
        return matrix

    def _encode_few(self, frame: pd.DataFrame) -> Floats | None:
        """Cell by cell, which for a service's single row beats making a Series of each column."""
        rows = []
        for cells in frame.to_numpy(dtype=object).tolist():
            row: list[float] = []
            for column, cell in zip(self.columns, cells, strict=True):
                if column.kind == "date":
                    row.extend(_date_parts(pd.Series([cell]), column.name)[0])
                elif column.kind == "number" and isinstance(cell, float | int):
                    row.append(cell)
                elif pd.isna(cell):
                    row.append(np.nan)
                elif column.kind == "category":
                    row.append(column.code_of(cell))
                else:
                    return None
            rows.append(row)
        return np.array(rows, dtype=np.float64)

    def _check_state(self) -> None:
        require(all(isinstance(x, Column) for x in self.columns), "a schema is made of columns")


def _is_numeric_array(X: Any) -> bool:
    return not is_frame(X) and X.dtype.kind in "biuf"


def _kind(name: str, values: pd.Series) -> str:
    if isinstance(values.dtype, pd.CategoricalDtype) or values.dtype.kind == "b":
        return "category"
    content = infer_dtype(values)
    if values.dtype.kind in "iufm" or content in _NUMBER_TYPES or values.isna().all():
        return "number"
    if values.dtype.kind == "M" or content in ("date", "datetime", "period"):
        return "date"
    try:
        texts = pd.Series(values.dropna().unique()).astype(str).str.strip()
    except TypeError as error:
        raise TypeError(
            f"Column {name!r} holds a value that is neither text nor a number: each argument must "
            f"be a string or a number ({error})."
        ) from error
    return _kind_of_text(texts)


def _kind_of_text(texts: pd.Series) -> str:
    """A frame reader leaves numbers as text when `?` marks their gaps, and dates too."""
    filled = texts[[not is_gap_marker(text) for text in texts]]
    if filled.empty:
        return "category"
    if filled.str.fullmatch(_ISO_DATE).all():
        return "date"
    if pd.to_numeric(filled, errors="coerce").isna().any() or filled.str.match(r"0\d").any():
        return "category"
    # Whole numbers with no marker among them were made text on purpose: they are codes.
    measured = len(filled) < len(texts) or filled.str.contains(".", regex=False).any()
    return "number" if measured else "category"


def _date_parts(values: pd.Series, name: str) -> Floats:
    if isinstance(values.dtype, pd.PeriodDtype):
        values = values.dt.start_time
    dates = pd.to_datetime(values, errors="coerce", utc=True, format="ISO8601")
    unread = values.notna() & (dates.isna() | (values.dtype.kind in "biuf"))
    for row in np.flatnonzero(unread):
        if not is_gap_marker(values.iloc[row]):
            raise InputError(
                f"Column {name!r} should hold dates, but row {row + 1:,} has "
                f"{values.iloc[row]!r}. Convert the column, or read the file with read_table."
            )
    days = (dates - pd.Timestamp(0, tz="UTC")).dt.total_seconds() / 86_400
    parts = [days, dates.dt.month, dates.dt.day, dates.dt.day_of_week, dates.dt.hour]
    return np.column_stack([part.to_numpy(np.float64, na_value=np.nan) for part in parts])
