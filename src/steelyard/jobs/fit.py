"""Fit a model to a source's rows."""

from dataclasses import replace
from pathlib import PurePath

from steelyard.auto import AutoCostClassifier
from steelyard.estimator.runner import Runner
from steelyard.features.time_column import clock_in
from steelyard.jobs.evaluate import Evaluation, evaluate_held_out
from steelyard.jobs.history_join import read_events
from steelyard.jobs.labelled import EvaluationOptions
from steelyard.jobs.source import Source
from steelyard.jobs.training import Roles, read_training


def fit(
    model: AutoCostClassifier,
    source: Source,
    roles: Roles,
    runner: Runner,
    options: EvaluationOptions | None = None,
) -> Evaluation:
    """Fit in place: past a size, on a weighted sample of the common rows."""
    rows, labels, notes = read_training(model, source, roles, runner)
    options = options or EvaluationOptions()
    asked = options.read(runner, source, labels, model.costs and model.costs.actions)
    with source.naming():
        model._fit(rows, runner, lambda log: read_events(runner, source, log, labels).events)
    model.pooled_labels_ = labels.pooled
    if source.table:  # A code such as -999 must be a gap in later rows too.
        model.missing_words_ = tuple(source.table.options.missing)
        model.schema_ = model.schema_.with_habits(habits := source.table.meanings.habits)
        model.cost_habits_ = {x: habits[source.column(x)] for x in model.cost_habits_}
        model.clock_ = model.clock_ and model.clock_.with_habits(habits)
    if model.recipe_ is not None:
        log = model.recipe_.log
        log = replace(log, outcomes=replace(log.outcomes, pooled=labels.pooled))
        if source.table:
            log = log.as_read(habits, model.missing_words_)
        model.recipe_ = replace(model.recipe_, log=log)
    model.origin_ = model.origin_ and replace(model.origin_, source=PurePath(source.name).name)
    clock = clock_in(rows["X"], model.clock_)
    found = evaluate_held_out(model, clock.local if clock else None, asked, rows["X"])
    return replace(
        found,
        class_counts=labels.counts,
        source=source.name,
        notes=notes,
        warnings=[*source.notes, *labels.notes, *model.warnings_, *found.findings.warnings],
    )
