"""Give rows to groups of limited decisions, for the largest total gain.

A row takes at most one group. Limit l counts the rows in the groups that `covers[l]` marks, and has
`rooms[l][p]` places in period p; row i is in period `periods[l][i]`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import sparse

from steelyard.numerics.arrays import Flags, Floats, Ints

NO_GROUP = -1
_SLACK = 1e-6
_ROWS_SOLVED_TOGETHER = 100_000
_FIRST_WORKING_SET = 2000
_WORKING_ROWS_A_PERIOD = 8
_MOST_PRICE_ROUNDS = 12


def allot(
    gains: Floats, weights: Floats, covers: Flags, periods: Sequence[Ints], rooms: Sequence[Floats]
) -> Ints:
    """Each row's group, from (rows, groups) gains. No row takes a group that gains nothing."""
    groups = _best_groups(gains)
    finest_first = sorted(range(len(rooms)), key=lambda at: -len(rooms[at]))
    chain = [periods[at] for at in finest_first]
    if gains.shape[1] == 1 and all(map(_nests, chain, chain[1:])):
        for at in finest_first:
            rows = np.flatnonzero(groups == 0)
            fits = best_within(gains[rows, 0], weights[rows], periods[at][rows], rooms[at])
            groups[rows[~fits]] = NO_GROUP
        return groups
    whole = _Programme(gains, weights, covers, periods, rooms)
    is_apart = all(_nests(own, chain[-1]) for own in chain)
    for rows in _blocks(chain[-1] if is_apart else np.zeros(len(gains), np.intp)):
        groups[rows] = whole.of_rows(rows).solve_by_working_set()
    return groups


def best_within(gains: Floats, weights: Floats, periods: Ints, rooms: Floats) -> Flags:
    """The rows with the largest gains that fit their period's room; of equals, the earlier."""
    order = np.lexsort((-gains, periods))
    used, ranked = np.cumsum(weights[order]), periods[order]
    before = np.r_[0.0, used][np.searchsorted(ranked, np.arange(len(rooms)))]
    fits = np.empty(len(gains), dtype=bool)
    fits[order] = used - before[ranked] <= rooms[ranked] + _SLACK
    return fits


def prices(gains: Floats, weights: Floats, covers: Flags, rooms: Floats) -> Floats:
    """What a place under each limit is worth: the gain that just fails to get one."""
    period = np.zeros(len(gains), np.intp)
    if len(rooms) == 1:
        return _first_left_out(gains[:, 0], weights, period, rooms)
    programme = _Programme(gains, weights, covers, [period] * len(rooms), list(rooms[:, None]))
    return np.concatenate(programme.solve(whole_rows=False)[1])


def mixture(gains: Floats, covers: Flags, shares: Floats) -> Floats:
    """The share of like rows to put in each group, where a limit has room for a share of them."""
    matrix, bounds = np.vstack([covers, np.ones(len(gains))]), np.r_[shares, 1.0]
    return np.asarray(_maximise(gains, matrix, bounds).x) if gains.max() > 0 else 0 * gains


@dataclass(frozen=True)
class _Programme:
    """The linear programme. Its dual has a price for each period of each limit."""

    gains: Floats
    weights: Floats
    covers: Flags
    periods: Sequence[Ints]
    rooms: Sequence[Floats]

    def of_rows(self, rows: Any) -> "_Programme":
        periods = [period[rows] for period in self.periods]
        return replace(self, gains=self.gains[rows], weights=self.weights[rows], periods=periods)

    def solve_by_working_set(self) -> Ints:
        """The solver slows with size, so it gets only the rows that rough prices leave in doubt.

        The others choose at those prices. That is optimal if the solver's prices change no such
        choice; any row that they do change joins the working set.
        """
        n_periods = sum(int(np.count_nonzero(np.bincount(period))) for period in self.periods)
        size = _FIRST_WORKING_SET + _WORKING_ROWS_A_PERIOD * n_periods
        if len(self.gains) <= size:
            return self.solve()[0]
        net = self._net_gains(self._rough_prices(size))
        groups, ranked = _best_groups(net), np.sort(np.c_[net, np.zeros(len(net))], axis=1)
        by_doubt = np.argsort(ranked[:, -1] - ranked[:, -2], kind="stable")
        working, in_doubt = np.zeros(len(net), dtype=bool), np.ones(len(net), dtype=bool)
        while in_doubt.any():
            working[by_doubt[in_doubt[by_doubt]][: max(size, working.sum())]] = True
            groups[working] = NO_GROUP
            left, in_doubt = self._room_left(groups)
            if not in_doubt.any():
                groups[working], exact = replace(self.of_rows(working), rooms=left).solve()
                net = np.c_[self._net_gains(exact), np.zeros(len(net))]  # NO_GROUP is the last.
                regret = net.max(axis=1) - net[np.arange(len(net)), groups]
                in_doubt = ~working & (regret > _SLACK * np.abs(self.gains).max(axis=1))
        return groups

    def _net_gains(self, prices: Sequence[Floats]) -> Floats:
        paid = np.column_stack([price[at] for price, at in zip(prices, self.periods, strict=True)])
        return self.gains - paid @ self.covers

    def _rough_prices(self, tolerance: int) -> list[Floats]:
        """By coordinate descent on the dual, until a round moves few rows."""
        prices = [np.zeros(len(room)) for room in self.rooms]
        groups = _best_groups(self.gains)
        for _ in range(_MOST_PRICE_ROUNDS):
            for at, covered in enumerate(self.covers):
                prices[at][:] = 0
                net = self._net_gains(prices)
                worth = _largest(net[:, covered], -np.inf) - _largest(net[:, ~covered], 0.0)
                prices[at] = _first_left_out(worth, self.weights, self.periods[at], self.rooms[at])
            before, groups = groups, _best_groups(self._net_gains(prices))
            if np.count_nonzero(groups != before) < tolerance / 4:
                break
        return prices

    def _room_left(self, groups: Ints) -> tuple[list[Floats], Flags]:
        """What these rows leave of each room, and those that are in an overfull period."""
        left, overfull = [], np.zeros(len(groups), dtype=bool)
        for covered, period, room in zip(self.covers, self.periods, self.rooms, strict=True):
            counted = covered[groups] & (groups != NO_GROUP)
            spare = room - np.bincount(period, self.weights * counted, len(room))
            overfull |= counted & (spare[period] < -_SLACK)
            left.append(np.maximum(spare, 0))
        return left, overfull

    def solve(self, whole_rows: bool = True) -> tuple[Ints, list[Floats]]:
        """Each row's group, and each limit's prices."""
        rows, groups = np.nonzero(self.gains > 0)
        chosen = np.full(len(self.gains), NO_GROUP)
        if not len(rows):
            return chosen, [np.zeros(len(room)) for room in self.rooms]
        matrix, bounds = self._constraints(rows, groups)
        values = self.gains[rows, groups] * self.weights[rows]
        found = _maximise(values, matrix, bounds)
        taken, duals = found.x, np.maximum(-found.ineqlin.marginals * values.mean(), 0.0)
        # Limits that cross, as a week and a month do, can split a row. One with a weight stays out.
        is_split = (np.abs(taken - taken.round()) > _SLACK).any()
        if whole_rows and is_split and (self.weights == 1).all():
            taken = _maximise(values, matrix, bounds, integrality=1, options={"mip_rel_gap": 0}).x
        whole = taken > 1 - _SLACK
        chosen[rows[whole]] = groups[whole]
        return chosen, np.split(duals, np.cumsum([len(room) for room in self.rooms]))[:-1]

    def _constraints(self, rows: Ints, groups: Ints) -> tuple[Any, Floats]:
        """For one unknown a (row, group) pair: each limit's periods, then one group a row."""
        pairs, blocks, bounds = np.arange(len(rows)), [], []
        for covered, period, room in zip(self.covers, self.periods, self.rooms, strict=True):
            counted = self.weights[rows] * covered[groups]
            blocks.append(
                sparse.csr_array((counted, (period[rows], pairs)), (len(room), len(rows)))
            )
            bounds.append(np.minimum(room, self.weights.sum() + 1))
        once = sparse.csr_array((np.ones(len(rows)), (rows, pairs)))
        blocks.append(once[np.flatnonzero(np.bincount(rows) > 1)])
        return sparse.vstack(blocks), np.concatenate([*bounds, np.ones(blocks[-1].shape[0])])


def _largest(gains: Floats, least: float) -> Floats:
    return np.asarray(np.asfortranarray(gains).max(axis=1, initial=least))


def _best_groups(gains: Floats) -> Ints:
    return np.where(_largest(gains, 0.0) > 0, gains.argmax(axis=1), NO_GROUP)


def _first_left_out(gains: Floats, weights: Floats, periods: Ints, rooms: Floats) -> Floats:
    """For each period, the largest gain that finds no room in it; 0 if all do."""
    rows = np.flatnonzero(gains > 0)
    rows = rows[~best_within(gains[rows], weights[rows], periods[rows], rooms)]
    largest = np.zeros(len(rooms))
    np.maximum.at(largest, periods[rows], gains[rows])
    return largest


def _nests(fine: Ints, coarse: Ints) -> bool:
    parents = np.zeros(fine.max(initial=0) + 1, dtype=np.intp)
    parents[fine] = coarse
    return bool((parents[fine] == coarse).all())


def _blocks(periods: Ints) -> list[Ints]:
    """Whole periods, some at a time, so that the work grows in step with the rows."""
    order = np.argsort(periods, kind="stable")
    starts = np.searchsorted(periods[order], periods[order][::_ROWS_SOLVED_TOGETHER])
    return np.split(order, np.unique(starts)[1:])


def _maximise(values: Floats, matrix: Any, bounds: Floats, **options: Any) -> Any:
    from scipy.optimize import linprog  # Slow to import, and one limit needs none of it.

    method = "highs" if options or len(values) < 20_000 else "highs-ipm"
    scaled = -values / np.abs(values).mean()
    return linprog(scaled, matrix, bounds, bounds=(0, 1), method=method, **options)
