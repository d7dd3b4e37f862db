"""From a user's table to the rows that a search or a comparison may learn from."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steelyard._support.frames import column_names, select_columns
from steelyard.auto.rows import Rows
from steelyard.auto.search.budget import MOST_ROWS_OF_A_CLASS
from steelyard.auto.validation import entity_history, leakage, out_of_time
from steelyard.auto.validation.checks import warn_of_rows
from steelyard.auto.validation.duplicates import merge_duplicates
from steelyard.auto.validation.entities import Entity, find_entities, group_entities, settle_ids
from steelyard.auto.validation.identifiers import leave_out_identifiers, leave_out_non_features
from steelyard.auto.validation.log_rows import LogRows
from steelyard.auto.validation.near_duplicates import group_near_duplicates
from steelyard.auto.validation.recency import prefer_recent
from steelyard.auto.validation.table import TrainingTable
from steelyard.auto.validation.time_column import RowTimes, find_times, given_times
from steelyard.errors import held_warnings, warn
from steelyard.estimator.base import Training
from steelyard.estimator.folds import Split, group_codes, plan_splits
from steelyard.features.kinds import Category, Date, Number
from steelyard.features.schema import TableSchema
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Ints
from steelyard.values.roles import ColumnRoles


@dataclass(frozen=True, eq=False)
class ValidationPlan:
    """
    Attributes
    ----------
    training : the rows as given, with only the safe features. Its `groups` are the units that an
        interval resamples, and it has `times`, as seconds or plain numbers, if validation is out
        of time.
    rows : the same rows as the search takes them.
    used_columns : the position in the table of each column of `schema`.
    history : for a log, the features of its history, which follow the schema's in `rows`.
    group_name : the column that gave the units, if one was found.
    summary : what was chosen, as `AutoCostClassifier.validation_` has it.
    """

    training: Training
    rows: Rows
    schema: TableSchema
    used_columns: Ints
    time_column: Date | Number | None
    history: HistorySpec | None
    group_name: str | None
    summary: dict[str, Any]

    @property
    def identifiers(self) -> list[str]:
        return [name for name, why in self.summary["left_out"].items() if why == "identifier"]

    @property
    def ids(self) -> list[str]:
        """The columns of `schema` that name individuals."""
        return [self.schema.columns[at].name for at in self.schema.sources[[*self.rows.ids]]]

    def splits(self, folds: int, repeats: int, seed: int) -> list[Split]:
        """Positions in `rows`, to learn from and to hold out."""
        rows = self.rows
        return plan_splits(rows.codes, rows.units, rows.times, folds, repeats, seed, rows.arrivals)


def plan_validation(
    data: Training,
    roles: ColumnRoles,
    seed: int,
    cost_columns: Collection[str] = (),
    most: int = MOST_ROWS_OF_A_CLASS,
    logged: LogRows | None = None,
) -> ValidationPlan:
    """Choose the safe columns, and how to hold rows out. At most `most` of a class are kept."""
    given = given_times(roles.time, data)
    if data.groups is not None:
        data = replace(data, groups=group_codes(data.groups, len(data.codes)))
    withheld = entity_history.withheld_columns(logged) if logged else {}
    with held_warnings() as of_cells:
        table = TrainingTable(data, roles, withheld)
    names = list(table.columns)

    times, time_like, entities = _check_columns(table, given, roles, {*cost_columns})
    id_names = [entity.field.name for entity in entities if entity.is_name]

    out_of_time.add_date_distances(table, times.name if times else None)
    forward = times if times and out_of_time.go_out_of_time(table, times, time_like) else None
    groups, units, are_near_duplicates = data.groups, None, False
    if forward is None:
        groups, are_near_duplicates = _group_rows(table, entities, times)
    elif groups is None and entities:
        units = entities[0].codes(table)
    group_name = entities[0].field.name if entities and data.groups is None else None
    if logged and groups is None and (clustered := entity_history.clustering(logged)):
        group_name, units = clustered
    suggested = []
    if times and not logged:
        times.warn_of_outliers()
        if times.column and not times.has_missing:  # A log needs each row's time from a column.
            suggested = entity_history.suggest(table, id_names)
    leakage.warn_of_possible_leaks(table, id_names)
    ids = settle_ids(table, entities)

    uncoded = {x for x in names if not isinstance(table.columns.get(x), Category)}
    for note in of_cells:  # A model keeps its warnings, so none may quote an id or a text.
        if note.code != "merged_spellings" or note.column not in uncoded:
            warn(note)
    schema = table.schema
    used = np.flatnonzero(np.isin(column_names(data.table), list(table.columns)))
    features, instants = select_columns(data.table, used), forward and forward.instants
    table.training = replace(table.training, features=features, groups=groups, times=instants)
    matrix, history, label_times, warm_up = schema.encode(features), None, None, 0.0
    if logged:
        history, selected = entity_history.choose_history(logged, table, matrix, most, seed)
        matrix = np.c_[matrix, history.values_for(logged.events, logged.rows)]
        label_times = logged.arrivals / logged.log.timeline.scale
        warm_up = entity_history.warm_up_share(table.training, logged, history)
    rows, weights, copies = merge_duplicates(table, matrix, label_times, most, seed)
    is_id = np.isin([column.name for column in schema.columns], ids)[schema.sources]
    rows = replace(rows, ids=tuple(np.flatnonzero(is_id).tolist()))
    if logged:
        rows = entity_history.with_selection_times(rows, logged, selected)
    if are_near_duplicates:  # They make the estimate cautious, and must not starve the model.
        rows = replace(rows, inner_units=np.arange(len(rows)))
    half_life = None
    if forward and not forward.may_be_attribute:
        rows, half_life = prefer_recent(table, forward, rows, warm_up)
    summary = {
        "kind": "forward" if forward else "stratified" if groups is None else "grouped",
        "copies": copies,
        "clock": times.name if times else None,
        "entities": id_names,
        "suggested": suggested,
        "half_life": half_life,
        "left_out": table.left_out,
        "choices": logged.choices + table.choices if logged else table.choices,
    }
    # In a log, rows of different entities are often alike without being copies.
    warn_of_rows(schema, table.training, rows, 0 if logged else copies)
    units = rows.units[rows.places] if units is None else units
    training = replace(table.training, weights=weights, groups=units)
    time_column = times.column if times else None
    return ValidationPlan(training, rows, schema, used, time_column, history, group_name, summary)


def _check_columns(
    table: TrainingTable, given: RowTimes | None, roles: ColumnRoles, cost_columns: set[str]
) -> tuple[RowTimes | None, list[str], list[Entity]]:
    """Leave out what is unsafe. Gives the time, the columns that move with it, and the ids."""
    leave_out_non_features(table)
    leakage.leave_out_leaking_dates(table, given.name if given else None)
    times = given or find_times(table)
    if times and roles.time is False:  # It is then a feature like any other, and only no id.
        times = replace(times, may_be_attribute=True)
    time_like = out_of_time.time_like_columns(table, times) if times else []
    spared = {times.name} if times else set()
    # A time may look like a row number. One that might stay a feature must not be that.
    unchecked = spared if times and not times.may_be_attribute else set()
    leave_out_identifiers(table, cost_columns | unchecked)
    exempt = {*time_like, *cost_columns} - table.recurring
    entities = find_entities(table, exempt, times.instants if times else None)
    leakage.leave_out_leaks(table, spared | {x.field.name for x in entities if x.owns_label})
    entities = [entity for entity in entities if entity.field.name in table.columns]
    return None if roles.time is False else times, time_like, entities


def _group_rows(
    table: TrainingTable, entities: list[Entity], times: RowTimes | None
) -> tuple[Ints | None, bool]:
    """The rows to hold out together in shuffled folds, and whether those are near-duplicates."""
    groups = group_entities(table, entities)
    if groups is None and times:
        groups = out_of_time.group_bursts(table, times)
    if groups is not None:
        return groups, False
    groups = group_near_duplicates(table)
    return groups, groups is not None
