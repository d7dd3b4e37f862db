"""A time of day, as the seconds since midnight."""

from datetime import timedelta
from typing import Any

import numpy as np
import pandas as pd

from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Floats
from steelyard.values.cells import value_text
from steelyard.values.series import read_series


class TimeOfDay(Column):
    kind = reads = "time"

    def encode(self, values: pd.Series) -> Floats:
        return np.asarray(read_series(values, self.name, "time", self.habits).values)[:, None]

    def shown(self, values: pd.Series) -> list[Any]:
        seconds = self.first_part(values).tolist()
        return [value_text(timedelta(seconds=x)).zfill(8) if x == x else None for x in seconds]

    def made_up(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        return [f"{minute // 60:02}:{minute % 60:02}" for minute in rng.integers(0, 1440, rows)]
