"""Checks on a training table whose findings are shown with the result."""

from collections.abc import Container, Iterator, Sequence
from typing import Any

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.errors import listed
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Codes, Floats
from steelyard.numerics.extremes import far_codes

FEW_ROWS = 30
_TELLING = ("hindsight", "row number", "time")
_GIVEN_AWAY = 0.97
_FEWEST_TO_JUDGE = 6
_ROWS_PER_CLASS = 2000
_ROWS_FOR_CODES, _MOST_NAMED = 5000, 5


def check_table(
    schema: TableSchema, matrix: Any, codes: Codes, labels: Sequence[Any], keep: Container[str] = ()
) -> list[str]:
    """Warnings on the distinct training rows, encoded by `schema`; none on columns to `keep`."""
    found = _giveaways(schema, matrix, codes, keep) + _few_rows(codes, labels)
    return found + list(_far_codes(schema, matrix))


def why_no_skill(validation: dict[str, Any], rows: Rows) -> str:
    """The warning for a search in which nothing beat the class shares, with the likeliest cause."""
    left_out = [x for x, why in validation["left_out"].items() if why in _TELLING]
    if len(rows) - rows.class_counts.max() < FEW_ROWS:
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


def _far_codes(schema: TableSchema, matrix: Floats) -> Iterator[str]:
    """Scaling marks such a value, but only the user knows whether it means `unknown`."""
    sample = matrix[:: 1 + len(matrix) // _ROWS_FOR_CODES]
    found = []
    for values, source in zip(sample.T, schema.sources, strict=True):
        if (column := schema.columns[source]).is_amount:
            codes = far_codes(np.sort(values[np.isfinite(values)]))
            found += [f"{x:g} in {column.name!r} ({codes[x]:.0%} of rows)" for x in codes if x]
    if found:
        more = f" and {len(found) - _MOST_NAMED:,} more" if len(found) > _MOST_NAMED else ""
        yield (
            "A repeated value that lies far from the rest of its column is marked as a code, not "
            f"used as a quantity: {', '.join(found[:_MOST_NAMED])}{more}."
        )


def _few_rows(codes: Codes, labels: Sequence[Any]) -> list[str]:
    counts = np.bincount(codes, minlength=len(labels))
    few = np.flatnonzero(counts < FEW_ROWS)
    if not len(few):
        return []
    have = f"have under {FEW_ROWS} distinct rows"
    if len(few) == 1:
        have = f"has only {counts[few[0]]} distinct row" + "s" * int(counts[few[0]] != 1)
    names = listed(labels[code] for code in few.tolist())
    return [
        f"Too few rare rows to trust the figure: {names} {have}. "
        "The true cost may lie outside the interval; more labelled rows would help."
    ]


def _giveaways(schema: TableSchema, matrix: Any, codes: Codes, keep: Container[str]) -> list[str]:
    """Columns that were not left out, since an honest one could be as strong, but that may leak."""
    rng = np.random.default_rng(0)
    judged = np.flatnonzero(np.bincount(codes) >= _FEWEST_TO_JUDGE)
    if len(judged) < 2:
        return []
    rows = np.concatenate(
        [rng.permutation(np.flatnonzero(codes == code))[:_ROWS_PER_CLASS] for code in judged]
    )
    sample, classes = matrix[rows], np.searchsorted(judged, codes[rows])
    best = np.zeros(len(schema.columns))
    for values, source, levels in zip(sample.T, schema.sources, schema.level_counts, strict=True):
        best[source] = max(best[source], _accuracy_alone(values, classes, levels > 0))
    best[[column.name in keep for column in schema.columns]] = 0
    found = [schema.columns[at].name for at in np.argsort(-best) if best[at] >= _GIVEN_AWAY]
    if not found:
        return []
    subject = "Column" if len(found) == 1 else "Each of the columns"
    return [
        f"{subject} {listed(found)} alone gives the label away (up to {best.max():.0%} of held-out "
        "rows right, classes counting equally). If it is not known when deciding, the saving is "
        "not real: leave it out with --drop (drop= in Python)."
    ]


def _accuracy_alone(values: Floats, classes: Codes, is_category: bool) -> float:
    """Balanced accuracy when each half of the rows is labelled from the other's nearest value."""
    distinct, places, counts = np.unique(values, return_inverse=True, return_counts=True)
    if is_category:
        # Levels seen once count as one level: a case number that only frauds have is a leak.
        places = np.where(counts[places] == 1, -1, places)
    elif np.isnan(distinct[-1]):
        places = np.where(np.isnan(values), -len(values), places)
    sizes = np.bincount(classes)
    right = np.zeros(len(sizes))
    first_half = np.arange(len(values)) % 2 == 0
    for known in (first_half, ~first_half):
        seen, at = np.unique(places[known], return_inverse=True)
        votes = np.zeros((len(seen), len(sizes)))
        np.add.at(votes, (at, classes[known]), 1 / sizes[classes[known]])
        nearest = np.searchsorted((seen[1:] + seen[:-1]) / 2, places[~known])
        hit = votes.argmax(axis=1)[nearest] == classes[~known]
        right += np.bincount(classes[~known], hit, len(sizes))
    return float((right / sizes).mean())
