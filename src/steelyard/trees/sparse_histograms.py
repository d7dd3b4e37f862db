"""A node's histograms from a sparse table, in time that follows its non-zeros.

Only stored cells are read, by feature. A feature's zeros get what those leave of the node's weight.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from steelyard.numerics.bits import index, integer
from steelyard.numerics.compiled import inner
from steelyard.trees.histograms import STRIDE, WORDS, BinnedRows, Histograms

# Sorting a node's own cells by feature costs about as much as reading this many times as many.
_SORTING = 3


class SparseBins(NamedTuple):
    """The stored cells by row and by feature, and what is known of the open node."""

    row_starts: np.ndarray
    features: np.ndarray
    row_bins: np.ndarray
    zero_bins: np.ndarray
    #: The row and the bin of every cell in order of feature, then space for those of one node.
    rows: np.ndarray
    bins: np.ndarray
    #: (2, features, 2) where each feature's cells start and stop: all of them, and the node's
    spans: np.ndarray
    #: Which of the two the open node is read from.
    source: np.ndarray
    in_node: np.ndarray
    #: The weight of each class in one feature's stored cells.
    stored: np.ndarray


def sparse_bins(bins: sparse.csr_array, zero_bins: np.ndarray, n_classes: int) -> SparseBins:
    by_feature, spare = bins.tocsc(), bins.nnz // _SORTING
    spans = np.zeros((2, bins.shape[1], 2), np.int64)
    spans[0, :, 0], spans[0, :, 1] = by_feature.indptr[:-1], by_feature.indptr[1:]
    return SparseBins(
        row_starts=bins.indptr.astype(np.int64),
        features=bins.indices.astype(np.uint32),
        row_bins=bins.data,
        zero_bins=zero_bins,
        rows=np.concatenate([by_feature.indices.astype(np.uint32), np.empty(spare, np.uint32)]),
        bins=np.concatenate([by_feature.data, np.empty(spare, np.uint8)]),
        spans=spans,
        source=np.zeros(1, np.int64),
        in_node=np.zeros(bins.shape[0], np.uint8),
        stored=np.zeros(n_classes),
    )


@inner
def open_node(table: SparseBins, rows: np.ndarray, max_features: int) -> None:
    """Mark a node's rows. If they are few, sort their cells so that no others are read."""
    row_starts, features, own = table.row_starts, table.features, table.spans[1]
    n_cells = 0
    for row in rows:
        table.in_node[row] = 1
        n_cells += row_starts[row + 1] - row_starts[row]
    table.source[0] = _SORTING * n_cells * len(own) < len(features) * max_features
    if not table.source[0]:
        return
    for row in rows:
        for cell in range(row_starts[row], row_starts[row + 1]):
            own[features[index(cell)], 1] += 1
    free = len(features)
    for row in rows:
        for cell in range(row_starts[row], row_starts[row + 1]):
            feature = features[index(cell)]
            if not own[feature, 0]:  # Its first cell turns the count into a span.
                count = own[feature, 1]
                own[feature, 0] = own[feature, 1] = free
                free += count
            at = index(own[feature, 1])
            table.rows[at], table.bins[at] = row, table.row_bins[index(cell)]
            own[feature, 1] += 1


@inner
def close_node(table: SparseBins, rows: np.ndarray, feature: int, column: np.ndarray) -> None:
    """Undo `open_node`, and leave the rows' bins in the chosen feature in a table of one column."""
    for row in rows:
        table.in_node[row], column[row, 0] = 0, table.zero_bins[feature]
    source, own = table.source[0], table.spans[1]
    for cell in range(table.spans[source, feature, 0], table.spans[source, feature, 1]):
        column[table.rows[index(cell)], 0] = table.bins[index(cell)]
    for row in rows[: len(rows) if source else 0]:
        for cell in range(table.row_starts[row], table.row_starts[row + 1]):
            own[table.features[index(cell)], 0] = own[table.features[index(cell)], 1] = 0


@inner
def fill_sparse_histograms(
    rows: BinnedRows,
    table: SparseBins,
    n_rows: int,
    features: np.ndarray,
    histograms: Histograms,
    width: int,
    counts_rows: bool,
) -> int:
    """As `fill_histograms`, for the features with a cell in the node: they move to the front."""
    _, codes, weights = rows
    cells, marks, slots, totals = histograms
    spans, stored, j = table.spans[table.source[0]], table.stored, integer(0)
    for place, feature in enumerate(features):
        n_zeros = n_rows
        for cell in range(spans[feature, 0], spans[feature, 1]):
            row = table.rows[index(cell)]
            if table.in_node[row]:
                at, code = integer(table.bins[index(cell)]), index(codes[row])
                cells[index((j * STRIDE + at) * width + slots[code])] += weights[row]
                marks[index(j * WORDS + (at >> 6))] |= 1 << (at & 63)
                if counts_rows:
                    cells[index((j * STRIDE + at + 1) * width - 1)] += 1
                stored[code] += weights[row]
                n_zeros -= 1
        if n_zeros == n_rows:
            continue
        at = integer(table.zero_bins[feature])
        for k in range(len(totals)):
            if n_zeros and totals[k] > stored[k]:
                cells[index((j * STRIDE + at) * width + slots[k])] += totals[k] - stored[k]
            stored[k] = 0.0
        if n_zeros:
            marks[index(j * WORDS + (at >> 6))] |= 1 << (at & 63)
            if counts_rows:
                cells[index((j * STRIDE + at + 1) * width - 1)] += n_zeros
        features[place], features[j] = features[j], feature
        j += 1
    return j
