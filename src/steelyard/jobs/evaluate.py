"""What a model's decisions really cost on labelled rows."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.frames import as_table, to_pandas
from steelyard._support.names import locate
from steelyard.auto import AutoCostClassifier
from steelyard.decisions.assessment import Tally
from steelyard.decisions.cost_checks import refuse_hindsight
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import Pricing, read_cost_columns
from steelyard.errors import InputError, listed
from steelyard.estimator.inputs import as_labels
from steelyard.estimator.runner import Progress
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.evidence import Evidence
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.sample import take_census
from steelyard.jobs.scoring import Prepare, Scorer
from steelyard.jobs.training import column_of, naming, refuse_target_as_cost
from steelyard.jobs.workers import Workers, workers_of
from steelyard.tables import (
    Batch,
    Labels,
    ReadOptions,
    check_report_output,
    count_labels,
)

#: Each labelled row's class, and a number that it shares with the rows it is resampled with.
_Truth = tuple[NDArray[np.intp], NDArray[np.uint64]]


def evaluate_file(
    model: Path,
    data: str,
    *,
    costs: CostRequest,
    capacity: float | None = None,
    target: str | None = None,
    group: str | None = None,
    options: ReadOptions | None = None,
    report: Path | None = None,
    progress: Progress | None = None,
    client: Any = None,
) -> Outcome:
    """The target and the group column are those of the fit, unless they are named."""
    scorer = Scorer.from_file(model, costs, capacity)
    target = target or scorer.model.target_name_
    if target is None:
        raise InputError(f"{model} does not name its column of labels. Give it with --target.")
    table = scorer.open(data, options, target)
    refuse_target_as_cost(table, scorer.pricing.costs.columns)
    check_report_output(report, [*table.files, model, costs.file])
    with workers_of(client, progress) as workers:
        outcome = evaluate_stream(scorer, table, str(table.target), group, workers)
    return replace(outcome, source=table.name, warnings=[*table.notes, *outcome.warnings])


def evaluate_stream(
    scorer: Scorer, data: Any, target: str, group: str | None, workers: Workers
) -> Outcome:
    """The same for an opened table or a Dask frame."""
    trained_group = scorer.model.group_name_
    if group is None and trained_group and locate([trained_group], list(data.columns)) != [None]:
        group = trained_group
    group = group and column_of(data, group)
    spellings = take_census(workers, data, target).spellings
    with naming(data):
        labels = Labels(spellings, target, known=scorer.model.classes_)
    prepare = partial(_labelled_batch, labels, scorer.pricing, target, group)
    return _evaluate(scorer, workers, data, prepare, labels, bool(group))


def evaluate(
    model: AutoCostClassifier,
    X: Any,
    y: Any,
    *,
    costs: Costs | None = None,
    capacity: float | None = None,
    groups: Any = None,
) -> Outcome:
    """Decide labelled rows in memory, under the model's costs and capacity or under others.

    The result goes to any report or plot function, and its `assessment` holds the figures. Rows
    with one value in `groups` are resampled together for the interval.
    """
    X, scorer = as_table(X), Scorer(model, costs, capacity)
    column = pd.Series(as_labels(y), name="y").astype(str)
    groups = None if groups is None else pd.Series(np.asarray(groups))
    if len(column) != X.shape[0] or (groups is not None and len(groups) != len(column)):
        raise InputError(f"y, and groups if given, need one value for each of {X.shape[0]:,} rows.")
    labels = Labels(count_labels(column), "y", known=model.classes_)
    frame = to_pandas(X).reset_index(drop=True)
    if not hasattr(model, "feature_names_in_") or isinstance(X, np.ndarray):
        frame.columns = getattr(model, "feature_names_in_", frame.columns)
    rows = _labelled(labels, scorer.pricing, frame, column, groups)
    return _evaluate(scorer, Workers(), frame, lambda _: rows, labels, groups is not None)


def _labelled_batch(
    labels: Labels, pricing: Pricing, target: str, group: str | None, batch: Batch
) -> tuple[pd.DataFrame, _Truth]:
    frame = batch.frame
    return _labelled(labels, pricing, frame, frame[target], frame[group] if group else None)


def _labelled(
    labels: Labels,
    pricing: Pricing,
    frame: pd.DataFrame,
    target: pd.Series,
    groups: pd.Series | None,
) -> tuple[pd.DataFrame, _Truth]:
    y, labelled = labels.clean(target)
    # Copies of a row are resampled together, as are the rows of a group.
    units = _hashes(frame)
    if groups is not None:
        units = np.where(groups.isna(), units, _hashes(groups.to_frame()))
    costs = pricing.costs
    codes = pd.Index(costs.labels).get_indexer(y)
    frame = frame if labelled.all() else frame[labelled]
    if len(frame):
        for name, values in read_cost_columns(costs, frame).items():
            if name not in pricing.typical:  # The fit has checked those.
                refuse_hindsight(name, values, codes, costs.labels)
    return frame, (codes, units[labelled])


def _hashes(frame: pd.DataFrame) -> NDArray[np.uint64]:
    # A column is whole numbers in one batch and floats in the next, if that has a gap.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("int64").columns, float))
    return np.asarray(pd.util.hash_pandas_object(frame, index=False))


def _evaluate(
    scorer: Scorer, workers: Workers, data: Any, prepare: Prepare, labels: Labels, grouped: bool
) -> Outcome:
    classes, novelty = scorer.pricing.costs.labels, scorer.model.novelty_
    counts = {label: labels.counts.get(label, 0) for label in classes}
    priors = np.array(list(counts.values())) / sum(counts.values())
    tally, evidence = Tally(classes, scorer.default), None
    for decided in scorer.decide(workers, data, prepare, priors):
        (actual, units), weighed, codes = decided.carried, decided.weighed, decided.decisions.codes
        tally.add(actual, codes, weighed.cells, units=units, by_stake=decided.by_stake)
        more = Evidence(
            weighed.probabilities,
            actual,
            np.ones(len(codes)),
            weighed.cells,
            codes != scorer.default,
            weighed.novel,
            novelty,
            len(codes),
        )
        evidence = (more if evidence is None else evidence.joined(more)).thinned()
    found = [*labels.notes, *scorer.warnings()]
    if len(labels.counts) == 1:
        found.append(
            f"Every labelled row is {listed(labels.counts)}, so the baseline makes no mistake "
            "that it can avoid, and the saving says little. Evaluate on rows of every class."
        )
    return Outcome(
        scorer.model,
        tally.assessment(scorer.capacity),
        scorer.pricing,
        scorer.capacity,
        counts,
        evidence,
        None if novelty is None else scorer.diverted / scorer.rows,
        realised=True,
        grouped=grouped,
        warnings=found,
    )
