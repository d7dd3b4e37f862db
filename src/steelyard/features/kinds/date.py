"""A day, or a moment in one."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from steelyard._support.frames import is_gap_marker
from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Floats

DATE_PARTS = ("day", "month", "day of month", "weekday", "hour")


@dataclass(frozen=True, eq=False)
class Date(Column):
    parts: tuple[str, ...] = DATE_PARTS  # type: ignore[misc]

    kind = reads = "date"

    def encode(self, values: pd.Series) -> Floats:
        dates = self._dates(values).dt
        parts = [_seconds(dates.tz_localize(None)) / 86_400, dates.month, dates.day]
        named = dict(zip(DATE_PARTS, [*parts, dates.day_of_week, dates.hour], strict=True))
        return np.column_stack([np.asarray(named[part], np.float64) for part in self.parts])

    def seconds(self, values: pd.Series) -> tuple[Floats, Floats]:
        """Seconds since 1970: in UTC, and by the clock on the wall."""
        dates = self._dates(values).dt
        local = dates.tz_convert(getattr(values.dtype, "tz", "UTC")).dt
        return _seconds(dates.tz_localize(None)), _seconds(local.tz_localize(None))

    def _dates(self, values: pd.Series) -> pd.Series:
        if isinstance(values.dtype, pd.PeriodDtype):
            values = values.dt.start_time
        dates = pd.to_datetime(values, errors="coerce", utc=True, format="ISO8601")
        unread = values.notna() & (dates.isna() | (values.dtype.kind in "biuf"))
        for row in np.flatnonzero(unread):
            if not is_gap_marker(values.iloc[row]):
                raise InputError(
                    f"Column {self.name!r} should hold dates, but row {row + 1:,} has "
                    f"{values.iloc[row]!r}. Convert the column, or read the file with read_table."
                )
        return dates

    def made_up(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        return [str(day) for day in np.datetime64("2020-01-01") + rng.integers(0, 3000, rows)]

    def _check_state(self) -> None:
        super()._check_state()
        require(self.parts and set(self.parts) <= set(DATE_PARTS), "a date has known parts")


def _seconds(dates: pd.Series) -> Floats:
    return np.asarray((dates - pd.Timestamp(0)).dt.total_seconds(), np.float64)
