"""Starting up

`steelyard predict` on 10 rows, from the command to its exit, against the first release. Nearly all
of that time is loading libraries and the model.
"""

import os
import statistics
import subprocess
import sys
import time

from benchmarks.harness import at_most
from benchmarks.harness.bench import ROOT, THREAD_LIMITS
from benchmarks.harness.peers import ENVIRONMENTS

RELEASE = "080467e"  # 0.1.0
FIT = "fit train.csv --target outcome --positive fraud --fn amount --fp 5 --drop payment_id -o"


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


def run(bench):
    from steelyard.datasets import simulate_payments

    payments = simulate_payments(3_000)
    payments.to_csv(bench.scratch / "train.csv", index=False)
    payments.head(10).to_csv(bench.scratch / "ten.csv", index=False)
    commands = {"imports": (ROOT / "src", "-c", "import pandas, sklearn.base")}
    for name, source in (("now", ROOT / "src"), ("release", source_at(RELEASE))):
        steelyard, model = (source, "-m", "steelyard"), f"{name}.steelyard"
        seconds(bench, *steelyard, *FIT.split(), model)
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
