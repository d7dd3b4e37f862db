"""Run a graph under ONNX Runtime beside its model, and measure how far they agree."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from onnx import ModelProto

from steelyard.auto.predictor import Predictor, encode
from steelyard.decisions.policy import Policy
from steelyard.errors import InputError, held_warnings
from steelyard.export.assembly import decision_texts
from steelyard.export.columns import Input, inputs_of
from steelyard.export.deciding import group_prices
from steelyard.export.synthetic_rows import made_up_table
from steelyard.features.kinds import Date
from steelyard.numerics.arrays import Floats

TOLERANCE = 1e-5
_ERRORS_ONLY = 3


@dataclass(frozen=True)
class Agreement:
    """
    Attributes
    ----------
    probability_gap : the largest difference in a probability.
    cost_gap : the same for an expected cost, as a share of the row's largest cost.
    ties, differing : the rows decided otherwise, at the same price or at another.
    """

    rows: int
    probability_gap: float
    cost_gap: float
    ties: int
    differing: int

    @property
    def holds(self) -> bool:
        gaps = self.probability_gap, self.cost_gap
        return all(gap <= TOLERANCE for gap in gaps) and not self.differing


def check(graph: ModelProto, predictor: Predictor) -> Agreement:
    found = agreement(open_session(graph), predictor, made_up_table(predictor))
    if not found.holds:
        raise InputError(
            f"Under ONNX Runtime {onnxruntime.__version__} the graph does not reproduce the model, "
            f"so there is no export: on {found.rows:,} made-up rows, probabilities differ by up to "
            f"{found.probability_gap:.1g}, expected costs by {found.cost_gap:.1g} of the largest "
            f"cost, and {found.differing:,} decisions. Fit the model again, or run it with "
            "steelyard serve."
        )
    return found


def open_session(graph: ModelProto) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _ERRORS_ONLY, 1
    return onnxruntime.InferenceSession(
        graph.SerializeToString(), options, ["CPUExecutionProvider"]
    )


def feeds(predictor: Predictor, table: pd.DataFrame) -> dict[str, Any]:
    """A frame of numbers, texts, datetimes and times, as the graph takes it."""
    return {x.name: _fed(x, table[x.column.name]) for x in inputs_of(predictor)}


def _fed(given: Input, cells: pd.Series) -> Any:
    if given.is_text:
        return np.array(["" if pd.isna(x) else str(x) for x in cells], dtype=object)
    if isinstance(given.column, Date):
        instants, local = given.column.seconds(cells)
        return instants if given.column.zone else local
    return cells.to_numpy(float) if given.column.is_amount else given.column.first_part(cells)


def agreement(session: Any, predictor: Predictor, table: pd.DataFrame) -> Agreement:
    """Rows that the graph leaves undecided are compared by their probabilities alone."""
    decided, proba, cost = session.run(None, feeds(predictor, table))
    priced, policy, table = ~np.isnan(cost), predictor.policy, _as_in_training(predictor, table)
    with held_warnings():
        own = predictor.model.blend_.probabilities(encode(predictor.model, table))
        left_out = sum(_is_priced(predictor, table.iloc[[x]]) for x in np.flatnonzero(~priced)[:20])
        scored = predictor.score(table[priced])
    texts = decision_texts(predictor)
    theirs = np.array([texts.index(name) for name in decided[priced]], np.intp)
    ours, rows = policy.online_allocator().take(scored), np.arange(len(theirs))
    expected = policy.expected(scored)
    scale = np.maximum(np.abs(scored.cells).max(axis=(1, 2), initial=0), np.finfo(float).tiny)
    charged = expected.penalised + _decision_prices(policy)
    tied = np.abs(charged[rows, theirs] - charged[rows, ours]) <= TOLERANCE * scale
    return Agreement(
        rows=len(table),
        probability_gap=float(np.abs(proba - own).max()),
        cost_gap=float(
            (np.abs(cost[priced] - expected.costs[rows, theirs]) / scale).max(initial=0)
        ),
        ties=int((tied & (theirs != ours)).sum()),
        differing=int((~tied).sum()) + left_out,
    )


def _as_in_training(predictor: Predictor, table: pd.DataFrame) -> pd.DataFrame:
    """A model that was fitted on an array knows its columns by position, dropped ones included."""
    model = predictor.model
    if hasattr(model, "feature_names_in_"):
        return table
    features = table[[column.name for column in model.schema_.columns]]
    return features.set_axis(model.used_columns_, axis=1).reindex(
        columns=range(model.n_features_in_)
    )


def _is_priced(predictor: Predictor, row: pd.DataFrame) -> bool:
    try:
        predictor.score(row)
    except InputError:
        return False
    return True


def _decision_prices(policy: Policy) -> Floats:
    prices = np.zeros(len(policy.pricing.costs.decisions))
    if policy.limits:
        for members, price in zip(policy.quota_groups.members, group_prices(policy), strict=True):
            prices[members] = price
    return prices
