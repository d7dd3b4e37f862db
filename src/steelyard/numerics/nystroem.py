"""Nyström features: coordinates whose inner products approximate a kernel."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from steelyard.numerics.distances import dense, is_very_sparse
from steelyard.numerics.kernels import Kernel
from steelyard.numerics.kmeans import lloyd
from steelyard.numerics.threads import run_blocks

_BLOCK = 1024
_NEGLIGIBLE = 1e-11  # as a share of the largest eigenvalue


@dataclass(frozen=True, eq=False)
class Nystroem:
    """A row's features are K(row, landmarks) @ whitening. `centre` is the landmarks' mean."""

    kernel: Kernel
    landmarks: Any
    whitening: np.ndarray
    centre: np.ndarray

    @classmethod
    def draw(cls, kernel: Kernel, X: Any, importance: np.ndarray, count: int, seed: int) -> Self:
        """Draw rows in proportion to their importance, so that a rare, dear class has its share."""
        arrivals = np.random.default_rng(seed).exponential(size=len(importance)) / importance
        order = np.argsort(arrivals)
        landmarks = X[order[:count]]
        if kernel.form == "rbf" and not is_very_sparse(X) and len(order) > count:
            # A cluster's mean stands for it better than one of its rows does.
            landmarks = lloyd(dense(X[order[: 16 * count]]), dense(landmarks), 3).cluster_centers_
        points = kernel.points(landmarks)
        gram = points.block(points)
        values, vectors = np.linalg.eigh(gram)
        values[-1] = values[-1] if values[-1] > 0 else 1.0
        kept = values > _NEGLIGIBLE * values[-1]
        whitening = vectors[:, kept] / np.sqrt(values[kept])
        return cls(kernel, landmarks, whitening, gram.mean(axis=0) @ whitening)

    def centred_features(self, X: Any) -> np.ndarray:
        """In float32, because they are nearly all the memory that a large fit takes."""
        features = np.empty((X.shape[0], len(self.centre)), np.float32)
        landmarks = self.kernel.points(self.landmarks)

        def fill(start: int, stop: int) -> None:
            rows = landmarks.like(X[start:stop])
            features[start:stop] = rows.block(landmarks) @ self.whitening - self.centre

        run_blocks(fill, len(features), _BLOCK)
        return features
