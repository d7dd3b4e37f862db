"""Equal rows: copies of one observation, or separate ones that coincide."""

import numpy as np
import pandas as pd

from steelyard.estimator.folds import copy_groups, free_columns, whole_repeats
from steelyard.numerics.arrays import Floats, Ints


def labels_differ(patterns: Ints, codes: Ints) -> bool:
    """Whether equal rows are common and often of different classes, which copies never are."""
    sizes = np.bincount(patterns)[patterns]
    rare = (sizes > 1) & (codes != np.bincount(codes).argmax())
    if np.mean(sizes > 1) < 0.5 or not rare.any():
        return False
    alike = pd.factorize(patterns * (codes.max() + 1) + codes)[0]
    return bool(np.mean((np.bincount(alike)[alike] < sizes)[rare]) >= 0.25)


def find_copies(matrix: Floats, level_counts: Ints, codes: Ints) -> Ints:
    """A number for each row, shared by its copies but not by rows that equal it by chance."""
    patterns = copy_groups(matrix)
    if not labels_differ(patterns, codes):
        return patterns
    alike = pd.factorize(patterns * (codes.max() + 1) + codes)[0]
    repeats = whole_repeats(alike)
    # A table that was stacked on itself holds both: every `repeats` equal rows are one.
    turns = pd.Series(alike).groupby(alike).cumcount().to_numpy()
    once = np.flatnonzero(turns % repeats == 0)
    columns = [pd.factorize(column[once], use_na_sentinel=False)[0] for column in matrix.T]
    rng, shuffled = np.random.default_rng(0), np.zeros(len(once), dtype=np.intp)
    for column in free_columns(columns, level_counts > 0):
        shuffled = pd.factorize(shuffled * (column.max() + 1) + rng.permutation(column))[0]
    if _share_repeated(shuffled) < 0.5 * _share_repeated(patterns[once]):
        return patterns
    return np.asarray(pd.factorize(alike * len(alike) + turns // repeats)[0])


def _share_repeated(patterns: Ints) -> float:
    return 1 - len(np.unique(patterns)) / len(patterns)
