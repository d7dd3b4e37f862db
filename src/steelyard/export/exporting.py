"""Build a model's graph, and hand it over only once it has agreed with the model."""

from hashlib import sha256
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from steelyard._support.atomic import atomic_path
from steelyard.auto import AutoCostClassifier
from steelyard.auto.predictor import Predictor
from steelyard.errors import InputError
from steelyard.jobs.scoring import load_model
from steelyard.tables.writers import check_model_output

if TYPE_CHECKING:
    from onnx import ModelProto

    from steelyard.export.checking import Agreement


def to_onnx(model: AutoCostClassifier) -> "ModelProto":
    """The graph from raw columns to `decision`, `probabilities` and `expected_cost`.

    It decides each row as `predict(in_order=True)` does. Save it with `onnx.save`.

    Parameters
    ----------
    model : AutoCostClassifier
        Fitted. Its costs, capacity and default decision count as they are now.

    Raises
    ------
    InputError
        If the model has a part that a graph cannot hold, or if ONNX Runtime does not reproduce it
        on synthetic rows.

    Examples
    --------
    >>> from steelyard.datasets import simulate_payments
    >>> payments = simulate_payments(2000)
    >>> model = AutoCostClassifier(method="logistic")
    >>> graph = to_onnx(model.fit(payments[["channel", "amount"]], payments["outcome"]))
    >>> [column.name for column in graph.graph.input]
    ['channel', 'amount']
    """
    return _checked_graph(model)[0]


def export_file(model: Path, output: Path) -> tuple["ModelProto", "Agreement"]:
    if output.suffix.lower() != ".onnx":
        raise InputError(f"{output} is no name for a graph. Choose one such as model.onnx.")
    check_model_output(output, [model])
    fitted, checksum = load_model(model), sha256(model.read_bytes()).hexdigest()
    graph, agreement = _checked_graph(fitted)
    graph.metadata_props.add(key="model", value=checksum)
    with atomic_path(output) as temporary:
        temporary.write_bytes(graph.SerializeToString())
    return graph, agreement


def _checked_graph(model: AutoCostClassifier) -> tuple["ModelProto", "Agreement"]:
    try:
        import_module("onnx"), import_module("onnxruntime")
    except ImportError:
        raise InputError("An export needs the onnx extra: pip install 'steelyard[onnx]'.") from None
    from steelyard.export.assembly import assemble, refuse_what_no_graph_holds
    from steelyard.export.checking import check

    refuse_what_no_graph_holds(model)
    predictor = Predictor(model)
    graph = assemble(predictor)
    return graph, check(graph, predictor)
