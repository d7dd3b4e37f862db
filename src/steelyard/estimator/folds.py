"""Cross-validation folds that do not leak: copies of a row, and a group's rows, stay together."""

import math
from collections.abc import Iterable, Iterator
from itertools import pairwise
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from steelyard._support.frames import is_frame, refuse_name, to_pandas
from steelyard.errors import InputError
from steelyard.numerics.arrays import Flags, Floats, Ints

Split = tuple[Ints, Ints]

# In a table with this many rows for each possible pattern of values, rows are alike by chance.
_ROWS_PER_PATTERN_BY_CHANCE = 4
_MOST_DETERMINANTS = 4
_DEFAULT_FOLDS = 5
_LARGEST_JOINED_SHARE = 0.1


def _columns(X: Any) -> Iterable[Any]:
    if is_frame(X):
        return (column for _, column in to_pandas(X).items())
    if sparse.issparse(X):
        return (X @ np.random.default_rng(0).random((X.shape[1], 2))).T
    return np.asarray(X).reshape(len(X), -1).T


def copy_groups(X: Any) -> Ints:
    """A number for each row, shared by its exact copies and given in order of first appearance.

    Where the columns allow so few patterns that rows must repeat (three yes/no answers from
    thousands of people), equal rows are separate observations, and each keeps its own number.
    """
    n_rows = X.shape[0]
    groups = np.zeros(n_rows, dtype=np.intp)
    for column in _columns(X):
        codes, values = pd.factorize(column, use_na_sentinel=False)
        groups, distinct = pd.factorize(groups * len(values) + codes)
        if len(distinct) == n_rows:
            return groups
    most = n_rows / (_ROWS_PER_PATTERN_BY_CHANCE * whole_repeats(groups))
    if groups.max() >= most:
        return groups
    columns = [pd.factorize(column, use_na_sentinel=False)[0] for column in _columns(X)]
    free = free_columns(columns, np.zeros(len(columns), dtype=bool))
    # Where one column tells all rows apart, they may as well be copies of a few.
    sizes = [int(column.max()) + 1 for column in (free if len(free) > 1 else columns)]
    return np.arange(n_rows) if math.prod(sizes) <= most else groups


def whole_repeats(patterns: Ints) -> int:
    """How many times over a table with these patterns has been stacked on itself."""
    return int(np.gcd.reduce(np.bincount(patterns))) if patterns.max() >= 30 else 1


def free_columns(columns: list[Ints], is_category: Flags) -> list[Ints]:
    """The columns of codes, less those that a category determines, as a shop its floor area.

    A column with no more levels than each has rows counts as a category too.
    """
    free: list[Ints] = []
    determinants: list[Ints] = []
    for at in sorted(range(len(columns)), key=lambda at: (-columns[at].max(), not is_category[at])):
        codes, size = columns[at], columns[at].max() + 1
        if not any(len(pd.unique(x * size + codes)) == x.max() + 1 for x in determinants):
            free.append(codes)
            counts_as_category = is_category[at] or size**2 <= len(codes)
            if counts_as_category and len(determinants) < _MOST_DETERMINANTS:
                determinants.append(codes)
    return free


def group_codes(groups: Any, n_rows: int) -> Ints:
    """The user's groups as numbers from 0. A row without a group is a group of its own."""
    refuse_name("groups", groups)
    values = np.asarray(groups)
    if values.shape != (n_rows,):
        raise InputError(f"groups has shape {values.shape}; expected one value a row, ({n_rows},).")
    codes = pd.factorize(values)[0]
    alone = codes < 0
    codes[alone] = codes.max() + 1 + np.arange(alone.sum())
    return np.asarray(codes, dtype=np.intp)


def join_by_copies(groups: Ints, patterns: Ints) -> Ints:
    """The groups, with those that hold copies of one row made into one.

    Where that would chain much of the table together, groups share rows as a matter of course.
    New groups will do so too, and the groups stay as they are.
    """
    ends = groups, groups[np.unique(patterns, return_index=True)[1]][patterns]
    links = sparse.coo_array((np.ones(len(groups)), ends), shape=(groups.max() + 1,) * 2)
    joined = connected_components(links, directed=False)[1][groups].astype(np.intp)
    largest = np.bincount(joined).max() - np.bincount(groups).max()
    return joined if largest <= _LARGEST_JOINED_SHARE * len(groups) else groups


def stratified_folds(codes: Ints, n_folds: int, groups: Ints, seed: int) -> Ints:
    """Each row's fold. Groups are dealt out whole, class by class from the rarest."""
    groups = pd.factorize(groups)[0]
    n_groups = groups.max() + 1
    if n_groups < 2:
        raise InputError("All rows are in one group, so none can be held out for validation.")
    rarity = np.argsort(np.argsort(np.bincount(codes), kind="stable"))[codes]
    rarest = np.full(n_groups, rarity.max())
    np.minimum.at(rarest, groups, rarity)
    size_class = np.log2(np.bincount(groups, rarity == rarest[groups])).astype(int)
    order = np.lexsort((np.random.default_rng(seed).random(n_groups), -size_class, rarest))
    folds = np.empty(n_groups, dtype=np.intp)
    folds[order] = np.arange(n_groups) % n_folds
    return folds[groups]


def splits_of(folds: Ints) -> Iterator[Split]:
    for fold in np.unique(folds):
        yield np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)


def out_of_time_splits(
    times: Ints, starts: Ints | Floats, arrivals: Ints | None = None, units: Ints | None = None
) -> list[Split]:
    """The period from each start to the next, held out from the rows that came before it.

    A row is learnt from only for periods that start after its label's time in `arrivals`, and that
    hold no row of its unit.
    """
    splits, known = [], times if arrivals is None else arrivals
    for start, stop in pairwise([*np.unique(starts), np.inf]):
        train, held = known < start, (times >= start) & (times < stop)
        if units is not None:
            train &= ~np.isin(units, units[held])
        if train.any() and held.any():
            splits.append((np.flatnonzero(train), np.flatnonzero(held)))
    return splits


def plan_splits(
    codes: Ints,
    units: Ints,
    times: Ints | None,
    folds: int,
    repeats: int,
    seed: int,
    arrivals: Ints | None = None,
) -> list[Split]:
    """Repeated stratified folds or, with times, out-of-time splits."""
    if times is None:
        return [
            split
            for repeat in range(repeats)
            for split in splits_of(stratified_folds(codes, folds, units, seed + repeat))
        ]
    # The first period is the longest: a model of a few early rows says little of the final one.
    starts = np.sort(times)[(np.linspace(0.3, 1, folds + 2)[:-1] * len(times)).astype(int)]
    splits = out_of_time_splits(times, starts, arrivals, units)
    if len(splits) < 2:
        raise InputError(
            "Out-of-time validation needs at least three periods: to train on, to calibrate on "
            "and to test on. These rows have too few distinct times, or every group spans them all."
        )
    return splits


def make_splits(cv: Any, X: Any, codes: Ints, groups: Any, seed: int) -> list[Split]:
    """(training rows, held-out rows) for `cv`: a number of folds, a splitter, or such pairs."""
    cv = _DEFAULT_FOLDS if cv is None else cv
    if isinstance(cv, str) or not (isinstance(cv, Integral | Iterable) or hasattr(cv, "split")):
        raise InputError(
            f"cv must be a number of folds, a splitter or pairs of positions, not {cv!r}. To use "
            "a model that is already fitted, pass it in scikit-learn's FrozenEstimator."
        )
    if hasattr(cv, "split"):
        cv = cv.split(X, codes, groups)
    if not isinstance(cv, Integral):
        splits = [(np.asarray(train), np.asarray(held)) for train, held in cv]
        if len({code for _, held in splits for code in np.unique(codes[held])}) < 2:
            raise InputError("cv must hold out rows of two classes or more. Use stratified folds.")
        return splits
    if int(cv) < 2:
        raise InputError(f"cv must be at least 2 folds, not {cv}.")
    units = copy_groups(X)
    if groups is not None:
        units = join_by_copies(group_codes(groups, len(codes)), units)
    return plan_splits(codes, units, None, int(cv), 1, seed)
