"""Columns that must not become features: empty ones, row numbers, and those known only later."""

import shlex

from steelyard._support.frames import has_names
from steelyard.auto.validation.identifiers import names_rows
from steelyard.auto.validation.leakage import find_hindsight
from steelyard.auto.validation.row_numbers import counts_rows
from steelyard.auto.validation.table import TrainingTable
from steelyard.errors import InputError, listed, warn

#: The columns that `resample` adds.
PROVENANCE = ("source_row", "partner_row", "fraction", "synthetic")


def leave_out_unfit(table: TrainingTable) -> None:
    if not has_names(table.training.features):
        return
    empty = [name for name, cells in table.cells.items() if cells.isna().all()]
    if table.fewest and len(empty) == len(table.columns):
        raise InputError("Every column is empty or left out, so there is nothing to learn from.")
    if empty := [name for name in empty if table.leave_out(name, "empty")]:
        warn(f"Left out of the features, being empty in every row: {listed(empty)}.")
    if set(PROVENANCE) <= set(table.cells):
        for name in set(PROVENANCE).intersection(table.columns):
            table.leave_out(name, "provenance")
        warn(
            f"This table was written by resample; {listed(PROVENANCE)} are left out of the "
            "features. Its class shares are not the real ones, so neither are the "
            "probabilities and the cost. Use the original table."
        )


def leave_out_row_names(table: TrainingTable, spared: set[str]) -> None:
    """Identifiers and row numbers. A model would learn the order of the file from them."""
    fields = [field for field in table.tested if field.name not in spared]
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


def leave_out_hindsight(table: TrainingTable, clock: str | None) -> None:
    sample, labels = table.sample, table.training.classes.tolist()
    fields = [field for field in table.tested if field.name != clock]
    for found in find_hindsight(fields, sample.codes, sample.weights):
        name = found.field.name
        if table.leave_out(name, "hindsight"):
            table.say(
                f"{name!r} is left out, for it gives the label away: "
                f"{found.evidence(sample.codes, sample.weights, labels)}. If it really is known "
                f"when deciding, overrule that with {option('keep', name)}.",
                loudly=True,
            )


def option(name: str, column: str) -> str:
    return f"--{name} {shlex.quote(column)} ({name}= in Python)"
