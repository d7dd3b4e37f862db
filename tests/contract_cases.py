"""The estimators that every contract covers, and the small tables they are tried on."""

import runpy
import warnings
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import get_tags

from steelyard import SteelyardWarning

CONTRACT = Path(__file__).parent / "contract"

_FAMILIES = [runpy.run_path(str(path)) for path in sorted((CONTRACT / "cases").glob("*.py"))]
ESTIMATORS = [estimator for family in _FAMILIES for estimator in family.get("ESTIMATORS", ())]
EXPECTED_FAILURES = {
    name: checks
    for family in _FAMILIES
    for name, checks in family.get("EXPECTED_FAILURES", {}).items()
}


def _by_name(estimators):
    seen = Counter()
    for estimator in estimators:
        name = type(estimator).__name__
        seen[name] += 1
        yield (name if seen[name] == 1 else f"{name}-{seen[name]}"), estimator


# SAVING_ONLY lists settings that are too slow for scikit-learn's checks, which fit many times.
_SAVING_ONLY = [estimator for family in _FAMILIES for estimator in family.get("SAVING_ONLY", ())]
CASES = dict(_by_name([*ESTIMATORS, *_SAVING_ONLY]))
# FITTED gives a name two functions: one fits a model, one gives the tables to try it on, by name.
FITTED = {name: case for family in _FAMILIES for name, case in family.get("FITTED", {}).items()}


def table(kind, estimator, seed=0):
    """Features and labels: an `array`, a `frame` with text labels, or `many` classes."""
    rng = np.random.default_rng(seed)
    tags = get_tags(estimator)
    many = kind == "many" and (tags.classifier_tags is None or tags.classifier_tags.multi_class)
    codes = rng.permutation(np.repeat([0, 1, 2], [36, 14, 10] if many else [45, 15, 0]))
    X = rng.normal(size=(len(codes), 3)) + 1.5 * codes[:, None]
    if kind != "frame":
        return X, codes
    frame = pd.DataFrame(X, columns=["size", "收入", "debt ratio"])
    if tags.input_tags.allow_nan:  # Those that take gaps take raw tables.
        frame.loc[::7, "size"] = np.nan
        frame["town"] = rng.choice(["Lyon", "Тверь", "西安"], len(codes))
        frame["street"] = [f"street {row % 45}" for row in range(len(codes))]
        frame["opened"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(codes * 40, unit="D")
    return frame, np.array(["good", "плохо"], dtype=object)[codes]


def fitted(estimator, kind):
    estimator, (X, y) = clone(estimator), table(kind, estimator)
    if "random_state" in estimator.get_params(deep=False):
        estimator.set_params(random_state=0)
    if getattr(estimator, "novelty", None):
        estimator.set_params(novelty=Counter(y.tolist()).most_common(1)[0][0])
    with warnings.catch_warnings(action="ignore", category=SteelyardWarning):
        return estimator.fit(X, y)


def cold_start(model):
    """What a model of a log must be told; its rows are then each other's history."""
    return {"history": "none"} if getattr(model, "entities", None) else {}


def outputs(model, X, y):
    """Everything the model says about these rows, by the name of the method that said it."""
    methods = ("predict", "predict_proba", "decision_function", "score_samples", "transform")
    with warnings.catch_warnings(action="ignore", category=SteelyardWarning):
        if hasattr(model, "fit_resample"):
            return {"fit_resample": np.asarray(model.fit_resample(X, y)[1])}
        given = cold_start(model)
        return {m: np.asarray(getattr(model, m)(X, **given)) for m in methods if hasattr(model, m)}
