"""The search for a node's best split, by Gini impurity or entropy, over histograms of its bins.

Every kind of split sends the first few of the occupied bins left, in some order: numbers ascending
with the missing values last or first, categories by their share of a class, or shuffled.
"""

import math
from typing import NamedTuple

import numpy as np

from steelyard.numerics.bits import index, integer, lowest_bit, uniform
from steelyard.numerics.compiled import inner
from steelyard.trees.binning import MISSING
from steelyard.trees.histograms import (
    BATCH,
    FEW_ROWS,
    STRIDE,
    WORDS,
    BinnedRows,
    Histograms,
    copy_pooled,
    fill_histograms,
    list_marked,
    mark_occupied,
)
from steelyard.trees.screening import MOST_ROWS, screen, weigh_split
from steelyard.trees.sparse_histograms import SparseBins, fill_sparse_histograms

# A side lighter than this share of the node is rounding error in the running sums.
_NEGLIGIBLE = 1e-13
#: What a split is scored by. EVEN is Gini as if both sides weighed the same.
GINI, ENTROPY, EVEN = range(3)


class SplitSearch(NamedTuple):
    """The rules of one tree's splits, and the memory that their search works in."""

    max_features: int
    min_leaf: int
    min_weight: float
    at_random: bool
    criterion: int
    #: As in `BinnedTable`; the last two in their flat form.
    level_counts: np.ndarray
    first_bins: np.ndarray
    edges: np.ndarray
    ranges: np.ndarray
    random_state: np.ndarray
    #: All features, shuffled as they are drawn.
    features: np.ndarray
    #: By slot, each class's share of the node.
    shares: np.ndarray
    scratch: np.ndarray
    #: The occupied bins of the feature in hand, and of the best so far.
    order: np.ndarray
    best_order: np.ndarray
    #: Empty if features are not to be screened.
    screening: np.ndarray


class NodeSize(NamedTuple):
    total: float
    n_rows: int
    #: The classes that it holds, and the slots in a bin.
    n_present: int
    width: int


@inner
def find_split(
    table: BinnedRows,
    sparse_bins: SparseBins | None,
    histograms: Histograms,
    search: SplitSearch,
    rows: np.ndarray,
    pooled: np.ndarray,
    total: float,
) -> tuple[float, int, float, int, int, float]:
    """Gain, feature, threshold, how many of how many bins in `best_order` go left, their weight.

    The gain is negative if the node cannot be split. More than `max_features` features are
    tried only while none of them splits it. `pooled` holds the node's histograms, or is empty.
    """
    cells, marks, slots, totals = histograms
    (max_features, min_leaf, min_weight, at_random, criterion, level_counts, first_bins, edges,
     ranges, state, features, shares, scratch, order, best_order, screening) = search  # fmt: skip
    n_present = integer(0)
    for k, weight in enumerate(totals):
        if weight > 0:
            slots[k], shares[n_present] = n_present, weight / total
            n_present += 1
    counts_rows = min_leaf > 1
    width, share = n_present + counts_rows, shares[0]
    node = NodeSize(total, len(rows), n_present, width)
    is_plain = width == 2 and not (at_random | (criterion != GINI) | (min_weight > 0))
    screens = is_plain & (len(screening) > 0) & (len(pooled) == 0) & (len(rows) <= MOST_ROWS)
    best, best_threshold, best_weight = -1.0, np.nan, 0.0
    best_feature = best_count = best_n = tried = integer(0)
    while (n_present > 1) & (tried < len(features)) & ((tried < max_features) | (best < 0)):
        size = min(BATCH, max(max_features - tried, 1))
        for j in range(tried, tried + size):
            other = j + integer(uniform(state) * (len(features) - j))
            features[j], features[other] = features[other], features[j]
        batch = features[tried : tried + size]
        tried += size
        if screens:
            size, last = screen(table, level_counts, rows, slots, total, share, batch, screening)
            batch, feature = batch[:size], integer(batch[0])
            if last >= 0:
                weight, of_first, below, above = weigh_split(table, rows, slots, feature, last)
                gain = 2 * (of_first - share * weight) ** 2 / (weight * (total - weight)) * total
                if gain > best and above < MISSING:
                    best, best_feature, best_count, best_n = gain, feature, 1, 2
                    best_order[0], best_order[1], best_weight = below, above, weight
                continue
        if sparse_bins is not None:
            size = fill_sparse_histograms(
                table, sparse_bins, len(rows), batch, histograms, width, counts_rows
            )
        else:
            if len(pooled):
                copy_pooled(pooled, batch, histograms, width)
            else:
                fill_histograms(table, rows, batch, histograms, width, counts_rows)
            if len(pooled) or len(rows) >= FEW_ROWS:
                mark_occupied(cells, marks, size, width)

        for j in range(size):
            feature, base = integer(batch[j]), j * STRIDE
            is_category = level_counts[feature] > 0
            has_missing = marks[index((j + 1) * WORDS - 1)] < 0  # Theirs is the last bit.
            if is_plain and not is_category | has_missing:
                gain, count, weight, n = _sweep(cells, marks, j, order, share, total, best)
                if count and gain > best:
                    best, best_feature, best_count, best_n = gain, feature, count, n
                    best_weight = weight
                    _copy(order, best_order, n)
                continue
            n = list_marked(marks, j, order)
            n_orders = 1
            if is_category & (n_present > 2) & ~at_random:
                n_orders = n_present
            elif has_missing & (n > 2) & ~(is_category | at_random):
                n_orders = 2
            for attempt in range(n_orders * (n > 1)):
                first, last, drawn = integer(1), n - 1, np.nan
                if at_random:
                    start = -1 if is_category else first_bins[feature]
                    first, drawn = _draw_split(order, n, ranges, start, state)
                    last = first
                elif is_category:
                    _sort_by_share(cells, base, node, attempt, order, n, scratch)
                elif attempt:
                    _put_missing_first(order, n)
                    first += 1
                gain, count, weight = _best_count(
                    cells, base, node, shares, order, first, last,
                    min_leaf, min_weight, criterion, best, scratch,
                )  # fmt: skip
                if count and gain > best:
                    best, best_feature, best_count, best_n = gain, feature, count, n
                    best_threshold, best_weight = drawn, weight
                    _copy(order, best_order, n)
            for slot in range(0, width, 2):  # Two at a time, as most bins have just two.
                for i in range(n):
                    at = (base + order[i]) * width
                    cells[index(at + slot)] = cells[index(at + min(slot + 1, width - 1))] = 0.0

    if best >= 0 and not level_counts[best_feature]:
        start, next_bin = first_bins[best_feature], best_order[best_count]
        below, above = start + best_order[best_count - 1], start + next_bin
        if next_bin == MISSING:
            best_threshold = np.inf
        elif not ranges[1, below] <= best_threshold < ranges[0, above]:
            best_threshold = _halfway(edges, ranges, below, above)
    return best, best_feature, best_threshold, best_count, best_n, best_weight


@inner
def _copy(source: np.ndarray, target: np.ndarray, n: int) -> None:
    for i in range(n):
        target[i] = source[i]


@inner
def _best_count(
    cells: np.ndarray,
    base: int,
    node: NodeSize,
    shares: np.ndarray,
    order: np.ndarray,
    first: int,
    last: int,
    min_leaf: int,
    min_weight: float,
    criterion: int,
    to_beat: float,
    left: np.ndarray,
) -> tuple[float, int, float]:
    """The largest fall in impurity with `first` to `last` bins left; their number and weight.

    The number is 0 if no split comes near `to_beat`. Few do, so few pay for a division.
    """
    total, n_rows, n_present, width = node
    best, best_count, best_weight = -1.0, 0, 0.0
    bar = to_beat / total * (1 - _NEGLIGIBLE)
    weight, rows, of_first = 0.0, 0.0, 0.0
    is_pair = n_present == 2 and criterion != ENTROPY
    for slot in range(0 if is_pair else n_present):
        left[slot] = 0.0
    for count in range(1, last + 1):
        at = (base + order[index(count - 1)]) * width
        if is_pair:
            of_first += cells[index(at)]
            weight += cells[index(at)] + cells[index(at + 1)]
            spread = 2 * (of_first - shares[0] * weight) ** 2
        else:
            in_bin, spread = 0.0, 0.0
            for slot in range(n_present):
                left[slot] += cells[index(at + slot)]
                in_bin += cells[index(at + slot)]
            weight += in_bin
            for slot in range(n_present if count >= first else 0):
                spread += (left[slot] - shares[slot] * weight) ** 2
        if min_leaf > 1:
            rows += cells[index(at + width - 1)]
            if rows < min_leaf or n_rows - rows < min_leaf:
                continue
        if min_weight and (weight < min_weight or total - weight < min_weight):
            continue
        sides = weight * max(total - weight, _NEGLIGIBLE * total)
        if criterion == EVEN:
            sides = total * total / 4
        elif criterion == ENTROPY:
            spread, sides = _information(left, shares, n_present, weight, total), 1.0
        if spread >= bar * sides and count >= first and spread / sides > best:
            best, best_count, best_weight = spread / sides, count, weight
    return best * total, best_count, best_weight


@inner
def _information(
    left: np.ndarray, shares: np.ndarray, n: int, weight: float, total: float
) -> float:
    """The fall in entropy, in bits, given the weight of each class and of all on the left."""
    bits = 0.0
    for slot in range(n):
        for side in range(2):
            own = shares[slot] * total - left[slot] if side else left[slot]
            if own > _NEGLIGIBLE * total:
                expected = shares[slot] * max(total - weight if side else weight, own)
                bits += own * math.log2(own / expected)
    return max(bits / total, 0.0)


@inner
def _sweep(
    cells: np.ndarray,
    marks: np.ndarray,
    j: int,
    order: np.ndarray,
    share: float,
    total: float,
    to_beat: float,
) -> tuple[float, int, float, int]:
    """`list_marked`, `_best_count` and the emptying of histogram j in one pass; last, its size.

    For the commonest case: two classes, numbers with none missing, and any split allowed.
    """
    best, best_count, best_weight = -1.0, 0, 0.0
    bar = to_beat / total * (1 - _NEGLIGIBLE)
    weight, of_first, n = 0.0, 0.0, 0
    for word in range(WORDS):
        bits = marks[index(j * WORDS + word)]
        marks[index(j * WORDS + word)] = 0
        while bits:
            spread = 2 * (of_first - share * weight) ** 2
            sides = weight * max(total - weight, _NEGLIGIBLE * total)
            if spread >= bar * sides and n and spread / sides > best:
                best, best_count, best_weight = spread / sides, n, weight
                bar = max(bar, best * (1 - _NEGLIGIBLE))
            own = order[index(n)] = 64 * word + lowest_bit(bits)
            at = 2 * (j * STRIDE + own)
            of_first += cells[index(at)]
            weight += cells[index(at)] + cells[index(at + 1)]
            cells[index(at)] = cells[index(at + 1)] = 0.0
            bits &= bits - 1
            n += 1
    return best * total, best_count, best_weight, n


@inner
def _sort_by_share(
    cells: np.ndarray,
    base: int,
    node: NodeSize,
    slot: int,
    order: np.ndarray,
    n: int,
    keys: np.ndarray,
) -> None:
    """Order categories by one class's share. With two classes the best subset then comes first."""
    for i in range(n):
        level, weight = order[i], 0.0
        for other in range(node.n_present):
            weight += cells[(base + level) * node.width + other]
        key = cells[(base + level) * node.width + slot] / weight
        at = i
        while at and keys[at - 1] > key:
            keys[at], order[at] = keys[at - 1], order[at - 1]
            at -= 1
        keys[at], order[at] = key, level


@inner
def _put_missing_first(order: np.ndarray, n: int) -> None:
    for i in range(n - 1, 0, -1):
        order[i] = order[i - 1]
    order[0] = MISSING


@inner
def _draw_split(
    order: np.ndarray, n: int, ranges: np.ndarray, start: int, state: np.ndarray
) -> tuple[int, float]:
    """How many bins go left, and a threshold in the node's own range.

    `start` is the feature's place in `ranges`, or -1 for a category, whose bins are shuffled.
    """
    n_numbers = n - (order[n - 1] == MISSING)
    if start < 0:
        for i in range(n - 1):
            other = i + integer(uniform(state) * (n - i))
            order[i], order[other] = order[other], order[i]
        return 1 + integer(uniform(state) * (n - 1)), np.nan
    if n_numbers < 2:
        return 1, np.nan
    low, high = ranges[0, start + order[0]], ranges[1, start + order[n_numbers - 1]]
    threshold = low + uniform(state) * (high - low)
    count, most = 1, n_numbers - 1
    while count < most:
        middle = (count + most) >> 1
        at = start + order[middle]
        if ranges[0, at] + ranges[1, at] <= 2 * threshold:
            count = middle + 1
        else:
            most = middle
    if n_numbers < n:
        if uniform(state) * n_numbers < 1:  # Missing values may also be split off on their own.
            count = n_numbers
        elif uniform(state) < 0.5:
            _put_missing_first(order, n)
            count += 1
    return count, threshold


@inner
def _halfway(edges: np.ndarray, ranges: np.ndarray, below: int, above: int) -> float:
    """The middle between two bins. Inside a bin of several values, it moves to the nearer edge.

    A forest then has few distinct thresholds, and many rows are scored much sooner.
    """
    low, high = ranges[1, below], ranges[0, above]
    middle, at = (low + high) / 2, below
    while at < above and edges[index(at)] < middle:
        at += 1
    if ranges[0, at] == ranges[1, at]:
        return middle if middle < high else low
    before, after = edges[max(at - 1, below)], edges[min(at, above - 1)]
    return before if middle - before < after - middle else after
