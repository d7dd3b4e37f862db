"""Who gets a place under the limits: the best of all rows, or rows as they come."""

from collections.abc import Iterator, MutableMapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from steelyard._support.spool import Spool
from steelyard.decisions.limits import Limits, Load
from steelyard.decisions.results import Expected, Scored
from steelyard.numerics.allotment import NO_GROUP, allot
from steelyard.numerics.arrays import Flags, Floats, Ints

#: The places taken so far, by what a limit counts (such as `review/day`) and the period's number.
#: It gives 0 for a period that it has not seen.
Ledger = MutableMapping[tuple[str, int], float]
_RUN = 2_000_000


class Offers(NamedTuple):
    """Each row's best unlimited decision, and in each group its best one and what that saves."""

    fallback: Ints
    decisions: Ints
    gains: Floats

    def chosen(self, groups: Ints) -> Ints:
        in_group = self.decisions[np.arange(len(groups)), groups]
        return np.where(groups == NO_GROUP, self.fallback, in_group)


@dataclass(frozen=True, eq=False)
class QuotaGroups:
    """A group is the decisions that count against the same limits.

    Attributes
    ----------
    free : the decisions that no limit counts, the default first, so that it wins a tie.
    members : each group's decisions.
    covers : (limits, groups): whether the limit counts the group.
    """

    free: Ints
    members: list[Ints]
    covers: Flags

    @classmethod
    def of(cls, limits: Limits, decisions: Sequence[Any], default: int) -> "QuotaGroups":
        unlimited = (False,) * len(limits)
        groups = {unlimited: [default]}
        for at, name in enumerate(decisions):
            if at != default:
                groups.setdefault(tuple(x.action in (None, name) for x in limits), []).append(at)
        free = np.array(groups.pop(unlimited))
        return cls(free, list(map(np.array, groups.values())), np.array(list(groups), bool).T)

    def offers(self, expected: Floats) -> Offers:
        fallback = self.free[expected[:, self.free].argmin(axis=1)]
        best = np.column_stack([own[expected[:, own].argmin(axis=1)] for own in self.members])
        rows = np.arange(len(expected))[:, None]
        return Offers(fallback, best, expected[rows, fallback[:, None]] - expected[rows, best])


class PolicyLike(Protocol):
    """What an allocator asks of a policy."""

    @property
    def limits(self) -> Limits: ...
    @property
    def quota_groups(self) -> QuotaGroups: ...
    def expected(self, scored: Scored) -> Expected: ...
    def required_thresholds(self) -> Floats: ...


class BatchAllocator:
    """The rows of one call, competing for the room: `add` every batch, then `take` each in turn.

    Only the gains of rows that want a limited decision are held. With `strict`, no stored
    threshold is ever used.
    """

    def __init__(self, policy: PolicyLike, strict: bool = False) -> None:
        self._policy, self._strict, self._load = policy, strict, Load(policy.limits)
        self._waiting: list[tuple[Floats, Floats, Ints]] = []
        self._taken = 0

    def add(self, scored: Scored) -> None:
        if limits := self._policy.limits:
            weights = scored.row_weights
            self._load.add(weights, scored.times)
            gains = self._policy.quota_groups.offers(self._policy.expected(scored).penalised).gains
            waits = gains.max(axis=1) > 0
            periods = np.array([x.periods(scored.times, len(scored))[waits] for x in limits])
            self._waiting.append((gains[waits], weights[waits], periods.T))

    def take(self, scored: Scored) -> Ints:
        expected = self._policy.expected(scored).penalised
        if not self._policy.limits:
            return expected.argmin(axis=1)
        offers, groups = self._policy.quota_groups.offers(expected), np.full(len(scored), NO_GROUP)
        waiting = np.flatnonzero(offers.gains.max(axis=1) > 0)
        start, self._taken = self._taken, self._taken + len(waiting)
        groups[waiting] = self._groups[start : self._taken]
        return offers.chosen(groups)

    @cached_property
    def _groups(self) -> Ints:
        gains, weights, numbers = map(np.concatenate, zip(*self._waiting, strict=True))
        covers, periods, rooms = self._policy.quota_groups.covers, [], []
        for at, limit in enumerate(self._policy.limits):
            present, places = np.unique(numbers[:, at], return_inverse=True)
            rows = np.array([self._load.by_period[at][x] for x in present.tolist()], dtype=float)
            ranks = limit.can_rank(rows, self._load.total) | self._strict
            if not ranks.all():
                threshold = self._policy.required_thresholds()[at]
                gains = gains - threshold * np.outer(~ranks[places], covers[at])
            periods.append(places)
            rooms.append(np.where(ranks, limit.room(rows), np.inf))
        return allot(gains, weights, covers, periods, rooms)


def allocate_online(policy: PolicyLike, scored: Scored, ledger: Ledger) -> Ints:
    """Rows decided as they come: against the thresholds, until a count's period is full.

    A share has no count until its period ends, so only its threshold applies.
    """
    expected = policy.expected(scored).penalised
    if not policy.limits:
        return expected.argmin(axis=1)
    covers, offers = policy.quota_groups.covers, policy.quota_groups.offers(expected)
    counted = [
        (covered, x.name, x.periods(scored.times, len(scored)).tolist(), x.amount)
        for x, covered in zip(policy.limits, covers, strict=True)
        if not (x.is_share and x.amount)
    ]
    gains = offers.gains - policy.required_thresholds() @ covers
    weights, groups = scored.row_weights, np.full(len(scored), NO_GROUP)
    waiting = np.flatnonzero(gains.max(axis=1) > 0)
    for row, best_first in zip(waiting, np.argsort(-gains[waiting], kind="stable"), strict=True):
        for group in best_first[gains[row, best_first] > 0]:
            needs = [((name, at[row]), room) for own, name, at, room in counted if own[group]]
            if all(ledger[key] + weights[row] <= room for key, room in needs):
                for key in {key for key, _ in needs}:
                    ledger[key] += float(weights[row])
                groups[row] = group
                break
    return offers.chosen(groups)


def by_gain(gains: Floats) -> Ints:
    """The rows from the largest gain down; of equal gains, the earlier row comes first."""
    return np.argsort(-gains, kind="stable")


def gain_ranks(gains: Floats) -> Ints:
    ranks = np.empty(len(gains), dtype=np.intp)
    ranks[by_gain(gains)] = np.arange(1, len(gains) + 1)
    return ranks


class Ranking:
    """`gain_ranks` of a stream: `add` every gain, then `take` the ranks in the same order.

    Gains wait on disk as sorted runs. A gain's rank is its place in its own run, plus what
    comes before it in each of the others.
    """

    def __init__(self) -> None:
        self._keys, self._orders = Spool(), Spool()
        self._runs: list[slice] = []
        self._held: list[Floats] = []
        self._ranked = self._ranks_by_run()
        self._ready: Ints = np.empty(0, np.intp)

    def add(self, gains: Floats) -> None:
        self._held.append(gains)
        if sum(map(len, self._held)) >= _RUN:
            self._write_run()

    def take(self, count: int) -> Ints:
        while len(self._ready) < count:
            self._ready = np.concatenate([self._ready, next(self._ranked)])
        ranks, self._ready = self._ready[:count], self._ready[count:]
        return ranks

    def _write_run(self) -> None:
        gains, self._held = np.concatenate(self._held), []
        order = by_gain(gains)
        self._runs.append(slice(len(self._keys), len(self._keys) + len(gains)))
        self._keys.append(-gains[order])
        self._orders.append(order)

    def _ranks_by_run(self) -> Iterator[Ints]:
        if self._held:
            self._write_run()
        for run in self._runs:
            keys = self._keys[run]
            places = np.arange(1, len(keys) + 1)
            for other in self._runs:
                if other.start < run.start:  # Of equal gains, the earlier row comes first.
                    places += self._keys[other].searchsorted(keys, "right")
                elif other.start > run.start:
                    places += self._keys[other].searchsorted(keys, "left")
            ranks = np.empty_like(places)
            ranks[self._orders[run]] = places
            yield ranks
