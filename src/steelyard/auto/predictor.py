"""What a fitted model does with new rows: probabilities, decisions, reasons and drift."""

from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.frames import as_table, column_names
from steelyard._support.names import locate
from steelyard.auto.explanations import Reasons
from steelyard.auto.fitted import FittedModel
from steelyard.auto.rows import bounded
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import read_cost_columns
from steelyard.decisions.results import Decisions, Scored
from steelyard.errors import InputError, held_warnings, warn
from steelyard.features.drift import DriftMonitor
from steelyard.features.kinds import Number
from steelyard.features.time_column import local_times, time_kinds
from steelyard.history.values import HistoryValues
from steelyard.numerics.arrays import Floats, Ints
from steelyard.values.column_format import Kind
from steelyard.values.series import number_column

# Fewer rows say little about a population, and a service's single row should stay quick.
_FEWEST_WATCHED = 30


def encode(model: FittedModel, X: Any, past: HistoryValues | None = None) -> Floats:
    """The matrix that the model's blend takes. A model of a log needs the rows' `past`."""
    features = model._features(X)
    if past is None:
        model._check_history(None)
    matrix = model.schema_.encode(features)
    return bounded(matrix if past is None else np.hstack([matrix, past.values]))


class Predictor:
    """A fitted model under the costs and the capacity of one call; None keeps the model's own.

    `like` is a table with the columns that the costs may name.
    """

    def __init__(
        self, model: FittedModel, costs: Costs | None = None, capacity: Any = None, like: Any = None
    ) -> None:
        model._check_fitted()
        self.model, self.policy = model, model._policy(costs, capacity, like)
        self.habits = {x: model._habits_of(x) for x in self.policy.pricing.costs.columns}

    @property
    def needed(self) -> dict[str, Kind]:
        """The columns that a table must have, and how each is read."""
        model = self.model
        kinds = {name: Number(name, habits=own).reading for name, own in self.habits.items()}
        if model.clock_ and self.policy.has_periods:
            kinds |= time_kinds(model.clock_)
        return (model.recipe_.log.kinds if model.recipe_ else {}) | kinds | model.schema_.kinds

    @property
    def kinds(self) -> dict[str, Kind]:
        """The same for every column that is read if it is there."""
        return (time_kinds(self.model.clock_) if self.model.clock_ else {}) | self.needed

    @cached_property
    def decision_names(self) -> NDArray[Any]:
        """What can be decided, by position. Labels keep the type that they had in training."""
        costs = self.policy.pricing.costs
        return self.model._decision_names(costs, np.arange(len(costs.decisions)))

    def estimate(self, in_order: bool) -> Assessment:
        """The fit's figures for this way of deciding."""
        return (in_order and self.model.promise_in_order_) or self.model.promise_

    def check_history(self, history: Any) -> None:
        """Refuse a history that the model has no use for, or the lack of one that it needs."""
        self.model._check_history(history)

    def score(self, X: Any, past: HistoryValues | None = None) -> Scored:
        """Each row's figures, which are the same in any batch."""
        model, matrix = self.model, encode(self.model, X, past)
        return Scored(
            probabilities=model.blend_.probabilities(matrix),
            cells=self.policy.pricing.cells(X, self.habits),
            outside=None if model.novelty_ is None else model.novelty_.outside(matrix),
            times=local_times(X, model.clock_, needed=True) if self.policy.has_periods else None,
        )

    def amounts(self, X: Any) -> dict[str, Floats]:
        """The columns that the costs read."""
        return read_cost_columns(self.policy.pricing.costs, X, self.habits)

    def settle(self, scored: Scored, codes: Ints, ranks: Ints | None = None) -> Decisions:
        made = self.policy.decide(scored, codes, ranks)
        return replace(made, decision=self.decision_names[made.codes])

    def added_columns(
        self,
        decisions: Decisions,
        X: Any,
        past: HistoryValues | None = None,
        *,
        ranks: bool = False,
        reasons: int = 0,
    ) -> dict[str, Any]:
        """What `predict` adds and the service answers. Only reasons need X and its past."""
        wanted = {"gain": self.policy.limits, "rank": ranks, "novel": self.model.novelty_}
        columns: dict[str, Any] = {
            k: v for k, v in decisions.columns().items() if wanted.get(k, True)
        }
        if reasons:
            with held_warnings():
                found = self.reasons(X, reasons, decisions, past)
            for name, array in zip(("reason", "reason_code"), found, strict=True):
                for number, texts in enumerate(array.T, start=1):
                    columns[f"{name}_{number}"] = pd.array(texts, dtype="str")
        return columns

    def decide(
        self,
        X: Any,
        min_gain: float | None = None,
        in_order: bool = False,
        past: HistoryValues | None = None,
    ) -> Decisions:
        made = self.settle(*self._choose(X, min_gain, in_order, past))
        return replace(made, index=X.index) if isinstance(X, pd.DataFrame) else made

    def names(self, X: Any, in_order: bool, past: HistoryValues | None) -> NDArray[Any]:
        """The decisions alone, without the work of their figures."""
        _, codes = self._choose(X, None, in_order, past)
        return self.decision_names[codes]

    def _choose(
        self, X: Any, min_gain: float | None, in_order: bool, past: HistoryValues | None
    ) -> tuple[Scored, Ints]:
        scored = self.score(X, past)
        if min_gain is None:
            codes = (
                self.policy.online_allocator().take(scored)
                if in_order
                else self.policy.choose(scored)
            )
        elif in_order:
            raise InputError(
                "min_gain takes the place of the thresholds that in_order uses. Give one."
            )
        else:
            codes = self.policy.choose_above(scored, min_gain)
        if len(scored) >= _FEWEST_WATCHED:
            for change in self.watch(X, scored).warnings():
                warn(change)
        return scored, codes

    def reasons(
        self, X: Any, count: int, decisions: Decisions, past: HistoryValues | None = None
    ) -> Reasons:
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"The number of reasons must be 1 or more, not {count!r}.")
        model, pricing, features = self.model, self.policy.pricing, self.model._features(X)
        if len(decisions.codes) != features.shape[0]:
            raise InputError("The decisions to explain must be those of the rows of X.")
        found = model.explainer_.reasons(
            lambda matrix: model.blend_.probabilities(bounded(matrix)),
            model._blend_schema,
            features if past is None else past.beside(features),
            pricing,
            self.amounts(X),
            decisions.codes,
            self.policy.default,
            count,
            past,
        )
        if model.novelty_ is not None:
            novel = decisions.novel & (decisions.codes != pricing.fitting[model.novelty_.normal])
            unlike = f"unlike the {model.classes_[model.novelty_.normal]} rows in training"
            for array, first in zip(found, (unlike, "novel"), strict=True):
                array[novel, 1:] = array[novel, :-1]
                array[novel, 0] = first
        return found

    def watch(self, X: Any, scored: Scored | None = None) -> DriftMonitor:
        """How these rows compare with training's. The flag rate counts only under its costs."""
        model, policy = self.model, self.policy
        watch = DriftMonitor(model.profile_, model.schema_)
        X, names = as_table(X), model.profile_.cost_columns
        found = zip(names, locate(names, column_names(X)), strict=True)
        amounts = {n: number_column(X, p, model._habits_of(n)) for n, p in found if p is not None}
        watch.add(model._features(X), amounts)
        if scored is not None and policy.pricing is model.policy_.pricing:
            watch.add_gains(policy.expected(scored).gains)
        return watch
