"""Products of a few rows with a panel of others, which never leave the registers."""

from typing import Any

import numpy as np

from steelyard.numerics.bits import aligned_zeros, index
from steelyard.numerics.compiled import compiled, inner
from steelyard.numerics.simd import WIDE, load_wide, repeat_wide

#: The rows whose sums take twelve vector registers.
GROUP = 6
_TILE_CELLS = 2**13


def pack_panels(table: np.ndarray, rows: np.ndarray, padding: float) -> np.ndarray:
    """These rows as (panels, columns, WIDE), starting at a line of the cache."""
    shape = -(-len(rows) // WIDE), table.shape[1], WIDE
    panels = aligned_zeros(shape[0] * shape[1] * WIDE, np.float32).reshape(shape)
    panels[-1:] = padding
    _pack(table, rows, panels)
    return panels


@compiled(_nrt=False)
def _pack(table: np.ndarray, rows: np.ndarray, panels: np.ndarray) -> None:
    for at, row in enumerate(rows):
        for column in range(table.shape[1]):
            panels[at // WIDE, column, at % WIDE] = table[index(row), column]


@inner
def panels_a_tile(width: int) -> int:
    """As many as stay in the first-level cache while all rows pass."""
    return max(2, _TILE_CELLS // (width * WIDE))


@inner(forceinline=True)
def products(rows: np.ndarray, top: int, panels: np.ndarray, panel: int) -> Any:
    """`rows[top : top + GROUP] @ panels[panel]`, as the lanes of each row."""
    width = rows.shape[1]
    a = b = c = d = e = f = repeat_wide(0)
    for column in range(width):
        lanes = load_wide(panels, (panel * width + column) * WIDE)
        a += lanes * repeat_wide(rows[index(top), column])
        b += lanes * repeat_wide(rows[index(top + 1), column])
        c += lanes * repeat_wide(rows[index(top + 2), column])
        d += lanes * repeat_wide(rows[index(top + 3), column])
        e += lanes * repeat_wide(rows[index(top + 4), column])
        f += lanes * repeat_wide(rows[index(top + 5), column])
    return a, b, c, d, e, f
