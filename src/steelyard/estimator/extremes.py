"""What an estimator that takes its numbers as they stand does about extreme training cells."""

from typing import Any

import numpy as np
from scipy import sparse

from steelyard._support.frames import column_names
from steelyard.errors import InputError, warn
from steelyard.numerics.extremes import LARGEST_NUMBER, RULING_LEAP, column_ranges

_ADVICE = "Correct it, or put steelyard.features.TableEncoder before this estimator."


def check_extremes(X: Any, table: Any, *, are_harmless: bool = False) -> None:
    """Refuse a cell too large to square, and warn of one that would rule the fit.

    X holds `table`'s numbers. Sparse entries are judged together, as a column may have only a few.
    """
    cells = X.data[:, None] if sparse.issparse(X) else X
    if not cells.size:
        return
    whole, usual = column_ranges(cells, RULING_LEAP)

    def first(marked: np.ndarray) -> tuple[str, float]:
        end, column = np.argwhere(marked)[0]
        value = whole[end, column]
        column = X.indices[np.argmax(X.data == value)] if sparse.issparse(X) else column
        return column_names(table)[column], value

    if (huge := np.abs(whole) >= LARGEST_NUMBER).any():
        raise InputError(
            f"Column {first(huge)[0]!r} holds a value of {LARGEST_NUMBER:g} or more in size, too "
            f"large to square. {_ADVICE}"
        )
    if not are_harmless and (whole != usual).any():
        name, value = first(whole != usual)
        warn(
            f"Column {name!r} holds {value:g}, so far from its other values that it can rule the "
            f"fit. {_ADVICE}"
        )
