"""Two limits at once

`decide` on simulated payments that can be approved, reviewed or declined, under a limit on each of
the last two. The decisions are the cheapest that keep both. Times are CPU seconds.
"""

import numpy as np

from benchmarks.harness import at_most

CAPACITIES = (["review=5%", "decline=1%"], ["review=3%/day", "6%"], ["5%/week", "4.9%/month"])


def decide_rows(_, clock, rows, capacity):
    from steelyard import Costs, decide

    rng = np.random.default_rng(0)
    risks, amounts = rng.beta(0.5, 3, rows), rng.lognormal(4, 1, rows)
    times = np.sort(rng.integers(0, 365, rows)).astype("datetime64[D]").astype("datetime64[s]")
    costs = Costs.matrix(
        [[0, 4, "min(0.4*amount, 90)"], ["amount", "4 + 0.1*amount", 0]],
        labels=[0, 1],
        actions=["approve", "review", "decline"],
    )
    terms = {"data": {"amount": amounts}, "capacity": capacity, "times": times}
    import scipy.optimize  # noqa: F401  (so that its import is not timed)

    with clock("decide"):
        decide(np.c_[1 - risks, risks], costs, **terms)


def run(bench):
    sizes, lines = (10_000, 40_000) if bench.quick else (250_000, 1_000_000), []
    for capacity in CAPACITIES:
        options = {"capacity": capacity, "warm_up": False, "repeat": False}
        found = [bench.measure(decide_rows, rows=rows, **options) for rows in sizes]
        few, many = (x.cpu_seconds["decide"] for x in found)
        seconds = {f"{sizes[0]:,} rows": few, f"{sizes[1]:,} rows": many}
        lines.append({"Capacity": " and ".join(capacity), **seconds, **at_most(many / few, 5, "x")})
    bench.table("Time for four times the rows", lines)
