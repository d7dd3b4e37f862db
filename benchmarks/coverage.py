"""How often the estimate's interval holds the true saving

Each simulated table gets a default fit. Its true saving is that of the fitted model on 20,000 new
rows, priced by their known probabilities. Tables vary in size (400 to 2,500 rows of 8 columns),
rare share (about 4% to 20%), strength and shape of the signal, and cost ratio.
"""

import warnings

import numpy as np

from benchmarks.harness import at_least


def _table(seed):
    rng = np.random.default_rng(seed)
    slopes, bend = rng.normal(size=8) * rng.uniform(0.2, 0.8), rng.uniform(0, 1)
    offset = rng.uniform(2, 4)

    def draw(rows):
        X = rng.normal(size=(rows, 8))
        chance = 1 / (1 + np.exp(offset - X @ slopes - bend * X[:, 0] * X[:, 1]))
        return X, (rng.random(rows) < chance).astype(int), chance

    return draw(int(rng.choice([400, 1000, 2500]))), draw(20_000), float(rng.uniform(3, 15))


def _one(seed):
    from steelyard import AutoCostClassifier, Costs

    (X, y, _), (X_new, _, chance), miss = _table(seed)
    model = AutoCostClassifier(Costs.binary(1, fn=miss, fp=1), random_state=seed).fit(X, y)
    prices = np.c_[miss * chance, 1 - chance]
    paid = prices[np.arange(len(prices)), model.predict(X_new)].sum()
    return (
        1 - paid / prices.sum(axis=0).min(),
        model.promise_.savings,
        *model.promise_.savings_interval,
    )


def simulate(_, clock, tables):
    from steelyard.numerics.threads import thread_map

    warnings.simplefilter("ignore")
    with clock("all"):
        return np.array(thread_map(_one, range(tables)))


def run(bench):
    tables = 4 if bench.quick else 100
    true, estimated, low, high = bench.measure(simulate, repeat=False, tables=tables).value.T
    row = {
        "Tables": tables,
        "Mean estimated saving": f"{estimated.mean():.1%}",
        "Mean true saving": f"{true.mean():.1%}",
        "Truth below the interval": int((true < low - 1e-9).sum()),
        "Truth above it": int((true > high + 1e-9).sum()),
    }
    covered = 100 * np.mean((low - 1e-9 <= true) & (true <= high + 1e-9))
    bench.table("Coverage of the 95% interval", [row | at_least(covered, 90, "%")])
