"""Which rows the neighbour rules pick out. Rows are positions, and classes are codes."""

import numpy as np

from steelyard.numerics.neighbours import Points, farthest, nearest, surrounded


def foreign_neighbours(
    points: Points, codes: np.ndarray, rows: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The k nearest of all rows to each of `rows`, and whether each is of another class."""
    found = nearest(points, rows, np.arange(len(codes)), min(k, len(codes) - 1))[0]
    return found, codes[found] != codes[rows, None]


def tomek_linked(points: Points, codes: np.ndarray) -> np.ndarray:
    """Whether each row and a row of another class are each other's nearest."""
    # Every link has an end outside the largest class, whose rows need only answer back.
    in_largest = codes == np.bincount(codes).argmax()
    every, rows = np.arange(len(codes)), np.flatnonzero(~in_largest)
    closest = np.full(len(codes), -1)
    closest[rows] = nearest(points, rows, every, 1)[0][:, 0]
    asked = np.unique(closest[rows][in_largest[closest[rows]]])
    closest[asked] = nearest(points, asked, every, 1)[0][:, 0]
    ends = rows[(closest[closest[rows]] == rows) & (codes[closest[rows]] != codes[rows])]
    return np.isin(every, [ends, closest[ends]])


def outvoted(points: Points, codes: np.ndarray, code: int, k: int, unanimous: bool) -> np.ndarray:
    """The rows of a class whose k nearest are not all, or not mostly, of that class."""
    rows, others = np.flatnonzero(codes == code), np.flatnonzero(codes != code)
    doubtful = rows[~surrounded(points, rows, others, k)]
    if unanimous:
        return doubtful
    neighbours = foreign_neighbours(points, codes, doubtful, k)[0]
    votes = np.zeros((len(doubtful), codes.max() + 1), dtype=np.intp)
    np.add.at(votes, (np.arange(len(doubtful))[:, None], codes[neighbours]), 1)
    return doubtful[votes.argmax(axis=1) != code]


def near_miss_order(
    points: Points, rows: np.ndarray, rare: np.ndarray, version: int, k: int, shortlist_k: int
) -> np.ndarray:
    """`rows` from the first to keep to the last, by their distances to k of the `rare` rows."""
    search = farthest if version == 2 else nearest
    distances = np.sqrt(search(points, rows, rare, k)[1]).sum(axis=1)
    if version != 3:
        return rows[np.argsort(distances, kind="stable")]
    shortlisted = np.isin(rows, nearest(points, rare, rows, min(shortlist_k, len(rows)))[0])
    return rows[np.lexsort((np.where(shortlisted, -distances, distances), ~shortlisted))]
