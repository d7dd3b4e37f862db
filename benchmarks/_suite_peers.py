"""The cost suite's peers, with default settings and seed 0. Each gives its decisions as codes."""

from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.harness import IMBALANCED_ENSEMBLE, Peer

LIGHTGBM_AND_IMBLEARN = Peer("lightgbm-imbalanced-learn", ("lightgbm", "imbalanced-learn>=0.14.2"))
AUTOGLUON = Peer("autogluon", ("autogluon.tabular[lightgbm,catboost,xgboost]>=1.6",))
EMPULSE = Peer("empulse", ("empulse>=0.13", "xgboost"))


def _lightgbm():
    from lightgbm import LGBMClassifier

    return LGBMClassifier(random_state=0, n_jobs=1, verbosity=-1)


def _least_cost(proba, data):
    return np.einsum("na,nad->nd", proba, data["cells_test"]).argmin(axis=1)


def _decisions_of(model, data, **fit):
    return model.fit(data["X"], data["y"], **fit).predict(data["X_test"])


def lightgbm(data):
    return _decisions_of(_lightgbm(), data)


def calibrated_lightgbm(data):
    from sklearn.calibration import CalibratedClassifierCV

    folds = min(5, int(np.bincount(data["y"]).min()))
    model = CalibratedClassifierCV(_lightgbm(), method="sigmoid", cv=folds)
    return _least_cost(model.fit(data["X"], data["y"]).predict_proba(data["X_test"]), data)


def forest(data):
    from sklearn.ensemble import RandomForestClassifier

    model = RandomForestClassifier(random_state=0).fit(data["X"], data["y"])
    return _least_cost(model.predict_proba(data["X_test"]), data)


def tuned_threshold(data):
    from sklearn.metrics import make_scorer
    from sklearn.model_selection import TunedThresholdClassifierCV

    mean = data["cells"].mean(axis=0)
    gain = make_scorer(lambda y, decided: -mean[y, decided].mean())
    return _decisions_of(
        TunedThresholdClassifierCV(_lightgbm(), scoring=gain, random_state=0), data
    )


def smote_lightgbm(data):
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline

    smote = SMOTE(k_neighbors=min(5, int(np.bincount(data["y"]).min()) - 1), random_state=0)
    return _decisions_of(make_pipeline(smote, _lightgbm()), data)


def balanced_forest(data):
    from imblearn.ensemble import BalancedRandomForestClassifier

    return _decisions_of(BalancedRandomForestClassifier(random_state=0), data)


def self_paced(data):
    from imbens.ensemble import SelfPacedEnsembleClassifier

    return _decisions_of(SelfPacedEnsembleClassifier(random_state=0), data)


def csboost(data):
    from empulse.models import CSBoostClassifier

    names = ("tn_cost", "fp_cost", "fn_cost", "tp_cost")
    costs = dict(zip(names, data["cells"].reshape(-1, 4).T, strict=True))
    return _decisions_of(CSBoostClassifier(), data, **costs)


def autogluon(data):
    from autogluon.tabular import TabularPredictor

    with TemporaryDirectory() as folder:
        predictor = TabularPredictor("target", eval_metric="log_loss", path=folder, verbosity=0)
        predictor.fit(
            data["frame"].assign(target=data["y"]),
            time_limit=30,
            num_cpus=1,
            excluded_model_types=["NN_TORCH", "FASTAI"],
        )
        proba = predictor.predict_proba(data["frame_test"])
    return _least_cost(proba.reindex(columns=range(data["cells"].shape[1]), fill_value=0), data)


#: Name -> the recipe, its environment, and whether it takes many classes.
PEERS = {
    "autogluon+least-cost": (autogluon, AUTOGLUON, True),
    "balanced-forest": (balanced_forest, LIGHTGBM_AND_IMBLEARN, True),
    "calibrated-lightgbm+least-cost": (calibrated_lightgbm, None, True),
    "empulse-csboost": (csboost, EMPULSE, False),
    "forest+least-cost": (forest, None, True),
    "imbens-self-paced": (self_paced, IMBALANCED_ENSEMBLE, True),
    "lightgbm": (lightgbm, None, True),
    "smote+lightgbm": (smote_lightgbm, LIGHTGBM_AND_IMBLEARN, True),
    "tuned-threshold-lightgbm": (tuned_threshold, None, False),
}
