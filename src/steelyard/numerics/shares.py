"""How sure a share is, and how far two sets of shares lie apart."""

import numpy as np

from steelyard.numerics.arrays import Floats

_Z = 1.959963984540054
# Stands in for an empty band, whose logarithm would be infinite.
_HALF_A_ROW = 0.5


def share_interval(share: float, rows: float) -> tuple[float, float]:
    """Wilson's 95% interval, which stays sound at a share of 0 or 1."""
    pull = _Z**2 / rows
    middle = (share + pull / 2) / (1 + pull)
    half = np.sqrt(pull * (share * (1 - share) + pull / 4)) / (1 + pull)
    return float(np.clip(middle - half, 0, share)), float(np.clip(middle + half, share, 1))


def stability_index(expected: Floats, seen: Floats) -> tuple[float, float]:
    """The population stability index of two counts by band, and its mean by chance alone."""
    used = (expected > 0) | (seen > 0)
    totals = expected.sum(), seen.sum()
    then, now = expected[used] / totals[0], seen[used] / totals[1]
    # An empty band is given half a row, or the other side's share if that is less.
    then, now = (
        np.where(own > 0, own, np.minimum(_HALF_A_ROW / total, other))
        for own, other, total in ((then, now, totals[0]), (now, then, totals[1]))
    )
    by_chance = (used.sum() - 1) * (1 / totals[0] + 1 / totals[1])
    return float(((now - then) * np.log(now / then)).sum()), float(by_chance)
