"""On a large table, the members that are winning grow for as long as that pays.

Each move is tried on one split, the pilot. Only the member that results is fitted on the others.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from steelyard.auto.crossfit import (
    Candidate,
    Task,
    Trial,
    choose_stage,
    judges,
    priced_losses,
    score_split,
)
from steelyard.auto.effort import Effort
from steelyard.auto.learners.member import Member, Move
from steelyard.auto.mixing import mix
from steelyard.auto.rows import Rows
from steelyard.estimator.crossfit import cross_fit
from steelyard.estimator.runner import Runner
from steelyard.numerics.arrays import Floats

_PILOT, _OTHERS = slice(-1, None), slice(-1)
# These two fall as the effort's leeway rises.
_WINNING_SHARE = 0.15
_DEVIATIONS_TO_MOVE = 1.0
# A forest this slow to score would also make a model file of tens of megabytes.
_MOST_MICROSECONDS = 30.0


@dataclass(eq=False)
class _Climber:
    """A member as far as it has grown, with its trial and its best stage's losses on the pilot."""

    place: int
    task: Task
    trial: Trial
    losses: Floats
    moves: deque[Move] = field(default_factory=deque)
    #: The seconds that it will take on the other splits; 0 until it has grown.
    owed: float = 0.0


def climb(
    rows: Rows,
    judging: Rows,
    candidates: Sequence[Candidate],
    pilots: Sequence[Trial],
    effort: Effort,
    runner: Runner,
) -> list[Candidate]:
    """The candidates, each replaced by a larger one where all splits together prefer that."""
    scored = np.flatnonzero(judging.weights)
    weights = mix(candidates, judging, scored, effort.leeway).weights
    # One split must do the judging of all.
    on_pilot = judges(rows, effort.most_judges * len(rows.splits))
    climbers = []
    for place in np.argsort(-weights, kind="stable").tolist():
        task, trial = candidates[place].task, pilots[place]
        is_winning = weights[place] > _WINNING_SHARE / effort.leeway * weights.sum()
        if task.member.moves and (is_winning or task.member.always_climbs):
            losses = _pilot_losses(on_pilot, trial)
            climbers.append(_Climber(place, task, trial, losses, deque(task.member.moves)))
    _grow(climbers, rows, on_pilot, effort, runner)

    grown = [climber for climber in climbers if climber.owed]
    tasks = [climber.task for climber in grown]
    others = cross_fit(score_split, rows, tasks, runner, "Cross-fitting larger members", _OTHERS)

    def loss(candidate: Candidate) -> float:
        judged = candidate.scores[scored], judging.codes[scored], judging.weights[scored]
        return float(priced_losses(*judged, candidate.microseconds).sum())

    best = list(candidates)
    for climber, trials in zip(grown, others, strict=True):
        larger = choose_stage(judging, climber.task, [*trials, climber.trial])
        best[climber.place] = min(best[climber.place], larger, key=loss)
    return best


def _grow(
    climbers: list[_Climber], rows: Rows, judging: Rows, effort: Effort, runner: Runner
) -> None:
    """Try a move of each climber at a time. One that pays is tried again after the others."""
    spare = effort.seconds_to_climb
    share_trained = [len(train) / len(rows) for train, _ in rows.splits]

    def seconds(member: Member, stages: int) -> tuple[float, float]:
        """On the pilot, and on all that follows it."""
        once = member.seconds(rows, stages)
        return once * share_trained[-1], once * (sum(share_trained[:-1]) + member.refits)

    while any(climber.moves for climber in climbers):
        planned, unplanned = [], spare
        for climber in climbers:
            while climber.moves:
                move = climber.moves.popleft()
                if member := move(climber.task.member, rows):
                    needed = sum(seconds(member, len(climber.trial.scores))) - climber.owed
                    if needed <= unplanned:
                        unplanned -= needed
                        planned.append((climber, move, replace(climber.task, member=member)))
                        break
        tasks = [task for _, _, task in planned]
        trials = cross_fit(score_split, rows, tasks, runner, "Trying larger members", _PILOT)
        for (climber, move, task), (trial,) in zip(planned, trials, strict=True):
            spent, owed = seconds(task.member, len(trial.scores))
            spare -= spent
            losses = _pilot_losses(judging, trial)
            affordable = owed - climber.owed <= spare and trial.microseconds[0] < _MOST_MICROSECONDS
            if affordable and _pays(climber.losses - losses, effort.leeway):
                spare -= owed - climber.owed
                climber.task, climber.trial, climber.losses = task, trial, losses
                climber.owed = owed
                climber.moves.append(move)


def _pays(gains: Floats, leeway: int) -> bool:
    return bool(gains.sum() > _DEVIATIONS_TO_MOVE / leeway * np.linalg.norm(gains))


def _pilot_losses(judging: Rows, trial: Trial) -> Floats:
    held = judging.splits[-1][1]
    judged = np.flatnonzero(judging.weights[held])
    codes, weights = judging.codes[held[judged]], judging.weights[held[judged]]
    # A path ends soon after its best stage.
    stages = list(zip(trial.scores, trial.microseconds, strict=True))[-4:]
    return min((priced_losses(x[judged], codes, weights, time) for x, time in stages), key=np.sum)
