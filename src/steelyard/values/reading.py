"""A column's values, once read."""

from dataclasses import dataclass, field

import numpy as np
import pandas as pd
import pyarrow as pa

from steelyard.values.dates import Dates
from steelyard.values.times import times_column
from steelyard.values.zones import dates_column, only_zone, zone_name

TEXT = pd.StringDtype("pyarrow", na_value=np.nan)


@dataclass(frozen=True)
class Ambiguity:
    """The first cell of a column that can be read in two ways, and what its batch suggests."""

    at: int
    place: str
    in_file: bool
    cell: str
    mark: str
    proven: set[str]
    likely: str | None  # The convention that its amounts of money point to.
    grouped: bool  # Whether its points look like marks between thousands.


@dataclass
class Reading:
    """Numbers, seconds, microseconds of wall-clock time, or text, as `kind` has it."""

    kind: str | None  # None while there is nothing but missing values.
    values: np.ndarray | pa.Array
    offsets: np.ndarray | None = None  # Of dates, if any has a zone.
    zone: str = ""  # The one zone of those that have one.
    digits: bool = False  # Whether it is whole numbers and nothing else, stored as text.
    note: str | None = None
    durations: bool = False  # Whether its numbers are the seconds of durations.
    unit: str = ""  # The word after its numbers.

    # Where a convention matters, the values are given under each one.
    by_convention: dict[str, np.ndarray] = field(default_factory=dict)
    marks: str = ""  # Those between its digits to which the convention gives a meaning.
    proven: set[str] = field(default_factory=set)  # Conventions that some cell alone fits.
    ambiguity: Ambiguity | None = None

    @classmethod
    def of_dates(cls, dates: Dates, zone: str | None = None) -> "Reading":
        local, offsets = dates
        if offsets is None or np.isnan(offsets).all():
            return cls("date", local)
        return cls("date", local, offsets, zone_name(zone) if zone else only_zone(offsets))

    def column(self) -> object:
        """The values in the type that a frame has for them."""
        values = self.values
        if self.kind == "category":
            return pd.array(values, dtype=TEXT)
        if self.kind == "date":
            return dates_column(values, self.offsets, self.zone)
        if self.kind == "time":
            return times_column(values)
        if _are_whole(values[:100]) and _are_whole(values):
            return values.astype(np.int64)
        return np.require(values, requirements="W")  # Arrow's own memory is read-only.


def _are_whole(values: np.ndarray) -> bool:
    return bool((values == np.floor(values)).all() and (np.abs(values) < 2**53).all())
