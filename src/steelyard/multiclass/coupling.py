"""Class probabilities from the probabilities of the two-class models of a code."""

import numpy as np

from steelyard.numerics.threads import run_blocks

_MOST_ROUNDS = 500


def couple(code: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """The class probabilities that agree best with `positive`, each column's P(+1 side).

    Where some probabilities agree with every column, they are the result.

    Parameters
    ----------
    code : array of shape (classes, columns)
        Each class's side in each two-class model: +1, -1, or 0 for left out.
    positive : array of shape (rows, columns)

    Examples
    --------
    >>> import numpy as np
    >>> one_vs_rest = 2 * np.eye(3) - 1
    >>> couple(one_vs_rest, np.array([[0.6, 0.3, 0.1]])).round(2).tolist()
    [[0.6, 0.3, 0.1]]
    """
    n_classes = len(code)
    plus, minus = (code > 0).astype(float), (code < 0).astype(float)
    positive = np.clip(positive, 1e-12, 1 - 1e-12)
    if n_classes == 2:
        return (positive @ plus.T + (1 - positive) @ minus.T) / code.shape[1]
    if np.array_equal(code, 2 * np.eye(n_classes) - 1):
        return positive / positive.sum(axis=1, keepdims=True)
    meetings = plus @ minus.T
    is_one_vs_one = np.array_equal(meetings + meetings.T, 1 - np.eye(n_classes))
    solve = _pairwise if is_one_vs_one and (np.abs(code).sum(axis=0) == 2).all() else _bradley_terry
    parts = run_blocks(
        lambda start, stop: solve(plus, minus, positive[start:stop]),
        len(positive),
        max(1, 2**17 // max(code.shape[1], n_classes**2 // 8)),
    )
    return np.vstack([np.empty((0, n_classes)), *parts])


def _pairwise(plus: np.ndarray, minus: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Minimise the sum of (r_ji p_i - r_ij p_j)^2 (Wu, Lin and Weng's second method)."""
    n_classes = len(plus)
    first, second, own = plus.argmax(axis=0), minus.argmax(axis=0), np.arange(n_classes)
    system = np.ones((len(positive), n_classes + 1, n_classes + 1))
    system[:, first, second] = system[:, second, first] = -positive * (1 - positive)
    system[:, own, own] = (1 - positive) ** 2 @ plus.T + positive**2 @ minus.T
    system[:, -1, -1] = 0
    proba = np.maximum(np.linalg.solve(system, np.eye(n_classes + 1)[-1])[:, :-1], 1e-15)
    return proba / proba.sum(axis=1, keepdims=True)


def _bradley_terry(plus: np.ndarray, minus: np.ndarray, positive: np.ndarray) -> np.ndarray:
    """Minimise the columns' cross-entropy (Huang, Weng and Lin's Bradley-Terry model of teams)."""
    result = np.full((len(positive), len(plus)), 1 / len(plus))
    momentum = np.zeros_like(result)
    unsettled = np.arange(len(positive))
    for _ in range(_MOST_ROUNDS):
        proba, wanted = result[unsettled], positive[unsettled]
        ours, theirs = proba @ plus, proba @ minus
        wins = (wanted / ours) @ plus.T + ((1 - wanted) / theirs) @ minus.T
        step = np.log(wins / ((1 / (ours + theirs)) @ (plus + minus).T))
        # The plain update creeps for rare classes. Momentum, dropped on overshooting, does not.
        momentum = step + 0.9 * np.clip(momentum, -0.5, 0.5) * (momentum * step > 0)
        moved = np.maximum(proba * np.exp(momentum), 1e-15)
        result[unsettled] = moved / moved.sum(axis=1, keepdims=True)
        moving = (np.abs(step) * np.sqrt(proba)).max(axis=1) > 1e-6
        unsettled, momentum = unsettled[moving], momentum[moving]
        if not len(unsettled):
            break
    return result
