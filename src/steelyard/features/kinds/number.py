"""A quantity."""

from typing import Any

import pandas as pd

from steelyard._support.frames import as_floats
from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Floats


class Number(Column):
    kind = reads = "number"
    is_amount = True

    def encode(self, values: pd.Series) -> Floats:
        return as_floats(values, self.name)[:, None]

    def encode_cell(self, cell: Any) -> list[float] | None:
        return [cell] if isinstance(cell, float | int) else None
