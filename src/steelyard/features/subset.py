"""The few features of a wide matrix that a learner is given."""

from dataclasses import dataclass

import numpy as np

from steelyard._support.state import require_array
from steelyard.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Subset:
    #: -1 gives a feature that is always missing, in the place of one that was withheld.
    features: Ints

    def transform(self, matrix: Floats) -> Floats:
        taken = matrix.take(self.features, axis=1)
        taken[:, self.features < 0] = np.nan
        return taken

    def _check_state(self) -> None:
        require_array(self.features, "the chosen features", kind="i")
