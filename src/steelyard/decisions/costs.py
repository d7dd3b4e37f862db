"""What each decision costs, keyed by label: rows are actual, columns are decided."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.names import locate, locate_one
from steelyard._support.state import require
from steelyard.decisions.formulas import Cell
from steelyard.errors import InputError, did_you_mean, listed, warn


@dataclass(frozen=True, repr=False)
class Costs:
    """The price of each decision for each actual class. Immutable.

    Build one with `Costs.binary` or `Costs.matrix`. A cell is a number (negative for a gain), the
    name of a column of the table, or a formula such as `min(amount, 500) + 15`.

    Attributes
    ----------
    cells : rows are the actual class and columns the decision, in the order of `labels` and
        `decisions`.
    labels : None stands for "the other class" in binary costs that have not met data yet.
    positive : the positive label of binary costs, else None.
    actions : what can be decided, if that is not the labels; else None.

    Examples
    --------
    >>> costs = Costs.binary(positive="fraud", fn="amount", fp=5, tp=5)
    >>> costs.positive
    'fraud'
    """

    cells: tuple[tuple[Cell, ...], ...]
    labels: tuple[Any, ...]
    positive: Any = None
    actions: tuple[Any, ...] | None = None

    @classmethod
    def binary(
        cls,
        positive: Any,
        fn: float | str,
        fp: float | str,
        tp: float | str = 0,
        tn: float | str = 0,
    ) -> "Costs":
        """Costs for two classes. Each is a number, a column or a formula.

        Parameters
        ----------
        positive : the label to catch.
        fn, fp : the cost of a miss, and of a false positive.
        tp, tn : the cost of a catch, and of a rightly passed row.
        """
        if positive is None:
            raise InputError("Binary costs need the positive label: the class that fn misses.")
        cells = (
            (Cell.parse(tn, "tn"), Cell.parse(fp, "fp")),
            (Cell.parse(fn, "fn"), Cell.parse(tp, "tp")),
        )
        return cls(cells, (None, _plain(positive)), _plain(positive))._vetted()

    @classmethod
    def matrix(
        cls, rows: Any, labels: Iterable[Any], actions: Iterable[Any] | None = None
    ) -> "Costs":
        """Costs for any number of classes.

        Parameters
        ----------
        rows : list of lists
            `rows[i][j]` is the cost of deciding j when the truth is i.
        labels : the class of each row.
        actions : list, optional
            What each column decides, such as approve, review and decline. By default the labels.
        """
        names = _distinct(labels, "labels")
        offered = names if actions is None else _distinct(actions, "actions")
        if isinstance(rows, pd.DataFrame) and not isinstance(rows.columns, pd.RangeIndex):
            rows = _in_order_of(names, offered, rows)
        grid = np.array(rows, dtype=object)
        if grid.shape != (len(names), len(offered)):
            raise InputError(
                f"The cost matrix must have one row for each of its {len(names)} labels "
                f"({listed(names)}) and one column for each decision ({listed(offered)}), but its "
                f"shape is {grid.shape}."
                + (" To name other columns, pass actions=." if actions is None else "")
            )
        order = locate(names, offered)
        if len(offered) == len(names) and None not in order:
            grid, offered = grid[:, np.array(order)], names
        parsed = tuple(
            tuple(
                Cell.parse(value, f"of deciding {decided!r} when the truth is {actual!r}")
                for decided, value in zip(offered, row, strict=True)
            )
            for actual, row in zip(names, grid, strict=True)
        )
        return cls(parsed, names, actions=None if offered is names else offered)._vetted()

    @classmethod
    def balanced(cls, labels: Sequence[Any], counts: Any) -> "Costs":
        """Every class matters equally in total: missing class k costs n / (K * n_k)."""
        counts = np.asarray(counts, dtype=float)
        miss = np.divide(
            counts.sum() / len(counts), counts, out=np.zeros(len(counts)), where=counts > 0
        )
        return cls.matrix(miss[:, None] * (1 - np.eye(len(counts))), labels)

    @property
    def decisions(self) -> tuple[Any, ...]:
        """What the matrix's columns stand for: the actions, or else the labels."""
        return self.actions or self.labels

    @cached_property
    def columns(self) -> tuple[str, ...]:
        """The columns of the table that these costs read."""
        return tuple(dict.fromkeys(x for row in self.cells for c in row for x in c.columns))

    @cached_property
    def constants(self) -> NDArray[np.float64]:
        """The matrix, with 0 for a cell that reads a column."""
        return np.array([[cell.constant for cell in row] for row in self.cells], dtype=float)

    def for_labels(self, labels: Sequence[Any]) -> "Costs":
        """These costs in the order and spelling of the data's labels, which must match."""
        names = tuple(_plain(label) for label in labels)
        if self.positive is not None:
            positive = label_position(self.positive, names, "positive label", "data's labels")
            if len(names) != 2:
                raise InputError(
                    f"fn and fp price two classes, but the data has {len(names)}: {listed(names)}. "
                    "Give a cost matrix (Costs.matrix, or a file with --costs)."
                )
            same_order = self.labels[positive] == self.positive
            return self._reordered([0, 1] if same_order else [1, 0], names, names[positive])
        order = locate(names, self.labels)
        unpriced = [name for name, position in zip(names, order, strict=True) if position is None]
        unused = [label for position, label in enumerate(self.labels) if position not in order]
        if unpriced or unused:
            faults = [f"the costs do not cover {listed(unpriced)}"] if unpriced else []
            if unused:
                faults.append(f"the data has no {listed(unused)}")
            raise InputError(
                f"The labels of the costs do not match the data's: {' and '.join(faults)}."
                + (did_you_mean(unused[0], unpriced) if unused else "")
            )
        return self._reordered(order, names, None)

    def names(self, positions: Any) -> NDArray[Any]:
        """The decisions at these positions."""
        has_text = any(isinstance(name, str) for name in self.decisions)
        return np.array(self.decisions, dtype=object if has_text else None)[positions]

    def position_of(self, decision: Any, role: str) -> int:
        """Where a decision that the user named stands among the columns."""
        among = "actions" if self.actions else "labels"
        return label_position(decision, self.decisions, role, among)

    def for_columns(self, names: Sequence[str]) -> "Costs":
        return replace(self, cells=tuple(tuple(c.among(names) for c in row) for row in self.cells))

    def _reordered(self, order: Sequence[Any], labels: tuple[Any, ...], positive: Any) -> "Costs":
        across = range(len(self.actions)) if self.actions else order
        cells = tuple(tuple(self.cells[i][j] for j in across) for i in order)
        return Costs(cells, labels, positive, self.actions)

    def _vetted(self) -> "Costs":
        if not self.columns:
            self.vet(self.constants[None])
        return self

    def vet(self, cells: NDArray[np.float64]) -> None:
        """Refuse values that leave nothing to decide; warn if they reward errors."""
        right = cells.min(axis=2) if self.actions else np.einsum("nkk->nk", cells)
        regret = cells - right[:, :, None]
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
            at = never_worse[0]
            name = repr(self.actions[at]) if self.actions else self._name(at)
            raise InputError(
                f"The decision cannot matter under {self!r}: always deciding "
                f"{name} is never dearer than anything else, "
                "whatever the truth. Give each kind of error a higher cost than the right answer."
            )

    def _name(self, position: int) -> str:
        if self.positive is not None and self.labels[position] != self.positive:
            return f"not {self.positive!r}"
        return repr(self.labels[position])

    def __repr__(self) -> str:
        shown = [[repr(c.text) if c.columns else c.text for c in row] for row in self.cells]
        if self.positive is None:
            rows = ", ".join(f"[{', '.join(row)}]" for row in shown)
            actions = f", actions={list(self.actions)!r}" if self.actions else ""
            return f"Costs.matrix([{rows}], labels={list(self.labels)!r}{actions})"
        p = self.labels.index(self.positive)
        return (
            f"Costs.binary(positive={self.positive!r}, fn={shown[p][1 - p]}, "
            f"fp={shown[1 - p][p]}, tp={shown[p][p]}, tn={shown[1 - p][1 - p]})"
        )

    def _check_state(self) -> None:
        require(
            len(self.cells) == len(self.labels) > 1
            and all(len(row) == len(self.decisions) > 1 for row in self.cells)
            and (self.positive is None or (self.positive in self.labels and len(self.labels) == 2)),
            "the costs form a matrix over their labels and decisions",
        )


def label_position(label: Any, labels: Sequence[Any], role: str, among: str = "labels") -> int:
    """Where a label that the user named stands among the classes."""
    position = locate_one(label, labels)
    if position is None:
        raise InputError(
            f"The {role} {label!r} is not among the {among}, {listed(labels)}."
            + did_you_mean(label, labels)
        )
    return position


def _plain(label: Any) -> Any:
    return label.item() if isinstance(label, np.generic) else label


def _distinct(given: Iterable[Any], what: str) -> tuple[Any, ...]:
    names = tuple(_plain(name) for name in given)
    if len(names) < 2 or len({str(name) for name in names}) < len(names) or None in names:
        raise InputError(f"A cost matrix needs two or more distinct {what}: {listed(names)}.")
    return names


def _in_order_of(labels: Sequence[Any], decisions: Sequence[Any], table: pd.DataFrame) -> Any:
    """A frame's cells, matched by its own row and column names."""
    across = locate(decisions, table.columns.tolist())
    down = locate(labels, table.index.tolist())
    if isinstance(table.index, pd.RangeIndex) and len(table) == len(labels) and None in down:
        down = across if decisions is labels else list(range(len(labels)))
    if None in across + down or table.shape != (len(labels), len(decisions)):
        raise InputError(
            f"The cost table has the rows {listed(table.index)} and the columns "
            f"{listed(table.columns)}, but the labels are {listed(labels)} and the decisions "
            f"{listed(decisions)}. Use those, or name other columns with actions=."
        )
    return table.iloc[down, across]
