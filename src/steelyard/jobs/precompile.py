"""Fill the cache of compiled loops, by running each engine on a little simulated data."""

import numpy as np
from scipy import sparse

from steelyard import ensemble, linear, oneclass, sampling, svm
from steelyard.auto import AutoCostClassifier
from steelyard.datasets import simulate_card_log, simulate_payments
from steelyard.errors import held_warnings

_ROWS = 3000


def precompile() -> None:
    with held_warnings():
        _run_classic_methods()
        _run_automatic_model()


def _run_classic_methods() -> None:
    rng = np.random.default_rng(0)
    dense = rng.normal(size=(_ROWS, 12))
    y = dense[:, 0] + rng.normal(size=_ROWS) > 1.5
    rest = sparse.random_array((_ROWS, 500), density=0.01, rng=rng)
    wide = sparse.hstack([sparse.csr_array(dense[:, :2]), rest], format="csr")
    for X in (dense, dense.astype(np.float32), wide):
        for sampler in (sampling.SMOTEENN(), sampling.ClusterCentroids()):
            sampler.fit_resample(X, y)
        for model in (
            ensemble.BalancedRandomForestClassifier(),
            ensemble.SMOTEBoostClassifier(n_estimators=2),
            ensemble.SelfPacedEnsembleClassifier(n_estimators=2),
            linear.NewtonLogisticRegression(),
            svm.BiasedPenaltySVC(),
            svm.BiasedPenaltySVC(kernel="linear"),
            oneclass.OneClassSVM(),
        ):
            model.fit(X, y).predict(X)
            model.predict(X[:1])
    oneclass.DensityDescription(method="parzen").fit(dense).predict(dense)


def _run_automatic_model() -> None:
    table = simulate_payments(_ROWS)
    labels = table.pop("outcome")
    table["note"] = [f"paid for order {row % 97} at the till {row % 89}" for row in range(_ROWS)]
    model = AutoCostClassifier(text=["note"], capacity=0.05, random_state=0).fit(table, labels)
    model.reasons(table)

    log = simulate_card_log(_ROWS)
    labels = log.pop("fraud")
    model = AutoCostClassifier(time="time", entities=["customer"], label_delay="1d", random_state=0)
    model.fit(log, labels).predict(log, history="none")
