"""Out-of-time validation: by which column, which dates are learnt from, and which rows."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import column_names, refuse_name
from steelyard.auto.rows import Rows
from steelyard.auto.validation.entities import find_entities
from steelyard.auto.validation.label_outages import find_outages
from steelyard.auto.validation.label_tests import has_bursts, has_trend
from steelyard.auto.validation.recency import choose_half_life, positions
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.auto.validation.time_column import (
    IN_ORDER,
    MERELY_DATES,
    find_clock,
    moves_with,
    recurring_parts,
    split_date,
)
from steelyard.errors import InputError, warn
from steelyard.estimator.base import Training
from steelyard.estimator.folds import plan_splits
from steelyard.features.kinds import Date, Number, fit_column
from steelyard.features.time_column import SplitDate, named_times, read_clock, spell_time
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.time_span import TimeSpan

_FEWEST_RARE_ROWS, _FEWEST_IF_CALM = 40, 120
#: In a log, one entity's trouble makes dozens of positives, so that many may be absent by chance.
_LONGEST_LULL = 100


@dataclass(frozen=True, eq=False)
class Timing:
    """Each row's time. `column` is None for values that are no column of the table.

    `evidence` says why the column was taken for the clock; None if the user gave it.
    """

    name: str
    instants: Floats
    dated: bool
    column: Date | Number | None
    evidence: str | None = None
    has_gaps: bool = False


def given_timing(time: Any, training: Training) -> Timing | None:
    """The clock that `time=` names, or that `times=` holds."""
    times, names = training.times, column_names(training.table)
    if time is not None and times is not None:
        raise InputError("Give time=, a column's name, or fit(times=), the values, but not both.")
    if time is not None and time is not False:
        if not isinstance(time, str):
            raise InputError(
                "time takes a column's name, or False if rows are exchangeable. The values "
                "themselves go to fit(times=)."
            )
        times = named_times(training.table, time, "which time names")
    if times is None:
        return None
    refuse_name("times", times)
    if len(times) != len(training.codes):
        raise InputError(f"times has {len(times):,} values for {len(training.codes):,} rows.")
    name = str(getattr(times, "name", None) or "times")
    times = times if isinstance(times, pd.Series) else pd.Series(np.asarray(times))
    clock = read_clock(times, name)
    for row in np.flatnonzero(np.isnan(clock.instants))[:1]:
        raise InputError(f"{name!r} is empty in row {row + 1:,}; each row needs its time.")
    column = fit_column(name, times) if name in names else SplitDate.named(name, names)
    if column and not clock.dated:  # Long digits may have passed for a code.
        column = Number(name, habits=column.habits)
    return Timing(name, clock.instants, clock.dated, _as_clock(column))


def found_timing(table: TrainingTable) -> Timing | None:
    codes = table.sample.codes
    if not (found := find_clock(table.tested, codes)):
        if not (split := split_date(table.tested, codes)):
            return None
        return _found(split, split.joined([table.cells[x] for x in split.made_of]), IN_ORDER)
    field, evidence = found
    # On so little evidence, it is safer to hold individuals out together than to go forward.
    if evidence == MERELY_DATES and find_entities(table.tested, [], codes):
        return None
    return _found(table.columns[field.name], table.cells[field.name], evidence)


def _found(column: Any, cells: pd.Series, evidence: str) -> Timing:
    clock = read_clock(cells, column.name, _as_clock(column))
    # A row with no time is only learnt from.
    known = np.isfinite(clock.instants)
    instants = np.where(known, clock.instants, TimeSpan.of(clock.instants).first)
    return Timing(column.name, instants, clock.dated, _as_clock(column), evidence, not known.all())


def warn_of_outliers(timing: Timing) -> None:
    span, spell = TimeSpan.of(timing.instants), partial(spell_time, dated=timing.dated)
    if outliers := span.name_outliers(timing.instants, timing.name, spell):
        warn(outliers, code="time_outliers", column=timing.name)


def _as_clock(column: Any) -> Date | Number | None:
    return column if isinstance(column, Date | Number) else None


def columns_of_time(table: TrainingTable, timing: Timing) -> list[str]:
    """The clock among the features, and those that move with it."""
    times = timing.instants[table.sample.rows]
    return [x.name for x in table.tested if x.name == timing.name or moves_with(x, times)]


def forget_dates(table: TrainingTable, names: list[str]) -> None:
    """Later rows lie beyond training's, where trees would repeat the last period for ever."""
    sample = table.sample
    for name in (name for name in names if name not in table.keep):
        column, parts = table.columns[name], []
        if isinstance(column, Date):
            values = column.encode(table.cells[name].iloc[sample.rows])
            by_part = dict(zip(column.parts, values.T, strict=True))
            parts = recurring_parts(sample.fields[name].values, by_part, sample.codes)
        if parts and isinstance(column, Date):
            table.columns[name] = replace(column, parts=tuple(parts))
            table.say(
                f"Of {name!r}, only calendar parts that have come round again are features: "
                f"{', '.join(parts)}."
            )
        elif table.leave_out(name, "time"):
            table.say(
                f"{name!r} is no feature, since it moves with time and later rows lie beyond it; "
                f"{option('keep', name)} makes it one."
            )


def skip_unrecorded(table: TrainingTable, timing: Timing, of_time: list[str]) -> None:
    """Give no weight to the rows of a stretch in which a class was not recorded."""
    sample, labels = table.sample, [str(label) for label in table.training.classes]
    times = timing.instants[sample.rows]
    fields = [x for x in table.tested if x.name not in of_time and x.kind != "other"]
    weights = table.training.weights.copy()
    for stretch in find_outages(fields, times, sample.codes, sample.weights):
        if table.is_log and stretch.expected < _LONGEST_LULL:
            continue
        start, stop = times[stretch.rows].min(), times[stretch.rows].max()
        rows = (timing.instants >= start) & (timing.instants <= stop)
        seen = weights[rows & (table.training.codes == stretch.code)].sum()
        table.say(
            f"From {spell_time(start, timing.dated)} to {spell_time(stop, timing.dated)} there are "
            f"{seen:,.0f} {labels[stretch.code]!r} rows, where about {stretch.expected:,.0f} were "
            f"due. They seem not to have been recorded, so the {weights[rows].sum():,.0f} rows of "
            "that stretch take no part.",
            loudly=True,
        )
        weights[rows] = 0
    if (weights != table.training.weights).any():
        table.set_weights(weights)


def why_not_forward(table: TrainingTable, timing: Timing, groups: Ints | None) -> str | None:
    """What keeps a clock that was found, and not asked for, from being used."""
    rows, codes = table.sample.rows, table.sample.codes
    times = np.unique(timing.instants[rows], return_inverse=True)[1]
    rare = len(codes) - np.bincount(codes).max()
    # Going forward judges only the later rows, which a small table can afford only with a reason.
    is_calm = timing.evidence != IN_ORDER and not (
        has_bursts(times, codes) or has_trend(times, codes)
    )
    if rare < (_FEWEST_IF_CALM if is_calm else _FEWEST_RARE_ROWS):
        return "there are too few rare rows"
    try:
        splits = plan_splits(codes, rows if groups is None else groups[rows], times, 5, 1, 0)
    except InputError:
        return "it has too few periods" if groups is None else "the groups span its periods"
    if any(len(train) < 0.3 * np.sum(times < times[held].min()) for train, held in splits):
        return "the groups span its periods"
    judged = np.concatenate([held for _, held in splits[1:]])
    if any(len(part) - np.bincount(codes[part]).max() < 5 for part in (splits[1][0], judged)):
        return "the classes lie in different periods"
    return None


def say_forward(table: TrainingTable, timing: Timing) -> None:
    how = "each period is decided by a model of the rows before it"
    if timing.evidence is None:
        table.say(f"Rows are held out forward in time on {timing.name!r}: {how}.")
    else:
        table.say(
            f"{timing.name!r} is taken for the clock, as {timing.evidence}, so {how}. If the "
            "order of rows means nothing, say so with --time none (time=False in Python)."
        )


def prefer_recent(
    table: TrainingTable, timing: Timing, rows: Rows, warming: float = 0.0
) -> tuple[Rows, float | None]:
    """The rows with weights that fade, if that does better; and the half-life in real rows.

    The first `warming` share of the rows had too short a history. That is no sign of change.
    """
    assert rows.times is not None
    warm = np.flatnonzero(positions(rows) >= warming)
    arrivals = None if rows.arrivals is None else rows.arrivals[warm]
    life = choose_half_life(rows.take(warm) if warming else rows, rows.times[warm], arrivals)
    if life is None:
        foretold = rows.matrix.shape[1] > sum(len(x.parts) for x in table.columns.values())
        return replace(rows, in_bursts=not foretold and has_bursts(rows.times, rows.codes)), None
    life, weights = life * (1 - warming), table.training.weights
    count, span = (
        life * weights.sum(),
        np.ptp(np.quantile(timing.instants[weights > 0], [0.1, 0.9])),
    )
    days = life * span / 0.8 / 86_400
    about = f" (about {days:,.0f} days)" if timing.dated and days >= 2 else ""
    table.say(
        "Recent rows count for more, because that did better going forward: a row's weight "
        f"halves with every {count:,.0f} later rows{about}."
    )
    return replace(rows, recency=0.5 ** ((1 - positions(rows)) / life)), round(float(count))
