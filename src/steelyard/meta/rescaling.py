"""Class weights that stand in for a cost matrix (Elkan; Zhou and Liu)."""

import numpy as np
from scipy.sparse.csgraph import laplacian


def rescaling_weights(regrets: np.ndarray) -> np.ndarray | None:
    """Weights with `w[i] / w[j] == regrets[i, j] / regrets[j, i]`, the least being 1.

    `regrets` is actual by decided, with a zero diagonal. The result is None if no such weights
    exist: the costs are inconsistent. Two classes that cost nothing to confuse set no ratio.
    """
    priced = regrets > 0
    if (priced != priced.T).any():
        return None
    logs = np.log(np.where(priced, regrets, 1.0))
    ratios = logs - logs.T
    log_weights = np.linalg.lstsq(laplacian(priced.astype(float)), ratios.sum(axis=1))[0]
    if not np.allclose((log_weights[:, None] - log_weights)[priced], ratios[priced], atol=1e-6):
        return None
    return np.exp(log_weights - log_weights.min())
