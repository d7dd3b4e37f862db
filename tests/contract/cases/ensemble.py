from steelyard import ensemble
from steelyard.trees import TreeClassifier

STACKED = [("stump", TreeClassifier(max_depth=1)), ("tree", TreeClassifier(max_depth=3))]

ESTIMATORS = [
    ensemble.StackingClassifier(STACKED, cv=2)
    if name == "StackingClassifier"
    else getattr(ensemble, name)(n_estimators=3)
    for name in ensemble.__all__
]
SAVING_ONLY = [ensemble.BalancedBaggingClassifier(n_estimators=3, max_features=2)]

DRAWN = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "Rows are drawn at random, so a weighted row and its repeats give different samples.",
)
ROUNDED = dict.fromkeys(
    DRAWN, "Among 15 rows many splits are equally good, and rounding in the weights picks one."
)
VOTED = {
    "check_classifiers_train": (
        "predict is the published vote, which favours rare classes; predict_proba is corrected to "
        "the real class shares, so its largest column can differ."
    )
}

EXPECTED_FAILURES = {
    **{name: DRAWN for name in ensemble.__all__ if "Ada" not in name and "Stacking" not in name},
    "AdaCostClassifier": ROUNDED | VOTED,
    "BalanceCascadeClassifier": DRAWN | VOTED,
    "BalancedBaggingClassifier": DRAWN | VOTED,
    "RUSBoostClassifier": DRAWN | VOTED,
    "SelfPacedEnsembleClassifier": DRAWN | VOTED,
}
