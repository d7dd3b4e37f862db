"""The step before the search: which columns are safe, and how rows are held out."""

from steelyard.auto.validation.checks import why_no_skill
from steelyard.auto.validation.plan import validate

__all__ = ["validate", "why_no_skill"]
