"""From probabilities to decisions, as `allocate_online` takes rows that no count limits."""

from collections.abc import Mapping, Sequence
from functools import partial, reduce
from operator import or_

import numpy as np

from steelyard.decisions import formulas
from steelyard.decisions.cost_checks import right_decision
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import Pricing
from steelyard.decisions.requirements import TIE_BREAK
from steelyard.export.graph import ARITHMETIC, Tensor, side_by_side, where
from steelyard.numerics.arrays import Floats

_OPERATORS = ARITHMETIC | {"min": "Min", "max": "Max", "abs": "Abs"}


def decide(
    policy: Policy, proba: Tensor, amounts: Mapping[str, Tensor], outside: Tensor | None
) -> tuple[Tensor, Tensor]:
    """Each row's decision by position, and its expected cost.

    A row whose costs `predict` refuses gets the position after the last, and NaN.
    """
    cells = _cells(policy.pricing, proba, amounts)
    expected = _expected(proba, cells)
    numbers = [expected.across("Sum"), *(values.filled(0.0) for values in amounts.values())]
    unpriced = reduce(or_, (~(values.then("Abs") < np.inf) for values in numbers))
    if policy.mean_cells is not None:
        cells = [proba.for_each_row(row) for row in policy.mean_cells]
        expected = _expected(proba, cells)
    penalised = _penalised(policy, proba, expected)
    if outside is not None:
        novel, given_not, diverted = _novelty(policy, proba, cells, penalised, outside)
        expected, penalised = where(novel, given_not, expected), where(novel, diverted, penalised)
    penalised = where(unpriced.as_column(), 0.0, penalised)
    codes = _within_limits(policy, penalised) if policy.limits else penalised.cheapest()
    none = len(policy.pricing.costs.decisions)
    return where(unpriced, none, codes), where(unpriced, np.nan, expected.at(codes))


def decision_prices(policy: Policy) -> Floats:
    """The gain that a row must exceed to get each decision. A limit of 0 closes its decisions."""
    prices = np.zeros(len(policy.pricing.costs.decisions))
    if policy.limits:
        groups = policy.quota_groups
        closed = groups.covers[[not limit.amount for limit in policy.limits]].any(axis=0)
        by_group = np.where(closed, np.inf, policy.required_thresholds() @ groups.covers)
        for members, price in zip(groups.members, by_group, strict=True):
            prices[members] = price
    return prices


def _cells(pricing: Pricing, proba: Tensor, amounts: Mapping[str, Tensor]) -> list[Tensor]:
    """For each actual class, what each decision costs."""
    rows = []
    for actual, cells in enumerate(pricing.costs.cells):
        if not any(cell.columns for cell in cells):
            rows.append(proba.for_each_row(pricing.costs.constants[actual]))
            continue
        filled = {
            name: x.filled(pricing.typical[name][actual]) if name in pricing.typical else x
            for name, x in amounts.items()
        }
        # As `class_costs` prices refunds.
        floored = {name: where(x < 0.0, 0.0, x) for name, x in filled.items()}
        given, at_zero = (_values(cells, proba, x) for x in (filled, floored))
        right = [right_decision(pricing.costs, actual)]
        regret, at_most = (x - x.columns(right) for x in (given, at_zero))
        gains = where((regret < at_most) & (regret < 0.0), regret, 0.0).across("Sum", keep=True)
        rows.append(where(gains < 0.0, at_zero, given))
    return rows


def _values(cells: Sequence[formulas.Cell], proba: Tensor, amounts: dict[str, Tensor]) -> Tensor:
    operations = {sign: partial(_operation, name) for sign, name in _OPERATORS.items()}
    values = [
        formulas.compute(
            cell.steps, amounts.__getitem__, lambda x: proba.graph.constant(float(x)), operations
        ).as_column()
        if cell.columns
        else proba.for_each_row([cell.constant])
        for cell in cells
    ]
    return side_by_side(values)


def _operation(name: str, left: Tensor, *right: Tensor) -> Tensor:
    result = left.then(name, *right)
    if name in ("Min", "Max"):  # NumPy passes a NaN through these, and not every runtime does.
        return where(left.is_missing() | right[0].is_missing(), np.nan, result)
    return result


def _expected(proba: Tensor, cells: list[Tensor]) -> Tensor:
    return proba.graph.node("Sum", *(proba.columns([at]) * row for at, row in enumerate(cells)))


def _penalised(policy: Policy, proba: Tensor, expected: Tensor) -> Tensor:
    """As `OperatingPoint.penalised`."""
    if (point := policy.operating_point) is None:
        return expected
    costs = policy.pricing.costs
    is_default = np.arange(len(costs.decisions)) == policy.default
    positives = np.flatnonzero(np.arange(len(costs.labels)) != policy.negative)
    risks = proba.columns(positives).across("Sum", keep=True)
    if point.multiplier is not None:
        chances = risks if point.multiplier > 0 else 1.0 - risks
        return expected + chances * (point.multiplier * is_default)
    cheapest_flag = expected.columns(np.flatnonzero(~is_default)).across("Min", keep=True)
    others = TIE_BREAK * (expected - cheapest_flag)
    return where(proba.graph.constant(is_default), risks - point.risk_threshold, others)


def _novelty(
    policy: Policy, proba: Tensor, cells: list[Tensor], penalised: Tensor, outside: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """A column that marks the novel rows, and all rows' plain and penalised costs as novel ones."""
    normal = policy.normal or 0
    others = proba * (np.arange(len(cells)) != normal).astype(float)
    given_not = _expected(others / others.across("Sum", keep=True), cells)
    passed = policy.pricing.right_decisions[normal]
    diverted = _diversions(policy, given_not, cells, passed)
    novel = outside & penalised.cheapest().equals(passed) & ~diverted.cheapest().equals(passed)
    return novel.as_column(), given_not, diverted


def _diversions(policy: Policy, given_not: Tensor, cells: list[Tensor], passed: int) -> Tensor:
    graph, if_passed = given_not.graph, given_not.columns([passed])
    if policy.novelty_action is not None:
        chosen = graph.constant(policy.novelty_action)
    elif policy.minimax and policy.pricing.costs.actions:
        worst = graph.node("Max", *(row - row.across("Min", keep=True) for row in cells))
        chosen = where(given_not < if_passed, worst, np.inf).cheapest().as_column()
    else:
        return given_not
    decisions = graph.constant(np.arange(len(policy.pricing.costs.decisions)))
    return where(decisions.equals(chosen) | decisions.equals(passed), given_not, if_passed + 1.0)


def _within_limits(policy: Policy, expected: Tensor) -> Tensor:
    def best_of(decisions: np.ndarray) -> Tensor:
        return expected.columns(decisions).cheapest().look_up(decisions)

    chosen, prices = best_of(policy.quota_groups.free), decision_prices(policy)
    fallback, best_gain = expected.at(chosen), expected.graph.constant(0.0)
    for members in policy.quota_groups.members:
        offer = best_of(members)
        gain = fallback - expected.at(offer) - prices[members[0]]
        chosen, best_gain = where(gain > best_gain, offer, chosen), gain.at_least(best_gain)
    return chosen
