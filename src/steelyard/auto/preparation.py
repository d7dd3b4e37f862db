"""From the user's rows to the search's problem: copies merged, and splits that do not leak."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import refuse_name
from steelyard.auto.rows import Rows, thinned_weights
from steelyard.decisions.capacity import as_row_counts
from steelyard.decisions.pricing import miss_costs
from steelyard.errors import InputError, warn
from steelyard.estimator.base import Training
from steelyard.estimator.folds import (
    Split,
    copy_groups,
    group_codes,
    join_by_copies,
    splits_of,
    stratified_folds,
)
from steelyard.features.clock import read_clock
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Floats, Ints

_LARGEST_VALUE = 1e30  # Stands in for infinity, and leaves room to square it.
_MANY_SHARED = 0.25


@dataclass(frozen=True, eq=False)
class Prepared:
    """The distinct rows, and the way back to the user's.

    Attributes
    ----------
    given : the user's rows that take part.
    distinct : for each of those, its position in `rows`.
    weights : their weights in the real population.
    times : the rank in time of each of `rows`, if the rows have times.
    n_copies : how many of the user's rows repeat an earlier one.
    kind : how rows are held out: `stratified`, `grouped` or `forward`.
    """

    rows: Rows
    given: Ints
    distinct: Ints
    weights: Floats
    times: Ints | None
    n_copies: int
    kind: str


def bounded(matrix: Floats) -> Floats:
    matrix = np.asarray(matrix, dtype=np.float64)
    too_large = np.abs(matrix) > _LARGEST_VALUE
    return np.clip(matrix, -_LARGEST_VALUE, _LARGEST_VALUE) if too_large.any() else matrix


def prepare(
    training: Training, schema: TableSchema, groups: Any, times: Any, most: int, seed: int
) -> Prepared:
    """Merge copies, and keep at most `most` distinct rows of each class."""
    n_rows = len(training.codes)
    given = np.flatnonzero(training.weights)
    matrix = bounded(schema.encode(training.features))
    matrix = matrix if len(given) == n_rows else matrix[given]
    codes, weights = training.codes[given], as_row_counts(training.weights[given])

    units = patterns = copy_groups(matrix)
    if groups is not None:
        units = join_by_copies(group_codes(groups, n_rows)[given], patterns)
        _warn_of_shared_rows(units, patterns)
    ranks = None if times is None else time_ranks(times, n_rows)[given]
    distinct = patterns
    for key in (codes, units) if ranks is None else (codes, units, ranks):
        distinct = pd.factorize(distinct * (key.max() + 1) + key)[0]
    first = np.unique(distinct, return_index=True)[1]

    totals = np.bincount(distinct, weights).astype(np.float64)
    stakes = np.bincount(distinct, weights * miss_costs(training.cells, training.codes)[given])
    sampled = thinned_weights(codes[first], totals, most, seed)
    kept = np.flatnonzero(sampled)
    chosen = first[kept]
    rows = Rows(
        matrix[chosen],
        schema.level_counts,
        codes[chosen],
        len(training.classes),
        _tempered(sampled[kept], patterns[chosen]),
        pd.factorize(units[chosen])[0],
        (stakes / totals)[kept],
    )
    taking_part = sampled[distinct] > 0
    return Prepared(
        rows,
        given[taking_part],
        np.searchsorted(kept, distinct[taking_part]),
        (weights * (sampled / totals)[distinct])[taking_part],
        None if ranks is None else ranks[chosen],
        len(given) - len(first),
        "forward" if times is not None else "stratified" if groups is None else "grouped",
    )


def _warn_of_shared_rows(units: Ints, patterns: Ints) -> None:
    repeats = len(pd.unique(patterns * (units.max() + 1) + units)) - (patterns.max() + 1)
    if repeats >= _MANY_SHARED * len(units):
        warn(
            f"{repeats:,} of the {len(units):,} rows repeat a row of another group, so the figure "
            "holds only if new groups repeat training rows as often. If these are mere copies, "
            "remove them, or fit without groups."
        )


def _tempered(weights: Floats, patterns: Ints) -> Floats:
    """Weights to learn by, with a mean of 1 and a cap on what equal features weigh together.

    A row with 100,000 copies is one observation, and must not settle a blend alone. Its labels
    keep their proportions, so its probabilities do too.
    """
    totals = np.bincount(patterns, weights)[patterns]
    cap = max(20 * weights.mean(), 0.001 * weights.sum())
    weights = weights * np.minimum(1.0, cap / totals)
    return np.asarray(weights / weights.mean())


def time_ranks(times: Any, n_rows: int) -> Ints:
    refuse_name("times", times)
    if len(times) != n_rows:
        raise InputError(f"times has {len(times):,} values for {n_rows:,} rows.")
    name = str(getattr(times, "name", None) or "times")
    moments = read_clock(times, name).instants
    for row in np.flatnonzero(np.isnan(moments))[:1]:
        raise InputError(f"{name!r} is empty in row {row + 1:,}; each row needs its time.")
    return np.unique(moments, return_inverse=True)[1]


def plan_splits(
    codes: Ints, units: Ints, times: Ints | None, folds: int, repeats: int, seed: int
) -> list[Split]:
    """Repeated stratified folds or, with times, each period after all that came before it."""
    if times is None:
        return [
            split
            for repeat in range(repeats)
            for split in splits_of(stratified_folds(codes, folds, units, seed + repeat))
        ]
    ordered = np.sort(times)
    # The first period is the longest: a model of a few early rows says little of the final one.
    starts = ordered[(np.linspace(0.3, 1, folds + 2)[:-1] * len(times)).astype(int)]
    starts = np.unique(starts[starts > ordered[0]])
    splits = []
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=False):
        held = (times >= start) & (times < stop)
        train = (times < start) & ~np.isin(units, units[held])
        if train.any():
            splits.append((np.flatnonzero(train), np.flatnonzero(held)))
    if len(splits) < 2:
        raise InputError(
            "Validating forward in time needs at least three periods: to train on, to calibrate on "
            "and to test on. These rows have too few distinct times, or every group spans them all."
        )
    return splits
