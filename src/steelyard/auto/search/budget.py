"""How much work a fit does: set by the table's size and the budget, never by a timer."""

from dataclasses import dataclass, replace

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners import BLENDED
from steelyard.auto.search.learners.member import Member
from steelyard.estimator.parameters import check_option, check_positive

#: Beyond this many distinct rows, a class is sampled and weighted back, unless the budget is large.
MOST_ROWS_OF_A_CLASS = 150_000
_MOST_VALIDATED = 20_000
_MOST_REPEATS = 6
_MOST_SCALE_TO_RACE = 3
_LARGE, _FEWEST_ROWS_FOR_DEPTH, _FEWEST_ROWS_TO_RACE = 20_000, 10_000, 5000
# By default a large table gets this long, or twice the time of the members before they grow.
_DEFAULT_SECONDS = 40.0
_MOST_DEFAULT_SECONDS = 300.0
# The rest of a budget is for the checks, the derived features and the blend that knows ids.
_SHARE_FOR_MEMBERS, _SHARE_BESIDE_IDS = 0.75, 0.5


@dataclass(frozen=True)
class SearchPlan:
    """
    Attributes
    ----------
    most_validated : how many held-out rows of each class choose the stages and the weights.
    scale : how many times the default's final models, and their time to score, the budget buys.
    seconds_to_grow : what is left for members to grow in.
    """

    members: tuple[Member, ...]
    folds: int
    most_validated: int
    repeats: int = 1
    scale: int = 1
    seconds_to_grow: float = 0.0

    def seconds(self, rows: Rows) -> float:
        """A rough time on one core, without the race."""
        cells = np.minimum(rows.class_counts, self.most_validated).sum() * rows.n_classes
        calibrating = 1e-3 + cells * (1e-7 + 3e-10 * rows.n_classes)
        scoring = len(rows) * self.repeats * (2e-6 + 1e-8 * rows.matrix.shape[1])
        total = 0.0
        for member in self.members:
            fits = (self.folds - 1) * self.repeats + member.refits
            calibrations = min(8, len(member.fit_time.lengths)) + 2 * self.folds
            total += member.seconds(rows) * fits + scoring + calibrating * calibrations
        return float(total)

    def with_rows(self, factor: float, fewest: int = 1) -> "SearchPlan":
        def scaled(count: int) -> int:
            return max(fewest, int(count * factor))

        members = tuple(replace(m, most_rows=scaled(m.most_rows)) for m in self.members)
        validated = min(self.most_validated, scaled(self.most_validated))
        return replace(self, members=members, most_validated=validated)

    def with_paths_within(self, seconds: float, rows: Rows) -> "SearchPlan":
        """On an almost solved table, a path would go on to several times its typical length."""
        length = max(1.0, seconds / self.seconds(rows))
        members = (replace(m, most_stages=m.fit_time.stages_within(length)) for m in self.members)
        return replace(self, members=tuple(members))

    def scaled_up(self, scale: int) -> "SearchPlan":
        members = tuple(replace(m, refits=m.refits * scale) for m in self.members)
        return replace(self, members=members, scale=scale)


def members_named(method: str) -> tuple[Member, ...]:
    """The blend's members, or the one learner of that name."""
    if blended := tuple(member for member in BLENDED if method in ("auto", member.name)):
        return blended
    # Only a classic method pays for importing them all.
    from steelyard.auto.search.catalogue import LEARNERS

    known = [*(member.name for member in BLENDED), *(classic.name for classic in LEARNERS)]
    check_option("method", method, dict.fromkeys(["auto", *known]))
    return tuple(classic.as_member() for classic in LEARNERS if classic.name == method)


def check_search(method: str, budget: float | None) -> None:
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


def plan_search(rows: Rows, members: tuple[Member, ...], budget: float | None) -> SearchPlan:
    members = _suited(members, rows)
    # The fewer the rows, the more a fold's model falls short of the final one.
    folds = 3 if rows.class_counts.min() >= 20_000 else 5
    if len(members) > 1 and rows.times is None and len(rows) < 5000:
        folds = 10 if len(rows) < 1000 else 7
    plan = SearchPlan(members, folds, min(_MOST_VALIDATED, max(50, 2_000_000 // rows.n_classes**2)))
    by_default = max(_DEFAULT_SECONDS, 2 * plan.seconds(rows))
    seconds, is_large = min(by_default, _MOST_DEFAULT_SECONDS), len(rows) >= _LARGE
    if budget:
        seconds = budget * (_SHARE_BESIDE_IDS if rows.ids else _SHARE_FOR_MEMBERS)
    if plan.seconds(rows) > seconds:
        plans = _cheaper_plans(plan, rows, seconds)
        plan = next((x for x in plans if x.seconds(rows) <= seconds), plans[-1])
        return plan.with_paths_within(seconds, rows)
    if budget and is_large:
        plan = plan.scaled_up(int(np.clip(seconds / by_default / 2, 1, _MOST_SCALE_TO_RACE)))
    elif budget:
        plans = _dearer_plans(plan, forward=rows.times is not None)
        plan = [x for x in plans if x.seconds(rows) <= seconds][-1]
    if is_large or (budget and len(rows) >= _FEWEST_ROWS_TO_RACE):
        plan = replace(plan, seconds_to_grow=seconds - plan.seconds(rows))
    return plan.with_paths_within(seconds, rows) if budget else plan


def _suited(members: tuple[Member, ...], rows: Rows) -> tuple[Member, ...]:
    """The members as they suit a table of this size."""
    if len(rows) >= _LARGE:  # A third model would add half to the time to score, for little.
        members = tuple(replace(member, refits=min(member.refits, 2)) for member in members)
    # Deep trees need many rows to add to shallow ones. With few, a second network adds more.
    for_few, for_many = "quantile-network", "boosting"
    if not {for_few, for_many} <= {member.name for member in members}:
        return members
    left_out = for_many if len(rows) < _FEWEST_ROWS_FOR_DEPTH and rows.times is None else for_few
    return tuple(member for member in members if member.name != left_out)


def _cheaper_plans(plan: SearchPlan, rows: Rows, seconds: float) -> list[SearchPlan]:
    """Each cheaper than the last: fewer folds, then fewer members, then fewer rows."""
    fewest = max(8, 600 // rows.n_classes)
    plans = [replace(plan, folds=min(5, plan.folds))]
    plans.append(replace(plan, folds=3).with_rows(0.5, fewest))

    def least_seconds(member: Member) -> float:
        alone = replace(plans[-1], members=(member,), most_validated=0)
        return alone.with_rows(0, 300).seconds(rows)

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


def _dearer_plans(plan: SearchPlan, forward: bool) -> list[SearchPlan]:
    """Each dearer than the last: more rows, more final models to average, and repeated folds."""
    plans = [plan]
    for level in range(2, _MOST_REPEATS + 1):
        repeats = 1 if forward else level - 1  # Time allows only one way to split.
        more = plan.scaled_up(level).with_rows(level)
        plans.append(replace(more, folds=max(5, plan.folds), repeats=repeats))
    return plans
