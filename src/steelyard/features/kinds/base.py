"""What the rest of the program may ask of any column, and the plainest kind: a number."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd

from steelyard._support.formatting import grouped_number
from steelyard._support.names import TRUTHS
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.values.column_format import UNKNOWN_FORMAT, ColumnFormat, Kind
from steelyard.values.scalar_parsing import plain_number
from steelyard.values.series import as_floats


@dataclass(frozen=True, eq=False)
class Column:
    """One input column, and what training taught about its cells."""

    name: str
    format: ColumnFormat = field(default=UNKNOWN_FORMAT, kw_only=True)

    #: Its name in `TableSchema.kinds`.
    kind: ClassVar[str]
    #: What its cells are read as: `number`, `date`, `time`, or `category` for text as it stands.
    reads: ClassVar[str]
    #: The names of its features. Samplers and drift look at the first alone.
    parts: ClassVar[tuple[str, ...]] = ("",)
    #: Whether it is a quantity, which can be a cost and can change its units.
    is_amount: ClassVar[bool] = False
    #: What its codes stand for, if its feature is a code.
    levels: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def suits(cls, values: pd.Series) -> bool:
        """Whether a column whose cells this kind reads is of this kind."""
        return True

    @classmethod
    def fit(cls, name: str, values: pd.Series, codes: Ints | None = None) -> Self:
        """`codes` are the rows' classes, if known. A column must not learn them by heart."""
        return cls(name)

    @property
    def reading(self) -> Kind:
        """Its kind, as a reader of files needs it."""
        return Kind.of(self.kind, self.reads, self.format)

    def with_formats(self, formats: Mapping[str, ColumnFormat]) -> Self:
        """With what a reader saw of the columns before it made a frame of them."""
        return replace(self, format=formats.get(self.name, self.format))

    @property
    def named_levels(self) -> tuple[str, ...]:
        """The first of `levels`, as far as they can be shown as values of the column."""
        return self.levels

    def without_rare_levels(self, fewest: int) -> Self:
        """Fit to be saved: a level needs this many rows to be known by name."""
        return self

    def encode(self, values: pd.Series) -> Floats:
        """(rows, parts) floats, with NaN if missing."""
        raise NotImplementedError

    def encode_cell(self, cell: Any) -> list[float] | None:
        """A shortcut to one row of `encode`, or None if the cell needs the long way."""
        return None

    def first_part(self, values: pd.Series) -> Floats:
        """What drift looks at. A kind whose other features are dear can skip them."""
        return self.encode(values)[:, 0]

    def is_missing(self, values: pd.Series, first_part: Floats) -> Flags:
        return np.isnan(first_part)

    def shown(self, values: pd.Series) -> list[Any]:
        """The cells as a reason shows them, which is the same however a file wrote them."""
        missing = self.is_missing(values, self.first_part(values))
        cells = zip(values.tolist(), missing, strict=True)
        return [None if is_missing else _without_form(cell) for cell, is_missing in cells]

    def worded(self, cell: Any, stakes: Floats) -> str:
        """The cell as a reason for a decision, which is expected to save `stakes` on each class."""
        if pd.isna(cell) or cell == "":
            return f"{self.name} is missing"
        if isinstance(cell, float):
            return f"{self.name} = {_as_written(cell)}"
        if isinstance(cell, pd.Timestamp):
            cell = cell.replace(microsecond=0, nanosecond=0)
            return f"{self.name} = {str(cell).removesuffix(' 00:00:00')}"
        return f"{self.name} = {cell}"

    def remark(self, features: Floats) -> str:
        """What a reason adds to the cell, from the features that it was encoded as."""
        return ""

    def synthetic_values(self, rows: int, rng: np.random.Generator) -> list[str | None] | None:
        """Cells on which to try a model; None if any number will do."""
        return None


def _as_written(value: float) -> str:
    """To the cent if that is all there is, and otherwise to a few significant digits."""
    if math.isclose(value, round(value, 2), rel_tol=2e-7):  # Single precision adds a little.
        return grouped_number(round(value, 2), 15).replace(",", "")
    return grouped_number(value, 4 if abs(value) >= 1 else 3).replace(",", "")


def _without_form(cell: Any) -> Any:
    if isinstance(cell, str | bool) and str(cell).strip().lower() in TRUTHS:
        return str(cell).strip().lower()
    return cell.strip() if isinstance(cell, str) else cell


class Number(Column):
    kind = reads = "number"
    is_amount = True

    def encode(self, values: pd.Series) -> Floats:
        return as_floats(values, self.name, self.format)[:, None]

    def encode_cell(self, cell: Any) -> list[float] | None:
        number = plain_number(cell, self.format)
        return None if number is None else [number]

    def shown(self, values: pd.Series) -> list[Any]:
        return list(self.first_part(values).tolist())
