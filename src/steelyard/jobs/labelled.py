"""A source's labelled rows, as a fitted model is evaluated or recalibrated on them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.names import fold, locate_one
from steelyard.decisions.cost_checks import refuse_leakage
from steelyard.decisions.pricing import Pricing, read_cost_columns
from steelyard.decisions.results import added_by_predict
from steelyard.errors import InputError
from steelyard.estimator.runner import Runner
from steelyard.evaluation.findings import EvaluationPlan
from steelyard.evaluation.incumbent import read_incumbent
from steelyard.evaluation.levels import ValueCounts
from steelyard.evaluation.partial_labels import LabelCoverage, read_marks
from steelyard.features.kinds import Date, Number
from steelyard.features.time_column import time_column_in
from steelyard.jobs.history_join import without_immature_labels
from steelyard.jobs.sample import take_census
from steelyard.jobs.scoring import ScoringRun
from steelyard.jobs.source import Source
from steelyard.tables.labels import Labels
from steelyard.tables.table import Batch
from steelyard.tables.writers import renamed_inputs
from steelyard.values.labels import NO_LABEL


@dataclass(frozen=True)
class EvaluationOptions:
    """The columns to compare with and to break down by, as the user named them.

    `by` has names, as in `age` or `age:25,40,60`, or the ends of each column's bands by its name.
    `reference` has texts such as `sex=male`, or the level of each column by its name.
    """

    incumbent: str | None = None
    by: str | Sequence[str] | Mapping[str, Any] | None = None
    reference: str | Sequence[str] | Mapping[str, Any] | None = None

    def read(
        self,
        runner: Runner,
        source: Source,
        labels: Labels,
        actions: Sequence[Any] | None,
        classes: Sequence[Any] = (),
    ) -> EvaluationPlan:
        """Reads the columns once, so that a fault in them is found before the long work."""
        incumbent = None if self.incumbent is None else source.column(self.incumbent)
        by = _by_column(self.by, ":", source)
        bands = {
            name: ends.split(",") if isinstance(ends, str) else np.ravel(ends).tolist()
            for name, ends in by.items()
            if ends is not None
        }
        references = _by_column(self.reference, "=", source)
        for name, level in references.items():
            if name not in by or level is None:
                raise InputError(
                    f"A reference is a level of a column that is broken down by: give --by {name} "
                    f"--reference {name}=LEVEL (by= and reference= in Python).",
                    column=name,
                )
        if source.target in (incumbent, *by):
            role = "--incumbent" if incumbent == source.target else "--by"
            raise InputError(
                f"{source.target!r} is the target, so it cannot also be given to {role}."
            )
        if not (names := list(dict.fromkeys(filter(None, [incumbent, *by])))):
            return EvaluationPlan()
        spelled = {spelling: str(label) for spelling, label in labels.classes.items()}
        counted = list(source.map(runner, partial(_count_values, source.target, spelled, names)))
        found = {name: ValueCounts.of(name, [x[name] for x in counted]) for name in names}
        rule = found[incumbent] if incumbent else None
        plan = EvaluationPlan(rule, [found[name] for name in by], bands, references)
        with source.naming():
            if rule:
                read_incumbent(rule, classes or list(labels.counts), actions)
            for name in {*bands, *references}:
                plan.levels(found[name])
        return plan


def _by_column(given: Any, mark: str, source: Source) -> dict[str, Any]:
    """By the source's own name for each column: what follows the mark, or None."""
    if isinstance(given, Mapping):
        return {source.column(name): value for name, value in given.items()}
    found: dict[str, Any] = {}
    for text in [given] if isinstance(given, str) else given or ():
        # A name may hold the mark too, so the longest that is a column wins.
        ends = [len(text), *(at for at in range(len(text))[::-1] if text[at] == mark)]
        named = (at for at in ends if locate_one(text[:at], source.columns) is not None)
        end = next(named, ends[-1])
        found[source.column(text[:end])] = text[end + 1 :] if end < len(text) else None
    return found


def _count_values(
    target: str | None, classes: dict[str, str], names: Sequence[str], batch: Batch
) -> dict[str, pd.DataFrame]:
    labels = batch.frame[target].astype(str).map(classes).astype(str)
    return {name: ValueCounts.count(batch.frame[name], labels) for name in names}


@dataclass(frozen=True, eq=False)
class LabelReader:
    """Parts each batch into the rows to score and the fields of `LabelledRows` that it knows.

    A model without column names takes the first `width` columns. `added` has those of `predict`.
    """

    labels: Labels
    pricing: Pricing
    target: str
    group: str | None
    time_column: Date | Number | None
    width: int | None
    added: list[str]
    notes: list[str]
    plan: EvaluationPlan = field(default_factory=EvaluationPlan)

    @property
    def counts(self) -> dict[Any, int]:
        return {label: self.labels.counts.get(label, 0) for label in self.pricing.costs.labels}

    def notes_under(self, coverage: LabelCoverage | None) -> list[str]:
        """Rows without a label are not said to be left out if they count."""
        counts_all = coverage and coverage.counts_all
        return [*(self.labels.spelling_notes if counts_all else self.labels.notes), *self.notes]

    def __call__(self, batch: Batch) -> tuple[pd.DataFrame, dict[str, Any]]:
        frame, costs = batch.frame.reset_index(drop=True), self.pricing.costs
        y, labelled = self.labels.clean(frame[self.target])
        marks = read_marks(frame, costs.decisions)
        values = self.plan.locate(frame)
        frame = frame.drop(columns=self.added)
        # Copies of a row are resampled together, as are the rows of a group.
        units = _hashes(frame)
        if self.group is not None:
            units = np.where(frame[self.group].isna(), units, _hashes(frame[[self.group]]))
        codes = np.full(len(frame), NO_LABEL)
        codes[labelled] = pd.Index(costs.labels).get_indexer(y)
        frame = frame.drop(columns=self.target).iloc[:, : self.width]
        amounts = read_cost_columns(costs, frame) if len(frame) else {}
        for name, column in amounts.items():
            if name not in self.pricing.typical and labelled.any():  # The fit has checked those.
                refuse_leakage(name, column[labelled], codes[labelled], costs.labels)
        times = time_column_in(frame, self.time_column)
        return frame, {
            "codes": codes,
            "groups": units,
            "rows": batch.rows,
            "instants": times and times.instants,
            "local": times and times.local,
            "amounts": np.column_stack(list(amounts.values())) if amounts else None,
            "values": values,
            **marks,
        }


def open_labelled(
    runs: Sequence[ScoringRun], source: Source, group: str | None, runner: Runner
) -> tuple[LabelReader, list[Source]]:
    """The rows as the first run's model knows them, and the source as each run needs it.

    The group column is that of the fit, unless it is named.
    """
    model, pricing, target = runs[0].model, runs[0].policy.pricing, str(source.target)
    refuse_target_as_cost(source, pricing.costs.columns)
    if group is None and locate_one(model.group_name_ or "", source.columns) is not None:
        group = model.group_name_
    group = group and source.column(group)
    added = [name for name in added_by_predict(source.columns) if name not in (target, group)]
    for name in set(added).intersection(runs[0].predictor.needed):
        (own,) = renamed_inputs([name], [name])
        if own in source.columns:
            raise InputError(
                f"The model reads a column {name!r}, but predict wrote its own under that name. "
                f"Remove that one, and rename {own!r} to {name!r}.",
                column=name,
            )
        added.remove(name)
    joined = [run.with_history(runner, source) for run in runs]
    sources, due, immature = [own for own, _ in joined], 0, list[str]()
    for run, (_, events) in zip(runs, joined, strict=True):
        if (spec := run.model.recipe_) and events:  # One log says for all what is still due.
            mature = [without_immature_labels(spec, own, events) for own in sources]
            sources, (_, due, immature) = [own for own, *_ in mature], mature[0]
            break
    spellings = take_census(runner, sources[0]).spellings - Counter({"": due})
    with source.naming():
        labels = Labels.known(spellings, target, model.label_map_)
    width = None if source.table or hasattr(model, "feature_names_in_") else model.n_features_in_
    reader = LabelReader(labels, pricing, target, group, model.clock_, width, added, immature)
    return reader, sources


def refuse_target_as_cost(source: Source, cost_columns: Iterable[str]) -> None:
    if fold(source.target) in map(fold, cost_columns):
        raise InputError(f"{source.target!r} is the target: a cost must be known when deciding.")


def _hashes(frame: pd.DataFrame) -> NDArray[np.uint64]:
    # A column is whole numbers in one batch and floats in the next, if that has a missing value.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("int64").columns, float))
    return np.asarray(pd.util.hash_pandas_object(frame, index=False))
