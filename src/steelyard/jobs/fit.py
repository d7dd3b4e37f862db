"""Fit a model to a source's rows."""

from dataclasses import replace

from steelyard.auto import AutoCostClassifier
from steelyard.estimator.runner import Runner
from steelyard.features.time_column import time_column_in
from steelyard.jobs.evaluate import Evaluation, evaluate_held_out
from steelyard.jobs.labelled import EvaluationOptions
from steelyard.jobs.source import Source
from steelyard.jobs.training import FitRequest, read_training, training_source


def fit(
    model: AutoCostClassifier,
    source: Source,
    request: FitRequest,
    runner: Runner,
    options: EvaluationOptions | None = None,
) -> Evaluation:
    """Fit in place: past a size, on a weighted sample of the common rows."""
    rows, labels, notes = read_training(model, source, request, runner)
    options = options or EvaluationOptions()
    asked = options.read(runner, source, labels, model.costs.actions if model.costs else None)
    with source.naming():
        model.fit(**rows, runner=runner, source=training_source(source, labels, runner))
    times = time_column_in(rows["X"], model.clock_)
    found = evaluate_held_out(model, times.local if times else None, asked, rows["X"])
    return replace(
        found,
        class_counts=labels.counts,
        source=source.name,
        notes=notes,
        warnings=[*source.notes, *labels.notes, *model.warnings_, *found.findings.warnings],
    )
