"""Support vector machines and one-class methods

Unless a section says otherwise: the RBF kernel, C = 1, `gamma="scale"`, `tol=1e-3`, and a miss
that costs 10 false alarms. The simulated table is `make_classification`'s, with 30 columns, 12
informative, 5% rare rows and 1% flipped; real tables are standardised. The peers, scikit-learn
(LIBSVM) and scikit-learn-intelex, have 2 GB of cache, and Steelyard its default of 200 MB. Times
are CPU seconds. Other shapes are in [the page on breadth](breadth.md).
"""

from importlib import import_module

import numpy as np

from benchmarks.harness import INTELEX, at_least, at_most, simulated

MISS = 10
KAPPA_POWERS = (0, 0.25, 0.5, 1)
KAPPA_SETTINGS = (("rbf", 0.3), ("rbf", 1), ("rbf", 10), ("rbf", 100), ("linear", 1))


def cost_per_row(y, decided, miss=MISS):
    return float(np.where(y == 1, miss, 1) @ (decided != y) / len(y))


def dual_objective(X, model):
    """Worked out afresh in float64, the same way for every library."""
    from sklearn.metrics.pairwise import rbf_kernel

    vectors, coefficients = X[model.support_], model.dual_coef_[0]
    gamma = 1 / (X.shape[1] * X.var())
    parts = np.array_split(np.arange(len(vectors)), 1 + len(vectors) // 500)
    square = sum(
        coefficients[part] @ rbf_kernel(vectors[part], vectors, gamma) @ coefficients
        for part in parts
    )
    return float(np.abs(coefficients).sum() - square / 2)


def classify(data, clock, module="steelyard.svm", objective=False, **options):
    if module == "steelyard.svm":
        from steelyard import Costs

        costs = Costs.binary(positive=1, fn=MISS, fp=1)
        model = import_module(module).BiasedPenaltySVC(costs, random_state=0, **options)
    else:
        model = import_module(module).SVC(class_weight={1: MISS}, cache_size=2000)
    with clock("fit"):
        model.fit(data["X"], data["y"])
    with clock("predict"):
        decided = model.predict(data["X_test"])
    return {
        "cost": cost_per_row(data["y_test"], decided),
        "solver": getattr(model, "solver_", None),
        "objective": dual_objective(data["X"], model) if objective else None,
    }


def kappa_costs(data, clock, miss):
    """Cross-validated cost over the baseline's, for each setting and each power."""
    from sklearn.model_selection import StratifiedKFold, cross_val_predict
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import StandardScaler

    from steelyard import Costs
    from steelyard.svm import CostSensitiveHingeSVC

    X, y = data["X"], data["y"]
    mean = np.where(y == 1, miss, 1).mean()
    costs = Costs.binary(positive=1, fn=miss / mean, fp=1 / mean)
    folds = StratifiedKFold(3, shuffle=True, random_state=1)

    def relative_cost(kernel, C, power):
        model = CostSensitiveHingeSVC(costs, kappa=miss**-power, kernel=kernel, C=C)
        decided = cross_val_predict(make_pipeline(StandardScaler(), model), X, y, cv=folds)
        return cost_per_row(y, decided, miss) / min(miss * y.mean(), 1 - y.mean())

    return [[relative_cost(*setting, p) for p in KAPPA_POWERS] for setting in KAPPA_SETTINGS]


def boundaries(data, clock):
    from sklearn.datasets import make_blobs

    from steelyard.oneclass import SVDD, ClusterDescription, DensityDescription

    centres, spreads = [[0, 0], [8, 1], [3, 8], [10, 9]], [1, 0.4, 0.7, 0.3]
    X, _ = make_blobs(21_000, centers=centres, cluster_std=spreads, random_state=0)
    anywhere = np.random.default_rng(0).uniform(-10, 20, (100_000, 2))
    models = [
        SVDD(),
        *(DensityDescription(method=method) for method in ("gaussian", "mixture", "parzen")),
        *(ClusterDescription(method=method) for method in ("kmeans", "svdd")),
    ]
    rows = []
    for model in models:
        name = f"`{model!r}`"
        model.set_params(random_state=0).fit(X[:1000])
        rejected, area = (model.predict(X[1000:]) < 0).mean(), (model.predict(anywhere) > 0).mean()
        rows.append({"Method": name, "New rows rejected": f"{rejected:.1%}", "Area": 900 * area})
    return rows


def tables(bench):
    """Each table's name, arrays, and the least speed-ups over LIBSVM and intelex in fitting."""
    from sklearn.datasets import make_classification

    rows = 3_000 if bench.quick else 50_000
    X, y = make_classification(
        rows + rows // 5, 30, n_informative=12, weights=[0.95], flip_y=0.01, random_state=0
    )
    yield (
        "simulated",
        {"X": X[:rows], "y": y[:rows], "X_test": X[rows:], "y_test": y[rows:]},
        (30, 8),
    )
    for task in bench.tasks():
        if task.name == "bank_marketing":
            data = next(task.numeric_splits())
            mean, spread = data["X"].mean(axis=0), np.maximum(data["X"].std(axis=0), 1e-9)
            data |= {name: (data[name] - mean) / spread for name in ("X", "X_test")}
            step = 1 + bench.quick * len(data["y"]) // 1500
            yield task.name, {name: array[::step] for name, array in data.items()}, (15, 3)


def speed_row(table, part, peer_name, ours, peer, target):
    ratio = peer.cpu_seconds[part] / ours.cpu_seconds[part]
    case = {"Table": table, "Step": part, "Seconds": ours.cpu_seconds[part], "Peer": peer_name}
    return case | at_least(ratio, target)


def exact_solver(bench, warm_up):
    speeds, checks = [], []
    for name, arrays, (over_libsvm, over_intelex) in tables(bench):
        data, rows = bench.save(**arrays), len(arrays["y"])
        ours = bench.measure(classify, data, warm_up=warm_up, objective=True)
        libsvm = bench.measure(classify, data, module="sklearn.svm", objective=True)
        intelex = bench.measure(classify, data, module="sklearnex.svm", peer=INTELEX)
        speeds += [
            speed_row(name, "fit", "SVC", ours, libsvm, over_libsvm),
            speed_row(name, "fit", "intelex", ours, intelex, over_intelex),
            speed_row(name, "predict", "SVC", ours, libsvm, 10),
            speed_row(name, "predict", "intelex", ours, intelex, 1),
        ]
        difference = abs(ours.value["objective"] / libsvm.value["objective"] - 1)
        small = bench.measure(classify, data, warm_up=warm_up, repeat=False, cache_size=10)
        memory = at_most(small.extra_mb["fit"], 10 + rows * 2 // 1000, " MB")
        table = {"Table": name, "Rows": rows}
        checks.append(table | {"Figure": "dual objective", **at_most(difference, 1e-4, "")})
        checks.append(table | {"Figure": "memory", **memory})
    bench.table("The peer's time over ours", speeds)
    note = (
        "The dual objective's relative difference from LIBSVM's, and the memory that a fit adds "
        "with `cache_size=10`, which may be that plus 2 kB a row."
    )
    bench.table("Exactness and memory", checks, note)


def one_class(bench):
    note = (
        "1,000 rows in four round clusters of different sizes, in two columns, with nu = 0.05. "
        "A smaller area at the same rejected share is a tighter boundary."
    )
    bench.table("Boundaries", bench.measure(boundaries, repeat=False).value, note)


def large_tables(bench, warm_up):
    middle, large = (3_000, 6_000) if bench.quick else (50_000, 1_000_000)
    rows, exact_cost = [], None
    for size, solvers in ((middle, ("exact", "low_rank")), (large, ("auto",))):
        data = bench.save(**simulated(size, 0.05, test_rows=middle))
        for options in (*({"solver": solver} for solver in solvers), {"kernel": "linear"}):
            run = bench.measure(classify, data, warm_up=warm_up, repeat=False, **options)
            exact_cost = exact_cost or run.value["cost"]
            rows.append(
                {
                    "Rows": size,
                    "Solver": run.value["solver"],
                    "Fit, s": run.cpu_seconds["fit"],
                    "Against exact": f"{run.value['cost'] / exact_cost - 1:+.1%}",
                    **at_most(run.peak_mb["fit"], 3000, " MB"),
                }
            )
    note = (
        f"Overlapping clusters. Cost is on new rows, against that of the exact fit on {middle:,}. "
        "`linear` is the linear kernel. The measure is the peak memory of the whole process."
    )
    bench.table("Large tables", rows, note)


def kappa_rule(bench):
    """On training rows only, so that the rule is not chosen on any benchmark's test rows."""
    tasks = [task for task in bench.tasks() if task.positive and not task.cost_columns]
    relative = []
    for task in tasks[: 1 if bench.quick else None]:
        split = next(task.numeric_splits())
        rows = np.random.default_rng(0).permutation(len(split["y"]))[:3000]
        data = bench.save(X=split["X"][rows], y=split["y"][rows])
        miss = task.costs["fn"] / task.costs["fp"]
        run = bench.measure(kappa_costs, data, warm_up=False, repeat=False, miss=miss)
        relative.append(np.array(run.value) + 0.05)
    if not relative:
        return
    scores = np.exp(np.mean([np.log(costs / costs[:, :1]) for costs in relative], axis=0))
    names = [f"p = {power}" for power in KAPPA_POWERS]
    rows = [
        {"Kernel": kernel, "C": str(C), **dict(zip(names, line, strict=True))}
        for (kernel, C), line in zip(KAPPA_SETTINGS, scores, strict=True)
    ]
    note = (
        f"kappa = (fp / fn) ^ p on {len(relative)} real tables with their own costs, scaled to a "
        "mean of 1, by three folds within at most 3,000 training rows. Each figure is the "
        "geometric mean of (cost / baseline + 0.05), relative to p = 0, the biased-penalty SVM. "
        "The default is p = 0.5."
    )
    bench.table("The rule for kappa", rows, note)


def run(bench):
    warm_up = bench.save(**simulated(1_000, 0.05, test_rows=200))
    exact_solver(bench, warm_up)
    one_class(bench)
    large_tables(bench, warm_up)
    kappa_rule(bench)
