"""The graph's inputs, and the matrix that the blend takes."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import locate_one
from steelyard.auto.predictor import Predictor
from steelyard.auto.rows import LARGEST_VALUE
from steelyard.errors import InputError
from steelyard.export.graph import DOUBLE, INT64, Tensor, blanked, count_below, side_by_side, where
from steelyard.export.levels import MISSING, UNSEEN, level_codes
from steelyard.features.kinds import Category, Column, Date, Number, TimeOfDay
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Floats
from steelyard.tables.writers import renamed_inputs
from steelyard.values.column_format import ColumnFormat
from steelyard.values.columns import missing_codes
from steelyard.values.dates import DAY
from steelyard.values.series import as_floats
from steelyard.values.zones import CALENDAR, HOUR, RULES_KNOWN, fixed_offset, offsets_in

KINDS = (Number, Category, Date, TimeOfDay)
OUTPUTS = ("decision", "probabilities", "expected_cost")
_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468
_DAYS_IN_400_YEARS = 146_097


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
                return 'a level, spelled as in training; "" if missing'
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
        return f"{what}; NaN if missing"

    def described(self) -> dict[str, Any]:
        column = self.column
        about = {"name": self.name, "column": column.name, "kind": column.kind, "holds": self.holds}
        if isinstance(column, Date):
            return about | {"zone": column.zone or None}
        return about | ({"levels": column.levels} if self.is_text else {})


def inputs_of(predictor: Predictor) -> list[Input]:
    """The features in their order, then the other columns that the costs read."""
    columns = list(predictor.model.schema_.columns)
    names = [column.name for column in columns]
    columns += [Number(name) for name in predictor.formats if locate_one(name, names) is None]
    names = renamed_inputs([column.name for column in columns], [*OUTPUTS, ""])
    return list(map(Input, names, columns))


def feature_matrix(schema: TableSchema, cells: list[Tensor]) -> Tensor:
    matrix = side_by_side([_features(*x) for x in zip(schema.columns, cells, strict=False)])
    for at, (reference, features) in schema.date_distances.items():
        is_distance = matrix.graph.constant(np.isin(np.arange(len(schema.sources)), features))
        matrix = where(is_distance, matrix - date_features(reference, cells[at]), matrix)
    return matrix.within(LARGEST_VALUE)


def _features(column: Column, cells: Tensor) -> Tensor:
    if isinstance(column, Date):
        return date_features(column, cells)
    if not isinstance(column, Category):
        return blanked(cells, missing_codes(column.format.missing, column.reads)).as_column()
    codes = level_codes(column, cells).as_column()
    known = where(codes.equals(MISSING), np.nan, codes.cast(DOUBLE))
    return where(codes.equals(UNSEEN), float(column.rare_code), known)


def amounts(column: Column, cells: Tensor, format: ColumnFormat) -> Tensor:
    """A column as the costs read it. A level that is no known number is infinite."""
    if not isinstance(column, Category):
        return blanked(cells, missing_codes(format.missing, "number"))
    try:
        numbers = as_floats(pd.Series(column.levels, dtype=object), column.name, format)
    except InputError:
        raise InputError(
            f"The costs read {column.name!r}, a category with levels that are not numbers or are "
            "too rare for the model to hold. Put the costs in a column of their own."
        ) from None
    known = level_codes(column, cells).look_up(np.r_[numbers, np.inf])
    return where(cells.equals(""), np.nan, known)


def date_features(column: Date, seconds: Tensor) -> Tensor:
    local = (seconds.as_column() * 1e6).then("Round")
    if column.zone:
        changes, offsets = _clock_changes(column.zone)
        local = local + count_below(local, [changes]).look_up(offsets)
    local = blanked(local, missing_codes(column.format.missing, "date"))
    ticks = local.filled(0.0).then("Clip", *CALENDAR).cast(INT64)
    # ONNX divides whole numbers toward zero, so they are counted from before any date.
    hours = (ticks + _DAYS_FROM_MARCH_OF_YEAR_0 * int(DAY)) // int(HOUR)
    days = hours // 24
    month, day_of_month = _calendar(days)
    whole = {
        "month": month,
        "day of month": day_of_month,
        "weekday": (days + 2) % 7,
        "hour": hours % 24,
    }
    parts = {"day": local / 1e6 / 86_400.0} | {name: x.cast(DOUBLE) for name, x in whole.items()}
    chosen = [parts.get(name, parts["day"]) for name in column.parts]
    return where(local.is_missing(), np.nan, side_by_side(chosen))


def _calendar(days: Tensor) -> tuple[Tensor, Tensor]:
    """The month and its day. Years start in March here, so that a leap day comes last."""
    day = days % _DAYS_IN_400_YEARS
    year = (day - day // 1460 + day // 36_524 - day // 146_096) // 365
    day_of_year = day - (365 * year + year // 4 - year // 100)
    month = (5 * day_of_year + 2) // 153
    return (month + 2) % 12 + 1, day_of_year - (153 * month + 2) // 5 + 1


def _clock_changes(zone: str) -> tuple[Floats, Floats]:
    """The last microsecond before each change of the zone's offset, and the offsets around them."""
    days = np.arange(RULES_KNOWN[0], RULES_KNOWN[1] + DAY, DAY)
    offsets = offsets_in(zone, days)
    changed = np.flatnonzero(np.diff(offsets))
    before, after = days[changed], days[changed + 1]
    while (after - before > 1).any():
        middle = before + (after - before) // 2
        is_before = offsets_in(zone, middle) == offsets[changed]
        before, after = np.where(is_before, middle, before), np.where(is_before, after, middle)
    return before, np.r_[offsets[0], offsets[changed + 1]]
