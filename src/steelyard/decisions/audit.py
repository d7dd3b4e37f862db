"""A random audit: rows whose outcome is to be found out whatever is decided for them."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from pandas.util import hash_array

from steelyard._support.names import by_value
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import expected_costs
from steelyard.decisions.results import Scored
from steelyard.errors import InputError
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.values.cells import value_text

_FEWEST_DISTINCT = 0.8


def audit_share(audit: Any) -> float:
    """0 for no audit."""
    if audit is None:
        return 0.0
    if isinstance(audit, bool) or not (isinstance(audit, Real) and 0 <= float(audit) <= 1):
        raise InputError(f"audit is a share of the rows, such as 0.02, not {audit!r}.")
    return float(audit)


def draw_audit(
    share: float, seed: int, features: Floats, times: Floats | None, ids: Iterable[pd.Series]
) -> Flags:
    """By a hash of each row, so that its mark is the same in any batch, order or format.

    A smaller share marks some of the same rows.
    """
    hashes = _hashes(features, seed)
    if times is not None:
        hashes = hash_array(hashes + np.nan_to_num(times.round(3)).view(np.uint64))
    for cells in ids:
        known = cells.notna().to_numpy()
        texts = np.array([by_value(value_text(cell)) for cell in cells[known].tolist()], object)
        hashes[known] = hash_array(hashes[known] + hash_array(texts, categorize=False))
    return np.asarray(hash_array(hashes) >> np.uint64(11) < share * 2**53)


def rows_repeat(features: Floats, n_rows: int) -> bool:
    """Whether so many rows had few distinct features, so that a fair draw needs their ids too."""
    return len(pd.unique(_hashes(features, 0))) < _FEWEST_DISTINCT * n_rows


def _hashes(features: Floats, seed: int) -> NDArray[np.uint64]:
    hashes = hash_array(np.full(len(features), seed, np.uint64))
    for column in features.T:
        # Single precision hides how a number was stored, and adding 0 the sign of a zero.
        with np.errstate(over="ignore"):
            single = np.where(np.isnan(column), np.nan, column + 0).astype(np.float32)
        hashes = hash_array(hashes + single.view(np.uint32))
    return np.asarray(hashes)


@dataclass
class AuditForecast:
    """What an audit is expected to cost and to show, by the model's own probabilities.

    A fraud team never learns of the rows that it passed, and a lender of those that it flagged. To
    find out is to give such a row the other decision. Each pair of sums is for those two sides.
    """

    share: float
    rows: float = 0.0
    regrets: Floats = field(default_factory=lambda: np.zeros(2))
    variances: Floats = field(default_factory=lambda: np.zeros(2))

    def add(self, policy: Policy, scored: Scored, decided: Ints) -> None:
        expected, rows = policy.expected(scored), np.arange(len(decided))
        flagged, weights = decided != policy.default, scored.row_weights
        other = np.where(flagged, policy.default, expected.flags)
        regrets = expected.costs[rows, other] - expected.costs[rows, decided]
        means = expected_costs(scored.probabilities, scored.cells)[rows, decided]
        squares = expected_costs(scored.probabilities, scored.cells**2)[rows, decided]
        self.rows += float(weights.sum())
        self.regrets += np.bincount(flagged, weights * regrets, 2)
        self.variances += np.bincount(flagged, weights * np.maximum(squares - means**2, 0), 2)

    def figures(self, rows: float) -> dict[str, Any]:
        """For each side that may go unseen: what the audit adds to the cost per row, and half the
        width of that cost's 95% interval over so many rows.
        """
        costs = self.share * self.regrets / self.rows
        variances = (self.variances.sum() + (1 / self.share - 1) * self.variances) / self.rows
        margins = 1.96 * np.sqrt(variances / rows)
        sides = zip(("passed", "flagged"), costs.tolist(), margins.tolist(), strict=True)
        by_side = {side: {"cost_per_row": cost, "margin": margin} for side, cost, margin in sides}
        return {"share": self.share, "rows": round(rows), **by_side}
