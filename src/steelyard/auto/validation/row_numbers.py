"""Columns that count the rows of a file, or of the files that were stacked to make it."""

import numpy as np

from steelyard.auto.validation.fields import Field
from steelyard.numerics.arrays import Floats, Ints

_FEWEST_STEPS = 20
_FEWEST_BATCHES = 15
_FEW_RUNS = 6
_NEARLY_ALL = 0.95


def counts_rows(field: Field, codes: Ints) -> str | None:
    """The evidence that the column only follows the file's order, if it does.

    A measurement by which the file was sorted is no such column: it has ties and uneven steps.
    """
    if len(field.distinct) < _FEWEST_BATCHES or not field.is_whole or np.isnan(field.distinct[-1]):
        return None
    if len(field.distinct) >= 2 * _FEWEST_STEPS and (runs := _even_runs(field.values, codes)):
        again = f", and starts again {runs - 1:,} time" + "s" * (runs > 2) if runs > 1 else ""
        return f"it goes on by the same step from each row to the next{again}"
    steps = np.diff(field.values)
    stacked = np.count_nonzero(np.diff(codes)) < np.count_nonzero(np.bincount(codes))
    if stacked and (steps.min() >= 0 or steps.max() <= 0):
        return "it runs on from the first row to the last, and the classes lie one above the other"
    if _is_serial_by_class(field.values, codes):
        return "within each class it holds serial numbers, close together and never repeated"
    return None


def _even_runs(values: Floats, codes: Ints) -> int:
    """How many runs of one constant step the column is made of; 0 if it is not such a count."""
    steps = np.diff(values)
    step = np.median(steps)
    if step == 0 or np.mean(steps == step) < _NEARLY_ALL:
        return 0
    runs = np.r_[0, np.cumsum(steps * step < 0)]
    if runs[-1] < _FEW_RUNS:
        return int(runs[-1]) + 1
    # Many runs with mixed labels count something real, such as each machine's cycles.
    changes = (np.diff(codes) != 0) & (np.diff(runs) == 0)
    return 0 if changes.any() else int(runs[-1]) + 1


def _is_serial_by_class(values: Floats, codes: Ints) -> bool:
    """Measurements that often lie one apart also coincide, about half as often. Serials do not.

    This needs no order, so it holds after the rows have been shuffled or sampled.
    """
    order = np.lexsort((values, codes))
    gaps = np.diff(values[order])[np.diff(codes[order]) == 0]
    if not gaps.any() or gaps.max() >= 2**53:
        return False
    ties, closest = (gaps == 0).sum(), (gaps == np.gcd.reduce(gaps.astype(np.int64))).sum()
    return bool(closest >= 2 * _FEWEST_STEPS and ties <= (1 - _NEARLY_ALL) * closest)
