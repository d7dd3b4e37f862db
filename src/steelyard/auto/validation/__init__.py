"""The step before the search: which columns are safe, and how rows are held out."""

from steelyard.auto.validation.checks import why_no_skill
from steelyard.auto.validation.plan import ValidationPlan, plan_validation

__all__ = ["ValidationPlan", "plan_validation", "why_no_skill"]
