"""Model selection: cross-fit the members, blend them, and score every row out of fold."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np
from scipy.special import softmax

from steelyard.auto.rows import Rows
from steelyard.auto.search.blend import Blend, BlendMember
from steelyard.auto.search.budget import SearchPlan
from steelyard.auto.search.cross_fitting import choose_stage, refit, score_split, validation_sample
from steelyard.auto.search.racing import race
from steelyard.auto.search.stacking import Stack, averaged_over_periods, fit_stack, log_prior
from steelyard.estimator.crossfit import cross_fit
from steelyard.estimator.folds import Split
from steelyard.estimator.parameters import seeds
from steelyard.estimator.runner import Runner
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.pooling import row_losses
from steelyard.numerics.threads import thread_map

#: On pure noise, chance alone gains a blend up to about this much held-out log likelihood.
NATS_BY_CHANCE = 4.0
_FEWEST_ROWS_TO_JUDGE = 50


@dataclass(frozen=True, eq=False)
class SearchResult:
    """The blend, and each row's probabilities from a blend without it (NaN if there was none)."""

    blend: Blend
    held_out: Floats


def search(rows: Rows, plan: SearchPlan, runner: Runner, seed: int) -> SearchResult:
    validation = validation_sample(rows, plan.most_validated)
    own_seeds = zip(plan.members, seeds(seed, len(plan.members)), strict=True)
    members = [replace(member, seed=own) for member, own in own_seeds]
    if plan.seconds_to_grow and len(rows.splits) > 1:
        members, folds = race(rows, members, plan, runner)
    else:
        folds = cross_fit(score_split, rows, members, runner)
    paths = list(zip(members, folds, strict=True))
    candidates = thread_map(lambda path: choose_stage(validation, *path), paths)
    scored = np.flatnonzero(validation.weights)

    # The same splits again, one level up: calibrate and blend without the rows to be scored.
    logits, priors = np.full((2, len(rows), rows.n_classes), np.nan)

    def stacked(train: Ints, known: Ints) -> Stack:
        found = fit_stack(candidates, validation, known, plan.scale)
        if rows.times is None:
            return found
        if not rows.in_bursts:
            return averaged_over_periods(found, validation, known)
        # The scored periods hold few bursts, so all the rows tell the class shares better.
        shift = log_prior(rows, train) - log_prior(validation, known)
        return replace(found, intercepts=found.intercepts + shift)

    def blend_without(split: Split) -> None:
        train, held = split
        known = np.intersect1d(train, scored, assume_unique=True)
        if len(known):
            logits[held] = stacked(train, known).logits(held)
            priors[held] = log_prior(rows, train)

    thread_map(blend_without, rows.splits[: len(rows.splits) // plan.repeats])
    if not _has_skill(logits, priors, rows):
        prior = log_prior(rows, np.arange(len(rows)))
        held_out = softmax(np.where(np.isnan(logits), np.nan, prior), axis=1)
        return SearchResult(Blend((), prior), held_out)
    blend = _fit_blend(rows, stacked(np.arange(len(rows)), scored), runner)
    return SearchResult(blend, softmax(logits, axis=1))


def _fit_blend(rows: Rows, stack: Stack, runner: Runner) -> Blend:
    members = [candidate.member for candidate in stack.candidates]
    tasks = [
        replace(member, seed=member.seed + number)
        for member, count in zip(members, stack.n_models, strict=True)
        for number in range(count)
    ]
    steps = rows.derived[-1].steps if rows.derived else ()
    rows = rows.derived[-1].added_to(rows) if steps else rows
    models = iter(runner.run("Fitting on all rows", refit, rows, tasks))
    parts = zip(members, stack.n_models, stack.calibrators, stack.weights.tolist(), strict=True)
    blended = tuple(
        BlendMember(member.name, tuple(islice(models, count)), calibrator, weight)
        for member, count, calibrator, weight in parts
        if count
    )
    return Blend(blended, stack.intercepts, steps)


def _has_skill(logits: Floats, priors: Floats, rows: Rows) -> bool:
    """Whether the blend beat the prior on held-out rows by more than luck."""
    scored = ~np.isnan(logits[:, 0])
    codes, weights = rows.codes[scored], rows.weights[scored]
    if len(codes) < _FEWEST_ROWS_TO_JUDGE:
        return True
    gains = row_losses(priors[scored], codes) - row_losses(logits[scored], codes)
    gain = float(weights @ gains)
    if rows.times is not None:
        # The first period that is judged was calibrated on one other, which may have been calm.
        first, *later = (_gain_within(logits, rows, held) for _, held in rows.splits[1:])
        gain = max(gain, max(first, 0) + sum(later))
    return bool(gain > NATS_BY_CHANCE * rows.one_row)


def _gain_within(logits: Floats, rows: Rows, period: Ints) -> float:
    """The gain if a period's class shares were known: bursts in them would drown any skill."""
    logits = logits[period]
    if np.isnan(logits).any():
        return 0.0
    codes, weights, prior = rows.codes[period], rows.weights[period], log_prior(rows, period)
    for _ in range(10):
        shares = np.average(softmax(logits, axis=1), axis=0, weights=weights)
        logits = logits + prior - np.log(shares + 1e-12)
    return float(weights @ (-prior[codes] - row_losses(logits, codes)))
