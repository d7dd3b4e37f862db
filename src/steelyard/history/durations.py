"""Lengths of time, as people write and say them."""

import math
import re
from datetime import timedelta
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from steelyard.errors import InputError

_UNITS = {"w": 604_800, "d": 86_400, "h": 3600, "min": 60, "s": 1}
_WORDS = {"d": "day", "h": "hour", "min": "minute", "s": "second"}
_DURATION = re.compile(r"(\d+(?:\.\d*)?|\.\d+) ?(w|d|h|min|s)?")


def read_duration(value: Any, what: str) -> tuple[float, bool]:
    """Seconds and True; or for a bare number, that number and False."""
    if isinstance(value, timedelta | np.timedelta64):
        if (seconds := pd.Timedelta(value).total_seconds()) >= 0:
            return seconds, True
    elif isinstance(value, Real) and not isinstance(value, bool):
        if 0 <= float(value) < math.inf:
            return float(value), False
    elif found := _DURATION.fullmatch(str(value).strip().lower()):
        return float(found[1]) * _UNITS.get(found[2], 1), bool(found[2])
    raise InputError(
        f"{what} must be a number and s, min, h, d or w, such as 7d or 90min, not {value!r}."
    )


def short_duration(seconds: float) -> str:
    """Such as `7d`, exactly."""
    unit = next((x for x in _WORDS if seconds and seconds % _UNITS[x] == 0), "s")
    return f"{seconds / _UNITS[unit]:.12g}{unit}"


def spoken_duration(seconds: float, up: bool = False) -> str:
    """Such as `7 days`, to two figures or so, or rounded `up` to a whole number."""
    unit = next((x for x in _WORDS if seconds >= _UNITS[x]), "s")
    count = max(1, math.ceil(seconds / _UNITS[unit] - 1e-6)) if up else seconds / _UNITS[unit]
    shown = f"{count:,.0f}" if count >= 10 else f"{count:.2g}"
    return f"{shown} {_WORDS[unit]}" + "s" * (shown != "1")
