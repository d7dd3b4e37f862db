"""Costs met with a table: the numbers that each row's decisions cost."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from narwhals.dependencies import is_into_series

from steelyard._support.frames import as_table, column_names, find_columns, has_names, number_column
from steelyard._support.state import require_array
from steelyard.decisions.cost_checks import refuse_hindsight, refuse_scaled
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError, warn
from steelyard.numerics.arrays import Codes, Floats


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
        cls, costs: Costs | None, X: Any, classes: Any, codes: Codes, weights: Floats
    ) -> "Pricing":
        """Check the costs against the training rows. None means balanced costs."""
        totals = np.bincount(codes, weights, len(classes))
        priors = totals / totals.sum()
        if costs is None:
            return cls(Costs.balanced(classes, totals), priors, {}, True)
        costs = match_costs(costs, classes, X)
        columns = read_cost_columns(costs, X)
        typical = {}
        for name, values in columns.items():
            refuse_scaled(name, values, X)
            refuse_hindsight(name, values, codes, costs.labels)
            typical[name] = _class_means(name, values, codes, weights, len(classes))
        pricing = cls(costs, priors, typical, False)
        costs.vet(_fill_cells(costs, columns, typical))
        pricing._warn_if_swapped()
        return pricing

    @classmethod
    def untrained(cls, costs: Costs, totals: Floats) -> "Pricing":
        """Costs that already match the classes, with no training rows to fill a gap from."""
        return cls(costs, totals / totals.sum(), {}, False)

    def with_costs(self, costs: Costs | None, X: Any = None) -> "Pricing":
        """Other costs for the same classes, with no training rows needed. None means balanced."""
        if costs is None:
            if self.balanced:
                return self
            return replace(
                self, costs=Costs.balanced(self.costs.labels, self.priors), balanced=True
            )
        return replace(self, costs=match_costs(costs, self.costs.labels, X), balanced=False)

    def cells(self, X: Any) -> Floats:
        """(rows, actual, decided) costs; a single row if they are the same for all."""
        return cost_cells(self.costs, X, self.typical)

    def cells_of(self, columns: Mapping[str, Floats]) -> Floats:
        """The same, from the values of the cost columns."""
        return _fill_cells(self.costs, columns, self.typical)

    @property
    def mean_cells(self) -> Floats:
        """(actual, decided) costs averaged over the training rows of each actual class."""
        return self.cells_of(dict.fromkeys(self.typical, np.array([np.nan])))[0]

    @property
    def default(self) -> int:
        """The class that an unflagged row gets: the negative one, else the commonest."""
        return default_class(self.costs, self.priors)

    @property
    def rarest(self) -> int:
        """The smallest class that has weight; of equals, the last."""
        return int(np.flatnonzero(self.priors == self.priors[self.priors > 0].min())[-1])

    def _warn_if_swapped(self) -> None:
        rare, common = self.rarest, int(self.priors.argmax())
        miss = regrets(self.mean_cells[None])[0].sum(axis=1) / (len(self.priors) - 1)
        if miss[rare] < miss[common] and self.priors[rare] < 0.8 * self.priors[common]:
            labels = self.costs.labels
            warn(
                f"Missing the rare class {labels[rare]!r} costs {miss[rare]:.4g}, less than the "
                f"{miss[common]:.4g} for an error on the common class {labels[common]!r}. Check "
                "that the costs (fn and fp, or rows and columns) are not swapped."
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
    costs = costs.for_labels(labels)
    if costs.columns and has_names(X := _as_frame(X)):
        return costs.for_columns(column_names(X))
    return costs


def _as_frame(data: Any) -> Any:
    """Cost columns may also come as a dict of columns, or as one named series."""
    if isinstance(data, Mapping):
        return pd.DataFrame({name: np.asarray(values) for name, values in data.items()})
    return data.to_frame() if is_into_series(data) else data


def read_cost_columns(costs: Costs, X: Any) -> dict[str, Floats]:
    if not costs.columns:
        return {}
    if X is None:
        raise InputError(f"The costs read column {costs.columns[0]!r}: pass the table as data=.")
    X = as_table(_as_frame(X))
    why = "which the costs name"
    if not has_names(X):
        why += ". Pass a data frame, and put this estimator around a pipeline, not inside it"
    elif any(sign in name for name in costs.columns for sign in "/*+^("):
        why += ". A cost is a number, a column, or a formula such as 0.5*amount+2"
    positions = find_columns(costs.columns, column_names(X), why)
    columns = {n: number_column(X, p) for n, p in zip(costs.columns, positions, strict=True)}
    for name, values in columns.items():
        for row in np.flatnonzero(np.isinf(values))[:1]:
            raise InputError(f"Cost column {name!r} is not finite in row {row + 1:,}.")
    return columns


def cost_cells(costs: Costs, X: Any, typical: Mapping[str, Floats] | None = None) -> Floats:
    """(rows or 1, actual, decided) costs. A gap is filled from `typical`, or else refused."""
    columns = read_cost_columns(costs, X)
    for name, values in columns.items():
        gaps = np.flatnonzero(np.isnan(values))
        if len(gaps) and name not in (typical or {}):
            raise InputError(
                f"Cost column {name!r} is missing in {len(gaps):,} rows, first row {gaps[0] + 1:,}"
                ", and there are no training rows to estimate it from. Fill it in."
            )
        if len(gaps):
            warn(
                f"Cost column {name!r} is missing in {len(gaps):,} of {len(values):,} rows. They "
                "were priced at its mean over the training rows of each class."
            )
    return _fill_cells(costs, columns, typical or {})


def _fill_cells(
    costs: Costs, columns: Mapping[str, Floats], typical: Mapping[str, Floats]
) -> Floats:
    n_rows = max(map(len, columns.values()), default=1)
    cells = np.tile(costs.constants, (n_rows, 1, 1))
    for actual, row in enumerate(costs.cells):
        for decided, cell in enumerate(row):
            if cell.column:
                values = columns[cell.column]
                if cell.column in typical:
                    values = np.where(np.isnan(values), typical[cell.column][actual], values)
                cells[:, actual, decided] += cell.scale * values
    return cells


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
    return np.divide(
        totals, counts, out=np.full(size, totals.sum() / counts.sum()), where=counts > 0
    )
