"""Truth and decisions, matched by label and counted."""

from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import locate
from steelyard.errors import InputError
from steelyard.estimator.inputs import as_labels, check_weights
from steelyard.numerics.arrays import Floats, Ints


def encode(*vectors: Any) -> tuple[list[Any], list[Ints]]:
    """The labels that occur, as the first vector spells them, and each vector's positions."""
    labels: list[Any] = []
    encoded = []
    for vector in vectors:
        codes, found = pd.factorize(as_labels(vector), sort=True)
        known = locate(found.tolist(), labels)
        labels += [x for x, at in zip(found.tolist(), known, strict=True) if at is None]
        encoded.append(np.array(locate(found.tolist(), labels), dtype=np.intp)[codes])
    if len({len(codes) for codes in encoded}) > 1 or not labels:
        lengths = " and ".join(f"{len(codes):,}" for codes in encoded)
        raise InputError(f"Truth and decisions need the same rows, at least one; got {lengths}.")
    return labels, encoded


def confusion(y: Any, decided: Any, sample_weight: Any) -> tuple[list[Any], Floats]:
    """The labels, and (actual, decided) weights with a spare, empty class at the end."""
    labels, (actual, chosen) = encode(y, decided)
    counts = np.zeros((len(labels) + 1, len(labels) + 1))
    np.add.at(counts, (actual, chosen), check_weights(sample_weight, len(actual)))
    return labels, counts
