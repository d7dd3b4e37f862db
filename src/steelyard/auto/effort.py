"""How much work a fit does: set by the table's size and the budget, never by the clock."""

from dataclasses import dataclass, replace

import numpy as np

from steelyard.auto.learners import BLENDED
from steelyard.auto.learners.member import Member
from steelyard.auto.rows import Rows
from steelyard.estimator.inputs import check_option, check_positive

#: Beyond this many distinct rows, a class is sampled and weighted back.
MOST_ROWS_OF_A_CLASS = 150_000
_MOST_REPEATS = 6


@dataclass(frozen=True)
class Effort:
    members: tuple[Member, ...]
    folds: int
    repeats: int = 1

    def seconds(self, rows: Rows) -> float:
        """A rough time on one core, from timings of the cost suite."""
        per_row = (4e-4 + 1e-5 * rows.matrix.shape[1]) * max(1.0, rows.n_classes / 2.5)
        return sum(
            member.work
            * (0.8 + per_row * np.minimum(rows.class_counts, member.most_rows).sum())
            * ((self.folds - 1) * self.repeats + member.refits)
            / 5
            for member in self.members
        )

    def with_rows(self, factor: float) -> "Effort":
        members = (replace(m, most_rows=max(300, int(m.most_rows * factor))) for m in self.members)
        return replace(self, members=tuple(members))


def members_named(method: str) -> tuple[Member, ...]:
    """The blend's members, or the one learner of that name."""
    if blended := tuple(member for member in BLENDED if method in ("auto", member.name)):
        return blended
    from steelyard.auto.catalogue import LEARNERS  # Only a classic method pays for importing all.

    known = [*(member.name for member in BLENDED), *(classic.name for classic in LEARNERS)]
    check_option("method", method, dict.fromkeys(["auto", *known]))
    return tuple(classic.as_member() for classic in LEARNERS if classic.name == method)


def check_effort(method: str, budget: float | None) -> None:
    members_named(method)
    check_budget(budget)


def check_budget(budget: float | None) -> None:
    if budget is not None and budget != np.inf:
        check_positive("budget, in seconds,", budget)


def rows_to_keep(budget: float | None) -> int:
    """The most rows of a class that a fit looks at: scoring them all takes time too."""
    if budget is None:
        return MOST_ROWS_OF_A_CLASS
    return int(min(MOST_ROWS_OF_A_CLASS, 5000 + 2000 * budget))


def plan_effort(rows: Rows, method: str, budget: float | None, forward: bool) -> Effort:
    members = members_named(method)
    # The fewer the rows, the more a fold's model falls short of the final one, and so its promise.
    folds = 3 if rows.class_counts.min() >= 20_000 else 5
    if method == "auto" and not forward and len(rows) < 5000:
        folds = 10 if len(rows) < 1000 else 7
    effort = Effort(members, folds)
    if budget is None:
        return effort
    if effort.seconds(rows) > budget:
        return next(
            (less for less in _less(effort) if less.seconds(rows) <= budget), _less(effort)[-1]
        )
    return [more for more in _more(effort, forward) if more.seconds(rows) <= budget][-1]


def _less(effort: Effort) -> list[Effort]:
    """Ever cheaper plans: fewer folds, then fewer members, then fewer rows."""
    plans = [replace(effort, folds=min(5, effort.folds)), replace(effort, folds=3).with_rows(0.5)]
    for count in range(len(effort.members) - 1, 1, -1):
        plans.append(replace(plans[-1], members=effort.members[:count]).with_rows(0.5))
    return plans + [plans[-1].with_rows(0.5**halvings) for halvings in range(1, 7)]


def _more(effort: Effort, forward: bool) -> list[Effort]:
    """Ever dearer plans: more rows, more final models to average, and repeated folds."""
    plans = [effort]
    for level in range(2, _MOST_REPEATS + 1):
        members = tuple(replace(m, refits=m.refits * level) for m in effort.members)
        repeats = 1 if forward else level - 1  # Time allows only one way to split.
        plans.append(Effort(members, max(5, effort.folds), repeats).with_rows(level))
    return plans
