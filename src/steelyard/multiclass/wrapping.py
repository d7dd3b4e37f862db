"""What a wrapper needs around its `estimator`: a default, a stand-in, tags and checks."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import Tags, get_tags

from steelyard.base import Classifier
from steelyard.errors import InputError
from steelyard.features import TableEncoder
from steelyard.frames import is_frame, row_count, to_pandas
from steelyard.linear import NewtonLogisticRegression
from steelyard.members import fit_member
from steelyard.state import require, require_array


class EncodedLogistic(Classifier):
    """`TableEncoder`, then logistic regression: the default member for text, dates or gaps."""

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        table = self._start_fit(X, y, sample_weight).features
        self.encoder_ = TableEncoder().fit(table)
        rows = self.encoder_.transform(table)
        self.model_ = NewtonLogisticRegression().fit(rows, y, sample_weight)
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.model_.predict_proba(self.encoder_.transform(X))

    def _check_state(self) -> None:
        super()._check_state()
        require(isinstance(self.encoder_, TableEncoder), "a member has its encoder")
        require_members([self.model_], 1)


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


def member_template(estimator: Any, X: Any) -> Any:
    """The estimator to clone for this table: the user's, or else logistic regression."""
    if estimator is None:
        return NewtonLogisticRegression() if _is_plain_numbers(X) else EncodedLogistic()
    if not isinstance(estimator, BaseEstimator) or not is_classifier(estimator):
        raise InputError(
            f"estimator must be an instance of a scikit-learn classifier, not {estimator!r}."
        )
    if get_tags(estimator).input_tags.pairwise:
        raise InputError(
            "The estimator takes a precomputed kernel or distance matrix, which cannot be split "
            "or resampled by rows. Pass the features, and give it the kernel as a name or function."
        )
    return estimator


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


def with_member_inputs(tags: Tags, estimator: Any) -> Tags:
    """A wrapper accepts the tables that its member accepts."""
    if isinstance(estimator, BaseEstimator):
        inputs = get_tags(estimator).input_tags
        tags.input_tags.allow_nan, tags.input_tags.sparse = inputs.allow_nan, inputs.sparse
    else:
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
    return tags


def require_members(members: Any, count: int) -> None:
    require(
        isinstance(members, list)
        and len(members) == count
        and all(hasattr(member, "classes_") and hasattr(member, "predict") for member in members),
        "a wrapper has its fitted members",
    )


def _is_plain_numbers(X: Any) -> bool:
    if is_frame(X):
        table = to_pandas(X)
        return all(kind.kind in "biuf" for kind in table.dtypes) and not table.isna().any(axis=None)
    values = X.data if sparse.issparse(X) else X
    return values.dtype.kind in "biuf" and not np.isnan(values).any()
