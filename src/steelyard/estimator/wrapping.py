"""Fitting and scoring any scikit-learn classifier inside one of ours."""

import re
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass
from typing import Any

import numpy as np
import sklearn
from scipy import sparse
from sklearn import config_context
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.validation import has_fit_parameter

from steelyard._support.frames import is_frame, non_numeric_columns, row_count, take_rows
from steelyard._support.lazy import Deferred
from steelyard._support.state import require, require_array
from steelyard.calibration import RULED_OUT, log_scores
from steelyard.errors import InputError, listed
from steelyard.estimator.base import Training, share_right
from steelyard.estimator.crossfit import cross_predict
from steelyard.estimator.folds import Split
from steelyard.numerics.arrays import Floats, Ints

ScoreFunction = Callable[[Any, Any, np.ndarray], Floats]

# What NumPy says when text or dates are read as floats.
_CANNOT_CONVERT = re.compile(r"could not convert|could not be promoted|float\(\) argument")
# What XGBoost says of labels other than 0, 1, 2, ...
_WANTS_CODES = "Invalid classes inferred"
_ROWS_COMPARED = 1000
_MOST_DEFERRED_CELLS = 2**24


def _weight_parameter(estimator: Any) -> str | None:
    if not isinstance(estimator, sklearn.pipeline.Pipeline):
        return "sample_weight" if has_fit_parameter(estimator, "sample_weight") else None
    name, last = estimator.steps[-1]
    inner = _weight_parameter(last)
    # A sampler in the pipeline would change the rows and leave the weights behind.
    resamples = any(hasattr(step, "fit_resample") for _, step in estimator.steps)
    return f"{name}__{inner}" if inner and not resamples else None


def draw_by_weight(y: np.ndarray, weights: Floats, seed: int | None) -> Ints:
    """As many rows as there are, each about as often as its weight says, and every class once."""
    ends = np.cumsum(weights) * (len(y) / weights.sum())
    # Systematic draws: a row's count is its expected count, rounded up or down.
    rows = np.searchsorted(ends, np.arange(len(y)) + np.random.default_rng(seed).random())
    rows = np.minimum(rows, np.flatnonzero(weights)[-1])
    lost = set(y[weights > 0]).difference(y[rows])
    heaviest = [np.argmax(weights * (y == label)) for label in lost]
    return np.sort(np.r_[rows, heaviest]).astype(np.intp)


def seeded(estimator: Any, seed: int | None) -> Any:
    """A clone, with this seed wherever it has none."""
    member = clone(estimator)
    unset = [
        name
        for name, value in member.get_params().items()
        if name.rpartition("__")[2] == "random_state" and value is None
    ]
    if unset:
        member.set_params(**dict.fromkeys(unset, seed))
    return member


def fit_member(
    estimator: Any,
    X: Any,
    y: np.ndarray,
    weights: Floats | None = None,
    seed: int | None = None,
    groups: np.ndarray | None = None,
) -> Any:
    """Fit a clone, seeding it where it has no seed. One that takes no weights gets drawn rows."""
    member = seeded(estimator, seed)
    takes_groups = groups is not None and has_fit_parameter(member, "groups")
    by_row: dict[str, Any] = {"groups": groups} if takes_groups else {}
    parameter = None
    if weights is not None and not (weights == 1).all():
        parameter = _weight_parameter(member)
        by_row |= {parameter: weights} if parameter else {}
        rows = np.flatnonzero(weights) if parameter else draw_by_weight(y, weights, seed)
        if parameter is None or len(rows) < len(y):  # Some learners misread rows of weight zero.
            X, y = take_rows(X, rows), y[rows]
            by_row = {name: values[rows] for name, values in by_row.items()}
    try:
        with config_context(enable_metadata_routing=False):  # The arguments name their step.
            return member.fit(X, y, **by_row)
    except (ValueError, TypeError) as error:
        classes, codes = np.unique_inverse(y)
        if _WANTS_CODES in str(error) and not np.array_equal(y, codes):
            weights = by_row[parameter] if parameter else None
            coded = fit_member(estimator, X, codes, weights, seed, by_row.get("groups"))
            return CodedMember(coded, classes)
        if not (is_frame(X) and _CANNOT_CONVERT.search(str(error)) and non_numeric_columns(X)):
            raise
        raise InputError(
            f"{type(member).__name__} failed on a value that is not a number, and column "
            f"{listed(non_numeric_columns(X))} holds such values. Put "
            "steelyard.features.TableEncoder before it in a pipeline, or drop the column."
        ) from error


def _over_all_classes(values: Floats, member: Any, classes: np.ndarray, absent: float) -> Floats:
    """The member's columns placed among all classes, some of which it may not have seen."""
    if np.array_equal(member.classes_, classes):
        return np.asarray(values, dtype=np.float64)
    spread = np.full((len(values), len(classes)), absent)
    spread[:, np.searchsorted(classes, member.classes_)] = values
    return spread


def predicted_labels(member: Any, X: Any, classes: np.ndarray) -> np.ndarray:
    """The member's `predict`, as a vector of the type that `classes` has."""
    return np.ravel(member.predict(X)).astype(classes.dtype, copy=False)


def class_votes(member: Any, X: Any, classes: np.ndarray) -> Floats:
    """1 in the column of the predicted class."""
    return (np.asarray(member.predict(X)).reshape(-1, 1) == classes).astype(np.float64)


def class_proba(member: Any, X: Any, classes: np.ndarray) -> Floats:
    """Probabilities with one column for each of `classes`; votes if the member has none."""
    if not hasattr(member, "predict_proba"):
        return class_votes(member, X, classes)
    return _over_all_classes(member.predict_proba(X), member, classes, 0.0)


def class_scores(member: Any, X: Any, classes: np.ndarray) -> Floats:
    """Scores to calibrate, a column a class: log probabilities, else margins, else log votes."""
    if hasattr(member, "predict_proba") or not hasattr(member, "decision_function"):
        return log_scores(class_proba(member, X, classes))
    margins = np.asarray(member.decision_function(X), dtype=np.float64)
    if margins.ndim == 1:
        margins = np.column_stack([-margins / 2, margins / 2])
    return _over_all_classes(margins, member, classes, RULED_OUT)


@dataclass(frozen=True, eq=False)
class ConstantMember:
    """Stands in for a model whose training rows all have one label."""

    classes_: np.ndarray

    def predict(self, X: Any) -> np.ndarray:
        return np.repeat(self.classes_, row_count(X))

    def predict_proba(self, X: Any) -> np.ndarray:
        return np.ones((row_count(X), 1))

    def _check_state(self) -> None:
        require_array(self.classes_, "a constant model's label", kind="biufUO", shape=(1,))


class CodedMember:
    """A model that takes only the labels 0, 1, 2, ..., answering in the user's labels."""

    def __init__(self, model: Any, classes: np.ndarray) -> None:
        self.model, self.classes_ = model, classes

    def predict(self, X: Any) -> np.ndarray:
        return self.classes_[self.model.predict(X)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        return share_right(y, self.predict(X), sample_weight)

    def __getattr__(self, name: str) -> Any:
        if name == "model" or name.startswith("__"):  # Copying and pickling are not the model's.
            raise AttributeError(name)
        return getattr(self.model, name)


def fit_or_constant(
    template: Any, X: Any, y: np.ndarray, weights: np.ndarray, seed: int | None
) -> Any:
    """A fitted clone, or a constant where the rows that count have a single label."""
    counted = y[weights > 0] if weights.any() else y
    if not weights.any() or (counted == counted[0]).all():
        return ConstantMember(counted[:1].copy())
    return fit_member(template, X, y, weights, seed)


def has_probabilities(estimator: Any) -> bool:
    return estimator is None or hasattr(estimator, "predict_proba")


def require_members(members: Any, count: int) -> None:
    require(
        isinstance(members, list)
        and len(members) == count
        and all(hasattr(member, "classes_") and hasattr(member, "predict") for member in members),
        "a wrapper has its fitted members",
    )


def last_step(estimator: Any) -> Any:
    while isinstance(estimator, sklearn.pipeline.Pipeline):
        estimator = estimator[-1]
    return estimator


def with_member_inputs(tags: Tags, *members: Any) -> Tags:
    """A wrapper takes the missing values and sparse matrices that all its members take."""
    inputs = [get_tags(m).input_tags for m in members if isinstance(m, BaseEstimator)]
    tags.input_tags.allow_nan = all(member.allow_nan for member in inputs)
    tags.input_tags.sparse = all(member.sparse for member in inputs)
    return tags


def defer(work: Callable[[Training], Any], training: Training) -> Deferred[Any]:
    """`work(training)`, put off until it is needed, as folds are that only probabilities use.

    The caller may change its table after `fit`, so the rows are copied. A table too large to keep
    a copy of is worked on at once.
    """
    X = training.features
    is_small = (X.nnz if sparse.issparse(X) else X.shape[0] * X.shape[1]) <= _MOST_DEFERRED_CELLS
    rows = deepcopy(training) if is_small else training
    deferred = Deferred(lambda: work(rows))
    if not is_small:
        deferred.result()
    return deferred


def out_of_fold(
    estimator: Any,
    training: Training,
    splits: list[Split],
    seed: int | None = None,
    n_jobs: int | None = None,
    score: ScoreFunction = class_scores,
    refitted: Any = None,
) -> tuple[Ints, Floats]:
    """The held-out rows in order, and their scores from models that did not train on them.

    Margins have no common unit: with a rare class, a linear SVM's can be a thousand times wider
    in one fold than in the next. So if the `refitted` model has no probabilities, each fold's
    scores are given its mean and spread, as measured on rows that both trained on.
    """
    X, classes, y = training.features, training.classes, training.y

    def score_fold(train: Ints, held: Ints) -> Floats:
        weights = training.weights[train]
        if not weights.any():
            raise InputError("A training fold has no row with a weight above zero.")
        member = fit_or_constant(estimator, take_rows(X, train), y[train], weights, seed)
        scores = score(member, take_rows(X, held), classes)
        if has_probabilities(refitted) or not np.array_equal(member.classes_, refitted.classes_):
            return scores
        train = train[weights > 0]
        shared = take_rows(X, train[:: 1 + len(train) // _ROWS_COMPARED])
        own, wanted = (score(model, shared, classes) for model in (member, refitted))
        scale = np.sqrt(wanted.var(axis=0).sum() / (own.var(axis=0).sum() or np.inf))
        return wanted.mean(axis=0) + scale * (scores - own.mean(axis=0))

    return cross_predict(score_fold, splits, n_jobs)
