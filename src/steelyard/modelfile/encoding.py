"""Fitted state to JSON and arrays, and back.

None, booleans, finite numbers, texts and lists stand for themselves. Anything else is a JSON
object with one key that names its kind: `{"tuple": [...]}`, `{"array": 3}`, and so on.
"""

import hashlib
import inspect
import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.frozen import FrozenEstimator

from steelyard._support.state import require, require_array
from steelyard.errors import ModelFileError
from steelyard.modelfile.archive import is_plain
from steelyard.modelfile.registry import class_named, name_of


class Encoder:
    """Turns values into JSON, and gathers their arrays, each distinct one once."""

    def __init__(self) -> None:
        self.arrays: list[np.ndarray] = []
        self._numbers: dict[tuple, int] = {}

    def encode(self, value: Any, where: str) -> Any:
        """`where` is the value's path from the model, for the message if it is refused."""
        kind = type(value)
        if value is None or kind in (bool, int, str):
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return self._each(value, where)
        if kind is tuple:
            return {"tuple": self._each(value, where)}
        if kind is dict:
            return {"dict": [self._each(pair, where) for pair in value.items()]}
        if isinstance(value, np.generic):
            return {"scalar": self._store(np.asarray(value), where)}
        if isinstance(value, np.ndarray):
            if value.dtype.kind in "OT":
                return {"labels": [list(value.shape), self._each(value.ravel(), where)]}
            return {"array": self._store(value, where)}
        if sparse.issparse(value) and value.format == "csr":
            parts = [self._store(part, where) for part in (value.data, value.indices, value.indptr)]
            return {"csr": [[int(size) for size in value.shape], *parts]}
        if kind is FrozenEstimator:
            return {"frozen": self.encode(value.estimator, f"{where}.estimator")}
        if name := name_of(kind):
            state = _saved_state(value)
            return {"object": [name, {k: self.encode(v, f"{where}.{k}") for k, v in state.items()}]}
        raise ModelFileError(
            f"{where} is a {kind.__module__}.{kind.__qualname__}, and a model file holds only "
            "Steelyard's own classes and plain data. Use one of Steelyard's estimators in its "
            "place, or store this model with pickle or skops"
        )

    def _each(self, values: Any, where: str) -> list:
        return [self.encode(value, f"{where}[{index}]") for index, value in enumerate(values)]

    def _store(self, array: np.ndarray, where: str) -> int:
        array = np.asarray(array, dtype=array.dtype.newbyteorder("<"))
        if not is_plain(array.dtype):
            raise ModelFileError(f"{where} is an array of {array.dtype}, which a file cannot hold")
        digest = hashlib.sha256(array.tobytes()).digest()
        key = (array.dtype.str, array.shape, np.isfortran(array), digest)
        if key not in self._numbers:
            self._numbers[key] = len(self.arrays)
            self.arrays.append(array)
        return self._numbers[key]


def _saved_state(instance: Any) -> dict[str, Any]:
    # Metadata requests and generators bear only on fitting; caches are rebuilt on use.
    left_out = {*getattr(instance, "_not_saved", ()), "_metadata_request"}
    return {
        name: None if isinstance(value, np.random.RandomState | np.random.Generator) else value
        for name, value in sorted(vars(instance).items())
        if name not in left_out
        and not isinstance(getattr(type(instance), name, None), cached_property)
    }


def decode(node: Any, arrays: list[np.ndarray]) -> Any:
    """Rebuild a value. Each object checks its own state, after its parts have checked theirs."""

    def stored(number: Any) -> np.ndarray:
        require(type(number) is int and 0 <= number < len(arrays), "an array is missing")
        return arrays[number]

    def value_of(node: Any) -> Any:
        match node:
            case None | bool() | int() | float() | str():
                return node
            case list():
                return [value_of(item) for item in node]
            case {"float": "nan" | "inf" | "-inf" as text}:
                return float(text)
            case {"tuple": list(items)}:
                return tuple(value_of(items))
            case {"dict": list(pairs)}:
                return dict(value_of(pairs))
            case {"scalar": number}:
                return stored(number).reshape(())[()]
            case {"array": number}:
                return stored(number)
            case {"labels": [list(shape), list(items)]}:
                return np.fromiter(value_of(items), dtype=object).reshape(shape)
            case {"csr": [list(shape), data, indices, starts]}:
                return _csr(shape, stored(data), stored(indices), stored(starts))
            case {"frozen": {"object": _} as inner}:
                return FrozenEstimator(value_of(inner))
            case {"object": [str(name), dict(state)]}:
                return _instance(name, {key: value_of(item) for key, item in state.items()})
        raise ModelFileError("it holds a value of an unknown kind")

    return value_of(node)


def _csr(shape: list, data: np.ndarray, indices: np.ndarray, starts: np.ndarray) -> Any:
    require_array(data, "sparse values", kind="fiub")
    require_array(indices, "sparse columns", kind="i", shape=data.shape)
    require_array(starts, "sparse rows", kind="i")
    require(starts[-1] == len(data) and (starts[1:] >= starts[:-1]).all(), "sparse rows")
    matrix = sparse.csr_array((data, indices, starts), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def _instance(name: str, state: dict[str, Any]) -> Any:
    cls: Any = class_named(name)
    if cls is None:
        raise ModelFileError(f"it names the class {name[:80]!r}, which this Steelyard lacks")
    require(
        not any(key.startswith("__") or callable(getattr(cls, key, None)) for key in state),
        f"an attribute of {name} hides a method",
    )
    instance = object.__new__(cls)
    vars(instance).update(state)
    # An estimator with only its parameters is the unfitted template that a wrapper clones.
    if not issubclass(cls, BaseEstimator) or is_fitted(instance):
        instance._check_state()
    return instance


def is_fitted(estimator: BaseEstimator) -> bool:
    parameters = inspect.signature(type(estimator)).parameters
    return not vars(estimator).keys() <= {*parameters, "_sklearn_output_config"}
