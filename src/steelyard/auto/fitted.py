"""What a fitted automatic model holds."""

from typing import Any

from steelyard._support.state import require
from steelyard.auto.blend import Blend
from steelyard.auto.novelty import Novelty
from steelyard.auto.reasons import Explainer
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.costs import Costs
from steelyard.decisions.policy import Policy
from steelyard.estimator.base import CostClassifier
from steelyard.features.kinds import Date, Number
from steelyard.features.profile import Profile
from steelyard.features.schema import TableSchema


class FittedModel(CostClassifier):
    """The parts that `AutoCostClassifier.fit` leaves behind, and what can be read off them."""

    _takes_actions = True

    capacity: Any
    default_decision: Any
    monotone: Any
    keep: Any
    recurring: Any
    time: Any
    blend_: Blend
    clock_: Date | Number | None
    explainer_: Explainer
    group_name_: str | None
    identifiers_: list[str]
    missing_words_: tuple[str, ...]
    novelty_: Novelty | None
    policy_: Policy
    pooled_labels_: dict[str, str]
    profile_: Profile
    promise_: Assessment
    promise_in_order_: Assessment | None
    schema_: TableSchema
    validation_: dict[str, Any]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "used_columns_")

    def _policy(self, costs: Costs | None = None, capacity: Any = None, X: Any = None) -> Policy:
        """Under the terms given, else the parameters as they are now: neither needs a refit."""
        costs = self.costs if costs is None else costs
        capacity = self.capacity if capacity is None else capacity
        return self.policy_.under(costs, capacity, self.default_decision, X)

    @property
    def gain_cut_(self) -> float | None:
        cuts = self._policy().cuts
        return cuts[0] if cuts and len(cuts) == 1 else None

    @property
    def cuts_(self) -> dict[str, float]:
        policy = self._policy()
        return dict(zip(map(str, policy.limits), policy.cuts or (), strict=False))

    @property
    def member_weights_(self) -> dict[str, float]:
        total = sum(voice.weight for voice in self.blend_.voices)
        return {voice.name: voice.weight / total for voice in self.blend_.voices}

    @property
    def column_importances_(self) -> dict[str, float]:
        shares = zip(self.schema_.kinds, self.explainer_.importances.tolist(), strict=True)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

    def _check_state(self) -> None:
        super()._check_state()
        n_classes = len(self.classes_)
        require(
            isinstance(self.schema_, TableSchema)
            and len(self.schema_.columns) == len(self.used_columns_)
            and isinstance(self.blend_, Blend)
            and len(self.blend_.intercepts) == n_classes
            and isinstance(self.promise_, Assessment)
            and len(self.policy_.pricing.priors) == n_classes
            and (self.novelty_ is None or self.novelty_.normal in range(n_classes)),
            "the schema, the blend and the policy cover the model's columns and classes",
        )
        require(all(isinstance(word, str) for word in self.missing_words_), "gap codes are text")
        require(
            {*self.pooled_labels_.values()} <= {*self.classes_.tolist()}, "labels pool into classes"
        )
        require(isinstance(self.clock_, Date | Number | None), "a clock is a column")
        n_columns = len(self.schema_.columns)
        require(
            self.explainer_.ordinary.shape[1] == len(self.schema_.sources)
            and len(self.explainer_.importances) == n_columns
            and len(self.profile_.totals) == n_columns + len(self.profile_.cost_columns),
            "the explainer and the profile cover the model's columns",
        )
