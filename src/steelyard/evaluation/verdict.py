"""Whether realised costs kept to the fit's estimate, and what moved if they did not."""

from dataclasses import dataclass

import numpy as np

from steelyard.decisions.assessment import Assessment
from steelyard.evaluation.bootstrap import Estimate
from steelyard.evaluation.totals import Period

_SHORTEST_SHARE = 1 / 50
#: The most of an estimated interval's side, in `period_spread`s, that the periods can account for.
_WIDEST = 6


@dataclass(frozen=True, eq=False)
class Verdict:
    """How an evaluation stands to the model's estimate.

    Attributes
    ----------
    word : `kept`, `better`, `worse` or `not comparable`.
    figures : those of `cost` and `saving` that moved that way beyond chance.
    moved_class : the position of the class whose part of the cost per row changed most.
    moved_period : the period that did worst (best, if things are better), if it stands out.
    """

    word: str
    figures: tuple[str, ...] = ()
    moved_class: int | None = None
    moved_period: Period | None = None


NOT_COMPARABLE = Verdict("not comparable")


def judge(estimate: Assessment, realised: Assessment, periods: list[Period]) -> Verdict:
    """`realised` has the interval of its rows alone: a break among its periods is no excuse."""
    moves = _moves(estimate, realised, realised)
    # A lower cost with a lower saving means an easier world and a model that does less in it.
    sign = -1 if min(moves.values()) < -1 else 1 if max(moves.values()) > 1 else 0
    word = {-1: "worse", 0: "kept", 1: "better"}[sign]
    figures = tuple(name for name, move in moves.items() if sign * move > 1)
    parts = [x.costs.sum(axis=1) / x.rows for x in (estimate, realised)]
    moved_class = int(np.abs(parts[1] - parts[0]).argmax()) if sign else None

    toward = sign or -1
    sizes = [max(toward * x for x in _moves(estimate, realised, part).values()) for part in periods]
    # Of several periods, one is likelier to look odd by chance, so it must go further.
    stands_out = len(sizes) > 1 and max(sizes) > (1 if sign else 1.5) and min(sizes) < 1
    return Verdict(word, figures, moved_class, periods[np.argmax(sizes)] if stands_out else None)


def _moves(
    estimate: Assessment, realised: Assessment, part: Assessment | Period
) -> dict[str, float]:
    """How much better than estimated some of the realised rows did, in margins of error."""
    # A part's standard error is larger than that of all rows, and so is that of a short span.
    row_scale = np.sqrt(realised.rows / part.rows)
    time_scale = np.sqrt(1 / np.clip(part.rows / estimate.rows, _SHORTEST_SHARE, 1) - 1)

    def move(now: float, spread: float, estimated: Estimate, of_all: Estimate) -> float:
        (then, low, high), (whole, own_low, own_high) = estimated, of_all
        sides = (high - then, whole - own_low) if now > then else (then - low, own_high - whole)
        # A small batch may hold no costly row at all, and then its own interval is too narrow.
        of_rows = max(sides[0] ** 2 - (_WIDEST * spread) ** 2, 0)
        expected = np.sqrt(of_rows * estimate.rows / part.rows)
        errors = [sides[0], max(row_scale * sides[1], expected), 2 * time_scale * spread]
        return float((now - then) / max(np.linalg.norm(errors), 1e-9 * max(abs(then), 1)))

    cost_spread, savings_spread = estimate.period_spread
    costs = [Estimate(x.cost_per_row, *x.cost_interval) for x in (estimate, realised)]
    moves = {"cost": -move(part.cost_per_row, cost_spread, *costs)}
    if part.savings is not None and estimate.savings_interval and realised.savings_interval:
        then = Estimate(estimate.savings or 0.0, *estimate.savings_interval)
        whole = Estimate(realised.savings or 0.0, *realised.savings_interval)
        moves["saving"] = move(part.savings, savings_spread, then, whole)
    return moves
