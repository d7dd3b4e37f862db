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

from steelyard.numerics.arrays import Floats, Ints, plain_doubles
from steelyard.numerics.compiled import compiled
from steelyard.numerics.distances import nearest_centre
from steelyard.numerics.neighbours import nearest
from steelyard.numerics.panels import pack_panels
from steelyard.numerics.points import Points
from steelyard.numerics.simd import WIDE, lane_sum, load_wide, repeat_wide, store, where_below

_ROWS_A_CLUSTER, _SEEDING_ROWS_A_CLUSTER, _FEWEST_SEEDING_ROWS = 256, 8, 2048
_FEW_CLUSTERS = 32
_CANDIDATES, _STEPS_A_SEARCH, _MOST_STEPS = 6, 8, 80
_SETTLED = 0.005  # The share of the rows that may still change their cluster.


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


def kmeans(X: Any, count: int, rng: np.random.Generator, final_steps: int = 1) -> Clustering:
    """Centres are learnt from at most 256 rows a cluster, and then take `final_steps` on all rows.

    A cluster can be empty if rows repeat.
    """
    if sparse.issparse(X):
        fitted = sklearn.cluster.KMeans(count, random_state=int(rng.integers(2**31))).fit(X)
        return Clustering(fitted.cluster_centers_, fitted.labels_)
    rows = _some(X, _ROWS_A_CLUSTER * count, rng)
    few = _some(rows, max(_SEEDING_ROWS_A_CLUSTER * count, _FEWEST_SEEDING_ROWS), rng)
    centred = few - few.mean(axis=0)
    scaled = centred / (np.abs(centred).max() or 1.0)
    panels = pack_panels(scaled.astype(np.float32), np.arange(len(few)), 0.0)
    centres = few[_seeds(panels, len(few), rng.random((count, 2 + int(math.log(count)))))]
    found = lloyd(rows, centres, _MOST_STEPS)
    return found if rows is X else lloyd(X, found.cluster_centers_, final_steps)


def lloyd(X: np.ndarray, centres: np.ndarray, most_steps: int) -> Clustering:
    """Lloyd's steps from these centres. Each ends as the mean of the rows that have its label."""
    rows, centres = plain_doubles(X), np.array(centres, np.float64, order="C")
    count, labels = len(centres), np.full(len(rows), -1)
    candidates = np.arange(count)[None]
    for left in range(most_steps, 0, -_STEPS_A_SEARCH):
        if count > _FEW_CLUSTERS:
            points = Points.from_features(np.vstack([centres, rows]))
            queries = np.arange(count, len(points))
            candidates = nearest(points, queries, np.arange(count), _CANDIDATES)[0]
        if _settle(rows, centres, candidates, labels, min(left, _STEPS_A_SEARCH)) == 1:
            break
    return Clustering(centres, labels)


def _some(X: np.ndarray, most: int, rng: np.random.Generator) -> np.ndarray:
    return X if len(X) <= most else X[np.sort(rng.choice(len(X), most, replace=False))]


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
                    offsets = own - repeat_wide(probes[trial, column])
                    squares += offsets * offsets
                squares = where_below(squares, before, squares, before)
                store(trials, trial * size + panel * WIDE, squares)
                totals[trial] += lane_sum(squares)
        best = totals.argmin()
        chosen[step], least = rows[best], trials[best].copy()
    return chosen


@compiled(fastmath=True)
def _settle(rows: Floats, centres: Floats, candidates: Ints, labels: Ints, most_steps: int) -> int:
    """Take steps in place, and count them. One row of `candidates` stands for every row."""
    for step in range(most_steps):
        sums, sizes, moved = np.zeros(centres.shape), np.zeros(len(centres)), 0
        for at in range(len(rows)):
            best, least = 0, 1.7e308
            for centre in candidates[min(at, len(candidates) - 1)]:
                square = 0.0
                for column in range(rows.shape[1]):
                    square += (rows[at, column] - centres[np.uint64(centre), column]) ** 2
                if square < least:
                    best, least = centre, square
            moved += best != labels[at]
            labels[at] = best
            sizes[best] += 1
            for column in range(rows.shape[1]):
                sums[np.uint64(best), column] += rows[at, column]
        for centre in range(len(centres)):
            for column in range(rows.shape[1] if sizes[centre] else 0):
                centres[centre, column] = sums[centre, column] / sizes[centre]
        if moved <= _SETTLED * len(rows):
            return step + 1
    return most_steps
