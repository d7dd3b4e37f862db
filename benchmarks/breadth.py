"""The classic methods on many shapes of input

Each figure is the fastest peer's time over Steelyard's, so above 1 Steelyard is faster. The peers
are scikit-learn, imbalanced-learn, imbalanced-ensemble and oneDAL (scikit-learn-intelex), and each
step meets the one that is fastest at it. Times are CPU seconds on one thread, the least of several
warm calls. The inputs are simulated: `benchmarks/_shapes.py` has them by name.
"""

import os
import re
import resource
import subprocess
import sys
import time
import warnings
from collections import defaultdict
from dataclasses import replace
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks._breadth_cases import all_cases
from benchmarks._shapes import shape
from benchmarks.harness import IMBALANCED_ENSEMBLE, IMBALANCED_LEARN, INTELEX, at_least, at_most

ENVIRONMENTS = {"imblearn": IMBALANCED_LEARN, "imbens": IMBALANCED_ENSEMBLE, "sklearnex": INTELEX}
STEPS = "Fit", "Score", "One row"
# A call is repeated until it has had this many seconds; the first may load compiled code.
ENOUGH_SECONDS, MOST_CALLS = 0.1, 100
SLOW_PEER_SECONDS = 0.05

TABLE = "import numpy as np; X = np.random.default_rng(0).normal(size=(2000, 10)); "
TABLE += "y = X[:, 0] + X[:, 1] * X[:, 2] + X[::-1, 3] > 2; "
FIRST_CALLS = {
    "SMOTE": ("steelyard.sampling", "imblearn.over_sampling", "SMOTE().fit_resample(X, y)"),
    "SVM": ("steelyard.svm", "sklearn.svm", "{}().fit(X, y).predict(X)", "BiasedPenaltySVC", "SVC"),
    "Balanced forest": (
        "steelyard.ensemble",
        "imblearn.ensemble",
        "BalancedRandomForestClassifier().fit(X, y).predict(X)",
    ),
}


def least_time(call, warm_up=False):
    """The seconds of the quickest call, and its result."""
    times = []
    while len(times) <= warm_up or (
        sum(times[warm_up:]) < ENOUGH_SECONDS and len(times) < MOST_CALLS
    ):
        start = time.process_time()
        result = call()
        times.append(time.process_time() - start)
    return min(times), result


def time_side(case, new):
    """The seconds of each step, and the AUC, or for decisions the balanced accuracy."""
    from sklearn.metrics import balanced_accuracy_score, roc_auc_score

    X, y, X_test, y_test = shape(case.shape)
    warm_up = new is case.ours
    new()  # Imports are not timed.
    if case.method == "fit_resample":
        return {"Fit": least_time(lambda: new().fit_resample(X, y), warm_up)[0]}, None
    is_outline = case.method == "outline"
    name = "decision_function" if is_outline else case.method
    is_of_one_class = is_outline and "Classifier" not in new.path
    training = (X[y == 0],) if is_of_one_class else (X, y)

    def fit():
        model = new().fit(*training)
        getattr(model, name)(X_test[:1])  # Work that a model puts off until it is used counts too.
        return model

    fitting, model = least_time(fit, warm_up)
    method, row = getattr(model, name), X_test[:1]
    scoring, output = least_time(lambda: method(X_test), warm_up)
    seconds = dict(zip(STEPS, (fitting, scoring, least_time(lambda: method(row))[0]), strict=True))
    if name == "predict":
        return seconds, balanced_accuracy_score(y_test, output)
    if output.ndim == 1:
        output = -output if is_of_one_class else output
    elif output.shape[1] == 2:
        output = output[:, 1]
    return seconds, roc_auc_score(y_test, output, multi_class="ovr")


def time_sides(_, clock, sides):
    warnings.simplefilter("ignore")
    return [time_side(case, new) for case, new in sides]


def measure(bench, cases):
    """For each case, our result and its peers'. An environment does all its work in one process."""
    results = {id(case): [] for case in cases}
    by_shape = sorted(cases, key=lambda case: case.shape)
    sides = [(case, new) for case in by_shape for new in (case.ours, *case.peers)]
    for peer in (None, *ENVIRONMENTS.values()):
        if own := [(case, new) for case, new in sides if environment(case, new) is peer]:
            found = bench.measure(time_sides, peer=peer, repeat=False, sides=own).value
            for (case, _), result in zip(own, found, strict=True):
                results[id(case)].append(result)
    return [results[id(case)] for case in cases]


def environment(case, new):
    return None if new is case.ours else ENVIRONMENTS.get(new.library)


def compared(case, results):
    """The row of the page, and for each step the ratio and the peer's seconds."""
    (seconds, answer), *peers = results
    best = {step: min(peer[0][step] for peer in peers) for step in seconds}
    steps = {step: (best[step] / seconds[step], best[step]) for step in seconds}
    row = {"Method": case.name, "Input": case.shape, "Seconds": seconds["Fit"]}
    row |= {step: ratio for step, (ratio, _) in steps.items()}
    if answer is not None:
        row |= {"Answer": answer, "Peer's": min(peers, key=lambda peer: peer[0]["Fit"])[1]}
    return row | ({"The peer skips": case.peer_skips} if case.peer_skips else {}), steps


def summarise(bench, cases, steps):
    fair = [(case, own) for case, own in zip(cases, steps, strict=True) if not case.peer_skips]
    fits = np.array([own["Fit"][0] for _, own in fair])
    scores = np.array([own[step][0] for _, own in fair for step in STEPS[1:] if step in own] or [1])
    slow = [
        ratio
        for case, own in fair
        for ratio, peer_seconds in own.values()
        if case.own_engine and peer_seconds > SLOW_PEER_SECONDS
    ]
    rows = [
        {"Figure": f"Geometric mean of {len(x)} {name}", "Range": f"{x.min():.2f} to {x.max():.0f}"}
        | at_least(geometric_mean(x), target)
        for name, x, target in (("fits", fits, 3.5), ("scorings", scores, 3))
    ]
    under = [
        f"{case.name}, {case.shape}, {step.lower()}: {ratio:.2f}"
        for case, own in fair
        for step, (ratio, _) in own.items()
        if ratio < 0.9
    ]
    rows.append({"Figure": "Ratios under 0.9"} | at_most(len(under), 0, unit=""))
    twice = {
        "Figure": f"At 2 or more, of {len(slow)} by our own engines where the peer takes 50 ms"
    }
    rows.append(twice | at_least(100 * float(np.mean(np.array(slow or [0]) >= 2)), 90, unit="%"))
    note = "Cases in which the peer skips part of the job are listed below, and not counted here."
    bench.table("Summary", rows, note)
    if under:
        bench.text(f"Under 0.9 are {'; '.join(under)}.")


def geometric_mean(ratios):
    return float(np.exp(np.log(ratios).mean()))


def method_row(rows):
    found = {"Method": rows[0]["Method"]}
    for title, steps in (("Fit", STEPS[:1]), ("Scoring", STEPS[1:])):
        if ratios := [row[step] for row in rows for step in steps if step in row]:
            least = f" ({min(ratios):.1f})" if len(ratios) > 1 else ""
            found[title] = f"{geometric_mean(ratios):.1f}{least}"
    if "Answer" in rows[0]:
        found["Answer"] = "{:+.3f}".format(np.mean([x["Answer"] - x["Peer's"] for x in rows]))
    return found


def by_method(bench, cases, rows):
    bench.text(
        "Below, each method has the geometric mean over its inputs and, in brackets, its worst "
        "ratio. `Answer` is our mean lead in AUC, or else in balanced accuracy. `--only .` prints "
        "every case."
    )
    families, skipping = defaultdict(lambda: defaultdict(list)), defaultdict(list)
    for case, row in zip(cases, rows, strict=True):
        if case.peer_skips:
            skipping[case.name, case.peer_skips].append(row)
        else:
            families[case.family][case.name].append(row)
    for family, methods in families.items():
        bench.table(family, [method_row(own) for own in methods.values()])
    bench.table(
        "Where the peer does less",
        [method_row(own) | {"It skips": skipped} for (_, skipped), own in skipping.items()],
    )


def process_seconds(python, code, cache):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    settings = {"NUMBA_CACHE_DIR": cache, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    subprocess.run([python, "-W", "ignore", "-c", code], env=os.environ | settings, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def first_calls(bench):
    rows = []
    for name, (own_module, peer_module, call, *classes) in FIRST_CALLS.items():
        own = f"{TABLE}import {own_module} as m; m.{call.format(*classes[:1])}"
        other = f"{TABLE}import {peer_module} as m; m.{call.format(*classes[1:])}"
        with TemporaryDirectory() as cache:
            first, second = (process_seconds(sys.executable, own, cache) for _ in range(2))
            peer = min(process_seconds(IMBALANCED_LEARN.python(), other, cache) for _ in range(2))
        row = {"Method": name, "First": first, "Second": second, "Peer": peer}
        rows.append(row | at_most(first / peer, 3))
    note = "Seconds of a whole process on 2,000 rows. The first starts with no compiled code."
    bench.table("The first call", rows, note)


def run(bench):
    pattern = bench.only or ("300x10" if bench.quick else "")
    cases = [x for x in all_cases() if re.search(pattern, f"{x.family} {x.name} {x.shape}")]
    results = measure(replace(bench, threads=1), cases)
    rows, steps = zip(*map(compared, cases, results), strict=True)
    summarise(bench, cases, steps)
    if not pattern or bench.only == ".":
        first_calls(bench)
    if bench.only:
        note = "`Seconds` are ours, for the fit. `Answer` is AUC, or else balanced accuracy."
        bench.table("Each case", rows, note)
    else:
        by_method(bench, cases, rows)
