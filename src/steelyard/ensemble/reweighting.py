"""The rules by which boosting judges a member and moves the rows' weights."""

import numpy as np


class RowWeights:
    """SAMME: one weight a row, raised where the vote is wrong. With `costs`, AdaC2."""

    voting = True

    def __init__(
        self, codes: np.ndarray, weights: np.ndarray, costs: np.ndarray | None = None
    ) -> None:
        n_classes = np.count_nonzero(np.bincount(codes))
        self.chance = 1 - 1 / n_classes
        #: Whether the weights move even after a member that counts for nothing.
        self.drifts = costs is not None and bool(np.ptp(costs))
        self._codes, self._start = codes, weights / weights.sum()
        self._costs = costs if self.drifts else 1.0
        self.restart()

    def restart(self) -> None:
        self.weights = self._start

    def judge(self, votes: np.ndarray) -> float:
        """The member's error. `update` then acts on this member."""
        self._wrong = 1 - _of_own_class(votes, self._codes)
        self._at_stake = self.weights * self._costs
        return float((self._at_stake * self._wrong).sum() / self._at_stake.sum())

    def update(self, member_weight: float) -> None:
        kept = np.exp(-member_weight)
        weights = self._at_stake * (kept + (1 - kept) * self._wrong)
        self.weights = weights / weights.sum()


class PairWeights:
    """AdaBoost.M2: a weight for each row and wrong class, moved by the member's class shares."""

    voting = False
    drifts = False
    chance = 0.5

    def __init__(self, codes: np.ndarray, weights: np.ndarray, present: np.ndarray) -> None:
        classes = np.flatnonzero(present)
        others = np.arange(len(classes) - 1)[:, None]
        # (wrong classes, rows)
        self._rivals = classes[others + (others >= np.searchsorted(classes, codes))]
        self._codes = codes
        self._start = np.broadcast_to(weights / (weights.sum() * len(others)), self._rivals.shape)
        self.restart()

    def restart(self) -> None:
        self._pairs = self._start

    @property
    def weights(self) -> np.ndarray:
        return self._pairs.sum(axis=0)

    def judge(self, shares: np.ndarray) -> float:
        """The member's pseudo-loss. `update` then acts on this member."""
        lead = _of_own_class(shares, self._codes) - _of_own_class(shares, self._rivals)
        self._losses = (1 - lead) / 2
        return float((self._pairs * self._losses).sum())

    def update(self, member_weight: float) -> None:
        pairs = self._pairs * np.exp(member_weight * (self._losses - self._losses.max()))
        self._pairs = pairs / pairs.sum()


Rule = RowWeights | PairWeights


def _of_own_class(outputs: np.ndarray, codes: np.ndarray) -> np.ndarray:
    return outputs.take(np.arange(0, outputs.size, outputs.shape[1]) + codes)
