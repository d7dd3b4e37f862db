"""On a large table, members race on one split, the pilot, before any is fitted on the others.

The winners grow for as long as that pays, and the losers' time goes to them.
"""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.budget import SearchPlan
from steelyard.auto.search.cross_fitting import (
    Candidate,
    FoldScores,
    Task,
    priced_losses,
    score_split,
    validation_sample,
)
from steelyard.auto.search.learners.member import Member, Move
from steelyard.auto.search.stacking import fit_stack
from steelyard.estimator.crossfit import cross_fit
from steelyard.estimator.runner import Runner
from steelyard.numerics.arrays import Floats

_PILOT, _OTHERS = slice(-1, None), slice(-1)
# These two fall as the plan's scale rises.
_WINNING_SHARE = 0.15
_DEVIATIONS_TO_MOVE = 1.0
_DEVIATIONS_TO_LOSE = 3.0
_NEAR = 1.4
# A forest this slow to score would also make a model file of tens of megabytes.
_MOST_MICROSECONDS = 30.0


@dataclass(frozen=True, eq=False)
class _Result:
    """A member on the pilot: its scores, then its best stage and that stage's losses."""

    fold: FoldScores
    best: Candidate
    losses: Floats


@dataclass(eq=False)
class _Racer:
    """A member as far as it has grown, and the moves that it has yet to try."""

    result: _Result
    moves: deque[Move] = field(default_factory=deque)

    @property
    def task(self) -> Task:
        return self.result.best.task

    @property
    def stages(self) -> int:
        return len(self.result.fold.scores)


class _Trial(NamedTuple):
    """A racer after a move, and the seconds that it is expected to add."""

    racer: _Racer
    move: Move
    task: Task
    seconds: float


class _Race:
    def __init__(self, rows: Rows, plan: SearchPlan, runner: Runner) -> None:
        self._rows, self._plan, self._runner = rows, plan, runner
        # One split must stand for all.
        validation = validation_sample(rows, plan.most_validated * len(rows.splits))
        _, held = rows.splits[-1]
        self._sampled = np.flatnonzero(validation.weights[held])
        self._validation = validation.take(held[self._sampled])
        self._shares = [len(train) / len(rows) for train, _ in rows.splits]

    def run(self, tasks: Sequence[Task]) -> list[_Racer]:
        racers = list(map(_Racer, self._try(tasks, "Racing the members")))
        spare = self._plan.seconds_to_grow + sum(self._owed(task.member) for task in tasks)
        shares = self._weigh(racers)
        least = min(racer.result.losses.sum() for racer in racers)
        for racer, share in zip(racers, shares, strict=True):
            member, is_near = racer.task.member, racer.result.losses.sum() < _NEAR * least
            if share > _WINNING_SHARE / self._plan.scale or (member.starts_small and is_near):
                racer.moves += member.moves
        racers = self._without_losers(racers, shares)
        spare -= sum(self._owed(x.task.member, x.stages) for x in racers)
        self._grow(sorted(racers, key=lambda racer: racer.result.losses.sum()), spare)
        return self._without_losers(racers, self._weigh(racers))

    def _try(self, tasks: Sequence[Task], title: str) -> list[_Result]:
        folds = cross_fit(score_split, self._rows, tasks, self._runner, title, _PILOT)
        return [self._judge(task, fold) for task, (fold,) in zip(tasks, folds, strict=True)]

    def _judge(self, task: Task, fold: FoldScores) -> _Result:
        results, sample = [], self._validation
        # A path that stops early ends soon after its best stage.
        for stage in range(len(fold.scores))[-4 if task.member.stops_early else 0 :]:
            scores, time = fold.scores[stage, self._sampled].astype(float), fold.microseconds[stage]
            losses = priced_losses(scores, sample.codes, sample.weights, time)
            results.append(_Result(fold, Candidate(task, scores, time), losses))
        return min(results, key=lambda result: result.losses.sum())

    def _weigh(self, racers: list[_Racer]) -> Floats:
        candidates, everyone = [x.result.best for x in racers], np.arange(len(self._validation))
        weights = fit_stack(candidates, self._validation, everyone, self._plan.scale).weights
        return np.asarray(weights / (weights.sum() or 1.0))

    def _without_losers(self, racers: list[_Racer], shares: Floats) -> list[_Racer]:
        """A loser has no weight in the pilot's blend, and is surely worse than the best."""
        least = min((racer.result.losses for racer in racers), key=np.sum)
        return [
            x
            for x, share in zip(racers, shares, strict=True)
            if share or x.moves or not _is_sure(x.result.losses - least, _DEVIATIONS_TO_LOSE)
        ]

    def _owed(self, member: Member, stages: int | None = None) -> float:
        """The seconds that a member takes on the other splits and on all rows."""
        return member.seconds(self._rows, stages) * (sum(self._shares[:-1]) + member.refits)

    def _seconds(self, racer: _Racer, larger: Member, stages: int) -> tuple[float, float]:
        """What the larger member takes on the pilot, and how much more than the racer after it."""
        on_pilot = larger.seconds(self._rows, stages) * self._shares[-1]
        return on_pilot, self._owed(larger, stages) - self._owed(racer.task.member, racer.stages)

    def _grow(self, racers: list[_Racer], spare: float) -> None:
        """Try a move of each racer at a time. One that pays is tried again after the others."""
        while any(racer.moves for racer in racers):
            trials, unplanned = [], spare
            for racer in racers:
                if trial := self._next_trial(racer, unplanned):
                    trials.append(trial)
                    unplanned -= trial.seconds
            results = self._try([trial.task for trial in trials], "Trying larger members")
            for trial, result in zip(trials, results, strict=True):
                spare -= self._adopt_if_better(trial, result, spare)

    def _next_trial(self, racer: _Racer, spare: float) -> _Trial | None:
        """The racer's next move that there is time for."""
        member = racer.task.member
        while racer.moves:
            move = racer.moves.popleft()
            if (larger := move(member, self._rows)) is None:
                continue
            expected = racer.stages + larger.fit_time.extra_stages - member.fit_time.extra_stages
            counts = range(expected, max(expected, len(larger.fit_time.lengths)) + 1)
            needed = {count: sum(self._seconds(racer, larger, count)) for count in counts}
            if paid_for := [count for count in counts if needed[count] <= spare]:
                task = replace(racer.task, member=replace(larger, most_stages=max(paid_for)))
                return _Trial(racer, move, task, needed[expected])
        return None

    def _adopt_if_better(self, trial: _Trial, result: _Result, spare: float) -> float:
        """Gives the seconds that the trial took, and any that it commits."""
        racer, larger, stages = trial.racer, trial.task.member, len(result.fold.scores)
        spent, _ = self._seconds(racer, larger, stages)
        # A path that ran on for too long may still pay as far as there is time for it.
        while stages and self._seconds(racer, larger, stages)[1] > max(spare - spent, 0):
            stages -= 1
        if not stages:
            return spent
        result = self._cut_short(result, stages)
        gains, needed = racer.result.losses - result.losses, _DEVIATIONS_TO_MOVE / self._plan.scale
        if result.best.microseconds < _MOST_MICROSECONDS and _is_sure(gains, needed):
            spent += self._seconds(racer, larger, stages)[1]
            racer.result = result
            racer.moves.append(trial.move)
        return spent

    def _cut_short(self, result: _Result, stages: int) -> _Result:
        task, fold = result.best.task, result.fold
        if stages == len(fold.scores):
            return result
        task = replace(task, member=replace(task.member, most_stages=stages))
        return self._judge(task, FoldScores(fold.scores[:stages], fold.microseconds[:stages]))


def _is_sure(gains: Floats, deviations: float) -> bool:
    return bool(gains.sum() > deviations * np.linalg.norm(gains))


def race(
    rows: Rows, tasks: Sequence[Task], plan: SearchPlan, runner: Runner
) -> tuple[list[Task], list[list[FoldScores]]]:
    """The members that stay in the race, as they have grown, and their scores on each split."""
    racers = _Race(rows, plan, runner).run(tasks)
    grown = [racer.task for racer in racers]
    others = cross_fit(score_split, rows, grown, runner, only=_OTHERS)
    return grown, [[*own, x.result.fold] for own, x in zip(others, racers, strict=True)]
