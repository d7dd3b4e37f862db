"""A table as one byte a cell, binned so that every class is seen in equal detail."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from steelyard.numerics.bits import count_of_eight_below, index, prefetch
from steelyard.numerics.compiled import compiled
from steelyard.numerics.threads import run_blocks
from steelyard.trees.forest import float_block

#: The bin of missing values, and of categories too rare to have a bin of their own.
MISSING = 255
N_BINS = 256

_SAMPLED_ROWS = 8192
_SAMPLED_ROWS_OF_A_CLASS = 2048
_FEATURES_PER_TASK = 8
_ROWS_PER_TASK = 8192
_RUN = 256
# Part of the edges go by distance instead of by rows, so that thin tails are divided too.
_SHARE_BY_DISTANCE = 0.2
_MOST_CLASS_ENDS = 64
_SPARSE_QUANTILES = 250  # With the bin of zeros and its neighbours, they fit below MISSING.
_HUGE = 1e300


@dataclass(frozen=True, eq=False)
class BinnedTable:
    """Training rows in the form that trees are grown on."""

    #: (rows, features), in compressed sparse rows if there are `zero_bins`
    bins: Any
    #: (rows,) each row's class, from 0 to `n_classes` - 1
    codes: np.ndarray
    #: (rows,)
    weights: np.ndarray
    n_classes: int
    #: (features,) 0 for a number
    level_counts: np.ndarray
    #: (features, N_BINS) the upper bound of each bin of numbers, or the code of each category
    edges: np.ndarray
    #: (2, features, N_BINS) the least and the greatest value that training put in each bin
    ranges: np.ndarray
    #: (features,) where each feature's bins begin in the flat form of those two. A sparse table
    #: has them only in that form, with as many bins as each feature uses.
    first_bins: np.ndarray
    #: (features,) the bin of the cells that a sparse table does not store
    zero_bins: np.ndarray | None = None

    def bins_of(self, X: np.ndarray) -> np.ndarray:
        """The bins of further rows."""
        bins = np.empty(X.shape, np.uint8)
        _bin_block(X, self.edges, self.level_counts, np.zeros(len(X), np.bool_), bins, self.ranges)
        return bins


def bin_table(
    X: Any,
    level_counts: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray | None = None,
    n_classes: int | None = None,
) -> BinnedTable:
    """Bin a matrix of numbers, category codes and NaN. Rows of no weight shape no bin."""
    codes = np.array(codes, np.int32)
    weights = np.ones(len(codes)) if weights is None else np.array(weights, np.float64)
    level_counts = np.array(level_counts, np.int64)
    n_classes = n_classes or int(codes.max()) + 1
    counted = weights > 0
    if sparse.issparse(X):
        mass = counted / np.maximum(np.bincount(codes[counted], minlength=n_classes), 1)[codes]
        stored, *bounds = _bin_sparse(X, mass)
        return BinnedTable(stored, codes, weights, n_classes, level_counts, *bounds)
    edges = _choose_edges(X, level_counts, codes, counted, n_classes)
    bins = np.empty(X.shape, np.uint8)

    def fill(start: int, stop: int) -> np.ndarray:
        ranges = np.empty((2, *edges.shape))
        ranges[0], ranges[1] = _HUGE, -_HUGE
        for first in range(start, stop, _ROWS_PER_TASK):
            rows = slice(first, min(first + _ROWS_PER_TASK, stop))
            _bin_block(X[rows], edges, level_counts, counted[rows], bins[rows], ranges)
        return ranges

    parts = np.array(run_blocks(fill, len(X), max(_ROWS_PER_TASK, -(-len(X) // 16))))
    ranges = np.stack([parts[:, 0].min(axis=0), parts[:, 1].max(axis=0)]).clip(-_HUGE, _HUGE)
    first_bins = np.arange(0, edges.size, N_BINS)
    return BinnedTable(bins, codes, weights, n_classes, level_counts, edges, ranges, first_bins)


def _bin_sparse(X: sparse.csr_array, row_mass: np.ndarray) -> tuple[Any, ...]:
    """Bins, edges, ranges, first bins and zero bins, from one sort of the stored cells.

    Each feature has a bin for 0 alone. Its other values share the rest by their rows' mass.
    """
    n_features, mass = X.shape[1], np.repeat(row_mass, np.diff(X.indptr))
    known = np.flatnonzero((mass > 0) & ~np.isnan(X.data))
    values = np.append(X.data[known], np.zeros(n_features)).clip(-_HUGE, _HUGE)
    features = np.append(X.indices[known], np.arange(n_features, dtype=np.int64))
    by_value = np.argsort(values)
    keys = np.sort(features[by_value] << 32 | np.arange(len(values)))
    order, features = by_value[keys & (2**32 - 1)], keys >> 32
    values, mass = values[order], np.append(mass[known], np.zeros(n_features))[order]

    sizes = np.bincount(features)
    firsts = np.cumsum(sizes) - sizes
    opens = np.append(True, values[1:] != values[:-1])
    opens[firsts] = True
    crowded = np.flatnonzero(np.repeat(np.add.reduceat(opens, firsts) > MISSING, sizes))
    if len(crowded):
        mass = mass[crowded] / np.add.reduceat(mass, firsts)[features[crowded]]
        distinct = crowded[opens[crowded]]
        steps = np.floor((np.cumsum(mass) - mass)[opens[crowded]] * _SPARSE_QUANTILES)
        opens[distinct[1:]] = (np.diff(steps) != 0) | (np.diff(np.sign(values[distinct])) != 0)
        opens[firsts] = True

    places, starts = np.cumsum(opens) - 1, np.flatnonzero(opens)
    ranges = np.stack([values[starts], values[np.append(starts[1:], len(values)) - 1]])
    highs, next_lows = ranges[1], np.append(ranges[0, 1:], np.inf)
    middles = (highs + next_lows) / 2
    edges = np.where(middles < next_lows, middles, highs)
    first_bins, own_bins = places[firsts], np.empty(len(values), np.uint8)
    own_bins[order] = places - np.repeat(first_bins, sizes)
    cells = np.full(X.nnz, MISSING, np.uint8)
    cells[known] = own_bins[: len(known)]
    stored = sparse.csr_array((cells, X.indices, X.indptr), X.shape)
    return stored, edges, ranges, first_bins, own_bins[len(known) :]


def _choose_edges(
    X: np.ndarray, level_counts: np.ndarray, codes: np.ndarray, counted: np.ndarray, n_classes: int
) -> np.ndarray:
    rng = np.random.default_rng(0)
    most = max(_SAMPLED_ROWS_OF_A_CLASS, _SAMPLED_ROWS // n_classes)
    classes = sorted((np.flatnonzero(counted & (codes == k)) for k in range(n_classes)), key=len)
    class_shares = 1 / np.maximum(np.bincount(codes[counted], minlength=n_classes), 1)
    samples = [
        rows if len(rows) <= most else np.sort(rng.choice(rows, most, replace=False))
        for rows in classes
    ]
    bounds = np.cumsum([0, *map(len, samples)])
    sample = np.concatenate(samples)
    edges = np.full((X.shape[1], N_BINS), np.inf)

    def choose(start: int, stop: int) -> None:
        by_class = np.array(X[sample, start:stop].T, np.float64, order="C").clip(-_HUGE, _HUGE)
        pooled = np.sort(by_class)
        for k in range(n_classes):
            by_class[:, bounds[k] : bounds[k + 1]].sort()
        scratch = np.empty(len(sample)), np.empty(len(sample) + 1, np.bool_)
        for feature in range(start, stop):
            if not level_counts[feature]:
                own = feature - start
                _write_edges(pooled[own], by_class[own], bounds, edges[feature], *scratch)
            elif level_counts[feature] <= MISSING:
                edges[feature, : level_counts[feature]] = np.arange(level_counts[feature])
            else:
                known = counted & (X[:, feature] >= 0)
                levels = X[known, feature].astype(np.intp)
                mass = np.bincount(levels, class_shares[codes[known]], level_counts[feature])
                edges[feature, :MISSING] = np.sort(np.argsort(-mass, kind="stable")[:MISSING])

    run_blocks(choose, X.shape[1], _FEATURES_PER_TASK)
    return edges


@compiled(_nrt=False)
def _write_edges(
    values: np.ndarray,
    by_class: np.ndarray,
    bounds: np.ndarray,
    edges: np.ndarray,
    mass: np.ndarray,
    edge_before: np.ndarray,
) -> None:
    """Write a feature's edges, given its sample sorted as a whole and within each class.

    Every class has the same mass, and an edge falls at both ends of each, so a few rare rows
    beyond the common ones never share their bin.
    """
    n = 0
    for value in values:  # The distinct ones move to the front.
        if value == value and (n == 0 or value > values[n - 1]):
            values[n], mass[n], edge_before[n] = value, 0.0, False
            n += 1
    n_ends = 0
    for k in range(len(bounds) - 1):
        at, lowest, share = 0, -1, 1 / (bounds[k + 1] - bounds[k])
        for position in range(bounds[k], bounds[k + 1]):
            if by_class[position] != by_class[position]:
                break
            while values[at] < by_class[position]:
                at += 1
            mass[at] += share
            if lowest < 0:
                lowest = at
        if lowest >= 0 and n_ends < _MOST_CLASS_ENDS:
            edge_before[lowest] = edge_before[at + 1] = True
            n_ends += 2

    # A much repeated value, or a wide empty stretch, can use only one edge: it hands the rest on.
    n_free = MISSING - 1 - n_ends
    total = 0.0
    for at in range(n):
        total += mass[at]
    for at in range(1, n):
        distance = (values[at] - values[at - 1]) / (values[n - 1] - values[0])
        by_rows = (mass[at - 1] + mass[at]) / (2 * total)
        mass[at - 1] = _SHARE_BY_DISTANCE * distance + (1 - _SHARE_BY_DISTANCE) * by_rows
    step = 1 / n_free
    for _ in range(6):
        total = 0.0
        for at in range(n - 1):
            total += min(mass[at], step)
        step = total / n_free

    n_edges, passed = 0, 0.0
    for at in range(1, n):
        passed += min(mass[at - 1], step)
        due = passed >= step
        if due:
            passed -= step
        if (due or edge_before[at] or n <= MISSING) and n_edges < MISSING - 1:
            middle = (values[at - 1] + values[at]) / 2
            edges[n_edges] = middle if middle < values[at] else values[at - 1]
            n_edges += 1


def _bin_block(X: np.ndarray, edges: np.ndarray, *others: np.ndarray) -> None:
    # Each search narrows 256 bins to 64, to 8 and to one, by the last edge of each group.
    signposts = np.hstack([edges[:, 63::64], np.full((len(edges), 4), np.inf), edges[:, 7::8]])
    _find_bins(float_block(X), signposts, edges, *others, np.empty(_RUN), np.empty(_RUN, np.int64))


@compiled(_nrt=False)
def _find_bins(
    X: np.ndarray,
    signposts: np.ndarray,
    edges: np.ndarray,
    level_counts: np.ndarray,
    counted: np.ndarray,
    bins: np.ndarray,
    ranges: np.ndarray,
    values: np.ndarray,
    found: np.ndarray,
) -> None:
    """Fill `bins`, and widen `ranges` to take in the counted rows."""
    n_features = X.shape[1]
    for first in range(0, len(X), _RUN):
        n = min(_RUN, len(X) - first)
        for feature in range(n_features):
            coming = (first + _RUN) * n_features + feature * _RUN
            for cell in range(coming, min(coming + _RUN, X.size), 8):
                prefetch(X, cell)
            # A pass for each step, so that no comparison waits for the one before.
            for i in range(n):
                values[i] = X[index(first + i), feature]
                found[i] = 8 * count_of_eight_below(signposts, 40 * feature, values[i])
            for i in range(n):
                found[i] += count_of_eight_below(signposts, 40 * feature + 8 + found[i], values[i])
            for i in range(n):
                low = 8 * found[i]
                found[i] = low + count_of_eight_below(edges, N_BINS * feature + low, values[i])
            is_category = level_counts[feature] > 0
            for i in range(n):
                row, at, value = index(first + i), index(found[i]), values[i]
                if value != value or (is_category and edges[feature, at] != value):
                    at = index(MISSING)
                elif counted[row]:
                    ranges[0, feature, at] = min(ranges[0, feature, at], value)
                    ranges[1, feature, at] = max(ranges[1, feature, at], value)
                bins[row, feature] = at
