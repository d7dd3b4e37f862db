"""Recalibrating on recent labels, which may follow the decisions."""

from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import softmax

from steelyard._support.frames import check_length, column_names, row_count, to_pandas
from steelyard._support.names import locate_one
from steelyard.auto.estimate import (
    estimate_cost,
    estimate_in_order,
    held_out_rows,
    widen_for_seasonality,
    with_thresholds,
)
from steelyard.auto.fitted import FittedModel
from steelyard.auto.predictor import Predictor
from steelyard.auto.provenance import Origin, holds_training_rows
from steelyard.auto.rows import is_rare
from steelyard.calibration import log_scores
from steelyard.decisions.limits import as_row_counts
from steelyard.decisions.policy import Policy
from steelyard.decisions.results import added_by_predict
from steelyard.errors import InputError, listed, warn
from steelyard.estimator.folds import Split, copy_groups, group_codes, plan_splits
from steelyard.estimator.inputs import as_labels, check_weights
from steelyard.evaluation.partial_labels import LabelCoverage, read_marks
from steelyard.evaluation.rows import LabelledRows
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
# If more flags than this share are not worth it to this model, another rule made them.
_MOST_FOREIGN_FLAGS = 0.01
# A few rare rows say more of the rate than of the slope, which is held to 1, give or take 0.2.
_PULL_ON_SLOPE = 25.0


def recent_rows(
    predictor: Predictor, X: Any, y: Any, weights: Any, groups: Any, history: Any
) -> LabelledRows:
    """From rows in memory. The groups are those of the fit's column, unless they are given."""
    model, size = predictor.model, row_count(X)
    labels = np.asarray(y) if np.ndim(y) == 1 else as_labels(y)
    codes = model.label_map_.codes(labels)
    check_length("y", labels, size)
    weights, history_values = as_row_counts(check_weights(weights, size)), None
    if spec := model.recipe_:
        history_values = HistoryValues.of(spec, X, history, labels)
        events = spec.log.read(X, labels)
        if immature := find_immature_labels(spec.log, events, spec.prior):
            codes[events[TIME] > immature.after] = NO_LABEL
            warn(immature.note)
    at = locate_one(model.group_name_, column_names(X))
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


def weigh_labels(
    model: FittedModel, policy: Policy, rows: LabelledRows, verb: str
) -> tuple[LabelledRows, LabelCoverage]:
    """Refuses to `verb` on labels that are of one side of the decisions alone."""
    rows = replace(rows, decided=policy.choose(rows, strict=True))
    coverage = label_coverage(model, policy, [rows])
    coverage.refuse_unseen(verb)
    return coverage.weigh(rows), coverage


class RecalibrationMixin(FittedModel):
    """`AutoCostClassifier.recalibrate`, from the point at which the rows are scored."""

    def recalibrate_scored(
        self, policy: Policy, recent: LabelledRows, source: str = ""
    ) -> LabelCoverage:
        """The model changes only once all has gone well. `source` names the rows' file."""
        if recent.instants is not None and recent.local is not None:
            column = TimeColumn(recent.instants, recent.local, isinstance(self.clock_, Date))
            if not np.isnan(column.calendar_times).any():  # Any later limit may need them.
                recent = replace(recent, times=column.calendar_times)
        recent, coverage = weigh_labels(self, policy, recent, "recalibrate")
        logs, weights = log_scores(recent.probabilities), _calibration_weights(policy, recent)
        known, total = weights > 0, float(recent.weights.sum())
        _check_recent(self, recent.take(known))

        # For the estimate, each row is corrected by other rows. The model learns from them all.
        splits, is_forward = _splits(self, recent, known)
        proba = np.full_like(logs, np.nan)
        for earlier, test in splits:
            train = earlier[known[earlier]]
            slope, shifts = _correction(logs[train], recent.codes[train], weights[train])
            proba[test] = softmax(slope * logs[test] + shifts, axis=1)
        slope, shifts = _correction(logs[known], recent.codes[known], weights[known])
        final = replace(recent, probabilities=softmax(slope * logs + shifts, axis=1))

        policy, tested = replace(policy, requirements=self._requirements), final.labelled()
        policy = policy.meeting_requirements(tested, tested.codes, tested.groups, total)
        _, held, estimate = estimate_cost(policy, held_out_rows(recent, proba), recent)
        policy = with_thresholds(policy, final, total)
        in_order = estimate_in_order(policy, held)
        if self.recipe_ and is_forward and not coverage.counts_all:
            estimate = widen_for_seasonality(estimate, held, recent)
            in_order = in_order and widen_for_seasonality(in_order, held, recent)
        flagged = policy.expected(final).gains > 0

        # The blend is a sum of log odds, so the correction goes into its weights and intercepts.
        self.blend_ = self.blend_.recalibrated(slope, shifts)
        self.policy_, self.pricing_, self.held_out_ = policy, policy.pricing, held
        self.promise_, self.promise_in_order_, self.findings_ = estimate, in_order, None
        profile = self.profile_.with_scores(final.risks(policy.negative), recent.weights)
        self.profile_ = profile.with_flags(flagged, recent.weights, recent.instants)
        self.effects_ = {k: replace(x, changes=slope * x.changes) for k, x in self.effects_.items()}
        self.marks_ = softmax(slope * log_scores(self.marks_) + shifts, axis=1)
        counts = recent.class_weights().sum(axis=0).clip(0)
        self.recalibration_ = Origin.of(counts, recent.local, source)
        how = {"forward": is_forward, "folds": len(splits), "slope": slope, "labels": coverage.kind}
        self.validation_ = self.validation_ | {"recalibration": how}
        return coverage


def _calibration_weights(policy: Policy, rows: LabelledRows) -> Floats:
    """If this model's own scores chose which labels were seen, that does not bend the curve from
    score to outcome, and an audit's weights would only add noise. Another's choice does bend it."""
    if rows.acted is not None and rows.label_weights is not None:
        flags = (rows.acted >= 0) & (rows.acted != policy.default)
        if (policy.expected(rows).gains[flags] <= 0).sum() > _MOST_FOREIGN_FLAGS * flags.sum():
            return np.asarray(rows.weights * rows.label_weights)
    return rows.observed().counted


def _check_recent(model: FittedModel, recent: LabelledRows) -> None:
    counts = np.bincount(recent.codes, minlength=len(model.classes_))
    if (rare := counts.sum() - counts.max()) < _FEWEST_RARE_ROWS:
        raise InputError(
            f"Recalibrating needs at least {_FEWEST_RARE_ROWS} labelled rows that are not "
            f"{str(model.classes_[counts.argmax()])!r}, and these have {rare}. Take a longer "
            "period of recent rows."
        )
    if (few := counts < _ENOUGH_RARE_ROWS).any():
        warn(
            f"There are under {_ENOUGH_RARE_ROWS} recent rows of {listed(model.classes_[few])}, so "
            "the new calibration and its figure are unsure. A longer period would be safer."
        )
    if holds_training_rows(model.marks_, recent.probabilities):
        warn(
            "Some of these rows are ones that the model was fitted on. It is surer of them than "
            "it can be of new rows, so the new calibration and estimate flatter it. Recalibrate "
            "on later rows only."
        )


def _splits(model: FittedModel, recent: LabelledRows, known: Flags) -> tuple[list[Split], bool]:
    """Out of time if the fit's were and the rows allow it; else folds of whole groups."""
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
                splits = [x for x in splits if is_rare(codes[x[0]]).sum() >= _FEWEST_RARE_ROWS]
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
