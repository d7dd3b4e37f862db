"""How a suspicion is decided: two models score the same held-out rows, and one test compares them.

The models here know one column. Each row is held out in turn, and scored from the others with its
value, in its range or in its period. `probe` has the model of many columns.
"""

from collections.abc import Iterator
from itertools import product

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.special import xlogy

from steelyard.auto.rows import is_rare
from steelyard.numerics.arrays import Flags, Floats, Ints

#: A clear gain is this many standard errors, and this share of the loss.
_ERRORS, LEAST_GAIN = 2.5, 0.01
#: The share that counts as nearly all, of whatever is counted.
NEARLY_ALL = 0.95
#: No check rests on fewer rows of a class, values of a column, or periods.
FEWEST = 10
_MOST_CLASSES = 5
#: How many rows the overall share counts for in a group's: for strong effects, and for weak ones.
_PRIOR_ROWS = (2, 20)


def clearly_better(
    losses: Floats, than: Floats, by: float = LEAST_GAIN, errors: float = _ERRORS
) -> bool:
    """The test of significance. Each loss is that of an independent unit, such as a row or an id.

    The error is that of gains whose signs are random, so a few large ones never make a case.
    """
    gains = than - losses
    gain, error = gains.sum(), np.sqrt(gains @ gains)
    return bool(gain > errors * error and gain > by * than.sum())


def log_losses(proba: Floats | float, truth: Floats | Flags) -> Floats:
    """`truth` may be a share of positive rows."""
    return np.asarray(-xlogy(truth, proba) - xlogy(1.0 - truth, 1 - proba))


def leave_one_out(groups: Ints, truth: Floats, prior_rows: float = 1) -> Floats:
    """For each row the mean of the others in its group, shrunk to the mean of all."""
    others = np.bincount(groups, truth)[groups] - truth + prior_rows * truth.mean()
    return np.asarray(others / (np.bincount(groups)[groups] - 1 + prior_rows))


def indicators(codes: Ints) -> Iterator[Floats]:
    """0 or 1 for each row, for each of the larger classes but the commonest."""
    counts = np.bincount(codes)
    for code in np.argsort(-counts, kind="stable")[1 : 1 + _MOST_CLASSES]:
        if counts[code] >= FEWEST:
            yield (codes == code).astype(np.float64)


def predicts_label(groups: Ints, truth: Floats, **margins: float) -> bool:
    """Whether the others in its group score a row better than the overall share does."""
    by_group = leave_one_out(groups, truth)
    return clearly_better(log_losses(by_group, truth), log_losses(truth.mean(), truth), **margins)


def determines_label(groups: Ints, codes: Ints) -> bool:
    """Whether the others in its group have a rare row's very label, as a patient's do."""
    sizes = np.bincount(groups)[groups]
    pairs = np.unique(groups * (codes.max() + 1) + codes, return_inverse=True)[1]
    alike, rare = np.bincount(pairs)[pairs], (sizes > 1) & is_rare(codes)
    return bool(rare.any() and np.mean((alike[rare] - 1) / (sizes[rare] - 1)) >= NEARLY_ALL)


def labels_differ(patterns: Ints, codes: Ints) -> bool:
    """Whether equal rows are common and often of different classes, which copies never are."""
    repeats = np.bincount(patterns)[patterns] > 1
    are_common = 2 * repeats.sum() >= len(codes) and (repeats & is_rare(codes)).any()
    return bool(are_common) and not determines_label(patterns, codes)


def has_trend(places: Ints, codes: Ints) -> bool:
    """Whether a value's labels can be told from those of other values in its range."""
    distinct, places = np.unique(places, return_inverse=True)
    return differ_between(equal_blocks(np.arange(len(distinct)), 5), places, codes)


def differ_between(groups: Ints, units: Ints, codes: Ints) -> bool:
    """Whether a unit's class shares can be told from those of other units in its group.

    `units` has each row's unit, which counts once whatever its size; `groups` has each unit's.
    """
    shares = (np.bincount(units, own) / np.bincount(units) for own in indicators(codes))
    # A slight difference can still take later rows far off, and to assume one wrongly costs little.
    return any(predicts_label(groups, x, by=LEAST_GAIN / 10, errors=1) for x in shares)


def agree_within(groups: Ints, codes: Ints, ordered: bool = False, by: float = LEAST_GAIN) -> bool:
    """Whether a row is scored better from its own group than from other ones, as in grouped folds.

    For `ordered` groups the other model is a running median, which follows any slope or step: a
    measurement's values are like their neighbours, and customer numbers or bad days are not.
    """
    repeats = np.bincount(groups)[groups] > 1
    groups, sizes = np.unique(groups[repeats], return_inverse=True, return_counts=True)[1:]
    if len(sizes) < FEWEST:
        return False
    for own, prior_rows in product(indicators(codes[repeats]), _PRIOR_ROWS):
        proba = leave_one_out(groups, own, prior_rows)
        without: Floats | float = own.mean()
        if ordered:
            shares = (np.bincount(groups, own) + prior_rows * own.mean()) / (sizes + prior_rows)
            around = sliding_window_view(np.pad(shares, 2, constant_values=np.inf), 5)
            low, high = np.sort(around[:, [0, 1, 3, 4]])[groups, 1:3].T
            without = np.where(np.isfinite(around).all(1)[groups], proba.clip(low, high), proba)
        losses, than = log_losses(proba, own), log_losses(without, own)
        # One group is no case: a measurement may peak, or have a default with labels of its own.
        rest = groups != np.bincount(groups, than - losses).argmax()
        if clearly_better(losses[rest], than[rest], by):
            return True
    return False


def has_bursts(places: Ints | Floats, codes: Ints) -> bool:
    """Whether blocks of a column, long or short, have labels unlike those on either side."""
    counts = {min(count, len(codes) // FEWEST) for count in (15, 40, 120)}
    return any(agree_within(equal_blocks(places, x), codes, ordered=True) for x in counts)


def equal_blocks(values: Ints | Floats, count: int) -> Ints:
    """Up to `count` ranges of about equally many rows, numbered in order. Ties share a range."""
    starts = np.sort(values)[np.arange(1, count) * len(values) // max(count, 1)]
    return np.unique(np.searchsorted(starts, values, "right"), return_inverse=True)[1]
