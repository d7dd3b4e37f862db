"""Columns that name a row and say nothing of it."""

import numpy as np

from steelyard.auto.validation.fields import Field
from steelyard.numerics.arrays import Ints

_NAMING_WORDS = {"id", "uid", "uuid", "guid", "key", "no", "nr", "number", "ref", "index", "row"}
_NEARLY_ALL = 0.95
_FEWEST_ROWS = 12


def names_rows(field: Field, codes: Ints) -> bool:
    """Whether the column has a value for (nearly) each row, and they look like names or serials."""
    serials = field.distinct[~np.isnan(field.distinct)]
    count = len(serials)
    if field.kind == "category" and 2 * count > len(codes):  # Each class may start them anew.
        known = ~np.isnan(field.values)
        count = len(np.unique((field.places * (codes.max() + 1) + codes)[known]))
    if count < _NEARLY_ALL * len(codes) or len(codes) < _FEWEST_ROWS:
        return False
    if not field.is_whole:
        return field.kind == "category"
    # Measurements that crowd a range this closely would repeat; serial numbers do not.
    crowded = np.ptp(serials) < len(serials) * np.clip(len(serials) / 20, 1, 4)
    # Prices can be as long as account numbers, but hardly ever as long as card numbers.
    of_one_length = serials[0] >= 1e8 and np.ptp(np.log10(serials).astype(int)) == 0
    is_long = of_one_length and (serials[0] >= 1e12 or field.named_as_individual)
    return bool(crowded or is_long or _NAMING_WORDS.intersection(field.words[-1:]))
