"""On a large table, members race on one split, the pilot, before any is fitted on the others.

The winners grow for as long as that pays, and the losers' time goes to them.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.budget import Effort
from steelyard.auto.search.cross_fitting import (
    Candidate,
    FoldScores,
    Task,
    judges,
    priced_losses,
    score_split,
)
from steelyard.auto.search.learners.member import Member, Move
from steelyard.auto.search.stacking import mix
from steelyard.estimator.crossfit import cross_fit
from steelyard.estimator.runner import Runner
from steelyard.numerics.arrays import Floats

_PILOT, _OTHERS = slice(-1, None), slice(-1)
# These two fall as the effort's leeway rises.
_WINNING_SHARE = 0.15
_DEVIATIONS_TO_MOVE = 1.0
_DEVIATIONS_TO_LOSE = 3.0
_NEAR = 1.4
# A forest this slow to score would also make a model file of tens of megabytes.
_MOST_MICROSECONDS = 30.0


@dataclass(frozen=True, eq=False)
class _Result:
    """A member on the pilot: its trial, then its best stage and that stage's losses."""

    trial: FoldScores
    best: Candidate
    losses: Floats


@dataclass(eq=False)
class _Climber:
    """A member as far as it has grown, and the moves that it has yet to try."""

    result: _Result
    moves: deque[Move] = field(default_factory=deque)

    @property
    def task(self) -> Task:
        return self.result.best.task


class _Race:
    def __init__(self, rows: Rows, effort: Effort, runner: Runner) -> None:
        self._rows, self._effort, self._runner = rows, effort, runner
        # One split must do the judging of all.
        judging, held = judges(rows, effort.most_judges * len(rows.splits)), rows.splits[-1][1]
        self._judged = np.flatnonzero(judging.weights[held])
        self._judges = judging.take(held[self._judged])
        self._shares = [len(train) / len(rows) for train, _ in rows.splits]

    def run(self, tasks: Sequence[Task]) -> list[_Climber]:
        climbers = list(map(_Climber, self._try(tasks, "Racing the members")))
        spare = self._effort.seconds_to_climb + sum(self._owed(task.member) for task in tasks)
        shares = self._weigh(climbers)
        least = min(climber.result.losses.sum() for climber in climbers)
        for climber, share in zip(climbers, shares, strict=True):
            member, is_near = climber.task.member, climber.result.losses.sum() < _NEAR * least
            if share > _WINNING_SHARE / self._effort.leeway or (member.starts_small and is_near):
                climber.moves += member.moves
        climbers = self._without_losers(climbers, shares)
        spare -= sum(self._owed(x.task.member, len(x.result.trial.scores)) for x in climbers)
        self._grow(sorted(climbers, key=lambda climber: climber.result.losses.sum()), spare)
        return self._without_losers(climbers, self._weigh(climbers))

    def _try(self, tasks: Sequence[Task], title: str) -> list[_Result]:
        trials = cross_fit(score_split, self._rows, tasks, self._runner, title, _PILOT)
        return [self._judge(task, trial) for task, (trial,) in zip(tasks, trials, strict=True)]

    def _judge(self, task: Task, trial: FoldScores) -> _Result:
        results, judges = [], self._judges
        # A path that stops early ends soon after its best stage.
        for stage in range(len(trial.scores))[-4 if task.member.stops_early else 0 :]:
            scores, time = (
                trial.scores[stage, self._judged].astype(float),
                trial.microseconds[stage],
            )
            losses = priced_losses(scores, judges.codes, judges.weights, time)
            results.append(_Result(trial, Candidate(task, scores, time), losses))
        return min(results, key=lambda result: result.losses.sum())

    def _weigh(self, climbers: list[_Climber]) -> Floats:
        candidates, everyone = [x.result.best for x in climbers], np.arange(len(self._judges))
        weights = mix(candidates, self._judges, everyone, self._effort.leeway).weights
        return np.asarray(weights / (weights.sum() or 1.0))

    def _without_losers(self, climbers: list[_Climber], shares: Floats) -> list[_Climber]:
        """A loser has no weight in the pilot's blend, and is surely worse than the best."""
        least = min((climber.result.losses for climber in climbers), key=np.sum)
        return [
            x
            for x, share in zip(climbers, shares, strict=True)
            if share or x.moves or not _is_sure(x.result.losses - least, _DEVIATIONS_TO_LOSE)
        ]

    def _owed(self, member: Member, stages: int | None = None) -> float:
        """The seconds that a member takes on the other splits and on all rows."""
        return member.seconds(self._rows, stages) * (sum(self._shares[:-1]) + member.refits)

    def _grow(self, climbers: list[_Climber], spare: float) -> None:
        """Try a move of each climber at a time. One that pays is tried again after the others."""

        def seconds(climber: _Climber, member: Member, stages: int) -> tuple[float, float]:
            """What the larger member takes on the pilot, and how much more after it."""
            before = self._owed(climber.task.member, len(climber.result.trial.scores))
            on_pilot = member.seconds(self._rows, stages) * self._shares[-1]
            return on_pilot, self._owed(member, stages) - before

        while any(climber.moves for climber in climbers):
            planned, unplanned = [], spare
            for climber in climbers:
                while climber.moves:
                    move = climber.moves.popleft()
                    if member := move(climber.task.member, self._rows):
                        stages = len(climber.result.trial.scores) + member.pace.extra_stages
                        stages -= climber.task.member.pace.extra_stages
                        if (needed := sum(seconds(climber, member, stages))) <= unplanned:
                            unplanned -= needed
                            planned.append((climber, move, replace(climber.task, member=member)))
                            break
            results = self._try([task for _, _, task in planned], "Trying larger members")
            for (climber, move, task), result in zip(planned, results, strict=True):
                stages = len(result.trial.scores)
                spare -= seconds(climber, task.member, stages)[0]
                # A path that ran on for too long may still pay as far as there is time for it.
                while stages and seconds(climber, task.member, stages)[1] > max(spare, 0):
                    stages -= 1
                if not stages:
                    continue
                larger = self._cut_short(result, stages)
                gains, leeway = climber.result.losses - larger.losses, self._effort.leeway
                is_quick = larger.best.microseconds < _MOST_MICROSECONDS
                if is_quick and _is_sure(gains, _DEVIATIONS_TO_MOVE / leeway):
                    spare -= seconds(climber, task.member, stages)[1]
                    climber.result = larger
                    climber.moves.append(move)

    def _cut_short(self, result: _Result, stages: int) -> _Result:
        task, trial = result.best.task, result.trial
        if stages == len(trial.scores):
            return result
        task = replace(task, member=replace(task.member, most_stages=stages))
        return self._judge(task, FoldScores(trial.scores[:stages], trial.microseconds[:stages]))


def _is_sure(gains: Floats, deviations: float) -> bool:
    return bool(gains.sum() > deviations * np.linalg.norm(gains))


def climb(
    rows: Rows, tasks: Sequence[Task], effort: Effort, runner: Runner
) -> tuple[list[Task], list[list[FoldScores]]]:
    """The members that stay in the race, as they have grown, and their trials on each split."""
    climbers = _Race(rows, effort, runner).run(tasks)
    grown = [climber.task for climber in climbers]
    others = cross_fit(score_split, rows, grown, runner, only=_OTHERS)
    return grown, [[*own, x.result.trial] for own, x in zip(others, climbers, strict=True)]
