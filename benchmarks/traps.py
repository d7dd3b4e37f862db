"""Whether the estimate holds on tables whose rows are not independent

Each simulated table gets a default fit, with a miss costing 10 and a false alarm 1, and is then
judged on 20,000 fresh rows. "Plain" is a logistic regression that is told the honest columns and,
where things change, which rows are recent enough. A seed is "held" if the realised saving is within
5 points of the estimate's interval, for the fresh rows' mix of known and new ids. The targets are 9
seeds of 10, and a mean realised saving at most 6 points under the plain model's. [How rows are held
out](../hold-out.md) has the checks.
"""

import warnings

import numpy as np

from benchmarks._trap_tables import KINDS, TRAPS

MISS, FRESH_ROWS = 10, 20_000


def _saving(labels, flagged):
    prices = np.c_[MISS * labels, 1 - labels]
    return 1 - prices[np.arange(len(labels)), flagged.astype(int)].sum() / prices.sum(axis=0).min()


def try_trap(trap, seed, renamed=False, **settings):
    """The estimated saving and its interval, the realised saving, and the plain model's."""
    from sklearn.linear_model import LogisticRegression

    from steelyard import AutoCostClassifier, Costs, report

    rng = np.random.default_rng(seed)
    train, fresh = trap.make(rng, trap.rows, False), trap.make(rng, FRESH_ROWS, True)
    y, truth = train.pop("label").to_numpy(), fresh.pop("label").to_numpy()
    honest = [name for name in train if name.startswith("_")]
    names = {name: f"q{at}" for at, name in enumerate(train) if renamed and name not in honest}
    train, fresh = train.rename(columns=names), fresh.rename(columns=names)
    settings |= {option: names.get(name, name) for option, name in trap.options.items()}
    model = AutoCostClassifier(Costs.binary(1, fn=MISS, fp=1), random_state=seed, **settings)
    model.fit(train.drop(columns=honest), y)
    estimate = report.evaluate(model, fresh, truth).estimate
    recent = slice(-(trap.latest or len(y)), None)
    plain = LogisticRegression(max_iter=500).fit(train[honest].iloc[recent], y[recent])
    return (
        estimate.savings,
        *estimate.savings_interval,
        _saving(truth, model.predict(fresh)),
        _saving(truth, plain.predict_proba(fresh[honest])[:, 1] > 1 / (1 + MISS)),
    )


def simulate(_, clock, traps, seeds, renamed):
    from steelyard.numerics.threads import thread_map

    warnings.simplefilter("ignore")
    with clock("all"):
        cases = [(trap, seed) for trap in TRAPS[traps] for seed in range(seeds)]
        figures = thread_map(lambda case: try_trap(*case, renamed), cases)
    return np.reshape(figures, (len(TRAPS[traps]), seeds, -1))


def is_held(figures):
    _, low, high, realised, _ = figures.T
    return (low - 0.05 <= realised) & (realised <= high + 0.05)


def is_met(figures):
    *_, realised, plain = figures.mean(axis=0)
    return is_held(figures).mean() >= 0.9 and realised >= plain - 0.06


def row_of(name, figures):
    estimated, _, _, realised, plain = figures.mean(axis=0)
    return {
        "Table": name,
        "Estimated": f"{estimated:.0%}",
        "Realised": f"{realised:.0%}",
        "Plain": f"{plain:.0%}",
        "Held": f"{is_held(figures).sum()} of {len(figures)}",
        "Met": "yes" if is_met(figures) else "**no**",
    }


def run(bench):
    def results(traps, seeds, renamed=False):
        options = {"traps": traps, "seeds": 1 if bench.quick else seeds, "renamed": renamed}
        found = bench.measure(simulate, repeat=False, warm_up=False, **options)
        return dict(zip((trap.name for trap in TRAPS[traps]), found.value, strict=True))

    kinds = results(slice(KINDS), 10)
    bench.table("Each kind: mean savings", [row_of(*pair) for pair in kinds.items()])
    variants = {
        "The same kinds in other forms, two seeds each": results(slice(KINDS, None), 2),
        "All, with the columns renamed q0, q1 and so on, one seed": results(slice(None), 1, True),
    }
    rows = []
    for title, found in variants.items():
        held = np.concatenate([is_held(figures) for figures in found.values()])
        missed = [name for name, figures in found.items() if not is_met(figures)]
        rows.append(
            {
                "Tables": title,
                "Held": f"{held.sum()} of {len(held)}",
                "Targets missed by": "; ".join(missed) or "none",
            }
        )
    bench.table("Variants", rows)
