"""Samplers against imbalanced-learn

Each sampler has its default settings in both libraries, and the time is that of `fit_resample`.
Measured is imbalanced-learn's time over Steelyard's; MB is the memory beyond the input.
"""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.harness import IMBALANCED_LEARN, Peer, at_least, simulated

SPEED_TARGETS = {
    "TomekLinks": 10,
    "EditedNearestNeighbours": 2,
    "SMOTE": 3,
    "BorderlineSMOTE": 1,
    "ADASYN": 1,
    "NearMiss": None,
    "RandomOverSampler": None,
    "RandomUnderSampler": None,
}
# Rows, the target, and settings. The target is lower where the peer's time is k-means or a forest.
LARGE = {
    "SVMSMOTE": (50_000, 10, {}),
    "KMeansSMOTE": (800_000, 3, {"cluster_balance_threshold": 0.01}),
    "SMOTENC": (250_000, 10, {"categorical_features": [27, 28, 29]}),
    "SMOTEN": (160_000, 10, {}),
    "SMOTEENN": (35_000, 10, {}),
    "SMOTETomek": (35_000, 10, {}),
    "ClusterCentroids": (60_000, 3, {}),
    "InstanceHardnessThreshold": (8_000, 3, {}),
    "CondensedNearestNeighbour": (8_000, 10, {}),
    "OneSidedSelection": (70_000, 10, {}),
    "NeighbourhoodCleaningRule": (65_000, 10, {}),
    "AllKNN": (40_000, 10, {}),
    "RepeatedEditedNearestNeighbours": (35_000, 10, {}),
}
WITHOUT_CHANCE = [
    ("TomekLinks", {}),
    ("TomekLinks", {"sampling_strategy": "all"}),
    ("EditedNearestNeighbours", {}),
    ("EditedNearestNeighbours", {"kind_sel": "mode"}),
    ("EditedNearestNeighbours", {"n_neighbors": 5, "sampling_strategy": "all"}),
    ("NearMiss", {"version": 1}),
    ("NearMiss", {"version": 2}),
    ("NearMiss", {"version": 3, "n_neighbors_ver3": 10}),
    ("RepeatedEditedNearestNeighbours", {}),
    ("AllKNN", {}),
    ("AllKNN", {"kind_sel": "mode", "allow_minority": True}),
    ("NeighbourhoodCleaningRule", {}),
    ("NeighbourhoodCleaningRule", {"n_neighbors": 5, "sampling_strategy": "all"}),
]
# Steelyard's samplers are imported from the checkout into an environment with the peer.
BOTH = Peer("imbalanced-learn-and-numba", (*IMBALANCED_LEARN.requirements, "numba"))
THEIR_MODULES = ("imblearn.over_sampling", "imblearn.under_sampling", "imblearn.combine")


def make_sampler(library, name, **settings):
    modules = map(
        import_module, ["steelyard.sampling"] if library == "steelyard" else THEIR_MODULES
    )
    sampler = next(getattr(x, name) for x in modules if hasattr(x, name))(**settings)
    return sampler.set_params(random_state=0) if hasattr(sampler, "random_state") else sampler


def resample(data, clock, library, name, **settings):
    sampler = make_sampler(library, name, **settings)
    with clock():
        _, y = sampler.fit_resample(data["X"], data["y"])
    chosen = name in dict(WITHOUT_CHANCE)
    return len(y), np.sort(sampler.sample_indices_) if chosen else None


def kept_rows(data, clock, library):
    kept = []
    for name, settings in WITHOUT_CHANCE:
        sampler = make_sampler(library, name, **settings)
        sampler.fit_resample(data["X"], data["y"])
        kept.append(np.sort(sampler.sample_indices_))
    return kept


def in_their_pipeline(data, clock, library):
    """Cross-validated AUC with each sampler as a step of imbalanced-learn's Pipeline."""
    from imblearn.pipeline import make_pipeline
    from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
    from sklearn.model_selection import cross_val_score
    from sklearn.preprocessing import StandardScaler

    sys.path.insert(0, str(Path(__file__).parents[1] / "src"))
    names = [*SPEED_TARGETS, *["CostProportionateSampler"] * (library == "steelyard")]
    scores = {}
    for name in names:
        steps = StandardScaler(), make_sampler(library, name), LinearDiscriminantAnalysis()
        scores[name] = cross_val_score(
            make_pipeline(*steps), data["X"], data["y"], scoring="roc_auc", error_score="raise"
        ).mean()
    return scores


def in_both(bench, case, data, **options):
    ours = bench.measure(case, data, library="steelyard", **options)
    return ours, bench.measure(case, data, library="imblearn", peer=IMBALANCED_LEARN, **options)


def speed_row(bench, data, name, target, **settings):
    ours, peer = in_both(bench, resample, data, name=name, **settings)
    (count, kept), (peer_count, peer_kept) = ours.value, peer.value
    ratio = peer.seconds["fit"] / ours.seconds["fit"]
    return {
        "Rows out": count,
        "Peer's rows out": peer_count,
        "Same rows": None if kept is None else np.array_equal(kept, peer_kept),
        "MB": ours.extra_mb["fit"],
        "Peer's MB": peer.extra_mb["fit"],
        "Seconds": ours.seconds["fit"],
        "Peer's seconds": peer.seconds["fit"],
        **(at_least(ratio, target) if target else {"Measured": f"{ratio:.2f}x"}),
    }


def speed(bench):
    n_rows = 5_000 if bench.quick else 100_000
    data = bench.save(**simulated(n_rows, rare=0.02))
    rows = [
        {"Sampler": x, **speed_row(bench, data, x, target)} for x, target in SPEED_TARGETS.items()
    ]
    bench.table(f"{n_rows:,} x 30, 2% rare", rows)


def with_categories(name, table):
    """Whole numbers in the columns that the sampler takes for categories."""
    if name == "SMOTENC":
        table["X"][:, 27:] = table["X"][:, 27:].round()
    return table | {"X": table["X"].round().astype(int)} if name == "SMOTEN" else table


def slow_samplers(bench):
    rows = []
    for name, (n_rows, target, settings) in LARGE.items():
        n_rows = 2_000 if bench.quick else n_rows
        data = bench.save(**with_categories(name, simulated(n_rows, rare=0.02)))
        rows.append(
            {"Sampler": name, "Rows": n_rows, **speed_row(bench, data, name, target, **settings)}
        )
    note = (
        "The same population, at sizes that take the peer a fraction of a minute. `SMOTENC` has "
        "three columns rounded to categories and `SMOTEN` all. `KMeansSMOTE` has "
        "`cluster_balance_threshold=0.01`, since so rare a class prevails in no cluster."
    )
    bench.table("The slower samplers", rows, note)


def growth(bench):
    sizes = (2_000, 20_000) if bench.quick else (100_000, 1_000_000)
    rows = []
    for n_rows in sizes:
        data = bench.save(**simulated(n_rows, rare=0.02))
        run = bench.measure(resample, data, library="steelyard", name="SMOTE", repeat=False)
        rows.append({"Rows": n_rows, "Seconds": run.seconds["fit"], "MB": run.extra_mb["fit"]})
    bench.table("SMOTE at ten times the rows", rows, "The memory includes the output.")


def agreement(bench):
    table = simulated(3_000, rare=0.05)
    X, y = table["X"], table["y"]
    tables = {
        "30 columns": (X, y),
        "3 columns": (X[:, :3], y),
        "3 classes": (X, np.where((y == 0) & (X[:, 0] > 1), 2, y)),
    }
    rows = [
        {"Sampler": f"`{name}({', '.join(f'{key}={value!r}' for key, value in settings.items())})`"}
        for name, settings in WITHOUT_CHANCE
    ]
    for title, (features, labels) in tables.items():
        data = bench.save(X=features, y=labels)
        ours, peer = in_both(bench, kept_rows, data, warm_up=False, repeat=False)
        for row, kept, peer_kept in zip(rows, ours.value, peer.value, strict=True):
            row[title] = np.array_equal(kept, peer_kept)
    bench.table("The same rows are kept", rows, "On 3,000 simulated rows.")


def pipeline(bench):
    data = bench.save(**simulated(3_000, rare=0.05))
    options = {"peer": BOTH, "warm_up": False, "repeat": False}
    ours = bench.measure(in_their_pipeline, data, library="steelyard", **options).value
    peer = bench.measure(in_their_pipeline, data, library="imblearn", **options).value
    bench.table(
        "Inside imbalanced-learn's Pipeline",
        [{"Sampler": name, "AUC": ours[name], "Peer's AUC": peer.get(name)} for name in ours],
        "A scaler, the sampler and LDA, in five folds of 3,000 rows. Only the import differs.",
    )


def run(bench):
    for section in (speed, slow_samplers, growth, agreement, pipeline):
        section(bench)
