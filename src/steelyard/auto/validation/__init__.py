"""The step before the search: which columns are safe, and how rows are held out.

`plan.plan_validation` runs it. Target leakage is detected in `leakage`, leakage between folds is
prevented by `entities`, `duplicates` and `near_duplicates`, and that from the future by
`out_of_time`. A name or a pattern only proposes: `label_tests` has the comparison on held-out rows
that decides.
"""

from steelyard.auto.validation.checks import why_no_skill
from steelyard.auto.validation.plan import ValidationPlan, plan_validation

__all__ = ["ValidationPlan", "plan_validation", "why_no_skill"]
