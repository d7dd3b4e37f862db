"""An ensemble's members and importances, in terms of the table that the user gave."""

from collections.abc import Callable
from typing import Any

import numpy as np

from steelyard.estimator.inputs import align_columns

_TAKE_A_TABLE = (
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score",
    "apply",
    "decision_path",
)


class MemberOnColumns:
    """A member that was trained without the dropped columns, taking tables that have them."""

    def __init__(self, member: Any, ensemble: Any) -> None:
        self.member = member
        self.used_columns_ = ensemble.used_columns_
        vars(self).update(_input_attributes(ensemble, slice(None)))

    def __getattr__(self, name: str) -> Any:
        if name == "member":  # Not there yet while a copy is being made.
            raise AttributeError(name)
        value = getattr(self.member, name)
        if name == "feature_importances_":
            return spread_importances(self, value)
        if name not in _TAKE_A_TABLE:
            return value
        used = self.used_columns_.tolist()
        return lambda X, *more, **named: value(align_columns(self, X, used), *more, **named)

    def __repr__(self) -> str:
        return repr(self.member)


def _input_attributes(ensemble: Any, columns: Any) -> dict[str, Any]:
    inputs = {"n_features_in_": len(np.arange(ensemble.n_features_in_)[columns])}
    if hasattr(ensemble, "feature_names_in_"):
        inputs["feature_names_in_"] = ensemble.feature_names_in_[columns]
    return {"classes_": ensemble.classes_, **inputs}


def on_users_columns(ensemble: Any, build: Callable[[dict[str, Any]], list[Any]]) -> list[Any]:
    """The members that `build` makes from the attributes of the columns they were trained on."""
    members = build(_input_attributes(ensemble, ensemble.used_columns_))
    if len(ensemble.used_columns_) == ensemble.n_features_in_:
        return members
    return [MemberOnColumns(member, ensemble) for member in members]


def spread_importances(model: Any, of_used: np.ndarray) -> np.ndarray:
    """Shares by input column, given the importances of the columns in use."""
    if len(of_used) != len(model.used_columns_):
        raise AttributeError("The members' feature_importances_ are not by input column.")
    importances = np.zeros(model.n_features_in_)
    importances[model.used_columns_] = of_used / (of_used.sum() or 1.0)
    return importances
