"""Durations and times of day as people write them, as seconds, NaN for none."""

from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from steelyard.values.cells import mask_of

DAY_SECONDS = 86_400
WHOLE_DAYS = r"^-?\d{1,5} days?$"
_CLOCK = (
    r"(?i)^(?:(?P<days>-?\d{1,5}) days?,? \+?)?(?P<minus>-)?(?P<hour>\d{1,6}):(?P<minute>[0-5]\d)"
    r"(?::(?P<second>[0-5]\d(?:\.\d+)?))?[\s\pZ]?(?P<half>[ap]m)?(?:z|[-+]\d\d(?::?\d\d)?)?$"
)
#: As Finland and Italy write a time of day. A version or a date can look the same.
DOTTED_TIME = r"^([01]?\d|2[0-3])\.([0-5]\d)\.([0-5]\d)$"
_ISO = r"^(?P<minus>-)?P(?:(?P<days>-?\d{1,5})D)?(?:T(?:(?P<hour>\d+)H)?(?:(?P<minute>\d+)M)?"
_ISO += r"(?:(?P<second>\d+(?:\.\d+)?)S)?)?$"
#: A quick test for cells that may be either.
LIKE_A_TIME = r"^[^:]{1,20}:\d\d|^-?P-?[T\d]+\.?\d*[DHMS]"


def parts_of(text: pa.Array, pattern: str, words: tuple[str, ...]) -> dict[str, Any]:
    """A pattern's groups as numbers: 0 if absent, NaN if the cell does not match.

    The groups in `words` stay Arrow text. There are no groups if no cell matches.
    """
    found = pc.extract_regex(text, pattern)
    if found.null_count == len(found):
        return {}
    groups = zip(found.type.names, found.flatten(), strict=True)
    return {name: group if name in words else group_numbers(group) for name, group in groups}


def group_numbers(group: pa.Array | pa.ChunkedArray) -> np.ndarray:
    return np.asarray(pc.utf8_lpad(group, 1, "0").cast(pa.float64()))


def clock_seconds(parts: dict[str, np.ndarray]) -> np.ndarray:
    hour = parts["hour"]
    if "half" in parts:
        am, pm = (mask_of(pc.equal(pc.utf8_lower(parts["half"]), half)) for half in ("am", "pm"))
        hour = hour + 12 * (pm & (hour < 12)) - 12 * (am & (hour == 12))
    return 3600 * hour + 60 * parts["minute"] + parts["second"]


def written_seconds(text: pa.Array, whole_days: bool = True) -> np.ndarray:
    """`14:05`, `2:05:31 PM`, `26:00:00`, `1 days 02:00:00`, `P1DT2H`, and perhaps `3 days`."""
    text = pc.replace_substring_regex(text, DOTTED_TIME, r"\1:\2:\3")
    if whole_days:
        text = pc.replace_substring_regex(text, WHOLE_DAYS, r"\0 0:00")
    seconds = np.full(len(text), np.nan)
    likely = pc.if_else(pc.match_substring_regex(text, LIKE_A_TIME), text, None)
    for spelling in (_CLOCK, _ISO) if likely.null_count < len(text) else ():
        if parts := parts_of(likely, spelling, ("minus", "half")):
            sign = np.where(mask_of(pc.equal(parts["minus"], "-")), -1, 1)
            seconds = np.fmax(seconds, sign * (DAY_SECONDS * parts["days"] + clock_seconds(parts)))
    return np.round(seconds, 6)


def stored_seconds(column: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """Arrow's durations and times of day."""
    ticks = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
    per_second = {"s": 1, "ms": 1e3, "us": 1e6, "ns": 1e9}[column.type.unit]
    return np.asarray(ticks.cast(pa.float64(), safe=False)) / per_second


def durations_of(months: np.ndarray, days: np.ndarray, seconds: np.ndarray) -> pa.Array:
    """SQL's intervals, in which a month is 30 days. NaN is a null."""
    ticks = np.round(((30 * months + days) * DAY_SECONDS + seconds) * 1e6)
    return pa.array(ticks, from_pandas=True).cast(pa.int64(), safe=False).cast(pa.duration("us"))


def interval_durations(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """Arrow's intervals, for which it has no cast."""
    parts = np.array([x or (np.nan,) * 3 for x in column.to_pylist()], float).reshape(-1, 3)
    return durations_of(parts[:, 0], parts[:, 1], parts[:, 2] / 1e9)


def times_column(seconds: np.ndarray) -> object:
    """Times of day for a frame; durations, if some do not fit in a day."""
    ticks = pa.array(np.round(seconds * 1e6), from_pandas=True).cast(pa.int64(), safe=False)
    if ((seconds < 0) | (seconds >= DAY_SECONDS)).any():
        return ticks.cast(pa.duration("us")).to_numpy(zero_copy_only=False)
    return pd.arrays.ArrowExtensionArray(ticks.cast(pa.time64("us")))
