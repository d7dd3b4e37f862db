"""Columns that say nothing of new rows: identifiers, row numbers and empty ones."""

import numpy as np

from steelyard._support.frames import has_names
from steelyard.auto.validation.fields import Field, ends_abruptly
from steelyard.auto.validation.label_tests import FEWEST, NEARLY_ALL
from steelyard.auto.validation.probe import improves_probe
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.decisions.results import added_by_predict
from steelyard.errors import InputError, listed, warn
from steelyard.numerics.arrays import Floats, Ints

#: The columns that `resample` adds.
PROVENANCE = ("source_row", "partner_row", "fraction", "synthetic")
_FEWEST_STEPS = 40


def leave_out_non_features(table: TrainingTable) -> None:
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
        found = [field.name for field in fields if _names_rows(field, table)]
        found = found if len(found) <= len(table.columns) - table.fewest else []
        if found := [name for name in found if table.leave_out(name, "identifier")]:
            warn(
                f"Left out of the features: {listed(found)}. With a different value in "
                "nearly every row, that is an identifier, which says nothing of new rows."
            )
    for field in fields:
        evidence = field.name in table.columns and _counts_rows(field, table.sample.codes)
        if evidence and table.leave_out(field.name, "row number"):
            table.warn(
                f"{field.name!r} is left out, for it only follows the file's order: {evidence}. "
                f"If it is a real measurement, overrule that with {option('keep', field.name)}."
            )
    if len(table.fields) < len(table.sample.fields):
        table.resample()


def _names_rows(field: Field, table: TrainingTable) -> bool:
    """Whether the column has a value for (nearly) each row, and they look like names or serials."""
    codes, known = table.sample.codes, ~np.isnan(field.values)
    if len(codes) < FEWEST or 2 * len(field.distinct) <= len(codes):
        return False
    if field.kind == "category":  # Each class may start them anew.
        names = np.unique((field.places * (codes.max() + 1) + codes)[known])
        return len(names) >= NEARLY_ALL * len(codes)
    serials = np.unique(field.values[known])
    if not field.is_whole or len(serials) < NEARLY_ALL * len(codes):
        return False
    # Prices can be as long as account numbers, but hardly ever as long as card numbers.
    are_cards = serials[0] >= 1e12 and np.ptp(np.log10(serials).astype(int)) == 0
    if are_cards or _are_serial(field.values[known], np.zeros_like(codes[known])):
        return True
    # Ids that were drawn at random are spread evenly. Their name proposes, and the rows decide.
    is_proposed = (field.named_as_id or field.named_as_individual) and ends_abruptly(serials)
    others = [x for x in table.tested if x is not field]
    return is_proposed and not improves_probe(field, others, codes)


def _counts_rows(field: Field, codes: Ints) -> str | None:
    """The evidence that the column only follows the file's order, if it does.

    Held-out rows cannot tell, as they come from the same file. A measurement by which the file was
    sorted is no such column: it has ties and uneven steps.
    """
    if len(field.distinct) < FEWEST or not field.is_whole or np.isnan(field.distinct[-1]):
        return None
    steps, changes = np.diff(field.values), np.diff(codes) != 0
    step = np.median(steps)
    if step and np.mean(steps == step) >= NEARLY_ALL and len(field.distinct) >= _FEWEST_STEPS:
        restarts = steps * step < 0
        # Many runs with mixed labels count something real, such as each machine's cycles.
        if 2 * restarts.sum() < FEWEST or not changes[~restarts].any():
            return "it goes on by the same step from each row to the next, or starts again"
    if changes.sum() < len(np.unique(codes)) and (steps.min() >= 0 or steps.max() <= 0):
        return "it runs on from the first row to the last, and the classes lie one above the other"
    if _are_serial(field.values, codes):
        return "within each class it holds serial numbers, close together and never repeated"
    return None


def _are_serial(values: Floats, classes: Ints) -> bool:
    """Measurements that often lie one apart also coincide, about half as often. Serials do not.

    This needs no order, so it holds after the rows have been shuffled or sampled.
    """
    order = np.lexsort((values, classes))
    steps = np.diff(values[order])[np.diff(classes[order]) == 0]
    if not steps.any() or steps.max() >= 2**53:
        return False
    ties, closest = (steps == 0).sum(), (steps == np.gcd.reduce(steps.astype(np.int64))).sum()
    return bool(closest >= min(_FEWEST_STEPS, len(steps)) and ties <= (1 - NEARLY_ALL) * closest)
