"""What a model's decisions really cost on labelled rows."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.assessment import Tally
from steelyard.auto import AutoCostClassifier
from steelyard.auto.runner import Progress
from steelyard.costs import Costs
from steelyard.errors import InputError
from steelyard.frames import as_table, to_pandas
from steelyard.inputs import as_labels
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.evidence import Evidence
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.scoring import Scorer
from steelyard.jobs.training import naming
from steelyard.names import locate
from steelyard.tables import Labels, ReadOptions, check_output, count_labels, open_table


@dataclass(frozen=True, eq=False)
class _Labelled:
    frame: Any
    codes: NDArray[np.intp]
    units: NDArray[np.uint64]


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
) -> Outcome:
    """The target and the group column are those of the fit, unless they are named."""
    scorer = Scorer.from_file(model, costs, capacity)
    target = target or scorer.model.target_name_
    if target is None:
        raise InputError(f"{model} does not name its column of labels. Give it with --target.")
    table = open_table(data, options, target=target, kinds=scorer.kinds, infer=False)
    if report is not None:
        check_output(report, [*table.files, model, costs.file])
    trained_group = scorer.model.group_name_
    if group is None and trained_group and locate([trained_group], table.columns) != [None]:
        group = trained_group
    target, group = str(table.target), group and table.column(group)

    spellings: Counter[str] = Counter()
    for batch in table.batches():
        spellings += count_labels(batch.frame[target])
    with naming(table):
        labels = Labels(spellings, target, known=scorer.model.classes_)

    def batches() -> Iterator[_Labelled]:
        for batch in table.batches():
            frame = batch.frame
            yield _labelled(scorer, labels, frame, frame[target], frame[group] if group else None)

    outcome = _evaluate(scorer, batches, labels, bool(group), progress)
    return replace(outcome, source=table.name, warnings=[*table.notes, *outcome.warnings])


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
    rows = _labelled(scorer, labels, frame, column, groups)
    return _evaluate(scorer, lambda: [rows], labels, groups is not None, None)


def _labelled(
    scorer: Scorer, labels: Labels, frame: pd.DataFrame, target: pd.Series, groups: pd.Series | None
) -> _Labelled:
    y, labelled = labels.clean(target)
    # Copies of a row are resampled together, as are the rows of a group.
    units = pd.util.hash_pandas_object(frame, index=False).to_numpy()
    if groups is not None:
        of_group = pd.util.hash_pandas_object(groups, index=False).to_numpy()
        units = np.where(groups.isna(), units, of_group)
    codes = pd.Index(scorer.model.classes_).get_indexer(y)
    return _Labelled(frame if labelled.all() else frame[labelled], codes, units[labelled])


def _evaluate(
    scorer: Scorer,
    batches: Callable[[], Iterable[_Labelled]],
    labels: Labels,
    grouped: bool,
    progress: Progress | None,
) -> Outcome:
    classes, novelty = scorer.pricing.costs.labels, scorer.model.novelty_
    counts = {label: labels.counts.get(label, 0) for label in classes}
    priors = np.array(list(counts.values())) / sum(counts.values())
    tally, evidence = Tally(classes, scorer.default), None
    for decided in scorer.decide(lambda: (x for x in batches() if len(x.codes)), progress, priors):
        rows, weighed, codes = decided.batch, decided.weighed, decided.decisions.codes
        tally.add(rows.codes, codes, weighed.cells, units=rows.units, by_stake=decided.by_stake)
        more = Evidence(
            weighed.probabilities,
            rows.codes,
            np.ones(len(codes)),
            weighed.cells,
            codes != scorer.default,
            weighed.novel,
            novelty,
            len(codes),
        )
        evidence = (more if evidence is None else evidence.joined(more)).thinned()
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
        warnings=[*labels.notes, *scorer.warnings()],
    )
