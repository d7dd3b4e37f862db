"""Rows on their way through a policy: scored, then decided."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.display import Displayed
from steelyard._support.formatting import grouped_number
from steelyard.decisions.pricing import take_cells
from steelyard.numerics.arrays import Flags, Floats, Ints

_ADDED = re.compile(r"decision|p_.+|gain|rank|novel|reason_(code_)?\d+|contribution_.+")
_RECORDED = ("decided_at", "shadow_decision", "shadow_model")


class Expected(NamedTuple):
    """What a policy expects of some rows, before any limit.

    Attributes
    ----------
    penalised : `costs`, raised where a rule other than cost speaks against a decision. The
        least of these is chosen.
    novel : whether the row is diverted, and so priced as not normal.
    costs : (rows, decided) expected costs.
    flags, gains : the best decision other than the default, and by how much it beats that.
    """

    penalised: Floats
    novel: Flags
    costs: Floats
    flags: Ints
    gains: Floats


@dataclass(frozen=True, eq=False, kw_only=True)
class Scored:
    """All that a policy needs to know of some rows.

    Attributes
    ----------
    probabilities : (rows, classes).
    cells : (rows or 1, actual, decided) costs.
    outside : the rows that lie outside the normal class, if the model has a novelty check.
    weights : how many real rows each stands for.
    times : seconds since 1970 on the local clock, if the rows have dates.
    marked : the rows that a random audit has drawn, if there is one.
    returning : the rows with an id that training saw, if the model has rates of ids.
    """

    probabilities: Floats
    cells: Floats
    outside: Flags | None = None
    weights: Floats | None = None
    times: Floats | None = None
    marked: Flags | None = None
    returning: Flags | None = None

    def __len__(self) -> int:
        return len(self.probabilities)

    @cached_property
    def expected_by(self) -> dict[object, Expected]:
        """What each policy has worked out for these rows. No copy of them inherits it."""
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @property
    def row_weights(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def risks(self, negative: int) -> Floats:
        """The score: each row's probability of any class but the negative one."""
        return np.asarray(np.delete(self.probabilities, negative, axis=1).sum(axis=1))

    @classmethod
    def stacked(cls, parts: Sequence[Self]) -> Self:
        first = parts[0]
        cells = first.cells
        if len(cells) > 1 or any(not np.array_equal(cells, x.cells) for x in parts):
            cells = np.concatenate(
                [np.broadcast_to(x.cells, (len(x), *cells.shape[1:])) for x in parts]
            )
        by_row = {k: np.concatenate([getattr(x, k) for x in parts]) for k in first._by_row()}
        return replace(first, cells=cells, **by_row)

    def _by_row(self) -> dict[str, Any]:
        found = {field.name: getattr(self, field.name) for field in fields(self)}
        return {k: v for k, v in found.items() if k != "cells" and isinstance(v, np.ndarray)}

    def take(self, rows: Any) -> Self:
        taken = {name: values[rows] for name, values in self._by_row().items()}
        return replace(self, cells=take_cells(self.cells, rows), **taken)


@dataclass(frozen=True, eq=False, repr=False)
class Decisions(Displayed):
    """One entry a row.

    Attributes
    ----------
    decision, codes : the decided label or action, and its position in `classes_` or the actions.
    probabilities : (rows, classes), in the order of `classes`.
    expected_cost : of the decision.
    gain : what the best flag is expected to save on the default decision; negative for a loss.
        Under a requirement, by how much the row passes its rule.
    rank : 1 for the largest gain.
    novel : whether the row was diverted for lying outside the normal class.
    audit : whether its outcome is to be found out whatever the decision; None with no audit.
    """

    decision: NDArray[Any]
    codes: Ints
    probabilities: Floats
    expected_cost: Floats
    gain: Floats
    rank: Ints
    novel: Flags
    classes: tuple[Any, ...]
    audit: Flags | None = None
    index: Any = None

    def columns(self) -> dict[str, NDArray[Any]]:
        columns = {"decision": self.decision}
        columns |= {f"p_{x}": p for x, p in zip(self.classes, self.probabilities.T, strict=True)}
        columns |= {x: getattr(self, x) for x in ("expected_cost", "gain", "rank", "novel")}
        return columns if self.audit is None else columns | {"audit": self.audit}

    def to_frame(self) -> pd.DataFrame:
        """The columns that `steelyard predict` adds, under the index of the rows."""
        return pd.DataFrame(self.columns(), index=self.index)

    def _facts(self) -> dict[str, str]:
        counts = pd.Series(self.decision).value_counts()
        decided = [f"{rows:,} {str(name)!r}" for name, rows in counts.head(6).items()]
        return {
            "Rows": f"{len(self.codes):,}",
            "Decided": ", ".join(decided if len(counts) <= 6 else [*decided, "…"]),
            "Expected cost": f"{grouped_number(self.expected_cost.sum(), 4)} in all",
        }

    def _table(self) -> pd.DataFrame:
        return self.to_frame()


def added_by_predict(columns: Sequence[str]) -> list[str]:
    """In a table that `predict` wrote, its own columns. They begin with `decision`."""
    always = [name for name in columns if name in ("expected_cost", "audit")]
    if not always or "decision" not in columns:
        return []
    if "decided_at" in columns:  # The service's record.
        checksum = "answer_model" if "answer_model" in columns else "model"  # A car has one too.
        always += [name for name in columns if name in (*_RECORDED, checksum)]
    last = columns[list(columns).index("decision") :]
    return [*always, *(name for name in last if _ADDED.fullmatch(str(name)))]
