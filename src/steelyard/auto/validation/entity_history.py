"""What follows from named entities: which ids may be features, and which history is."""

from dataclasses import replace

import numpy as np
import pandas as pd

from steelyard.auto.rows import Rows
from steelyard.auto.validation.feature_selection import select_features
from steelyard.auto.validation.log_rows import LogRows
from steelyard.auto.validation.probe import common_levels
from steelyard.auto.validation.table import MOST_IDS, TrainingTable
from steelyard.errors import listed
from steelyard.estimator.base import Training
from steelyard.estimator.folds import group_codes, out_of_time_splits
from steelyard.history.events import LABEL, NA, POSITIVE, TIME
from steelyard.history.log import Log
from steelyard.history.planning import plan, with_roles, with_whole_past
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.thinning import thinned_weights

_MOST_TRIED_OF_A_CLASS = 12_000
_FEWEST_IDS, _MOST_SUGGESTED = 10, 4
#: The periods of selection, as shares of the rows. They end just before starts of the search's.
_STARTS = (0.16, 0.29, 0.52, 0.75)
_LONGEST_WARM_UP = 1 / 3


def withheld_columns(logged: LogRows) -> dict[str, str]:
    """The columns of a log that are never features, with the reason for each."""
    reasons = {name: "entity" for name, size in logged.sizes.items() if size > MOST_IDS}
    if logged.log.outcomes.arrival is not None:
        reasons[logged.log.outcomes.arrival] = "label time"
    return reasons


def clustering(logged: LogRows) -> tuple[str, Ints] | None:
    """The entity of many ids within which positives bunch most, and a number for each row's id."""
    positive, units = logged.rows[LABEL] == POSITIVE, {}
    for name in (name for name, size in logged.sizes.items() if size > MOST_IDS):
        keys = logged.rows[name]
        units[name] = group_codes(np.where(keys == NA, np.nan, pd.factorize(keys)[0]), len(keys))
    return max(
        units.items(), key=lambda x: np.square(np.bincount(x[1], positive)).sum(), default=None
    )


def warm_up_share(training: Training, logged: LogRows, spec: HistorySpec) -> float:
    """The share of the rows that had less history behind them than the model looks at."""
    early = logged.rows[TIME] < logged.events.span.first + spec.reach
    return min(float(np.average(early, weights=training.weights)), _LONGEST_WARM_UP)


def with_selection_times(rows: Rows, logged: LogRows, selected: Floats) -> Rows:
    """The search's rows, knowing when each of the history's features was selected."""
    assert rows.times is not None
    ticks = logged.rows[TIME][rows.originals].astype(np.float64)
    ranks = [rows.times[ticks <= time].max(initial=-1) for time in selected]
    return replace(rows, selected_after=np.array(ranks))


def choose_history(
    logged: LogRows, table: TrainingTable, matrix: Floats, most: int, seed: int
) -> tuple[HistorySpec, Floats]:
    """The history that helps beside the table's remaining columns, and is made from those alone.

    `matrix` has those columns' features. Also gives the time after which each feature was selected.
    """
    numbers = logged.log.number_names  # One that has turned out to be an id has no mean.
    followed = [name for name, x in table.columns.items() if x.is_amount or name not in numbers]
    windowed = with_roles(plan(logged.log.narrowed(followed), logged.events), logged.events)
    spec = with_whole_past(windowed, logged.events)
    codes = (logged.rows[LABEL] == POSITIVE).astype(np.intp)
    most = min(most, _MOST_TRIED_OF_A_CLASS)
    tried = thinned_weights(codes, table.training.weights, most, seed) > 0
    events, count = logged.rows.where(tried), int(tried.sum())

    schema, ones = table.schema, np.ones(count)
    own = np.array([x.kind != "text" for x in schema.columns], bool)[schema.sources]
    matrix, levels = common_levels(matrix[np.ix_(tried, own)], schema.level_counts[own])
    starts = np.quantile(logged.rows[TIME], _STARTS, method="lower")
    splits = out_of_time_splits(events[TIME], starts, logged.arrivals[tried])
    rows = Rows(matrix, levels, codes[tried], 2, ones, np.arange(count), ones, events[TIME])
    rows, candidates = replace(rows, splits=splits), spec.values_for(logged.events, events)
    whole_past = np.arange(len(spec.features)) >= len(windowed.features)
    selected = select_features(spec, whole_past, candidates, rows, seed)
    # A model of a log always takes a history, so that a refit breaks no program that uses it.
    selected[0] = -np.inf if (selected == np.inf).all() else selected[0]
    kept = np.flatnonzero(selected < np.inf)
    chosen = replace(spec, features=tuple(spec.features[at] for at in kept))
    entities = ", ".join(f"{name!r} ({size:,} ids)" for name, size in logged.sizes.items())
    doubt = " None clearly helped out of time, so a fit without entities may do as well."
    table.say(
        f"Of {len(spec.features):,} features of the history of {entities}, {len(kept)} are used. "
        f"New rows need the {chosen.spoken_reach} before them as --history (history= in Python)."
        + ("" if np.isfinite(selected).any() else doubt)
    )
    table.say(_use_of_labels(spec.log))
    return chosen, selected[kept]


def _use_of_labels(log: Log) -> str:
    if log.outcomes.arrival is not None:
        return f"A label counts from its {log.outcomes.arrival!r} on, also in validation."
    if log.outcomes.delay is not None:
        wait = log.timeline.spoken(log.outcomes.delay)
        return f"A label counts from {wait} after its row, also in validation."
    return (
        "No earlier label is used. Say when labels become known, with --label-delay 7d or "
        "--label-time COL (label_delay= or label_time= in Python), to add the count, rate and "
        f"recency of known positives for each {listed(log.entities)}, which often say the most."
    )


def suggest(table: TrainingTable, found: list[str]) -> list[str]:
    """In a table with times, the entities to offer: those found, and others named like one."""
    ids = (x for x in table.tested if x.named_as_individual and x.is_discrete)
    named = (x.name for x in ids if _FEWEST_IDS <= len(x.distinct) <= len(x.values) / 3)
    offered = [name for name in dict.fromkeys([*found, *named]) if name not in table.keep]
    if entities := offered[:_MOST_SUGGESTED]:
        table.say(
            f"With a time column and repeated {listed(entities)}, this looks like a log, in which "
            "each one's history often says more than a row alone. To learn from it, fit with "
            "--entity (entities= in Python)."
        )
    return entities
