"""k-means that stays quick with thousands of clusters.

With many, a full search gives each row its few nearest centres, and Lloyd's steps then look at
those alone. That is repeated until a search moves almost no row.
"""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from scipy import sparse

from steelyard.numerics.compiled import compiled
from steelyard.numerics.distances import cluster_means, lloyd, nearest_centre
from steelyard.numerics.neighbours import nearest
from steelyard.numerics.panels import pack_panels
from steelyard.numerics.points import Points
from steelyard.numerics.simd import WIDE, lane_sum, load_wide, repeat_wide, store, where_below
from steelyard.numerics.threads import run_blocks

_ROWS_A_CLUSTER, _SEEDING_ROWS_A_CLUSTER, _FEWEST_SEEDING_ROWS = 256, 8, 2048
_FEW_CLUSTERS = 32
_CANDIDATES, _MOST_SEARCHES, _STEPS_A_SEARCH, _SETTLED = 6, 10, 8, 0.01


@dataclass(frozen=True, eq=False)
class Clustering:
    """A result, under scikit-learn's names."""

    cluster_centers_: np.ndarray
    labels_: np.ndarray

    @property
    def n_clusters(self) -> int:
        return len(self.cluster_centers_)

    def predict(self, X: Any) -> np.ndarray:
        return nearest_centre(np.asarray(X, dtype=np.float64), self.cluster_centers_)


def kmeans(X: Any, count: int, rng: np.random.Generator) -> Clustering:
    """Centres are learnt from at most 256 rows a cluster. A cluster can be empty if rows repeat."""
    if sparse.issparse(X):
        fitted = sklearn.cluster.KMeans(count, random_state=int(rng.integers(2**31))).fit(X)
        return Clustering(fitted.cluster_centers_, fitted.labels_)
    rows = _some(X, _ROWS_A_CLUSTER * count, rng)
    few = _some(rows, max(_SEEDING_ROWS_A_CLUSTER * count, _FEWEST_SEEDING_ROWS), rng)
    centred = few - few.mean(axis=0)
    scaled = centred / (np.abs(centred).max() or 1.0)
    panels = pack_panels(scaled.astype(np.float32), np.arange(len(few)), 0.0)
    centres = few[_seeds(panels, len(few), rng.random((count, 2 + int(math.log(count)))))]
    if count <= _FEW_CLUSTERS:
        centres, labels = lloyd(rows, centres, _MOST_SEARCHES * _STEPS_A_SEARCH, _SETTLED / 2)
        return Clustering(centres, labels if rows is X else nearest_centre(X, centres))
    labels = np.full(len(rows), -1)
    for _ in range(_MOST_SEARCHES):
        candidates = _nearest_centres(rows, centres, min(_CANDIDATES, count))
        moved, labels = np.mean(labels != candidates[:, 0]), candidates[:, 0].copy()
        centres = cluster_means(rows, labels, centres)
        if moved <= _SETTLED:
            break
        _settle(rows, centres, candidates, labels)
    return Clustering(centres, labels if rows is X else nearest_centre(X, centres))


def _some(X: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return X if len(X) <= most else X[np.sort(rng.choice(len(X), most, replace=False))]


def _nearest_centres(rows: np.ndarray, centres: np.ndarray, k: int) -> np.ndarray:
    points, count = Points.from_features(np.vstack([centres, rows])), len(centres)
    return nearest(points, np.arange(count, len(points)), np.arange(count), k)[0]


def _settle(rows: np.ndarray, centres: np.ndarray, candidates: np.ndarray, labels: Any) -> None:
    def assign(start: int, stop: int) -> int:
        return _assign(rows[start:stop], centres, candidates[start:stop], labels[start:stop])

    for _ in range(_STEPS_A_SEARCH):
        if not sum(run_blocks(assign, len(rows), 8192)):
            break
        centres[:] = cluster_means(rows, labels, centres)


@compiled
def _seeds(panels: np.ndarray, n_rows: int, draws: np.ndarray) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii, 2007): the best of a few draws at each step."""
    width, size, n_trials = panels.shape[1], len(panels) * WIDE, draws.shape[1]
    chosen, rows = np.empty(len(draws), np.int64), np.empty(n_trials, np.int64)
    least = np.zeros(size, np.float32)
    least[:n_rows] = 4 * width
    trials, totals = np.empty((n_trials, size), np.float32), np.empty(n_trials)
    probes = np.empty((n_trials, width), np.float32)
    for step in range(len(draws)):
        ends = np.cumsum(least.astype(np.float64))
        for trial, draw in enumerate(draws[step]):
            row = min(np.searchsorted(ends, draw * ends[-1], side="right"), n_rows - 1)
            rows[trial], totals[trial] = row, 0.0
            for column in range(width):
                probes[trial, column] = panels[row // WIDE, column, row % WIDE]
        for panel in range(len(panels)):
            before = load_wide(least, panel * WIDE)
            for trial in range(n_trials):
                squares = repeat_wide(0)
                for column in range(width):
                    own = load_wide(panels, (panel * width + column) * WIDE)
                    gaps = own - repeat_wide(probes[trial, column])
                    squares += gaps * gaps
                squares = where_below(squares, before, squares, before)
                store(trials, trial * size + panel * WIDE, squares)
                totals[trial] += lane_sum(squares)
        best = totals.argmin()
        chosen[step], least = rows[best], trials[best].copy()
    return chosen


@compiled(fastmath=True)
def _assign(rows: np.ndarray, centres: np.ndarray, candidates: np.ndarray, labels: Any) -> int:
    moved = 0
    for at in range(len(rows)):
        best, least = labels[at], 1e308
        for centre in candidates[at]:
            square = 0.0
            for column in range(rows.shape[1]):
                square += (rows[at, column] - centres[centre, column]) ** 2
            if square < least:
                best, least = centre, square
        moved += best != labels[at]
        labels[at] = best
    return moved
