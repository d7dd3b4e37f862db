"""Fit, predict and evaluate from Python, on files and Dask frames of any size."""

import os
from collections.abc import Iterable
from itertools import zip_longest
from numbers import Integral
from typing import Any

import pandas as pd

from steelyard.auto import AutoCostClassifier
from steelyard.auto.effort import check_effort
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError, warn
from steelyard.estimator.inputs import seeds
from steelyard.jobs.evaluate import evaluate_stream
from steelyard.jobs.predict import Predicted, added_by_part, earlier_output, write_decisions
from steelyard.jobs.sample import draw_sample, take_census
from steelyard.jobs.scoring import Scorer
from steelyard.jobs.training import column_of, keep_missing_words, left_as_text, read_labelled
from steelyard.jobs.workers import Workers, workers_of
from steelyard.tables import Labels, ReadOptions, Table, check_table_output, renamed_inputs


def fit_large(
    model: AutoCostClassifier,
    data: Any,
    target: str,
    *,
    group: str | None = None,
    time: str | None = None,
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
    client : distributed.Client, optional
        Reads, samples and fits on its cluster.
    **options
        How to read a file, as in `read_table`.
    """
    check_effort(model.method, model.budget)
    state = model.random_state
    seed = int(state) if isinstance(state, Integral) else seeds(state, 1)[0]
    with workers_of(client) as workers:
        if _is_path(data):
            dropped = model.drop if isinstance(model.drop, list | tuple) else [model.drop]
            kinds = left_as_text(dropped, [*(model.costs.columns if model.costs else ()), time])
            data = Table(data, ReadOptions(**options), target=target, kinds=kinds)
            sample, y, labels = read_labelled(data, workers, seed)
            notes = [*data.notes, *labels.notes]
        else:
            target = column_of(data, target)
            census = take_census(workers, data, target)
            labels = Labels(census.spellings, target)
            sample = draw_sample(workers, data, target, census, labels.classes, seed)
            y, notes = sample.frame.pop(target), labels.notes
            y = y if y.dtype.kind in "biuf" else pd.Series(labels.clean(y)[0], name=target)
        X = sample.frame
        groups, times = (None if x is None else X[column_of(data, x)] for x in (group, time))
        model.fit(X, y, sample.weights, groups, times, runner=workers)
    keep_missing_words(model, data)
    model.warnings_ += notes + sample.notes
    _say(notes + sample.notes)
    return model


def predict_large(
    model: AutoCostClassifier,
    data: Any,
    output: str | os.PathLike[str] | None = None,
    *,
    costs: Costs | None = None,
    capacity: float | None = None,
    reasons: int = 0,
    client: Any = None,
    **options: Any,
) -> Predicted | Any:
    """Add the columns that `steelyard predict` adds, under one capacity across all rows.

    A file is written to `output` in bounded memory, and a summary is returned. A Dask frame is
    scored now, and returned with the new columns, which this process holds.
    """
    scorer = Scorer(model, costs, capacity)
    if _is_path(data) == (output is None):
        raise InputError("Give `output` for a file, and none for a Dask frame, which is returned.")
    with workers_of(client) as workers:
        if output is None:
            frame = _with_decisions(scorer, data, reasons, workers)
            _say(scorer.warnings())
            return frame
        table = scorer.open(data, ReadOptions(**options))
        check_table_output(output, table.files)
        predicted = write_decisions(scorer, table, os.fspath(output), reasons, workers)
    _say(predicted.warnings)
    return predicted


def evaluate_large(
    model: AutoCostClassifier,
    data: Any,
    target: str,
    *,
    group: str | None = None,
    costs: Costs | None = None,
    capacity: float | None = None,
    client: Any = None,
    **options: Any,
) -> Assessment:
    """What the model's decisions cost on a labelled file or Dask frame, in bounded memory."""
    scorer = Scorer(model, costs, capacity)
    if is_path := _is_path(data):
        data = scorer.open(data, ReadOptions(**options), target)
    with workers_of(client) as workers:
        target = data.target if is_path else column_of(data, target)
        outcome = evaluate_stream(scorer, data, target, group, workers)
    _say([*(data.notes if is_path else ()), *outcome.warnings])
    return outcome.assessment


def _is_path(data: Any) -> bool:
    if not isinstance(data, str | os.PathLike) and not hasattr(data, "to_delayed"):
        raise InputError(
            f"data must be a path or a Dask frame, not a {type(data).__name__}. For rows in "
            "memory, use the model's own methods."
        )
    return isinstance(data, str | os.PathLike)


def _with_decisions(scorer: Scorer, frame: Any, reasons: int, workers: Workers) -> Any:
    from dask import delayed
    from dask.dataframe import from_delayed
    from dask.dataframe.utils import make_meta

    added = [next(iter(part), None) for part in added_by_part(scorer, frame, reasons, workers)]
    if not scorer.rows:
        raise InputError("The Dask frame has no rows.")
    pairs = zip_longest(frame.to_delayed(), added)
    parts = [delayed(_beside)(part, columns) for part, columns in pairs if columns is not None]
    return from_delayed(
        parts, _beside(make_meta(frame), next(x for x in added if x is not None)[:0])
    )


def _beside(rows: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    rows = rows.set_axis(
        renamed_inputs(list(rows), [*added, *earlier_output(list(rows))]), axis="columns"
    )
    return pd.concat([rows, added.set_axis(rows.index)], axis="columns")


def _say(notes: Iterable[str]) -> None:
    for note in notes:
        warn(note)
