"""What a team with no model can do: give decisions at random, in shares that keep the limits."""

import numpy as np

from steelyard.decisions.policy import Policy
from steelyard.numerics.allotment import mixture
from steelyard.numerics.arrays import Floats


def blind_mixes(policy: Policy, totals: Floats, shares: list[float]) -> Floats:
    """(policies, decided) shares, with the default for all first.

    `totals` is what each decision would cost on all rows, and `shares` the room under each limit.
    """
    lanes, each = policy.lanes, np.eye(len(totals))
    mixes = list(each[lanes.free])
    if not policy.limits:
        return np.array(mixes)
    (fallback,), (best,), (gains,) = lanes.offers(totals[None])
    for members, covered in zip(lanes.members, lanes.covers.T, strict=True):
        share = np.array(shares)[covered].min()
        mixes += [share * each[at] + (1 - share) * each[fallback] for at in members]
    if (gains > 0).sum() > 1:
        parts = mixture(gains, lanes.covers, np.array(shares))
        mixes.append(parts @ each[best] + (1 - parts.sum()) * each[fallback])
    return np.array(mixes)


def mix_in_words(policy: Policy, mix: Floats) -> str:
    names = policy.pricing.costs.decisions
    if mix.max() > 1 - 1e-12:
        return f"deciding {names[int(mix.argmax())]!r} for every row"
    used, free = np.flatnonzero(mix > 1e-12), policy.lanes.free
    parts = [f"{names[at]!r} for a random {mix[at]:.1%}" for at in used if at not in free]
    rest = [f", and {names[at]!r} for the rest" for at in used if at in free[1:]]
    return f"deciding {' and '.join(parts)} of the rows{''.join(rest)}"
