"""The steps that a member's matrix goes through, each as its `transform` does it."""

from functools import singledispatch
from typing import Any

import numpy as np

from steelyard.auto.search.learners.anomaly_score import RobustScaling
from steelyard.export.graph import (
    ARITHMETIC,
    DOUBLE,
    INT64,
    Tensor,
    arcsinh,
    count_below,
    side_by_side,
    where,
)
from steelyard.features.derived import LARGEST_VALUE, OPERATORS, Arithmetic, Crosses, Subset
from steelyard.features.scaling import PiecewiseLinear, Scaling
from steelyard.features.target_encoding import MANY_LEVELS, TargetEncoding
from steelyard.numerics.arrays import Floats, Ints

_MOST_BITS, _MOST_DISTANCES = 256, 500_000


@singledispatch
def transformed(step: Any, matrix: Tensor) -> Tensor:
    raise NotImplementedError(type(step).__name__)


@transformed.register
def _subset(step: Subset, matrix: Tensor) -> Tensor:
    taken, withheld = matrix.columns(step.features), step.features < 0
    return where(matrix.graph.constant(withheld), np.nan, taken) if withheld.any() else taken


@transformed.register
def _scaling(step: Scaling, matrix: Tensor) -> Tensor:
    parts = [_mapped(step, matrix.columns(step.numbers))] if len(step.numbers) else []
    parts += _indicators(step.indicators, matrix)
    return side_by_side(parts or [matrix.for_each_row([0.0])])


def _mapped(step: Scaling, numbers: Tensor) -> Tensor:
    first, last = step.knots[:, 0], step.knots[:, -1]
    inner = [knots[1:][knots[1:] < knots[-1]] for knots in step.knots]
    width = 2 + max(map(len, inner))
    knots, values = step.knots[:, :width], step.values[:, :width]
    within = numbers.filled(first).at_least(first).at_most(last)
    piece = count_below(within, inner) + np.arange(len(knots)) * (width - 1)

    def of_piece(table: Floats) -> Tensor:
        return piece.look_up(table.ravel())

    along = (within - of_piece(knots[:, :-1])) / of_piece(np.maximum(np.diff(knots), 5e-324))
    mapped = of_piece(values[:, :-1]) + along * of_piece(np.diff(values))
    missing = numbers.is_missing()
    return where(missing, step.fills, where(within >= last, step.values[:, -1], mapped))


def _indicators(indicators: Ints, matrix: Tensor) -> list[Tensor]:
    if not len(indicators):
        return []
    values, codes = matrix.columns(indicators[:, 0]), indicators[:, 1]
    marks = values.equals(np.where(codes < 0, np.nan, codes)) | (values.is_missing() & (codes < 0))
    return [marks.cast(DOUBLE)]


@transformed.register
def _piecewise_linear(step: PiecewiseLinear, matrix: Tensor) -> Tensor:
    if not len(step.features):
        return matrix * step.emphasis
    rising = (matrix.columns(step.features) - step.starts) * step.slopes - 0.5
    ramps = rising.then("Clip", -0.5, 0.5) * step.emphasis[step.features]
    return side_by_side([matrix * step.emphasis, ramps])


@transformed.register
def _arithmetic(step: Arithmetic, matrix: Tensor) -> Tensor:
    for operator, left, right in step.formulas.tolist():
        name = ARITHMETIC[list(OPERATORS)[operator]]
        values = matrix.columns([left]).then(name, matrix.columns([right]))
        matrix = side_by_side([matrix, values.within(LARGEST_VALUE)])
    return matrix


@transformed.register
def _crosses(step: Crosses, matrix: Tensor) -> Tensor:
    values, for_missing = matrix.columns(step.features), step.n_bins - 1.0
    has_edges = matrix.graph.constant([len(edges) > 0 for edges in step.edges])
    bins = where(has_edges, count_below(values, step.edges).cast(DOUBLE), values)
    known = ~values.is_missing() & (bins >= 0.0) & (bins < for_missing)
    keys = (where(known, bins, for_missing).then("Floor") @ step.strides.astype(float)).cast(INT64)
    figures = []
    for cross, (seen, table) in enumerate(zip(step.keys, step.tables, strict=True)):
        rows = {key: row for row, key in enumerate(seen.tolist())} or {-1: 0}
        figures.append(keys.columns(cross).coded(rows, len(seen)).look_up(table))
    return side_by_side([matrix, *figures])


@transformed.register
def _target_encoding(step: TargetEncoding, matrix: Tensor) -> Tensor:
    levels, n_rates = matrix.columns(step.feature), step.table.shape[1] - len(step.compared)
    rows = levels.filled(len(step.table) - 1.0).cast(INT64)
    common = where(levels >= float(MANY_LEVELS), np.nan, levels).as_column()
    own = matrix.then("ScatterElements", matrix.for_each_row([step.feature]), common, axis=1)
    parts = [own, rows.look_up(step.table[:, :n_rates])]
    if len(step.compared):
        numbers, means = matrix.columns(step.compared), step.table[:, n_rates:]
        away = arcsinh(numbers) - rows.look_up(means)
        if step.grain:
            parts.append((away / step.grain).then("Round") * step.grain)
        else:
            parts.append(_exact_near_means(away, numbers, rows, means))
    return side_by_side(parts)


def _exact_near_means(away: Tensor, numbers: Tensor, rows: Tensor, means: Floats) -> Tensor:
    """With NumPy's own distances for the doubles around each level's typical value.

    Where a level has one value, format 1 learnt from the rounding error of that distance, and a
    graph's logarithm has another.
    """
    typical = np.sinh(means)
    bit, reach = np.abs(np.spacing(typical)), min(_MOST_BITS, _MOST_DISTANCES // means.size // 2)
    doubles = typical[..., None] + bit[..., None] * np.arange(-reach, reach + 1)
    distances = np.arcsinh(doubles) - means[..., None]
    middles = np.arange(means.size).reshape(means.shape) * (2 * reach + 1) + reach

    bits = ((numbers - rows.look_up(typical)) / rows.look_up(bit)).then("Round")
    is_near = bits.then("Abs") < reach + 0.5
    places = rows.look_up(middles) + where(is_near, bits, 0.0).cast(INT64)
    away = where(is_near, places.look_up(distances.ravel()), away)
    # The mean of many rows strays further, but a short decimal can still be told from it.
    short = np.vectorize(lambda x: float(f"{x:.10g}"))(typical)
    return where(numbers.equals(rows.look_up(short)), rows.look_up(np.arcsinh(short) - means), away)


@transformed.register
def _robust_scaling(step: RobustScaling, matrix: Tensor) -> Tensor:
    numbers = arcsinh((matrix - step.centres) / step.units).filled(0.0)
    for feature, rarity in step.rarities.items():
        rarities = matrix.columns([feature]).filled(-1.0).cast(INT64).look_up(rarity)
        numbers = numbers.then("ScatterElements", matrix.for_each_row([feature]), rarities, axis=1)
    return side_by_side([numbers, *_indicators(step.indicators, matrix)])
