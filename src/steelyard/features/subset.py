"""The few features of a wide matrix that a learner is given."""

from dataclasses import dataclass

from steelyard._support.state import require_array
from steelyard.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Subset:
    features: Ints

    def transform(self, matrix: Floats) -> Floats:
        return matrix.take(self.features, axis=1)

    def _check_state(self) -> None:
        require_array(self.features, "the chosen features", kind="i")
