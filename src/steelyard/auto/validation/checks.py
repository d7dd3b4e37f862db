"""Checks on a training table whose findings are shown with the result."""

from typing import Any

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.errors import listed, warn
from steelyard.estimator.base import Training
from steelyard.features.derived import LARGEST_VALUE
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.extremes import sentinel_values

_FEW_ROWS = 30
#: Reasons to leave out a column that may have predicted the label.
_PREDICTIVE = ("hindsight", "row number", "time")
_ROWS_FOR_CODES, _MOST_NAMED = 5000, 5


def warn_of_rows(schema: TableSchema, training: Training, rows: Rows, copies: int) -> None:
    """Of copies, of classes with few distinct rows, and of codes among a column's numbers."""
    if copies >= 0.01 * len(training.codes):
        warn(
            f"{copies:,} of the {len(training.codes):,} rows are copies of another. "
            "Copies count as one row with a weight, and are held out together."
        )
    _warn_of_few_rows(rows.class_counts, training.classes.tolist())
    _warn_of_sentinels(schema, rows.matrix[:, : len(schema.sources)])


def why_no_skill(validation: dict[str, Any], rows: Rows) -> str:
    """The warning for a search in which nothing beat the class shares, with the likeliest cause."""
    left_out = [x for x, why in validation["left_out"].items() if why in _PREDICTIVE]
    if len(rows) - rows.class_counts.max() < _FEW_ROWS:
        cause = "There may be too few distinct rare rows to learn from."
    elif validation["kind"] == "forward":
        cause = "Nothing that earlier periods showed held in later ones."
    elif validation["kind"] == "grouped":
        cause = "Nothing that some groups showed held for the others."
    elif validation["copies"] > len(rows):
        cause = f"Without their copies, these are only {len(rows):,} rows."
    elif left_out:
        cause = f"Without {listed(left_out)}, the columns may say nothing of the label."
    else:
        cause = "The columns may say nothing of the label."
    return (
        "No model did better than the class shares alone on held-out rows, so decisions rest on "
        f"those shares and the costs. {cause}"
    )


def _warn_of_sentinels(schema: TableSchema, matrix: Floats) -> None:
    """Scaling marks such a value, but only the user knows whether it means `unknown`."""
    sample = matrix[:: 1 + len(matrix) // _ROWS_FOR_CODES]
    found = []
    for values, source in zip(sample.T, schema.sources, strict=True):
        if (column := schema.columns[source]).is_amount:
            codes = sentinel_values(np.sort(values[np.abs(values) < LARGEST_VALUE]))
            found += [f"{x:.15g} in {column.name!r} ({codes[x]:.0%} of rows)" for x in codes if x]
    if found:
        more = f" and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
        warn(
            "A repeated value that lies far from the rest of its column is marked as a code, not "
            f"used as a quantity: {', '.join(found[:_MOST_NAMED])}{more}."
        )


def _warn_of_few_rows(counts: Ints, labels: list[Any]) -> None:
    few = np.flatnonzero(counts < _FEW_ROWS)
    if not len(few):
        return
    have, count = f"have under {_FEW_ROWS} distinct rows", counts[few[0]]
    if len(few) == 1:
        have = f"has only {count} distinct {'row' if count == 1 else 'rows'}"
    names = listed(labels[code] for code in few.tolist())
    warn(
        f"Too few rare rows to trust the figure: {names} {have}. "
        "The true cost may lie outside the interval; more labelled rows would help."
    )
