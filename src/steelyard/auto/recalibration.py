"""Learning from recent labels, which may follow the decisions: recalibrating, and refitting."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax

from steelyard._support.frames import column_names, has_names, row_count, to_pandas
from steelyard._support.names import locate
from steelyard.auto.estimate import estimate_cost, estimate_in_order, widen_for_seasonality
from steelyard.auto.fitted import FittedModel
from steelyard.auto.predictor import Predictor
from steelyard.auto.provenance import Origin, holds_training_rows
from steelyard.calibration import log_scores
from steelyard.decisions.limits import as_row_counts
from steelyard.decisions.policy import Policy
from steelyard.decisions.results import added_by_predict
from steelyard.errors import InputError, held_warnings, listed, warn
from steelyard.estimator.base import Training
from steelyard.estimator.folds import Split, copy_groups, group_codes, plan_splits
from steelyard.estimator.inputs import as_labels, check_weights
from steelyard.evaluation.partial_labels import LabelCoverage, read_marks, steadied_labels
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.totals import CostTotals
from steelyard.features.kinds import Date
from steelyard.features.time_column import TimeColumn, time_column_in
from steelyard.history.events import TIME
from steelyard.history.label_maturity import find_immature_labels
from steelyard.history.values import HistoryValues
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.pooling import fit_pool
from steelyard.values.labels import NO_LABEL

_FOLDS = 5
_FEWEST_PERIODS = 4
_FEWEST_RARE_ROWS = 10
_ENOUGH_RARE_ROWS = 30
_FEW_STRANGE_FLAGS = 0.01
# A few rare rows say more of the rate than of the slope, which is held to 1, give or take 0.2.
_PULL_ON_SLOPE = 25.0


def recent_rows(
    predictor: Predictor, X: Any, y: Any, weights: Any, groups: Any, history: Any
) -> LabelledRows:
    """From rows in memory. The groups are those of the fit's column, unless they are given."""
    model, size = predictor.model, row_count(X)
    labels = np.asarray(y) if np.ndim(y) == 1 else as_labels(y)
    codes = model.label_map_.codes(labels)
    if len(labels) != size:
        raise InputError(f"y has {len(labels):,} labels, but X has {size:,} rows.")
    weights, history_values = as_row_counts(check_weights(weights, size)), None
    if spec := model.recipe_:
        history_values = HistoryValues.of(spec, X, history, labels)
        events = spec.log.read(X, labels)
        if immature := find_immature_labels(spec.log, events, spec.prior):
            codes[events[TIME] > immature.after] = NO_LABEL
            warn(immature.note)
    (at,) = locate([model.group_name_], column_names(X))
    if groups is None and model.group_name_ and at is not None:
        groups = to_pandas(X).iloc[:, at]
    marks, table = {}, X
    if added := added_by_predict(column_names(X)):
        marks = read_marks(to_pandas(X), predictor.policy.pricing.costs.decisions)
        table = to_pandas(X).drop(columns=added)
    units = copy_groups(table) if groups is None else group_codes(groups, size)
    times, amounts = time_column_in(X, model.clock_), list(predictor.amounts(X).values())
    return LabelledRows.of(
        predictor.score(X, history_values),
        weights=weights,
        codes=codes,
        groups=units,
        instants=times and times.instants,
        local=times and times.local,
        amounts=np.column_stack(amounts) if amounts else None,
        **marks,
    ).take(np.flatnonzero(weights))


def label_coverage(
    model: FittedModel, policy: Policy, batches: Iterable[LabelledRows]
) -> LabelCoverage:
    """Of rows that were decided under the policy."""
    counts, is_training = np.zeros(len(model.classes_)), False
    for rows in batches:
        if rows.acted is None:
            counts += np.bincount(rows.codes + 1, rows.weights, len(counts) + 1)[1:]
            is_training |= holds_training_rows(model.marks_, rows.probabilities)
    is_training |= model.origin_ is not None and np.array_equal(counts, model.origin_.rows)
    flagged = model.promise_.flagged_share if policy is model.policy_ else None
    return LabelCoverage.of(policy, batches, flagged, is_calibrated=not is_training)


def _weighed(
    model: FittedModel, policy: Policy, rows: LabelledRows, verb: str
) -> tuple[LabelledRows, LabelCoverage]:
    rows = replace(rows, decided=policy.choose(rows, strict=True))
    coverage = label_coverage(model, policy, [rows])
    coverage.refuse_unseen(verb)
    return coverage.weigh(rows), coverage


def fit_successor(
    new: FittedModel,
    old: FittedModel,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    **more: Any,
) -> LabelCoverage:
    """Fit a new model on rows that the old one may have decided, labelled or not."""
    with held_warnings():  # The fit speaks for these rows.
        predictor = Predictor(old, like=X)
        rows = recent_rows(predictor, X, y, sample_weight, groups, "none" if old.recipe_ else None)
        rows, coverage = _weighed(old, predictor.policy, rows, "refit")
    if has_names(X) and (added := added_by_predict(column_names(X))):
        X = to_pandas(X).drop(columns=[name for name in added if name not in predictor.needed])
    if rows.label_weights is None or (old.recipe_ and not coverage.counts_all):
        new.fit(X, y, sample_weight=sample_weight, groups=groups, **more)
        return coverage
    codes, weights = np.zeros(row_count(X), np.intp), np.zeros(row_count(X))
    codes[rows.rows], weights[rows.rows] = rows.codes, rows.weights * rows.label_weights
    # No label may be drawn in a log, where it is a feature of later rows, or to vouch for a
    # requirement.
    is_steadied = coverage.counts_all and not (old.recipe_ or old.policy_.requirements)
    if is_steadied:
        codes[rows.rows], weights[rows.rows] = steadied_labels(rows)
    labels = pd.Series(old.classes_[codes], name=getattr(y, "name", None))
    if old.recipe_:
        labels = labels.astype(object).where(weights > 0)
    new.fit(X, labels, sample_weight=weights, groups=groups, **more)
    if is_steadied:
        _estimate_from_real_labels(new, rows, weights)
    elif coverage.counts_all:
        _widen_for_audit(new, rows)
    return coverage


def _estimate_from_real_labels(model: FittedModel, rows: LabelledRows, given: Floats) -> None:
    """The fit judged itself partly by drawn labels, under the `given` weights."""
    held = model.held_out_
    real = rows.take(np.searchsorted(rows.rows, held.rows))
    held = replace(
        held,
        weights=real.weights * held.weights / given[held.rows],
        codes=real.codes,
        label_weights=real.label_weights,
        stands_for=real.stands_for,
    )
    policy = model.policy_.for_part(held.weights.sum())
    model.held_out_ = held = replace(held, decided=policy.choose(held))
    model.promise_ = CostTotals(policy, [held]).assessment(stretches=2)
    model.promise_in_order_ = estimate_in_order(model.policy_, held)


def _widen_for_audit(model: FittedModel, rows: LabelledRows) -> None:
    """The fit took the audit's weights for counts of rows, which would be far surer."""
    held, estimate = model.held_out_, model.promise_
    real = rows.take(np.searchsorted(rows.rows, held.rows))
    model.held_out_ = held = replace(held, audit_weights=real.label_weights)
    audited = CostTotals(model.policy_.for_part(held.weights.sum()), [held]).assessment(stretches=2)
    ends = *audited.cost_interval, *estimate.cost_interval  # A log's also allows for seasons.
    model.promise_ = replace(audited, cost_interval=(min(ends), max(ends)))


def recalibrate(
    model: FittedModel, policy: Policy, recent: LabelledRows, source: str = ""
) -> LabelCoverage:
    """Change the model in place, once all has gone well."""
    if recent.instants is not None and recent.local is not None:
        column = TimeColumn(recent.instants, recent.local, isinstance(model.clock_, Date))
        if not np.isnan(column.calendar_times).any():  # Any later limit may need them.
            recent = replace(recent, times=column.calendar_times)
    amounts = {}
    if recent.amounts is not None:
        amounts = dict(zip(policy.pricing.costs.columns, recent.amounts.T, strict=True))
    recent, coverage = _weighed(model, policy, recent, "recalibrate")
    calibrating = _calibration_weights(policy, recent)
    known = calibrating > 0
    _check(model, recent.take(known))
    logs, codes, weights = log_scores(recent.probabilities), recent.codes, recent.weights
    splits, is_forward = _splits(model, recent, known)
    held = np.full_like(logs, np.nan)
    for earlier, test in splits:
        train = earlier[known[earlier]]
        slope, shifts = _correction(logs[train], codes[train], calibrating[train])
        held[test] = softmax(slope * logs[test] + shifts, axis=1)
    given = np.flatnonzero(~np.isnan(held[:, 0]))
    times = recent.instants if is_forward else None
    rows = Training(
        None,
        model.classes_,
        codes,
        weights,
        recent.cells,
        amounts,
        offered=recent.cells,
        groups=recent.groups,
        times=times,
    )
    slope, shifts = _correction(logs[known], codes[known], calibrating[known])
    final = replace(recent, probabilities=softmax(slope * logs + shifts, axis=1))
    policy, tested = replace(policy, requirements=model._requirements), final.labelled()
    policy = policy.meeting_requirements(tested, tested.codes, tested.groups, float(weights.sum()))
    _, held_out, estimate = estimate_cost(
        policy, rows, given, replace(recent, probabilities=held).take(given)
    )

    policy = policy.with_thresholds(final, amounts, float(weights.sum()))
    in_order = estimate_in_order(policy, held_out)
    if model.recipe_ and is_forward and not coverage.counts_all:
        rows = replace(rows, weights=recent.counted)
        estimate = widen_for_seasonality(estimate, rows, given)
        in_order = in_order and widen_for_seasonality(in_order, rows, given)
    gains = policy.expected(final).gains

    # The blend is a sum of log odds, so the correction goes into its weights and intercepts.
    model.blend_ = model.blend_.recalibrated(slope, shifts)
    model.policy_, model.pricing_, model.held_out_ = policy, policy.pricing, held_out
    model.promise_, model.promise_in_order_, model.findings_ = estimate, in_order, None
    profile = model.profile_.with_scores(final.risks(policy.negative), weights)
    model.profile_ = profile.with_flags(gains > 0, weights, recent.instants)
    model.effects_ = {k: replace(x, changes=slope * x.changes) for k, x in model.effects_.items()}
    model.marks_ = softmax(slope * log_scores(model.marks_) + shifts, axis=1)
    model.recalibration_ = Origin.of(
        recent.class_weights().sum(axis=0).clip(0), recent.local, source
    )
    how = {"forward": is_forward, "folds": len(splits), "slope": slope, "labels": coverage.kind}
    model.validation_ = model.validation_ | {"recalibration": how}
    return coverage


def _calibration_weights(policy: Policy, rows: LabelledRows) -> Floats:
    """If this model's own scores chose which labels were seen, that does not bend the curve from
    score to outcome, and an audit's weights would only add noise. Another's choice does bend it."""
    if rows.acted is not None and rows.label_weights is not None:
        flags = (rows.acted >= 0) & (rows.acted != policy.default)
        if (policy.expected(rows).gains[flags] <= 0).sum() > _FEW_STRANGE_FLAGS * flags.sum():
            return np.asarray(rows.weights * rows.label_weights)
    return rows.observed().counted


def _check(model: FittedModel, recent: LabelledRows) -> None:
    counts = np.bincount(recent.codes, minlength=len(model.classes_))
    if (rare := _rare_rows(recent.codes)) < _FEWEST_RARE_ROWS:
        raise InputError(
            f"Recalibrating needs at least {_FEWEST_RARE_ROWS} labelled rows that are not "
            f"{str(model.classes_[counts.argmax()])!r}, and these have {rare}. Take a longer "
            "stretch of recent rows."
        )
    if (few := counts < _ENOUGH_RARE_ROWS).any():
        warn(
            f"There are under {_ENOUGH_RARE_ROWS} recent rows of {listed(model.classes_[few])}, so "
            "the new calibration and its figure are unsure. A longer stretch would be safer."
        )
    if holds_training_rows(model.marks_, recent.probabilities):
        warn(
            "Some of these rows are ones that the model was fitted on. It is surer of them than "
            "it can be of new rows, so the new calibration and estimate flatter it. Recalibrate "
            "on later rows only."
        )


def _rare_rows(codes: Ints) -> int:
    return int(len(codes) - np.bincount(codes, minlength=1).max())


def _splits(model: FittedModel, recent: LabelledRows, known: Flags) -> tuple[list[Split], bool]:
    """Forward in time if the fit went so and the rows allow it; else folds of whole units."""
    codes = np.where(known, recent.codes, np.bincount(recent.codes[known]).argmax())
    units, times = recent.groups, recent.instants
    if model.validation_["kind"] == "forward" and times is not None and np.isfinite(times).all():
        moments, ranks = np.unique(times, return_inverse=True)
        log = model.recipe_ and model.recipe_.log
        delay = (log.outcomes.delay or 0) / log.timeline.scale if log else 0
        # Rows too short for the delay are still judged more honestly in order than shuffled.
        for arrivals in (np.maximum(ranks, np.searchsorted(moments, times + delay) - 1), ranks):
            with suppress(InputError):
                splits = plan_splits(codes, np.arange(len(codes)), ranks, _FOLDS, 1, 0, arrivals)
                splits = [x for x in splits if _rare_rows(codes[x[0]]) >= _FEWEST_RARE_ROWS]
                if len(splits) >= _FEWEST_PERIODS:
                    return splits, True
    return plan_splits(codes, units, None, _FOLDS, 1, 0), False


def _correction(logs: Floats, codes: Ints, weights: Floats) -> tuple[float, Floats]:
    """A slope on the log probabilities, and a shift for each class."""
    counts = np.bincount(codes)
    one_row = (np.bincount(codes, weights)[counts > 0] / counts[counts > 0]).min()
    pull = np.full((1, 1), _PULL_ON_SLOPE * one_row)
    (slope,), shifts = fit_pool(logs[:, :, None], codes, weights, pull, np.ones(1))
    return float(slope), shifts
