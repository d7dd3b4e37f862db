"""The whole graph with its metadata, or a refusal that names what no graph can hold."""

import json
from collections.abc import Iterator
from typing import Any

from onnx import ModelProto
from sklearn.utils.validation import check_is_fitted

from steelyard._support.names import locate_one
from steelyard._support.version import __version__
from steelyard.auto import AutoCostClassifier
from steelyard.auto.predictor import Predictor
from steelyard.auto.search.learners import BLENDED
from steelyard.errors import InputError, listed
from steelyard.export.columns import KINDS, OUTPUTS, Input, amounts, feature_matrix, inputs_of
from steelyard.export.deciding import decide
from steelyard.export.graph import DOUBLE, STRING, Graph
from steelyard.export.levels import SPELLING
from steelyard.export.members import can_score, probabilities, scores
from steelyard.features.kinds import Identifier


def assemble(predictor: Predictor) -> ModelProto:
    model, inputs = predictor.model, inputs_of(predictor)
    graph = Graph({*OUTPUTS, *(x.name for x in inputs)})
    cells = [graph.input(x.name, STRING if x.is_text else DOUBLE, x.holds) for x in inputs]
    matrix = feature_matrix(model.schema_, cells)
    proba, outside = probabilities(model.blend_, matrix), None
    if (novelty := model.novelty_) is not None:
        outside = scores(novelty.outline, matrix).columns(0) > float(novelty.cut)

    names, priced = [x.column.name for x in inputs], {}
    for name, format in predictor.formats.items():
        at = locate_one(name, names) or 0
        priced[name] = amounts(inputs[at].column, cells[at], format)
    codes, cost = decide(predictor.policy, proba, priced, outside)

    graph.output("decision", codes.look_up([*decision_texts(predictor), ""]), STRING)
    graph.output("probabilities", proba, DOUBLE, len(model.classes_))
    graph.output("expected_cost", cost, DOUBLE)
    about = _described(predictor, inputs)
    return graph.finished(about, producer_name="steelyard", producer_version=__version__)


def decision_texts(predictor: Predictor) -> list[str]:
    return list(map(str, predictor.decision_names))


def _described(predictor: Predictor, inputs: list[Input]) -> dict[str, str]:
    policy = predictor.policy
    thresholds = zip(map(str, policy.limits), policy.required_thresholds().tolist(), strict=True)
    lists = {
        "inputs": [x.described() for x in inputs],
        "classes": list(map(str, predictor.model.classes_)),
        "decisions": decision_texts(predictor),
        "costs": [[cell.text for cell in row] for row in policy.pricing.costs.cells],
        "cuts": dict(thresholds),
    }
    return {"spelling": SPELLING} | {k: json.dumps(v, ensure_ascii=False) for k, v in lists.items()}


def refuse_what_no_graph_holds(model: Any) -> None:
    if not isinstance(model, AutoCostClassifier):
        raise InputError(
            f"An export needs a fitted AutoCostClassifier, not a {type(model).__name__}. Fit one, "
            "or open a model file with steelyard.load."
        )
    check_is_fitted(model)
    if obstacles := list(_obstacles(model)):
        lines = "".join(f"\n- {obstacle}" for obstacle in obstacles)
        raise InputError(
            f"An ONNX graph cannot hold all of this model:{lines}\n"
            "Or keep the model as it is, and run it with steelyard serve or steelyard predict."
        )


def _obstacles(model: AutoCostClassifier) -> Iterator[str]:
    if model.recipe_ is not None:
        yield (
            f"The history of each {listed(model.recipe_.log.entities)}: a graph remembers no "
            "earlier row. Fit without --entity, with any such figures as columns of the table."
        )
    for column in model.schema_.columns:
        if isinstance(column, Identifier):
            yield (
                f"The ids in {column.name!r}, which the model holds only as hashes: a graph cannot "
                f"hash. Fit with --drop {column.name!r}, or with --keep {column.name!r} to hold "
                "them in the clear."
            )
        elif type(column) not in KINDS:
            yield f"The {column.kind} column {column.name!r}. Fit with --drop {column.name!r}."
    for limit in Predictor(model).policy.limits:
        if limit.period or (limit.amount and not limit.is_share):
            what = f"a limit per {limit.period}" if limit.period else "a count of rows"
            yield (
                f"The capacity {limit}, which is {what}: a graph counts nothing. Give a share "
                "such as --capacity 2% to steelyard recalibrate or fit (set_params(capacity=0.02) "
                "in Python), and count the flags in your own program."
            )
    for member in model.blend_.members:
        if all(map(can_score, member.models)):
            continue
        if member.name == model.method:
            names = listed(member.name for member in BLENDED)
            yield f"The method {member.name!r}. Fit without --method, or with one of {names}."
        else:
            yield f"Your own member {member.name!r}. Fit without it in estimators=."
