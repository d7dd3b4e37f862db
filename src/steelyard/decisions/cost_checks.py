"""Checks on costs once they have met the rows."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy

from steelyard._support.frames import is_frame, to_pandas
from steelyard.errors import InputError, warn
from steelyard.numerics.arrays import Codes, Floats

# A handful of rare rows may well share one amount.
_FEWEST_ROWS_TO_TELL = 10
_ROWS_TRIED = 40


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


def refuse_hindsight(name: str, values: Floats, codes: Codes, labels: Sequence[Any]) -> None:
    """Refuse a column that is filled in for some classes and blank for the others."""
    counts = np.bincount(codes, minlength=len(labels))
    filled = np.where(np.isnan(values), 0.0, values)
    for code in np.argsort(-counts)[: max(1, np.count_nonzero(counts >= _FEWEST_ROWS_TO_TELL))]:
        own = filled[codes == code]
        recorded = filled != np.median(own)  # The blank may be a gap, 0 or a placeholder.
        inside, total = recorded[codes == code].sum(), recorded.sum()
        outside, others = total - inside, len(codes) - len(own)
        if (
            outside >= 0.2 * others
            and inside <= 0.02 * min(outside, len(own))
            and scipy.stats.hypergeom.cdf(inside, len(codes), len(own), total) < 1e-4
        ):
            raise InputError(
                f"Cost column {name!r} gives the label away: it is recorded for {outside:,} rows "
                f"of other classes and for {inside:,} of the {len(own):,} {labels[code]!r} rows. A "
                "cost must be known when deciding: use what is at stake in every row, such as "
                "the amount, or a fixed number."
            )


def warn_of_idle_actions(cells: Floats, actions: Sequence[Any]) -> None:
    """Name each action that is the cheapest under no probabilities, for any of these rows."""
    by_stake = np.argsort(np.ptp(cells, axis=(1, 2)), kind="stable")
    tried = cells[by_stake[np.unique(np.linspace(0, len(cells) - 1, _ROWS_TRIED).astype(int))]]
    for at, action in enumerate(actions):
        if not any(_widest_lead(matrix, at) > 1e-9 for matrix in tried[::-1]):
            warn(
                f"The action {action!r} is never worth taking: whatever the probabilities, another "
                "is as cheap or cheaper. It can be decided only where a limit bars the others."
            )


def _widest_lead(matrix: Floats, action: int) -> float:
    """The most by which an action can undercut all others, as a share of the costs' range."""
    from scipy.optimize import linprog  # Slow to import, and only a fit needs it.

    excess = (matrix[:, [action]] - np.delete(matrix, action, axis=1)).T / (np.ptp(matrix) or 1)
    # The unknowns are the probabilities, then the lead.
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
