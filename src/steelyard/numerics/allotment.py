"""Give rows to scarce groups for the largest total gain.

A row takes at most one group. Limit l counts the rows in the groups that `covers[l]` marks, and has
`rooms[l][p]` places in period p; row i is in period `periods[l][i]`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import sparse

from steelyard.numerics.arrays import Flags, Floats, Ints

NO_GROUP = -1
_SLACK = 1e-6
_ROWS_SOLVED_TOGETHER = 2000


def allot(
    gains: Floats, weights: Floats, covers: Flags, periods: Sequence[Ints], rooms: Sequence[Floats]
) -> Ints:
    """Each row's group, from (rows, groups) gains. No row takes a group that gains nothing."""
    groups = np.where(gains.max(axis=1) > 0, gains.argmax(axis=1), NO_GROUP)
    finest_first = sorted(range(len(rooms)), key=lambda at: -len(rooms[at]))
    chain = [periods[at] for at in finest_first]
    if gains.shape[1] == 1 and all(map(_nests, chain, chain[1:])):
        for at in finest_first:
            rows = np.flatnonzero(groups == 0)
            fits = best_within(gains[rows, 0], weights[rows], periods[at][rows], rooms[at])
            groups[rows[~fits]] = NO_GROUP
        return groups
    is_apart = all(_nests(own, chain[-1]) for own in chain)
    for rows in _blocks(chain[-1] if is_apart else np.zeros(len(gains), np.intp)):
        own = [period[rows] for period in periods]
        groups[rows] = _by_programme(gains[rows], weights[rows], covers, own, rooms)
    return groups


def best_within(gains: Floats, weights: Floats, periods: Ints, rooms: Floats) -> Flags:
    """The rows with the largest gains that fit their period's room; of equals, the earlier."""
    order = np.lexsort((-gains, periods))
    used, ranked = np.cumsum(weights[order]), periods[order]
    before = np.r_[0.0, used][np.searchsorted(ranked, ranked)]
    fits = np.empty(len(gains), dtype=bool)
    fits[order] = used - before <= rooms[ranked] + _SLACK
    return fits


def prices(gains: Floats, weights: Floats, covers: Flags, rooms: Floats) -> Floats:
    """What a place under each limit is worth: the gain that just fails to get one."""
    period = np.zeros(len(gains), np.intp)
    if len(rooms) == 1:
        left_out = ~best_within(gains[:, 0], weights, period, rooms)
        return np.array([gains[left_out].max(initial=0.0)])
    rows, groups = np.nonzero(gains > 0)
    if not len(rows):
        return np.zeros(len(rooms))
    matrix, bounds = _constraints(
        rows, groups, weights, covers, [period] * len(rooms), rooms[:, None]
    )
    values = gains[rows, groups] * weights[rows]
    found = _solve(values, matrix, bounds)
    return np.maximum(-found.ineqlin.marginals[: len(rooms)] * values.mean(), 0.0)


def mixture(gains: Floats, covers: Flags, shares: Floats) -> Floats:
    """The share of like rows to put in each group, where a limit has room for a share of them."""
    matrix, bounds = np.vstack([covers, np.ones(len(gains))]), np.r_[shares, 1.0]
    return np.asarray(_solve(gains, matrix, bounds).x) if gains.max() > 0 else 0 * gains


def _nests(fine: Ints, coarse: Ints) -> bool:
    parents = np.zeros(fine.max(initial=0) + 1, dtype=np.intp)
    parents[fine] = coarse
    return bool((parents[fine] == coarse).all())


def _blocks(periods: Ints) -> list[Ints]:
    """Whole periods, a few at a time: the solver slows with size, and each start has a price."""
    order = np.argsort(periods, kind="stable")
    starts = np.searchsorted(periods[order], periods[order][::_ROWS_SOLVED_TOGETHER])
    return np.split(order, np.unique(starts)[1:])


def _by_programme(
    gains: Floats, weights: Floats, covers: Flags, periods: Sequence[Ints], rooms: Sequence[Floats]
) -> Ints:
    rows, groups = np.nonzero(gains > 0)
    chosen = np.full(len(gains), NO_GROUP)
    if not len(rows):
        return chosen
    matrix, bounds = _constraints(rows, groups, weights, covers, periods, rooms)
    values = gains[rows, groups] * weights[rows]
    taken = _solve(values, matrix, bounds).x
    # Limits that cross, as a week and a month do, can split a row. One with a weight stays out.
    if (weights == 1).all() and (np.abs(taken - taken.round()) > _SLACK).any():
        taken = _solve(values, matrix, bounds, integrality=1, options={"mip_rel_gap": 0}).x
    whole = taken > 1 - _SLACK
    chosen[rows[whole]] = groups[whole]
    return chosen


def _constraints(
    rows: Ints, groups: Ints, weights: Floats, covers: Flags, periods: Sequence[Ints], rooms: Any
) -> tuple[Any, Floats]:
    """For one unknown a (row, group) pair: each limit's periods, then one group a row."""
    pairs, blocks, bounds = np.arange(len(rows)), [], []
    for covered, period, room in zip(covers, periods, rooms, strict=True):
        present, places = np.unique(period[rows], return_inverse=True)
        blocks.append(sparse.csr_array((weights[rows] * covered[groups], (places, pairs))))
        bounds.append(np.minimum(room[present], weights.sum() + 1))
    once = sparse.csr_array((np.ones(len(rows)), (rows, pairs)))
    blocks.append(once[np.flatnonzero(np.bincount(rows) > 1)])
    return sparse.vstack(blocks), np.concatenate([*bounds, np.ones(blocks[-1].shape[0])])


def _solve(values: Floats, matrix: Any, bounds: Floats, **options: Any) -> Any:
    from scipy.optimize import linprog  # Slow to import, and one limit needs none of it.

    method = "highs" if options or len(values) < 20_000 else "highs-ipm"
    scaled = -values / np.abs(values).mean()
    return linprog(scaled, matrix, bounds, bounds=(0, 1), method=method, **options)
