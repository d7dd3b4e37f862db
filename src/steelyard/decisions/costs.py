"""What each decision costs, keyed by label: rows are actual, columns are decided."""

import math
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.names import locate
from steelyard._support.state import require
from steelyard.errors import InputError, did_you_mean, listed, warn

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_FORMULA = re.compile(
    rf"""(?:(?P<first>[+-]?{_NUMBER})\s*(?=[+-]))?
    (?P<sign>[+-])?\s*
    (?:(?P<before>{_NUMBER})\s*\*\s*)?
    (?P<column>.+?)
    (?:\s*\*\s*(?P<after>[+-]?{_NUMBER}))?
    (?:\s*(?P<last>[+-]\s*{_NUMBER}))?""",
    re.VERBOSE | re.DOTALL,
)


@dataclass(frozen=True)
class Cell:
    """One cost: `scale * column + constant`, or the constant alone. `text` is as it was typed."""

    text: str
    constant: float = 0.0
    column: str | None = None
    scale: float = 1.0

    @classmethod
    def parse(cls, value: object, where: str) -> "Cell":
        """Read a number, a column's name or `a*column + b`. Nothing is evaluated."""
        if isinstance(value, Cell):
            return value
        if not isinstance(value, Real | str) or not str(value).strip():
            raise InputError(
                f"The cost {where} must be a number, a column's name or 'a*column + b', not "
                f"{value!r}. Put per-row costs in a column of the table and give its name."
            )
        try:
            cell = cls(f"{float(value):.10g}", float(value))
        except ValueError:
            cell = cls._formula(str(value).strip())
        if not (math.isfinite(cell.constant) and math.isfinite(cell.scale)):
            raise InputError(f"The cost {where} is {value}; every cost must be finite.")
        return cell

    @classmethod
    def _formula(cls, text: str) -> "Cell":
        parts = _FORMULA.fullmatch(text)
        assert parts is not None  # Any text matches, if only as a column's name.
        scale = float(parts["before"] or 1) * float(parts["after"] or 1)
        constant = float(parts["first"] or 0) + float("".join((parts["last"] or "0").split()))
        return cls(text, constant, parts["column"], -scale if parts["sign"] == "-" else scale)

    def among(self, names: Sequence[str]) -> "Cell":
        """This cell, but a text such as `loss-1` is the column of that name if there is one."""
        return Cell(self.text, 0.0, self.text) if self.column and self.text in names else self

    def _check_state(self) -> None:
        require(
            isinstance(self.text, str)
            and isinstance(self.column, str | None)
            and all(isinstance(x, Real) and math.isfinite(x) for x in (self.constant, self.scale)),
            "a cost is a finite number or a column",
        )


@dataclass(frozen=True, repr=False)
class Costs:
    """The price of each decision for each actual class. Immutable.

    Build one with `Costs.binary` or `Costs.matrix`. A cell is a number (negative for a gain), the
    name of a column of the table, or `a*column + b`.

    Attributes
    ----------
    cells : rows are the actual class and columns the decided one, in the order of `labels`.
    labels : None stands for "the other class" in binary costs that have not met data yet.
    positive : the positive label of binary costs, else None.
    """

    cells: tuple[tuple[Cell, ...], ...]
    labels: tuple[Any, ...]
    positive: Any = None

    @classmethod
    def binary(
        cls,
        positive: Any,
        fn: float | str,
        fp: float | str,
        tp: float | str = 0,
        tn: float | str = 0,
    ) -> "Costs":
        """Costs for two classes: a miss (`fn`), a false alarm (`fp`), and the two right answers."""
        if positive is None:
            raise InputError("Binary costs need the positive label: the class that fn misses.")
        cells = (
            (Cell.parse(tn, "tn"), Cell.parse(fp, "fp")),
            (Cell.parse(fn, "fn"), Cell.parse(tp, "tp")),
        )
        return cls(cells, (None, _plain(positive)), _plain(positive))._vetted()

    @classmethod
    def matrix(cls, rows: Any, labels: Iterable[Any]) -> "Costs":
        """Costs for any number of classes: `rows[i][j]` is for deciding j when the truth is i."""
        names = tuple(_plain(label) for label in labels)
        if len(names) < 2 or len({str(name) for name in names}) < len(names) or None in names:
            raise InputError(f"A cost matrix needs two or more distinct labels: {listed(names)}.")
        if isinstance(rows, pd.DataFrame) and not isinstance(rows.columns, pd.RangeIndex):
            rows = _in_order_of(names, rows)
        grid = np.array(rows, dtype=object)
        if grid.shape != (len(names), len(names)):
            raise InputError(
                f"The cost matrix must have one row and one column for each of its {len(names)} "
                f"labels ({listed(names)}), but its shape is {grid.shape}."
            )
        cells = tuple(
            tuple(
                Cell.parse(value, f"of deciding {decided!r} when the truth is {actual!r}")
                for decided, value in zip(names, row, strict=True)
            )
            for actual, row in zip(names, grid, strict=True)
        )
        return cls(cells, names)._vetted()

    @classmethod
    def balanced(cls, labels: Sequence[Any], counts: Any) -> "Costs":
        """Every class matters equally in total: missing class k costs n / (K * n_k)."""
        counts = np.asarray(counts, dtype=float)
        miss = np.divide(
            counts.sum() / len(counts), counts, out=np.zeros(len(counts)), where=counts > 0
        )
        return cls.matrix(miss[:, None] * (1 - np.eye(len(counts))), labels)

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns of the table that these costs read."""
        return tuple(dict.fromkeys(c.column for row in self.cells for c in row if c.column))

    @property
    def constants(self) -> NDArray[np.float64]:
        """The matrix without its per-row parts: all of it, if `columns` is empty."""
        return np.array([[cell.constant for cell in row] for row in self.cells], dtype=float)

    def for_labels(self, labels: Sequence[Any]) -> "Costs":
        """These costs in the order and spelling of the data's labels, which must match."""
        names = tuple(_plain(label) for label in labels)
        if self.positive is not None:
            positive = self._find_positive(names)
            same_order = self.labels[positive] == self.positive
            return self._reordered([0, 1] if same_order else [1, 0], names, names[positive])
        order = locate(names, self.labels)
        unpriced = [name for name, position in zip(names, order, strict=True) if position is None]
        unused = [label for position, label in enumerate(self.labels) if position not in order]
        if unpriced or unused:
            faults = [f"the costs do not cover {listed(unpriced)}"] * bool(unpriced)
            faults += [f"the data has no {listed(unused)}"] * bool(unused)
            raise InputError(
                f"The labels of the costs do not match the data's: {' and '.join(faults)}."
                + (did_you_mean(unused[0], unpriced) if unused else "")
            )
        return self._reordered(order, names, None)

    def for_columns(self, names: Sequence[str]) -> "Costs":
        return replace(self, cells=tuple(tuple(c.among(names) for c in row) for row in self.cells))

    def _find_positive(self, names: tuple[Any, ...]) -> int:
        (position,) = locate([self.positive], names)
        if position is None:
            raise InputError(
                f"The positive label {self.positive!r} is not among the data's labels, "
                f"{listed(names)}.{did_you_mean(self.positive, names)}"
            )
        if len(names) != 2:
            raise InputError(
                f"fn and fp price two classes, but the data has {len(names)}: {listed(names)}. "
                "Give a cost matrix (Costs.matrix, or a file with --costs)."
            )
        return position

    def _reordered(self, order: Sequence[Any], labels: tuple[Any, ...], positive: Any) -> "Costs":
        return Costs(tuple(tuple(self.cells[i][j] for j in order) for i in order), labels, positive)

    def _vetted(self) -> "Costs":
        if not self.columns:
            self.vet(self.constants[None])
        return self

    def vet(self, cells: NDArray[np.float64]) -> None:
        """Refuse (rows, K, K) values that leave nothing to decide; warn if they reward errors."""
        regret = cells - np.einsum("nkk->nk", cells)[:, :, None]
        rewarded = np.argwhere((regret < 0).mean(axis=0) > 0.5)
        for actual, decided in rewarded[:1]:
            warn(
                f"Being wrong is cheaper than being right: when the truth is {self._name(actual)}, "
                f"deciding {self._name(decided)} costs {self.cells[actual][decided].text} and the "
                f"right decision {self.cells[actual][actual].text}. Check the costs; a gain is "
                "a negative cost."
            )
        never_worse = np.flatnonzero((cells <= cells.min(axis=2, keepdims=True)).all(axis=(0, 1)))
        if len(never_worse) and not len(rewarded):
            raise InputError(
                f"The decision cannot matter under {self!r}: always deciding "
                f"{self._name(never_worse[0])} is never dearer than anything else, whatever the "
                "truth. Give each kind of error a higher cost than the right answer."
            )

    def _name(self, position: int) -> str:
        if self.positive is not None and self.labels[position] != self.positive:
            return f"not {self.positive!r}"
        return repr(self.labels[position])

    def __repr__(self) -> str:
        shown = [[repr(c.text) if c.column else c.text for c in row] for row in self.cells]
        if self.positive is None:
            rows = ", ".join(f"[{', '.join(row)}]" for row in shown)
            return f"Costs.matrix([{rows}], labels={list(self.labels)!r})"
        p = self.labels.index(self.positive)
        return (
            f"Costs.binary(positive={self.positive!r}, fn={shown[p][1 - p]}, "
            f"fp={shown[1 - p][p]}, tp={shown[p][p]}, tn={shown[1 - p][1 - p]})"
        )

    def _check_state(self) -> None:
        require(
            len(self.cells) == len(self.labels) > 1
            and all(len(row) == len(self.labels) for row in self.cells)
            and all(isinstance(cell, Cell) for row in self.cells for cell in row)
            and (self.positive is None or (self.positive in self.labels and len(self.labels) == 2)),
            "the costs form a square matrix over their labels",
        )


def label_position(label: Any, labels: Sequence[Any], role: str) -> int:
    """Where a label that the user named stands among the classes."""
    (position,) = locate([label], labels)
    if position is None:
        raise InputError(
            f"The {role} {label!r} is not among the labels, {listed(labels)}."
            + did_you_mean(label, labels)
        )
    return position


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _in_order_of(labels: Sequence[Any], table: pd.DataFrame) -> Any:
    """A frame's cells, matched to the labels by its own row and column names."""
    across = locate(labels, table.columns.tolist())
    is_numbered = isinstance(table.index, pd.RangeIndex) and len(table) == len(table.columns)
    down = locate(labels, table.index.tolist())
    if is_numbered and None in down:
        down = across
    if None in across + down or table.shape != (len(labels), len(labels)):
        raise InputError(
            f"The cost table has the rows {listed(table.index)} and the columns "
            f"{listed(table.columns)}, but the labels are {listed(labels)}. Use those for both."
        )
    return table.iloc[down, across]
