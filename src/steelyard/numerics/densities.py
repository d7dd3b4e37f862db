"""Log densities of Gaussian mixtures and Parzen windows."""

from dataclasses import dataclass
from math import log, pi
from typing import Self

import numpy as np
from scipy.special import logsumexp

from steelyard._support.state import require, require_array
from steelyard.numerics.kernel_loops import exp2_in_place
from steelyard.numerics.spread import squared_norms
from steelyard.numerics.threads import run_blocks

_BLOCK_ENTRIES = 2**18
_WIDTH_FACTORS = 2.0 ** (np.arange(-8, 3) / 2)  # around Scott's rule


@dataclass(frozen=True, eq=False)
class Mixture:
    """Gaussians in which (x - means[k]) @ whitenings[k] is standard normal."""

    shares: np.ndarray
    means: np.ndarray
    whitenings: np.ndarray

    @classmethod
    def of_one(cls, X: np.ndarray, ridge: float) -> Self:
        mean = X.mean(axis=0)
        values, vectors = np.linalg.eigh((X - mean).T @ (X - mean) / len(X))
        return cls(np.ones(1), mean[None], (vectors / np.sqrt(values.clip(min=0) + ridge))[None])

    @property
    def n_features(self) -> int:
        return int(self.means.shape[1])

    def log_density(self, X: np.ndarray) -> np.ndarray:
        parts = [
            log(share) + np.linalg.slogdet(whitening)[1] - squared_norms((X - mean) @ whitening) / 2
            for share, mean, whitening in zip(self.shares, self.means, self.whitenings, strict=True)
        ]
        return logsumexp(parts, axis=0) - self.n_features * log(2 * pi) / 2

    def bic(self, X: np.ndarray) -> float:
        each = (self.n_features + 1) * (self.n_features + 2) / 2
        return float((each * len(self.shares) - 1) * log(len(X)) - 2 * self.log_density(X).sum())

    def _check_state(self) -> None:
        require_array(self.shares, "a mixture's shares")
        require(len(self.shares) and (self.shares > 0).all(), "a mixture's shares are positive")
        require_array(self.means, "a mixture's means", shape=(len(self.shares), None))
        shape = (*self.means.shape, self.n_features)
        require_array(self.whitenings, "a mixture's whitenings", shape=shape)


@dataclass(frozen=True, eq=False)
class Parzen:
    """A Gaussian of deviation `width` on each of `rows`, which are centred."""

    rows: np.ndarray
    width: float

    @classmethod
    def likeliest(cls, rows: np.ndarray, groups: np.ndarray, probes: np.ndarray) -> Self:
        """The width under which the probe rows, each left out, are likeliest."""
        scott = len(rows) ** (-1 / (rows.shape[1] + 4))

        def merit(window: Self) -> float:
            # Without the trimming, one stray row would set the width for all.
            return float(np.sort(window.left_out(groups, probes))[len(probes) // 20 :].mean())

        return max((cls(rows, float(scott * factor)) for factor in _WIDTH_FACTORS), key=merit)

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
            powers -= largest[:, None]
            exp2_in_place(powers.reshape(-1))
            return largest * log(2) + np.log(powers.sum(axis=1))

        sums = np.concatenate(run_blocks(block, len(X), 16 + _BLOCK_ENTRIES // len(self.rows)))
        volume = self.n_features * log(2 * pi * self.width**2) / 2
        return sums - squared_norms(X) / (2 * self.width**2) - volume

    def _check_state(self) -> None:
        require_array(self.rows, "a Parzen window's rows", shape=(None, None))
        require(len(self.rows), "a Parzen window has rows")
        require(isinstance(self.width, float) and self.width > 0, "the bandwidth is positive")
