"""Checks on costs once they have met the rows."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import scipy

from steelyard._support.frames import is_frame, to_pandas
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError, SteelyardWarning, warn
from steelyard.numerics.arrays import Codes, Flags, Floats

# A handful of rare rows may well share one amount.
_FEWEST_ROWS_TO_TELL = 10
_ROWS_TRIED = 40
_ROWS_NAMED = 3


class CostColumnCheck:
    """Counts the rows with a missing or a harmfully negative cost, over any number of batches."""

    def __init__(self, costs: Costs) -> None:
        self._costs, self._rows = costs, 0
        self._missing: Counter[str] = Counter()
        self._negative: Counter[str] = Counter()
        self._first_negative: dict[str, list[int]] = {name: [] for name in costs.columns}

    def add(self, columns: Mapping[str, Floats]) -> None:
        for name, rewarded in rewarded_mistakes(self._costs, columns).items():
            self._negative[name] += int(rewarded.sum())
            first = self._first_negative[name]
            numbers = np.flatnonzero(rewarded)[: _ROWS_NAMED - len(first)] + self._rows + 1
            first += numbers.tolist()
        for name, values in columns.items():
            self._missing[name] += int(np.isnan(values).sum())
        self._rows += max(map(len, columns.values()), default=0)

    def warnings(self) -> list[SteelyardWarning]:
        found = []
        for name, count in (+self._missing).items():
            message = (
                f"Cost column {name!r} is missing in {count:,} of {self._rows:,} rows. They were "
                "priced at its mean over the training rows of each class."
            )
            found.append(SteelyardWarning(message, code="missing_cost", column=name))
        for name, count in (+self._negative).items():
            first = self._first_negative[name]
            message = (
                f"Cost column {name!r} is below 0 in {count:,} of {self._rows:,} rows (first in "
                f"data row {', '.join(map(str, first))}), where it would make a mistake cheaper "
                "than the right decision. It was priced as 0 there. To say so, or to price refunds "
                f"at their size, write max({name}, 0) or abs({name}) in the costs."
            )
            found.append(SteelyardWarning(message, code="negative_cost", column=name, row=first[0]))
        return found


def class_costs(costs: Costs, actual: int, columns: Mapping[str, Floats]) -> tuple[Floats, Flags]:
    """(rows, decided) costs in one class, and the rows that are priced with 0 for a value below 0.

    Those are the rows, such as refunds, in which a mistake would count as a gain. A miss that costs
    less than checking a small amount is no such mistake: it would be at 0 too.
    """
    given = _values(costs, actual, columns)
    if not any((x < 0).any() for x in columns.values()):
        return given, np.zeros(len(given), bool)
    at_zero = _values(costs, actual, {name: np.maximum(x, 0) for name, x in columns.items()})
    with np.errstate(invalid="ignore"):  # A formula may be undefined at 0.
        regret, at_most = (x - x[:, [right_decision(costs, actual)]] for x in (given, at_zero))
    refunds = np.asarray((regret < np.minimum(at_most, 0)).any(axis=1))
    return np.where(refunds[:, None], at_zero, given), refunds


def right_decision(costs: Costs, actual: int) -> int:
    """The class's own label, or the action that is cheapest for it when much is at stake."""
    if not costs.actions:
        return actual
    return int(_values(costs, actual, dict.fromkeys(costs.columns, np.array([1e9]))).argmin())


def _values(costs: Costs, actual: int, columns: Mapping[str, Floats]) -> Floats:
    size = len(next(iter(columns.values())))
    return np.column_stack([np.broadcast_to(x.value(columns), size) for x in costs.cells[actual]])


def rewarded_mistakes(costs: Costs, columns: Mapping[str, Floats]) -> dict[str, Flags]:
    """For each column with values below 0, the rows in which `class_costs` takes them as 0."""
    if not (negative := {name: x < 0 for name, x in columns.items() if (x < 0).any()}):
        return {}
    refunds = np.any([class_costs(costs, at, columns)[1] for at in range(len(costs.labels))], 0)
    return {name: flags & refunds for name, flags in negative.items()}


def without_refunds(costs: Costs, columns: Mapping[str, Floats]) -> dict[str, Floats]:
    """Training's cost columns, with 0 for refunds. Amounts that are mostly below 0 are refused."""
    stakes = dict(columns)
    for name, refunds in rewarded_mistakes(costs, columns).items():
        if refunds.mean() > 0.5:
            raise InputError(
                f"Cost column {name!r} is below 0 in most rows, which makes a mistake cheaper than "
                f"the right decision. If its sign only marks a debit, write abs({name}).",
                code="negative_cost",
                column=name,
            )
        stakes[name] = np.where(refunds, 0.0, columns[name])
    return stakes


def refuse_scaled(name: str, values: Floats, X: Any) -> None:
    """Refuse a column of the table that bears the mark of a common scaler."""
    known = values[~np.isnan(values)]
    if len(known) < 5:
        return
    low, median, high = np.quantile(known, [0.25, 0.5, 0.75])
    is_varied = len(np.unique(known[:1000])) > 20
    if abs(known.mean()) < 0.1 and abs(known.std() - 1) < 0.1:
        mark = "mean 0, deviation 1"
    elif is_varied and np.allclose([median, high - low], [0, 1], atol=1e-6):
        mark = "median 0, quartiles 1 apart"
    elif is_varied and np.allclose([known.min(), known.max()], [0, 1]) and _all_span_one(X):
        mark = "from 0 to 1, like every column"
    else:
        return
    raise InputError(
        f"Cost column {name!r} looks standardised ({mark}), so it no longer holds prices. Put the "
        "estimator that takes costs around the scaler, not behind it."
    )


def _all_span_one(X: Any) -> bool:
    """One column from 0 to 1 may be a true share. If all are, they were scaled."""
    if not is_frame(X):
        return False
    numbers = to_pandas(X).select_dtypes("number", exclude="timedelta").astype(float)
    ends = np.column_stack([numbers.min(), numbers.max()])
    varied = ends[ends[:, 0] < ends[:, 1]]
    return len(varied) > 1 and np.allclose(varied, [0, 1])


def refuse_leakage(name: str, values: Floats, codes: Codes, labels: Sequence[Any]) -> None:
    """Refuse a column that is filled in for some classes and blank for the others."""
    counts = np.bincount(codes, minlength=len(labels))
    filled = np.where(np.isnan(values), 0.0, values)
    for code in np.argsort(-counts)[: max(1, np.count_nonzero(counts >= _FEWEST_ROWS_TO_TELL))]:
        own = filled[codes == code]
        recorded = filled != np.median(own)  # The blank may be missing, 0 or a placeholder.
        inside, total = recorded[codes == code].sum(), recorded.sum()
        outside, others = total - inside, len(codes) - len(own)
        if (
            outside >= 0.2 * others
            and inside <= 0.02 * min(outside, len(own))
            and scipy.stats.hypergeom.cdf(inside, len(codes), len(own), total) < 1e-4
        ):
            raise InputError(
                f"Cost column {name!r} gives the label away (target leakage): it is recorded for "
                f"{outside:,} rows of other classes and for {inside:,} of the {len(own):,} "
                f"{labels[code]!r} rows. A cost must be known when deciding: use what is at stake "
                "in every row, such as the amount, or a fixed number."
            )


def warn_of_idle_actions(cells: Floats, actions: Sequence[Any]) -> None:
    """Name each action that is the cheapest under no probabilities, for any of these rows."""
    by_stake = np.argsort(np.ptp(cells, axis=(1, 2)), kind="stable")
    tried = cells[by_stake[np.unique(np.linspace(0, len(cells) - 1, _ROWS_TRIED).astype(int))]]
    for at, action in enumerate(actions):
        if not any(_largest_margin(matrix, at) > 1e-9 for matrix in tried[::-1]):
            warn(
                f"The action {action!r} is never worth taking: whatever the probabilities, another "
                "is as cheap or cheaper. It can be decided only where a limit bars the others."
            )


def _largest_margin(matrix: Floats, action: int) -> float:
    """The most by which an action can undercut all others, as a share of the costs' range."""
    from scipy.optimize import linprog  # Slow to import, and only a fit needs it.

    excess = (matrix[:, [action]] - np.delete(matrix, action, axis=1)).T / (np.ptp(matrix) or 1)
    # The unknowns are the probabilities, then the margin.
    sums_to_one = np.r_[np.ones(len(matrix)), 0]
    best = linprog(
        sums_to_one - 1,
        np.column_stack([excess, np.ones(len(excess))]),
        np.zeros(len(excess)),
        sums_to_one[None],
        [1],
        [*[(0, 1)] * len(matrix), (None, None)],
    )
    return -float(best.fun)
