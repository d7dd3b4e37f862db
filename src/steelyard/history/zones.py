"""Whether two parts of a log keep their times in one zone."""

import numpy as np
import pandas as pd

from steelyard.errors import InputError
from steelyard.values.column_format import ColumnFormat
from steelyard.values.series import read_series
from steelyard.values.zones import HOUR, fixed_offset, offsets_in

_SEVERAL = "several offsets"
_SEASONS = np.array(["2025-01-15", "2025-07-15"], "datetime64[us]").astype(np.float64)
_ROWS_LOOKED_AT = 1000


def zone_of(dates: pd.Series, name: str, habits: ColumnFormat) -> str:
    """A zone's name or offset, or "" if the dates state none."""
    some = dates.iloc[:: max(1, len(dates) // _ROWS_LOOKED_AT)]
    found = read_series(some, name, "date", habits)
    return "" if found.offsets is None else found.zone or _SEVERAL


def check_same_zone(name: str, theirs: str, ours: str) -> None:
    """`theirs` is the history's zone, and `ours` that of the new rows."""
    if theirs != ours and not (theirs and ours and _agree(theirs, ours)):
        theirs, ours = (
            zone if zone == _SEVERAL else f"the time zone {zone}" if zone else "no time zone"
            for zone in (theirs, ours)
        )
        raise InputError(
            f"{name!r} has {theirs} in the history, but {ours} in the new rows. Export both with "
            "the same zone, so that they can be put in one order."
        )


def _agree(*zones: str) -> bool:
    """A text file shows only the offset of its season, which may be an hour from the other's."""
    if _SEVERAL in zones:
        return True
    one, other = (offsets_in(zone, _SEASONS) for zone in zones)
    fixed = sum(fixed_offset(zone) is not None for zone in zones)
    if fixed == 2:
        return bool(abs(one[0] - other[0]) <= HOUR)
    return bool((one == other).any() if fixed else (one == other).all())
