"""What follows from a time column: which dates and parts of dates are features."""

from dataclasses import replace

import numpy as np
import scipy

from steelyard.auto.validation.label_tests import has_bursts, indicators
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.auto.validation.time_column import RowTimes, moves_with
from steelyard.features.kinds import Date
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.time_span import TimeSpan

#: Days within which each calendar part has come round twice.
_TWICE_ROUND = {"month": 700, "day of month": 58, "weekday": 13, "hour": 1.9}


def columns_of_time(table: TrainingTable, times: RowTimes) -> list[str]:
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
        or ((x.kind == "category" or x.is_whole) and names_periods(x.values))
    ]


def _unrepeated_periods(days: Ints) -> list[Ints]:
    """Each day's year; and its month and week, unless those have come round twice."""
    years, months = (days.view("M8[D]").astype(x).view(np.int64) for x in ("M8[Y]", "M8[M]"))
    if TimeSpan.of(days).length >= _TWICE_ROUND["month"]:
        return [years]
    # Weeks start on Monday or on Sunday, and their numbers may start anew with the year.
    return [years, months, *((days + 3 + x) // 7 + y for x in (0, 1) for y in (0, years))]


def _changes(days: Ints, values: Floats | Ints) -> Ints:
    return np.asarray(days[1:][values[1:] != values[:-1]])


def say_out_of_time(table: TrainingTable, times: RowTimes) -> None:
    how = "each period is decided by a model of the rows before it"
    if times.evidence is None:
        table.say(f"Validation is out of time, by {times.name!r}: {how}.")
    else:
        table.say(
            f"{times.name!r} is taken for the time column, as {times.evidence}, so {how}. If the "
            "order of rows means nothing, say so with --time none (time=False in Python)."
        )


def leave_out_dates(table: TrainingTable, names: list[str]) -> None:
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
