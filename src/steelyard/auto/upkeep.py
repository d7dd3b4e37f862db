"""A fitted model's calibration, cuts and promise, refreshed from recent labelled rows."""

from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy.special import softmax

from steelyard.auto.blend import Blend
from steelyard.auto.fitted import FittedModel
from steelyard.auto.origin import Origin, holds_training_rows
from steelyard.auto.promise import promise, promise_in_order
from steelyard.calibration import log_scores
from steelyard.decisions.policy import Policy
from steelyard.decisions.results import Scored
from steelyard.errors import InputError, listed, warn
from steelyard.estimator.base import Training
from steelyard.estimator.folds import Split, plan_splits
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.pooling import fit_pool

_FOLDS = 5
_FEWEST_RARE_ROWS = 10
_ENOUGH_RARE_ROWS = 30
# A few rare rows say more of the rate than of the slope, which is held to 1, give or take 0.2.
_PULL_ON_SLOPE = 25.0


def recalibrate(
    model: FittedModel, policy: Policy, recent: Training, scored: Scored, local: Floats | None
) -> None:
    """Change the model in place, once all has gone well.

    `recent` has the rows' classes, weights, cost columns (as its table), units and instants;
    `scored` is what the model made of them, and `local` their times by the clock on the wall.
    """
    _check(model, recent, scored)
    logs, weights = log_scores(scored.probabilities), recent.weights
    splits, is_forward = _splits(model, recent)
    held = np.full_like(logs, np.nan)
    for train, test in splits:
        slope, shifts = _correction(logs[train], recent.codes[train], weights[train])
        held[test] = softmax(slope * logs[test] + shifts, axis=1)
    given = np.flatnonzero(~np.isnan(held[:, 0]))
    recent = recent if is_forward else replace(recent, times=None)
    _, evidence, promised = promise(
        policy, recent, given, replace(scored, probabilities=held).take(given)
    )

    slope, shifts = _correction(logs, recent.codes, weights)
    final = replace(scored, probabilities=softmax(slope * logs + shifts, axis=1))
    policy = policy.with_cuts(final, recent.table, float(weights.sum()))
    in_order = promise_in_order(policy, evidence)
    gains = policy.gains(policy.expected(final)[0])[1]

    # The blend is a sum of log odds, so the correction goes into its weights and intercepts.
    voices = tuple(replace(x, weight=slope * x.weight) for x in model.blend_.voices if slope)
    model.blend_ = Blend(voices, slope * model.blend_.intercepts + shifts)
    model.policy_, model.pricing_, model.held_out_ = policy, policy.pricing, evidence
    model.promise_, model.promise_in_order_ = promised, in_order
    model.profile_ = model.profile_.with_scores(final.risks(policy.usual), gains, weights)
    model.effects_ = {k: replace(x, changes=slope * x.changes) for k, x in model.effects_.items()}
    model.marks_ = softmax(slope * log_scores(model.marks_) + shifts, axis=1)
    model.recalibration_ = Origin.of(recent.class_weights, local)
    how = {"forward": is_forward, "folds": len(splits), "slope": slope}
    model.validation_ = model.validation_ | {"recalibration": how}


def _check(model: FittedModel, recent: Training, scored: Scored) -> None:
    counts = np.bincount(recent.codes, minlength=len(recent.classes))
    if (rare := counts.sum() - counts.max()) < _FEWEST_RARE_ROWS:
        raise InputError(
            f"Recalibrating needs at least {_FEWEST_RARE_ROWS} labelled rows that are not "
            f"{str(recent.classes[counts.argmax()])!r}, and these have {rare}. Take a longer "
            "stretch of recent rows."
        )
    if (few := counts < _ENOUGH_RARE_ROWS).any():
        warn(
            f"There are under {_ENOUGH_RARE_ROWS} recent rows of {listed(recent.classes[few])}, so "
            "the new calibration and its figure are unsure. A longer stretch would be safer."
        )
    if holds_training_rows(model.marks_, scored.probabilities):
        warn(
            "Some of these rows are ones that the model was fitted on. It is surer of them than "
            "it can be of new rows, so the new calibration and promise flatter it. Recalibrate "
            "on later rows only."
        )


def _splits(model: FittedModel, recent: Training) -> tuple[list[Split], bool]:
    """Forward in time if the fit went so and the rows allow it; else folds of whole units."""
    codes, units, times = recent.codes, recent.groups, recent.times
    if model.validation_["kind"] == "forward" and times is not None and np.isfinite(times).all():
        with suppress(InputError):
            ranks = np.unique(times, return_inverse=True)[1]
            splits = plan_splits(codes, np.arange(len(codes)), ranks, _FOLDS, 1, 0)
            first = np.bincount(codes[splits[0][0]])
            if first.sum() - first.max() >= _FEWEST_RARE_ROWS:
                return splits, True
    return plan_splits(codes, units, None, _FOLDS, 1, 0), False


def _correction(logs: Floats, codes: Ints, weights: Floats) -> tuple[float, Floats]:
    """A slope on the log probabilities, and a shift for each class."""
    counts = np.bincount(codes)
    one_row = (np.bincount(codes, weights)[counts > 0] / counts[counts > 0]).min()
    pull = np.full((1, 1), _PULL_ON_SLOPE * one_row)
    (slope,), shifts = fit_pool(logs[:, :, None], codes, weights, pull, np.ones(1))
    return float(slope), shifts
