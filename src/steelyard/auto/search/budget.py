"""How much work a fit does: set by the table's size and the budget, never by the clock."""

from dataclasses import dataclass, replace

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners import BLENDED
from steelyard.auto.search.learners.member import Member
from steelyard.estimator.inputs import check_option, check_positive

#: Beyond this many distinct rows, a class is sampled and weighted back, unless the budget is large.
MOST_ROWS_OF_A_CLASS = 150_000
_MOST_JUDGES = 20_000
_MOST_REPEATS = 6
_MOST_LEEWAY_TO_CLIMB = 3
_LARGE, _FEWEST_ROWS_TO_CLIMB = 20_000, 5000
# By default a large table gets this long, or twice the time of the members before they grow.
_DEFAULT_SECONDS = 40.0
_MOST_DEFAULT_SECONDS = 300.0


@dataclass(frozen=True)
class Effort:
    """
    Attributes
    ----------
    most_judges : how many held-out rows of each class choose the stages and the weights.
    leeway : how many times the default's final models, and their time to score, the budget buys.
    seconds_to_climb : what is left for members to grow in.
    """

    members: tuple[Member, ...]
    folds: int
    most_judges: int
    repeats: int = 1
    leeway: int = 1
    seconds_to_climb: float = 0.0

    def seconds(self, rows: Rows) -> float:
        """A rough time on one core, without the climb."""
        cells = np.minimum(rows.class_counts, self.most_judges).sum() * rows.n_classes
        calibrating = 1e-3 + cells * (1e-7 + 3e-10 * rows.n_classes)
        scoring = len(rows) * self.repeats * (2e-6 + 1e-8 * rows.matrix.shape[1])
        return float(
            sum(
                member.seconds(rows) * ((self.folds - 1) * self.repeats + member.refits)
                + scoring
                + calibrating * (min(8, len(member.pace.lengths)) + 2 * self.folds)
                for member in self.members
            )
        )

    def with_rows(self, factor: float, fewest: int = 1) -> "Effort":
        def scaled(count: int) -> int:
            return max(fewest, int(count * factor))

        members = tuple(replace(m, most_rows=scaled(m.most_rows)) for m in self.members)
        judges = min(self.most_judges, scaled(self.most_judges))
        return replace(self, members=members, most_judges=judges)

    def with_leeway(self, leeway: int) -> "Effort":
        members = tuple(replace(m, refits=m.refits * leeway) for m in self.members)
        return replace(self, members=members, leeway=leeway)


def members_named(method: str) -> tuple[Member, ...]:
    """The blend's members, or the one learner of that name."""
    if blended := tuple(member for member in BLENDED if method in ("auto", member.name)):
        return blended
    from steelyard.auto.search.catalogue import (
        LEARNERS,  # Only a classic method pays for importing all.
    )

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
    return int(min(5000 + 2000 * budget, max(MOST_ROWS_OF_A_CLASS, 1000 * budget), 1e7))


def plan_effort(rows: Rows, members: tuple[Member, ...], budget: float | None) -> Effort:
    # The fewer the rows, the more a fold's model falls short of the final one, and so its promise.
    folds = 3 if rows.class_counts.min() >= 20_000 else 5
    if len(members) > 1 and rows.times is None and len(rows) < 5000:
        folds = 10 if len(rows) < 1000 else 7
    effort = Effort(members, folds, min(_MOST_JUDGES, max(50, 2_000_000 // rows.n_classes**2)))
    usual, is_large = effort.seconds(rows), len(rows) >= _LARGE
    seconds = budget or min(max(_DEFAULT_SECONDS, 2 * usual), _MOST_DEFAULT_SECONDS)
    if usual > seconds:
        plans = _less(effort, rows, seconds)
        return next((plan for plan in plans if plan.seconds(rows) <= seconds), plans[-1])
    if budget and is_large:
        leeway = np.clip(budget / max(_DEFAULT_SECONDS, 2 * usual) / 2, 1, _MOST_LEEWAY_TO_CLIMB)
        effort = effort.with_leeway(int(leeway))
    elif budget:
        plans = _more(effort, forward=rows.times is not None)
        effort = [plan for plan in plans if plan.seconds(rows) <= budget][-1]
    if is_large or (budget and len(rows) >= _FEWEST_ROWS_TO_CLIMB):
        return replace(effort, seconds_to_climb=seconds - effort.seconds(rows))
    return effort


def _less(effort: Effort, rows: Rows, seconds: float) -> list[Effort]:
    """Ever cheaper plans: fewer folds, then fewer members, then fewer rows."""
    fewest = max(8, 600 // rows.n_classes)
    plans = [replace(effort, folds=min(5, effort.folds))]
    plans.append(replace(effort, folds=3).with_rows(0.5, fewest))

    def least_seconds(member: Member) -> float:
        return replace(plans[-1], members=(member,), most_judges=0).with_rows(0, 300).seconds(rows)

    # Many classes or columns put some members out of reach. They go first, whatever their order.
    built_in = [member for member in plans[-1].members if not member.is_own]
    in_reach = [member.name for member in built_in if least_seconds(member) <= seconds / 2]
    names = in_reach or [min(built_in, key=least_seconds).name]
    for count in range(len(names), min(1, len(names) - 1), -1):
        members = tuple(m for m in plans[-1].members if m.is_own or m.name in names[:count])
        fewer = replace(plans[-1], members=members)
        plans.append(fewer.with_rows(0.5, fewest) if count < len(names) else fewer)
    for _ in range(8):
        plans.append(plans[-1].with_rows(0.5, fewest))
    return plans


def _more(effort: Effort, forward: bool) -> list[Effort]:
    """Ever dearer plans: more rows, more final models to average, and repeated folds."""
    plans = [effort]
    for level in range(2, _MOST_REPEATS + 1):
        repeats = 1 if forward else level - 1  # Time allows only one way to split.
        more = effort.with_leeway(level).with_rows(level)
        plans.append(replace(more, folds=max(5, effort.folds), repeats=repeats))
    return plans
