"""Nyström features: coordinates whose inner products approximate a kernel."""

from typing import Any

import numpy as np

from steelyard.numerics.distances import dense, is_very_sparse
from steelyard.numerics.kernels import Kernel, KernelPoints
from steelyard.numerics.kmeans import lloyd
from steelyard.numerics.threads import run_blocks

_BLOCK = 1024
_NEGLIGIBLE = 1e-11  # as a share of the largest eigenvalue


def draw_landmarks(kernel: Kernel, X: Any, importance: np.ndarray, count: int, seed: int) -> Any:
    """Draw rows in proportion to their importance, so that a rare, dear class has its share."""
    order = np.argsort(np.random.default_rng(seed).exponential(size=len(importance)) / importance)
    landmarks = X[order[:count]]
    if kernel.form != "rbf" or is_very_sparse(X) or len(order) <= count:
        return landmarks
    # A cluster's mean stands for it better than one of its rows does.
    return lloyd(dense(X[order[: 16 * count]]), dense(landmarks), 3).cluster_centers_


def nystroem_features(landmarks: KernelPoints, X: Any) -> tuple[np.ndarray, ...]:
    """K(X, landmarks) @ whitening - centre; that centre, the landmarks' mean; and the whitening.

    The features are float32, because they are nearly all the memory that a large fit takes.
    """
    gram = landmarks.block(landmarks)
    values, vectors = np.linalg.eigh(gram)
    values[-1] = values[-1] if values[-1] > 0 else 1.0
    kept = values > _NEGLIGIBLE * values[-1]
    whitening = vectors[:, kept] / np.sqrt(values[kept])
    centre = gram.mean(axis=0) @ whitening
    features = np.empty((X.shape[0], len(centre)), np.float32)

    def fill(start: int, stop: int) -> None:
        features[start:stop] = landmarks.like(X[start:stop]).block(landmarks) @ whitening - centre

    run_blocks(fill, len(features), _BLOCK)
    return features, centre, whitening
