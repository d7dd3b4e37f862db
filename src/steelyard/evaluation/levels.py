"""The parts into which rows are broken down: a column's levels or bands, and calendar periods."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.formatting import plain_number
from steelyard._support.names import fold
from steelyard.decisions.limits import PERIODS, period_numbers
from steelyard.decisions.policy import Policy
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.features.time_column import TimeColumn, read_time_column, spell_time
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.privacy import FEWEST_ROWS
from steelyard.numerics.time_span import TimeSpan

MISSING, OTHERS = "(missing)", "(others)"
_MOST_LEVELS = 60
_MOST_NUMBERS = 24
_BANDS = 5
_DAY = 86_400
_MOST_PERIODS = {"hour": 48, "day": 35, "week": 30, "month": 48}
_MOST_OF_A_LIMIT = 62
_MOST_YEARS = 100
_BLOCKS = 8


@dataclass(frozen=True, eq=False)
class ValueCounts:
    """One column's distinct values, and the rows of each pair of a value and a class.

    In the pairs, the position after the last value is for a missing value, and a class of None
    is no label.
    """

    name: str
    values: pd.Series
    positions: Ints
    classes: pd.Categorical
    counts: Floats

    @staticmethod
    def count(cells: pd.Series, labels: pd.Series) -> pd.DataFrame:
        """The pairs of one batch."""
        return _summed(pd.DataFrame({"value": _bare(cells), "label": labels, "rows": 1}))

    @classmethod
    def of(cls, name: str, counted: list[pd.DataFrame]) -> "ValueCounts":
        pairs = _summed(pd.concat(counted))
        positions, values = pd.factorize(pairs["value"])
        positions[positions < 0] = len(values)
        classes, rows = pd.Categorical(pairs["label"]), pairs["rows"].to_numpy(float)
        return cls(name, pd.Series(values), positions, classes, rows)

    @cached_property
    def _index(self) -> pd.Index:
        return pd.Index(self.values)

    def locate(self, cells: pd.Series) -> Ints:
        """Each cell's position among the values."""
        found = self._index.get_indexer(_bare(cells))
        return np.where(found < 0, len(self.values), found)

    def rows(self, where: Any = True) -> Floats:
        """For each value and then for a missing one, the rows of those pairs that `where` picks."""
        rows = np.bincount(self.positions, self.counts * where, len(self.values) + 1)
        return rows.astype(np.float64)


def _summed(pairs: pd.DataFrame) -> pd.DataFrame:
    return pairs.groupby(["value", "label"], dropna=False, sort=False, as_index=False).sum()


def _bare(cells: pd.Series) -> pd.Series:
    """The same values, however a batch happened to store them."""
    if isinstance(cells.dtype, pd.CategoricalDtype):
        cells = cells.astype(object).infer_objects()
    return cells.astype(str) if cells.dtype.kind in "bO" else cells


@dataclass(frozen=True, eq=False)
class Levels:
    """`places` has, for each of a column's values and a missing one, its place in `names`."""

    names: list[str]
    places: Ints

    @classmethod
    def of(
        cls, column: ValueCounts, is_category: bool = False, edges: Sequence[Any] = ()
    ) -> "Levels":
        """`edges` are the upper ends of bands. Without them, many numbers are cut into fifths."""
        rows, banded = column.rows()[:-1], None
        if len(edges):
            banded = _fixed_bands(column, edges)
        elif len(rows) > _MOST_NUMBERS and not is_category:
            banded = _quintiles(column, rows)
        names, places = banded or _commonest(column.values, rows)
        places = np.r_[places, -1].astype(np.intp)
        names = list(dict.fromkeys([*names, MISSING]))
        return cls(names, np.where(places < 0, names.index(MISSING), places))

    def find(self, column: ValueCounts, level: Any) -> str:
        """The name of a level that has rows, given that name or one of the level's values."""
        present = [self.names[at] for at in np.unique(self.places[column.rows() > 0])]
        by_value = zip(_texts(column.values), self.places, strict=False)
        known = {fold(text): self.names[at] for text, at in by_value}
        known |= {fold(name): name for name in present}
        (text,) = _texts(pd.Series([level]))
        if fold(text) not in known:
            raise InputError(
                f"The reference {text!r} is no level of {column.name!r}, which has "
                f"{listed(present)}.{did_you_mean(text, present)}",
                column=column.name,
            )
        return known[fold(text)]


def _quintiles(column: ValueCounts, rows: Floats) -> tuple[list[str], Ints] | None:
    """If the values are numbers or dates."""
    try:
        read = read_time_column(column.values, column.name)
    except InputError:
        return None
    known = ~np.isnan(read.local)
    if not rows[known].any():
        return None
    numbers, fifths = read.local[known], np.arange(1, _BANDS) / _BANDS
    ends = np.quantile(numbers, fifths, weights=rows[known], method="inverted_cdf")
    return _bands(read, np.unique(ends))


def _fixed_bands(column: ValueCounts, edges: Sequence[Any]) -> tuple[list[str], Ints]:
    name = column.name
    try:
        read = read_time_column(column.values, name)
    except InputError:
        raise InputError(
            f"{name!r} holds {listed(_texts(column.values[:5]), 3)}, and only numbers and dates "
            "can be cut into bands. Name the column alone, for its own levels.",
            column=name,
        ) from None
    given = pd.Series(list(edges))
    if read.dated:
        moments = pd.to_datetime(given.astype(str), format="ISO8601", errors="coerce")
        ends = (moments.dt.tz_localize(None) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    else:
        ends = pd.to_numeric(given, errors="coerce").to_numpy(float)
    if not (np.isfinite(ends).all() and (np.diff(ends) > 0).all()):
        example = "dates, such as 2026-01-31" if read.dated else "numbers, such as 25,40,60"
        raise InputError(
            f"The bands of {name!r} need rising {example}, and not {listed(map(str, edges))}.",
            column=name,
        )
    return _bands(read, ends)


def _bands(read: TimeColumn, ends: Floats) -> tuple[list[str], Ints]:
    def spelled(number: float) -> str:
        return spell_time(number, True) if read.dated else plain_number(number)

    between = (f"over {spelled(low)} to {spelled(high)}" for low, high in pairwise(ends))
    names = [f"up to {spelled(ends[0])}", *between, f"over {spelled(ends[-1])}"]
    return names, np.where(np.isnan(read.local), -1, np.searchsorted(ends, read.local))


def _texts(values: pd.Series) -> list[str]:
    return [plain_number(x) if isinstance(x, float) else str(x).strip() for x in values.tolist()]


def _commonest(values: pd.Series, rows: Floats) -> tuple[list[str], Ints]:
    """Spellings of one level count as one, under the commonest. A rare level is not named."""
    texts = _texts(values)
    keys, totals, spellings = list(map(fold, texts)), Counter[str](), dict[str, str]()
    for at in np.argsort(-rows, kind="stable"):
        if keys[at]:
            totals[keys[at]] += rows[at]
            spellings.setdefault(keys[at], texts[at])
    common = totals.most_common(_MOST_LEVELS)
    kept = sorted((key for key, count in common if count >= FEWEST_ROWS), key=_in_order)
    names = list(dict.fromkeys([*map(spellings.__getitem__, kept), OTHERS]))
    places, rest = {key: at for at, key in enumerate(kept)} | {"": -1}, names.index(OTHERS)
    return names, np.array([places.get(key, rest) for key in keys], np.intp)


def _in_order(key: str) -> tuple[float, str]:
    try:
        return float(np.nan_to_num(float(key), nan=np.inf)), key
    except ValueError:
        return np.inf, key


@dataclass(frozen=True, eq=False)
class Calendar:
    """`unit` is an hour, day, week, month or year, or None for equal blocks of a number.

    A period lasts from its entry in `starts` to the next one's.
    """

    unit: str | None
    starts: Floats
    names: list[str]

    @classmethod
    def of(cls, span: TimeSpan, dated: bool, limited: str | None = None) -> "Calendar":
        """By the period that is `limited`, or else the finest that gives few enough to read."""
        first, last = span.first, span.last
        if not dated:
            ends = np.linspace(first, last, (_BLOCKS if last > first else 1) + 1)
            whole = first % 1 == last % 1 == 0
            starts = np.unique(np.ceil(ends[:-1]) if whole else ends[:-1])
            return cls(None, starts, [f"from {spell_time(x, False)}" for x in starts])
        has_hours = first % _DAY or last % _DAY
        units = [(x, _MOST_PERIODS[x]) for x in PERIODS if has_hours or x != "hour"]
        for unit, most in [(limited, _MOST_OF_A_LIMIT), *units] if limited else units:
            low, high = period_numbers(np.array([first, last]), unit)
            if high - low < most:
                return cls._from_moments(unit, _starts(np.arange(low, high + 1), unit))
        low, high = np.array([first, last]).astype("datetime64[s]").astype("datetime64[Y]")
        years = int((high - low).astype(int))
        step = 1 + years // _MOST_YEARS
        return cls._from_moments("year", low + np.arange(0, years + 1, step).astype("m8[Y]"))

    @classmethod
    def _from_moments(cls, unit: str, moments: np.ndarray) -> "Calendar":
        names = [str(x).replace("T", " ") for x in moments]
        return cls(unit, moments.astype("datetime64[s]").astype(float), names)

    def parts(self, times: Floats) -> Ints:
        """A row with no time is put after the last period, and an outlier in the nearest."""
        found = np.maximum(np.searchsorted(self.starts, times, side="right") - 1, 0)
        return np.where(np.isnan(times), len(self.starts), found)


def _starts(numbers: Ints, unit: str) -> np.ndarray:
    if unit == "week":
        return (7 * numbers - 3).astype("datetime64[D]")
    if unit == "hour":
        return (60 * numbers).astype("datetime64[m]")
    return numbers.astype("datetime64[D]" if unit == "day" else "datetime64[M]")


def limited_period(policy: Policy) -> str | None:
    """The shortest period that a limit names."""
    named = {limit.period for limit in policy.limits}
    return next((period for period in PERIODS if period in named), None)
