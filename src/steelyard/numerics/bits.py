"""Small parts of the compiled loops: sets of bits, random numbers and bisection."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types

from steelyard.numerics.compiled import inner

#: An unsigned index spares Numba's test for negative ones.
index: Any = np.uint64
#: Keeps a value, or a constant that Numba would compile a function anew for, a plain integer.
integer: Any = np.int64
#: Decorates a function that writes its own machine instructions.
intrinsic: Any = extending.intrinsic


def aligned_zeros(count: int, dtype: type) -> np.ndarray:
    """They start at a line of the cache, so that no vector of them straddles two."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    start = -memory.ctypes.data % 64
    return memory[start : start + size].view(dtype)


def address(context: Any, builder: Any, signature: Any, arguments: Any, kind: Any) -> Any:
    """For an intrinsic that begins with a contiguous array and a position in it, read as flat."""
    data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
    return builder.bitcast(builder.gep(data, [arguments[1]]), kind.as_pointer())


def broadcast(builder: Any, value: Any, count: int) -> Any:
    empty, whole = ir.VectorType(value.type, count)(None), ir.IntType(32)
    first = builder.insert_element(empty, value, whole(0))
    return builder.shuffle_vector(first, empty, ir.VectorType(whole, count)(None))


@intrinsic
def lowest_bit(_: Any, word: Any) -> Any:
    """The position of the lowest set bit of a word that is not zero."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.cttz(arguments[0], context.get_constant(types.boolean, True))

    return word(word), emit


@intrinsic
def count_of_eight_below(_: Any, bounds: Any, position: Any, value: Any) -> Any:
    """How many of eight floats, from this position of a contiguous array, lie below the value."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        eight = address(context, builder, signature, arguments, ir.VectorType(ir.DoubleType(), 8))
        repeated = broadcast(builder, arguments[2], 8)
        below = builder.fcmp_ordered("<", builder.load(eight, align=8), repeated)
        return builder.ctpop(builder.zext(builder.bitcast(below, ir.IntType(8)), ir.IntType(64)))

    return types.int64(bounds, types.int64, types.float64), emit


@intrinsic
def either(_: Any, condition: Any, if_true: Any, if_false: Any) -> Any:
    """A choice between two integers that the compiler will not turn into a branch."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        choice = builder.select(*arguments)
        choice.set_metadata("unpredictable", builder.module.add_metadata([]))
        return choice

    return types.int64(types.boolean, types.int64, types.int64), emit


@intrinsic
def prefetch(_: Any, array: Any, position: Any) -> Any:
    """Start loading the element at this position of a contiguous array, read as flat."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        byte, flag = address(context, builder, signature, arguments, ir.IntType(8)), ir.IntType(32)
        kind = ir.FunctionType(ir.VoidType(), [byte.type, flag, flag, flag])
        hint = builder.module.declare_intrinsic("llvm.prefetch.p0", fnty=kind)
        builder.call(hint, [byte, flag(0), flag(3), flag(1)])  # Data to read, and to keep.

    return types.void(array, types.int64), emit


@inner
def uniform(state: np.ndarray) -> float:
    """The next number in [0, 1) from SplitMix64, whose state is one unsigned word."""
    word = np.uint64
    state[0] += word(0x9E3779B97F4A7C15)
    bits = (state[0] ^ (state[0] >> word(30))) * word(0xBF58476D1CE4E5B9)
    bits = (bits ^ (bits >> word(27))) * word(0x94D049BB133111EB)
    return ((bits ^ (bits >> word(31))) >> word(11)) * 2.0**-53


@inner
def count_below(bounds: np.ndarray, values: np.ndarray, n: int, counts: np.ndarray) -> None:
    """For the first n values, how many of the ascending bounds lie below; none for NaN.

    All are bisected in step, so that no comparison waits for the one before.
    """
    for i in range(n):
        counts[i] = 0
    span = len(bounds)
    while span:
        half = (span + 1) >> 1
        for i in range(n):
            count = counts[i]
            counts[i] = either(bounds[index(count + half - 1)] < values[i], count + half, count)
        span >>= 1


@intrinsic
def bytes_above(_: Any, array: Any, position: Any, shift: Any, limit: Any) -> Any:
    """A bit for each of 64 bytes from this position, set if (byte + shift) % 256 > limit."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        line = address(context, builder, signature, arguments, ir.VectorType(ir.IntType(8), 64))
        added, bound = (broadcast(builder, byte, 64) for byte in arguments[2:])
        shifted = builder.add(builder.load(line, align=1), added)
        return builder.bitcast(builder.icmp_unsigned(">", shifted, bound), ir.IntType(64))

    return types.int64(array, types.int64, types.uint8, types.uint8), emit
