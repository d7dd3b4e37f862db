"""Costs met with a table: the numbers that each row's decisions cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_series
from pandas.api.types import is_list_like

from steelyard._support.formatting import plain_number
from steelyard._support.frames import (
    as_table,
    column_at,
    column_names,
    find_columns,
    has_names,
    is_frame,
)
from steelyard._support.state import require_array
from steelyard.decisions.cost_checks import (
    CostColumnCheck,
    class_costs,
    refuse_leakage,
    refuse_scaled,
    warn_of_idle_actions,
    without_refunds,
)
from steelyard.decisions.costs import Costs
from steelyard.errors import ROW, InputError, listed, refuse_rows, warn
from steelyard.numerics.arrays import Codes, Floats
from steelyard.values.column_format import ColumnFormat
from steelyard.values.series import infer_kinds, number_column


@dataclass(frozen=True, eq=False)
class Pricing:
    """Costs in the order of a model's classes, with what the training rows say about them.

    Attributes
    ----------
    costs : the costs, with the data's labels in the data's order.
    priors : each class's share of the training rows.
    typical : for each cost column, its mean in each class. It stands in for a missing value.
    balanced : whether the costs were derived from the priors because none were given.
    """

    costs: Costs
    priors: Floats
    typical: dict[str, Floats]
    balanced: bool

    @classmethod
    def fit(
        cls,
        costs: Costs | None,
        X: Any,
        classes: Any,
        codes: Codes,
        weights: Floats,
        takes_actions: bool = False,
    ) -> "Pricing":
        """Check the costs against the training rows. None means balanced costs."""
        totals = np.bincount(codes, weights, len(classes))
        priors = totals / totals.sum()
        if costs is None:
            return cls(Costs.balanced(classes, totals), priors, {}, True)
        costs = match_costs(costs, classes, X)
        if not takes_actions:
            refuse_actions(costs, "This method")
        columns = read_cost_columns(costs, X)
        for name, values in columns.items():
            refuse_scaled(name, values, X)
            refuse_leakage(name, values, codes, costs.labels)
        stakes = without_refunds(costs, columns).items()
        typical = {name: _class_means(name, x, codes, weights, len(classes)) for name, x in stakes}
        pricing = cls(costs, priors, typical, False)
        cells = pricing.cells_of(columns)
        costs.vet(cells)
        if costs.actions:
            warn_of_idle_actions(cells, costs.actions)
        else:
            pricing._warn_if_swapped(cells, codes, weights)
        return pricing

    @classmethod
    def untrained(cls, costs: Costs, totals: Floats, X: Any = None) -> "Pricing":
        """Costs that already match the classes, for rows X that come with no training rows."""
        columns = read_cost_columns(costs, X)
        typical = {name: np.full(len(totals), x.mean()) for name, x in columns.items()}
        return cls(costs, totals / totals.sum(), typical, False)

    def with_costs(self, costs: Costs | None, X: Any = None) -> "Pricing":
        """Other costs for the same classes, with no training rows needed. None means balanced."""
        if costs is None:
            if self.balanced:
                return self
            balanced = Costs.balanced(self.costs.labels, self.priors)
            return replace(self, costs=balanced, balanced=True)
        if costs is self._last_meant[0] or self._means(costs):
            self._last_meant[0] = costs
            return self
        return replace(self, costs=match_costs(costs, self.costs.labels, X), balanced=False)

    @cached_property
    def _last_meant(self) -> list[Costs | None]:
        """Comparing costs takes longer than scoring a row, and each call brings the same ones."""
        return [None]

    def _means(self, costs: Costs) -> bool:
        """Whether these are the same costs: then a formula is read as it was, in any table."""
        own, other = self.costs, match_costs(costs, self.costs.labels, None)

        def typed(of: Costs) -> Any:
            cells = [(cell.text, cell.constant) for row in of.cells for cell in row]
            return cells, of.positive, of.actions

        return typed(own) == typed(other)

    def cells(self, X: Any, formats: Mapping[str, ColumnFormat] | None = None) -> Floats:
        """(rows, actual, decided) costs; a single row if they are the same for all."""
        return self.checked_cells(read_cost_columns(self.costs, X, formats))

    def checked_cells(self, columns: Mapping[str, Floats]) -> Floats:
        """The same from the cost columns' values, with warnings of refunds and missing values."""
        if not all((values >= 0).all() for values in columns.values()):
            for name, values in columns.items():
                missing = np.flatnonzero(np.isnan(values))
                if len(missing) and name not in self.typical:
                    raise InputError(
                        f"Cost column {name!r} is missing in {ROW}, and no training rows have it "
                        "to estimate it from. Fill it in.",
                        code="missing_value",
                        column=name,
                        row=missing[0] + 1,
                    )
            check = CostColumnCheck(self.costs)
            check.add(columns)
            for warning in check.warnings():
                warn(warning)
        return self.cells_of(columns)

    def cells_of(self, columns: Mapping[str, Floats]) -> Floats:
        """The same again, with no such warnings."""
        n_rows, typical = max(map(len, columns.values()), default=1), self.typical
        cells = np.tile(self.costs.constants, (n_rows, 1, 1))
        for actual, row in enumerate(self.costs.cells if columns else ()):
            if not any(cell.columns for cell in row):
                continue
            filled = {
                name: np.where(np.isnan(x), typical[name][actual], x) if name in typical else x
                for name, x in columns.items()
            }
            cells[:, actual] = values = class_costs(self.costs, actual, filled)[0]
            if not np.isfinite(values).all():
                at, decided = np.argwhere(~np.isfinite(values))[0]
                cell = row[decided]
                read = ", ".join(f"{x} is {plain_number(filled[x][at])}" for x in cell.columns)
                raise InputError(
                    f"The cost {cell.text!r} is not finite in {ROW}, where {read}. Correct "
                    "the row, or bound the formula with min or max.",
                    code="undefined_cost",
                    column=cell.columns[0],
                    row=at + 1,
                )
        return cells

    @property
    def mean_cells(self) -> Floats:
        """(actual, decided) costs at the columns' training means in each actual class."""
        unknown = dict.fromkeys(self.costs.columns, np.ones(len(self.priors)))
        means = unknown | self.typical
        rows = enumerate(self.costs.cells)
        return np.array(
            [[c.value({k: means[k][at] for k in c.columns}) for c in x] for at, x in rows]
        )

    @cached_property
    def right_decisions(self) -> tuple[int, ...]:
        """For each class, the decision that is right for it: its label, or its cheapest action."""
        if not self.costs.actions:
            return tuple(range(len(self.priors)))
        return tuple(np.nan_to_num(self.mean_cells, nan=np.inf).argmin(axis=1).tolist())

    @property
    def default(self) -> int:
        """What an unflagged row gets: what is right for the negative class, else the commonest."""
        return self.right_decisions[default_class(self.costs, self.priors)]

    @property
    def rarest(self) -> int:
        """The smallest class that has weight; of equals, the last."""
        return int(np.flatnonzero(self.priors == self.priors[self.priors > 0].min())[-1])

    def _warn_if_swapped(self, cells: Floats, codes: Codes, weights: Floats) -> None:
        rare, common = self.rarest, int(self.priors.argmax())
        # By row, for the mean of a formula such as abs(amount) is not its value at the mean.
        totals = np.bincount(codes, weights * miss_costs(cells, codes), len(self.priors))
        miss = {at: totals[at] / (self.priors[at] * weights.sum()) for at in (rare, common)}
        if miss[rare] < 0.999 * miss[common] and self.priors[rare] < 0.8 * self.priors[common]:
            labels = self.costs.labels
            warn(
                f"Missing the rare class {labels[rare]!r} costs {plain_number(miss[rare], 4)}, "
                f"less than the {plain_number(miss[common], 4)} for an error on the common class "
                f"{labels[common]!r}. Check that the costs (fn and fp, or rows and columns) "
                "are not swapped."
            )

    def _check_state(self) -> None:
        for values in (self.priors, *self.typical.values()):
            require_array(values, "a figure by class", shape=(len(self.costs.labels),))


def default_class(costs: Costs, shares: Floats) -> int:
    if costs.positive is None:
        return int(shares.argmax())
    return 1 - costs.labels.index(costs.positive)


def match_costs(costs: Costs, labels: Sequence[Any], X: Any) -> Costs:
    """The costs in the order of these labels, naming this table's columns."""
    if not isinstance(costs, Costs):
        raise InputError(
            f"costs must be made by Costs.binary or Costs.matrix, not a {type(costs).__name__}: "
            "a bare matrix does not say which class each row and column stands for."
        )
    costs, X = costs.for_labels(labels), _as_frame(X)
    return costs.for_columns(column_names(X)) if has_names(X) else costs


def refuse_actions(costs: Costs | None, who: str) -> None:
    if isinstance(costs, Costs) and costs.actions:
        raise InputError(
            f"{who} needs decisions that are labels, but the costs have the actions "
            f"{listed(costs.actions)}. Use AutoCostClassifier (steelyard fit), "
            "LeastCostClassifier, or decide on any model's probabilities."
        )


def _as_frame(data: Any) -> Any:
    """Cost columns may also come as a dict of columns, or as one named series."""
    if is_frame(data):
        return data
    if isinstance(data, Mapping) and all(map(is_list_like, data.values())):
        return pd.DataFrame({name: np.asarray(values) for name, values in data.items()})
    return data.to_frame() if is_into_series(data) else data


def read_cost_columns(
    costs: Costs, X: Any, formats: Mapping[str, ColumnFormat] | None = None
) -> dict[str, Floats]:
    if not costs.columns:
        return {}
    if X is None:
        raise InputError(f"The costs read column {costs.columns[0]!r}: pass the table as data=.")
    X = as_table(_as_frame(X))
    why = "which the costs name"
    if not has_names(X):
        why += ". Pass a data frame, and put this estimator around a pipeline, not inside it"
    positions = find_columns(costs.columns, column_names(X), why)
    columns = {
        name: number_column(X, position, (formats or {}).get(name))
        for name, position in zip(costs.columns, positions, strict=True)
    }
    for name, values in columns.items():
        refuse_rows(np.isinf(values), f"Cost column {name!r} is not finite in {ROW}.", name)
    return columns


def cost_formats(costs: Costs, X: Any) -> dict[str, ColumnFormat]:
    """How a table, whose cost columns have been read, writes each of them."""
    if not (names := costs.columns):
        return {}
    columns = [column_at(X, at) for at in find_columns(names, column_names(X), "")]
    return {name: found[1] for name, found in zip(names, infer_kinds(names, columns), strict=True)}


def cost_cells(costs: Costs, X: Any) -> Floats:
    """(rows or 1, actual, decided) costs, for rows that come with no training rows."""
    even = np.full(len(costs.labels), 1 / len(costs.labels))
    return Pricing(costs, priors=even, typical={}, balanced=False).cells(X)


def expected_costs(proba: Floats, cells: Floats) -> Floats:
    """(rows, decided) expected costs under (rows or 1, actual, decided) cells."""
    return np.einsum("...a,...ad->...d", proba, cells)


def take_cells(cells: Floats, rows: Any) -> Floats:
    """The cells of some rows, whether or not costs differ by row."""
    return cells if len(cells) == 1 else cells[rows]


def costs_of_truth(cells: Floats, codes: Codes) -> Floats:
    """(rows, decided): what each decision costs, given each row's actual class."""
    return cells[0, codes] if len(cells) == 1 else cells[np.arange(len(codes)), codes]


def regrets(cells: Floats) -> Floats:
    """What each decision costs beyond the right one, never below 0."""
    return np.maximum(cells - np.einsum("nkk->nk", cells)[:, :, None], 0.0)


def miss_costs(cells: Floats, codes: Codes) -> Floats:
    """What getting each row wrong costs: its mean regret over the wrong decisions."""
    return costs_of_truth(regrets(cells), codes).sum(axis=1) / (cells.shape[1] - 1)


def _class_means(name: str, values: Floats, codes: Codes, weights: Floats, size: int) -> Floats:
    known = ~np.isnan(values) & (weights > 0)
    if not known.any():
        raise InputError(f"Cost column {name!r} is empty in every training row.")
    totals = np.bincount(codes[known], (weights * values)[known], size)
    counts = np.bincount(codes[known], weights[known], size)
    overall = np.full(size, totals.sum() / counts.sum())
    return np.divide(totals, counts, out=overall, where=counts > 0)
