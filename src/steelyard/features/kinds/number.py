"""A quantity. A duration is its seconds."""

from typing import Any

import pandas as pd

from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Floats
from steelyard.values.scalar_parsing import plain_number
from steelyard.values.series import as_floats


class Number(Column):
    kind = reads = "number"
    is_amount = True

    def encode(self, values: pd.Series) -> Floats:
        return as_floats(values, self.name, self.habits)[:, None]

    def encode_cell(self, cell: Any) -> list[float] | None:
        number = plain_number(cell, self.habits)
        return None if number is None else [number]

    def shown(self, values: pd.Series) -> list[Any]:
        return list(self.first_part(values).tolist())
