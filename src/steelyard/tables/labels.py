"""The classes that a target column holds, whatever their spellings."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import fold
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.tables.limits import MOST_CLASSES
from steelyard.tables.numbers import MISSING_WORDS

_NUMBER = re.compile(r"[-+]?[$€£]?[\d.,]*\d(e[-+]?\d+)?%?")
_ANSWERS = {"yes", "no", "y", "n", "true", "false", "t", "f"}
_NEVER_LABELS = {"", "null", "nan", "<na>", "#n/a"}


def count_labels(column: pd.Series) -> Counter[str]:
    """Rows for each spelling, with "" for none. Counts of batches can be added."""
    counts = Counter({str(label): int(rows) for label, rows in column.value_counts().items()})
    counts[""] += int(column.isna().sum())
    check_spellings(counts, str(column.name))
    return +counts


def check_spellings(spellings: Mapping[str, int], column: str) -> None:
    """Refuse a target that cannot be classes, before a stream has gathered millions of them."""
    if len(spellings) > 10 * MOST_CLASSES:
        _check_classes(spellings, column)


class Labels:
    """The classes among counted spellings. Each keeps its commonest spelling.

    Parameters
    ----------
    spellings : mapping
        From `count_labels`.
    column : str
        The target's name, for messages.
    known : iterable, optional
        A model's classes. They give the spellings, and any other label is refused.

    Attributes
    ----------
    counts : dict
        Rows in each class.
    classes : dict
        The class of each spelling that is a label.
    unlabelled : int
    notes : list of str
    """

    def __init__(
        self, spellings: Mapping[str, int], column: str, known: Iterable[Any] | None = None
    ) -> None:
        groups: dict[str, list[str]] = {}
        for spelling in sorted(spellings, key=lambda text: (-spellings[text], len(text), text)):
            groups.setdefault(fold(spelling), []).append(spelling)
        self._known = None if known is None else np.asarray(list(known))
        names = {} if self._known is None else {fold(k): k for k in self._known.tolist()}

        # `NA` can be a class among words, but not among numbers or beside yes and no.
        rest = set(groups) - MISSING_WORDS
        closed = bool(names) or (len(rest) > 1 and all(map(_is_number_or_answer, rest)))
        gaps = (set(groups) & (MISSING_WORDS if closed else _NEVER_LABELS)) - set(names)
        self.unlabelled = sum(spellings[text] for key in gaps for text in groups.pop(key))
        if names and (strangers := [texts[0] for key, texts in groups.items() if key not in names]):
            raise InputError(
                f"Column {column!r} holds {listed(strangers)}, but the model knows only "
                f"{listed(names.values())}.{did_you_mean(strangers[0], names.values())} "
                "Correct or remove those rows, or fit a model that has seen them."
            )
        labels = names or {key: texts[0] for key, texts in groups.items()}
        self.classes = {text: labels[key] for key, texts in groups.items() for text in texts}
        counts = {labels[k]: sum(map(spellings.__getitem__, t)) for k, t in groups.items()}
        self.counts = dict(sorted(counts.items()))
        if not counts:
            raise InputError(f"Column {column!r} holds no labels. Is it the right --target?")
        if not names:
            _check_classes(counts, column)

        self.notes = [
            f"In column {column!r}, {listed(texts)} are read as one label, {labels[key]!r}."
            for key, texts in groups.items()
            if len(texts) > 1
        ]
        if not names and len(counts) > 2:
            self.notes += [
                f"In column {column!r}, {labels[key]!r} is read as a class. If it stands for no "
                f"label, pass --missing {labels[key]!r}."
                for key in groups
                if key in MISSING_WORDS - {"none"}
            ]
        if self.unlabelled:
            rows = "1 row has" if self.unlabelled == 1 else f"{self.unlabelled:,} rows have"
            self.notes.append(f"Left out: {rows} no label in column {column!r}.")

    def clean(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The classes of the labelled rows, and which rows those are."""
        codes, spellings = pd.factorize(column)
        classes = np.array([*(self.classes.get(str(text)) for text in spellings), None], object)
        labelled = np.array([label is not None for label in classes])[codes]
        y = classes[codes[labelled]]
        return (y if self._known is None else y.astype(self._known.dtype)), labelled


def _is_number_or_answer(key: str) -> bool:
    return key in _ANSWERS or _NUMBER.fullmatch(key) is not None


def _check_classes(counts: Mapping[str, int], column: str) -> None:
    numbers = [key for key in map(fold, counts) if len(key) < 40 and _NUMBER.fullmatch(key)]
    scattered = len(counts) > 20 and 2 * len(counts) > sum(counts.values())
    fractions = len(counts) > 50 and any("." in key or "," in key for key in numbers)
    if len(numbers) > 0.9 * len(counts) and (len(counts) > MOST_CLASSES or scattered or fractions):
        raise InputError(
            f"Column {column!r} holds {len(counts):,} distinct numbers. Predicting a quantity is "
            "regression, which Steelyard does not do: choose a --target that holds classes, or "
            "cut this one into a few."
        )
    if len(counts) > MOST_CLASSES:
        raise InputError(
            f"Column {column!r} holds {len(counts):,} distinct labels; the limit is "
            f"{MOST_CLASSES:,} classes. Is it the right --target?"
        )
    if len(counts) == 1:
        raise InputError(
            f"Every labelled row in column {column!r} is {listed(counts)}. "
            "Learning needs rows of at least two classes."
        )
