"""The classes that a target column holds, whatever their spellings."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import ANSWERS, TRUTHS, fold, plain
from steelyard.decisions.costs import label_position
from steelyard.errors import InputError, listed
from steelyard.tables.reader import MOST_CLASSES
from steelyard.values.labels import NO_LABEL, NO_LABEL_WORDS, LabelMap

_NUMBER = re.compile(r"[-+]?[$€£]?[\d.,]*\d(e[-+]?\d+)?%?")
_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,17}")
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
    """The classes among counted spellings, which come from `count_labels`.

    Attributes
    ----------
    classes : dict
        The class of each spelling that is a label.
    counts : dict
        Rows in each class.
    pooled : dict
        Where several labels make one class, the class of each label: the positive ones first.
    unlabelled : int
    notes : list of str
    """

    def __init__(
        self,
        spellings: Mapping[str, int],
        column: str,
        classes: dict[str, Any],
        notes: list[str],
        pooled: Mapping[str, str] | None = None,
    ) -> None:
        if not classes:
            raise InputError(f"Column {column!r} holds no labels. Is it the right --target?")
        counts: Counter[Any] = Counter()
        for spelling, label in classes.items():
            counts[label] += spellings[spelling]
        self.classes, self.counts = classes, dict(sorted(counts.items()))
        self.spelling_notes, self.notes, self.pooled = notes, list(notes), dict(pooled or {})
        self.unlabelled = sum(spellings.values()) - counts.total()
        if self.unlabelled:
            rows = "1 row has" if self.unlabelled == 1 else f"{self.unlabelled:,} rows have"
            self.notes.append(f"Left out: {rows} no label in column {column!r}.")

    @classmethod
    def found(
        cls,
        spellings: Mapping[str, int],
        column: str,
        *,
        as_text: bool = False,
        positive: Sequence[str] = (),
    ) -> "Labels":
        """Integers or booleans if all are, unless `as_text`; else each its commonest spelling.

        Given `positive` labels, they make one class and the rest another.
        """
        groups: dict[str, list[str]] = {}
        for spelling in _commonest_first(spellings):
            groups.setdefault(plain(spelling), []).append(spelling)
        # `NA` can be a class among words, but not among numbers or beside yes and no.
        rest = set(groups) - NO_LABEL_WORDS
        closed = len(rest) > 1 and all(key in ANSWERS or _NUMBER.fullmatch(key) for key in rest)
        missing = NO_LABEL_WORDS if closed else _NEVER_LABELS
        groups = {key: texts for key, texts in groups.items() if key not in missing}
        labels: dict[str, Any] = {key: texts[0] for key, texts in groups.items()}
        if not as_text and all(map(_INTEGER.fullmatch, groups)):
            labels = {key: int(key) for key in groups}
        elif not as_text and groups.keys() <= TRUTHS.keys():
            labels = {key: ANSWERS[key] for key in groups}
        classes = {text: labels[key] for key, texts in groups.items() for text in texts}
        _check_classes({x[0]: sum(spellings[text] for text in x) for x in groups.values()}, column)

        notes = _merged(classes, column) + [
            f"In column {column!r}, {label!r} is read as a class. If it stands for no label, pass "
            f"--missing {label!r}."
            for key, label in labels.items()
            if key in NO_LABEL_WORDS - {"none"} and len(labels) > 2
        ]
        if not positive or len(labels) == 2:
            return cls(spellings, column, classes, notes)
        pooled = _pooled(positive, list(map(str, labels.values())))
        *_, negative = pooled.values()
        negatives = [label for label in pooled if pooled[label] == negative]
        notes.append(f"In column {column!r}, the negative class is {listed(negatives, 20)}.")
        classes = {text: pooled[str(label)] for text, label in classes.items()}
        return cls(spellings, column, classes, notes, pooled)

    @classmethod
    def known(cls, spellings: Mapping[str, int], column: str, labels: LabelMap) -> "Labels":
        """By a model's labels. Unless it pools them, others are refused."""
        texts = _commonest_first(spellings)
        note = labels.check(texts, column)
        named = {text: label for text in texts if (label := labels.find(text)) is not None}
        codes = {text: code for text in texts if (code := labels.code(text)) != NO_LABEL}
        found = {text: labels.classes[code] for text, code in codes.items()}
        notes = _merged(named, column) + ([note] if note else [])
        return cls(spellings, column, found, notes, labels.pooled)

    @property
    def map(self) -> LabelMap:
        return LabelMap(self.counts, self.pooled)

    def clean(self, column: pd.Series) -> tuple[np.ndarray, np.ndarray]:
        """The classes of the labelled rows, and which rows those are."""
        codes, spellings = pd.factorize(column)
        order = {label: position for position, label in enumerate(self.counts)}
        positions = [order.get(self.classes.get(str(text)), -1) for text in spellings]
        rows = np.array([*positions, -1])[codes]
        labels = np.array(list(order), object if isinstance(next(iter(order)), str) else None)
        return labels[rows[rows >= 0]], rows >= 0


def _commonest_first(spellings: Mapping[str, int]) -> list[str]:
    return sorted(spellings, key=lambda text: (-spellings[text], len(text), text))


def _merged(classes: Mapping[str, Any], column: str) -> list[str]:
    spellings: dict[Any, list[str]] = {}
    for spelling, label in classes.items():
        spellings.setdefault(label, []).append(spelling)
    return [
        f"In column {column!r}, {listed(texts)} are read as one label, {label!r}."
        for label, texts in spellings.items()
        if len(texts) > 1
    ]


def _pooled(positive: Sequence[str], labels: list[str]) -> dict[str, str]:
    chosen = sorted({labels[label_position(name, labels, "positive label")] for name in positive})
    if not (rest := [label for label in labels if label not in chosen]):
        raise InputError("--positive names every label. Leave out those of the negative class.")
    name = " or ".join(chosen)
    other = "not other" if fold(name) == "other" else "other"
    return dict.fromkeys(chosen, name) | dict.fromkeys(rest, rest[0] if len(rest) == 1 else other)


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
