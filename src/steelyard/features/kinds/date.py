"""Dates and times of day. Their features follow the clock on the wall."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd

from steelyard._support.state import require
from steelyard.errors import InputError
from steelyard.features.kinds.base import Column
from steelyard.numerics.arrays import Floats, Ints
from steelyard.values.cells import value_text
from steelyard.values.dates import DAY
from steelyard.values.series import read_series
from steelyard.values.zones import HOUR, as_datetimes, fixed_offset, offsets_in, rules_of

DATE_PARTS = ("day", "month", "day of month", "weekday", "hour")
_DISTANCE = "days after "


@dataclass(frozen=True, eq=False)
class Date(Column):
    """
    Attributes
    ----------
    parts : some of `DATE_PARTS`, then its distances from other dates of the table. For a distance
        it encodes its own day, from which `TableSchema` takes the other's.
    zone : the one zone of the training rows, if any. Later times are moved to it, and one without
        a zone is taken to be in it. Otherwise each time is read by its own clock.
    refuses_utc : whether training had local times of day, which a time in UTC does not tell.
    """

    parts: tuple[str, ...] = DATE_PARTS  # type: ignore[misc]
    zone: str = ""
    refuses_utc: bool = False

    kind = reads = "date"

    @classmethod
    def fit(cls, name: str, values: pd.Series, codes: Ints | None = None) -> Self:
        dates = read_series(values, name, "date")
        has_utc = dates.offsets is not None and (dates.offsets == 0).any()
        is_local = not (dates.zone or has_utc) and bool((dates.values % DAY > 0).any())
        return cls(name, zone=dates.zone, refuses_utc=is_local)

    @cached_property
    def distances(self) -> dict[int, str]:
        """The position of each part that is a distance, and the column that it is measured from."""
        parts = enumerate(self.parts)
        return {at: x.removeprefix(_DISTANCE) for at, x in parts if x.startswith(_DISTANCE)}

    def with_distances(self, others: Iterable[str]) -> Self:
        return replace(self, parts=self.parts + tuple(_DISTANCE + name for name in others))

    def encode(self, values: pd.Series) -> Floats:
        local = self._read(values)[0]
        moments = as_datetimes(local)
        hours, days, months = (moments.astype(f"datetime64[{unit}]") for unit in "hDM")
        parts = {
            "day": local / 1e6 / 86_400,
            "month": months.view(np.int64) % 12 + 1,
            "day of month": (days - months).view(np.int64) + 1,
            "weekday": (days.view(np.int64) + 3) % 7,
            "hour": hours.view(np.int64) % 24,
        }
        matrix = np.column_stack([parts.get(part, parts["day"]) for part in self.parts])
        matrix = matrix.astype(float, copy=False)
        matrix[np.isnan(local)] = np.nan
        return matrix

    def shown(self, values: pd.Series) -> list[Any]:
        return list(pd.DatetimeIndex(as_datetimes(self._read(values)[0])))

    def remark(self, features: Floats) -> str:
        for at, other in self.distances.items():
            days = features[at]
            if np.isfinite(days):
                count = f"{abs(days):,.0f}" if abs(days) >= 10 else f"{abs(days):.2g}"
                unit = "day" if count == "1" else "days"
                return f", {count} {unit} {'before' if days < 0 else 'after'} {other}"
        return ""

    def seconds(self, values: pd.Series) -> tuple[Floats, Floats]:
        """Seconds since 1970: in UTC, and by the clock on the wall."""
        local, offsets = self._read(values)
        of_zone = np.zeros(len(local))
        if self.zone and np.isnan(offsets).any():
            of_zone = offsets_in(self.zone, local - offsets_in(self.zone, local))
        return (local - np.where(np.isnan(offsets), of_zone, offsets)) / 1e6, local / 1e6

    def _read(self, values: pd.Series) -> tuple[Floats, Floats]:
        """Microseconds by the local clock, and how far it was ahead of UTC, if the cell says."""
        dates = read_series(values, self.name, "date", self.format)
        local, offsets = dates.values, dates.offsets
        if offsets is None:
            return local, np.full(len(local), np.nan)
        if self.refuses_utc and (offsets == 0).any() and dates.zone in ("", "UTC", "Etc/UTC"):
            raise InputError(
                f"Column {self.name!r} holds times in UTC, but the model was fitted on local "
                "times, so the hour of the day is unknown. Give local times, with or without "
                "their offset. If training's times were in UTC too, leave the zone out."
            )
        if not self.zone:
            return local, offsets
        home = offsets_in(self.zone, local - offsets)
        if fixed_offset(self.zone):  # Training saw one season, and the clocks have changed since.
            home = np.where((np.abs(offsets - home) == HOUR) & (offsets != 0), offsets, home)
        place = self.format.zone
        if fixed_offset(self.zone) is not None and place and fixed_offset(place) is None:
            # The same where one season is +00:00, which anywhere else would be UTC.
            home = np.where(offsets == offsets_in(place, local - offsets), offsets, home)
        return np.where(np.isnan(offsets), local, local - offsets + home), home

    def synthetic_values(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        return [str(day) for day in np.datetime64("2020-01-01") + rng.integers(0, 3000, rows)]

    def _check_state(self) -> None:
        known = [x in DATE_PARTS or x.startswith(_DISTANCE) for x in self.parts]
        require(known and all(known), "a date has known parts")
        require(self.zone == "" or rules_of(self.zone), "a date's zone is known")


class TimeOfDay(Column):
    kind = reads = "time"

    def encode(self, values: pd.Series) -> Floats:
        return np.asarray(read_series(values, self.name, "time", self.format).values)[:, None]

    def shown(self, values: pd.Series) -> list[Any]:
        seconds = self.first_part(values).tolist()
        return [value_text(timedelta(seconds=x)).zfill(8) if x == x else None for x in seconds]

    def synthetic_values(self, rows: int, rng: np.random.Generator) -> list[str | None]:
        return [f"{minute // 60:02}:{minute % 60:02}" for minute in rng.integers(0, 1440, rows)]
