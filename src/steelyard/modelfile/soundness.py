"""What every object read from a file must satisfy, whatever its class checks besides."""

from collections.abc import Callable, Sequence
from inspect import get_annotations
from numbers import Real
from types import UnionType
from typing import Any, Protocol, Union, get_args, get_origin

import numpy as np

from steelyard._support.state import require
from steelyard.decisions.costs import Costs
from steelyard.modelfile.manifest import Entry

# These mean the same in every fitted estimator that has them. None is always allowed.
_CONVENTIONS: dict[str, Callable[[Any], bool]] = {
    "classes_": lambda labels: len(set(labels.tolist())) == len(labels),
    "feature_names_in_": lambda names: all(isinstance(name, str) for name in names),
    "costs": lambda costs: isinstance(costs, Costs),
    "n_jobs": lambda count: isinstance(count, Real) and count != 0,
}


def check_object(instance: Any, entry: Entry, where: str) -> None:
    fields = vars(instance)
    for name in sorted(entry.finite & fields.keys()):
        require(np.isfinite(fields[name]).all(), f"{where}.{name} must be finite")
    if entry.parameters is None:
        for name, annotation in get_annotations(type(instance)).items():
            fits = name not in fields or _is_of_type(fields[name], annotation)
            require(fits, f"{where}.{name} has the wrong type")
    else:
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
    unchecked = kind is Any or not isinstance(kind, type) or Protocol in kind.__bases__
    return unchecked or isinstance(value, kind)
