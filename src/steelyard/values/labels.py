"""Which of a model's classes a label belongs to."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.names import Names, plain
from steelyard.errors import InputError, did_you_mean, listed, warn
from steelyard.values.numbers import FIGURE_WORDS

#: In place of a class's position.
NO_LABEL = -1
#: What stands for no label, unless it is the name of a class.
NO_LABEL_WORDS = frozenset(map(plain, FIGURE_WORDS))


class LabelMap:
    """Matches labels in any spelling to classes, for files, frames, logs and requests alike.

    Where classes are made of several labels, `pooled` has the class of each, the positive ones
    first. A label that training did not have is then negative; otherwise it is refused.
    """

    def __init__(self, classes: Iterable[Any], pooled: Mapping[str, str] | None = None) -> None:
        self.classes = [x.item() if isinstance(x, np.generic) else x for x in classes]
        self.pooled = dict(pooled or {})
        codes = {label: code for code, label in enumerate(self.classes)}
        self._codes = codes | {label: codes[name] for label, name in self.pooled.items()}
        self._labels, self._names = list(self._codes), Names(self._codes)

    def find(self, label: Any) -> Any | None:
        """Training's own spelling of a label, or None."""
        at = self._names.find(label)
        return None if at is None else self._labels[at]

    def is_new(self, label: Any) -> bool:
        return self._names.find(label) is None and plain(label) not in NO_LABEL_WORDS

    def code(self, label: Any, column: str | None = None) -> int:
        """The position of the label's class, or `NO_LABEL`."""
        if label is not None and (known := self.find(label)) is not None:
            return self._codes[known]
        if plain(label) in NO_LABEL_WORDS:
            return NO_LABEL
        if self.pooled:
            return self._codes[next(reversed(self.pooled))]
        raise self._refusal([label], column)

    def codes(self, labels: Any, column: str | None = None) -> NDArray[np.intp]:
        """The `code` of each row, with a warning of new labels that count as negative."""
        labels = labels if hasattr(labels, "dtype") else np.array(labels, object)
        places, distinct = pd.factorize(labels)
        if note := self.check(distinct.tolist(), column):
            warn(note, code="unknown_label", column=column)
        return np.array([*map(self.code, distinct.tolist()), NO_LABEL], np.intp)[places]

    def as_classes(self, labels: NDArray[Any]) -> pd.Series:
        """Each label's class. One that would be refused stays as it is."""
        known = (x for x in pd.unique(labels) if self.pooled or not self.is_new(x))
        classes = {x: self.classes[code] for x in known if (code := self.code(x)) != NO_LABEL}
        return pd.Series(labels).map(lambda label: classes.get(label, label))

    def check(self, labels: list[Any], column: str | None = None) -> str | None:
        """Refuse a table's distinct labels if they are not this model's; else perhaps a note."""
        if not (new := list(filter(self.is_new, labels))):
            return None
        if not self.pooled or all(self.find(label) is None for label in labels):
            raise self._refusal(new, column)
        return (
            f"{_holder(column)} holds {listed(new)}, which training did not. As no --positive "
            "named them, they count as negative."
        )

    def _refusal(self, new: list[Any], column: str | None) -> InputError:
        known = list(self.pooled or self.classes)
        return InputError(
            f"{_holder(column)} holds {listed(new)}, but the model knows only {listed(known)}."
            f"{did_you_mean(new[0], known)} Correct the label, leave it empty if it is not known "
            "yet, or fit a model that has seen it.",
            code="unknown_label",
            column=column,
        )


def _holder(column: str | None) -> str:
    return "The target" if column is None else f"Column {column!r}"
