"""What every object read from a file must satisfy, whatever its class checks besides."""

from collections.abc import Callable
from numbers import Real
from typing import Any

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
    if entry.parameters is not None:
        for name, holds in _CONVENTIONS.items():
            value = fields.get(name)
            require(value is None or holds(value), f"{where}.{name} is not valid")
    instance._check_state()
