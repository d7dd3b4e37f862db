"""From what a user names to a `Log`."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import column_names, find_columns, to_pandas
from steelyard.errors import InputError, held_warnings
from steelyard.features.kinds import Column, fit_column
from steelyard.features.time_column import SplitDate, named_times
from steelyard.history.events import NEVER
from steelyard.history.keys import IdFormat
from steelyard.history.log import Log, LogLabels, read_numbers
from steelyard.history.rolling import BITS, Values
from steelyard.history.timeline import A_DAY, MOST_TICKS, Timeline, read_duration
from steelyard.numerics.arrays import Floats
from steelyard.values.roles import ColumnRoles

_MOST_NUMBERS, _MOST_CATEGORIES = 32, 8
_ROWS_LOOKED_AT = 50_000
# In a window's sums, a number counts up to this many times as far from the median as 99% are.
_HEADROOM = 2048


def name_list(names: Any) -> list[str]:
    """From None, one name or several."""
    return [] if names is None else [str(x) for x in np.atleast_1d(np.asarray(names, object))]


def named_frame(X: Any) -> pd.DataFrame:
    return to_pandas(X).set_axis(column_names(X), axis=1)


def label_weights(labels: pd.Series, weights: Floats | None = None) -> pd.Series:
    """The weight of each label, missing ones apart."""
    positions, distinct = pd.factorize(labels)
    counts = np.bincount(positions + 1, weights, len(distinct) + 1)[1:]
    kept = [bool(str(label).strip()) for label in distinct]
    return pd.Series(counts, np.asarray(distinct, object))[kept]


def check_log_roles(roles: ColumnRoles) -> None:
    """What can be refused before any row is read."""
    if not roles.entities:
        raise InputError(
            "History needs an entity, such as a card or a machine, whose past it can follow. "
            "Name its column with --entity (entities= in Python)."
        )
    if roles.time is False:
        raise InputError(
            "An entity's history needs rows in order of time, so it cannot go with --time "
            "none (time=False in Python). Name the column of times."
        )
    if roles.label_delay is not None and roles.label_time is not None:
        raise InputError(
            "Give one delay for all labels (--label-delay) or a column with each label's own "
            "time (--label-time), not both."
        )
    if roles.label_delay is not None:
        read_duration(roles.label_delay, "The label delay")


def fit_log(
    rows: pd.DataFrame, roles: ColumnRoles, target: Any, counts: pd.Series, free: Collection[str]
) -> Log:
    """`counts` is the weight of each label, and `free` the columns that may be followed."""
    names = list(rows.columns)

    def spelled(wanted: Any, why: str) -> list[str]:
        return [names[at] for at in find_columns(name_list(wanted), names, why)]

    entities = tuple(dict.fromkeys(spelled(roles.entities, "which is named as an entity")))
    times = named_times(rows, str(roles.time), "which is named as the time")
    time, split = str(times.name), SplitDate.named(times.name, names)
    arrival = next(iter(spelled(roles.label_time, "which is named as the label time")), None)
    taken = [*entities, time, arrival, *(split.made_of if split else ())]
    if twice := [name for name in (time, arrival) if taken.count(name) > 1]:
        raise InputError(
            f"{twice[0]!r} is given two roles. The time, the label time and the entities must be "
            "different columns."
        )
    timeline = Timeline.fit(time, times)
    timeline = replace(timeline, column=split or timeline.column)
    delay, slack = None, 0
    if roles.label_delay is not None:
        delay = timeline.ticks_in(roles.label_delay, "The label delay")
    elif arrival is not None:
        delay, slack = _waits(timeline, times, rows[arrival])
    negative = int(counts.argmax()) if len(counts) else 0
    target = None if target in (None, "") else str(target)
    outcomes = LogLabels(target, tuple(counts.index.tolist()), negative, arrival, delay, slack)

    some = rows.iloc[:: -(-len(rows) // _ROWS_LOOKED_AT)]
    others = (name for name in names if name in free and name not in (*taken, target))
    with held_warnings():  # The model warns of these cells when it reads them.
        columns = [x for x in (fit_column(name, some[name]) for name in others) if _varies(x, some)]
    numbers = tuple(column for column in columns if column.is_amount)[:_MOST_NUMBERS]
    categories = tuple(x.name for x in columns if 0 < len(x.levels) <= len(some) / 2)
    scales = np.reshape([_scale(read_numbers(x, some[x.name])) for x in numbers], (-1, 2))
    id_formats = {name: IdFormat.fit(rows[name]) for name in entities}
    categories = categories[:_MOST_CATEGORIES]
    return Log(timeline, entities, categories, numbers, scales, outcomes, id_formats=id_formats)


def _varies(column: Column, rows: pd.DataFrame) -> bool:
    return len(column.levels) > 1 or (column.is_amount and rows[column.name].nunique() > 1)


def _waits(timeline: Timeline, times: pd.Series, arrivals: pd.Series) -> tuple[int, int]:
    """The most for which a label is awaited, and the slack in its time.

    That is twice the longest wait seen: without a limit, no event could ever be forgotten.
    """
    starts, ends = (timeline.read(values, str(values.name)) for values in (times, arrivals))
    waits = (ends - starts)[(starts != NEVER) & (ends != NEVER)]
    if not len(waits):
        raise InputError(
            f"{arrivals.name!r} is empty in every labelled row. It should hold the time at which "
            "each label became known; or give a label delay in its place."
        )
    slack = A_DAY * (timeline.are_days(arrivals) and not timeline.are_days(times))
    return int(np.clip(2 * (waits.max() + slack), 1, MOST_TICKS)), slack


def _scale(numbers: Values) -> tuple[float, float]:
    """A centre, and a power of two as the step, so that whole numbers are summed exactly."""
    known = numbers[~np.isnan(numbers)].astype(np.float64)
    if not len(known):
        return 0.0, 1.0
    distances = np.abs(known - np.median(known))
    reach = np.quantile(distances, 0.99) or distances.max() or 1.0
    step = 2.0 ** (np.ceil(np.log2(reach * _HEADROOM)) - BITS)
    return float(np.rint(np.median(known) / step) * step), float(step)
