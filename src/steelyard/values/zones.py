"""Time zones. Moments and offsets are microseconds in floats, NaN for none."""

import datetime
import re
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import pandas as pd

from steelyard.errors import InputError

HOUR = 3_600e6
_FIXED = re.compile(r"([-+])(\d\d):(\d\d)")
_OFFSET = re.compile(r"(?:utc|gmt|z)?(?:([-+])(\d\d?):?(\d\d)?)?")
#: The places whose clocks show +00:00 for a part of the year, and can then be taken for UTC.
_SEASONALLY_UTC = ("Europe/London", "Atlantic/Azores")
RULES_KNOWN = (-2e15, 9e15)  # 1906 to 2255. Beyond, pandas overflows on dates such as 9999-12-31.
# The last is the latest float that does not round to the year 10000.
CALENDAR = (-62_135_596_800e6, 253_402_300_800e6 - 32)


@cache
def zone_name(zone: str) -> str:
    """The usual spelling of a zone that Arrow carries as it was given, such as `utc` or `+0100`."""
    if found := _OFFSET.fullmatch(zone.lower()):
        sign, hours, minutes = found.groups("0")
        return f"{sign}{hours:0>2}:{minutes:0>2}" if int(hours + minutes) else "UTC"
    if zone == zone.title():  # Listing the zones takes a while.
        return zone
    return next((name for name in available_timezones() if name.lower() == zone.lower()), zone)


def fixed_offset(zone: str) -> float | None:
    """The offset of `UTC` or `+05:30`; None for a place, whose offset can change."""
    if found := _FIXED.fullmatch(zone):
        return float(f"{found[1]}1") * (int(found[2]) + int(found[3]) / 60) * HOUR
    return 0.0 if zone == "UTC" else None


def only_zone(offsets: np.ndarray) -> str:
    """The name of the one offset that these cells show; empty if they show none or several."""
    shown = offsets[~np.isnan(offsets)]
    if not len(shown) or np.ptp(shown):
        return ""
    hours, minutes = divmod(round(abs(shown[0]) / 60e6), 60)
    return f"{'-' if shown[0] < 0 else '+'}{hours:02}:{minutes:02}" if shown[0] else "UTC"


def seasonal_place(local: np.ndarray, offsets: np.ndarray) -> str | None:
    """A place whose clocks had these offsets, and which shows +00:00 in one of its seasons."""
    known = ~np.isnan(offsets)
    instants, offsets = (local - offsets)[known], offsets[known]
    return next((x for x in _SEASONALLY_UTC if (offsets_in(x, instants) == offsets).all()), None)


def offsets_in(zone: str, instants: np.ndarray) -> np.ndarray:
    """How far the zone's clocks were ahead of UTC."""
    if (fixed := fixed_offset(zone)) is not None:
        return instants * 0 + fixed
    utc = pd.DatetimeIndex(as_datetimes(np.clip(instants, *RULES_KNOWN)), tz="UTC")
    shown = utc.tz_convert(rules_of(zone)).tz_localize(None)
    return np.where(np.isnan(instants), np.nan, shown.asi8 - utc.asi8)


def rules_of(zone: str) -> datetime.tzinfo:
    try:
        fixed = fixed_offset(zone)
        return ZoneInfo(zone) if fixed is None else _fixed_rules(fixed)
    except (KeyError, ValueError, OSError):
        raise InputError(f"The time zone {zone!r} is unknown. Convert the times to UTC.") from None


def _fixed_rules(offset: float) -> datetime.tzinfo:
    return datetime.timezone(datetime.timedelta(microseconds=offset))


def as_datetimes(moments: np.ndarray) -> np.ndarray:
    missing = np.isnan(moments)
    ticks = np.clip(np.where(missing, 0, moments), *CALENDAR).astype(np.int64)
    return np.where(missing, np.datetime64("NaT", "us"), ticks.view("datetime64[us]"))


def dates_column(local: np.ndarray, offsets: np.ndarray | None, zone: str) -> object:
    """Dates for a frame. Where pandas has no one zone for them, each cell keeps its own."""
    if offsets is None:
        return as_datetimes(local)
    if zone and (np.isnan(offsets) == np.isnan(local)).all():
        instants = local - offsets
        # In a zone, the calendar's first and last days can fall outside what Python can show.
        instants = np.clip(instants, CALENDAR[0] + 24 * HOUR, CALENDAR[1] - 24 * HOUR)
        return pd.DatetimeIndex(as_datetimes(instants), tz="UTC").tz_convert(rules_of(zone)).array
    cells = as_datetimes(local).astype(object)
    for offset in np.unique(offsets[~np.isnan(offsets)]):
        rules, rows = _fixed_rules(offset), offsets == offset
        cells[rows] = [cell.replace(tzinfo=rules) for cell in cells[rows]]
    return pd.Series(cells, dtype=object)
