"""What a fitted automatic model holds."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from sklearn import get_config

from steelyard._support.display import html_view
from steelyard._support.frames import is_frame, to_pandas
from steelyard._support.names import locate_one
from steelyard._support.state import require, require_array
from steelyard.auto.explanations import Explainer
from steelyard.auto.novelty import Novelty
from steelyard.auto.partial_dependence import PartialDependence
from steelyard.auto.provenance import Origin
from steelyard.auto.search.blend import Blend
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.costs import Costs
from steelyard.decisions.policy import Policy
from steelyard.decisions.requirements import Requirements
from steelyard.errors import InputError, listed
from steelyard.estimator.base import CostClassifier
from steelyard.evaluation.findings import Findings
from steelyard.evaluation.rows import LabelledRows
from steelyard.features.drift import Profile
from steelyard.features.kinds import Date, Number
from steelyard.features.schema import TableSchema
from steelyard.history.joining import is_cold_start
from steelyard.history.spec import HistorySpec
from steelyard.history.values import HistoryValues
from steelyard.numerics.arrays import Floats
from steelyard.values.column_format import UNKNOWN_FORMAT, ColumnFormat
from steelyard.values.labels import LabelMap
from steelyard.values.records import conformed


class FittedModel(CostClassifier):
    """The parts that `AutoCostClassifier.fit` leaves behind, and what can be read off them."""

    _takes_actions = True

    # The parameters that are read outside `AutoCostClassifier`, which has their defaults.
    alarm_budget: float
    audit: float | None
    budget: float | None
    capacity: Any
    confidence: float | None
    default_decision: Any
    estimators: Any
    max_fpr: float | None
    method: str
    min_precision: float | None
    min_recall: float | None
    monotone: Any
    n_jobs: int | None
    novelty: Any
    novelty_action: Any
    random_state: Any

    blend_: Blend
    clock_: Date | Number | None
    cost_habits_: dict[str, ColumnFormat]
    effects_: dict[str, PartialDependence]
    explainer_: Explainer
    findings_: Findings | None
    fit_options_: dict[str, Any]
    group_name_: str | None
    held_out_: LabelledRows
    identifiers_: list[str]
    marks_: Floats
    missing_words_: tuple[str, ...]
    novelty_: Novelty | None
    origin_: Origin | None
    policy_: Policy
    pooled_labels_: dict[str, str]
    profile_: Profile
    promise_: Assessment
    promise_in_order_: Assessment | None
    recipe_: HistorySpec | None
    recalibration_: Origin | None
    returning_: Assessment | None
    rows_repeat_: bool
    schema_: TableSchema
    target_name_: str | None
    validation_: dict[str, Any]
    warnings_: list[str]
    without_: dict[str, Assessment]

    def keep_findings(self, findings: Findings, warnings: Iterable[str] = ()) -> None:
        """Hold what an evaluation of the held-out rows found, for the model's report."""
        self.findings_, self.warnings_ = findings, [*self.warnings_, *warnings]

    def _policy(self, costs: Costs | None = None, capacity: Any = None, X: Any = None) -> Policy:
        """Under the terms given, else the parameters as they are now: neither needs a refit."""
        costs = self.costs if costs is None else costs
        capacity = self.capacity if capacity is None else capacity
        policy = self.policy_.under(costs, capacity, self.default_decision, X)
        return policy.diverting(policy.normal, self.novelty_action)

    @property
    def _requirements(self) -> Requirements | None:
        return Requirements.of(self.min_recall, self.min_precision, self.max_fpr, self.confidence)

    @property
    def _blend_schema(self) -> TableSchema:
        """What the blend takes: the table's own features, then those of the history."""
        if self.recipe_ is None:
            return self.schema_
        return TableSchema((*self.schema_.columns, *map(Number, self.recipe_.names)))

    def _format_of(self, cost_column: str) -> ColumnFormat:
        """A cost column is read as in training, whether or not it is a feature."""
        known = {x.name: x.format for x in self.schema_.columns}
        if (at := locate_one(cost_column, list(known))) is not None:
            return list(known.values())[at]
        at = locate_one(cost_column, list(self.cost_habits_))
        format = UNKNOWN_FORMAT if at is None else list(self.cost_habits_.values())[at]
        return replace(format, missing=self.missing_words_)

    def _as_table(self, X: Any) -> Any:
        """New rows as a table. Records are read as the reader of JSON Lines read training's."""
        self._check_fitted()
        formats = self.cost_habits_ | {x.name: x.format for x in self.schema_.columns}
        return conformed(X, formats)

    def _history_values(self, X: Any, history: Any) -> HistoryValues | None:
        self._check_history(history)
        return None if self.recipe_ is None else HistoryValues.of(self.recipe_, X, history)

    def _check_history(self, history: Any) -> None:
        if (spec := self.recipe_) is not None and history is None:
            raise InputError(
                f"This model decides from what came before for each {listed(spec.log.entities)}, "
                "and it holds no rows. Give the log of at least the "
                f"{spec.spoken_reach} before the new rows with --history "
                "DATA (history= in Python). If nothing came before, say so with --history none."
            )
        if spec is None and not (history is None or is_cold_start(history)):
            raise InputError(
                "This model looks at each row alone, so it has no use for a history. Leave that "
                "out, or fit with --entity (entities= in Python)."
            )

    def _features(self, X: Any) -> Any:
        is_log = getattr(self, "recipe_", None) is not None
        # Only pandas keeps the rows of a frame with no columns, which a log's features may be.
        return super()._features(to_pandas(X) if is_frame(X) and is_log else X)

    @property
    def label_map_(self) -> LabelMap:
        return LabelMap(self.classes_, self.pooled_labels_)

    @property
    def gain_cut_(self) -> float | None:
        thresholds = self._policy().thresholds
        return thresholds[0] if thresholds and len(thresholds) == 1 else None

    @property
    def cuts_(self) -> dict[str, float]:
        policy = self._policy()
        return dict(zip(map(str, policy.limits), policy.thresholds or (), strict=False))

    @property
    def member_weights_(self) -> dict[str, float]:
        blend = self.blend_
        members = blend.members or (blend.returning.blend.members if blend.returning else ())
        total = sum(member.weight for member in members)
        return {member.name: member.weight / total for member in members}

    @property
    def derived_features_(self) -> list[str]:
        return self.blend_.derived_names(self._blend_schema.feature_names)

    @property
    def column_importances_(self) -> dict[str, float]:
        topics = [feature.topic for feature in self.recipe_.features] if self.recipe_ else []
        names, shares = [*self.schema_.kinds, *topics], defaultdict[str, float](float)
        for name, share in zip(names, self.explainer_.importances.tolist(), strict=True):
            shares[name] += share
        return dict(sorted(shares.items(), key=lambda pair: -pair[1]))

    def _repr_html_(self) -> str:
        facts = {"Settings": " ".join(repr(self).split())}
        if not hasattr(self, "promise_"):
            return html_view(f"{type(self).__name__}, not fitted", facts)
        shown = {"Columns": self.column_importances_, "Members": self.member_weights_}
        for name, shares in shown.items():
            largest = sorted(shares, key=lambda key: -shares[key])[:5]
            facts[name] = ", ".join(f"{key} {shares[key]:.0%}" for key in largest) or "none"
        title = f"{type(self).__name__}, with its estimate from held-out rows"
        return html_view(title, self.promise_._facts() | facts)

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        """In place of scikit-learn's diagram, which has the settings alone."""
        if get_config()["display"] != "diagram":
            return {"text/plain": repr(self)}
        return {"text/plain": repr(self), "text/html": self._repr_html_()}

    def _check_state(self) -> None:
        super()._check_state()
        n_classes, n_columns = len(self.classes_), len(self.schema_.columns)
        blended = self._blend_schema
        require(
            n_columns == len(self.used_columns_)
            and len(self.blend_.intercepts) == len(self.policy_.pricing.priors) == n_classes
            and (self.novelty_ is None or self.novelty_.normal in range(n_classes)),
            "the schema, the blend and the policy cover the model's columns and classes",
        )
        require(
            self.explainer_.ordinary.shape[1] == len(blended.sources)
            and len(self.explainer_.importances) == len(blended.columns)
            and self.effects_.keys() <= blended.kinds.keys()
            and len(self.profile_.columns) == n_columns + len(self.profile_.cost_columns),
            "the explainer, the effects and the profile cover the model's columns",
        )
        require(self.fit_options_.keys() == {"group", "time", "categories"}, "the fit's options")
        require(
            {*self.pooled_labels_.values()} <= {*self.classes_.tolist()}, "labels pool into classes"
        )
        require_array(self.marks_, "the fingerprints of training rows", shape=(None, n_classes))
        require(
            self.recipe_ is None
            or {*self.recipe_.log.columns} <= {*getattr(self, "feature_names_in_", ())},
            "history is made from the training columns",
        )
