"""The weight of each class in each bin of a node: added up from its rows, or left by its sibling.

A large node's histograms are kept in a pool until it is split. Only the smaller child's rows are
then read, and the larger child has what remains.
"""

import math
from typing import NamedTuple

import numpy as np

from steelyard.numerics.bits import index, integer, lowest_bit, prefetch
from steelyard.numerics.compiled import inner
from steelyard.trees.binning import N_BINS

#: How many features share one pass over a node's rows.
BATCH = 32
#: Bins set aside for each histogram. The padding keeps equal bins out of one cache set.
STRIDE = N_BINS + 4
WORDS = N_BINS // 64
#: With fewer rows, reading them costs about as much as subtracting histograms.
MANY_ROWS = 1024
#: In a node with fewer rows, marking the bins it uses costs less than looking through them all.
FEW_ROWS = 512

# A node's rows are scattered, and a large table is not in the cache.
_ROWS_AHEAD = 6
_MOST_PLACES = 24
_BYTES_A_ROW_FOR_PLACES = 64
# Rounding may change a weight by one part in this many.
_PRECISION = 2.0**24


class BinnedRows(NamedTuple):
    bins: np.ndarray
    codes: np.ndarray
    weights: np.ndarray


class Histograms(NamedTuple):
    """Those of one node, for a batch of features. Whoever reads one leaves it empty."""

    #: (features, STRIDE, width) as one row. A bin has a slot for each class in the node, and one
    #: that counts rows if leaves have a least size.
    cells: np.ndarray
    #: A bit for each occupied bin.
    marks: np.ndarray
    #: By class: its slot, and its weight in the node.
    slots: np.ndarray
    totals: np.ndarray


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
def write_pooled(table: BinnedRows, rows: np.ndarray, n_classes: int, pooled: np.ndarray) -> None:
    """Write the histograms of every feature, with a slot for every class."""
    bins, codes, weights = table
    for cell in range(len(pooled)):
        pooled[cell] = 0.0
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
                pooled[index(at * n_classes + code)] += weight


@inner
def copy_pooled(pooled: np.ndarray, batch: np.ndarray, histograms: Histograms, width: int) -> None:
    cells, _, slots, totals = histograms
    for j, feature in enumerate(batch):
        for k, total in enumerate(totals):
            for at in range(N_BINS if total > 0 else 0):
                weight = pooled[index((feature * STRIDE + at) * len(totals) + k)]
                cells[index((j * STRIDE + at) * width + slots[k])] = weight


@inner
def fill_histograms(
    table: BinnedRows,
    rows: np.ndarray,
    batch: np.ndarray,
    histograms: Histograms,
    width: int,
    counts_rows: bool,
) -> None:
    """The bins are marked only if the rows are few."""
    bins, codes, weights = table
    cells, marks, slots, _ = histograms
    few = len(rows) < FEW_ROWS
    for position, row in enumerate(rows):
        if position + _ROWS_AHEAD < len(rows):
            coming = integer(rows[index(position + _ROWS_AHEAD)])
            prefetch(bins, coming * bins.shape[1])
            prefetch(bins, (coming + 1) * bins.shape[1] - 1)
            prefetch(weights, coming)
        weight, slot = weights[row], slots[index(codes[row])]
        for j in range(len(batch)):
            at = integer(bins[row, batch[j]])
            cells[index((j * STRIDE + at) * width + slot)] += weight
            if few:
                marks[index(j * WORDS + (at >> 6))] |= 1 << (at & 63)
            if counts_rows:
                cells[index((j * STRIDE + at + 1) * width - 1)] += 1


@inner
def mark_occupied(cells: np.ndarray, marks: np.ndarray, count: int, width: int) -> None:
    for word in range(count * WORDS):
        first, bits = word // WORDS * STRIDE + word % WORDS * 64, 0
        for slot in range(width):
            for bit in range(64):
                bits |= integer(cells[index((first + bit) * width + slot)] > 0) << bit
        marks[word] = bits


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
