"""The search: cross-fit the members, blend them, and score every row with what did not see it."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import islice

import numpy as np
from scipy.special import softmax

from steelyard.auto.blend import Blend, Voice, fit_weights, opinion
from steelyard.auto.crossfit import Task, choose_stage, judges, refit, score_split
from steelyard.auto.effort import Effort
from steelyard.auto.learners.member import Member
from steelyard.auto.rows import Rows
from steelyard.calibration import Calibrator
from steelyard.errors import warn
from steelyard.estimator.crossfit import cross_fit
from steelyard.estimator.folds import Split
from steelyard.estimator.inputs import seeds
from steelyard.estimator.runner import Runner
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.pooling import row_losses
from steelyard.numerics.threads import thread_map

# On pure noise, chance alone gains a blend up to about this much held-out log likelihood.
_NATS_BY_CHANCE = 4.0
_FEWEST_ROWS_TO_JUDGE = 50
_LEAST_SHARE = 0.02


@dataclass(frozen=True, eq=False)
class Found:
    """The blend, and each row's probabilities from a blend without it (NaN if there was none)."""

    blend: Blend
    held_out: Floats


@dataclass(frozen=True, eq=False)
class _Candidate:
    member: Member
    seed: int
    stage: int
    scores: Floats


def search(rows: Rows, effort: Effort, runner: Runner, seed: int) -> Found:
    candidates = _cross_fit(rows, effort, runner, seed)
    judging = replace(rows.with_features(rows.matrix[:, :0]), weights=judges(rows))
    scored = np.flatnonzero(judging.weights)

    # The same splits again, one level up: calibrate and blend without the rows to be scored.
    logits, priors = np.full((2, len(rows), rows.n_classes), np.nan)

    def blend_without(split: Split) -> None:
        train, held = split
        known = np.intersect1d(train, scored, assume_unique=True)
        if len(known):
            calibrators, weights, intercepts = _combine(candidates, judging, known)
            logits[held] = _opinions(candidates, calibrators, held) @ weights + intercepts
            priors[held] = _log_prior(rows, train)

    thread_map(blend_without, rows.splits[: len(rows.splits) // effort.repeats])
    if not _has_skill(logits, priors, rows):
        warn(
            "No model did better than the class shares alone on held-out rows, so decisions "
            "rest on those shares and the costs. The columns may say nothing of the label."
        )
        prior = _log_prior(rows, np.arange(len(rows)))
        return Found(Blend((), prior), softmax(np.where(np.isnan(logits), np.nan, prior), axis=1))

    calibrators, weights, intercepts = _combine(candidates, judging, scored)
    chosen = [(c, k, w) for c, k, w in zip(candidates, calibrators, weights, strict=True) if w > 0]
    tasks = [
        Task(c.member, c.seed + number, stage=c.stage)
        for c, _, _ in chosen
        for number in range(c.member.refits)
    ]
    models = iter(runner.run("Fitting on all rows", refit, rows, tasks))
    voices = tuple(
        Voice(c.member.name, tuple(islice(models, c.member.refits)), calibrator, float(weight))
        for c, calibrator, weight in chosen
    )
    return Found(Blend(voices, intercepts), softmax(logits, axis=1))


def _cross_fit(rows: Rows, effort: Effort, runner: Runner, seed: int) -> list[_Candidate]:
    seeded = list(zip(effort.members, seeds(seed, len(effort.members)), strict=True))
    by_member = cross_fit(score_split, rows, [Task(*pair) for pair in seeded], runner)
    choices = thread_map(partial(choose_stage, rows), by_member)
    return [_Candidate(*pair, *choice) for pair, choice in zip(seeded, choices, strict=True)]


def _combine(
    candidates: list[_Candidate], rows: Rows, known: Ints
) -> tuple[list[Calibrator], Floats, Floats]:
    """Calibrators, weights and intercepts. A member no better than the prior gets no weight."""
    sample = rows.take(known)
    calibrators = [
        Calibrator.fit(c.scores[known], sample.codes, sample.weights) for c in candidates
    ]
    useful = np.array([calibrator.slope > 0 for calibrator in calibrators])
    weights = np.zeros(len(candidates))
    if not useful.any():
        return calibrators, weights, _log_prior(rows, known)
    opinions = _opinions(candidates, calibrators, known)
    weights[useful], intercepts = fit_weights(opinions[:, :, useful], sample)
    worth_keeping = weights > _LEAST_SHARE * weights.sum()
    if worth_keeping.any() and weights[~worth_keeping].any():
        weights[:] = 0
        weights[worth_keeping], intercepts = fit_weights(opinions[:, :, worth_keeping], sample)
    return calibrators, weights, intercepts


def _opinions(candidates: list[_Candidate], calibrators: list[Calibrator], rows: Ints) -> Floats:
    pairs = zip(candidates, calibrators, strict=True)
    return np.stack([opinion(calibrator, c.scores[rows]) for c, calibrator in pairs], axis=2)


def _log_prior(rows: Rows, known: Ints) -> Floats:
    totals = np.bincount(rows.codes[known], rows.weights[known], rows.n_classes)
    return np.log(np.maximum(totals / totals.sum(), 0.1 * rows.weights.min() / totals.sum()))


def _has_skill(logits: Floats, priors: Floats, rows: Rows) -> bool:
    """Whether the blend beat the prior on held-out rows by more than luck."""
    scored = ~np.isnan(logits[:, 0])
    codes, weights = rows.codes[scored], rows.weights[scored]
    if len(codes) < _FEWEST_ROWS_TO_JUDGE:
        return True
    gain = weights @ (row_losses(priors[scored], codes) - row_losses(logits[scored], codes))
    return bool(gain > _NATS_BY_CHANCE * rows.one_row)
