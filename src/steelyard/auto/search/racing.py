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
class _Racer:
    """A member on the pilot: its scores, its best stage with its losses, and its untried moves."""

    fold: FoldScores
    best: Candidate
    losses: Floats
    moves: deque[Move] = field(default_factory=deque)

    @property
    def member(self) -> Member:
        return self.best.member

    @property
    def stages(self) -> int:
        return len(self.fold.scores)


class _Trial(NamedTuple):
    """A move, the member that it makes, and the seconds that it is expected to add."""

    move: Move
    member: Member
    seconds: float


class _Race:
    def __init__(self, rows: Rows, plan: SearchPlan, runner: Runner) -> None:
        self._rows, self._plan, self._runner = rows, plan, runner
        # One split must stand for all.
        validation = validation_sample(rows, plan.most_validated * len(rows.splits))
        _, held = rows.splits[-1]
        self._sampled = np.flatnonzero(validation.weights[held])
        self._validation = validation.take(held[self._sampled])
        self._train_shares = [len(train) / len(rows) for train, _ in rows.splits]

    def run(self, members: Sequence[Member]) -> list[_Racer]:
        racers = self._try(members, "Racing the members")
        shares, least = self._weigh(racers), min(racer.losses.sum() for racer in racers)
        for racer, share in zip(racers, shares, strict=True):
            is_near = racer.member.starts_small and racer.losses.sum() < _NEAR * least
            if is_near or share > _WINNING_SHARE / self._plan.scale:
                racer.moves.extend(racer.member.moves)
        racers = _without_losers(racers, shares)
        spare = self._plan.seconds_to_grow + sum(map(self._seconds_later, members))
        self._grow(racers, spare - sum(self._seconds_later(x.member, x.stages) for x in racers))
        return _without_losers(racers, self._weigh(racers))

    def _try(self, members: Sequence[Member], title: str) -> list[_Racer]:
        folds = cross_fit(score_split, self._rows, members, self._runner, title, _PILOT)
        return [self._judge(member, fold) for member, (fold,) in zip(members, folds, strict=True)]

    def _judge(self, member: Member, fold: FoldScores) -> _Racer:
        by_stage, sample = [], self._validation
        # A path that stops early ends soon after its best stage.
        for stage in range(len(fold.scores))[-4 if member.stops_early else 0 :]:
            scores, time = fold.scores[stage, self._sampled].astype(float), fold.microseconds[stage]
            losses = priced_losses(scores, sample.codes, sample.weights, time)
            by_stage.append(_Racer(fold, Candidate(member, scores, time), losses))
        return min(by_stage, key=lambda racer: racer.losses.sum())

    def _weigh(self, racers: list[_Racer]) -> Floats:
        candidates, everyone = [x.best for x in racers], np.arange(len(self._validation))
        weights = fit_stack(candidates, self._validation, everyone, self._plan.scale).weights
        return np.asarray(weights / (weights.sum() or 1.0))

    def _seconds_later(self, member: Member, stages: int | None = None) -> float:
        """After the pilot: on the other splits and on all rows."""
        return member.seconds(self._rows, stages) * (sum(self._train_shares[:-1]) + member.refits)

    def _seconds_added(self, racer: _Racer, larger: Member, stages: int) -> float:
        """After the pilot, if the larger member takes the racer's place."""
        before = self._seconds_later(racer.member, racer.stages)
        return self._seconds_later(larger, stages) - before

    def _grow(self, racers: list[_Racer], spare: float) -> None:
        """Try a move of each racer at a time. One that pays is tried again after the others."""
        best_first = sorted(range(len(racers)), key=lambda at: racers[at].losses.sum())
        while any(racer.moves for racer in racers):
            trials, unplanned = {}, spare
            for at in best_first:
                if trial := self._next_trial(racers[at], unplanned):
                    trials[at] = trial
                    unplanned -= trial.seconds
            tried = self._try([trial.member for trial in trials.values()], "Trying larger members")
            for (at, trial), larger in zip(trials.items(), tried, strict=True):
                racer = racers[at]
                spent = larger.member.seconds(self._rows, larger.stages) * self._train_shares[-1]
                if better := self._if_better(racer, larger, max(spare - spent, 0)):
                    spent += self._seconds_added(racer, better.member, better.stages)
                    racers[at] = replace(better, moves=deque([*racer.moves, trial.move]))
                spare -= spent

    def _next_trial(self, racer: _Racer, spare: float) -> _Trial | None:
        """The racer's next move that there is time for."""
        while racer.moves:
            move = racer.moves.popleft()
            if (larger := move(racer.member, self._rows)) is None:
                continue
            further = larger.fit_time.extra_stages - racer.member.fit_time.extra_stages
            expected = racer.stages + further
            needed = {}
            for count in range(expected, max(expected, len(larger.fit_time.lengths)) + 1):
                on_pilot = larger.seconds(self._rows, count) * self._train_shares[-1]
                needed[count] = on_pilot + self._seconds_added(racer, larger, count)
            if paid_for := [count for count, seconds in needed.items() if seconds <= spare]:
                return _Trial(move, replace(larger, most_stages=max(paid_for)), needed[expected])
        return None

    def _if_better(self, racer: _Racer, larger: _Racer, spare: float) -> _Racer | None:
        """The larger one as far as there is time for it: a path that ran too long may still pay."""
        member, fold, stages = larger.member, larger.fold, larger.stages
        while stages and self._seconds_added(racer, member, stages) > spare:
            stages -= 1
        if not stages:
            return None
        if stages < larger.stages:
            shorter = FoldScores(fold.scores[:stages], fold.microseconds[:stages])
            larger = self._judge(replace(member, most_stages=stages), shorter)
        pays = _is_sure(racer.losses - larger.losses, _DEVIATIONS_TO_MOVE / self._plan.scale)
        return larger if pays and larger.best.microseconds < _MOST_MICROSECONDS else None


def _without_losers(racers: list[_Racer], shares: Floats) -> list[_Racer]:
    """A loser has no weight in the pilot's blend, and is surely worse than the best."""
    least = min((racer.losses for racer in racers), key=np.sum)
    return [
        racer
        for racer, share in zip(racers, shares, strict=True)
        if share or racer.moves or not _is_sure(racer.losses - least, _DEVIATIONS_TO_LOSE)
    ]


def _is_sure(gains: Floats, deviations: float) -> bool:
    return bool(gains.sum() > deviations * np.linalg.norm(gains))


def race(
    rows: Rows, members: Sequence[Member], plan: SearchPlan, runner: Runner
) -> tuple[list[Member], list[list[FoldScores]]]:
    """The members that stay in the race, as they have grown, and their scores on each split."""
    racers = _Race(rows, plan, runner).run(members)
    grown = [racer.member for racer in racers]
    others = cross_fit(score_split, rows, grown, runner, only=_OTHERS)
    return grown, [[*own, racer.fold] for own, racer in zip(others, racers, strict=True)]
