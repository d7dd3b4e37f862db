"""Evaluate a model on a source's labelled rows, perhaps against an older model."""

from copy import copy
from dataclasses import replace
from pathlib import Path, PurePath
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import as_table, to_pandas
from steelyard._support.names import locate
from steelyard._support.spool import SpooledBatches
from steelyard.auto import AutoCostClassifier
from steelyard.auto.evaluation import Evaluation, evaluate_decided
from steelyard.decisions.costs import Costs
from steelyard.decisions.limits import as_capacity, as_row_counts
from steelyard.errors import InputError, errors_within, listed
from steelyard.estimator.inputs import as_labels, check_weights
from steelyard.estimator.runner import Runner
from steelyard.evaluation.paired import Champion
from steelyard.evaluation.rows import LabelledRows
from steelyard.jobs.labelled import EvaluationOptions, LabelReader, open_labelled
from steelyard.jobs.scoring import ScoringRun, load_model
from steelyard.jobs.source import Source
from steelyard.numerics.arrays import Floats
from steelyard.tables.table import Batch, Table
from steelyard.tables.writers import open_writer


class OldModel:
    """A model, which is left as it is, or its file, set to decide on the terms of a new one."""

    def __init__(self, old: Any, new: ScoringRun) -> None:
        is_file = isinstance(old, str | PurePath)
        self._name, old = (PurePath(old).name, load_model(old)) if is_file else ("", old)
        if not (isinstance(old, AutoCostClassifier) and hasattr(old, "policy_")):
            raise InputError("against takes a fitted AutoCostClassifier, or the name of its file.")
        self._title = f"For the old model {self._name}".strip()
        policy, costs = new.policy, new.policy.pricing.costs
        labels = old.pricing_.costs.labels
        if len(labels) != len(costs.labels) or None in locate(costs.labels, labels):
            raise InputError(
                f"{self._name or 'The old model'} has the classes {listed(labels)}, and the new "
                f"one has {listed(costs.labels)}. Only models of the same classes can be compared."
            )
        capacity, default = as_capacity(policy.limits), costs.decisions[policy.default]
        old = copy(old).set_params(costs=costs, capacity=capacity, default_decision=default)
        with errors_within(self._title):
            self.run = ScoringRun(
                old, in_order=new.in_order, history=new.history, options=new.options
            )
            if old.recipe_:
                self.run.predictor.check_history(new.history)
        self._codes = np.array(locate(self.run.policy.pricing.costs.decisions, costs.decisions))

    def decide(
        self, runner: Runner, source: Source, reader: LabelReader, weights: Floats | None
    ) -> Champion:
        self.run.weights = weights
        with errors_within(self._title):
            codes = [made.codes for *_, made in self.run.decide(runner, source, reader)]
        note = "The old model decided under these costs and limits, which are not its own."
        notes = [] if self.run.policy is self.run.model.policy_ else [note]
        return Champion(self._name, self._codes[np.concatenate(codes)], notes)


def evaluate_source(
    run: ScoringRun,
    source: Source,
    group: str | None,
    runner: Runner,
    options: EvaluationOptions,
    against: OldModel | None,
) -> Evaluation:
    """The group column is that of the fit, unless it is named."""
    model, policy, costs = run.model, run.policy, run.policy.pricing.costs
    runs = [run, against.run] if against else [run]
    reader, (source, *others) = open_labelled(runs, source, group, runner)
    plan = options.read(runner, source, reader.labels, costs.actions, costs.labels)
    champion = against.decide(runner, others[0], reader, run.weights) if against else None
    batches = SpooledBatches[LabelledRows]()
    for _, known, scored, made in run.decide(runner, source, replace(reader, plan=plan)):
        if policy.has_periods:  # A Unix time has become seconds.
            known["local"] = scored.times
        batches.append(LabelledRows.of(scored, **known, decided=made.codes, novel=made.novel))
        run.drift.add_risks(scored.risks(model.policy_.negative))
    plan = replace(plan, champions={"against": champion} if champion else {})
    found = evaluate_decided(model, policy, batches, plan, run.in_order)
    notes = [*source.notes, *reader.notes_under(found.coverage), *run.warnings()]
    return replace(
        found,
        grouped=bool(reader.group),
        warnings=[*notes, *found.warnings],
        source=source.name,
        stability=run.drift.stability(model.clock_.name if model.clock_ else None),
    )


def evaluate(
    model: AutoCostClassifier,
    X: Any,
    y: Any,
    *,
    sample_weight: Any = None,
    costs: Costs | None = None,
    capacity: Any = None,
    in_order: bool = False,
    groups: Any = None,
    history: Any = None,
    incumbent: Any = None,
    against: Any = None,
    by: Any = None,
    reference: Any = None,
) -> Evaluation:
    """What a model's decisions cost on labelled rows in memory.

    The result goes to any report or plot function. Its `assessment` holds the figures, and its
    `findings` what `incumbent`, `against` and `by` show.

    Parameters
    ----------
    model : a fitted `AutoCostClassifier`
    X, y : rows that it was not fitted on, all of them; `y` is missing where no label is known.
        If X has the columns `decision` and `audit` of `decisions`, the audit is weighed.
    sample_weight : array, optional
        How many real rows each row stands for.
    costs, capacity, in_order, history : as in the model's `decisions`.
    groups : array, optional
        Rows with one value are resampled together for the interval.
    incumbent : str or array, optional
        A column of today's decisions, or of a score.
    against : model or path, optional
        Another model, to compare with.
    by : str, list of str, dict or array, optional
        Columns to break the figures down by. `{"age": [25, 40], "sex": None}` fixes bands.
    reference : dict, optional
        For such columns, the level that the others are compared with: `{"sex": "male"}`.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier, report
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X[::2], y[::2])
    >>> round(report.evaluate(model, X[1::2], y[1::2]).assessment.rows)
    75
    """
    if not isinstance(model, AutoCostClassifier):
        raise InputError(
            f"evaluate takes a fitted AutoCostClassifier, not a {type(model).__name__}: a report "
            "needs its costs, its estimate and its record of the training rows. Price any other "
            "model's decisions with steelyard.metrics, as in savings(y, model.predict(X), costs), "
            "or blend it in with AutoCostClassifier(estimators={'mine': model})."
        )
    run = ScoringRun(model, costs, capacity, in_order, history, data=X)
    old = None if against is None else OldModel(against, run)
    run.check_history(old.run if old else None)
    X = as_table(X)
    frame = to_pandas(X).reset_index(drop=True)
    if isinstance(X, np.ndarray) and hasattr(model, "feature_names_in_"):
        frame.columns = model.feature_names_in_
    labels = pd.Series(np.asarray(y) if np.ndim(y) == 1 else as_labels(y)).astype("str")
    target = _add_column(frame, "y", labels)
    if groups is not None:
        groups = _add_column(frame, "groups", groups)
    if not isinstance(incumbent, str | None):
        incumbent = _add_column(frame, "incumbent", incumbent)
    if not isinstance(by, str | list | tuple | dict | None):
        by = _add_column(frame, str(getattr(by, "name", None) or "by"), by)
    if sample_weight is not None:
        run.weights = as_row_counts(check_weights(sample_weight, len(frame)))
    options = EvaluationOptions(incumbent, by, reference)
    return evaluate_source(run, Source(frame, target), groups, Runner(), options, old)


def _add_column(frame: pd.DataFrame, name: str, values: Any) -> str:
    """Under a name that the frame does not have yet, which is returned."""
    if np.shape(values) != (len(frame),):
        raise InputError(f"{name} needs one value for each of {len(frame):,} rows.")
    while name in frame:
        name += "_"
    frame[name] = np.asarray(values)
    return name


def write_differences(found: Evaluation, table: Table, output: Path) -> None:
    """The rows on which the model and its one champion differ, with their own columns."""
    (comparison,) = found.findings.rivals.values()
    differences = comparison.differences.drop(columns="actual")
    named = differences.select_dtypes("category").columns
    with open_writer(output, like=table) as writer:
        for batch in table.batches():
            places = differences.index.get_indexer(batch.rows)
            at = np.flatnonzero(places >= 0)
            added = differences.iloc[places[at]].astype(dict.fromkeys(named, "str"))
            writer.write(added, Batch(batch.frame.iloc[at], batch.cells.take(at), batch.rows[at]))
