"""The members' scores, and the blend's probabilities."""

from collections.abc import Iterator
from functools import reduce, singledispatch
from math import log, pi
from operator import add
from typing import Any

import numpy as np
from onnx import numpy_helper

from steelyard.auto.search.blend import LEAST_LOG_ODDS, Blend, BlendMember
from steelyard.auto.search.learners.anomaly_score import AnomalyScore
from steelyard.auto.search.learners.models import (
    BoostedTrees,
    Linear,
    Network,
    Prior,
    TransformedModel,
    Voting,
    by_class,
)
from steelyard.export.graph import DOUBLE, Tensor, side_by_side
from steelyard.export.steps import transformed
from steelyard.numerics.densities import Mixture
from steelyard.trees.forest import Forest
from steelyard.trees.walking import FEATURE, FIRST_SET, LEFT, MISSING_LEFT, RULE


def probabilities(blend: Blend, matrix: Tensor) -> Tensor:
    logits = matrix.for_each_row(blend.intercepts)
    for step in blend.steps:
        matrix = transformed(step, matrix)
    for member in blend.members:
        logits = logits + _calibrated_logits(member, matrix) * float(member.weight)
    return logits.then("Softmax", axis=1)


def _calibrated_logits(member: BlendMember, matrix: Tensor) -> Tensor:
    mean = reduce(add, (scores(x, matrix) for x in member.models)) / float(len(member.models))
    calibrator = member.calibrator
    if calibrator.floor is not None:
        mean = mean.at_least(float(calibrator.floor))
    logits = mean * float(calibrator.slope) + calibrator.intercepts
    best, likeliest = logits.across("Max", keep=True), logits.then("ArgMax", axis=1)
    others = logits.then("ScatterElements", likeliest, best - np.inf, axis=1)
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
def _anomaly_score(model: AnomalyScore, matrix: Tensor) -> Tensor:
    total = reduce(add, (_log_density(mixture, matrix) for mixture in model.mixtures))
    return total / -float(len(model.mixtures))


def _log_density(mixture: Mixture, matrix: Tensor) -> Tensor:
    whitened = ((matrix - m) @ w for m, w in zip(mixture.means, mixture.whitenings, strict=True))
    distances = side_by_side([(x * x).across("Sum", keep=True) for x in whitened])
    heights = np.log(mixture.shares) + np.linalg.slogdet(mixture.whitenings)[1]
    parts = heights - mixture.n_features * log(2 * pi) / 2 - distances / 2.0
    largest = parts.across("Max", keep=True)
    return largest + (parts - largest).then("Exp").across("Sum", keep=True).then("Log")


def forest_sums(forest: Forest, matrix: Tensor) -> Tensor:
    """The sums pass through float32, which moves a probability by about 1e-7."""
    if not forest.n_trees:
        return matrix.for_each_row(np.zeros(forest.n_outputs))
    attributes: dict[str, Any] = {}
    for number in range(forest.n_trees):
        for name, values in _attributes(number, forest.part(number, number + 1)):
            attributes.setdefault(name, []).extend(values.tolist())
    for name in ("nodes_values", "target_weights"):
        attributes[f"{name}_as_tensor"] = numpy_helper.from_array(np.array(attributes.pop(name)))
    sums = matrix.then("TreeEnsembleRegressor", n_targets=forest.n_outputs, **attributes)
    return sums.cast(DOUBLE)


def _attributes(number: int, tree: Forest) -> Iterator[tuple[str, np.ndarray]]:
    """A tree's nodes: its tests, then a leaf for each link to one, since ONNX shares none.

    A set of levels becomes a chain of tests for equality, which all lead to the same left child.
    It ends in a test that no code passes, or a runtime might merge it with the next set's chain.
    """
    splits, on_set = tree.splits, tree.splits[:, RULE] >= FIRST_SET
    members = np.unpackbits(tree.category_sets, axis=1, bitorder="little")
    members = members[splits[on_set, RULE] - FIRST_SET]
    lengths = np.ones(len(splits), np.intp)
    lengths[on_set] += members.sum(axis=1, dtype=np.intp)
    ends, owners = np.cumsum(lengths), np.repeat(np.arange(len(splits)), lengths)
    n_tests = len(owners)
    on_level = ~np.isin(np.arange(n_tests), ends - 1)
    thresholds = np.where(on_set, -1.0, tree.thresholds)[owners]
    thresholds[on_level] = np.nonzero(members)[1]

    links = np.r_[tree.roots, splits[:, LEFT:].ravel()]
    values, nodes = tree.values[~links[links < 0]], np.empty_like(links)
    nodes[links < 0] = n_tests + np.arange(len(values))
    nodes[links >= 0] = (ends - lengths)[links[links >= 0]]
    left, right = nodes[1:].reshape(-1, 2)[owners].T

    def with_leaves(of_tests: np.ndarray, filler: Any = 0) -> np.ndarray:
        return np.concatenate([of_tests, np.full(len(values), filler)])

    yield "nodes_treeids", np.full(n_tests + len(values), number)
    yield "nodes_nodeids", np.arange(n_tests + len(values))
    yield "nodes_modes", with_leaves(np.where(on_level, "BRANCH_EQ", "BRANCH_LEQ"), "LEAF")
    yield "nodes_featureids", with_leaves(splits[owners, FEATURE])
    yield "nodes_values", with_leaves(thresholds)
    yield "nodes_truenodeids", with_leaves(left)
    yield "nodes_falsenodeids", with_leaves(np.where(on_level, np.arange(1, n_tests + 1), right))
    yield "nodes_missing_value_tracks_true", with_leaves(splits[owners, RULE] == MISSING_LEFT)

    # Zeros are left out, but every leaf needs an entry.
    leaves, outputs = np.nonzero((values != 0) | ~values.any(axis=1, keepdims=True))
    yield "target_treeids", np.full(len(leaves), number)
    yield "target_nodeids", n_tests + leaves
    yield "target_ids", tree.columns[0] + outputs
    yield "target_weights", values[leaves, outputs]
