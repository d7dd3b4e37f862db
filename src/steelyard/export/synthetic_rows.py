"""Rows on which to try a graph: ordinary values, the trees' thresholds, gaps and unseen levels."""

from collections import defaultdict

import numpy as np
import pandas as pd

from steelyard.auto.fitted import FittedModel
from steelyard.auto.predictor import Predictor
from steelyard.auto.search.learners.models import BoostedTrees, TransformedModel, Voting
from steelyard.export.columns import inputs_of
from steelyard.features.kinds import Category, Column, Date
from steelyard.features.kinds.time_of_day import TimeOfDay
from steelyard.features.subset import Subset
from steelyard.numerics.arrays import Floats
from steelyard.trees.walking import FEATURE
from steelyard.values.zones import as_datetimes, rules_of

_MOST_ROWS, _FEWEST_ROWS, _MOST_CELLS = 2000, 200, 2_000_000
_SHARE_OF_GAPS = 0.1
_FARTHEST_DAY = 50_000


def made_up_table(decider: Predictor) -> pd.DataFrame:
    """A column for each of the graph's inputs, as a frame would hold it."""
    model, inputs, rng = decider.model, inputs_of(decider), np.random.default_rng(0)
    rows = int(np.clip(_MOST_CELLS // len(inputs), _FEWEST_ROWS, _MOST_ROWS))
    thresholds, sources = _thresholds(model), model.schema_.sources
    table, profiles = {}, model.profile_.columns
    for at, column in enumerate(x.column for x in inputs):
        sizes = profiles[at].bins.edges if at < len(profiles) else np.ones(1)
        usual, edges = sizes, []
        if at < len(model.schema_.columns):
            feature = int(np.searchsorted(sources, at))
            usual, edges = model.explainer_.ordinary[:, feature], thresholds[feature]
        if isinstance(column, Category):
            cells = _levels(column, rows, rng)
        else:
            cells = _typed(column, _numbers(usual, sizes, np.array(edges), rows, rng), rng)
        table[column.name] = cells.mask(rng.random(rows) < _SHARE_OF_GAPS)
    return pd.DataFrame(table)


def _thresholds(model: FittedModel) -> dict[int, list[float]]:
    """By feature of the schema. Other steps than a subset only add features before a forest."""
    found: dict[int, list[float]] = defaultdict(list)
    for member in (x for own in model.blend_.voices for x in own.models):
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
    usual: Floats, sizes: Floats, edges: Floats, rows: int, rng: np.random.Generator
) -> Floats:
    usual = np.r_[usual[np.isfinite(usual)], 0.0][: max(1, np.isfinite(usual).sum())]
    sizes = np.r_[sizes[np.isfinite(sizes)], 0.0, 1.0]
    edges = np.r_[edges[np.isfinite(edges)], usual]
    ordinary, on_edge = rng.choice(usual, rows), rng.choice(edges, rows)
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
    return (
        dates.dt.tz_localize("UTC").dt.tz_convert(rules_of(column.zone)) if column.zone else dates
    )


def _levels(column: Category, rows: int, rng: np.random.Generator) -> pd.Series:
    unseen = "unseen" + "?" * max(map(len, column.levels), default=0)
    known = np.array([*column.levels, *column.spellings, unseen], object)
    common = np.array([*column.levels[:10], unseen], object)
    cells = np.where(rng.random(rows) < 0.5, rng.choice(known, rows), rng.choice(common, rows))
    shouted = [f" {text.upper()}" if text.isascii() else text for text in cells]
    return pd.Series(
        np.where(rng.random(rows) < 0.1, np.array(shouted, object), cells), dtype=object
    )
