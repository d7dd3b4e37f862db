"""Ten million rows

Simulated Parquet tables of 30 columns in which 0.5% of the rows are rare; a miss costs 100 and a
false alarm 1. Every fit is the default blend, and `predict` writes Parquet under a capacity of 5%.
"""

import statistics
import time
import warnings

import pandas as pd

from benchmarks.harness import at_most, simulated

RARE = 0.005


def write_table(folder, rows, part_rows, first_seed):
    folder.mkdir()
    for part in range(rows // part_rows):
        data = simulated(part_rows, RARE, seed=first_seed + part)
        frame = pd.DataFrame(data["X"].astype("float32")).add_prefix("x")
        frame["label"] = pd.Categorical.from_codes(data["y"], ["ok", "fraud"])
        frame.to_parquet(folder / f"{part}.parquet", row_group_size=100_000, use_dictionary=False)
    return str(folder)


def new_model():
    from steelyard import AutoCostClassifier, Costs

    warnings.simplefilter("ignore", UserWarning)
    return AutoCostClassifier(Costs.binary("fraud", fn=100, fp=1), n_jobs=-1, random_state=0)


def record_tasks():
    """Note what a cluster would have to send, and how long each task takes."""
    from cloudpickle import dumps

    from steelyard.estimator.runner import Runner

    stages, run = [], Runner.run

    def recorded(self, stage, function, shared, tasks):
        seconds = []

        def timed(shared, task):
            start = time.perf_counter()
            result = function(shared, task)
            seconds.append(time.perf_counter() - start)
            return result

        start = time.perf_counter()
        results = run(self, stage, timed, shared, tasks)
        stages.append(
            {
                "Stage": stage,
                "Tasks": len(tasks),
                "Elapsed, s": time.perf_counter() - start,
                "All tasks, s": sum(seconds),
                "Longest, s": max(seconds, default=0.0),
                "Shared rows, MB": len(dumps(shared)) / 1e6,
                "Task, kB": len(dumps(tasks)) / 1e3 / max(len(tasks), 1),
                "All results, MB": len(dumps(results)) / 1e6,
            }
        )
        return results

    Runner.run = recorded
    return stages


def fit(data, clock, table, model, most_rows=None):
    from steelyard import save
    from steelyard.jobs import sample
    from steelyard.jobs.large import fit_large

    sample.MOST_ROWS = most_rows or sample.MOST_ROWS
    stages = record_tasks()
    with clock("fit"):
        save(fit_large(new_model(), table, "label"), model)
    return stages


def fit_all_rows(data, clock, table, model):
    from steelyard import read_table, save
    from steelyard.auto.search import budget

    X = read_table(table)
    budget.MOST_ROWS_OF_A_CLASS = len(X)
    with clock("fit"):
        y = X.pop("label")
        save(new_model().fit(X, y), model)


def predict(data, clock, table, model, output):
    from steelyard import load
    from steelyard.jobs.large import predict_large

    with clock("predict"):
        return predict_large(load(model), table, output, capacity=0.05).rows


def evaluate(data, clock, table, model):
    from steelyard import load
    from steelyard.jobs.large import evaluate_large

    fitted = load(model)
    with clock("evaluate"):
        realised = evaluate_large(fitted, table, "label")
    low, high = fitted.promise_.cost_interval
    return realised.cost_per_row, f"{fitted.promise_.cost_per_row:.4f} ({low:.4f} to {high:.4f})"


def one_row(data, clock, model):
    from steelyard import load
    from steelyard.auto.predictor import encode

    fitted = load(model)
    row = pd.DataFrame(simulated(1, 0)["X"]).add_prefix("x")
    matrix = encode(fitted, row)
    calls = {
        "all": lambda: fitted.predict(row),
        "frame": lambda: encode(fitted, row),
        "members": lambda: fitted.blend_.probabilities(matrix),
    }
    seconds = {name: [] for name in calls}
    for _ in range(300):
        for name, call in calls.items():
            start = time.perf_counter()
            call()
            seconds[name].append(time.perf_counter() - start)
    return {name: 1e3 * statistics.median(times) for name, times in seconds.items()}


def run(bench):
    small = 10_000 if bench.quick else 1_000_000
    sizes, folder = (small, 10 * small), bench.scratch
    tables = {rows: write_table(folder / str(rows), rows, small, 0) for rows in sizes}
    test = write_table(folder / "test", small, small, 100)
    models = {name: str(folder / f"{name}.steelyard") for name in (*sizes, "all", "warm")}
    output, most_rows = str(folder / "out.parquet"), small // 2 if bench.quick else None

    def once(case, **options):
        return bench.measure(case, repeat=False, **options)

    # Fills Numba's cache, so that the smaller table does not pay for compiling.
    once(fit, table=write_table(folder / "warm", 4_000, 4_000, 0), model=models["warm"])
    fits = [once(fit, table=tables[n], model=models[n], most_rows=most_rows) for n in sizes]
    # The machine's speed drifts over minutes, so the smaller size is timed on both sides.
    predictions = [
        once(predict, table=tables[n], model=models[small], output=output)
        for n in (*[small] * 2, 10 * small, *[small] * 2)
    ]
    longer = predictions.pop(2)
    shorter = max(predictions, key=lambda measured: measured.peak_mb["predict"])
    seconds = [measured.seconds["predict"] for measured in predictions]
    shorter.seconds["predict"] = statistics.mean(seconds)
    memory, growth = [], []
    for job, runs, limit in (("fit", fits, 3_000), ("predict", (shorter, longer), 1_500)):
        for rows, measured in zip(sizes, runs, strict=True):
            peak = at_most(measured.peak_mb[job], limit, " MB")
            memory.append({"Job": job, "Rows": rows, "Seconds": measured.seconds[job], **peak})
        growth.append({"Job": job, **at_most(runs[1].seconds[job] / runs[0].seconds[job], 12)})
    note = (
        "The smaller table's time to predict is the mean of two runs before the larger and two "
        f"after, which took from {min(seconds):.1f} to {max(seconds):.1f} s."
    )
    bench.table("Time and peak memory", memory, note)
    bench.table("Time for ten times the rows", growth)

    whole = once(fit_all_rows, table=tables[small], model=models["all"])
    costs = {name: once(evaluate, table=test, model=models[name]).value for name in ("all", small)}
    results = [
        {
            "Fit on": title,
            "Seconds": fitted.seconds["fit"],
            "Estimated": costs[name][1],
            "Realised": f"{costs[name][0]:.4f}",
        }
        for title, name, fitted in (("All rows", "all", whole), ("The sample", small, fits[0]))
    ]
    results[1] |= at_most(100 * (costs[small][0] / costs["all"][0] - 1), 2, "%")
    note = (
        f"Cost per row of fits on {small:,} rows, realised on as many new ones. The fit on all "
        "rows holds out and prices every row; as in any fit, each member draws its own sample."
    )
    bench.table("What sampling costs", results, note)

    times = once(one_row, model=models[small]).value
    titles = {"all": "predict, ms", "frame": "Frame to matrix, ms", "members": "Members, ms"}
    row = {title: times[name] for name, title in titles.items()}
    note = "A one-row pandas frame and a loaded model: the median of 300 calls."
    bench.table("One row", [row], note)

    outside = fits[0].seconds["fit"] - sum(stage["Elapsed, s"] for stage in fits[0].value)
    note = (
        f"The tasks of the fit on {small:,} rows. The shared rows go to each worker once for all "
        f"stages. Another {outside:.0f} s went on reading, blending and saving."
    )
    bench.table("What a cluster is given", fits[0].value, note)
