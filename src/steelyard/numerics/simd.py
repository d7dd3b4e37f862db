"""A row of single-precision numbers as one value in compiled code, held in vector registers.

They add, subtract, multiply and divide with Python's operators. The compiler splits them to fit the
machine. Positions count through a contiguous array as if it were flat, and nothing checks them.
"""

import operator
from collections.abc import Callable
from functools import partial
from math import factorial, log
from typing import Any

from llvmlite import binding, ir
from numba import extending, types

from steelyard.numerics.bits import address, broadcast, intrinsic

#: The default number of lanes, and as many as fill two of this machine's registers.
LANES = 16
WIDE = 32 if binding.get_host_cpu_features().get("avx512f") else 16

_WHOLE = ir.IntType(32)


class _Lanes(types.Type):
    def __init__(self, count: int) -> None:
        super().__init__(f"Lanes({count})")
        self.count = count


@extending.register_model(_Lanes)
class _Model(extending.models.PrimitiveModel):  # type: ignore[name-defined]
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _floats(kind.count))


def _floats(count: int) -> Any:
    return ir.VectorType(ir.FloatType(), count)


def _plainly(emit: Callable[..., Any]) -> Any:
    return lambda context, builder, signature, values: emit(builder, *values)


def _define(sign: Any, instruction: str) -> None:
    @extending.type_callable(sign)
    def result(_: Any) -> Any:
        return lambda a, b: a if isinstance(a, _Lanes) and a == b else None

    emit = _plainly(lambda builder, a, b: getattr(builder, instruction)(a, b, flags=["contract"]))
    extending.lower_builtin(sign, _Lanes, _Lanes)(emit)


_define(operator.add, "fadd")
_define(operator.iadd, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _shuffled(builder: Any, a: Any, places: list[int]) -> Any:
    """A place beyond the last lane gives 0."""
    return builder.shuffle_vector(a, a.type(None), ir.VectorType(_WHOLE, len(places))(places))


def _larger(builder: Any, a: Any, b: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", a, b), a, b)


def _folded(builder: Any, a: Any, combine: Any) -> Any:
    while half := a.type.count // 2:
        a = combine(*(_shuffled(builder, a, [*range(at, at + half)]) for at in (0, half)))
    return builder.extract_element(a, _WHOLE(0))


def _makers(count: int) -> tuple[Any, Any]:
    def load(_: Any, array: Any, position: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            place = address(context, builder, signature, values, _floats(count))
            return builder.load(place, align=4)

        return _Lanes(count)(array, types.int64), emit

    def repeat(_: Any, number: Any) -> Any:
        return _Lanes(count)(types.float32), _plainly(partial(broadcast, count=count))

    return intrinsic(load), intrinsic(repeat)


#: Lanes from a position in an array, and one number in every lane.
load, repeat = _makers(LANES)
load_wide, repeat_wide = _makers(WIDE)


@intrinsic
def store(_: Any, array: Any, position: Any, lanes: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        place = address(context, builder, signature, values, values[2].type)
        builder.store(values[2], place, align=4)

    return types.void(array, types.int64, lanes), emit


@intrinsic
def numbered(_: Any) -> Any:
    """0, 1, 2 and so on."""
    return _Lanes(LANES)(), _plainly(lambda builder: _floats(LANES)([*map(float, range(LANES))]))


@intrinsic
def where_below(_: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    def emit(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
        return builder.select(builder.fcmp_ordered("<", a, b), then, otherwise)

    return a(a, a, a, a), _plainly(emit)


@intrinsic
def at_most(_: Any, a: Any, b: Any) -> Any:
    """A bit for each lane in which a <= b."""

    def emit(builder: Any, a: Any, b: Any) -> Any:
        bits = builder.bitcast(builder.fcmp_ordered("<=", a, b), ir.IntType(a.type.count))
        return builder.zext(bits, ir.IntType(64))

    return types.int64(a, a), _plainly(emit)


@intrinsic
def lane_sum(_: Any, a: Any) -> Any:
    return types.float32(a), _plainly(lambda builder, a: _folded(builder, a, builder.fadd))


@intrinsic
def lane_max(_: Any, a: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        return _folded(builder, a, lambda x, y: _larger(builder, x, y))

    return types.float32(a), _plainly(emit)


@intrinsic
def running_sum(_: Any, a: Any) -> Any:
    def emit(builder: Any, a: Any) -> Any:
        count, step = a.type.count, 1
        while step < count:
            a = builder.fadd(a, _shuffled(builder, a, [*[count] * step, *range(count - step)]))
            step *= 2
        return a

    return a(a), _plainly(emit)


@intrinsic
def last(_: Any, a: Any) -> Any:
    """The last lane's number in every lane."""
    return a(a), _plainly(lambda builder, x: _shuffled(builder, x, [a.count - 1] * a.count))


@intrinsic
def exp2(_: Any, power: Any) -> Any:
    """2 ** power, for a power of at most about 0. Below -60 it stays, clear of subnormals."""

    def emit(builder: Any, power: Any) -> Any:
        floats, wholes = power.type, ir.VectorType(_WHOLE, power.type.count)
        power = _larger(builder, power, floats(-60.0))
        # Adding this rounds to a whole number, and leaves it in the lowest bits.
        shifted = builder.fadd(power, floats(1.5 * 2**23))
        fraction = builder.fsub(power, builder.fsub(shifted, floats(1.5 * 2**23)))
        series = floats(log(2) ** 6 / factorial(6))
        for k in range(5, -1, -1):
            series = builder.fmul(series, fraction, flags=["contract"])
            series = builder.fadd(series, floats(log(2) ** k / factorial(k)), flags=["contract"])
        exponent = builder.shl(builder.bitcast(shifted, wholes), wholes(23))
        return builder.bitcast(builder.add(builder.bitcast(series, wholes), exponent), floats)

    return power(power), _plainly(emit)
