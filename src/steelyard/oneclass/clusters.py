"""One class described cluster by cluster."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.estimator.crossfit import cross_predict
from steelyard.estimator.parameters import check_count, check_option, parameters, seeds
from steelyard.numerics.distances import nearest_centre, squared_distances, squared_norms
from steelyard.numerics.kmeans import kmeans, lloyd
from steelyard.numerics.threads import serial_blas
from steelyard.oneclass.description import (
    Description,
    at_most_distinct,
    holdout_groups,
    holdout_splits,
    without_outliers,
)
from steelyard.oneclass.support import SVDD

_MOST_CLUSTERS = 20
_ROWS_PER_CLUSTER = 15
_MOST_ROWS_TO_CHOOSE = 4000
_PATIENCE = 4
_FINAL_STEPS = 4


@dataclass(frozen=True, eq=False)
class Clusters:
    """Centres, with a ball for each or for none."""

    centres: np.ndarray
    balls: list[SVDD]

    def scores(self, X: np.ndarray) -> np.ndarray:
        if not self.balls:
            offsets = self.centres[nearest_centre(X, self.centres)]
            offsets -= X
            return -np.sqrt(squared_norms(offsets))
        # Far from its rows an RBF ball scores 2 * intercept - 1. Scaled by that, all balls agree.
        scaled = [ball.score_samples(X) / (1 - 2 * ball.intercept_[0]) for ball in self.balls]
        return np.max(scaled, axis=0)

    def _check_state(self) -> None:
        require_array(self.centres, "the cluster centres", shape=(None, None))
        require(len(self.centres), "there are clusters")


@parameters
class ClusterDescription(Description):
    """Splits the class by k-means and accepts the rows that belong to some cluster.

    Distances are taken as the columns stand, so scale them first.

    Parameters
    ----------
    nu : float in (0, 1], default=0.05
        The share of new rows to reject. The threshold comes from held-out scores.
    method : {"kmeans", "svdd"}, default="kmeans"
        Score by minus the distance to the nearest centre, or by the best of one RBF SVDD a
        cluster, which also follows each cluster's own size and shape.
    n_clusters : "auto" or int, default="auto"
        "auto" chooses, up to 20, the number whose balls hold held-out rows in the least volume.
    random_state : int, optional

    Attributes
    ----------
    n_clusters_, cluster_centers_ : the clusters.
    offset_ : the score on the boundary.

    Examples
    --------
    >>> import numpy as np
    >>> normal = np.random.default_rng(0).normal(size=(200, 2))
    >>> ClusterDescription(random_state=0).fit(normal).predict([[0, 0], [9, 9]]).tolist()
    [1, -1]
    """

    nu: float = 0.05
    _: KW_ONLY
    method: str = "kmeans"
    n_clusters: int | str = "auto"
    random_state: Any = None

    def fit(self, X: Any, y: Any = None) -> Self:
        check_option("method", self.method, ("kmeans", "svdd"))
        X, outlier_share = without_outliers(self._start_fit(X))
        (seed,) = seeds(self.random_state, 1)
        rng = np.random.default_rng(seed)

        def score_fold(train: np.ndarray, held: np.ndarray) -> np.ndarray:
            # From scratch: a start from the final centres would flatter the held-out rows.
            rows = X[train]
            return self._describe(rows, _centres(rows, count, rng), seed).scores(X[held])

        with serial_blas:
            if self.n_clusters == "auto":
                start = _tightest_centres(X, rng, own_radii=self.method == "svdd")
                count, centres = len(start), lloyd(X, start, 10 * _FINAL_STEPS).cluster_centers_
            else:
                count = check_count("n_clusters", self.n_clusters, otherwise="'auto' or ")
                centres = _centres(X, count, rng)
            self.clusters_ = self._describe(X, centres, seed)
            self._set_offset(cross_predict(score_fold, holdout_splits(X, seed))[1], outlier_share)
        return self

    def _describe(self, X: np.ndarray, centres: np.ndarray, seed: int) -> Clusters:
        if self.method == "kmeans":
            return Clusters(centres, [])
        owners = nearest_centre(X, centres)
        squares = squared_distances(X, centres[owners])
        least = 1e-4 * squares.mean() or 1e-4 * X.var(axis=0).sum() or 1.0
        balls = []
        for cluster in np.unique(owners):
            gamma = 0.5 / max(squares[owners == cluster].mean(), least)
            balls.append(SVDD(self.nu, gamma=gamma, random_state=seed).fit(X[owners == cluster]))
        return Clusters(centres, balls)

    def _scores(self, X: np.ndarray) -> np.ndarray:
        return self.clusters_.scores(X)

    @property
    def cluster_centers_(self) -> np.ndarray:
        return self.clusters_.centres

    @property
    def n_clusters_(self) -> int:
        return len(self.clusters_.centres)

    def _check_state(self) -> None:
        super()._check_state()
        require(
            isinstance(self.clusters_, Clusters)
            and self.clusters_.centres.shape[1] == self.n_features_in_,
            "the clusters cover the columns",
        )


def _centres(X: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    return kmeans(X, at_most_distinct(count, X), rng, _FINAL_STEPS).cluster_centers_


def _tightest_centres(X: np.ndarray, rng: np.random.Generator, own_radii: bool) -> np.ndarray:
    """The fewest centres whose balls hold held-out rows in nearly the least total volume."""
    units = holdout_groups(X)
    is_held = (rng.permutation(units.max() + 1) % 2 == 0)[units]
    train, held = (
        X[rng.permutation(np.flatnonzero(side))[: _MOST_ROWS_TO_CHOOSE // 2]]
        for side in (~is_held, is_held)
    )
    log_volumes: list[float] = []
    tried = []
    for count in range(1, int(np.clip(len(X) // _ROWS_PER_CLUSTER, 1, _MOST_CLUSTERS)) + 1):
        centres = _centres(train, count, rng)
        tried.append(centres)
        owners = nearest_centre(held, centres)
        distances = np.sqrt(squared_distances(held, centres[owners]))
        radii = np.full(count, _radius(distances))
        if own_radii:
            for cluster in np.flatnonzero(np.bincount(owners) >= _ROWS_PER_CLUSTER // 2):
                radii[cluster] = _radius(distances[owners == cluster])
        log_volumes.append(np.logaddexp.reduce(X.shape[1] * np.log(radii)))
        if count >= _MOST_CLUSTERS // 2 and count - np.argmin(log_volumes) > _PATIENCE:
            break
    return tried[np.argmax(log_volumes <= np.min(log_volumes) + np.log(1.1))]


def _radius(distances: np.ndarray) -> float:
    """The mean of several outer quantiles is steadier than any one, and ignores stray rows."""
    return max(float(np.quantile(distances, np.linspace(0.8, 0.96, 9)).mean()), 1e-300)
