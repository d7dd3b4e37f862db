"""Watermelon data 3.0α of Zhou's *Machine Learning*: density and sugar, 8 good melons and 9 bad."""

import numpy as np

_DENSITY = [697, 774, 634, 608, 556, 403, 481, 437, 666, 243, 245, 343, 639, 657, 360, 593, 719]
_SUGAR = [460, 376, 264, 318, 215, 237, 149, 211, 91, 267, 57, 99, 161, 198, 370, 42, 103]


def watermelons():
    return np.column_stack([_DENSITY, _SUGAR]) / 1000, np.repeat([1, 0], [8, 9])
