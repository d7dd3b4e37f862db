"""Members' scores combined into calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.calibration import Calibrator
from steelyard.features.subset import Subset
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.threads import run_blocks

# No member is believed beyond these odds, so that one wild score cannot outvote the rest.
_LEAST_LOG_ODDS = -12.0
# Few enough for a block's features to stay in the processor's cache.
_ROWS_PER_BLOCK = 1024


def opinion(calibrator: Calibrator, scores: Floats) -> Floats:
    """A member's calibrated log odds against its favourite class, within bounds.

    The other classes are bounded against the runner-up, so their order survives a sure favourite.
    """
    logits = calibrator.logits(scores)
    bounded = np.zeros(logits.shape)
    _add_bounded(logits, 1.0, bounded)
    return bounded


@compiled
def _add_bounded(logits: Floats, weight: float, sums: Floats) -> None:
    for row in range(len(logits)):
        best = second = -np.inf
        for k in range(logits.shape[1]):
            best, second = max(best, logits[row, k]), max(second, min(best, logits[row, k]))
        lead = max(second - best, _LEAST_LOG_ODDS)
        for k in range(logits.shape[1]):
            behind = lead + max(logits[row, k] - second, _LEAST_LOG_ODDS)
            sums[row, k] += 0.0 if logits[row, k] == best else weight * behind


@compiled
def _to_probabilities(logits: Floats, intercepts: Floats) -> None:
    """Softmax in place. For two classes, in a form whose rounding never turns an order round."""
    for row in range(len(logits)):
        top, total = -np.inf, 0.0
        for k in range(len(intercepts)):
            logits[row, k] += intercepts[k]
            top = max(top, logits[row, k])
        if len(intercepts) == 2:
            odds = np.exp(logits[row, 1] - logits[row, 0])
            logits[row, 0], logits[row, 1] = 1 / (1 + odds), 1 / (1 + 1 / odds)
            continue
        for k in range(len(intercepts)):
            logits[row, k] = np.exp(logits[row, k] - top)
            total += logits[row, k]
        for k in range(len(intercepts)):
            logits[row, k] /= total


@dataclass(frozen=True, eq=False)
class Voice:
    """One member in the blend: its final models, whose scores are averaged, and its weight."""

    name: str
    models: tuple[Any, ...]
    calibrator: Calibrator
    weight: float

    def add_opinion(self, matrix: Floats, logits: Floats) -> None:
        scores = self.models[0].scores(matrix)
        if others := self.models[1:]:
            scores = sum((model.scores(matrix) for model in others), scores) / len(self.models)
        own = self.calibrator.logits(scores)
        require(own.shape == logits.shape, "a member scores each class")
        _add_bounded(own, self.weight, logits)

    def _check_state(self) -> None:
        require(self.models and all(hasattr(x, "scores") for x in self.models), "a member scores")


@dataclass(frozen=True, eq=False)
class Blend:
    """The weighted sum of the members' calibrated log odds. With no members it is the prior."""

    voices: Sequence[Voice]
    intercepts: Floats

    def probabilities(self, matrix: Floats) -> Floats:
        """Class probabilities for rows of the schema's matrix."""
        proba = np.zeros((len(matrix), len(self.intercepts)))

        def fill(start: int, stop: int) -> None:
            rows, own = matrix[start:stop], proba[start:stop]
            for voice in self.voices:
                voice.add_opinion(rows, own)
            _to_probabilities(own, self.intercepts)

        run_blocks(fill, len(matrix), _ROWS_PER_BLOCK)
        return proba

    def features_read(self, n_features: int) -> Ints:
        """The features of the schema's matrix that can change a probability."""
        read = np.zeros(n_features, dtype=bool)
        for model in (model for voice in self.voices for model in voice.models):
            first = getattr(model, "step", None)
            read[first.features if isinstance(first, Subset) else slice(None)] = True
        return np.flatnonzero(read)

    def _check_state(self) -> None:
        require_array(self.intercepts, "the blend's intercepts")
