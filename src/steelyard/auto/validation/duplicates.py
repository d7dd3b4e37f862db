"""Duplicate rows, and the rows for the search: encoded, merged and with large classes thinned."""

import numpy as np
import pandas as pd

from steelyard.auto.rows import Rows, bounded
from steelyard.auto.validation.label_tests import is_rare, settles_label
from steelyard.decisions.limits import as_row_counts
from steelyard.decisions.pricing import miss_costs
from steelyard.errors import warn
from steelyard.estimator.base import Training
from steelyard.estimator.folds import (
    copy_groups,
    free_columns,
    join_by_copies,
    whole_repeats,
)
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.thinning import thinned_weights

_MANY_SHARED = 0.25


def prepare(
    training: Training,
    schema: TableSchema,
    left_out: Floats,
    row_names: Floats,
    most: int,
    seed: int,
) -> tuple[Rows, Floats, int]:
    """At most `most` distinct rows of a class; each given row's real weight; and the copies.

    Rows that differ in a column that was `left_out` are no copies. Nor are those that differ only
    in their `row_names`, but as copies may have been numbered anew, they are held out together.
    """
    n_rows, groups, times = len(training.codes), training.groups, training.times
    given = np.flatnonzero(training.weights)
    matrix = bounded(schema.encode(training.features))
    matrix = matrix if len(given) == n_rows else matrix[given]
    codes, weights = training.codes[given], as_row_counts(training.weights[given])

    ranks = arrivals = None
    others = left_out[given]
    if times is not None:  # An equal row at another time is another event, as it will be in use.
        moments, ranks = np.unique(times[given], return_inverse=True)
        others = np.c_[others, ranks]
        if training.arrivals is not None:
            arrivals = np.maximum(ranks, np.searchsorted(moments, training.arrivals[given]) - 1)
    levels = np.r_[schema.level_counts, np.zeros(others.shape[1], np.intp)]
    units = distinct = patterns = find_copies(
        np.c_[matrix, others] if others.size else matrix, levels, codes
    )
    if groups is not None:
        units = join_by_copies(groups[given], patterns)
        _warn_of_shared_rows(units, patterns)
    names = (pd.factorize(column, use_na_sentinel=False)[0] for column in row_names[given].T)
    for key in [codes, units, *names] + ([] if ranks is None else [ranks]):
        distinct = pd.factorize(distinct * (key.max() + 1) + key)[0]
    first = np.unique(distinct, return_index=True)[1]

    totals = np.bincount(distinct, weights).astype(np.float64)
    stakes = np.bincount(distinct, weights * miss_costs(training.cells, training.codes)[given])
    sampled = thinned_weights(codes[first], totals, most, seed)
    kept = np.flatnonzero(sampled)
    chosen = first[kept]
    places, real = np.full(n_rows, -1), np.zeros(n_rows)
    real[given] = weights * (sampled / totals)[distinct]
    places[real > 0] = np.searchsorted(kept, distinct[real[given] > 0])
    rows = Rows(
        matrix[chosen],
        schema.level_counts,
        codes[chosen],
        len(training.classes),
        _tempered(sampled[kept], patterns[chosen]),
        pd.factorize(units[chosen])[0],
        (stakes / totals)[kept],
        None if ranks is None else ranks[chosen],
        places,
        arrivals=None if arrivals is None else arrivals[chosen],
    )
    return rows, real, len(given) - len(first)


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


def labels_differ(patterns: Ints, codes: Ints) -> bool:
    """Whether equal rows are common and often of different classes, which copies never are."""
    repeats = np.bincount(patterns)[patterns] > 1
    are_common = 2 * repeats.sum() >= len(codes) and (repeats & is_rare(codes)).any()
    return bool(are_common) and not settles_label(patterns, codes)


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
