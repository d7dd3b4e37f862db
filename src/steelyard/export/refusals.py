"""What a graph cannot hold, each by name and with the way round it."""

from collections.abc import Iterator
from typing import Any

from steelyard.auto import AutoCostClassifier
from steelyard.auto.search.learners import BLENDED
from steelyard.errors import InputError, listed
from steelyard.export.columns import KINDS
from steelyard.export.members import can_score
from steelyard.features.kinds import Identifier


def refuse_what_no_graph_holds(model: Any) -> None:
    if not isinstance(model, AutoCostClassifier):
        raise InputError(
            f"An export needs a fitted AutoCostClassifier, not a {type(model).__name__}. Fit one, "
            "or open a model file with steelyard.load."
        )
    model._check_fitted()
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
    for limit in model._policy().limits:
        if limit.period or (limit.amount and not limit.is_share):
            what = f"a limit per {limit.period}" if limit.period else "a count of rows"
            yield (
                f"The capacity {limit}, which is {what}: a graph counts nothing. Give a share "
                "such as --capacity 2% to steelyard recalibrate or fit (set_params(capacity=0.02) "
                "in Python), and count the flags in your own program."
            )
    for voice in model.blend_.voices:
        if all(map(can_score, voice.models)):
            continue
        if voice.name == model.method:
            names = listed(member.name for member in BLENDED)
            yield f"The method {voice.name!r}. Fit without --method, or with one of {names}."
        elif voice.name in (model.estimators or ()):
            yield f"Your own member {voice.name!r}. Fit without it in estimators=."
        else:
            yield f"The member {voice.name!r}. Fit without the columns that it alone reads."
