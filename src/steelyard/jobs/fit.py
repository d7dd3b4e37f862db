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
from steelyard.errors import InputError, listed, rows_numbered
from steelyard.estimator.runner import Runner
from steelyard.evaluation.findings import EvaluationPlan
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


@dataclass
class TrainingRun:
    """A model, and the `data` that it is to learn from, which is opened at once as `source`.

    `group` and `time` name columns that become arguments of `fit`. `asked` is of the held-out rows.
    """

    model: AutoCostClassifier
    data: Any
    target: str
    options: ReadOptions | None = None
    group: str | None = None
    time: str | None = None
    costs: CostRequest = field(default_factory=CostRequest)
    asked: EvaluationOptions = field(default_factory=EvaluationOptions)

    def __post_init__(self) -> None:
        model, roles, incumbent = self.model, ColumnRoles.of(self.model), self.asked.incumbent
        if incumbent is not None and incumbent not in roles.drop:  # The current rule is no feature.
            roles = ColumnRoles.of(model.set_params(drop=[*roles.drop, incumbent]))
        check_search(model.method, model.budget)
        self._cost_columns = {*self.costs.columns, *getattr(model.costs, "columns", ())}
        if roles.is_log:
            check_log_roles(roles)
        # Columns that nothing computes with stay text, so that no odd cell can refuse the file.
        computed = {*self._cost_columns, self.time or roles.time}
        computed = {fold(name) for name in computed if isinstance(name, str)}
        names = [x for x in (*roles.drop, *roles.entities) if isinstance(x, str)]
        kinds = {name: "category" for name in names if fold(name) not in computed}
        self.source = source = Source.open(self.data, self.options, self.target, kinds)
        named = [("--group", self.group), ("--incumbent", incumbent)]
        for role, name in (("--time", self.time), *roles.named_columns()):
            split = SplitDate.named(name, source.columns) if role == "--time" else None
            named += [(role, part) for part in (split.made_of if split else [name])]
        for role, name in named:
            if name is not None and source.column(name) == source.target:
                raise InputError(f"{name!r} is the target, so it cannot also be given to {role}.")
        refuse_target_as_cost(source, self._cost_columns)
        if len(source.columns) == 1:
            raise InputError(
                f"{source.name or 'The frame'} has no column besides the target. If it should, "
                "name what separates its cells with --separator."
            )

    def read(self, runner: Runner) -> tuple[dict[str, Any], TrainingSource, Labels, list[str]]:
        """The arguments of `fit` and `compare`, how they were read, the labels, and notes.

        Rows are sampled if they are too many. Costs that were typed are set on the model.
        """
        model, source, target = self.model, self.source, str(self.source.target)
        census, seed = take_census(runner, source), model.random_state
        with source.naming():
            as_text, positive = source.has_text_labels, self.costs.positive
            labels = Labels.found(census.spellings, target, as_text=as_text, positive=positive)
            costs, notes = self.costs.costs(labels.counts, pooled=labels.pooled)
        model.costs = costs or model.costs
        X, weights, sampled = draw_sample(runner, source, census, labels.classes, seed)
        y = X.pop(target).reset_index(drop=True)
        if source.table or y.dtype.kind not in "biuf":
            classes, labelled = labels.clean(y)
            y = pd.Series(classes, name=target, dtype=classes.dtype)
            X = X if labelled.all() else X[labelled]
        X, read = training_frame(X, source, labels, runner)
        groups = self.group and X[source.column(self.group)]
        with source.naming(), rows_numbered(read.row_numbers):
            times = named_times(X, self.time, "which --time names") if self.time else None
            _refuse_words_as_costs(X, self._cost_columns)
        rows = {"X": X, "y": y, "sample_weight": weights, "groups": groups, "times": times}
        return rows, read, labels, notes + sampled

    def fit(self, runner: Runner) -> Evaluation:
        """Fit in place: past a size, on a weighted sample of the common rows."""
        rows, read, labels, notes = self.read(runner)
        model, source = self.model, self.source
        plan = self.asked.read(runner, source, labels, model.costs.actions if model.costs else None)
        with source.naming():
            model.fit(**rows, runner=runner, source=read)
        return replace(evaluate_fit(model, source, rows["X"], labels, plan), notes=notes)


def evaluate_fit(
    model: AutoCostClassifier, source: Source, X: pd.DataFrame, labels: Labels, plan: EvaluationPlan
) -> Evaluation:
    """The estimate of a model that has just been fitted to these rows of the source."""
    times = time_column_in(X, model.clock_)
    found = evaluate_held_out(model, times.local if times else None, plan, X)
    label_notes = labels.spelling_notes if model.held_out_.counts_unlabelled else labels.notes
    warnings = [*source.notes, *label_notes, *model.warnings_, *found.findings.warnings]
    return replace(found, class_counts=labels.counts, source=source.name, warnings=warnings)


def with_categories(X: pd.DataFrame) -> pd.DataFrame:
    """The reader has settled that its text is categories, whatever it looks like."""
    return X.astype({name: "category" for name, dtype in X.dtypes.items() if dtype == TEXT})


def training_frame(
    sample: pd.DataFrame, source: Source, labels: Labels, runner: Runner
) -> tuple[pd.DataFrame, TrainingSource]:
    """What `draw_sample` drew, as `fit` takes it, and what the frame then no longer shows."""
    X = (with_categories(sample) if source.table else sample).reset_index(drop=True)
    options = source.table.options if source.table else ReadOptions()
    return X, TrainingSource(
        PurePath(source.name).name,
        source.table.inference.formats if source.table else {},
        tuple(options.missing),
        tuple(options.categories),
        labels.map,
        sample.index.to_numpy(),
        lambda log: read_events(runner, source, log, labels).events,
    )


def _refuse_words_as_costs(X: pd.DataFrame, cost_columns: Iterable[str]) -> None:
    """The model would refuse them too, but with advice that is for a feature in a frame."""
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
