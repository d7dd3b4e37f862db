"""Columns that say nothing of new rows: identifiers, row numbers and empty ones."""

import numpy as np

from steelyard._support.frames import has_names
from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.label_tests import has_trend
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.decisions.results import added_by_predict
from steelyard.errors import InputError, listed, warn
from steelyard.numerics.arrays import Floats, Ints

#: The columns that `resample` adds.
PROVENANCE = ("source_row", "partner_row", "fraction", "synthetic")
_FEWEST_ROWS = 12
_FEWEST_STEPS = 20
_FEWEST_BATCHES = 15
_FEW_RUNS = 6
_NEARLY_ALL = 0.95


def leave_out_unfit(table: TrainingTable) -> None:
    if not has_names(table.training.features):
        return
    empty = [name for name, cells in table.cells.items() if cells.isna().all()]
    if table.fewest and len(empty) == len(table.columns):
        raise InputError("Every column is empty or left out, so there is nothing to learn from.")
    if empty := [name for name in empty if table.leave_out(name, "empty")]:
        warn(f"Left out of the features, being empty in every row: {listed(empty)}.")
    ours = set(added_by_predict(list(table.cells))).intersection(table.columns)
    if added := [x for x in table.cells if x in ours and table.leave_out(x, "prediction")]:
        warn(f"Left out of the features, being what predict added: {listed(added)}.")
    if set(PROVENANCE) <= set(table.cells):
        for name in set(PROVENANCE).intersection(table.columns):
            table.leave_out(name, "provenance")
        warn(
            f"This table was written by resample; {listed(PROVENANCE)} are left out of the "
            "features. Its class shares are not the real ones, so neither are the "
            "probabilities and the cost. Use the original table."
        )


def leave_out_identifiers(table: TrainingTable, spared: set[str]) -> None:
    """Identifiers and row numbers. A model would learn the order of the file from them."""
    fields = [field for field in table.tested if field.name not in spared | table.recurring]
    if has_names(table.training.features):
        found = [field.name for field in fields if names_rows(field, table.sample.codes)]
        found = found if len(found) <= len(table.columns) - table.fewest else []
        if found := [name for name in found if table.leave_out(name, "identifier")]:
            warn(
                f"Left out of the features: {listed(found)}. With a different value in "
                "nearly every row, that is an identifier, which says nothing of new rows."
            )
    for field in fields:
        evidence = field.name in table.columns and counts_rows(field, table.sample.codes)
        if evidence and table.leave_out(field.name, "row number"):
            table.say(
                f"{field.name!r} is left out, for it only follows the file's order: {evidence}. "
                f"If it is a real measurement, overrule that with {option('keep', field.name)}.",
                loudly=True,
            )
    if len(table.fields) < len(table.sample.fields):
        table.resample()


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
    if crowded or (of_one_length and serials[0] >= 1e12):
        return True
    is_proposed = field.named_as_id or (of_one_length and field.named_as_individual)
    return is_proposed and (
        field.ends_abruptly
        or _is_serial_by_class(field.values, codes)
        or not has_trend(field.places, codes)
    )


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
