"""Samplers: the same rows as imbalanced-learn, and their growth

Their speed is in [the benchmark of many shapes](breadth.md).
"""

import sys
from importlib import import_module
from pathlib import Path

import numpy as np

from benchmarks.harness import IMBALANCED_LEARN, Peer, simulated

IN_A_PIPELINE = [
    "TomekLinks",
    "EditedNearestNeighbours",
    "SMOTE",
    "BorderlineSMOTE",
    "ADASYN",
    "NearMiss",
    "RandomOverSampler",
    "RandomUnderSampler",
]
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
BOTH = Peer("imbalanced-learn-and-numba", (*IMBALANCED_LEARN.requirements, "numba", "pyarrow"))
THEIR_MODULES = ("imblearn.over_sampling", "imblearn.under_sampling", "imblearn.combine")


def make_sampler(library, name, **settings):
    modules = map(
        import_module, ["steelyard.sampling"] if library == "steelyard" else THEIR_MODULES
    )
    sampler = next(getattr(x, name) for x in modules if hasattr(x, name))(**settings)
    return sampler.set_params(random_state=0) if hasattr(sampler, "random_state") else sampler


def resample(data, clock):
    sampler = make_sampler("steelyard", "SMOTE")
    with clock():
        sampler.fit_resample(data["X"], data["y"])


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
    names = [*IN_A_PIPELINE, *["CostProportionateSampler"] * (library == "steelyard")]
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


def growth(bench):
    sizes = (2_000, 20_000) if bench.quick else (100_000, 1_000_000)
    rows = []
    for n_rows in sizes:
        data = bench.save(**simulated(n_rows, rare=0.02))
        run = bench.measure(resample, data, repeat=False)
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
    differing = []
    for title, (features, labels) in tables.items():
        data = bench.save(X=features, y=labels)
        ours, peer = in_both(bench, kept_rows, data, warm_up=False, repeat=False)
        differing += [
            f"{name} on {title}"
            for (name, _), kept, theirs in zip(WITHOUT_CHANCE, ours.value, peer.value, strict=True)
            if not np.array_equal(kept, theirs)
        ]
    note = (
        f"The samplers that draw nothing at random, in {len(WITHOUT_CHANCE)} settings, on 3,000 "
        f"simulated rows with {', '.join(tables)}."
    )
    row = {"Cases": len(WITHOUT_CHANCE) * len(tables), "Differing": ", ".join(differing) or "none"}
    bench.table("The same rows are kept", [row], note)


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
    for section in (growth, agreement, pipeline):
        section(bench)
