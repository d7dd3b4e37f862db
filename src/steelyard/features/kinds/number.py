"""A quantity. A duration is its seconds."""

from typing import Any

import numpy as np
import pandas as pd

from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Floats
from steelyard.values.columns import LONG_NUMBER
from steelyard.values.series import as_floats


class Number(Column):
    kind = reads = "number"
    is_amount = True

    def encode(self, values: pd.Series) -> Floats:
        return as_floats(values, self.name, self.habits)[:, None]

    def encode_cell(self, cell: Any) -> list[float] | None:
        if cell is None:
            return [np.nan]
        is_plain = isinstance(cell, float) or (isinstance(cell, int) and abs(cell) < LONG_NUMBER)
        return [cell] if is_plain and not self.habits.missing else None
