"""The cheapest decisions when one class is rare and mistakes have unequal prices."""

from typing import TYPE_CHECKING

from steelyard._support.lazy import on_first_use
from steelyard._support.version import __version__

if TYPE_CHECKING:
    from steelyard.auto import AutoCostClassifier
    from steelyard.comparison import compare
    from steelyard.decisions.costs import Costs
    from steelyard.decisions.policy import decide
    from steelyard.errors import InputError, ModelFileError, SteelyardWarning
    from steelyard.jobs.backtest import backtest
    from steelyard.modelfile import load, save
    from steelyard.tables.table import read_table

__all__ = [
    "AutoCostClassifier",
    "Costs",
    "InputError",
    "ModelFileError",
    "SteelyardWarning",
    "__version__",
    "backtest",
    "compare",
    "decide",
    "load",
    "read_table",
    "save",
]

_HOMES = {
    "AutoCostClassifier": "auto",
    "Costs": "decisions.costs",
    "InputError": "errors",
    "ModelFileError": "errors",
    "SteelyardWarning": "errors",
    "backtest": "jobs.backtest",
    "compare": "comparison",
    "decide": "decisions.policy",
    "load": "modelfile",
    "read_table": "tables.table",
    "save": "modelfile",
}
__getattr__ = on_first_use(__name__, _HOMES)


def __dir__() -> list[str]:
    return __all__
