"""Which column is the clock, and which parts of a date can be learnt from the time it spans."""

import numpy as np
import pandas as pd
import scipy

from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.label_tests import has_bursts, has_trend, indicators
from steelyard.errors import InputError
from steelyard.features.time_column import SplitDate
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.time_span import TimeSpan

IN_ORDER = "the rows are in its order"
MERELY_DATES = "it holds dates and no age"
_BURSTS = "labels come in bursts along it"

_FEWEST_TIMES = 8
_ENOUGH_ROWS = 500
_CLOSELY = 0.96
_LONGEST_LOG = 15 * 365
#: Days within which each calendar part has come round twice.
_TWICE_ROUND = {"month": 700, "day of month": 58, "weekday": 13, "hour": 1.9}
_CYCLIC = {"day": 31, "week": 53, "time": 2400}


def find_clock(fields: list[Field], codes: Ints) -> tuple[Field, str] | None:
    """The column that says when each row happened, and the evidence."""
    found = [
        (field, why)
        for field in fields
        if field.kind in ("date", "number") and (why := _why_clock(field, codes))
    ]
    # Of several dates, the event comes after those that describe it, such as an account's opening.
    return max(
        found,
        key=lambda pair: (
            pair[0].named_as_time,
            pair[0].kind == "date",
            _in_order(pair[0], codes),
            np.nanmedian(pair[0].values) if pair[0].kind == "date" else len(pair[0].distinct),
        ),
        default=None,
    )


def split_date(fields: list[Field], codes: Ints) -> SplitDate | None:
    """Columns of the year, month and day that make up a date, if the rows are in its order."""
    named = {" ".join(x.words): x for x in fields if x.is_whole and np.isfinite(x.values).all()}
    parts = [named[word] for word in ("year", "month", "day") if word in named]
    if not {"year", "month"} <= named.keys():  # With no year, they are seasons that come round.
        return None
    names = tuple(part.name for part in parts)
    split = SplitDate("-".join(names), made_of=names)
    try:
        date = Field.of(split, split.joined([pd.Series(part.values) for part in parts]))
    except InputError:
        return None
    return split if len(date.distinct) >= _FEWEST_TIMES and _in_order(date, codes) else None


def _why_clock(field: Field, codes: Ints) -> str | None:
    known = np.isfinite(field.values)
    if len(field.distinct) < _FEWEST_TIMES or known.mean() < 0.9:
        return None
    if field.named_as_attribute:  # `opened` may be an account's age, or the time of a ticket.
        is_log = field.kind == "date" and _in_order(field, codes)
        return _BURSTS if is_log and has_bursts(field.places[known], codes[known]) else None
    in_order = _in_order(field, codes)
    values, places, codes = field.values[known], field.places[known], codes[known]
    if field.kind == "number":
        if field.named_as_individual or field.named_as_id or field.named_as_category:
            return None
        if "month" in field.words and values.max() <= 12:  # Part of a date, and it comes round.
            return None
        if field.named_as_time and in_order:
            return IN_ORDER
        if _are_stamps(values) and (field.named_as_time or in_order):
            return "its numbers are dates"
        cyclic = any(values.max() <= _CYCLIC.get(word, 0) for word in field.words)
        suspect = field.named_as_time and not cyclic
        # Sorted by a measurement, a file shows a smooth curve. Only time brings bursts.
        suspect |= in_order and 5 * len(field.distinct) > len(codes) and not field.is_whole
        return _BURSTS if suspect and has_bursts(places, codes) else None
    if field.named_as_time:
        return IN_ORDER if in_order else "it dates the rows"
    if TimeSpan.of(values).length > _LONGEST_LOG:
        return None
    if in_order:
        return IN_ORDER
    if has_bursts(places, codes):
        return _BURSTS
    # A steady effect in a file of another order is that of an age, such as a licence's.
    return None if has_trend(places, codes) else MERELY_DATES


def _in_order(field: Field, codes: Ints) -> bool:
    """Whether the file runs through the values, or does so for each class in turn."""
    known = np.isfinite(field.values)
    by_class = (field.places[known & (codes == code)] for code in range(codes.max() + 1))
    runs = [places for places in by_class if len(places) > 2]
    steps = (max(1, len(run) // _ENOUGH_ROWS) for run in runs)
    return bool(runs) and all(
        _go_together(run[::step], np.arange(0, len(run), step))
        for run, step in zip(runs, steps, strict=True)
    )


def _go_together(one: Ints | Floats, other: Ints | Floats) -> bool:
    """Spearman's correlation is near 1 or -1. Wide tables call this thousands of times."""
    one, other = (_centred_ranks(values) for values in (one, other))
    return bool(abs(one @ other) > _CLOSELY * np.sqrt((one @ one) * (other @ other)))


def _centred_ranks(values: Ints | Floats) -> Floats:
    ordered = np.sort(values)
    return ordered.searchsorted(values) + ordered.searchsorted(values, "right") - float(len(values))


def _are_stamps(values: Floats) -> bool:
    """Seconds or milliseconds since 1970, or dates written like 20250131."""
    span = TimeSpan.of(values)
    low, high, values = span.first, span.last, values[~span.outliers(values)]
    if any(9e8 * unit < low and high < 2.6e9 * unit for unit in (1, 1e3, 1e6, 1e9)):
        return bool(high - low < 0.3 * low)
    day, month = values % 100, values // 100 % 100
    valid = (day >= 1) & (day <= 31) & (month >= 1) & (month <= 12)
    return bool(low > 19_700_000 and high < 21_000_000 and valid.all())


def moves_with(field: Field, times: Floats) -> bool:
    """Whether the column is the clock again in other units: a day number, a date of dispatch."""
    known = np.isfinite(field.values)
    if field.kind not in ("date", "number") or known.mean() < 0.5 or len(field.distinct) < 4:
        return False
    step = max(1, len(times) // (10 * _ENOUGH_ROWS))
    return _go_together(field.values[known][::step], times[known][::step])


def recurring_parts(days: Floats, parts: dict[str, Floats], codes: Ints) -> list[str]:
    """The calendar parts that have come round again, less those that only mark out bursts."""
    known = np.isfinite(days)
    days, codes = days[known], codes[known]
    span = TimeSpan.of(days).length
    bursty = has_bursts(days, codes)
    return [
        part
        for part, values in parts.items()
        if span >= _TWICE_ROUND.get(part, np.inf)
        and np.ptp(values[known])
        and (not bursty or _repeats(days, values[known], _TWICE_ROUND[part] / 2, codes))
    ]


def _repeats(days: Floats, values: Floats, cycle: float, codes: Ints) -> bool:
    """Whether a part's values differ in the same way each time round. A visit is one witness."""
    order = np.lexsort((days, values))
    starts = np.r_[True, (np.diff(values[order]) != 0) | (np.diff(days[order]) > cycle / 2)]
    visits = np.cumsum(starts) - 1
    visited = values[order][starts]
    for own in indicators(codes):
        shares = np.bincount(visits, own[order]) / np.bincount(visits)
        by_value = [shares[visited == value] for value in np.unique(visited)]
        if not any(map(np.ptp, by_value)) or scipy.stats.f_oneway(*by_value).pvalue < 0.01:
            return True
    return False
