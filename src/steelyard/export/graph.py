"""An ONNX graph under construction: tensors with Python's arithmetic, and what ONNX lacks."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from steelyard.numerics.arrays import Floats

DOUBLE, INT64, STRING = TensorProto.DOUBLE, TensorProto.INT64, TensorProto.STRING
ARITHMETIC = {"+": "Add", "-": "Sub", "*": "Mul", "/": "Div"}

_ML = "ai.onnx.ml"
_ML_OPERATORS = ("LabelEncoder", "TreeEnsembleRegressor")
# The oldest set with the operators on strings, and the newest with TreeEnsembleRegressor.
_OPSETS = [helper.make_opsetid("", 20), helper.make_opsetid(_ML, 3)]


class Graph:
    def __init__(self, reserved: Collection[str]) -> None:
        """`reserved` are the names of the inputs and outputs."""
        self._names = (name for n in count() if (name := f"_{n}") not in reserved)
        self._nodes: list[onnx.NodeProto] = []
        self._inputs: list[onnx.ValueInfoProto] = []
        self._outputs: list[onnx.ValueInfoProto] = []
        self._constants: dict[bytes, TensorProto] = {}

    def input(self, name: str, element: int, about: str) -> "Tensor":
        self._inputs.append(helper.make_tensor_value_info(name, element, ["rows"], about))
        return Tensor(self, name)

    def output(self, name: str, tensor: "Tensor", element: int, *width: int) -> None:
        self._nodes.append(helper.make_node("Identity", [tensor.name], [name]))
        self._outputs.append(helper.make_tensor_value_info(name, element, ["rows", *width]))

    def constant(self, value: Any) -> "Tensor":
        """Floats become doubles, and whole numbers int64. ONNX never mixes the two."""
        array = np.asarray(value)
        wide = {"f": np.float64, "i": np.int64, "b": np.bool_}.get(array.dtype.kind, object)
        stored = numpy_helper.from_array(array.astype(wide))
        if (content := stored.SerializeToString()) not in self._constants:
            stored.name = next(self._names)
            self._constants[content] = stored
        return Tensor(self, self._constants[content].name)

    def node(self, operator: str, *inputs: Any, n_outputs: int = 1, **attributes: Any) -> "Tensor":
        """The node's first output."""
        given = [(x if isinstance(x, Tensor) else self.constant(x)).name for x in inputs]
        made = [next(self._names) for _ in range(n_outputs)]
        domain = _ML if operator in _ML_OPERATORS else None
        self._nodes.append(helper.make_node(operator, given, made, domain=domain, **attributes))
        return Tensor(self, made[0])

    def finished(self, metadata: Mapping[str, str], **fields: Any) -> onnx.ModelProto:
        constants = list(self._constants.values())
        graph = helper.make_graph(self._nodes, "decide", self._inputs, self._outputs, constants)
        oldest = helper.find_min_ir_version_for(_OPSETS)
        model = helper.make_model(graph, opset_imports=_OPSETS, ir_version=oldest, **fields)
        helper.set_model_props(model, dict(metadata))
        return model


def _operator(name: str, swapped: bool = False) -> Any:
    def apply(self: "Tensor", other: Any) -> "Tensor":
        return self.graph.node(name, *((other, self) if swapped else (self, other)))

    return apply


@dataclass(frozen=True, eq=False)
class Tensor:
    """A value in a graph. Its first axis is the rows."""

    graph: Graph
    name: str

    __array_ufunc__ = None  # So that `array * tensor` comes here.

    __add__, __radd__ = _operator("Add"), _operator("Add", swapped=True)
    __sub__, __rsub__ = _operator("Sub"), _operator("Sub", swapped=True)
    __mul__, __rmul__ = _operator("Mul"), _operator("Mul", swapped=True)
    __truediv__, __floordiv__, __mod__ = _operator("Div"), _operator("Div"), _operator("Mod")
    __lt__, __gt__, __ge__ = _operator("Less"), _operator("Greater"), _operator("GreaterOrEqual")
    __and__, __or__, __matmul__ = _operator("And"), _operator("Or"), _operator("MatMul")
    equals, at_least, at_most = _operator("Equal"), _operator("Max"), _operator("Min")

    def __invert__(self) -> "Tensor":
        return self.then("Not")

    def then(self, operator: str, *others: Any, **attributes: Any) -> "Tensor":
        return self.graph.node(operator, self, *others, **attributes)

    def cast(self, element: int) -> "Tensor":
        return self.then("Cast", to=element)

    def is_missing(self) -> "Tensor":
        return self.then("IsNaN")

    def filled(self, value: Any) -> "Tensor":
        """Runtimes differ on the least and the greatest of a NaN, so NaNs are filled first."""
        return where(self.is_missing(), value, self)

    def within(self, largest: float) -> "Tensor":
        """Clipped either way. A missing value stays missing."""
        return where(self.is_missing(), np.nan, self.then("Clip", -largest, largest))

    def as_column(self) -> "Tensor":
        return self.then("Unsqueeze", [1])

    def columns(self, positions: Any) -> "Tensor":
        """One position gives a vector."""
        return self.then("Gather", np.asarray(positions, np.int64), axis=1)

    def at(self, positions: "Tensor") -> "Tensor":
        """From each row, the element at that row's position."""
        return self.then("GatherElements", positions.as_column(), axis=1).columns(0)

    def look_up(self, table: Any) -> "Tensor":
        """The table's rows at these positions."""
        return self.graph.node("Gather", table, self, axis=0)

    def coded(self, codes: Mapping[Any, int], otherwise: int) -> "Tensor":
        """Strings or whole numbers, by a dictionary that is not empty."""
        keys = "keys_strings" if isinstance(next(iter(codes)), str) else "keys_int64s"
        entries: dict[str, Any] = {keys: list(codes), "values_int64s": list(codes.values())}
        return self.then("LabelEncoder", default_int64=otherwise, **entries)

    def across(self, reduction: str, keep: bool = False) -> "Tensor":
        """`Sum` or `Max` of each row."""
        return self.then(f"Reduce{reduction}", [1], keepdims=int(keep))

    def cheapest(self) -> "Tensor":
        """The position of each row's least element; of equals, the first."""
        return self.then("ArgMin", axis=1, keepdims=0)

    def for_each_row(self, values: Any) -> "Tensor":
        shape = self.graph.node("Concat", self.then("Shape", end=1), [len(values)], axis=0)
        return self.graph.node("Expand", values, shape)


def where(condition: Tensor, yes: Any, no: Any) -> Tensor:
    return condition.then("Where", yes, no)


def side_by_side(matrices: Sequence[Tensor]) -> Tensor:
    return matrices[0].graph.node("Concat", *matrices, axis=1)


def count_below(values: Tensor, tables: Sequence[Floats]) -> Tensor:
    """For each column of values, how many numbers of its ascending table are less: a bisection."""
    size = 2 ** max(1, max(map(len, tables)).bit_length())
    padded = np.full((len(tables), size), np.inf)
    for row, table in zip(padded, tables, strict=True):
        row[1 : len(table) + 1] = table
    starts = np.arange(len(tables)) * size
    flat, found = values.graph.constant(padded.ravel()), values.graph.constant(starts)
    while size := size // 2:
        tried = found + size
        found = where(tried.look_up(flat) < values, tried, found)
    return found - starts


def arcsinh(x: Tensor) -> Tensor:
    size = x.then("Abs")
    grown = (size + (size * size + 1.0).then("Sqrt")).then("Log")
    return where(x < 0.0, 0.0 - grown, grown)


def blanked(values: Tensor, codes: Sequence[float]) -> Tensor:
    """With NaN in place of each code for a missing value."""
    for code in codes:
        values = where(values.equals(code), np.nan, values)
    return values
