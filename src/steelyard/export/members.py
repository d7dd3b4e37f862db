"""The members' scores, and the blend's probabilities."""

from functools import reduce, singledispatch
from math import log, pi
from operator import add
from typing import Any

import numpy as np

from steelyard.auto.search.blend import LEAST_LOG_ODDS, Blend, BlendMember
from steelyard.auto.search.learners.models import (
    BoostedTrees,
    Linear,
    Network,
    Prior,
    TransformedModel,
    Voting,
    by_class,
)
from steelyard.auto.search.learners.outline import AnomalyScore
from steelyard.export.forests import forest_sums
from steelyard.export.graph import Tensor, side_by_side
from steelyard.export.steps import transformed
from steelyard.numerics.densities import Mixture


def probabilities(blend: Blend, matrix: Tensor) -> Tensor:
    logits = matrix.for_each_row(blend.intercepts)
    for voice in blend.voices:
        logits = logits + _opinion(voice, matrix) * float(voice.weight)
    return logits.then("Softmax", axis=1)


def _opinion(voice: BlendMember, matrix: Tensor) -> Tensor:
    mean = reduce(add, (scores(x, matrix) for x in voice.models)) / float(len(voice.models))
    calibrator = voice.calibrator
    if calibrator.floor is not None:
        mean = mean.at_least(float(calibrator.floor))
    logits = mean * float(calibrator.slope) + calibrator.intercepts
    best, favourite = logits.across("Max", keep=True), logits.then("ArgMax", axis=1)
    others = logits.then("ScatterElements", favourite, best - np.inf, axis=1)
    second = others.across("Max", keep=True)
    lead = (second - best).at_least(LEAST_LOG_ODDS)
    return (lead + (logits - second).at_least(LEAST_LOG_ODDS)).at_most(0.0)


def can_score(model: Any) -> bool:
    if isinstance(model, TransformedModel):
        return type(model.step) in transformed.registry and can_score(model.model)
    return type(model) in scores.registry


@singledispatch
def scores(model: Any, matrix: Tensor) -> Tensor:
    """What `model.scores` gives."""
    raise NotImplementedError(type(model).__name__)


@scores.register
def _chain(model: TransformedModel, matrix: Tensor) -> Tensor:
    return scores(model.model, transformed(model.step, matrix))


@scores.register
def _linear(model: Linear, matrix: Tensor) -> Tensor:
    return matrix @ by_class(model.coef.T) + by_class(model.intercept[None])[0]


@scores.register
def _prior(model: Prior, matrix: Tensor) -> Tensor:
    return matrix.for_each_row(model.logits)


@scores.register
def _boosted(model: BoostedTrees, matrix: Tensor) -> Tensor:
    return forest_sums(model.forest, matrix) * by_class(np.ones((1, model.forest.n_outputs)))


@scores.register
def _voting(model: Voting, matrix: Tensor) -> Tensor:
    shares = forest_sums(model.forest, matrix) / float(model.forest.n_trees)
    return (shares + model.floors).then("Log")


@scores.register
def _network(model: Network, matrix: Tensor) -> Tensor:
    for at in range(0, len(model.layers), 2):
        matrix = (matrix.at_least(0.0) if at else matrix) @ model.layers[at] + model.layers[at + 1]
    return matrix


@scores.register
def _strangeness(model: AnomalyScore, matrix: Tensor) -> Tensor:
    total = reduce(add, (_log_density(mixture, matrix) for mixture in model.mixtures))
    return total / -float(len(model.mixtures))


def _log_density(mixture: Mixture, matrix: Tensor) -> Tensor:
    whitened = ((matrix - m) @ w for m, w in zip(mixture.means, mixture.whitenings, strict=True))
    distances = side_by_side([(x * x).across("Sum", keep=True) for x in whitened])
    heights = np.log(mixture.shares) + np.linalg.slogdet(mixture.whitenings)[1]
    parts = heights - mixture.n_features * log(2 * pi) / 2 - distances / 2.0
    largest = parts.across("Max", keep=True)
    return largest + (parts - largest).then("Exp").across("Sum", keep=True).then("Log")
