"""Names for the kinds of array that pass between modules."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.intp]
#: Positions among the classes, in any integer type.
Codes = NDArray[np.integer]
Flags = NDArray[np.bool_]
