"""Random plans on plain arrays. An ensemble can draw one per bag without searching again."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steelyard.errors import warn
from steelyard.numerics.neighbours import nearest
from steelyard.numerics.points import Points
from steelyard.sampling.plan import Plan
from steelyard.sampling.searching import with_search


@dataclass(frozen=True, eq=False)
class Neighbourhood:
    """The positions of a class's rows, shape (m,), and of the partners of each, shape (m, k)."""

    rows: np.ndarray
    partners: np.ndarray

    @classmethod
    def search(
        cls,
        features: Any,
        rows: np.ndarray,
        k: Any,
        level_counts: np.ndarray | None = None,
        label: object = None,
    ) -> Self:
        """Find each row's k nearest among `rows`. Too few rows get a warning, given a label.

        `k` is a count or a neighbour search, as SMOTE's `k_neighbors` is.
        """
        rows = np.asarray(rows, dtype=np.intp)
        points = Points.from_features(features[rows], level_counts)
        return cls.among(rows, *with_search(points, "k_neighbors", k), label)

    @classmethod
    def among(cls, rows: np.ndarray, points: Points, k: int, label: object = None) -> Self:
        """As `search`, where `points` are these rows and no others."""
        if label is not None and len(rows) <= k:
            warn_of_few_rows(label, len(rows), len(rows) - 1, k)
        if len(rows) == 1:
            return cls(rows, rows[:, None])
        own = np.arange(len(rows))
        return cls(rows, rows[nearest(points, own, own, min(k, len(rows) - 1))[0]])

    def draw(self, count: int, rng: np.random.Generator, chances: np.ndarray | None = None) -> Plan:
        """`count` new rows. Each source gets its share by `chances`, to within one row."""
        shares = np.ones(len(self.rows)) if chances is None else chances
        picks = spread(shares * (count / shares.sum()), count, rng)
        places = picks * self.partners.shape[1] + rng.integers(self.partners.shape[1], size=count)
        source, partner = self.rows.take(picks), self.partners.take(places)
        return Plan(source, partner, rng.random(count) * (source != partner))


def warn_of_few_rows(label: object, rows: int, used: int, asked: int) -> None:
    has = f"Class {str(label)!r} has only {rows} {'row' if rows == 1 else 'rows'}"
    if used:
        neighbours = "neighbour" if used == 1 else "neighbours"
        warn(f"{has}, so {used} {neighbours} will be used instead of {asked}.")
    else:
        warn(f"{has} and so no neighbours: its new rows are copies.")


def draw_in_proportion(weights: np.ndarray, rng: np.random.Generator) -> Plan:
    """Keep each row with the chance that is its weight over the largest weight."""
    chances = weights / weights.max()
    # Along rows sorted by chance, every range of weights keeps its due number to within one.
    order = rng.permutation(len(chances))
    order = order[np.argsort(chances[order], kind="stable")]
    marks = np.floor(np.cumsum(chances[order]) + rng.random())
    return Plan.of_rows(np.sort(order[np.diff(marks, prepend=0) > 0]))


def smoothing_noise(
    numbers: np.ndarray,
    labels: np.ndarray,
    is_copy: np.ndarray,
    shrinkages: dict[Any, float],
    rng: np.random.Generator,
) -> np.ndarray:
    """Noise for the copies of each class, at a multiple of Silverman's bandwidth."""
    noise, width = np.zeros(numbers.shape), numbers.shape[1]
    for label, shrinkage in shrinkages.items():
        real, copies = numbers[(labels == label) & ~is_copy], (labels == label) & is_copy
        deviations = np.ma.masked_invalid(real).std(axis=0).filled(0)
        bandwidths = deviations * (4 / ((width + 2) * len(real))) ** (1 / (width + 4))
        noise[copies] = shrinkage * bandwidths * rng.standard_normal((copies.sum(), width))
    return noise


def spread(shares: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """Systematic sampling: position i comes up `shares[i]` times, rounded up or down."""
    order = rng.permutation(np.flatnonzero(shares))
    ends = np.ceil(np.cumsum(shares[order]) - rng.random()).clip(0, count).astype(np.intp)
    ends[-1:] = count
    return np.repeat(order, np.diff(ends, prepend=0))
