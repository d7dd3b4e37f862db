"""The format: each tag that a file may hold, its fields, and the class that stands for it today.

The entries are in `tags/*.toml`. A tag never changes: when its class moves or gets another name,
only `class` does.
"""

import tomllib
from collections import ChainMap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache
from importlib import import_module, resources
from inspect import get_annotations
from numbers import Real
from types import UnionType
from typing import Any, Protocol, Union, get_args, get_origin

import numpy as np

from steelyard._support.state import require
from steelyard.decisions.costs import Costs
from steelyard.errors import ModelFileError, listed

# scikit-learn's conventions give these to any estimator, the second even before it is fitted.
_NAMES, _OUTPUT = "feature_names_in_", "_sklearn_output_config"
# These mean the same in every fitted estimator that has them. None is always allowed.
_CONVENTIONS: dict[str, Callable[[Any], bool]] = {
    "classes_": lambda labels: len(set(labels.tolist())) == len(labels),
    "feature_names_in_": lambda names: all(isinstance(name, str) for name in names),
    "costs": lambda costs: isinstance(costs, Costs),
    "n_jobs": lambda count: isinstance(count, Real) and count != 0,
}


@dataclass(frozen=True)
class Entry:
    tag: str
    location: str
    fields: frozenset[str]
    optional: frozenset[str] = frozenset()
    #: What an estimator's constructor takes; None for a class that is not an estimator.
    parameters: frozenset[str] | None = None
    #: The fields whose numbers are never NaN or infinite.
    finite: frozenset[str] = frozenset()

    @property
    def declared(self) -> frozenset[str]:
        of_estimators = () if self.parameters is None else (*self.parameters, _NAMES, _OUTPUT)
        return self.fields.union(self.optional, of_estimators)

    def import_class(self) -> Any:
        module, _, name = self.location.rpartition(".")
        return getattr(import_module(module), name)

    def is_template(self, names: Collection[str]) -> bool:
        """Whether these are the fields of an unfitted estimator, such as a wrapper clones."""
        return self.parameters is not None and not any(name.endswith("_") for name in names)

    def check(self, names: Collection[str], where: str) -> None:
        """Refuse an object that has other fields than the declared ones."""
        required = {*(self.parameters or ()), *(() if self.is_template(names) else self.fields)}
        if missing := sorted(required.difference(names)):
            raise ModelFileError(f"{where} lacks {listed(missing)}, which a {self.tag} must have")
        if unknown := sorted(set(names) - self.declared):
            raise ModelFileError(f"{where} has {listed(unknown)}, which is no field of {self.tag}")


@cache
def entries() -> dict[str, Entry]:
    """Every entry by its tag. No class is imported."""
    found = {}
    for file in (resources.files("steelyard.modelfile") / "tags").iterdir():
        if file.name.endswith(".toml"):
            for tag, table in tomllib.loads(file.read_text(encoding="utf-8")).items():
                location = f"steelyard.{table.pop('class')}"
                names = {key: frozenset(text.split()) for key, text in table.items()}
                found[tag] = Entry(tag, location, **names)
    return found


def entry_of(cls: type) -> Entry | None:
    """None for a class that a file cannot hold, as a subclass of one that it can."""
    location = f"{cls.__module__}.{cls.__qualname__}"
    return next((entry for entry in entries().values() if entry.location == location), None)


def check_object(instance: Any, entry: Entry, where: str) -> None:
    fields = vars(instance)
    for name in sorted(entry.finite & fields.keys()):
        require(np.isfinite(fields[name]).all(), f"{where}.{name} must be finite")
    is_estimator = entry.parameters is not None
    for name, annotation in ChainMap(*map(get_annotations, type(instance).__mro__)).items():
        # An estimator's parameters hold whatever the user gave.
        if name in fields and (name.endswith("_") or not is_estimator):
            require(_is_of_type(fields[name], annotation), f"{where}.{name} has the wrong type")
    if is_estimator:
        for name, holds in _CONVENTIONS.items():
            value = fields.get(name)
            require(value is None or holds(value), f"{where}.{name} is not valid")
    if hasattr(instance, "_check_state"):
        instance._check_state()


def _is_of_type(value: Any, annotation: Any) -> bool:
    """Loosely: any number does for another, and a list for a tuple."""
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return any(_is_of_type(value, part) for part in parts)
    if kind in (bool, int, float):
        return isinstance(value, Real | np.bool_)
    if kind in (tuple, list, Sequence):
        if not isinstance(value, tuple | list):
            return False
        if kind is tuple and parts and ... not in parts:
            return len(value) == len(parts) and all(map(_is_of_type, value, parts))
        return not parts or all(_is_of_type(item, parts[0]) for item in value)
    if kind is dict and parts:
        return isinstance(value, dict) and all(_is_of_type(x, parts[1]) for x in value.values())
    unchecked = kind is Any or not isinstance(kind, type) or Protocol in kind.__bases__
    return unchecked or isinstance(value, kind)
