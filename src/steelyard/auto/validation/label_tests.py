"""Whether rows that belong together have the same labels more often than chance would give."""

from collections.abc import Iterator

import numpy as np
import scipy

from steelyard.numerics.arrays import Floats, Ints

_DEVIATIONS = 5.0
_LEAP = 3.3
_FEWEST_OF_A_CLASS = 10
_MOST_CLASSES = 5


def indicators(codes: Ints) -> Iterator[Floats]:
    """0 or 1 for each row, for each of the larger classes but the commonest."""
    counts = np.bincount(codes)
    for code in np.argsort(-counts, kind="stable")[1 : 1 + _MOST_CLASSES]:
        if counts[code] >= _FEWEST_OF_A_CLASS:
            yield (codes == code).astype(np.float64)


def agree_within(levels: Ints, codes: Ints, ordered: bool = False, least: float = 0.03) -> bool:
    """Whether labels are correlated within levels, by at `least` so much and beyond chance.

    With `ordered` levels, the correlation must be gone between a level and the next. A
    measurement's neighbouring values are alike; neighbouring customer numbers are not.
    """
    levels, sizes = np.unique(levels, return_inverse=True, return_counts=True)[1:]
    # Each pair counts by 1 / its level's size, so that one large level does not speak for all.
    pairs, next_pairs = (sizes - 1).sum(), np.sqrt(sizes[1:] * sizes[:-1])
    if pairs < _FEWEST_OF_A_CLASS or len(sizes) < 3:
        return False
    error = np.sqrt(2 * (1 - 1 / sizes).sum()) / pairs
    for own in indicators(codes):
        scores = (own - own.mean()) / own.std()
        sums = np.bincount(levels, scores)
        within = ((sums**2 - np.bincount(levels, scores**2)) / sizes).sum() / pairs
        between = 0.0
        if ordered:
            between = max(0.0, (sums[1:] * sums[:-1] / next_pairs).sum() / next_pairs.sum())
        # With a very rare class, a few coincidences would pass for many deviations.
        together = own[np.bincount(levels, own)[levels] > 1].sum()
        margin = max(least, _DEVIATIONS * error, between)
        if together >= _FEWEST_OF_A_CLASS and within - between > margin:
            return True
    return False


def settles_label(levels: Ints, codes: Ints) -> bool:
    """Whether its level's other rows tell a rare row's label, as a patient's do a diagnosis."""
    sizes = np.bincount(levels)[levels]
    rare = (sizes > 1) & (codes != np.bincount(codes).argmax())
    pairs = levels * (codes.max() + 1) + codes
    alike = np.bincount(pairs)[pairs]
    return bool(rare.any() and np.mean((alike[rare] - 1) / (sizes[rare] - 1)) >= 0.95)


def has_trend(places: Ints, codes: Ints) -> bool:
    """Whether class shares differ much between ranges of a column. Each value is one witness."""
    places, sizes = np.unique(places, return_inverse=True, return_counts=True)[1:]
    for own in indicators(codes):
        ranges = np.array_split(np.bincount(places, own) / sizes, 5)
        varied = min(map(len, ranges)) > 1 and any(map(np.ptp, ranges))
        if varied and scipy.stats.f_oneway(*ranges).pvalue < 1e-3:
            shares = [part.mean() for part in ranges]
            if np.ptp(shares) > np.mean(shares) / 4:
                return True
    return False


def has_bursts(places: Ints | Floats, codes: Ints) -> bool:
    """Whether a class's share leaps up and down again, twice or more, along a column."""
    for count in (15, 40, 120):
        blocks = equal_blocks(places, min(count, len(codes) // 10))
        sizes = np.bincount(blocks)
        errors = np.sqrt(1 / sizes[1:] + 1 / sizes[:-1]) / 2
        for own in indicators(codes):
            # The arcsine steadies the variance of a share, at 1 / (4 * rows).
            steady = np.arcsin(np.sqrt((np.bincount(blocks, own) + 0.375) / (sizes + 0.75)))
            steps = np.diff(steady) / errors
            if np.count_nonzero(np.diff(np.sign(steps[np.abs(steps) > _LEAP]))) >= 3:
                return True
    return False


def equal_blocks(values: Ints | Floats, count: int) -> Ints:
    """Up to `count` ranges of about equally many rows, numbered in order. Ties share a range."""
    starts = np.sort(values)[np.arange(1, count) * len(values) // max(count, 1)]
    return np.unique(np.searchsorted(starts, values, "right"), return_inverse=True)[1]
