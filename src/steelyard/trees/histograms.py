"""The weight of each class in each bin of a node: added up from its rows, or left by its sibling.

A large node's histograms are kept in a pool until it is split. Only the smaller child's rows are
then read, and the larger child has what remains.
"""

import math

import numpy as np

from steelyard.numerics.bits import index, inner, integer, lowest_bit, prefetch
from steelyard.trees.binning import N_BINS

#: How many features share one pass over a node's rows.
BATCH = 32
#: Bins set aside for each histogram. The padding keeps equal bins out of one cache set.
STRIDE = N_BINS + 4
WORDS = N_BINS // 64
#: With fewer rows, reading them costs about as much as subtracting histograms.
MANY_ROWS = 1024

# In a node with fewer rows, marking the bins it uses costs less than looking through them all.
_FEW_ROWS = 512
# A node's rows are scattered, and a large table is not in the cache.
_ROWS_AHEAD = 6
_MOST_PLACES = 24
_BYTES_A_ROW_FOR_PLACES = 64
# Rounding may change a weight by one part in this many.
_PRECISION = 2.0**24


def pool_size(weights: np.ndarray, rows: np.ndarray, cells: int) -> int:
    """How many nodes' histograms to keep, of this many cells each. If any, weights are rounded.

    A remainder must be exactly 0 in an empty bin, so the weights become multiples of a unit in
    which every sum is exact. Where they are too unequal for that, nothing is kept.
    """
    places = min(_MOST_PLACES, _BYTES_A_ROW_FOR_PLACES * len(rows) // (8 * cells))
    if places < 2 or len(rows) < 2 * MANY_ROWS:
        return 0
    unit = 2.0 ** (math.frexp(weights.sum())[1] - 52)
    if weights[rows].min() < _PRECISION * unit:
        return 0
    weights /= unit
    np.rint(weights, out=weights)
    weights *= unit
    return places


@inner
def write_all_histograms(
    bins: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    n_classes: int,
    kept: np.ndarray,
) -> None:
    """Write the histograms of every feature, with a slot for every class."""
    for cell in range(len(kept)):
        kept[cell] = 0.0
    for first in range(0, bins.shape[1], BATCH):
        for position, row in enumerate(rows):
            if position + _ROWS_AHEAD < len(rows):
                coming = integer(rows[index(position + _ROWS_AHEAD)])
                prefetch(bins, coming * bins.shape[1] + first)
                prefetch(bins, coming * bins.shape[1] + first + BATCH - 1)
                prefetch(weights, coming)
                prefetch(codes, coming)
            weight, code = weights[row], codes[row]
            for feature in range(first, min(first + BATCH, bins.shape[1])):
                at = feature * STRIDE + bins[row, index(feature)]
                kept[index(at * n_classes + code)] += weight


@inner
def copy_histograms(
    kept: np.ndarray,
    features: np.ndarray,
    totals: np.ndarray,
    slots: np.ndarray,
    width: int,
    histograms: np.ndarray,
    marks: np.ndarray,
) -> None:
    """What `fill_histograms` would find, from the pool."""
    for j in range(len(features)):
        for k in range(len(totals)):
            for at in range(N_BINS if totals[k] > 0 else 0):
                weight = kept[index((features[j] * STRIDE + at) * len(totals) + k)]
                histograms[index((j * STRIDE + at) * width + slots[k])] = weight
    _mark_occupied(histograms, len(features), width, marks)


@inner
def _mark_occupied(histograms: np.ndarray, count: int, width: int, marks: np.ndarray) -> None:
    for word in range(count * WORDS):
        first, bits = word // WORDS * STRIDE + word % WORDS * 64, 0
        for slot in range(width):
            for bit in range(64):
                bits |= integer(histograms[index((first + bit) * width + slot)] > 0) << bit
        marks[word] = bits


@inner
def fill_histograms(
    bins: np.ndarray,
    codes: np.ndarray,
    weights: np.ndarray,
    rows: np.ndarray,
    features: np.ndarray,
    slots: np.ndarray,
    width: int,
    count_rows: bool,
    histograms: np.ndarray,
    marks: np.ndarray,
) -> None:
    """Add each row's weight to its class's slot in a bin of `width` slots; the last may count."""
    few = len(rows) < _FEW_ROWS
    for position, row in enumerate(rows):
        if position + _ROWS_AHEAD < len(rows):
            coming = integer(rows[index(position + _ROWS_AHEAD)])
            prefetch(bins, coming * bins.shape[1])
            prefetch(bins, (coming + 1) * bins.shape[1] - 1)
            prefetch(weights, coming)
        weight, slot = weights[row], slots[index(codes[row])]
        for j in range(len(features)):
            at = integer(bins[row, features[j]])
            histograms[index((j * STRIDE + at) * width + slot)] += weight
            if few:
                marks[index(j * WORDS + (at >> 6))] |= 1 << (at & 63)
            if count_rows:
                histograms[index((j * STRIDE + at + 1) * width - 1)] += 1
    if not few:
        _mark_occupied(histograms, len(features), width, marks)


@inner
def list_marked(marks: np.ndarray, j: int, order: np.ndarray) -> int:
    """Write the occupied bins of histogram j in ascending order, and unmark them."""
    n = 0
    for word in range(WORDS):
        bits = marks[index(j * WORDS + word)]
        marks[index(j * WORDS + word)] = 0
        while bits:
            order[index(n)] = 64 * word + lowest_bit(bits)
            bits &= bits - 1
            n += 1
    return n
