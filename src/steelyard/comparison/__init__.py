"""Many methods on the same folds."""

from steelyard.comparison.running import compare
from steelyard.comparison.standings import Comparison, MethodResult

__all__ = ["Comparison", "MethodResult", "compare"]
