"""How long learners take to fit and to score, modelled from sizes so that no clock is read."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from steelyard.auto.search.learners.models import (
    BoostedTrees,
    Linear,
    Network,
    TransformedModel,
    Voting,
)
from steelyard.features.crosses import Crosses
from steelyard.features.piecewise_linear import PiecewiseLinear
from steelyard.features.scaling import Scaling
from steelyard.features.target_encoding import TargetEncoding
from steelyard.trees.bitvector_scoring import bitvector_cycles

_CYCLES_A_MICROSECOND = 4000


@dataclass(frozen=True)
class Pace:
    """Seconds that one fit takes on one core.

    Attributes
    ----------
    start, per_row, per_cell : the seconds for two classes and a path of the usual length.
    per_class : the share of those that each further class adds.
    lengths : how far each stage is along the path, where 1 is the usual length.
    extra_stages : how much further than at first the path is expected to go.
    """

    start: float = 0.05
    per_row: float = 2e-5
    per_cell: float = 6e-7
    per_class: float = 0.4
    lengths: tuple[float, ...] = (1.0,)
    extra_stages: int = 0

    def seconds(self, n_rows: float, width: int, n_classes: int, stages: int | None) -> float:
        length = 1.0 if stages is None else self.lengths[min(stages, len(self.lengths)) - 1]
        for_two = self.start + n_rows * (self.per_row + self.per_cell * width)
        return for_two * length * (1 + self.per_class * (n_classes - 2))

    def times(self, factor: float) -> "Pace":
        start, per_row, per_cell = (factor * x for x in (self.start, self.per_row, self.per_cell))
        return replace(self, start=start, per_row=per_row, per_cell=per_cell)


def microseconds(part: Any) -> float:
    """What a model or a step takes to score a row of a large batch; 0 for one of unknown kind."""
    match part:
        case TransformedModel():
            return microseconds(part.step) + microseconds(part.model)
        case BoostedTrees() | Voting():
            return forest_microseconds(part.forest.sizes, part.forest.n_features)
        case Network():
            return 5e-5 * sum(layer.size for layer in part.layers)
        case Linear():
            return 5e-4 * part.coef.size
        case Scaling():
            return 8e-3 * len(part.numbers) + 1e-3 * len(part.indicators)
        case PiecewiseLinear():
            return 5e-4 * (len(part.emphasis) + len(part.features))
        case Crosses():
            return 0.02 * len(part.keys) + 0.01 * len(part.features)
        case TargetEncoding():
            return 0.1
    return float(getattr(part, "microseconds", 0.0))


def forest_microseconds(sizes: np.ndarray, n_features: int) -> float:
    return bitvector_cycles(sizes, n_features) / _CYCLES_A_MICROSECOND
