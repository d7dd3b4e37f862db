"""Duplicate rows, and the rows for the search: encoded, merged and with large classes thinned."""

import numpy as np
import pandas as pd

from steelyard.auto.rows import Rows, bounded
from steelyard.auto.validation.label_tests import labels_differ
from steelyard.auto.validation.table import TrainingTable
from steelyard.decisions.limits import as_row_counts
from steelyard.decisions.pricing import miss_costs
from steelyard.errors import warn
from steelyard.estimator.folds import (
    copy_groups,
    free_columns,
    join_by_copies,
    whole_repeats,
)
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.thinning import thinned_weights

_MANY_SHARED = 0.25


def merge_duplicates(
    table: TrainingTable, matrix: Floats, label_times: Floats | None, most: int, seed: int
) -> tuple[Rows, Floats, int]:
    """At most `most` distinct rows of a class; each given row's real weight; and the copies.

    `matrix` has the table's features, and then those of its history. `label_times` say when each
    row's label arrived, in the unit of the rows' times.
    """
    training, ranks, arrivals = table.training, None, None
    n_rows, groups, times = len(training.codes), training.groups, training.times
    given = np.flatnonzero(training.weights)
    matrix = bounded(matrix if len(given) == n_rows else matrix[given])
    codes, weights = training.codes[given], as_row_counts(training.weights[given])

    # Rows that differ in a column that was left out are no copies.
    others = table.left_out_values("entity", "hindsight", "time")[given]
    if times is not None:  # An equal row at another time is another event, as it will be in use.
        moments, ranks = np.unique(times[given], return_inverse=True)
        others = np.c_[others, ranks]
        if label_times is not None:
            arrivals = np.maximum(ranks, np.searchsorted(moments, label_times[given]) - 1)
    levels, width = table.schema.level_counts, matrix.shape[1]
    levels = np.pad(levels, (0, width + others.shape[1] - len(levels)))
    patterns = _find_copies(np.c_[matrix, others] if others.size else matrix, levels, codes)
    units = distinct = patterns
    if groups is not None:
        units = join_by_copies(groups[given], patterns)
        _warn_of_shared_rows(units, patterns)
    # Nor are those that differ only in an identifier. As copies may have been numbered anew, they
    # are still held out together.
    row_names = table.left_out_values("identifier", "row number")[given]
    names = (pd.factorize(column, use_na_sentinel=False)[0] for column in row_names.T)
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
        levels[:width],
        codes[chosen],
        len(training.classes),
        _capped_weights(sampled[kept], patterns[chosen]),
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


def _capped_weights(weights: Floats, patterns: Ints) -> Floats:
    """Weights to learn by, with a mean of 1 and a cap on what equal features weigh together.

    A row with 100,000 copies is one observation, and must not settle a blend alone. Its labels
    keep their proportions, so its probabilities do too.
    """
    totals = np.bincount(patterns, weights)[patterns]
    cap = max(20 * weights.mean(), 0.001 * weights.sum())
    weights = weights * np.minimum(1.0, cap / totals)
    return np.asarray(weights / weights.mean())


def _find_copies(matrix: Floats, level_counts: Ints, codes: Ints) -> Ints:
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
