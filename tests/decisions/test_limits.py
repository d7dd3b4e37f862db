"""Limits by period and by action, against an integer programme and a plain loop."""

from collections import Counter, defaultdict
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy.optimize import LinearConstraint, milp

from steelyard import Costs, InputError, decide, metrics
from steelyard.decisions.allocation import BatchAllocator
from steelyard.decisions.limits import as_capacity, local_seconds, read_limits
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import Pricing
from steelyard.decisions.results import Scored

ACTIONS = ["approve", "review", "decline"]
COSTS = Costs.matrix(
    [[0, 3, "0.3*amount"], ["amount", "3+0.1*amount", 0]], ["ok", "fraud"], ACTIONS
)
CAPACITIES = [
    "6/day",
    "review=4/day",
    {"review": 0.05},
    ["review=4/day", "decline=3/day"],
    ["review=3/day", "7/day"],
    ["1/hour", "5/day", "20/week"],
    ["review=15/week", "6/day"],
    ["20/week", "30/month", "decline=10%"],
    ["review=10%/day", 60],
]


def payments(seed, rows=400):
    rng = np.random.default_rng(seed)
    hours = pd.to_timedelta(np.sort(rng.uniform(0, 24 * 12, rows)), "h")
    times = pd.Timestamp("2025-01-26", tz="Asia/Tokyo") + hours
    p = rng.beta(0.5, 2, rows)
    return np.column_stack([1 - p, p]), pd.DataFrame({"amount": rng.lognormal(4, 1, rows)}), times


def expected_costs(proba, data):
    ok, fraud, amount = *proba.T, data["amount"].to_numpy()
    return np.column_stack([fraud * amount, 3 + fraud * 0.1 * amount, ok * 0.3 * amount])


def counted(limit, times):
    """For each of a limit's periods: the (rows, actions) that it counts, and its room."""
    spelled = {None: "", "hour": "%F %H", "day": "%F", "week": "%G %V", "month": "%Y %m"}
    periods = np.array([time.strftime(spelled[limit.period]) for time in times])
    actions = [limit.action == x or (limit.action is None and x != "approve") for x in ACTIONS]
    for period in set(periods):
        rows = periods == period
        yield np.outer(rows, actions), int(limit.amount * rows.sum() ** limit.is_share + 1e-9)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("capacity", CAPACITIES, ids=str)
def test_the_decisions_are_the_cheapest_that_keep_every_limit(capacity, seed):
    proba, data, times = payments(seed)
    decided = decide(proba, COSTS, ["ok", "fraud"], data=data, capacity=capacity, times=times)
    chosen, prices = decided[:, None] == ACTIONS, expected_costs(proba, data)
    rules = [rule for limit in read_limits(capacity) for rule in counted(limit, times)]
    assert all((chosen & cells).sum() <= room for cells, room in rules)
    limits = LinearConstraint([x.ravel() * 1.0 for x, _ in rules], ub=[room for _, room in rules])
    one_each = LinearConstraint(np.kron(np.eye(len(proba)), np.ones(3)), 1, 1)
    best = milp(
        prices.ravel(), constraints=[limits, one_each], integrality=1, options={"mip_rel_gap": 0}
    )
    assert prices[chosen].sum() == pytest.approx(best.fun, rel=1e-9)


def with_thresholds(capacity, seed=0, rows=400):
    proba, data, times = payments(seed, rows)
    pricing = Pricing.untrained(COSTS, np.array([4.0, 1.0]), data)
    scored = Scored(
        probabilities=proba, cells=pricing.cells(data), times=local_seconds(times, rows)
    )
    policy = Policy.of(pricing, capacity=capacity)
    return policy.with_thresholds(scored, {"amount": data["amount"].to_numpy()}, rows), scored


@pytest.mark.parametrize("capacity", CAPACITIES, ids=str)
def test_batches_and_single_rows_change_nothing(capacity):
    policy, scored = with_thresholds(capacity)
    parts = [scored.take(rows) for rows in np.split(np.arange(400), [2, 130, 132, 300])]
    allocator, ledger = BatchAllocator(policy), defaultdict(float)
    for part in parts:
        allocator.add(part)
    assert np.concatenate([*map(allocator.take, parts)]).tolist() == policy.choose(scored).tolist()
    one_by_one = [policy.choose_in_order(scored.take([row]), ledger)[0] for row in range(400)]
    assert one_by_one == policy.choose_in_order(scored).tolist()
    for row in range(0, 400, 9):
        lone = scored.take([row])
        assert policy.choose(lone) == policy.choose_in_order(lone)


def test_in_order_a_row_takes_its_best_action_that_has_room():
    policy, _ = with_thresholds(["review=4/day", "decline=3/day"])
    _, scored = with_thresholds(None, seed=1)
    proba, data, times = payments(1)
    used, expected = Counter(), []
    with_prices = expected_costs(proba, data) + np.r_[0, policy.thresholds]
    for prices, time in zip(with_prices, times, strict=True):
        code = next(x for x in prices.argsort() if used[time.date(), x] < [400, 4, 3][x])
        used[time.date(), code] += 1
        expected.append(code)
    assert policy.choose_in_order(scored).tolist() == expected
    assert max(rows for (_, code), rows in used.items() if code == 1) == 4


@pytest.mark.parametrize(
    "capacity", ["review=5%", ["review=5%", "decline=3%"], ["8%", "review=2%"]]
)
def test_the_thresholds_let_through_the_share_that_the_limits_do(capacity):
    policy, scored = with_thresholds(capacity, rows=20_000)
    by_cuts, by_rank = policy.choose_in_order(scored), policy.choose(scored)
    np.testing.assert_allclose(np.bincount(by_cuts), np.bincount(by_rank), rtol=0.05)


def test_a_weight_counts_as_so_many_rows():
    policy, scored = with_thresholds(["review=8/day", "decline=6/day"])
    doubled = policy.choose(replace(scored, weights=np.full(400, 2.0)))
    assert (doubled == with_thresholds(["review=4/day", "decline=3/day"])[0].choose(scored)).all()


def test_the_baseline_keeps_the_limits_too():
    costs = Costs.matrix([[0, 1, 2], [50, 1, 0]], ["ok", "fraud"], ACTIONS)
    y, passed = ["ok"] * 90 + ["fraud"] * 10, ["approve"] * 100
    # For every row: approve 5, review 1, decline 1.8.
    assert metrics.savings(y, passed, costs) == pytest.approx(1 - 5 / 1)
    assert metrics.savings(y, passed, costs, capacity="review=25%") == pytest.approx(1 - 5 / 1.6)
    both = metrics.savings(y, passed, costs, capacity={"review": 0.25, "decline": 0.5})
    assert both == pytest.approx(1 - 5 / (0.25 + 0.9 + 1.25))


@pytest.mark.parametrize("capacity", [None, 3, 0.25, "100/day", "review=5%", ["1/hour", "2.5%"]])
def test_a_capacity_is_written_as_it_is_read(capacity):
    assert as_capacity(read_limits(capacity)) == capacity


@pytest.mark.parametrize(
    ("capacity", "said"),
    [
        ("reveiw=5", "'reveiw' is not among the actions.*Did you mean 'review'"),
        ("approve=5", "limits the default decision"),
        ("5/dya", "no known period.*Did you mean 'day'"),
        ("5/day", "needs a time column"),
        ("1,000", "neither a share"),
        ("120%", "neither a share"),
        ("review=5, decline=3", "several limits"),
        (["review=5", "review=6"], "limit the same thing"),
        ({"review": -1}, "capacity must be"),
    ],
)
def test_a_bad_capacity_is_named(capacity, said):
    proba, data, _ = payments(0)
    with pytest.raises(InputError, match=said):
        decide(proba, COSTS, ["ok", "fraud"], data=data, capacity=capacity)
