"""The graph's inputs, and the matrix that the blend takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import locate
from steelyard.auto.predictor import Predictor
from steelyard.auto.rows import LARGEST_VALUE
from steelyard.errors import InputError
from steelyard.export.arithmetic import blanked
from steelyard.export.dates import date_features
from steelyard.export.graph import DOUBLE, STRING, Graph, Tensor, side_by_side, where
from steelyard.export.levels import MISSING, UNSEEN, level_codes
from steelyard.features.kinds import Category, Column, Date, Number
from steelyard.features.kinds.time_of_day import TimeOfDay
from steelyard.tables import renamed_inputs
from steelyard.values.column_format import ColumnFormat
from steelyard.values.columns import missing_codes
from steelyard.values.series import as_floats
from steelyard.values.zones import fixed_offset

KINDS = (Number, Category, Date, TimeOfDay)
OUTPUTS = ("decision", "probabilities", "expected_cost")


@dataclass(frozen=True)
class Input:
    """A column, under its own name unless ONNX forbids that."""

    name: str
    column: Column

    @property
    def is_text(self) -> bool:
        return isinstance(self.column, Category)

    @property
    def holds(self) -> str:
        match self.column:
            case Category():
                return 'a level, spelled as in training; "" for a gap'
            case Date(zone=""):
                what = "seconds since 1970 on the local clock: read the time as if it were UTC"
            case Date(zone=zone) if fixed_offset(zone):
                what = f"seconds since 1970 in UTC, plus any change of the clocks from {zone}"
            case Date(zone=zone):
                what = f"seconds since 1970 in UTC; the graph moves them to the zone {zone}"
            case TimeOfDay():
                what = "seconds since midnight"
            case _:
                what = "a number"
        return f"{what}; NaN for a gap"

    def described(self) -> dict[str, Any]:
        column = self.column
        about = {"name": self.name, "column": column.name, "kind": column.kind, "holds": self.holds}
        if isinstance(column, Date):
            return about | {"zone": column.zone or None}
        return about | ({"levels": column.levels} if self.is_text else {})

    def declare(self, graph: Graph) -> Tensor:
        return graph.input(self.name, STRING if self.is_text else DOUBLE, self.holds)


def inputs_of(decider: Predictor) -> list[Input]:
    """The features in their order, then the other columns that the costs read."""
    columns = list(decider.model.schema_.columns)
    names = [column.name for column in columns]
    columns += [Number(name) for name in decider.habits if locate([name], names) == [None]]
    names = renamed_inputs([column.name for column in columns], [*OUTPUTS, ""])
    return list(map(Input, names, columns))


def feature_matrix(columns: list[Column], cells: list[Tensor]) -> Tensor:
    matrix = side_by_side(list(map(_features, columns, cells)))
    return where(matrix.is_gap(), np.nan, matrix.then("Clip", -LARGEST_VALUE, LARGEST_VALUE))


def _features(column: Column, cells: Tensor) -> Tensor:
    if isinstance(column, Date):
        return date_features(column, cells)
    if not isinstance(column, Category):
        return blanked(cells, missing_codes(column.habits.missing, column.reads)).as_column()
    codes = level_codes(column, cells).as_column()
    known = where(codes.equals(MISSING), np.nan, codes.cast(DOUBLE))
    return where(codes.equals(UNSEEN), float(column.rare_code), known)


def amounts(column: Column, cells: Tensor, habits: ColumnFormat) -> Tensor:
    """A column as the costs read it. A level that is no known number is infinite."""
    if not isinstance(column, Category):
        return blanked(cells, missing_codes(habits.missing, "number"))
    if not np.isnan(column.rare_code):
        raise InputError(
            f"The costs read {column.name!r}, a category whose rare levels the model does not "
            "hold. Put the costs in a column of their own."
        )
    try:
        numbers = as_floats(pd.Series(column.levels, dtype=object), column.name, habits)
    except InputError:
        raise InputError(
            f"The costs read {column.name!r}, a category whose levels are not all numbers. Put "
            "the costs in a column of their own."
        ) from None
    known = level_codes(column, cells).look_up(np.r_[numbers, np.inf])
    return where(cells.equals(""), np.nan, known)
