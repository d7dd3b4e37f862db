"""From a log as it is given, to its events and the rows that can be learnt from."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import as_table, check_length, has_names, refuse_name
from steelyard._support.names import locate, locate_one
from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.time_column import time_candidates
from steelyard.errors import InputError, held_warnings, warn
from steelyard.estimator.inputs import check_weights
from steelyard.estimator.parameters import undropped_columns
from steelyard.features.kinds import fit_column
from steelyard.features.time_column import SplitDate, time_cells
from steelyard.history.events import LABEL, NEGATIVE, TIME, Events
from steelyard.history.label_maturity import find_immature_labels, known_at, typical_wait
from steelyard.history.log import Log, as_series
from steelyard.history.planning import check_span, count_values
from steelyard.history.roles import check_log_roles, fit_log, label_weights, name_list, named_frame
from steelyard.numerics.arrays import Ints
from steelyard.numerics.thinning import thinned_weights
from steelyard.values.roles import ColumnRoles

#: Reads every row of a log, of which the rows given to `fit` are a sample.
WholeLog = Callable[[Log], Events]

_LONGEST_WAIT = 0.7
_ROWS_LOOKED_AT = 20_000


@dataclass(frozen=True, eq=False)
class LogRows:
    """
    Attributes
    ----------
    events : every row of the log.
    rows, kept : those to learn from, and their positions among the rows that were given.
    arrivals : when each of their labels may be learnt from, in ticks.
    sizes : how many values each entity has.
    choices : what was settled on the way, in sentences.
    """

    log: Log
    events: Events
    rows: Events
    kept: Ints
    arrivals: Ints
    sizes: dict[str, int]
    choices: list[str]


def open_log(
    roles: ColumnRoles, given: dict[str, Any], whole: WholeLog | None, most: int, seed: int
) -> tuple[LogRows, dict[str, Any]]:
    """Narrow `fit`'s arguments to rows with mature labels, and to at most `most` of a class."""
    check_log_roles(roles)
    X, y, groups = as_table(given["X"]), given["y"], given["groups"]
    if not has_names(X):
        raise InputError("entities names columns, so X must be a frame with named columns.")
    refuse_name("y", y)
    frame, labels = named_frame(X), as_series(y)
    check_length("y", labels, len(frame))
    if groups is not None:
        check_length("groups", groups, len(frame))
    weights, choices = check_weights(given["sample_weight"], len(frame)), list[str]()
    counts = label_weights(labels, weights)
    if len(counts) < 2:
        raise InputError("The log has labels of only one class, or none; two classes are needed.")

    time, names = roles.time, list(frame.columns)
    if not time and given["times"] is not None:
        time = getattr(given["times"], "name", None)
        if locate_one(time, names) is None and not SplitDate.named(time, names):
            raise InputError(
                "With entities, the time is a column of the table: name it with time=."
            )
    if time is None:
        time = _found_time(roles, frame)
        choices.append(f"{time!r} is taken for the time column; --time names another.")
    free = [names[at] for at in undropped_columns(names, roles.drop)]
    log = fit_log(frame, replace(roles, time=time), getattr(y, "name", None), counts, free)
    events = whole(log) if whole else None
    rows = log.read(frame, labels)
    events = rows if events is None else events
    check_span(log, events)
    if outliers := log.timeline.name_outliers(events):
        warn(outliers, code="time_outliers", column=log.time)

    weights[rows[LABEL] < NEGATIVE] = 0
    if immature := find_immature_labels(log, events):
        weights[rows[TIME] > immature.after] = 0
        warn(immature.note)
    _check_wait(log, events, rows.where(weights > 0))
    thinned = thinned_weights(np.maximum(pd.factorize(labels)[0], 0), weights, most, seed)
    kept, sizes = np.flatnonzero(thinned), {x: count_values(events, x) for x in log.entities}
    frame, rows = frame.iloc[kept], rows.where(thinned > 0)
    return LogRows(log, events, rows, kept, known_at(log, rows), sizes, choices), {
        "X": frame,
        "y": _as_classes(labels).iloc[kept],
        "sample_weight": thinned[kept],
        "groups": None if groups is None else np.asarray(groups)[kept],
        "times": None if roles.time else time_cells(frame, log.timeline.column),
    }


def _as_classes(labels: pd.Series) -> pd.Series:
    """pandas makes floats of whole numbers to hold NaN; the classes are still 0 and 1."""
    return labels.convert_dtypes() if labels.dtype.kind == "f" and labels.hasnans else labels


def _found_time(roles: ColumnRoles, frame: pd.DataFrame) -> str:
    taken = locate([*roles.entities, *name_list(roles.label_time)], list(frame.columns))
    step = -(-len(frame) // _ROWS_LOOKED_AT)
    others = (cells[::step] for at, (_, cells) in enumerate(frame.items()) if at not in taken)
    with held_warnings():
        fields = [Field.of(fit_column(str(cells.name), cells), cells) for cells in others]
    for field in time_candidates(fields):
        if field.days is not None or field.named_as_time:
            return field.name
    raise InputError(
        "An entity's history needs the time of each row, and no column holds times. "
        "Name it with --time (time= in Python)."
    )


def _check_wait(log: Log, events: Events, mature: Events) -> None:
    wait, timeline = typical_wait(log, events), log.timeline
    span = mature.span.length if len(mature) else 0
    if wait > _LONGEST_WAIT * span:
        raise InputError(
            f"Labels take {timeline.spoken(wait)} to arrive, and the rows that have theirs cover "
            f"only {timeline.spoken(span)}. That leaves none to judge a model on. Check the label "
            "delay and its unit, or use a longer log."
        )
