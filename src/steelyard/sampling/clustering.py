"""Samplers that go by clusters: of all rows, to place new ones, or of a class, to shrink it."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
from scipy import sparse
from scipy.spatial.distance import pdist
from sklearn.metrics import pairwise_distances, pairwise_distances_argmin

from steelyard.errors import InputError, warn
from steelyard.estimator.parameters import check_count, check_number, check_option, parameters
from steelyard.estimator.wrapping import seeded
from steelyard.numerics.distances import squared_norms
from steelyard.numerics.kmeans import kmeans
from steelyard.sampling.base import Sample, Sampler, generator
from steelyard.sampling.neighbourhood import (
    Neighbourhood,
    neighbour_count,
    search_of,
    systematic_sample,
)
from steelyard.sampling.plan import CentroidPlan, Plan
from steelyard.sampling.smote import Interpolator
from steelyard.sampling.strategy import UNDER

_DEFAULT_CLUSTERS, _ROWS_TO_MEASURE_SPREAD = 8, 256


@parameters
class KMeansSMOTE(Interpolator):
    """SMOTE inside the clusters where a class prevails, and most of all where it lies thinly.

    Douzas, Bacao and Last (2018). A class that prevails in no cluster is sampled as by `SMOTE`,
    with a warning.

    Parameters
    ----------
    sampling_strategy, random_state : as in `SMOTE`
    k_neighbors : int or neighbour search, default=2
        As in `SMOTE`. A cluster needs more rows of the class than this.
    n_jobs : int or None, default=None
        A limit on the threads. None leaves it to the machine and threadpoolctl.
    kmeans_estimator : int, clusterer or None, default=None
        The number of k-means clusters, or an object with `fit_predict`. None is 8.
    cluster_balance_threshold : "auto" or float, default="auto"
        The least share that a class must have in a cluster. "auto" is 1 / the number of classes.
    density_exponent : "auto" or float, default="auto"
        A cluster's share of the new rows follows the mean distance between the class's rows in
        it, to this power, over their number. "auto" is the number of columns.

    Attributes
    ----------
    kmeans_estimator_ : the clusters, with `labels_`; not saved to a model file
    cluster_balance_threshold_ : float

    Examples
    --------
    >>> X, y = np.r_[0.0:10, 50:54][:, None], [0] * 10 + [1] * 4
    >>> np.bincount(KMeansSMOTE(kmeans_estimator=2).fit_resample(X, y)[1]).tolist()
    [10, 10]
    """

    _not_saved = (*Sampler._not_saved, "kmeans_estimator_", "_clusters")
    nn_k_ = search_of("k_neighbors")

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    k_neighbors: Any = 2
    n_jobs: int | None = None
    kmeans_estimator: Any = None
    cluster_balance_threshold: Any = "auto"
    density_exponent: Any = "auto"

    def _prepare(self, sample: Sample, rng: np.random.Generator) -> None:
        even = 1 / int(np.count_nonzero(sample.counts))
        self.cluster_balance_threshold_ = self._number("cluster_balance_threshold", even, 1)
        given, matrix = self.kmeans_estimator, sample.points.matrix()
        if hasattr(given, "fit_predict"):
            self.kmeans_estimator_ = seeded(given, int(rng.integers(2**31)))
            self._clusters = np.asarray(self.kmeans_estimator_.fit_predict(matrix))
            return
        count = _DEFAULT_CLUSTERS if given is None else given
        count = check_count("kmeans_estimator", count, otherwise="a clusterer or ")
        self.kmeans_estimator_ = kmeans(matrix, min(count, len(sample.codes)), rng)
        self._clusters = self.kmeans_estimator_.labels_

    def _number(self, name: str, default: float, most: float = np.inf) -> float:
        value = getattr(self, name)
        return default if value == "auto" else check_number(name, value, 0, most, "'auto' or ")

    def _new_rows(self, sample: Sample, code: int, count: int, rng: np.random.Generator) -> Plan:
        k, rows = neighbour_count("k_neighbors", self.k_neighbors), sample.rows_of(code)
        exponent = self._number("density_exponent", sample.table.shape[1])
        sizes = np.bincount(self._clusters + 1)[1:]  # Some clusterers mark noise as -1.
        groups = [rows[self._clusters[rows] == cluster] for cluster in range(len(sizes))]
        groups = [
            own
            for own, size in zip(groups, sizes, strict=True)
            if len(own) > k and len(own) / size >= self.cluster_balance_threshold_
        ]
        if not groups:
            warn(
                f"Class {str(sample.classes[code])!r} prevails in no cluster, so new rows come "
                "from all of it, as in SMOTE. Lower cluster_balance_threshold, or add clusters."
            )
            return Neighbourhood.search(sample, rows, self.k_neighbors).draw(count, rng)
        distances = np.array([_mean_distance(sample, own, rng) for own in groups])
        sparsity = (distances / distances.max() if distances.any() else distances + 1) ** exponent
        sparsity /= [len(own) for own in groups]
        shares = systematic_sample(sparsity * (count / sparsity.sum()), count, rng)
        return Plan.join(
            Neighbourhood.search(sample, own, self.k_neighbors).draw(share, rng)
            for own, share in zip(groups, np.bincount(shares).tolist(), strict=False)
            if share
        )


def _mean_distance(sample: Sample, rows: np.ndarray, rng: np.random.Generator) -> float:
    matrix = sample.points.matrix(rng.permutation(rows)[:_ROWS_TO_MEASURE_SPREAD])
    if not sparse.issparse(matrix):
        return float(pdist(matrix).mean())
    return float(pairwise_distances(matrix).sum() / (matrix.shape[0] * (matrix.shape[0] - 1)))


@parameters
class ClusterCentroids(Sampler):
    """Replace each common class by the centres of as many k-means clusters as rows are wanted.

    A centre has the mean of its cluster's numbers. Its categories, dates and weight are those of
    the cluster's row that is nearest to it, and it stands in that row's place.

    Parameters
    ----------
    sampling_strategy, random_state : as in `RandomUnderSampler`
    estimator : clusterer or None, default=None
        One with `n_clusters` and `cluster_centers_`, in place of the built-in k-means.
    voting : {"auto", "soft", "hard"}, default="auto"
        "soft" gives the centres, and "hard" the real row nearest to each. "auto" is "hard" for a
        sparse matrix, whose means would be dense.

    Attributes
    ----------
    estimator_ : the last class's clusters, with `cluster_centers_`; not saved to a model file
    voting_ : str

    Examples
    --------
    >>> X, y = [[0.0], [1.0], [8.0], [9.0], [20.0], [21.0]], [0, 0, 0, 0, 1, 1]
    >>> ClusterCentroids(random_state=0).fit_resample(X, y)
    ([[0.5], [8.5], [20.0], [21.0]], [0, 0, 1, 1])
    """

    _sampling_type = UNDER
    _not_saved = (*Sampler._not_saved, "estimator_")

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    estimator: Any = None
    voting: str = "auto"

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        check_option("voting", self.voting, ("auto", "soft", "hard"))
        default = "hard" if sparse.issparse(sample.table) else "soft"
        self.voting_ = default if self.voting == "auto" else self.voting
        self.estimator_: Any = None
        rng, n_rows = generator(self.random_state), len(sample.codes)
        # Each row's leader is the row of its cluster that is nearest to the centre.
        leader, partner, chosen = np.arange(n_rows), np.arange(n_rows), {}
        for code, count in wanted.items():
            rows = sample.rows_of(code)
            chosen[code] = rows[:count]
            if 0 < count < len(rows):
                matrix = sample.points.matrix(rows)
                labels, first, second = _central_rows(matrix, *self._cluster(matrix, count, rng))
                leader[rows], partner[rows[first]] = rows[first][labels], rows[second]
                spare = np.setdiff1d(rows, rows[first])  # For clusters that came out empty.
                spare = rng.choice(spare, count - len(first), replace=False)
                leader[spare], chosen[code] = spare, np.concatenate([rows[first], spare])
        plan = sample.keeping(chosen)
        if self.voting_ == "hard":
            return plan
        places = np.full(n_rows, -1)
        places[plan.source] = np.arange(len(plan))
        parts = np.flatnonzero(partner[leader] != leader)
        cells = np.ones(len(parts)), (places[leader[parts]], parts)
        members = sparse.csr_array(cells, shape=(len(plan), n_rows))
        return CentroidPlan(plan.source, partner[plan.source], plan.fraction, members)

    def _cluster(self, matrix: Any, count: int, rng: np.random.Generator) -> tuple[Any, Any]:
        """The centres, and each row's cluster."""
        if self.estimator is None:
            self.estimator_ = kmeans(matrix, count, rng)
            return self.estimator_.cluster_centers_, self.estimator_.labels_
        if "n_clusters" in getattr(self.estimator, "get_params", dict)():
            unfitted = seeded(self.estimator, int(rng.integers(2**31)))
            self.estimator_ = unfitted.set_params(n_clusters=count).fit(matrix)
        if not hasattr(self.estimator_, "cluster_centers_"):
            raise InputError(
                "estimator must be a clusterer with n_clusters and cluster_centers_, such as "
                f"KMeans(), not {self.estimator!r}."
            )
        centres = self.estimator_.cluster_centers_
        return centres, pairwise_distances_argmin(matrix, centres)


def _central_rows(matrix: Any, centres: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, ...]:
    """The labels without empty clusters, and each cluster's most central row and the next."""
    if sparse.issparse(matrix):
        cells = matrix.tocoo()
        products = cells.data * centres[labels[cells.row], cells.col]
        squares = squared_norms(matrix) - 2 * np.bincount(cells.row, products, len(labels))
    else:
        squares = squared_norms(matrix - centres[labels])
    _, labels, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    order, starts = np.lexsort((squares, labels)), np.cumsum(sizes) - sizes
    return labels, order[starts], order[starts + (sizes > 1)]
