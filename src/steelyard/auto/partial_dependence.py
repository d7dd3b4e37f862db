"""How the odds move with each main column: partial dependence, on the scale of log odds."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from steelyard._support.state import require_array
from steelyard.auto.rows import Rows
from steelyard.features.kinds import Identifier
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Floats
from steelyard.numerics.privacy import coarsened

_MOST_COLUMNS = 6
_MOST_LEVELS = 8
_ROWS = 64
_MOST_CELLS = 4_000_000
_QUANTILES = np.array([0.02, 0.05, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.95, 0.98, 0.995])


@dataclass(frozen=True, eq=False)
class PartialDependence:
    """For each value (or level's code) that rows are given, their mean change in the log odds."""

    values: Floats
    changes: Floats

    def _check_state(self) -> None:
        require_array(self.values, "an effect's values")
        require_array(self.changes, "an effect's changes", shape=self.values.shape)


def partial_dependence(
    proba: Callable[[Floats], Floats],
    schema: TableSchema,
    rows: Rows,
    importances: Floats,
    negative: int,
) -> dict[str, PartialDependence]:
    """On the odds against the negative class, for the main numbers and categories."""
    rng, matrix, weights = np.random.default_rng(0), rows.matrix, rows.weights
    drawn = rng.choice(len(matrix), 4000, p=weights / weights.sum())
    size = int(
        np.clip(_MOST_CELLS // (_MOST_COLUMNS * len(_QUANTILES) * matrix.shape[1]), 4, _ROWS)
    )
    sample, effects = np.asarray(matrix[drawn[:size]], np.float64), dict[str, PartialDependence]()

    def log_odds(some: Floats) -> Floats:
        own = proba(some)
        others = np.delete(own, negative, axis=1).sum(axis=1)
        return np.log(others + 1e-12) - np.log(own[:, negative] + 1e-12)

    before, sources = log_odds(sample).mean(), schema.sources
    for at in np.argsort(-importances, kind="stable")[: np.count_nonzero(importances)]:
        column, feature = schema.columns[at], int(np.searchsorted(sources, at))
        if isinstance(column, Identifier) or not (column.is_amount or column.levels):
            continue
        values = _values(matrix[drawn, feature], matrix[:, feature], bool(column.levels))
        if len(values) > 1:
            changed = np.repeat(sample[None], len(values), axis=0)
            changed[:, :, feature] = values[:, None]
            after = log_odds(changed.reshape(-1, sample.shape[1])).reshape(len(values), -1)
            effects[column.name] = PartialDependence(values, after.mean(axis=1) - before)
        if len(effects) == _MOST_COLUMNS:
            break
    return effects


def _values(seen: Floats, column: Floats, is_coded: bool) -> Floats:
    """From the values `seen` in a draw of the column's rows."""
    seen = seen[np.isfinite(seen)].astype(np.float64)
    distinct, counts = np.unique(seen, return_counts=True)
    if is_coded:
        return np.sort(distinct[np.argsort(-counts, kind="stable")[:_MOST_LEVELS]])
    if len(distinct) <= len(_QUANTILES):
        grid = distinct
    else:
        grid = np.quantile(seen, _QUANTILES, method="nearest")
    grid = coarsened(grid, np.sort(column[np.isfinite(column)]))
    digits = 3 + int(np.log10(1 + np.abs(grid).max() / np.ptp(grid))) if len(set(grid)) > 1 else 3
    return np.unique([float(f"{value:.{digits}g}") for value in grid])
