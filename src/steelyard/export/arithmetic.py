"""Functions that ONNX lacks, or lacks for doubles."""

from collections.abc import Sequence

import numpy as np

from steelyard.export.graph import Tensor, where
from steelyard.numerics.arrays import Floats


def count_below(values: Tensor, tables: Sequence[Floats]) -> Tensor:
    """For each column of values, how many numbers of its ascending table are less: a bisection."""
    size = 2 ** max(1, max(map(len, tables)).bit_length())
    padded = np.full((len(tables), size), np.inf)
    for row, table in zip(padded, tables, strict=True):
        row[1 : len(table) + 1] = table
    starts = np.arange(len(tables)) * size
    flat, found = values.graph.constant(padded.ravel()), values.graph.constant(starts)
    while size := size // 2:
        tried = found + size
        found = where(tried.look_up(flat) < values, tried, found)
    return found - starts


def arcsinh(x: Tensor) -> Tensor:
    size = x.then("Abs")
    grown = (size + (size * size + 1.0).then("Sqrt")).then("Log")
    return where(x < 0.0, 0.0 - grown, grown)


def blanked(values: Tensor, codes: Sequence[float]) -> Tensor:
    """With a gap in place of each code for one."""
    for code in codes:
        values = where(values.equals(code), np.nan, values)
    return values
