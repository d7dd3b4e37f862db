"""Truth and decisions, matched by label and counted."""

import warnings
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.exceptions import UndefinedMetricWarning

from steelyard._support.names import locate
from steelyard.errors import InputError, listed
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


class ConfusionCounts(NamedTuple):
    """The weight of each outcome, for each class against the rest."""

    labels: list[Any]
    true_positives: Floats
    false_negatives: Floats
    false_positives: Floats
    true_negatives: Floats

    @property
    def support(self) -> Floats:
        return self.true_positives + self.false_negatives


def counts_by_class(y_true: Any, y_pred: Any, labels: Any, sample_weight: Any) -> ConfusionCounts:
    """Of these labels, or else of all that occur, sorted."""
    found, counts = confusion(y_true, y_pred, sample_weight)
    if labels is None:
        labels = sorted(found, key=lambda label: (isinstance(label, str), label))
    labels = np.asarray(labels, dtype=object).tolist()
    places = [len(found) if at is None else at for at in locate(labels, found)]
    if all(at == len(found) for at in places) and len(found) > 1:
        raise InputError(f"labels names none of those that occur, which are {listed(found)}.")
    errors = counts - np.diag(np.diag(counts))
    right, missed, wrong = (x[places] for x in (np.diag(counts), errors.sum(1), errors.sum(0)))
    # Summed and not subtracted, so that no rows gives exactly 0 under any weights.
    true_negatives = np.array(
        [np.delete(counts.sum(axis=1) - counts[:, at], at).sum() for at in places]
    )
    return ConfusionCounts(labels, right, missed, wrong, true_negatives)


def share(part: Floats, rest: Floats, name: str, zero_division: Any) -> Floats:
    """`part / (part + rest)`. A share of no rows is `zero_division`; "warn" is 0 and a warning."""
    whole, warns = part + rest, zero_division == "warn"
    if warns and not whole.all():
        message = f"{name} is ill-defined for a class, for lack of rows, and set to 0."
        warnings.warn(message, UndefinedMetricWarning, stacklevel=3)
    undefined = np.full(len(whole), 0.0 if warns else float(zero_division))
    return np.divide(part, whole, out=undefined, where=whole > 0)
