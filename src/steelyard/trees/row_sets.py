"""Sets of rows as bits, handled a whole set at a time.

Numba would go word by word, as it cannot know that two sets never overlap. Each function takes
arrays of 64-bit words, and the numbers of sets in them. Nothing checks those numbers.
"""

from typing import Any

from llvmlite import ir
from numba import types

from steelyard.numerics.bits import intrinsic

#: Words in a set: one cache line.
WORDS = 8

_SET = ir.VectorType(ir.IntType(64), WORDS)
_ARRAY = types.int64[::1]


def _pointers(context: Any, builder: Any, array: Any, *numbers: Any) -> list[Any]:
    words = context.make_array(_ARRAY)(context, builder, array).data
    sets = builder.bitcast(words, _SET.as_pointer())
    return [builder.gep(sets, [number]) for number in numbers]


def _add(builder: Any, rows: Any, target: Any) -> None:
    builder.store(builder.or_(builder.load(target, align=8), rows), target, align=8)


@intrinsic
def unite(_: Any, sets: Any, source: Any, target: Any) -> Any:
    """Add the rows of one set to another."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        source, target = _pointers(context, builder, *arguments)
        _add(builder, builder.load(source, align=8), target)

    return types.void(_ARRAY, types.int64, types.int64), emit


@intrinsic
def divide(
    _: Any, nodes: Any, node: Any, left: Any, right: Any, table: Any, above: Any, gaps: Any
) -> Any:
    """Move a node's rows right if they are in either of two sets of the table, else left."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        node, left, right = _pointers(context, builder, *arguments[:4])
        above, gaps = (
            builder.load(x, align=8) for x in _pointers(context, builder, *arguments[4:])
        )
        rows = builder.load(node, align=8)
        going_right = builder.and_(rows, builder.or_(above, gaps))
        builder.store(ir.Constant(_SET, None), node, align=8)
        _add(builder, builder.xor(rows, going_right), left)
        _add(builder, going_right, right)

    number = types.int64
    return types.void(_ARRAY, number, number, number, _ARRAY, number, number), emit
