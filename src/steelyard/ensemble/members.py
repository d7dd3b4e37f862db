"""An ensemble's members as `estimators_` shows them: taking the user's columns, dropped or not."""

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
        vars(self).update(input_attributes(ensemble, np.arange(ensemble.n_features_in_)))

    def __getattr__(self, name: str) -> Any:
        if name == "member":  # Not there yet while a copy is being made.
            raise AttributeError(name)
        value = getattr(self.member, name)
        if name == "feature_importances_":
            return spread_importances(self, value)
        if name not in _TAKE_A_TABLE:
            return value
        used = self.used_columns_
        return lambda X, *more, **named: value(align_columns(self, X, used), *more, **named)

    def __repr__(self) -> str:
        return repr(self.member)


def input_attributes(ensemble: Any, columns: np.ndarray) -> dict[str, Any]:
    """What a classifier fitted on these of the ensemble's columns knows of its inputs."""
    inputs = {"classes_": ensemble.classes_, "n_features_in_": len(columns)}
    if hasattr(ensemble, "feature_names_in_"):
        inputs["feature_names_in_"] = ensemble.feature_names_in_[columns]
    return inputs


def on_users_columns(ensemble: Any, members: list[Any]) -> list[Any]:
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
