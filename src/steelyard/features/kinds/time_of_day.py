"""A time of day, as the seconds since midnight."""

import numpy as np
import pandas as pd

from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Floats
from steelyard.values.series import read_series


class TimeOfDay(Column):
    kind = reads = "time"

    def encode(self, values: pd.Series) -> Floats:
        return np.asarray(read_series(values, self.name, "time", self.habits).values)[:, None]

    def made_up(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        return [f"{minute // 60:02}:{minute % 60:02}" for minute in rng.integers(0, 1440, rows)]
