"""Members' scores combined into calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import softmax

from steelyard._support.state import require, require_array
from steelyard.auto.rows import Rows
from steelyard.calibration import Calibrator
from steelyard.numerics.arrays import Floats
from steelyard.numerics.pooling import fit_pool, row_losses
from steelyard.numerics.threads import run_blocks

# No member is believed beyond these odds, so that one wild score cannot outvote the rest.
_LEAST_LOG_ODDS = -12.0
_PULL = 50.0
_ROWS_PER_BLOCK = 4096


def opinion(calibrator: Calibrator, scores: Floats) -> Floats:
    """A member's calibrated log odds against its favourite class, within bounds.

    The other classes are bounded against the runner-up, so their order survives a sure favourite.
    """
    logits = calibrator.logits(scores)
    second, best = np.partition(logits, -2, axis=1)[:, -2:].T[:, :, None]
    behind = np.maximum(second - best, _LEAST_LOG_ODDS) + np.maximum(
        logits - second, _LEAST_LOG_ODDS
    )
    return np.where(logits == best, 0.0, behind)


def fit_weights(opinions: Floats, rows: Rows) -> tuple[Floats, Floats]:
    """Each member's weight and each class's intercept, from (rows, classes, members) opinions.

    A few rare rows cannot tell eight members apart, so the weights are pulled toward a guess: equal
    for members with the same loss, and a third as much for each tenth more.
    """
    losses = rows.weights @ row_losses(opinions, rows.codes)
    guess = softmax(-10 * np.log(losses + 1e-9))
    pull = _PULL * rows.one_row * (np.eye(len(guess)) - 1 / len(guess))
    return fit_pool(opinions, rows.codes, rows.weights, pull, guess)


@dataclass(frozen=True, eq=False)
class Voice:
    """One member in the blend: its final models, whose scores are averaged, and its weight."""

    name: str
    models: tuple[Any, ...]
    calibrator: Calibrator
    weight: float

    def logits(self, matrix: Floats) -> Floats:
        scores = np.mean([model.scores(matrix) for model in self.models], axis=0)
        return self.weight * opinion(self.calibrator, scores)

    def _check_state(self) -> None:
        require(self.models and all(hasattr(x, "scores") for x in self.models), "a member scores")


@dataclass(frozen=True, eq=False)
class Blend:
    """The weighted sum of the members' calibrated log odds. With no members it is the prior."""

    voices: Sequence[Voice]
    intercepts: Floats

    def probabilities(self, matrix: Floats) -> Floats:
        """Class probabilities for rows of the schema's matrix."""
        logits = np.tile(self.intercepts, (len(matrix), 1))

        def add(start: int, stop: int) -> None:
            for voice in self.voices:
                logits[start:stop] += voice.logits(matrix[start:stop])

        run_blocks(add, len(matrix), _ROWS_PER_BLOCK)
        return np.asarray(softmax(logits, axis=1))

    def _check_state(self) -> None:
        require_array(self.intercepts, "the blend's intercepts")
