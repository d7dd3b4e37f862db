"""Decisions grouped by the limits that they count against."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from steelyard.decisions.limits import Limits
from steelyard.numerics.allotment import NO_LANE
from steelyard.numerics.arrays import Flags, Floats, Ints


class Offers(NamedTuple):
    """Each row's best unlimited decision, and in each lane its best one and what that saves."""

    fallback: Ints
    decisions: Ints
    gains: Floats

    def chosen(self, lanes: Ints) -> Ints:
        in_lane = self.decisions[np.arange(len(lanes)), lanes]
        return np.where(lanes == NO_LANE, self.fallback, in_lane)


@dataclass(frozen=True, eq=False)
class QuotaGroups:
    """A lane is the decisions that count against the same limits.

    Attributes
    ----------
    free : the decisions that no limit counts, the default first, so that it wins a tie.
    members : each lane's decisions.
    covers : (limits, lanes): whether the limit counts the lane.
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
