"""What a model's decisions really cost on labelled rows."""

from collections import Counter
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.frames import as_table, to_pandas
from steelyard._support.names import locate
from steelyard.auto import AutoCostClassifier
from steelyard.decisions.assessment import Tally
from steelyard.decisions.cost_checks import refuse_hindsight
from steelyard.decisions.pricing import Pricing, read_cost_columns
from steelyard.decisions.results import Evidence
from steelyard.decisions.verdict import NOT_COMPARABLE, judge
from steelyard.errors import InputError, listed
from steelyard.estimator.inputs import as_labels
from steelyard.estimator.runner import Runner
from steelyard.features.clock import read_clock
from steelyard.features.kinds import Date, Number
from steelyard.jobs.following import without_unripe
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.sample import take_census
from steelyard.jobs.scoring import Scorer
from steelyard.jobs.source import Source
from steelyard.jobs.training import refuse_target_as_cost
from steelyard.numerics.arrays import Floats
from steelyard.tables import Batch, Labels

#: Each labelled row's class, a number that it shares with the rows it is resampled with, its
#: number in the source, and its time.
_Truth = tuple[NDArray[np.intp], NDArray[np.uint64], NDArray[np.intp], Floats | None]


def evaluate(scorer: Scorer, source: Source, group: str | None, runner: Runner) -> Outcome:
    """The group column is that of the fit, unless it is named."""
    model, policy, target = scorer.model, scorer.policy, str(source.target)
    refuse_target_as_cost(source, policy.pricing.costs.columns)
    if (
        group is None
        and model.group_name_
        and None not in locate([model.group_name_], source.columns)
    ):
        group = model.group_name_
    group = group and source.column(group)
    source, followed = scorer.follow(runner, source)
    due, unripe = 0, list[str]()
    if model.recipe_ and followed:
        source, due, unripe = without_unripe(model.recipe_, source, followed)
    spellings = take_census(runner, source).spellings - Counter({"": due})
    with source.naming():
        labels = Labels.known(spellings, target, model.classes_, model.pooled_labels_)
    counts = {label: labels.counts.get(label, 0) for label in policy.pricing.costs.labels}
    tally, evidence = Tally(policy, np.array(list(counts.values()), float)), None
    width = None if source.table or hasattr(model, "feature_names_in_") else model.n_features_in_
    prepare = partial(_labelled, labels, policy.pricing, target, group, model.clock_, width)
    for _, (*truth, times), scored, made in scorer.decide(runner, source, prepare, tally.preview):
        more = Evidence.of(scored, made, *truth)
        tally.add(scored, more.codes, more.decided, more.groups, times)
        evidence = (more if evidence is None else evidence.joined(more)).thinned(policy.default)
    found = [*source.notes, *labels.notes, *unripe, *scorer.warnings()]
    if len(labels.counts) == 1:
        found.append(
            f"Every labelled row is {listed(labels.counts)}, so the baseline makes no mistake "
            "that it can avoid, and the saving says little. Evaluate on rows of every class."
        )
    verdict = NOT_COMPARABLE
    if policy is model.policy_:
        promise = (scorer.in_order and model.promise_in_order_) or model.promise_
        verdict = judge(promise, tally.assessment(stretches=0), tally.periods())
    return Outcome(
        model,
        tally.assessment(),
        policy,
        counts,
        evidence,
        None if model.novelty_ is None else scorer.diverted / scorer.rows,
        realised=True,
        grouped=bool(group),
        warnings=found,
        source=source.name,
        in_order=scorer.in_order,
        verdict=verdict,
    )


def labelled_source(
    model: AutoCostClassifier, X: Any, y: Any, **columns: Any
) -> tuple[Source, dict[str, str]]:
    """Rows in memory as one frame, with the names under which the other values joined it."""
    X = as_table(X)
    frame, names = to_pandas(X).reset_index(drop=True), {}
    if not hasattr(model, "feature_names_in_") or isinstance(X, np.ndarray):
        frame = frame.set_axis(getattr(model, "feature_names_in_", frame.columns), axis=1)
    for role, values in {"y": as_labels(y).astype(str), **columns}.items():
        if values is None:
            continue
        if np.shape(values) != (len(frame),):
            raise InputError(f"{role} needs one value for each of {len(frame):,} rows.")
        names[role] = role
        while names[role] in frame:
            names[role] += "_"
        frame = frame.assign(**{names[role]: np.asarray(values)})
    return Source(frame, names["y"]), names


def _labelled(
    labels: Labels,
    pricing: Pricing,
    target: str,
    group: str | None,
    clock: Date | Number | None,
    width: int | None,
    batch: Batch,
) -> tuple[pd.DataFrame, _Truth]:
    """A model without column names takes the first `width` columns."""
    frame = batch.frame.reset_index(drop=True)
    y, labelled = labels.clean(frame[target])
    # Copies of a row are resampled together, as are the rows of a group.
    units = _hashes(frame)
    if group is not None:
        units = np.where(frame[group].isna(), units, _hashes(frame[[group]]))
    costs = pricing.costs
    codes = pd.Index(costs.labels).get_indexer(y)
    frame = (frame if labelled.all() else frame[labelled]).drop(columns=target).iloc[:, :width]
    if len(frame):
        for name, values in read_cost_columns(costs, frame).items():
            if name not in pricing.typical:  # The fit has checked those.
                refuse_hindsight(name, values, codes, costs.labels)
    return frame, (codes, units[labelled], batch.rows[labelled], _times(frame, clock))


def _times(frame: pd.DataFrame, clock: Date | Number | None) -> Floats | None:
    """None without the clock's column, which a table need not have if it is no feature."""
    if clock is None or (at := locate([clock.name], list(frame.columns))[0]) is None:
        return None
    return read_clock(frame.iloc[:, at], clock.name, clock).instants


def _hashes(frame: pd.DataFrame) -> NDArray[np.uint64]:
    # A column is whole numbers in one batch and floats in the next, if that has a gap.
    frame = frame.astype(dict.fromkeys(frame.select_dtypes("int64").columns, float))
    return np.asarray(pd.util.hash_pandas_object(frame, index=False))
