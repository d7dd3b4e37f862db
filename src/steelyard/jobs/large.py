"""Python's door to the jobs, for files and Dask frames of any size."""

import os
from collections.abc import Iterable
from typing import Any

from steelyard.auto import AutoCostClassifier
from steelyard.auto.evaluation import Evaluation
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError, warn
from steelyard.jobs.cluster import runner_for
from steelyard.jobs.evaluate import OldModel, evaluate_source
from steelyard.jobs.fit import TrainingRun
from steelyard.jobs.labelled import EvaluationOptions
from steelyard.jobs.predict import Predicted, predict
from steelyard.jobs.scoring import ScoringRun
from steelyard.tables import ReadOptions
from steelyard.tables.database import TableOutput


def fit_large(
    model: AutoCostClassifier,
    data: Any,
    target: str,
    *,
    group: str | None = None,
    time: str | None = None,
    incumbent: str | None = None,
    by: Any = None,
    reference: Any = None,
    client: Any = None,
    **options: Any,
) -> AutoCostClassifier:
    """Fit a model as `steelyard fit` does: past a size, on a weighted sample of the common rows.

    Parameters
    ----------
    model : AutoCostClassifier
        It is fitted in place, and returned. Its `random_state` also draws the sample.
    data : path or Dask frame
    target, group, time : str
        Columns of the data. `group` is a feature too, unless the model drops it.
    incumbent, by, reference : as in `report.evaluate`, on the held-out rows.
        The model's `findings_` and its report then have them. The incumbent is added to `drop`.
    client : distributed.Client, optional
        Reads, samples and fits on its cluster.
    **options
        How to read a file, as in `read_table`.

    Examples
    --------
    >>> from steelyard.datasets import simulate_payments
    >>> simulate_payments(1000).to_csv("payments.csv", index=False)
    >>> model = fit_large(AutoCostClassifier(method="lda"), "payments.csv", "outcome")
    """
    asked = EvaluationOptions(incumbent, by, reference)
    run = TrainingRun(model, data, target, ReadOptions(**options), group, time, asked=asked)
    with runner_for(client) as runner:
        evaluation = run.fit(runner)
    notes = [x for x in (*evaluation.warnings, *evaluation.notes) if x not in model.warnings_]
    model.keep_findings(evaluation.findings, notes)
    _say(notes)
    return model


def predict_large(
    model: AutoCostClassifier,
    data: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    output_table: str | None = None,
    replace: bool = False,
    costs: Costs | None = None,
    capacity: Any = None,
    in_order: bool = False,
    history: Any = None,
    reasons: int = 0,
    contributions: bool = False,
    audit: float | None = None,
    client: Any = None,
    **options: Any,
) -> Predicted | Any:
    """Add the columns that `steelyard predict` adds, under one capacity across all rows.

    A file is written to `output` in bounded memory, and a summary is returned. A Dask frame is
    scored now, and returned with the new columns, which this process holds.

    Parameters
    ----------
    model, data, client, **options : as in `fit_large`.
    output : str or path, optional
        Its ending chooses the format. Or a database's file or URL.
    output_table, replace : the table to write in a database, and whether to replace one.
    costs, capacity, in_order, audit : as in the model's `decisions`.
    history : the earlier rows, for a model of a log, or "none".
    reasons : int, default=0
        How many to add for each flagged row.
    contributions : bool, default=False
        Add the model's `contributions` to every row.

    Examples
    --------
    >>> from steelyard.datasets import simulate_payments
    >>> simulate_payments(1000).to_csv("payments.csv", index=False)
    >>> model = fit_large(AutoCostClassifier(method="lda"), "payments.csv", "outcome")
    >>> summary = predict_large(model, "payments.csv", "decisions.parquet")
    """
    run = ScoringRun(model, costs, capacity, in_order, history, audit, data, ReadOptions(**options))
    source = run.open()
    if (source.table is None) != (output is None):
        raise InputError("Give `output` for a file, and none for a Dask frame, which is returned.")
    place = TableOutput.of(output, output_table, replace) if output else None
    with runner_for(client) as runner:
        predicted = predict(run, source, place, reasons, runner, contributions)
    _say(predicted.warnings)
    return predicted if output else predicted.frame


def evaluate_large(
    model: AutoCostClassifier,
    data: Any,
    target: str,
    *,
    group: str | None = None,
    costs: Costs | None = None,
    capacity: Any = None,
    in_order: bool = False,
    history: Any = None,
    incumbent: str | None = None,
    against: Any = None,
    by: Any = None,
    reference: Any = None,
    client: Any = None,
    **options: Any,
) -> Evaluation:
    """What the model's decisions cost on a labelled file or Dask frame, in bounded memory.

    The result is an `Assessment` that also goes to any report or plot function.

    Parameters
    ----------
    model, data, target, group, client, **options : as in `fit_large`.
    costs, capacity, in_order, history : as in `predict_large`.
    incumbent, against, by, reference : as in `report.evaluate`; columns are given by name.

    Examples
    --------
    >>> from steelyard.datasets import simulate_payments
    >>> simulate_payments(1000).to_csv("payments.csv", index=False)
    >>> model = fit_large(AutoCostClassifier(method="lda"), "payments.csv", "outcome")
    >>> simulate_payments(500, seed=1).to_csv("new.csv", index=False)
    >>> round(evaluate_large(model, "new.csv", "outcome").rows)
    500
    """
    run = ScoringRun(model, costs, capacity, in_order, history, None, data, ReadOptions(**options))
    old = None if against is None else OldModel(against, run)
    source = run.open(target, old.run if old else None)
    with runner_for(client) as runner:
        asked = EvaluationOptions(incumbent, by, reference)
        evaluation = evaluate_source(run, source, group, runner, asked, old)
    _say(evaluation.warnings)
    return evaluation


def _say(notes: Iterable[str]) -> None:
    for note in notes:
        warn(note)
