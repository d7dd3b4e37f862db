"""From a user's table to the rows that a search or a comparison may learn from."""

from dataclasses import replace

from steelyard.auto.fitted import FittedModel
from steelyard.auto.rows import Rows
from steelyard.auto.validation.checks import check_table
from steelyard.auto.validation.columns import choose_columns
from steelyard.auto.validation.preparation import prepare
from steelyard.errors import warn
from steelyard.estimator.base import Training


def validate(model: FittedModel, training: Training, most: int, seed: int) -> tuple[Training, Rows]:
    """The rows as given and as prepared, at most `most` of a class; the model notes the choices."""
    training = choose_columns(model, training)
    rows, weights, copies = prepare(training, model.schema_, most, seed)
    kind = "stratified" if training.groups is None else "grouped"
    model.validation_ = {"kind": kind if training.times is None else "forward", "copies": copies}
    if copies >= 0.01 * len(weights):
        warn(
            f"{copies:,} of the {len(weights):,} rows are copies of another. "
            "Copies count as one row with a weight, and are held out together."
        )
    for finding in check_table(model.schema_, rows.matrix, rows.codes, training.classes.tolist()):
        warn(finding)
    return replace(training, weights=weights), rows
