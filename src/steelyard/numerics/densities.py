"""Gaussian mixtures and Parzen windows: fitting them, and their log densities."""

from dataclasses import dataclass
from functools import cached_property
from math import log, pi
from typing import Self

import numpy as np
from scipy.linalg.lapack import dtrtri

from steelyard._support.state import require, require_array
from steelyard.numerics.distances import squared_norms
from steelyard.numerics.kernel_loops import exp2_in_place
from steelyard.numerics.threads import run_blocks

_BLOCK_ENTRIES = 2**18
_MOST_EM_STEPS, _EM_TOLERANCE = 300, 1e-3
_WIDTH_STEPS = range(-8, 3)  # factors of sqrt(2) from Scott's rule


def moments(X: np.ndarray, responsibilities: np.ndarray | None = None) -> np.ndarray:
    """For each component, the sum over rows of its responsibility times [1, x] [1, x]'.

    The moments of disjoint rows add up, so those of a training fold come by subtraction.
    """
    roots = np.sqrt(np.ones((1, len(X))) if responsibilities is None else responsibilities)[:, None]

    def block(start: int, stop: int) -> np.ndarray:
        columns = np.ones((X.shape[1] + 1, stop - start))
        columns[1:] = X[start:stop].T
        scaled = columns * roots[:, :, start:stop]
        return scaled @ scaled.transpose(0, 2, 1)

    size = max(2 * X.shape[1], _BLOCK_ENTRIES // 4 // (X.shape[1] * len(roots)))
    return np.sum(run_blocks(block, len(X), max(size, len(X) // 64)), axis=0)


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussians in which (x - means[k]) @ whitenings[k] is standard normal."""

    shares: np.ndarray
    means: np.ndarray
    whitenings: np.ndarray

    @classmethod
    def from_moments(cls, sums: np.ndarray, ridge: float) -> Self:
        """The M step, for rows that are roughly centred. A component without rows is dropped."""
        sums = sums[sums[:, 0, 0] > 1e-6]
        counts = sums[:, 0, 0]
        scaled = sums / counts[:, None, None]
        means = scaled[:, 0, 1:]
        covariances = scaled[:, 1:, 1:] - means[:, :, None] * means[:, None]
        try:
            roots = np.linalg.cholesky(covariances + ridge * np.eye(means.shape[1]))
            whitenings = np.array([dtrtri(root.T)[0] for root in roots], order="C")
        except np.linalg.LinAlgError:  # Rounding outweighs the ridge.
            values, vectors = np.linalg.eigh(covariances)
            whitenings = vectors / np.sqrt(values.clip(min=0) + ridge)[:, None]
        return cls(counts / counts.sum(), means.copy(), whitenings)

    @property
    def n_features(self) -> int:
        return int(self.means.shape[1])

    @cached_property
    def _log_peaks(self) -> np.ndarray:
        volumes = np.linalg.slogdet(self.whitenings)[1] - self.n_features * log(2 * pi) / 2
        return (np.log(self.shares) + volumes)[:, None]

    def _log_joint(self, X: np.ndarray) -> np.ndarray:
        """(components, rows): the log of each one's share times its density."""

        def block(start: int, stop: int) -> np.ndarray:
            whitened = (X[start:stop] - self.means[:, None]) @ self.whitenings
            return np.einsum("kij,kij->ki", whitened, whitened)

        size = max(2 * self.n_features, _BLOCK_ENTRIES // 4 // self.means.size)
        return self._log_peaks - np.hstack(run_blocks(block, len(X), size)) / 2

    def expect(self, X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The E step: each row's log density, and the (components, rows) responsibilities."""
        joint = self._log_joint(X)
        top = joint.max(axis=0, initial=-1e308)
        shares = np.exp(np.maximum(joint - top, -200.0))  # Subnormal numbers would slow products.
        totals = shares.sum(axis=0)
        return top + np.log(totals), shares / totals

    def log_density(self, X: np.ndarray) -> np.ndarray:
        return self._log_joint(X)[0] if len(self.shares) == 1 else self.expect(X)[0]

    def bic(self, X: np.ndarray) -> float:
        each = (self.n_features + 1) * (self.n_features + 2) / 2
        return float((each * len(self.shares) - 1) * log(len(X)) - 2 * self.log_density(X).sum())

    def _check_state(self) -> None:
        require_array(self.shares, "a mixture's shares")
        require(len(self.shares) and (self.shares > 0).all(), "a mixture's shares are positive")
        require_array(self.means, "a mixture's means", shape=(len(self.shares), None))
        shape = (*self.means.shape, self.n_features)
        require_array(self.whitenings, "a mixture's whitenings", shape=shape)


def expectation_maximisation(X: np.ndarray, responsibilities: np.ndarray, ridge: float) -> Mixture:
    """From (components, rows) responsibilities, until the mean log density settles."""
    last = -np.inf
    for _ in range(_MOST_EM_STEPS):
        mixture = Mixture.from_moments(moments(X, responsibilities), ridge)
        log_densities, responsibilities = mixture.expect(X)
        if abs(log_densities.mean() - last) < _EM_TOLERANCE:
            break
        last = log_densities.mean()
    return Mixture.from_moments(moments(X, responsibilities), ridge)


@dataclass(frozen=True, eq=False)
class Parzen:
    """A Gaussian of deviation `width` on each of `rows`, which are centred."""

    rows: np.ndarray
    width: float

    @classmethod
    def likeliest(cls, rows: np.ndarray, groups: np.ndarray, probes: np.ndarray) -> Self:
        """The width under which the probe rows, each left out, are likeliest."""
        scott = len(rows) ** (-1 / (rows.shape[1] + 4))

        def merit(step: int) -> float:
            scores = cls(rows, scott * 2 ** (step / 2)).left_out(groups, probes)
            # Without the trimming, one outlier would set the width for all.
            return float(np.sort(scores)[len(probes) // 20 :].mean())

        # The likelihood has one peak, which a climb from just under Scott's rule finds.
        merits = {step: merit(step) for step in (-1, 0)}
        while True:
            best = max(merits, key=merits.__getitem__)
            untried = [x for x in (best - 1, best + 1) if x in _WIDTH_STEPS and x not in merits]
            if not untried:
                return cls(rows, float(scott * 2 ** (best / 2)))
            merits[untried[0]] = merit(untried[0])

    @property
    def n_features(self) -> int:
        return int(self.rows.shape[1])

    def log_density(self, X: np.ndarray) -> np.ndarray:
        return self._log_sums(X) - log(len(self.rows))

    def left_out(self, groups: np.ndarray, probes: np.ndarray) -> np.ndarray:
        """The log density of some of the rows, each under the rows outside its group."""
        others = len(groups) - np.bincount(groups)[groups[probes]]
        return self._log_sums(self.rows[probes], (groups[probes], groups)) - np.log(others)

    def _log_sums(
        self, X: np.ndarray, groups: tuple[np.ndarray, np.ndarray] | None = None
    ) -> np.ndarray:
        scale = 1 / (self.width**2 * log(2))
        columns = np.vstack([self.rows.T, -squared_norms(self.rows) / 2]) * scale

        def block(start: int, stop: int) -> np.ndarray:
            powers = np.column_stack([X[start:stop], np.ones(stop - start)]) @ columns
            if groups is not None:
                powers[groups[0][start:stop, None] == groups[1]] = -np.inf
            largest = powers.max(axis=1)
            exp2_in_place(powers, 1.0, largest, np.zeros(len(self.rows)))
            return largest * log(2) + np.log(powers.sum(axis=1))

        sums = np.concatenate(run_blocks(block, len(X), 16 + _BLOCK_ENTRIES // len(self.rows)))
        volume = self.n_features * log(2 * pi * self.width**2) / 2
        return sums - squared_norms(X) / (2 * self.width**2) - volume

    def _check_state(self) -> None:
        require_array(self.rows, "a Parzen window's rows", shape=(None, None))
        require(len(self.rows), "a Parzen window has rows")
        require(isinstance(self.width, float) and self.width > 0, "the bandwidth is positive")
