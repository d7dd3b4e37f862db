"""Which columns become features."""

from dataclasses import replace

import numpy as np

from steelyard._support.frames import has_names, select_columns, to_pandas
from steelyard.auto.fitted import FittedModel
from steelyard.auto.validation.identifiers import find_identifiers
from steelyard.errors import InputError, listed, warn
from steelyard.estimator.base import Training
from steelyard.features.schema import TableSchema

#: The columns that `resample` adds.
PROVENANCE = ("source_row", "partner_row", "fraction", "synthetic")


def choose_columns(model: FittedModel, training: Training) -> Training:
    """Set the model's schema, and leave out the columns that it must not ask of later rows."""
    features = training.features
    schema = TableSchema.fit(features, training.codes)
    if isinstance(features, np.ndarray):  # Keep the numbers that they had before `drop`.
        named = zip(schema.columns, model.used_columns_, strict=True)
        schema = TableSchema(tuple(replace(column, name=f"x{at}") for column, at in named))
    names, unfit, model.identifiers_ = list(schema.kinds), [], []
    if has_names(features):
        frame = to_pandas(features)
        if unfit := [name for name, empty in zip(names, frame.isna().all(), strict=True) if empty]:
            warn(f"Left out of the features, being empty in every row: {listed(unfit)}.")
        if set(PROVENANCE) <= set(names):
            unfit += PROVENANCE
            warn(
                f"This table was written by resample; {listed(PROVENANCE)} are left out of the "
                "features. Its class shares are not the real ones, so neither are the "
                "probabilities and the cost. Use the original table."
            )
        spared = {*unfit, *model.pricing_.costs.columns}
        found = (names[at] for at in find_identifiers(frame, schema))
        model.identifiers_ = [name for name in found if name not in spared]
    if model.identifiers_:
        warn(
            f"Left out of the features: {listed(model.identifiers_)}. With a different value in "
            "nearly every row, that is an identifier, which says nothing of new rows."
        )
    left_out = {*unfit, *model.identifiers_}
    kept = [at for at, name in enumerate(names) if name not in left_out]
    if not kept:
        raise InputError("Every column is empty or left out, so there is nothing to learn from.")
    model.schema_ = TableSchema(tuple(schema.columns[at] for at in kept))
    model.used_columns_ = model.used_columns_[kept]
    return replace(training, features=select_columns(features, kept))
