"""The search for a node's best split, by Gini impurity or entropy, over histograms of its bins.

Every kind of split is a cut in some order of the occupied bins: numbers ascending with the gaps
last or first, categories by their share of a class, or shuffled.
"""

import math

import numpy as np

from steelyard.numerics.bits import index, inner, integer, lowest_bit, uniform
from steelyard.trees.binning import GAP
from steelyard.trees.histograms import (
    BATCH,
    STRIDE,
    WORDS,
    copy_histograms,
    fill_histograms,
    list_marked,
)
from steelyard.trees.screening import MOST_ROWS, screen, weigh_cut
from steelyard.trees.sparse_histograms import SparseBins, fill_sparse_histograms

# A side lighter than this share of the node is rounding error in the running sums.
_NEGLIGIBLE = 1e-13
#: What a split is scored by. EVEN is Gini as if both sides weighed the same.
GINI, ENTROPY, EVEN = range(3)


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
                bits += own * math.log2(
                    own / (shares[slot] * max(total - weight if side else weight, own))
                )
    return max(bits / total, 0.0)


@inner
def best_cut(
    histograms: np.ndarray,
    base: int,
    width: int,
    order: np.ndarray,
    first: int,
    last: int,
    shares: np.ndarray,
    n_present: int,
    total: float,
    n_rows: int,
    min_leaf: int,
    measure: int,
    lightest: float,
    to_beat: float,
    left: np.ndarray,
) -> tuple[float, int, float]:
    """The largest fall in impurity with `first` to `last` bins left; their number and weight.

    The number is 0 if no cut comes near `to_beat`. Few do, so few pay for a division.
    """
    best, best_count, best_weight = -1.0, 0, 0.0
    bar = to_beat / total * (1 - _NEGLIGIBLE)
    weight, rows, of_first = 0.0, 0.0, 0.0
    is_pair = n_present == 2 and measure != ENTROPY
    if not is_pair:
        for slot in range(n_present):
            left[slot] = 0.0
    for count in range(1, last + 1):
        at = (base + order[index(count - 1)]) * width
        if is_pair:
            of_first += histograms[index(at)]
            weight += histograms[index(at)] + histograms[index(at + 1)]
            spread = 2 * (of_first - shares[0] * weight) ** 2
        else:
            in_bin, spread = 0.0, 0.0
            for slot in range(n_present):
                left[slot] += histograms[index(at + slot)]
                in_bin += histograms[index(at + slot)]
            weight += in_bin
            if count >= first:
                for slot in range(n_present):
                    spread += (left[slot] - shares[slot] * weight) ** 2
        if min_leaf > 1:
            rows += histograms[index(at + width - 1)]
            if rows < min_leaf or n_rows - rows < min_leaf:
                continue
        if lightest and min(weight, total - weight) < lightest:
            continue
        sides = weight * max(total - weight, _NEGLIGIBLE * total)
        if measure == EVEN:
            sides = total * total / 4
        elif measure == ENTROPY:
            spread, sides = _information(left, shares, n_present, weight, total), 1.0
        if spread >= bar * sides and count >= first and spread / sides > best:
            best, best_count, best_weight = spread / sides, count, weight
    return best * total, best_count, best_weight


@inner
def sweep(
    histograms: np.ndarray,
    marks: np.ndarray,
    j: int,
    order: np.ndarray,
    share: float,
    total: float,
    to_beat: float,
) -> tuple[float, int, float, int]:
    """`list_marked`, `best_cut` and the emptying of histogram j in one pass; last, its bins' count.

    For the usual case: two classes, numbers with no gaps, and any cut allowed.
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
            of_first += histograms[index(at)]
            weight += histograms[index(at)] + histograms[index(at + 1)]
            histograms[index(at)] = histograms[index(at + 1)] = 0.0
            bits &= bits - 1
            n += 1
    return best * total, best_count, best_weight, n


@inner
def sort_by_share(
    histograms: np.ndarray,
    base: int,
    width: int,
    n_present: int,
    slot: int,
    order: np.ndarray,
    n: int,
    keys: np.ndarray,
) -> None:
    """Order categories by one class's share. With two classes the best subset is then a cut."""
    for i in range(n):
        level, weight = order[i], 0.0
        for other in range(n_present):
            weight += histograms[(base + level) * width + other]
        key = histograms[(base + level) * width + slot] / weight
        at = i
        while at and keys[at - 1] > key:
            keys[at], order[at] = keys[at - 1], order[at - 1]
            at -= 1
        keys[at], order[at] = key, level


@inner
def find_split(
    bins: np.ndarray,
    sparse_bins: SparseBins | None,
    codes: np.ndarray,
    weights: np.ndarray,
    level_counts: np.ndarray,
    first_bins: np.ndarray,
    edges: np.ndarray,
    ranges: np.ndarray,
    rows: np.ndarray,
    kept: np.ndarray,
    totals: np.ndarray,
    total: float,
    max_features: int,
    min_leaf: int,
    at_random: bool,
    measure: int,
    lightest: float,
    state: np.ndarray,
    features: np.ndarray,
    histograms: np.ndarray,
    marks: np.ndarray,
    slots: np.ndarray,
    shares: np.ndarray,
    scratch: np.ndarray,
    order: np.ndarray,
    best_order: np.ndarray,
    workspace: np.ndarray,
) -> tuple[float, int, float, int, int, float]:
    """Gain, feature, threshold, how many of how many bins in `best_order` go left, their weight.

    The gain is negative if the node cannot be split. More than `max_features` features are
    tried only while none of them splits it. `kept` holds the node's histograms, or is empty.
    An empty `workspace` rules out screening. `edges` and `ranges` have each feature's bins from
    its place in `first_bins` on.
    """
    n_present = integer(0)
    for k in range(len(totals)):
        if totals[k] > 0:
            slots[k], shares[n_present] = n_present, totals[k] / total
            n_present += 1
    width = n_present + (min_leaf > 1)
    best, best_threshold, best_weight = -1.0, np.nan, 0.0
    best_feature = best_count = best_n = integer(0)
    tried = 0
    screens = width == 2 and not (at_random or measure or lightest or len(kept))
    screens = screens and len(rows) <= MOST_ROWS and len(workspace) > 0
    while n_present > 1 and tried < len(features) and (tried < max_features or best < 0):
        size = min(BATCH, max(max_features - tried, 1))
        for j in range(tried, tried + size):
            other = j + int(uniform(state) * (len(features) - j))
            features[j], features[other] = features[other], features[j]
        batch = features[tried : tried + size]
        tried += size
        if screens:
            size, cut = screen(
                bins, codes, weights, level_counts, rows, slots, total, shares[0], batch, workspace
            )
            batch, feature = batch[:size], integer(batch[0])
            if cut >= 0:
                weight, of_first, below, above = weigh_cut(
                    bins, codes, weights, rows, slots, feature, cut
                )
                gain = (
                    2 * (of_first - shares[0] * weight) ** 2 / (weight * (total - weight)) * total
                )
                if gain > best and above < GAP:
                    best, best_feature, best_count, best_n = gain, feature, 1, 2
                    best_order[0], best_order[1], best_weight = below, above, weight
                continue
        if sparse_bins is not None:
            size = fill_sparse_histograms(
                sparse_bins, codes, weights, len(rows), totals, batch,
                slots, width, min_leaf > 1, histograms, marks,
            )  # fmt: skip
        elif len(kept):
            copy_histograms(kept, batch, totals, slots, width, histograms, marks)
        else:
            fill_histograms(
                bins, codes, weights, rows, batch, slots, width, min_leaf > 1, histograms, marks
            )
        for j in range(size):
            feature, base = integer(batch[j]), j * STRIDE
            is_category = level_counts[feature] > 0
            has_gaps = marks[index((j + 1) * WORDS - 1)] < 0  # Theirs is the last bit.
            if width == 2 and not (is_category or has_gaps or at_random or measure or lightest):
                gain, count, weight, n = sweep(histograms, marks, j, order, shares[0], total, best)
                if count and gain > best:
                    best, best_feature, best_count, best_n = gain, feature, count, n
                    best_weight = weight
                    for i in range(n):
                        best_order[i] = order[i]
                continue
            n = list_marked(marks, j, order)
            n_numbers = n - has_gaps
            if n < 2:
                n_orders = 0
            elif at_random:
                n_orders = 1
            elif is_category:
                n_orders = n_present if n_present > 2 else 1
            else:
                n_orders = 2 if 1 < n_numbers < n else 1
            for attempt in range(n_orders):
                first, last, drawn, gaps_first = integer(1), n - 1, np.nan, attempt == 1
                if is_category and at_random:
                    for i in range(n - 1):
                        other = i + int(uniform(state) * (n - i))
                        order[i], order[other] = order[other], order[i]
                    first = last = 1 + int(uniform(state) * (n - 1))
                elif is_category:
                    sort_by_share(histograms, base, width, n_present, attempt, order, n, scratch)
                else:
                    if at_random and n_numbers > 1:
                        start = first_bins[feature]
                        drawn, first = _draw_cut(ranges, start, order, n_numbers, uniform(state))
                        # The gaps may also be split off on their own.
                        if n_numbers < n and uniform(state) * n_numbers < 1:
                            first = n_numbers
                        else:
                            gaps_first = n_numbers < n and uniform(state) < 0.5
                        last = first + gaps_first
                    if gaps_first:
                        for i in range(n - 1, 0, -1):
                            order[i] = order[i - 1]
                        order[0] = GAP
                        first += 1
                gain, count, weight = best_cut(
                    histograms, base, width, order, first, last,
                    shares, n_present, total, len(rows), min_leaf, measure, lightest, best, scratch,
                )  # fmt: skip
                if count and gain > best:
                    best, best_feature, best_count, best_n = gain, feature, count, n
                    best_threshold, best_weight = drawn, weight
                    for i in range(n):
                        best_order[i] = order[i]
            for i in range(n):
                at = (base + order[i]) * width
                histograms[index(at)] = histograms[index(at + 1)] = 0.0
            for slot in range(2, width):
                for i in range(n):
                    histograms[index((base + order[i]) * width + slot)] = 0.0

    if best >= 0 and not level_counts[best_feature]:
        start, next_bin = first_bins[best_feature], best_order[best_count]
        below, above = start + best_order[best_count - 1], start + next_bin
        if next_bin == GAP:
            best_threshold = np.inf
        elif not ranges[1, below] <= best_threshold < ranges[0, above]:
            best_threshold = _halfway(edges, ranges, below, above)
    return best, best_feature, best_threshold, best_count, best_n, best_weight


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


@inner
def _draw_cut(
    ranges: np.ndarray, start: int, order: np.ndarray, n: int, fraction: float
) -> tuple[float, int]:
    """A threshold that far through the node's own range, and how many bins lie below it."""
    low, high = ranges[0, start + order[0]], ranges[1, start + order[n - 1]]
    threshold = low + fraction * (high - low)
    count, most = 1, n - 1
    while count < most:
        middle = (count + most) // 2
        at = start + order[middle]
        if ranges[0, at] + ranges[1, at] <= 2 * threshold:
            count = middle + 1
        else:
            most = middle
    return threshold, count
