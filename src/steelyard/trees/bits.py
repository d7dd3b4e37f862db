"""Bit tricks for compiled loops: walking through a set of bits, and random numbers."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from steelyard.numerics.compiled import compiled

#: An unsigned index spares Numba's test for negative ones.
index = np.uint64


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return word(word), emit


@compiled
def uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) from SplitMix64, whose state is one unsigned word."""
    word = np.uint64
    state[0] += word(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> word(30))) * word(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> word(27))) * word(0x94D049BB133111EB)
    return ((bits ^ (bits >> word(31))) >> word(11)) * 2.0**-53
