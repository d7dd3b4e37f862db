"""The cheapest decisions when one class is rare and mistakes have unequal prices."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from steelyard._support.version import __version__

if TYPE_CHECKING:
    from steelyard.auto import AutoCostClassifier
    from steelyard.comparison import compare
    from steelyard.decisions.costs import Costs
    from steelyard.decisions.decide import decide
    from steelyard.errors import InputError, ModelFileError, SteelyardWarning
    from steelyard.modelfile import load, save
    from steelyard.tables import read_table

__all__ = [
    "AutoCostClassifier",
    "Costs",
    "InputError",
    "ModelFileError",
    "SteelyardWarning",
    "__version__",
    "compare",
    "decide",
    "load",
    "read_table",
    "save",
]

# Names are imported on first use, so that `steelyard --help` starts at once.
_HOMES = {
    "AutoCostClassifier": "auto",
    "Costs": "decisions.costs",
    "InputError": "errors",
    "ModelFileError": "errors",
    "SteelyardWarning": "errors",
    "compare": "comparison",
    "decide": "decisions.decide",
    "load": "modelfile",
    "read_table": "tables",
    "save": "modelfile",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'steelyard' has no attribute {name!r}")
    return getattr(import_module(f"steelyard.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
