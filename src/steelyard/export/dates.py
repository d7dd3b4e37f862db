"""A date's features from its seconds since 1970."""

import numpy as np

from steelyard.export.arithmetic import blanked, count_below
from steelyard.export.graph import DOUBLE, INT64, Tensor, side_by_side, where
from steelyard.features.kinds import Date
from steelyard.numerics.arrays import Floats
from steelyard.values.columns import missing_codes
from steelyard.values.dates import DAY
from steelyard.values.zones import CALENDAR, HOUR, RULES_KNOWN, offsets_in

_DAYS_FROM_MARCH_OF_YEAR_0 = 719_468
_DAYS_IN_400_YEARS = 146_097


def date_features(column: Date, seconds: Tensor) -> Tensor:
    local = (seconds.as_column() * 1e6).then("Round")
    if column.zone:
        changes, offsets = _clock_changes(column.zone)
        local = local + count_below(local, [changes]).look_up(offsets)
    local = blanked(local, missing_codes(column.habits.missing, "date"))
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
    return where(local.is_gap(), np.nan, side_by_side([parts[name] for name in column.parts]))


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
