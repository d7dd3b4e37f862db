"""The compiled search: bounds on 96 distances at a time, which never leave the registers."""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import extending, types
from numba.core import cgutils

from steelyard.numerics.compiled import compiled

#: Queries, and rows of a panel, whose sums fill the vector registers of AVX2 or of NEON.
GROUP, LANES = 6, 16
_TILE_CELLS = 2**13  # Panels that stay in the first-level cache while all queries pass.
_intrinsic: Any = extending.intrinsic


@_intrinsic
def _open_pairs(
    _: Any, probes: Any, top: Any, panels: Any, panel: Any, limits: Any, masks: Any
) -> Any:
    """Whether `probes[top:][:GROUP] @ panels[panel] <= limits` anywhere; `masks` says where."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        left, right, bounds, out = (
            context.make_array(signature.args[at])(context, builder, arguments[at])
            for at in (0, 2, 4, 5)
        )
        vector, whole, bits = (
            ir.VectorType(ir.FloatType(), LANES),
            ir.IntType(64),
            ir.IntType(LANES),
        )
        width = builder.extract_value(left.shape, 1)
        rows = [builder.add(arguments[1], whole(row)) for row in range(GROUP)]
        starts = [builder.gep(left.data, [builder.mul(row, width)]) for row in rows]
        columns = builder.bitcast(right.data, vector.as_pointer())
        columns = builder.gep(columns, [builder.mul(arguments[3], width)])

        def repeated(array: Any, at: Any) -> Any:
            value = builder.load(builder.gep(array, [at]))
            first = builder.insert_element(vector(None), value, ir.IntType(32)(0))
            return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

        sums = [cgutils.alloca_once_value(builder, vector(None)) for _ in rows]
        with cgutils.for_range(builder, width) as loop:
            column = builder.load(builder.gep(columns, [loop.index]), align=4)
            for start, total in zip(starts, sums, strict=True):
                product = builder.fmul(repeated(start, loop.index), column, flags=["contract"])
                builder.store(builder.fadd(builder.load(total), product, flags=["contract"]), total)
        union = bits(0)
        for at, (row, total) in enumerate(zip(rows, sums, strict=True)):
            within = builder.fcmp_ordered("<=", builder.load(total), repeated(bounds.data, row))
            mask = builder.bitcast(within, bits)
            builder.store(mask, builder.gep(out.data, [whole(at)]))
            union = builder.or_(union, mask)
        return builder.icmp_unsigned("!=", union, bits(0))

    return types.boolean(probes, types.int64, panels, types.int64, limits, masks), emit


@compiled
def pack_panels(sketch: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """These rows as (panels, columns, LANES). The padding is NaN, which is within no limit."""
    panels = np.empty((-(-len(rows) // LANES), sketch.shape[1], LANES), np.float32)
    panels[-1:] = np.nan
    for at, row in enumerate(rows):
        for column in range(sketch.shape[1]):
            panels[at // LANES, column, at % LANES] = sketch[row, column]
    return panels


@compiled
def search_panels(
    sketch: np.ndarray,
    scale: float,
    numbers: np.ndarray,
    codes: np.ndarray,
    mismatch: float,
    panels: np.ndarray,
    rows: np.ndarray,
    queries: np.ndarray,
    found: np.ndarray,
    squares: np.ndarray,
    any_will_do: bool,
) -> None:
    """Measure the pairs that the bounds leave open, into each query's sorted list."""
    n_open, width, last = len(queries), sketch.shape[1], found.shape[1] - 1
    slots, masks = np.arange(n_open), np.empty(GROUP, np.uint16)
    probes = np.ones((n_open + GROUP, width), np.float32)
    limits = np.full(n_open + GROUP, np.nan, np.float32)
    for at, query in enumerate(queries):
        for column in range(width - 1):
            probes[at, column] = -2 * sketch[query, column]
        limits[at] = squares[at, last] * scale - sketch[query, -1]

    tile = max(4, _TILE_CELLS // (width * LANES))
    for first in range(0, len(panels), tile):
        for top in range(0, n_open, GROUP):
            for panel in range(first, min(first + tile, len(panels))):
                if not _open_pairs(probes, top, panels, panel, limits, masks):
                    continue
                for at in range(top, top + GROUP):
                    mask, place = np.int64(masks[at - top]), panel * LANES
                    if not mask:
                        continue
                    slot = slots[at]
                    query = queries[slot]
                    while mask:
                        if mask & 1 and rows[place] != query:
                            square = _square(numbers, codes, mismatch, query, rows[place])
                            _insert(found, squares, slot, rows[place], square)
                        mask, place = mask >> 1, place + 1
                    worst = squares[slot, last]
                    is_done = worst == 0 or (any_will_do and found[slot, last] >= 0)
                    limits[at] = np.nan if is_done else worst * scale - sketch[query, -1]
        for at in range(n_open - 1, -1, -1):
            if np.isnan(limits[at]):  # The last open query takes the place of one that is done.
                n_open -= 1
                slots[at], limits[at], limits[n_open] = slots[n_open], limits[n_open], np.nan
                for column in range(width):
                    probes[at, column] = probes[n_open, column]


@compiled(inline="always")
def _insert(found: np.ndarray, squares: np.ndarray, slot: int, row: int, square: float) -> None:
    place = found.shape[1] - 1
    if square < squares[slot, place]:
        while place and squares[slot, place - 1] > square:
            squares[slot, place] = squares[slot, place - 1]
            found[slot, place] = found[slot, place - 1]
            place -= 1
        squares[slot, place], found[slot, place] = square, row


@compiled(inline="always")
def _square(numbers: np.ndarray, codes: np.ndarray, mismatch: float, a: int, b: int) -> float:
    total = 0.0
    for column in range(numbers.shape[1]):
        gap = numbers[a, column] - numbers[b, column]
        total += gap * gap
    unequal = 0
    for column in range(codes.shape[1]):
        unequal += codes[a, column] != codes[b, column]
    return total + mismatch * unequal
