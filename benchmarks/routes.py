"""Each feature through each route

Elapsed seconds on simulated loans, with numbers, categories, a date and an id. Python has its rows
in memory and its libraries loaded. A command is a whole process that reads and writes CSV. The
service is sent 1,000 rows a request, and ONNX Runtime all rows at once. The small table gets the
default fit, and the large one `budget=8`. A backtest has two refits.
"""

import json
import os
import statistics
import subprocess
import sys
import time
import warnings

import pandas as pd

from benchmarks.harness import at_most
from benchmarks.harness.bench import ROOT, THREAD_LIMITS
from benchmarks.harness.peers import ENVIRONMENTS
from benchmarks.service import send, server
from steelyard import AutoCostClassifier, Costs, backtest, load, report
from steelyard.auto.predictor import Predictor
from steelyard.datasets import simulate_loans, simulate_payments
from steelyard.export import to_onnx
from steelyard.export.checking import feeds, open_session

RELEASE = "080467e"  # 0.1.0
FIT_PAYMENTS = (
    "fit train.csv --target outcome --positive fraud --fn amount --fp 5 --drop payment_id -o"
)
FIT = "fit old.csv --target outcome --positive default --fn 0.6*amount --fp 0.1*amount"
PREDICT = "predict loans.steelyard new.csv -o out.csv"
COMMANDS = {
    "fit": f"{FIT} --time applied -o loans.steelyard",
    "predict": PREDICT,
    "with a capacity": f"{PREDICT} --capacity 5%",
    "with 3 reasons": f"{PREDICT} --reasons 3",
    "contributions": f"{PREDICT} --contributions",
    "evaluate, by two columns": "evaluate loans.steelyard new.csv --by sex --by age:25,40,60",
    "evaluate, with a report": "evaluate loans.steelyard new.csv --report out.html",
    "export": "export loans.steelyard -o out.onnx",
    "refit": "refit loans.steelyard new.csv -o out.steelyard",
    "backtest": "backtest loans.steelyard new.csv --history old.csv --every 130d",
    "recalibrate": "recalibrate loans.steelyard new.csv -o out.steelyard",
}
REQUESTS = {"predict": b"/decide", "with 3 reasons": b"/decide?reasons=3"}
ROWS_A_REQUEST = 1000


def source_at(revision):
    """The source at a git revision. It is kept, and with it what Numba has compiled."""
    home = ENVIRONMENTS / f"steelyard-{revision}"
    if not (home / "src").exists():
        home.mkdir(parents=True, exist_ok=True)
        archive = subprocess.check_output(["git", "archive", revision, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x"], input=archive, cwd=home, check=True)
    return home / "src"


def seconds(bench, source, *arguments):
    environment = os.environ | dict.fromkeys(THREAD_LIMITS, str(bench.threads))
    environment["PYTHONPATH"] = str(source)
    environment.pop("PYTHONDONTWRITEBYTECODE", None)
    command, start = [sys.executable, *arguments], time.perf_counter()
    subprocess.run(command, cwd=bench.scratch, env=environment, capture_output=True, check=True)
    return time.perf_counter() - start


def loans(rows):
    return simulate_loans(rows), simulate_loans(rows, seed=1, start="2025-01-01")


def in_python(_, clock, folder, rows, budget):
    warnings.simplefilter("ignore")
    old, new = loans(rows)
    both = pd.concat([old, new], ignore_index=True)
    y, y_new, y_both = (table.pop("outcome") for table in (old, new, both))
    costs = Costs.binary("default", fn="0.6*amount", fp="0.1*amount")
    model = AutoCostClassifier(costs, time="applied", budget=budget, n_jobs=-1, random_state=0)
    calls = {
        "fit": lambda: model.fit(old, y),
        "predict": lambda: model.predict(new),
        "with a capacity": lambda: model.decisions(new, capacity=0.05),
        "with 3 reasons": lambda: model.reasons(new, 3),
        "contributions": lambda: model.contributions(new),
        "evaluate, by two columns": lambda: report.as_dict(
            report.evaluate(model, new, y_new, by={"sex": None, "age": [25, 40, 60]})
        ),
        "evaluate, with a report": lambda: report.write_report(
            report.evaluate(model, new, y_new), folder / "out.html"
        ),
        "export": lambda: to_onnx(model),
        "refit": lambda: model.refit(new, y_new),
        "backtest": lambda: backtest(model, both, y_both, every="130d"),
        "recalibrate": lambda: model.recalibrate(new, y_new),
    }
    for name, call in calls.items():
        with clock(name):
            call()


def warm_in_python(_, clock, folder, rows, budget):
    in_python(_, clock, folder, 500, 1)
    in_python(_, clock, folder, rows, budget)


def in_onnx(_, clock, path, table):
    model = load(path)
    session, inputs = open_session(to_onnx(model)), feeds(Predictor(model), table)
    with clock("predict"):
        session.run(None, inputs)


def by_commands(bench, budget):
    commands = {name: command.split() for name, command in COMMANDS.items()}
    commands["fit"] += ["--budget", str(budget)] if budget else []
    steelyard = ROOT / "src", "-m", "steelyard"
    return {name: seconds(bench, *steelyard, *command) for name, command in commands.items()}


def by_service(path, table):
    rows = json.loads(table.to_json(orient="records"))
    batches = [rows[at : at + ROWS_A_REQUEST] for at in range(0, len(rows), ROWS_A_REQUEST)]
    with server("steelyard", "serve", path, "--port", 0) as (port, _):
        return {name: sum(send([port], batches, 1, route)) for name, route in REQUESTS.items()}


def each_route(bench, rows, budget):
    folder, (old, new) = bench.scratch, loans(rows)
    old.to_csv(folder / "old.csv", index=False)
    new.to_csv(folder / "new.csv", index=False)
    path, options = folder / "loans.steelyard", {"folder": folder, "rows": rows, "budget": budget}
    routes = {
        "Python": bench.measure(warm_in_python, repeat=False, **options).seconds,
        "Command": by_commands(bench, budget),
        "Service": by_service(path, new),
        "ONNX": bench.measure(in_onnx, path=path, table=new).seconds,
    }
    table = [
        {"Feature": name} | {route: found.get(name) for route, found in routes.items()}
        for name in COMMANDS
    ]
    bench.table(f"{rows:,} rows", table)


def start_up(bench):
    payments = simulate_payments(3_000)
    payments.to_csv(bench.scratch / "train.csv", index=False)
    payments.head(10).to_csv(bench.scratch / "ten.csv", index=False)
    commands = {"imports": (ROOT / "src", "-c", "import pandas, sklearn.base")}
    for name, source in (("now", ROOT / "src"), ("release", source_at(RELEASE))):
        steelyard, model = (source, "-m", "steelyard"), f"{name}.steelyard"
        seconds(bench, *steelyard, *FIT_PAYMENTS.split(), model)
        commands[name] = (*steelyard, "predict", model, "ten.csv", "-o", "out.csv")
    runs = 1 if bench.quick else 7
    times = [{name: seconds(bench, *c) for name, c in commands.items()} for _ in range(1 + runs)]
    median = {name: statistics.median(turn[name] for turn in times[1:]) for name in commands}
    row = {
        "Steelyard, s": median["now"],
        "0.1.0, s": median["release"],
        "Importing pandas and scikit-learn alone, s": median["imports"],
        **at_most(median["now"] / median["release"], 0.5),
    }
    note = (
        f"Each version fits its own default model to 3,000 simulated payments; 0.1.0 is git "
        f"revision {RELEASE}, on the same libraries. The commands take turns. The times are "
        f"medians of {runs} runs, after one that fills the caches."
    )
    bench.table("`predict` on 10 rows of CSV", [row], note)


def run(bench):
    each_route(bench, 2_000, None)
    if not bench.quick:
        each_route(bench, 200_000, 8)
    start_up(bench)
