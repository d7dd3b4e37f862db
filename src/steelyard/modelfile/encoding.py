"""Fitted state to JSON and arrays, and back.

None, booleans, finite numbers, texts and lists stand for themselves. Anything else is a JSON
object with one key that names its kind: `{"tuple": [...]}`, `{"array": 3}`, and so on.
"""

import hashlib
import math
from collections.abc import Iterator
from datetime import timedelta
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.frozen import FrozenEstimator

from steelyard._support.lazy import resolved
from steelyard._support.state import require, require_array
from steelyard.errors import ModelFileError
from steelyard.modelfile.archive import is_plain
from steelyard.modelfile.manifest import check_object, entries, entry_of


class Record(dict[str, Any]):
    """An object as a file holds it: a tag, and fields that are plain values, arrays or records."""

    def __init__(self, tag: str, /, **fields: Any) -> None:
        super().__init__(fields)
        self.tag = tag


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
            pairs = value.items()
            return {"dict": [[self.encode(x, f"{where}[{p[0]!r}]") for x in p] for p in pairs]}
        if isinstance(value, timedelta | np.timedelta64):
            return {"seconds": float(np.timedelta64(value) / np.timedelta64(1, "s"))}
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
        if entry := entry_of(kind):
            state = _saved_state(value)
            entry.check(state, where)
            # Parameters first, so that a refusal names what the user passed, not its fitted copy.
            names = sorted(state, key=lambda name: name.endswith("_"))
            fields = {name: self.encode(state[name], f"{where}.{name}") for name in names}
            return {"object": [entry.tag, fields]}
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
    state = {}
    for name, value in sorted(vars(instance).items()):
        is_cache = isinstance(getattr(type(instance), name, None), cached_property)
        if name not in left_out and not is_cache:
            is_generator = isinstance(value, np.random.RandomState | np.random.Generator)
            state[name] = None if is_generator else resolved(value)
    return state


def decode(node: Any, arrays: list[np.ndarray]) -> Any:
    """Rebuild a value, with a record for each object."""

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
            case {"seconds": float(seconds)} if abs(seconds) < timedelta.max.total_seconds():
                return timedelta(seconds=seconds)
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
            case {"object": [str(tag), dict(state)]}:
                return Record(tag, **{name: value_of(item) for name, item in state.items()})
        raise ModelFileError("it holds a value of an unknown kind")

    return value_of(node)


def records_in(value: Any) -> Iterator[Record]:
    """The records of a decoded value, the innermost first."""
    if isinstance(value, FrozenEstimator):
        yield from records_in(value.estimator)
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from records_in(item)
    if isinstance(value, Record):
        yield value


def _csr(shape: list, data: np.ndarray, indices: np.ndarray, starts: np.ndarray) -> Any:
    require_array(data, "sparse values", kind="fiub")
    require_array(indices, "sparse columns", kind="i", shape=data.shape)
    require_array(starts, "sparse rows", kind="i")
    require(starts[-1] == len(data) and (starts[1:] >= starts[:-1]).all(), "sparse rows")
    matrix = sparse.csr_array((data, indices, starts), shape=tuple(shape))
    matrix.check_format(full_check=True)
    return matrix


def build(value: Any, where: str = "model") -> Any:
    """Make each record an object, which checks its state after its parts have checked theirs."""
    kind = type(value)
    if kind is list or kind is tuple:
        return kind(
            x if type(x) is str else build(x, f"{where}[{at}]") for at, x in enumerate(value)
        )
    if kind is dict:
        return {key: build(item, f"{where}[{key!r}]") for key, item in value.items()}
    if kind is FrozenEstimator:
        return FrozenEstimator(build(value.estimator, f"{where}.estimator"))
    if kind is not Record:
        return value
    entry = entries().get(value.tag)
    if entry is None:
        raise ModelFileError(f"it names the class {value.tag[:80]!r}, which this Steelyard lacks")
    entry.check(value, where)
    instance = object.__new__(entry.import_class())
    vars(instance).update({name: build(item, f"{where}.{name}") for name, item in value.items()})
    if not entry.is_template(value):
        check_object(instance, entry, where)
    return instance
