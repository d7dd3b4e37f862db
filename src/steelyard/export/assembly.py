"""The whole graph, with the metadata that tells a program how to feed it."""

import json

import numpy as np
from onnx import ModelProto

from steelyard._support.names import locate
from steelyard._support.version import __version__
from steelyard.auto.predictor import Predictor
from steelyard.export.columns import OUTPUTS, Input, amounts, feature_matrix, inputs_of
from steelyard.export.deciding import decide
from steelyard.export.graph import DOUBLE, STRING, Graph
from steelyard.export.levels import SPELLING
from steelyard.export.members import probabilities, scores


def assemble(decider: Predictor, metadata: dict[str, str]) -> ModelProto:
    model, inputs = decider.model, inputs_of(decider)
    graph = Graph({*OUTPUTS, *(x.name for x in inputs)})
    cells = [x.declare(graph) for x in inputs]
    matrix = feature_matrix(list(model.schema_.columns), cells)
    proba, outside = probabilities(model.blend_, matrix), None
    if (novelty := model.novelty_) is not None:
        outside = scores(novelty.outline, matrix).columns(0) > float(novelty.cut)

    names, priced = [x.column.name for x in inputs], {}
    for name, habits in decider.habits.items():
        at = locate([name], names)[0] or 0
        priced[name] = amounts(inputs[at].column, cells[at], habits)
    codes, cost = decide(decider.policy, proba, priced, outside)

    graph.output("decision", codes.look_up([*decision_texts(decider), ""]), STRING)
    graph.output("probabilities", proba, DOUBLE, len(model.classes_))
    graph.output("expected_cost", cost, DOUBLE)
    about = _described(decider, inputs) | metadata
    return graph.finished(about, producer_name="steelyard", producer_version=__version__)


def decision_texts(decider: Predictor) -> list[str]:
    costs = decider.policy.pricing.costs
    return list(map(str, decider.model._decision_names(costs, np.arange(len(costs.decisions)))))


def _described(decider: Predictor, inputs: list[Input]) -> dict[str, str]:
    policy = decider.policy
    lists = {
        "inputs": [x.described() for x in inputs],
        "classes": list(map(str, decider.model.classes_)),
        "decisions": decision_texts(decider),
        "costs": [[cell.text for cell in row] for row in policy.pricing.costs.cells],
        "cuts": dict(zip(map(str, policy.limits), policy.needed_cuts().tolist(), strict=True)),
    }
    return {"spelling": SPELLING} | {k: json.dumps(v, ensure_ascii=False) for k, v in lists.items()}
