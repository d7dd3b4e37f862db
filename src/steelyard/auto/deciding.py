"""What a fitted blend does with new rows: probabilities, decisions, reasons and drift."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard._support.frames import as_table, column_names, number_column
from steelyard._support.names import locate
from steelyard.auto.blend import Blend
from steelyard.auto.novelty import Novelty
from steelyard.auto.outcomes import Decisions, Weighed
from steelyard.auto.preparation import bounded
from steelyard.auto.reasons import Explainer
from steelyard.decisions.capacity import capacity_limit, flag_gains, gain_ranks, limited_decisions
from steelyard.decisions.costs import Costs
from steelyard.decisions.decision import expected_costs
from steelyard.decisions.pricing import Pricing
from steelyard.errors import InputError, warn
from steelyard.estimator.base import CostClassifier
from steelyard.features.profile import DriftWatch, Profile
from steelyard.features.schema import TableSchema
from steelyard.numerics.arrays import Floats

# Fewer rows say little about a population, and a service's single row should stay quick.
_FEWEST_WATCHED = 30


class Decider(CostClassifier):
    """The methods of `AutoCostClassifier` that use a fit rather than make one."""

    capacity: float | None
    default_decision: Any
    blend_: Blend
    default_: int
    explainer_: Explainer
    gain_cut_: float | None
    novelty_: Novelty | None
    profile_: Profile
    schema_: TableSchema

    def encode(self, X: Any) -> Floats:
        """The matrix that `blend_.probabilities` takes."""
        features = self._features(X)
        return bounded(self.schema_.encode(features))

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities for the real population, a column for each of `classes_`."""
        matrix = self.encode(X)
        return self.blend_.probabilities(matrix)

    def new_costs(self, costs: Costs | None = None) -> Costs | None:
        """The costs given, else those that `set_params` has set; None while the fit's hold."""
        if costs is not None:
            return costs
        fitted = self.pricing_.costs
        now = self.pricing_.with_costs(self.costs).costs
        return None if now == fitted or now.for_columns(fitted.columns) == fitted else now

    def pricing_under(self, costs: Costs | None, X: Any = None) -> Pricing:
        costs = self.new_costs(costs)
        return self.pricing_ if costs is None else self.pricing_.with_costs(costs, X)

    def default_under(self, costs: Costs | None) -> int:
        """The position of the default decision, which new binary costs can change."""
        costs = self.new_costs(costs)
        if costs is None or costs.positive is None or self.default_decision is not None:
            return self.default_
        return self.pricing_under(costs).default

    def weigh(self, X: Any, costs: Costs | None = None) -> Weighed:
        """Probabilities and expected costs. Each row's figures are the same in any batch."""
        matrix = self.encode(X)
        cells, proba = self.pricing_under(costs, X).cells(X), self.blend_.probabilities(matrix)
        if self.novelty_ is None:
            return Weighed(proba, cells, expected_costs(proba, cells), np.zeros(len(proba), bool))
        return Weighed(
            proba, cells, *self.novelty_.divert(self.novelty_.outside(matrix), proba, cells)
        )

    def decisions(
        self,
        X: Any,
        costs: Costs | None = None,
        capacity: float | None = None,
        *,
        min_gain: float | None = None,
    ) -> Decisions:
        """Decisions with their figures, under the model's costs and capacity or under others.

        With `min_gain`, each row is decided on its own: flagged if its gain is above that. A
        single row under the model's own capacity is decided so, against `gain_cut_`.
        Given 30 rows or more, this warns of what `drift` finds.
        """
        weighed, costs = self.weigh(X, costs), self.new_costs(costs)
        expected, default = weighed.expected, self.default_under(costs)
        flags, gains = flag_gains(expected, default)
        if len(gains) >= _FEWEST_WATCHED:
            for change in self.watch(X, gains if costs is None else None).warnings():
                warn(change)
        if min_gain is None and len(gains) == 1 and costs is None and capacity is None:
            min_gain = self.gain_cut_
        if min_gain is None:
            capacity = self.capacity if capacity is None else capacity
            codes = limited_decisions(expected, default, capacity)
            if capacity and gains.max() > 0 and not capacity_limit(capacity, len(gains)):
                warn(
                    f"A capacity of {capacity:g} leaves room for none of these {len(gains):,} "
                    "rows, so none is flagged. Pass more rows at once, a count, or min_gain."
                )
        else:
            codes = np.where(gains > max(min_gain, 0.0), flags, default)
        return Decisions.of(weighed, self.classes_, codes, gains, gain_ranks(gains))

    def predict(self, X: Any) -> NDArray[Any]:
        """The cheapest decision for each row, within the capacity if there is one."""
        return self.decisions(X).decision

    def reasons(
        self,
        X: Any,
        count: int = 3,
        *,
        decisions: Decisions | None = None,
        costs: Costs | None = None,
    ) -> NDArray[Any]:
        """For each flagged row, the columns that pushed it most, as texts such as `age = 19`.

        The array has `count` texts a row, strongest first; they are empty for a row that is not
        flagged, and where fewer columns pushed. Pass `decisions`, and the `costs` that they were
        made under, to explain those instead of the model's own.
        """
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"The number of reasons must be 1 or more, not {count!r}.")
        features = self._features(X)
        decisions = self.decisions(X, costs) if decisions is None else decisions
        if len(decisions.codes) != features.shape[0]:
            raise InputError("The decisions to explain must be those of the rows of X.")
        pricing = self.pricing_under(costs, X)
        texts = self.explainer_.reasons(
            lambda matrix: self.blend_.probabilities(bounded(matrix)),
            self.schema_,
            features,
            pricing.costs,
            pricing.cells(X),
            decisions.codes,
            self.default_under(costs),
            count,
        )
        if self.novelty_ is not None:
            novel = decisions.novel & (decisions.codes != self.novelty_.normal)
            texts[novel, 1:] = texts[novel, :-1]
            texts[novel, 0] = f"unlike the {self.classes_[self.novelty_.normal]} rows in training"
        return texts

    def drift(self, X: Any) -> list[str]:
        """How these rows differ from the training rows, in sentences; none if they do not."""
        gains = flag_gains(self.weigh(X).expected, self.default_)[1]
        return self.watch(X, gains if self.new_costs() is None else None).warnings()

    def watch(self, X: Any, gains: Floats | None, watch: DriftWatch | None = None) -> DriftWatch:
        """Add a batch to a drift watch. `gains` are its gains, if under the model's own costs."""
        watch = watch or DriftWatch(self.profile_, self.schema_)
        X, names = as_table(X), self.profile_.cost_columns
        found = zip(names, locate(names, column_names(X)), strict=True)
        watch.add(self._features(X), {n: number_column(X, at) for n, at in found if at is not None})
        if gains is not None:
            watch.add_gains(gains)
        return watch
