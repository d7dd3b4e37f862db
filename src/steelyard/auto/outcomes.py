"""What a fitted model hands back: its decisions on new rows, and its record on held-out ones."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard.numerics.arrays import Floats, Ints


@dataclass(frozen=True, eq=False)
class Weighed:
    """Rows scored and priced, before any capacity is applied.

    Attributes
    ----------
    probabilities : (rows, classes).
    cells : (rows or 1, actual, decided) costs.
    expected : (rows, decided) expected costs; for a novel row, given that it is not normal.
    novel : the rows that would pass as normal but lie outside that class.
    """

    probabilities: Floats
    cells: Floats
    expected: Floats
    novel: NDArray[np.bool_]


@dataclass(frozen=True, eq=False)
class Decisions:
    """One entry a row.

    Attributes
    ----------
    decision, codes : the decided label, and its position in `classes_`.
    probabilities : (rows, classes).
    expected_cost : of the decision.
    gain : what the best flag is expected to save on the default decision; negative for a loss.
    rank : 1 for the largest gain.
    novel : whether the row was diverted for lying outside the normal class.
    """

    decision: NDArray[Any]
    codes: Ints
    probabilities: Floats
    expected_cost: Floats
    gain: Floats
    rank: Ints
    novel: NDArray[np.bool_]

    @classmethod
    def of(
        cls, weighed: Weighed, classes: NDArray[Any], codes: Ints, gains: Floats, ranks: Ints
    ) -> "Decisions":
        paid = weighed.expected[np.arange(len(codes)), codes]
        return cls(classes[codes], codes, weighed.probabilities, paid, gains, ranks, weighed.novel)


@dataclass(frozen=True, eq=False)
class HeldOut:
    """Training rows as decided by models that had no part of them. The promise rests on these.

    Attributes
    ----------
    rows : their positions in the training table.
    codes, decided : actual and decided classes, as positions in `classes_`.
    gains : what flagging each row was expected to save.
    groups : equal for rows that were held out together: one group, or copies.
    capacity : the model's capacity for just these rows.
    whole_weight : the weight of all training rows, if some of them were never held out.
    """

    rows: Ints
    probabilities: Floats
    codes: Ints
    decided: Ints
    gains: Floats
    weights: Floats
    cells: Floats
    groups: Ints
    novel: NDArray[np.bool_]
    capacity: float | None
    whole_weight: float | None
