"""What follows from a time column: which dates and parts of dates are features."""

from dataclasses import replace

import numpy as np

from steelyard.auto.validation.label_outages import leave_out_outages
from steelyard.auto.validation.label_tests import differ_between, equal_blocks, has_bursts
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.auto.validation.time_column import RowTimes, moves_with, why_not_out_of_time
from steelyard.features.kinds import Date
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.time_span import TimeSpan

_BLOCKS_OF_TIME, _MOST_DATES_TO_PAIR = 15, 5
#: Days within which each calendar part has come round twice.
_TWO_CYCLES = {"month": 700, "day of month": 58, "weekday": 13, "hour": 1.9}


def time_like_columns(table: TrainingTable, times: RowTimes) -> list[str]:
    """The time column among the features, those that move with it, and its month, week or year."""
    instants = times.instants[table.sample.rows]
    order = np.argsort(instants, kind="stable")
    days = (np.nan_to_num(instants[order]) // 86_400).astype(np.int64)
    turns = [_changes(days, x) for x in _unrepeated_periods(days)] if times.dated else []

    def names_periods(values: Floats) -> bool:
        own = _changes(days, values[order])  # A time zone may move each by a day.
        return any(0 < len(x) == len(own) and np.abs(x - own).max() <= 1 for x in turns)

    return [
        x.name
        for x in table.tested
        if x.name == times.name
        or moves_with(x, instants)
        or (x.is_discrete and names_periods(x.values))
    ]


def _unrepeated_periods(days: Ints) -> list[Ints]:
    """Each day's year; and its month and week, unless those have come round twice."""
    years, months = (days.view("M8[D]").astype(x).view(np.int64) for x in ("M8[Y]", "M8[M]"))
    if TimeSpan.of(days).length >= _TWO_CYCLES["month"]:
        return [years]
    # Weeks start on Monday or on Sunday, and their numbers may start anew with the year.
    return [years, months, *((days + 3 + x) // 7 + y for x in (0, 1) for y in (0, years))]


def _changes(days: Ints, values: Floats | Ints) -> Ints:
    return np.asarray(days[1:][values[1:] != values[:-1]])


def add_date_distances(table: TrainingTable, time: str | None) -> None:
    """Lead time, age and tenure: each date's days from the row's own time, and from other dates."""
    dates = [
        column
        for name, column in table.columns.items()
        if isinstance(column, Date) and len(table.fields[name].distinct) > 1
    ]
    dates.sort(key=lambda column: column.name != time)
    for at, column in enumerate(dates):
        others = dates[: at if at < _MOST_DATES_TO_PAIR else 1]
        table.columns[column.name] = column.with_distances(x.name for x in others)


def go_out_of_time(table: TrainingTable, times: RowTimes, time_like: list[str]) -> bool:
    """Whether rows can be held out by their times. What misleads about later rows is left out."""
    if not times.may_be_attribute:
        leave_out_outages(table, times, time_like)
    how = "each period is decided by a model of the rows before it"
    if obstacle := times.evidence and why_not_out_of_time(table, times):
        table.say(
            f"{times.name!r} looks like the time column, but validation is not out of time: "
            f"{obstacle}."
        )
    elif times.evidence:
        table.say(
            f"{times.name!r} is taken for the time column, as {times.evidence}, so {how}. If the "
            "order of rows means nothing, say so with --time none (time=False in Python)."
        )
    else:
        table.say(f"Validation is out of time, by {times.name!r}: {how}.")
    if not times.may_be_attribute:
        _leave_out_dates(table, time_like)
    return not obstacle


def group_bursts(table: TrainingTable, times: RowTimes) -> Ints | None:
    if not has_bursts(times.instants[table.sample.rows], table.sample.codes):
        return None
    table.say("Labels come in bursts, so whole blocks of time are held out together.")
    return equal_blocks(times.instants, _BLOCKS_OF_TIME)


def _leave_out_dates(table: TrainingTable, names: list[str]) -> None:
    """Later rows lie beyond training's, where trees would repeat the last period for ever."""
    sample = table.sample
    for name in (name for name in names if name in table.columns and name not in table.keep):
        column, parts = table.columns[name], []
        if isinstance(column, Date):
            values = column.encode(table.cells[name].iloc[sample.rows])
            by_part = dict(zip(column.parts, values.T, strict=True))
            parts = _recurring_parts(sample.fields[name].values, by_part, sample.codes)
            parts += [column.parts[at] for at in column.distances]
            dates = [x for x in table.columns.values() if isinstance(x, Date)]
            measured = [x.name for x in dates if name in x.distances.values()]
            # Others are measured from it, so it must stay, and a column needs a feature.
            parts = parts or list(replace(column, parts=()).with_distances(measured[:1]).parts)
        if parts and isinstance(column, Date):
            table.columns[name] = replace(column, parts=tuple(parts))
            table.say(
                f"Of {name!r}, only what means the same on later days is a feature: "
                f"{', '.join(parts)}."
            )
        elif table.leave_out(name, "time"):
            table.say(
                f"{name!r} is no feature, since it moves with time and later rows lie beyond it; "
                f"{option('keep', name)} makes it one."
            )


def _recurring_parts(days: Floats, parts: dict[str, Floats], codes: Ints) -> list[str]:
    """The calendar parts that have come round again, less those that only mark out bursts."""
    known = np.isfinite(days)
    days, codes = days[known], codes[known]
    span = TimeSpan.of(days).length
    bursty = has_bursts(days, codes)
    return [
        part
        for part, values in parts.items()
        if span >= _TWO_CYCLES.get(part, np.inf)
        and np.ptp(values[known])
        and (not bursty or _repeats(days, values[known], _TWO_CYCLES[part] / 2, codes))
    ]


def _repeats(days: Floats, values: Floats, cycle: float, codes: Ints) -> bool:
    """Whether a part's values differ in the same way each time round. Each visit counts once."""
    order = np.lexsort((days, values))
    starts = np.r_[True, (np.diff(values[order]) != 0) | (np.diff(days[order]) > cycle / 2)]
    by_value = np.unique(values[order][starts], return_inverse=True)[1]
    return differ_between(by_value, np.cumsum(starts) - 1, codes[order])
