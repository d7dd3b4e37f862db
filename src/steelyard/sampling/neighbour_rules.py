"""Which rows the neighbour rules pick out. Rows are positions, and classes are codes."""

import numpy as np

from steelyard.numerics.neighbours import nearest, surrounded
from steelyard.numerics.points import Points

#: The code of a row that has been removed, and so is nobody's neighbour.
REMOVED = -1
_BLOCK = 256


def neighbours_of(points: Points, codes: np.ndarray, rows: np.ndarray, k: int) -> np.ndarray:
    """The k nearest to each of `rows`, of any class."""
    every = np.flatnonzero(codes != REMOVED)
    return nearest(points, rows, every, min(k, len(every) - 1))[0]


def tomek_linked(points: Points, codes: np.ndarray) -> np.ndarray:
    """Whether each row and a row of another class are each other's nearest."""
    # Every link has an end outside the largest class, whose rows need only answer back.
    every = np.flatnonzero(codes != REMOVED)
    in_largest = codes == np.bincount(codes[every]).argmax()
    rows = every[~in_largest[every]]
    if points.suits_bounds and 8 * len(rows) > len(every):
        # Few rows are the nearest foreigner to any, and only those can be in a link.
        sides = [(codes[rows] == code, codes[every] != code) for code in np.unique(codes[rows])]
        rows = np.unique(
            np.vstack([nearest(points, rows[own], every[rest], 1)[0] for own, rest in sides])
        )
    closest = np.full(len(codes), -1)
    closest[rows] = nearest(points, rows, every, 1)[0][:, 0]
    rows = rows[codes[closest[rows]] != codes[rows]]
    asked = np.unique(closest[rows][closest[closest[rows]] < 0])
    closest[asked] = nearest(points, asked, every, 1)[0][:, 0]
    ends = rows[closest[closest[rows]] == rows]
    return np.isin(np.arange(len(codes)), [ends, closest[ends]])


def outvoted(points: Points, codes: np.ndarray, code: int, k: int, unanimous: bool) -> np.ndarray:
    """The rows of a class whose k nearest are not all, or not mostly, of that class."""
    rows = np.flatnonzero(codes == code)
    others = np.flatnonzero((codes != code) & (codes != REMOVED))
    if not len(others):
        return others
    doubtful = rows[~surrounded(points, rows, others, k)]
    if unanimous:
        return doubtful
    return doubtful[commonest(codes[neighbours_of(points, codes, doubtful, k)]) != code]


def commonest(votes: np.ndarray) -> np.ndarray:
    """Each row's commonest code. A tie goes to the lowest."""
    counts = np.zeros((len(votes), votes.max(initial=0) + 1), dtype=np.intp)
    np.add.at(counts, (np.arange(len(votes))[:, None], votes), 1)
    return counts.argmax(axis=1)


def misclassified(
    points: Points,
    rows: np.ndarray,
    store: np.ndarray,
    rare: np.ndarray,
    k: int,
    wins_ties: bool,
    one_by_one: bool,
) -> np.ndarray:
    """Those of `rows` that a vote of their k nearest in `store` and `rare` calls rare.

    `rows` and `store` are of one class. With `one_by_one`, each such row joins the store before the
    next is judged. That can only help the others, so a second pass would add nothing.
    """
    k = min(k, len(store) + len(rare))
    needed = k // 2 + 1 - (wins_ties and k % 2 == 0)
    if k - needed >= len(rare):
        return rows[:0]
    # A row is safe once `needed` stored rows are as near as the rare row that would outvote them.
    radii = nearest(points, rows, rare, k - needed + 1)[1][:, -1:]
    size, seeded = _BLOCK if one_by_one else max(1, len(rows)), len(store)
    for start in range(0, len(rows), size):
        block, reach = rows[start : start + size], radii[start : start + size]
        squares = nearest(points, block, store, min(needed, len(store)))[1]
        lacking = needed - (squares <= reach).sum(axis=1)
        block, reach, lacking = (values[lacking > 0] for values in (block, reach, lacking))
        if one_by_one and len(block) > 1:
            found, squares = nearest(points, block, block, len(block) - 1)
            places, joined = np.searchsorted(block, found), np.zeros(len(block), dtype=bool)
            for at, within in enumerate(squares <= reach):
                joined[at] = np.count_nonzero(joined[places[at, within]]) < lacking[at]
            block = block[joined]
        store = np.concatenate([store, block])
    return store[seeded:]
