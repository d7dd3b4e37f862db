"""Logistic regression and LDA

The time to fit, against each scikit-learn solver that suits the problem, all with their default
tolerances and the same penalty. Accuracy and log loss are measured on rows held out. The target
is to be level with the fastest solver, at equal accuracy.
"""

import numpy as np

from benchmarks.harness import at_least, simulated

SOLVERS = {"Logistic regression": ("lbfgs", "newton-cholesky"), "LDA": ("svd", "lsqr")}


def build(method, solver):
    if solver is None:
        from steelyard.linear import FisherLDA, NewtonLogisticRegression

        return FisherLDA() if method == "LDA" else NewtonLogisticRegression()
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.linear_model import LogisticRegression

    if method == "LDA":
        return LinearDiscriminantAnalysis(solver=solver)
    return LogisticRegression(solver=solver, max_iter=1000)


def fit(data, clock, method, solver=None):
    model = build(method, solver)
    with clock("fit"):
        model.fit(data["X"], data["y"])
    proba, y = model.predict_proba(data["X_test"]), data["y_test"].astype(int)
    return {
        "Accuracy": f"{np.mean(proba.argmax(axis=1) == y):.4f}",
        "Log loss": f"{-np.log(proba[np.arange(len(y)), y]).mean():.4f}",
    }


def many_classes(rows):
    """Ten classes in 200 correlated columns."""
    rng = np.random.default_rng(0)
    y = rng.integers(10, size=2 * rows)
    X = rng.normal(size=(2 * rows, 200)) + 0.15 * rng.normal(size=(10, 200))[y]
    X = X @ (np.eye(200) + rng.normal(size=(200, 200)) / 20)
    return {"X": X[:rows], "y": y[:rows], "X_test": X[rows:], "y_test": y[rows:]}


def compare(bench, title, arrays, solvers):
    data = bench.save(**arrays)
    fits, targets = [], []
    for method, names in solvers.items():
        runs = {
            name: bench.measure(fit, data, method=method, solver=name) for name in (None, *names)
        }
        seconds = {name: run.seconds["fit"] for name, run in runs.items()}
        for name, run in runs.items():
            source = f"scikit-learn, {name}" if name else "Steelyard"
            fits.append({"Method": method, "By": source, "Seconds": seconds[name], **run.value})
        fastest = min(names, key=seconds.get)
        speed = at_least(seconds[fastest] / seconds[None], 1)
        targets.append({"Method": method, "Fastest peer": fastest, **speed})
    bench.table(title, fits)
    bench.table(f"{title}: speed against the fastest peer", targets)


def run(bench):
    rows = 5_000 if bench.quick else 100_000
    rare = simulated(rows, rare=0.02, test_rows=rows // 2)
    compare(bench, f"{rows:,} rows, 30 columns, 2% rare", rare, SOLVERS)
    # scikit-learn's Newton solver would build a Hessian with four million entries here.
    solvers = {**SOLVERS, "Logistic regression": ("lbfgs",)}
    compare(bench, f"{rows // 5:,} rows, 200 columns, 10 classes", many_classes(rows // 5), solvers)
