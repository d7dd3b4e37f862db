"""Fit a model to a table in a file, and save it."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from steelyard.auto import AutoCostClassifier
from steelyard.auto.effort import check_effort
from steelyard.estimator.runner import Progress
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.training import (
    TrainingRequest,
    keep_missing_words,
    naming,
    open_training,
    read_training,
)
from steelyard.jobs.workers import workers_of
from steelyard.modelfile import save
from steelyard.tables import check_model_output, check_report_output


def fit_file(
    request: TrainingRequest,
    output: Path,
    settings: dict[str, Any],
    *,
    report: Path | None = None,
    progress: Progress | None = None,
    client: Any = None,
) -> Outcome:
    """`settings` are parameters of `AutoCostClassifier`.

    `report` is a page that the caller will write; its path is checked before any work.
    """
    check_effort(settings.get("method", "auto"), settings.get("budget"))
    table = open_training(request)
    inputs = [*table.files, request.costs.file]
    check_model_output(output, inputs)
    check_report_output(report, inputs)
    with workers_of(client, progress) as workers:
        rows = read_training(table, request, workers, settings.get("random_state") or 0)
        model = AutoCostClassifier(rows.costs, drop=rows.drop or None, **settings)
        with naming(table):
            model.fit(rows.X, rows.y, rows.weights, rows.groups, rows.times, runner=workers)
    keep_missing_words(model, table)
    save(model, output)
    outcome = Outcome.promised(model)
    return replace(
        outcome,
        class_counts=rows.class_counts,
        source=table.name,
        notes=rows.notes,
        warnings=[*rows.warnings, *outcome.warnings],
    )
