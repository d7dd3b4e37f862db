"""Fit a model to a source's labelled rows, which `compare` and `refit` read alike."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from steelyard._support.names import fold
from steelyard.auto import AutoCostClassifier
from steelyard.auto.evaluation import Evaluation, evaluate_held_out
from steelyard.auto.provenance import TrainingSource
from steelyard.auto.search.budget import check_search
from steelyard.errors import InputError, listed
from steelyard.estimator.runner import Runner
from steelyard.features.time_column import SplitDate, named_times, time_column_in
from steelyard.history.roles import check_log_roles
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.history_join import read_events
from steelyard.jobs.labelled import EvaluationOptions, refuse_target_as_cost
from steelyard.jobs.sample import draw_sample, take_census
from steelyard.jobs.source import Source
from steelyard.tables import ReadOptions
from steelyard.tables.labels import Labels
from steelyard.values.reading import TEXT
from steelyard.values.roles import ColumnRoles
from steelyard.values.series import as_floats


@dataclass(frozen=True)
class FitRequest:
    """What a fit to a source takes besides the model: columns that become arguments, and costs."""

    target: str
    group: str | None = None
    time: str | None = None
    costs: CostRequest = field(default_factory=CostRequest)
    incumbent: str | None = None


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


def open_training(
    model: AutoCostClassifier, data: Any, request: FitRequest, options: ReadOptions | None
) -> Source:
    check_search(model.method, model.budget)
    roles, cost_columns = ColumnRoles.of(model), _cost_columns(model, request)
    if roles.is_log:
        check_log_roles(roles)
    # Columns that nothing computes with stay text, so that no odd cell can refuse the file.
    computed = {
        fold(name) for name in (*cost_columns, _time_column(model, request)) if name is not None
    }
    names = [x for x in (*roles.drop, *roles.entities) if isinstance(x, str)]
    kinds = {name: "category" for name in names if fold(name) not in computed}
    source = Source.open(data, options, request.target, kinds)
    named = [("--group", request.group), ("--incumbent", request.incumbent)]
    for role, name in (("--time", request.time), *roles.named_columns()):
        split = SplitDate.named(name, source.columns) if role == "--time" else None
        named += [(role, part) for part in (split.made_of if split else [name])]
    for role, name in named:
        if name is not None and source.column(name) == source.target:
            raise InputError(f"{name!r} is the target, so it cannot also be given to {role}.")
    refuse_target_as_cost(source, cost_columns)
    if len(source.columns) == 1:
        raise InputError(
            f"{source.name or 'The frame'} has no column besides the target. If it should, name "
            "what separates its cells with --separator."
        )
    return source


def read_training(
    model: AutoCostClassifier, source: Source, request: FitRequest, runner: Runner
) -> tuple[dict[str, Any], Labels, list[str]]:
    """The arguments of `fit` and `compare`, the labels, and notes on what was assumed.

    Rows are sampled if they are too many. Costs that were typed are set on the model.
    """
    target = str(source.target)
    census = take_census(runner, source)
    with source.naming():
        as_text, positive = source.has_text_labels, request.costs.positive
        labels = Labels.found(census.spellings, target, as_text=as_text, positive=positive)
        costs, notes = request.costs.costs(labels.counts, pooled=labels.pooled)
    model.costs = costs or model.costs
    X, weights, sampled = draw_sample(runner, source, census, labels.classes, model.random_state)
    y = X.pop(target)
    if source.table or y.dtype.kind not in "biuf":
        classes, labelled = labels.clean(y)
        y = pd.Series(classes, name=target, dtype=classes.dtype)
        X = X if labelled.all() else X[labelled].reset_index(drop=True)
    X = with_categories(X) if source.table else X
    groups, time = request.group and X[source.column(request.group)], _time_column(model, request)
    with source.naming():
        cells = named_times(X, time, "which --time names") if time else None
        times = cells if request.time else None
        _check_roles(X, _cost_columns(model, request), cells)
    rows = {"X": X, "y": y, "sample_weight": weights, "groups": groups, "times": times}
    return rows, labels, notes + sampled


def with_categories(X: pd.DataFrame) -> pd.DataFrame:
    """The reader has settled that its text is categories, whatever it looks like."""
    return X.astype({name: "category" for name, dtype in X.dtypes.items() if dtype == TEXT})


def training_source(source: Source, labels: Labels, runner: Runner) -> TrainingSource:
    options = source.table.options if source.table else ReadOptions()
    return TrainingSource(
        PurePath(source.name).name,
        source.table.inference.formats if source.table else {},
        tuple(options.missing),
        tuple(options.categories),
        labels.map,
        lambda log: read_events(runner, source, log, labels).events,
    )


def _time_column(model: AutoCostClassifier, request: FitRequest) -> str | None:
    return request.time or (model.time if isinstance(model.time, str) else None)


def _cost_columns(model: AutoCostClassifier, request: FitRequest) -> set[str]:
    return {*request.costs.columns, *getattr(model.costs, "columns", ())}


def _check_roles(X: pd.DataFrame, cost_columns: Iterable[str], times: Any) -> None:
    """The model would refuse these too, but by a position that is not the file's row number."""
    keys = set(map(fold, cost_columns))
    for name, values in X.select_dtypes("category").items():
        if fold(name) in keys:
            try:
                as_floats(values, name)
            except InputError:
                words = listed(values.cat.categories, 3)
                raise InputError(
                    f"cost column {name!r} should hold numbers, but has {words}. Name a column of "
                    "amounts, or correct those values."
                ) from None
    if times is not None and (empty := int(times.isna().sum())):
        raise InputError(
            f"{times.name!r} is empty in {empty:,} of {len(times):,} rows; with --time, each row "
            "needs its time. Fill it in, or remove those rows."
        )
