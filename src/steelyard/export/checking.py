"""Run a graph under ONNX Runtime beside its model on synthetic rows, and compare the two."""

from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnxruntime
import pandas as pd
from onnx import ModelProto

from steelyard.auto.fitted import FittedModel
from steelyard.auto.predictor import Predictor, encode
from steelyard.auto.search.learners.models import BoostedTrees, TransformedModel, Voting
from steelyard.errors import InputError, held_warnings
from steelyard.export.assembly import decision_texts
from steelyard.export.columns import Input, inputs_of
from steelyard.export.deciding import decision_prices
from steelyard.features.derived import Subset
from steelyard.features.kinds import Category, Column, Date, TimeOfDay
from steelyard.numerics.arrays import Floats
from steelyard.trees.walking import FEATURE
from steelyard.values.zones import as_datetimes, rules_of

TOLERANCE = 1e-5
_ERRORS_ONLY = 3
_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2000, 200, 2_000_000
_SHARE_MISSING = 0.1
_FARTHEST_DAY = 50_000


@dataclass(frozen=True)
class Agreement:
    rows: int
    #: The largest difference in a probability.
    probability_error: float
    #: The rows decided otherwise, at the same price.
    ties: int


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


def check(graph: ModelProto, predictor: Predictor) -> Agreement:
    """Rows that the graph leaves undecided are compared by their probabilities alone."""
    table = synthetic_table(predictor)
    decided, proba, cost = open_session(graph).run(None, feeds(predictor, table))
    priced, policy, table = ~np.isnan(cost), predictor.policy, _as_in_training(predictor, table)
    with held_warnings():
        own = predictor.model.blend_.probabilities(encode(predictor.model, table))
        left_out = sum(_is_priced(predictor, table.iloc[[x]]) for x in np.flatnonzero(~priced)[:20])
        scored = predictor.score(table[priced])
    texts = decision_texts(predictor)
    theirs = np.array([texts.index(name) for name in decided[priced]], np.intp)
    ours, rows = policy.choose_in_order(scored), np.arange(len(theirs))
    expected = policy.expected(scored)
    scale = np.maximum(np.abs(scored.cells).max(axis=(1, 2), initial=0), np.finfo(float).tiny)
    charged = expected.penalised + decision_prices(policy)
    tied = np.abs(charged[rows, theirs] - charged[rows, ours]) <= TOLERANCE * scale
    error, differing = float(np.abs(proba - own).max()), int((~tied).sum()) + left_out
    cost_error = (np.abs(cost[priced] - expected.costs[rows, theirs]) / scale).max(initial=0)
    if error <= TOLERANCE and cost_error <= TOLERANCE and not differing:
        return Agreement(len(table), error, ties=int((theirs != ours).sum()))
    raise InputError(
        f"Under ONNX Runtime {onnxruntime.__version__} the graph does not reproduce the model, so "
        f"there is no export: on {len(table):,} synthetic rows, probabilities differ by "
        f"{error:.1g}, expected costs by {cost_error:.1g} of the largest cost, and {differing:,} "
        "decisions. Fit the model again, or run it with steelyard serve."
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


def synthetic_table(predictor: Predictor) -> pd.DataFrame:
    """A column for each of the graph's inputs, as a frame would hold it."""
    model, inputs, rng = predictor.model, inputs_of(predictor), np.random.default_rng(0)
    rows = int(np.clip(_MOST_CELLS // len(inputs), _FEWEST_ROWS, _MOST_ROWS))
    thresholds, sources = _thresholds(model), model.schema_.sources
    table, profiles = {}, model.profile_.columns
    for at, column in enumerate(x.column for x in inputs):
        sizes = profiles[at].bins.edges if at < len(profiles) else np.ones(1)
        typical, edges = sizes, []
        if at < len(model.schema_.columns):
            feature = int(np.searchsorted(sources, at))
            typical, edges = model.explainer_.ordinary[:, feature], thresholds[feature]
        if isinstance(column, Category):
            cells = _levels(column, rows, rng)
        else:
            cells = _typed(column, _numbers(typical, sizes, np.array(edges), rows, rng), rng)
        table[column.name] = cells.mask(rng.random(rows) < _SHARE_MISSING)
    return pd.DataFrame(table)


def _thresholds(model: FittedModel) -> dict[int, list[float]]:
    """By feature of the schema. Other steps than a subset only add features before a forest."""
    found: dict[int, list[float]] = defaultdict(list)
    for member in (x for own in model.blend_.members for x in own.models):
        features = np.arange(len(model.schema_.sources))
        if isinstance(member, TransformedModel) and isinstance(member.step, Subset):
            features = member.step.features
        while isinstance(member, TransformedModel):
            member = member.model
        if isinstance(member, BoostedTrees | Voting):
            read = member.forest.splits[:, FEATURE]
            for at, feature in enumerate(features.tolist()):
                found[feature] += member.forest.thresholds[read == at].tolist()
    return found


def _numbers(
    typical: Floats, sizes: Floats, edges: Floats, rows: int, rng: np.random.Generator
) -> Floats:
    typical = typical[np.isfinite(typical)] if np.isfinite(typical).any() else np.zeros(1)
    sizes = np.r_[sizes[np.isfinite(sizes)], 0.0, 1.0]
    edges = np.r_[edges[np.isfinite(edges)], typical]
    ordinary, on_edge = rng.choice(typical, rows), rng.choice(edges, rows)
    choices = [
        ordinary,
        on_edge,
        np.nextafter(on_edge, np.inf),
        rng.choice(sizes, rows),
        ordinary + rng.normal(size=rows) * rng.choice(sizes, rows),
    ]
    return np.choose(rng.integers(len(choices), size=rows), choices)


def _typed(column: Column, numbers: Floats, rng: np.random.Generator) -> pd.Series:
    if isinstance(column, TimeOfDay):
        moments = pd.to_datetime(np.round(numbers % 86_400), unit="s")
        return pd.Series(moments.time, dtype=object)
    if not isinstance(column, Date):
        return pd.Series(numbers)
    moved = rng.uniform(-400, 400, len(numbers)) * (rng.random(len(numbers)) < 0.5)
    days = np.clip(numbers + moved, -_FARTHEST_DAY, _FARTHEST_DAY)
    dates = pd.Series(as_datetimes(np.round(days * 86_400_000) * 1000))
    if not column.zone:
        return dates
    return dates.dt.tz_localize("UTC").dt.tz_convert(rules_of(column.zone))


def _levels(column: Category, rows: int, rng: np.random.Generator) -> pd.Series:
    unseen = "unseen" + "?" * max(map(len, column.levels), default=0)
    known = np.array([*column.levels, *column.spellings, unseen], object)
    common = np.array([*column.levels[:10], unseen], object)
    cells = np.where(rng.random(rows) < 0.5, rng.choice(known, rows), rng.choice(common, rows))
    shouted = np.array([f" {text.upper()}" if text.isascii() else text for text in cells], object)
    return pd.Series(np.where(rng.random(rows) < 0.1, shouted, cells), dtype=object)
