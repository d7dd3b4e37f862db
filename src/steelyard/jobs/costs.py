"""From the cost options of a command to `Costs`."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steelyard.decisions.costs import Costs, label_position
from steelyard.decisions.formulas import Cell
from steelyard.errors import InputError, listed

if TYPE_CHECKING:
    from steelyard.auto import AutoCostClassifier

BALANCED = "No costs were given, so they are balanced: each class matters equally."
_DRESSED_NUMBER = re.compile(r"-?[$€£¥]?[\d.,]+ ?[$€£¥%]?")


@dataclass(frozen=True)
class CostRequest:
    """Costs as typed: the cells of two classes, or a file, or nothing."""

    positive: Sequence[str] = ()
    fn: str | None = None
    fp: str | None = None
    tp: str | None = None
    tn: str | None = None
    file: Path | None = None
    decimal: str | None = field(default=None, compare=False)  # The file's, where it is in doubt.

    def __post_init__(self) -> None:
        if self.file is not None and (self._typed or self.positive):
            raise InputError(
                "--costs gives every cost, so it cannot go with --positive, --fn, --fp, --tp or "
                "--tn. Use the file or the options."
            )
        if self._typed and (self.fn is None or self.fp is None):
            raise InputError(
                "Give both --fn (the cost of a miss) and --fp (the cost of a false alarm)."
            )

    @cached_property
    def _typed(self) -> dict[str, Any]:
        texts = {"fn": self.fn, "fp": self.fp, "tp": self.tp, "tn": self.tn}
        cells = {name: Cell.parse(x, f"--{name}") for name, x in texts.items() if x is not None}
        for name, cell in cells.items():
            if cell.columns and _DRESSED_NUMBER.fullmatch(cell.text):
                raise InputError(
                    f"--{name} {cell.text!r} is not a plain number. Write it as 1500.5 is written, "
                    "with no comma, currency or percent sign."
                )
        return cells

    @cached_property
    def _matrix(self) -> Costs | None:
        if self.file is None:
            return None
        from steelyard.tables.costsfile import read_costs  # A slip in an option does not wait.

        return read_costs(self.file, self.decimal)

    @property
    def columns(self) -> set[str]:
        """The names that may be cost columns: `loss-1` is a formula, or else a column."""
        rows = self._matrix.cells if self._matrix else [self._typed.values()]
        return {name for row in rows for cell in row for name in cell.possible_columns}

    def costs(
        self,
        counts: Mapping[Any, float],
        positive: Any = None,
        pooled: Mapping[str, str] | None = None,
    ) -> tuple[Costs | None, list[str]]:
        """The costs (None if none were asked for), and notes on what was assumed.

        `counts` has the size of each class; `positive` is the class to assume, else the rarer.
        `pooled` has the class of each label, where classes are made of several.
        """
        if self._matrix or not (self._typed or self.positive):
            return self._matrix, []
        labels = list(counts)
        if len(labels) != 2:
            raise InputError(
                f"--fn and --fp are for two classes, but there are {len(labels)}: {listed(labels)}"
                ". Give a cost matrix with --costs FILE, fit with a --positive for each label to "
                "catch, or pass a word that stands for no label to --missing."
            )
        notes = []
        if self.positive:
            positive = self._positive_class(labels, pooled or {})
        elif positive is None:
            positive = min(reversed(labels), key=counts.__getitem__)
            notes.append(f"No --positive was given, so the rarer class, {positive!r}, is positive.")
        if self._typed:
            return Costs.binary(positive, **self._typed), notes
        balanced = Costs.balanced(labels, list(counts.values())).constants
        at = labels.index(positive)
        notes.append(BALANCED)
        return Costs.binary(positive, fn=balanced[at, 1 - at], fp=balanced[1 - at, at]), notes

    def for_model(self, model: "AutoCostClassifier") -> Costs | None:
        """In place of a fitted model's own, with its positive class unless one is named."""
        if self.positive and self.fn is None:
            raise InputError("To change the model's costs, give --fn and --fp with --positive.")
        own, positive = model.pricing_.costs, model.pricing_.costs.positive
        if positive is None and len(own.labels) == 2:
            positive = own.labels[1 - model.policy_.negative]
        shares = dict(zip(own.labels, model.pricing_.priors, strict=True))
        return self.costs(shares, positive, model.pooled_labels_)[0]

    def _positive_class(self, labels: list[Any], pooled: Mapping[str, str]) -> Any:
        names = list(dict.fromkeys([*pooled, *labels]))
        named = {names[label_position(name, names, "positive label")] for name in self.positive}
        positive, *others = {pooled.get(name, name) for name in named}
        members = {label for label in pooled if pooled[label] == positive}
        if others or not (named >= members or positive in named):
            raise InputError(
                f"--positive must name the labels of one class, and the classes are "
                f"{listed(labels)}. To pool labels otherwise, fit again."
            )
        return positive
