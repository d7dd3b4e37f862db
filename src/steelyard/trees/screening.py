"""A quick first round among a node's features, so that only the best is looked at exactly.

It is for two classes and Gini impurity, and scores sixteen splits at a time in single precision.
"""

from typing import Any

import numpy as np

from steelyard.numerics.bits import either, index, integer, lowest_bit
from steelyard.numerics.compiled import inner
from steelyard.numerics.simd import (
    LANES,
    at_most,
    lane_max,
    last,
    load,
    numbered,
    repeat,
    running_sum,
    store,
    where_below,
)
from steelyard.trees.binning import MISSING, N_BINS
from steelyard.trees.histograms import BATCH, BinnedRows

#: With more rows, or weights further apart, sums of single precision would lose a row.
MOST_ROWS, MOST_UNEQUAL = 8192, 256
# Up to here, comparing each row with every other costs less than going through all bins.
_FEW_ROWS = 32
_STRIDE = 2 * N_BINS + LANES
_COLUMNS, _WEIGHTS = BATCH * _STRIDE, BATCH * (_STRIDE + _FEW_ROWS)
#: The numbers that `screen` works in: histograms, which it leaves empty, columns and weights.
WORKSPACE = _WEIGHTS + 2 * _FEW_ROWS
# Scores closer than this count as equal, and one below the next is left to the exact search.
_TIE, _FAINT = 1 + 2e-6, 1e-4


@inner(forceinline=True)
def _scores(left_a: Any, left_b: Any, all_a: Any, all_b: Any) -> Any:
    """Of splits, given each class's weight on their left and in all."""
    lead = left_a * all_b - left_b * all_a
    sides = (left_a + left_b) * ((all_a - left_a) + (all_b - left_b))
    return where_below(repeat(0), sides, lead * lead / sides, repeat(0))


@inner(forceinline=True)
def _by_rows(
    workspace: np.ndarray, j: int, n: int, all_a: float, all_b: float
) -> tuple[Any, Any, bool]:
    """Each lane's best score and its last bin on the left, and whether values are missing."""
    start = _COLUMNS + j * _FEW_ROWS
    best = best_bins = top = repeat(0)
    for first in range(0, n, LANES):
        last_bins = load(workspace, start + first)
        a = b = repeat(0)
        for at in range(n):
            own = repeat(workspace[index(start + at)])
            a = where_below(last_bins, own, a, a + repeat(workspace[index(_WEIGHTS + 2 * at)]))
            b = where_below(last_bins, own, b, b + repeat(workspace[index(_WEIGHTS + 2 * at + 1)]))
        scores = _scores(a, b, repeat(all_a), repeat(all_b))
        best_bins = where_below(best, scores, last_bins, best_bins)
        best = where_below(best, scores, scores, best)
        # Lanes beyond the last row hold an earlier node's bins, which must not count as missing.
        top = where_below(
            numbered(), repeat(n - first), where_below(top, last_bins, last_bins, top), top
        )
    return best, best_bins, at_most(repeat(MISSING), top) != 0


@inner(forceinline=True)
def _by_bins(workspace: np.ndarray, j: int) -> tuple[Any, Any, bool]:
    """The same from a histogram, in which each lane runs through sixteen neighbouring bins."""
    start = j * _STRIDE
    has_missing = workspace[index(start + MISSING)] + workspace[index(start + N_BINS + MISSING)] > 0
    lane_a = lane_b = best = best_bins = repeat(0)
    for step in range(LANES):
        lane_a += load(workspace, start + step * LANES)
        lane_b += load(workspace, start + step * LANES + N_BINS)
    a, b = running_sum(lane_a), running_sum(lane_b)
    all_a, all_b, a, b = last(a), last(b), a - lane_a, b - lane_b
    for step in range(LANES):
        at = start + step * LANES
        a, b = a + load(workspace, at), b + load(workspace, at + N_BINS)
        store(workspace, at, repeat(0))
        store(workspace, at + N_BINS, repeat(0))
        scores = _scores(a, b, all_a, all_b)
        best_bins = where_below(best, scores, repeat(step), best_bins)
        best = where_below(best, scores, scores, best)
    return best, best_bins + numbered() * repeat(LANES), has_missing


@inner
def screen(
    table: BinnedRows,
    level_counts: np.ndarray,
    rows: np.ndarray,
    slots: np.ndarray,
    total: float,
    share: float,
    batch: np.ndarray,
    workspace: np.ndarray,
) -> tuple[int, int]:
    """Move the features still in the running to the front, in their order, and count them.

    Those are the best one, and all that it cannot judge: categories, and missing values. If the
    best is alone, the second result is its last bin on the left, and otherwise -1.
    """
    bins, codes, weights = table
    few, unit = len(rows) <= _FEW_ROWS, 1 / total
    all_a = all_b = np.float32(0)
    for at, row in enumerate(rows):
        slot = slots[index(codes[row])]
        weight = np.float32(weights[row] * unit)
        if few:
            a, b = weight * np.float32(1 - slot), weight * np.float32(slot)
            workspace[index(_WEIGHTS + 2 * at)], workspace[index(_WEIGHTS + 2 * at + 1)] = a, b
            all_a, all_b = all_a + a, all_b + b
            for j in range(len(batch)):
                workspace[index(_COLUMNS + j * _FEW_ROWS + at)] = bins[row, batch[j]]
        else:
            for j in range(len(batch)):
                own = bins[row, batch[j]]
                cell = j * _STRIDE + slot * N_BINS + np.uint8(own << 4 | own >> 4)
                workspace[index(cell)] += weight

    to_beat, winner, unjudged = repeat(_FAINT * share * (1 - share)), -1, 0
    winning = winning_bins = repeat(0)
    for j in range(len(batch)):
        scores, last_bins, has_missing = (
            _by_rows(workspace, j, len(rows), all_a, all_b) if few else _by_bins(workspace, j)
        )
        if has_missing or level_counts[batch[j]]:
            unjudged |= 1 << j
        elif at_most(to_beat, scores):
            to_beat, winner = repeat(lane_max(scores) * _TIE), j
            winning, winning_bins = scores, last_bins
    if winner < 0:
        return len(batch), -1
    n, running = integer(0), unjudged | 1 << winner
    while running:
        j = lowest_bit(running)
        batch[n], batch[j] = batch[j], batch[n]
        n, running = n + 1, running & (running - 1)
    if unjudged:
        return n, -1
    lowest = repeat(0) - winning_bins
    lowest = where_below(winning * repeat(_TIE * _TIE), to_beat, repeat(-N_BINS), lowest)
    return n, integer(-lane_max(lowest))


@inner
def weigh_split(
    table: BinnedRows,
    rows: np.ndarray,
    slots: np.ndarray,
    feature: int,
    last_bin: int,
) -> tuple[float, float, int, int]:
    """The weight on the left, that of the first class, and the occupied bins on either side."""
    bins, codes, weights = table
    weight = of_first = 0.0
    below, above = integer(0), integer(MISSING)
    for row in rows:
        own = integer(bins[row, index(feature)])
        on_left = weights[row] * (own <= last_bin)
        weight += on_left
        of_first += on_left * (1 - slots[index(codes[row])])
        below = max(below, either(own <= last_bin, own, 0))
        above = min(above, either(own <= last_bin, MISSING, own))
    return weight, of_first, below, above
