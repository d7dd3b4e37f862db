"""The user's own classifiers as members."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

from sklearn.base import clone, is_regressor

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.estimators import FittedEstimator, costed, plain
from steelyard.auto.search.learners.member import Member
from steelyard.auto.search.learners.timing import Pace
from steelyard.auto.search.learners.views import scaled
from steelyard.errors import InputError


def own_members(estimators: Any, taken: tuple[Member, ...]) -> tuple[Member, ...]:
    """Their time is unknown, so it is on top of any budget."""
    if estimators is None:
        return ()
    if not isinstance(estimators, Mapping):
        raise InputError("estimators must be a dict, from a name to a classifier.")
    names = {member.name for member in taken}
    return tuple(
        Member(
            f"{name} (yours)" if name in names else str(name),
            _Own(str(name), _checked(name, estimator)),
            (scaled("log"),),
            most_rows=100_000,
            is_own=True,
            pace=Pace(0.0, 0.0, 0.0),
        )
        for name, estimator in estimators.items()
    )


def _checked(name: str, estimator: Any) -> Any:
    is_estimator = not isinstance(estimator, type) and hasattr(estimator, "get_params")
    if not is_estimator or not hasattr(estimator, "fit") or is_regressor(estimator):
        raise InputError(
            f"estimators[{name!r}] must be a scikit-learn classifier, such as "
            f"RandomForestClassifier(), not {estimator!r}."
        )
    return estimator


@dataclass(frozen=True)
class _Own:
    name: str
    estimator: Any

    def __call__(self, rows: Rows, seed: int) -> Iterator[FittedEstimator]:
        # Equal weights become exactly 1, so one that takes none is not given drawn rows.
        rows = replace(rows, weights=(rows.weights / rows.weights.mean()).round(9))
        try:
            if "costs" in self.estimator.get_params():
                return iter([*costed(clone(self.estimator).set_params, rows, seed)])
            return iter([*plain(self.estimator, rows, seed)])
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(
                f"estimators[{self.name!r}] failed to fit: {error}\nA member is given a matrix of "
                "scaled numbers without column names, and classes numbered from 0."
            ) from error
