"""A one-class model for mixed tables: Gaussian mixtures over log-scaled numbers and levels."""

from dataclasses import dataclass

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.models import TransformedModel
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.densities import Mixture, moments
from steelyard.numerics.kmeans import lloyd
from steelyard.numerics.privacy import FEWEST_ROWS, coarse_median

_MOST_ROWS = 20_000
_MOST_LEVELS = 12
_MIXTURES = 3
_COMPONENTS = 16
_RIDGE = 0.03


@dataclass(frozen=True, eq=False)
class RobustScaling:
    """How far each value is from the median. Unlike a `Scaling`, it has no ceiling.

    A column that never varied is kept, since any other value there is anomalous. A level
    becomes its rarity, and the commonest are also one-hot encoded.
    """

    centres: Floats
    units: Floats
    #: (feature, code) of each 0/1 column, and that level's rarity; code -1 marks NaN.
    indicators: Ints
    #: For each category feature, the rarity of each level and then that of an unseen one.
    rarities: dict[int, Floats]

    @classmethod
    def fit(cls, rows: Rows) -> "RobustScaling":
        centres, units = np.zeros((2, rows.matrix.shape[1]))
        indicators, rarities = [], {}
        for feature, column in enumerate(rows.matrix.T):
            known = column[~np.isnan(column)]
            if len(known) < len(column):
                indicators.append((feature, -1))
            if n_levels := rows.level_counts[feature]:
                counts = np.bincount(known.astype(np.intp), minlength=n_levels + 1)
                rarities[feature] = -np.log((counts + 0.5) / (len(column) + 1)) / 3
                common = np.argsort(-counts, kind="stable")[: min(_MOST_LEVELS, n_levels)]
                indicators += [(feature, code) for code in common]
            elif len(known):
                centres[feature] = coarse_median(known)
                away = np.abs(known - centres[feature])
                units[feature] = coarse_median(away[away > 0])
        units[units == 0] = 1.0
        return cls(centres, units, np.array(indicators, np.intp).reshape(-1, 2), rarities)

    def transform(self, matrix: Floats) -> Floats:
        numbers = np.nan_to_num(np.arcsinh((matrix - self.centres) / self.units))
        for feature, rarity in self.rarities.items():
            numbers[:, feature] = rarity[np.nan_to_num(matrix[:, feature], nan=-1).astype(np.intp)]
        values, codes = matrix[:, self.indicators[:, 0]], self.indicators[:, 1]
        return np.hstack([numbers, np.where(codes < 0, np.isnan(values), values == codes)])

    def _check_state(self) -> None:
        require_array(self.centres, "the medians")
        require_array(self.units, "the spreads", shape=self.centres.shape)
        require_array(self.indicators, "the indicators", kind="i", shape=(None, 2))
        for rarity in self.rarities.values():
            require_array(rarity, "the levels' rarities")


@dataclass(frozen=True, eq=False)
class AnomalyScore:
    """Minus the log density, averaged over mixtures that started differently."""

    mixtures: tuple[Mixture, ...]

    def scores(self, matrix: Floats) -> Floats:
        return -np.mean([mixture.log_density(matrix) for mixture in self.mixtures], axis=0)[:, None]

    def _check_state(self) -> None:
        require(self.mixtures, "an anomaly score has mixtures")


def fit_anomaly_score(rows: Rows, seed: int) -> TransformedModel:
    """Each distinct row counts once: a flood of copies does not make other rows anomalous."""
    rng = np.random.default_rng(seed)
    rows = rows.take(rng.permutation(len(rows))[:_MOST_ROWS])
    scaling = RobustScaling.fit(rows)
    points = scaling.transform(rows.matrix)
    count = int(np.clip(len(points) // (4 * points.shape[1]), 1, _COMPONENTS))
    mixtures = tuple(_fit_mixture(points, count, rng) for _ in range(_MIXTURES if count > 1 else 1))
    return TransformedModel(scaling, AnomalyScore(mixtures))


def _fit_mixture(points: Floats, count: int, rng: np.random.Generator) -> Mixture:
    """A Gaussian for each k-means cluster. Random starts put the clusters where rows are many."""
    labels = lloyd(points, points[rng.choice(len(points), count, replace=False)], 8).labels_
    sizes = np.bincount(labels)  # The centre of a tiny cluster would be a row.
    kept = np.flatnonzero(sizes >= min(FEWEST_ROWS, int(sizes.max())))
    return Mixture.from_moments(np.vstack([moments(points[labels == k]) for k in kept]), _RIDGE)
