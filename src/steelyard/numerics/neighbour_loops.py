"""The compiled search: bounds on a panel of distances at a time, then the few exact ones."""

import numpy as np

from steelyard.numerics.bits import index, lowest_bit
from steelyard.numerics.compiled import compiled
from steelyard.numerics.panels import GROUP, panels_a_tile, products
from steelyard.numerics.simd import WIDE, at_most, repeat_wide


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
    slots = np.arange(n_open)
    probes = np.ones((n_open + GROUP, width), np.float32)
    limits = np.full(n_open + GROUP, np.nan, np.float32)
    for at, query in enumerate(queries):
        for column in range(width - 1):
            probes[at, column] = -2 * sketch[query, column]
        limits[at] = squares[at, last] * scale - sketch[query, -1]

    tile = panels_a_tile(width)
    for first in range(0, len(panels), tile):
        for top in range(0, n_open, GROUP):
            for panel in range(first, min(first + tile, len(panels))):
                bounds = products(probes, top, panels, panel)
                a = at_most(bounds[0], repeat_wide(limits[top]))
                b = at_most(bounds[1], repeat_wide(limits[top + 1]))
                c = at_most(bounds[2], repeat_wide(limits[top + 2]))
                d = at_most(bounds[3], repeat_wide(limits[top + 3]))
                e = at_most(bounds[4], repeat_wide(limits[top + 4]))
                f = at_most(bounds[5], repeat_wide(limits[top + 5]))
                if not a | b | c | d | e | f:
                    continue
                masks = a, b, c, d, e, f
                for at in range(top, top + GROUP):
                    mask = masks[at - top]
                    if not mask:
                        continue
                    slot = slots[at]
                    query = queries[slot]
                    while mask:
                        row = rows[index(panel * WIDE + lowest_bit(mask))]
                        if row != query:
                            square = _square(numbers, codes, mismatch, query, row)
                            _insert(found, squares, slot, row, square)
                        mask &= mask - 1
                    worst = squares[slot, last]
                    is_done = worst == 0 or (any_will_do and found[slot, last] >= 0)
                    limits[at] = np.nan if is_done else worst * scale - sketch[query, -1]
        for at in range(n_open - 1, -1, -1):
            if np.isnan(limits[at]):  # The last open query takes the place of one that is done.
                n_open -= 1
                slots[at], limits[at], limits[n_open] = slots[n_open], limits[n_open], np.nan
                for column in range(width):
                    probes[at, column] = probes[n_open, column]


@compiled(forceinline=True, _nrt=False)
def _insert(found: np.ndarray, squares: np.ndarray, slot: int, row: int, square: float) -> None:
    place = found.shape[1] - 1
    if square < squares[slot, place]:
        while place and squares[slot, place - 1] > square:
            squares[slot, place] = squares[slot, place - 1]
            found[slot, place] = found[slot, place - 1]
            place -= 1
        squares[slot, place], found[slot, place] = square, row


@compiled(forceinline=True, _nrt=False, fastmath={"reassoc"})
def _square(numbers: np.ndarray, codes: np.ndarray, mismatch: float, a: int, b: int) -> float:
    total = 0.0
    for column in range(numbers.shape[1]):
        gap = numbers[a, column] - numbers[b, column]
        total += gap * gap
    unequal = 0
    for column in range(codes.shape[1]):
        unequal += codes[a, column] != codes[b, column]
    return total + mismatch * unequal
