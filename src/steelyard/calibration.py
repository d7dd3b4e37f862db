"""From scores to probabilities that speak of the real population."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard._support.state import require_array
from steelyard.errors import InputError
from steelyard.numerics.arrays import Floats
from steelyard.numerics.pooling import fit_pool, softmax

#: The score of a class that a model rules out or has never seen.
RULED_OUT = float(np.log(1e-15))


def log_scores(proba: Floats) -> Floats:
    """Probabilities as finite scores to calibrate."""
    with np.errstate(divide="ignore"):
        return np.maximum(np.log(proba), RULED_OUT)


def correct_priors(proba: Any, trained: Any, real: Any) -> Floats:
    """Move probabilities from the class shares (or counts) seen in training to the real ones.

    Parameters
    ----------
    proba : array of shape (rows, classes)
    trained, real : a share or a count for each class.

    Examples
    --------
    >>> correct_priors([[0.5, 0.5]], trained=[1, 1], real=[99, 1]).round(2).tolist()
    [[0.99, 0.01]]
    """
    proba, trained, real = (np.asarray(x, dtype=np.float64) for x in (proba, trained, real))
    if not trained.shape == real.shape == proba.shape[-1:] or min(*trained, *real) < 0:
        raise InputError("Priors need one share, 0 or more, for each column of the probabilities.")
    moved = proba * np.divide(real, trained, out=np.zeros_like(real), where=trained > 0)
    moved = np.where(moved.sum(axis=-1, keepdims=True) > 0, moved, real)
    return moved / moved.sum(axis=-1, keepdims=True)


@dataclass(frozen=True, eq=False)
class Calibrator:
    """softmax(slope * scores + intercepts): Platt scaling for two classes, and its like for more.

    Scores are one column a class (margins or `log_scores`), or for two classes one vector in
    favour of the second. The slope is never negative, so a ranking is never turned round.

    Parameters
    ----------
    slope, intercepts : as `fit` finds them.
    floor : float, optional
        Lower scores are raised to it, so that no class is ruled out.

    Examples
    --------
    >>> calibrator = Calibrator.fit([-2.0, -1.1, 0.3, -0.2, 1.8], [0, 0, 0, 1, 1])
    >>> calibrator.probabilities([-2.0, 2.0]).argmax(axis=1).tolist()
    [0, 1]
    """

    slope: float
    intercepts: Floats
    floor: float | None = None

    @classmethod
    def fit(cls, scores: Any, codes: Any, weights: Any = None) -> "Calibrator":
        """Fit on rows that the model did not train on.

        Parameters
        ----------
        scores : array of shape (rows, classes) or (rows,)
        codes : each row's class, as a position from 0.
        weights : array, optional
        """
        scores, codes = _by_class(scores), np.asarray(codes)
        weights = np.ones(len(codes)) if weights is None else np.asarray(weights, dtype=float)
        floor = None
        ruled_out = np.abs(scores - RULED_OUT) < 1e-5  # They may have been kept as float32.
        if ruled_out.any() and not ruled_out.all():
            # A vote of 0 in 100 is a little less than 1 in 100, not thirty nats less.
            floor = float(scores[~ruled_out].min() - np.log(2))
            scores = np.maximum(scores, floor)
        spread = float(np.std(scores - scores.mean(axis=1, keepdims=True))) or 1.0
        slopes, intercepts = fit_pool(scores[:, :, None] / spread, codes, weights)
        return cls(float(slopes[0]) / spread, intercepts, floor)

    def logits(self, scores: Any) -> Floats:
        scores = _by_class(scores)
        if self.floor is not None:
            scores = np.maximum(scores, self.floor)
        return self.slope * scores + self.intercepts

    def probabilities(self, scores: Any) -> Floats:
        """A row of probabilities for each row of `scores`."""
        return softmax(self.logits(np.asfortranarray(scores)))  # NumPy is slow on short rows.

    def _check_state(self) -> None:
        require_array(self.intercepts, "a calibrator's intercepts")


def _by_class(scores: Any) -> Floats:
    scores = np.asarray(scores, dtype=np.float64)
    return np.column_stack([-scores / 2, scores / 2]) if scores.ndim == 1 else scores
