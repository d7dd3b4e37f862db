"""How much work a fit does: set by the table's size and the budget, never by the clock."""

from dataclasses import dataclass, replace
from numbers import Real

from steelyard.auto.members import BLENDED, METHODS
from steelyard.auto.members.member import Member
from steelyard.auto.rows import Rows
from steelyard.errors import InputError
from steelyard.inputs import check_option


@dataclass(frozen=True)
class Effort:
    members: tuple[Member, ...]
    folds: int = 5
    repeats: int = 1


def plan_effort(rows: Rows, method: str, budget: float | None, forward: bool) -> Effort:
    check_option("method", method, ["auto", *METHODS])
    if budget is not None and not (isinstance(budget, Real) and budget > 0):
        raise InputError(f"budget must be a number of seconds above 0, not {budget!r}.")
    return Effort(BLENDED if method == "auto" else (METHODS[method],))
