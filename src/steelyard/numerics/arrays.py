"""The kinds of array that pass between modules."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
#: Positions among the classes, in any integer type.
Codes = NDArray[np.integer]
Flags = NDArray[np.bool_]


def plain_doubles(array: NDArray[np.floating]) -> Floats:
    """Row-major and writeable, so that a loop is compiled for one kind of array only."""
    doubles = np.ascontiguousarray(array, np.float64)
    return doubles if doubles.flags.writeable else doubles.copy()
