"""An older model, set to decide the same rows on the same terms as a newer one."""

from collections.abc import Iterator
from contextlib import contextmanager
from copy import copy
from pathlib import PurePath
from typing import Any

import numpy as np

from steelyard._support.names import locate
from steelyard.auto import AutoCostClassifier
from steelyard.decisions.limits import as_capacity
from steelyard.errors import InputError, listed
from steelyard.estimator.runner import Runner
from steelyard.jobs.labelled import Labelled
from steelyard.jobs.review import Rival
from steelyard.jobs.scoring import Scorer, load_model
from steelyard.jobs.source import Source


class OldModel:
    """`old` is a fitted model, which is left as it is, or its file."""

    def __init__(self, old: Any, new: Scorer, history: Any = None) -> None:
        is_file = isinstance(old, str | PurePath)
        self._name, old = (PurePath(old).name, load_model(old)) if is_file else ("", old)
        if not (isinstance(old, AutoCostClassifier) and hasattr(old, "policy_")):
            raise InputError("against takes a fitted AutoCostClassifier, or the name of its file.")
        policy, costs = new.policy, new.policy.pricing.costs
        labels = old.pricing_.costs.labels
        if len(labels) != len(costs.labels) or None in locate(costs.labels, labels):
            raise InputError(
                f"{self._name or 'The old model'} has the classes {listed(labels)}, and the new "
                f"one has {listed(costs.labels)}. Only models of the same classes can be compared."
            )
        default = costs.decisions[policy.default]
        terms = {
            "costs": costs,
            "capacity": as_capacity(policy.limits),
            "default_decision": default,
        }
        if not old.recipe_:
            new.model._check_history(history)
        with self._naming():
            self.scorer = Scorer(
                copy(old).set_params(**terms),
                in_order=new.in_order,
                history=history,
                shares_history=True,
            )
        self._has_other_terms = self.scorer.policy is not old.policy_
        self._places = np.array(locate(self.scorer.policy.pricing.costs.decisions, costs.decisions))

    def decide(self, runner: Runner, source: Source, labelled: Labelled) -> Rival:
        with self._naming():
            codes = [made.codes for *_, made in self.scorer.decide(runner, source, labelled)]
        notes = ["The old model decided under these costs and limits, which are not its own."]
        return Rival(self._name, self._places[np.concatenate(codes)], notes * self._has_other_terms)

    @contextmanager
    def _naming(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise error.within(f"For the old model {self._name}".strip()) from None
