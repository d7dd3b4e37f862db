"""Fewer rows that weigh the same."""

import numpy as np

from steelyard.numerics.arrays import Floats, Ints


def thinned_weights(codes: Ints, weights: Floats, most: int, seed: int) -> Floats:
    """Weights under which at most about `most` rows of each class remain, and the rest are 0.

    Priority sampling (Duffield, Lund and Thorup 2007): heavy rows stay, and the light ones that
    are drawn stand in for those left out. Each class keeps its total weight.
    """
    thinned = weights.copy()
    priorities = weights / (1 - np.random.default_rng(seed).random(len(weights)))
    for code in np.flatnonzero(np.bincount(codes) > most):
        own = codes == code
        threshold = np.partition(priorities[own], -most - 1)[-most - 1]
        kept = np.where(priorities[own] > threshold, np.maximum(weights[own], threshold), 0.0)
        thinned[own] = kept * (weights[own].sum() / kept.sum())
    return thinned
