"""From a user's table to the rows that a search or a comparison may learn from."""

from dataclasses import replace

import numpy as np

from steelyard._support.frames import column_names, select_columns
from steelyard.auto.fitted import FittedModel
from steelyard.auto.rows import Rows
from steelyard.auto.validation import columns, entity_history, grouping, timing
from steelyard.auto.validation.checks import check_table
from steelyard.auto.validation.label_tests import equal_blocks, has_bursts
from steelyard.auto.validation.log_rows import LogRows
from steelyard.auto.validation.preparation import prepare
from steelyard.auto.validation.table import TrainingTable
from steelyard.auto.validation.timing import Timing
from steelyard.auto.validation.wordy import as_text_or_not
from steelyard.errors import InputError, SteelyardWarning, held_warnings, warn
from steelyard.estimator.base import Training, named_columns
from steelyard.estimator.folds import group_codes
from steelyard.features.kinds import Category
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Ints

_BLOCKS_OF_TIME = 15


def validate(
    model: FittedModel, training: Training, most: int, seed: int, logged: LogRows | None = None
) -> tuple[Training, Rows]:
    """The rows as given and as prepared, at most `most` of a class; the model notes the choices.

    In the given rows, `times` become seconds or plain numbers, if validation goes forward, and
    `groups` the units that an interval resamples.
    """
    clock = timing.given_timing(model.time, training)
    groups = None if training.groups is None else group_codes(training.groups, len(training.codes))
    with held_warnings() as of_cells:
        table, recurring = _open(model, training, logged)
    training = table.training
    names = list(table.columns)

    columns.leave_out_unfit(table)
    clock = clock or timing.found_timing(table)
    of_time = [] if clock is None else timing.columns_of_time(table, clock)
    spared = {*recurring, *model.pricing_.costs.columns}
    columns.leave_out_row_names(table, spared | {clock.name} if clock else spared)
    of_time = [name for name in of_time if name in table.columns]
    columns.leave_out_hindsight(table, clock.name if clock else None)
    of_time = [name for name in of_time if name in table.columns]
    entities = grouping.entities_of(table, recurring, {*of_time, *spared - recurring})

    clock = None if model.time is False else clock
    forward = clock if clock and _go_forward(table, clock, of_time, groups) else None
    units = None
    if forward is None:
        own = grouping.group_entities(table, entities, groups)
        groups = _group_the_rest(table, recurring, clock) if own is None else own
    elif groups is None and entities:
        units = grouping.individuals(table, entities[0])
    if entities and training.groups is None:
        model.group_name_ = entities[0].field.name
    if logged and groups is None and (clustered := entity_history.clustering(logged)):
        model.group_name_, units = clustered
    found = [entity.field.name for entity in entities if entity.is_name]
    suggested = []
    if clock and not logged:
        timing.warn_of_outliers(clock)
        # A log needs each row's time from a column, and keeps ids out of the features.
        if clock.column and not clock.has_gaps:
            suggested = entity_history.suggest(table, found)

    _warn_of_cells(of_cells, [x for x in names if not isinstance(table.columns.get(x), Category)])
    kept = [names.index(name) for name in table.columns]
    model.schema_ = TableSchema(tuple(table.columns.values()))
    model.used_columns_, model.clock_ = model.used_columns_[kept], clock.column if clock else None
    model.identifiers_ = [name for name, why in table.left_out.items() if why == "identifier"]
    features, times = select_columns(training.features, kept), forward and forward.instants
    training = replace(table.training, features=features, groups=groups, times=times)
    model.recipe_, blended, warming = None, training, 0.0
    if logged:
        model.recipe_ = entity_history.choose_recipe(logged, table, most, seed)
        blended = entity_history.widened(training, logged, model.recipe_)
        warming = entity_history.warming(training, logged, model.recipe_)
    rows, weights, copies = prepare(blended, model._blend_schema, most, seed)
    rows, half_life = (
        timing.prefer_recent(table, forward, rows, warming) if forward else (rows, None)
    )
    model.validation_ = {
        "kind": "forward" if forward else "stratified" if groups is None else "grouped",
        "copies": copies,
        "clock": clock and clock.name,
        "entities": found,
        "suggested": suggested,
        "half_life": half_life,
        "left_out": table.left_out,
        "choices": table.choices,
    }
    # In a log, rows of different entities are often alike without being copies.
    _warn_of_rows(model.schema_, training, rows, 0 if logged else copies, table.keep)
    units = rows.units[rows.places] if units is None else units
    return replace(training, weights=weights, groups=units), rows


def _open(
    model: FittedModel, training: Training, logged: LogRows | None
) -> tuple[TrainingTable, set[str]]:
    """The table, and the columns whose levels will return."""
    withheld: dict[str, str] = {}
    if logged:
        training, withheld = entity_history.withhold(model, training, logged)
    names = np.array(column_names(training.table), dtype=object)[model.used_columns_].tolist()
    fitted = TableSchema.fit(training.features, training.codes).columns
    # An array's columns keep the numbers that they had before `drop`.
    named = (replace(column, name=name) for column, name in zip(fitted, names, strict=True))
    keep, recurring = (_named(role, model, training, names) for role in ("keep", "recurring"))
    if logged:
        recurring |= {*logged.log.entities}.intersection(names)
    text = _named("text", model, training, names)
    settled = [
        as_text_or_not(column, training.features, at, column.name in text, column.name in recurring)
        for at, column in enumerate(named)
    ]
    table = TrainingTable(training, TableSchema(tuple(settled)), keep | recurring)
    if logged:
        table.is_log, table.left_out, table.choices = True, withheld, [*logged.choices]
    for name in sorted(recurring.intersection(table.fields)):
        if table.fields[name].is_whole:  # Such numbers are names, and their order means nothing.
            table.set_column(Category.fit(name, table.cells[name]))
    return table, recurring


def _named(role: str, model: FittedModel, training: Training, features: list[str]) -> set[str]:
    """The features that a parameter names: by one name or position, or by several."""
    names = column_names(training.table)
    found = {names[at] for at in named_columns(names, getattr(model, role), role)}
    for name in sorted(found.difference(features)):
        raise InputError(f"{name!r} is dropped, so it cannot also be named by {role}.")
    return found


def _go_forward(
    table: TrainingTable, clock: Timing, of_time: list[str], groups: Ints | None
) -> bool:
    timing.skip_unrecorded(table, clock, of_time)
    obstacle = clock.evidence and timing.why_not_forward(table, clock, groups)
    if obstacle:
        table.say(f"{clock.name!r} looks like the clock, but {obstacle} to validate forward.")
    else:
        timing.say_forward(table, clock)
    timing.forget_dates(table, of_time)
    return not obstacle


def _group_the_rest(table: TrainingTable, recurring: set[str], clock: Timing | None) -> Ints | None:
    """With no groups and no entities: stretches of time if labels come in bursts, else clumps."""
    sample = table.sample
    if clock is not None and has_bursts(clock.instants[sample.rows], sample.codes):
        table.say("Labels come in bursts, so whole stretches of time are held out together.")
        return equal_blocks(clock.instants, _BLOCKS_OF_TIME)
    return grouping.group_clumps(table, recurring)


def _warn_of_cells(notes: list[SteelyardWarning], uncoded: list[str]) -> None:
    """A model keeps its warnings, so none may quote the spellings of an id or of a text."""
    for note in notes:
        if note.code != "merged_spellings" or note.column not in uncoded:
            warn(note)


def _warn_of_rows(
    schema: TableSchema, training: Training, rows: Rows, copies: int, keep: set[str]
) -> None:
    if copies >= 0.01 * len(training.codes):
        warn(
            f"{copies:,} of the {len(training.codes):,} rows are copies of another. "
            "Copies count as one row with a weight, and are held out together."
        )
    own = rows.matrix[:, : len(schema.sources)]
    for finding in check_table(schema, own, rows.codes, training.classes.tolist(), keep):
        warn(finding)
