"""The two ways to keep limits: pick the best of all rows, or take rows as they come."""

from collections.abc import MutableMapping
from functools import cached_property
from typing import Protocol

import numpy as np

from steelyard.decisions.limits import Limits, Load
from steelyard.decisions.quota_groups import QuotaGroups
from steelyard.decisions.results import Expected, Scored
from steelyard.numerics.allotment import NO_LANE, allot
from steelyard.numerics.arrays import Floats, Ints

#: The places taken so far, by what a limit counts (such as `review/day`) and the period's number.
#: It gives 0 for a period that it has not seen.
Ledger = MutableMapping[tuple[str, int], float]


class Terms(Protocol):
    """What a queue asks of a policy."""

    @property
    def limits(self) -> Limits: ...
    @property
    def lanes(self) -> QuotaGroups: ...
    def expected(self, scored: Scored) -> Expected: ...
    def needed_cuts(self) -> Floats: ...


class BatchAllocator:
    """The rows of one call, competing for the room: `add` every batch, then `take` each in turn.

    Only the gains of rows that want a limited decision are held.
    """

    def __init__(self, policy: Terms, strict: bool) -> None:
        self._policy, self._strict, self._load = policy, strict, Load(policy.limits)
        self._waiting: list[tuple[Floats, Floats, Ints]] = []
        self._taken = 0

    def add(self, scored: Scored) -> None:
        if limits := self._policy.limits:
            self._load.add(weights := scored.row_weights, scored.times)
            gains = self._policy.lanes.offers(self._policy.expected(scored).penalised).gains
            waits = gains.max(axis=1) > 0
            periods = np.array([x.periods(scored.times, len(scored))[waits] for x in limits])
            self._waiting.append((gains[waits], weights[waits], periods.T))

    def take(self, scored: Scored) -> Ints:
        expected = self._policy.expected(scored).penalised
        if not self._policy.limits:
            return expected.argmin(axis=1)
        offers, lanes = self._policy.lanes.offers(expected), np.full(len(scored), NO_LANE)
        waiting = np.flatnonzero(offers.gains.max(axis=1) > 0)
        start, self._taken = self._taken, self._taken + len(waiting)
        lanes[waiting] = self._lanes[start : self._taken]
        return offers.chosen(lanes)

    @cached_property
    def _lanes(self) -> Ints:
        gains, weights, numbers = map(np.concatenate, zip(*self._waiting, strict=True))
        covers, periods, rooms = self._policy.lanes.covers, [], []
        for at, limit in enumerate(self._policy.limits):
            present, places = np.unique(numbers[:, at], return_inverse=True)
            rows = np.array([self._load.by_period[at][x] for x in present.tolist()], dtype=float)
            ranks = limit.can_rank(rows, self._load.total) | self._strict
            if not ranks.all():
                cut = self._policy.needed_cuts()[at]
                gains = gains - cut * np.outer(~ranks[places], covers[at])
            periods.append(places)
            rooms.append(np.where(ranks, limit.room(rows), np.inf))
        return allot(gains, weights, covers, periods, rooms)


class OnlineAllocator:
    """Rows decided as they come: against the cuts, until a count's period is full.

    A share has no count until its period ends, so only its cut applies.
    """

    def __init__(self, policy: Terms, ledger: Ledger) -> None:
        self._policy, self._ledger = policy, ledger

    def take(self, scored: Scored) -> Ints:
        policy, ledger = self._policy, self._ledger
        expected = policy.expected(scored).penalised
        if not policy.limits:
            return expected.argmin(axis=1)
        covers, offers = policy.lanes.covers, policy.lanes.offers(expected)
        counted = [
            (covered, x.name, x.periods(scored.times, len(scored)).tolist(), x.amount)
            for x, covered in zip(policy.limits, covers, strict=True)
            if not (x.is_share and x.amount)
        ]
        gains = offers.gains - policy.needed_cuts() @ covers
        weights, lanes = scored.row_weights, np.full(len(scored), NO_LANE)
        waiting = np.flatnonzero(gains.max(axis=1) > 0)
        for row, wishes in zip(waiting, np.argsort(-gains[waiting], kind="stable"), strict=True):
            for lane in wishes[gains[row, wishes] > 0]:
                needs = [((name, at[row]), room) for own, name, at, room in counted if own[lane]]
                if all(ledger[key] + weights[row] <= room for key, room in needs):
                    for key in {key for key, _ in needs}:
                        ledger[key] += float(weights[row])
                    lanes[row] = lane
                    break
        return offers.chosen(lanes)
