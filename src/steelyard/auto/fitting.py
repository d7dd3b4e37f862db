"""The steps of a fit: validation plan, search, policy, estimate, and what explains the model."""

from dataclasses import replace
from typing import Any

import numpy as np

from steelyard._support.frames import select_columns
from steelyard.auto.ablation import estimate_without_leader
from steelyard.auto.constraints import feature_signs, members_keeping
from steelyard.auto.estimate import (
    estimate_cost,
    estimate_in_order,
    held_out_rows,
    training_rows,
    widen_for_seasonality,
)
from steelyard.auto.explanations import Explainer
from steelyard.auto.fitted import FittedModel
from steelyard.auto.novelty import fit_novelty, normal_class
from steelyard.auto.partial_dependence import partial_dependence
from steelyard.auto.privacy import anonymise
from steelyard.auto.provenance import Origin, TrainingSource, training_fingerprints
from steelyard.auto.returning_ids import search_with_ids
from steelyard.auto.rows import Rows
from steelyard.auto.search.budget import (
    SearchPlan,
    check_search,
    members_named,
    plan_search,
    rows_to_keep,
)
from steelyard.auto.search.feature_search import with_derived_features
from steelyard.auto.search.learners.estimators import own_members
from steelyard.auto.search.learners.member import Member
from steelyard.auto.search.learners.models import TransformedModel
from steelyard.auto.search.model_search import SearchResult, search
from steelyard.auto.search.text_scores import budget_for_members, score_texts, text_members
from steelyard.auto.validation import ValidationPlan, plan_validation, why_no_skill
from steelyard.auto.validation.log_rows import LogRows, open_log
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.audit import audit_share, rows_repeat
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import cost_formats, costs_of_truth, read_cost_columns
from steelyard.errors import held_warnings, recorded_warnings, rows_numbered, warn
from steelyard.estimator.base import Training
from steelyard.estimator.parameters import seeds
from steelyard.estimator.runner import Runner
from steelyard.evaluation.rows import LabelledRows
from steelyard.features.derived import Subset
from steelyard.features.drift import Profile
from steelyard.features.schema import TableSchema
from steelyard.features.time_column import time_column_in
from steelyard.numerics.arrays import Flags, Floats
from steelyard.numerics.threads import serial_blas
from steelyard.values.roles import ColumnRoles

_MOST_SCORED = 4000


class FittingMixin(FittedModel):
    """`AutoCostClassifier.fit`, which sets all the fitted attributes."""

    def _fit(self, given: dict[str, Any], runner: Runner, source: TrainingSource) -> None:
        """`given` has the rows, labels, weights, groups and times, under `fit`'s names."""
        check_search(self.method, self.budget)
        y, groups, times = given["y"], given["groups"], given["times"]
        self.target_name_, self.group_name_ = _name_of(y), _name_of(groups)
        self.missing_words_ = source.missing
        self.fit_options_ = {
            "group": None if groups is None else _name_of(groups) or "",
            "time": _name_of(times),
            "categories": list(source.categories),
        }
        self.pooled_labels_ = source.labels.pooled if source.labels else {}
        own_seeds, roles, logged = seeds(self.random_state, 4), ColumnRoles.of(self), None
        with recorded_warnings() as self.warnings_, serial_blas:
            if roles.is_log:
                most = rows_to_keep(self.budget)
                logged, given = open_log(roles, given, source.whole_log, most, own_seeds[3])
            with rows_numbered(source.row_numbers), rows_numbered(logged and logged.kept + 1):
                training = self._start_fit(given["X"], given["y"], given["sample_weight"])
                training = replace(training, groups=given["groups"], times=given["times"])
                self._learn(training, runner, own_seeds[:3], logged, source)
        if logged:
            self.held_out_ = replace(self.held_out_, rows=logged.kept[self.held_out_.rows])

    def _learn(
        self,
        data: Training,
        runner: Runner,
        own_seeds: list[int],
        logged: LogRows | None,
        source: TrainingSource,
    ) -> None:
        sample_seed, fold_seed, seed = own_seeds
        policy, members = self._checked_policy(), members_named(self.method)
        members += own_members(self.estimators, members)

        # Choose the safe columns, and how rows are held out.
        roles, most = ColumnRoles.of(self), rows_to_keep(self.budget)
        plan = plan_validation(data, roles, sample_seed, self.pricing_.costs.columns, most, logged)
        self._adopt(plan, source)
        self.schema_, rows = anonymise(self.schema_, plan, roles)
        given = training_rows(plan.training, policy, self.clock_)

        # Find the blend, and what its decisions cost on the held-out rows.
        rows, search_plan = self._plan_search(plan, rows, members, fold_seed)
        rows, search_plan = self._add_text_scores(plan.training, rows, search_plan, runner, seed)
        found, with_ids = self._fit_blend(rows, search_plan, runner, seed)
        held = held_out_rows(given, found.held_out[rows.places])
        held = self._fit_novelty(rows, held, policy, runner, seed)
        self._fit_policy(policy, held, given)

        # Keep what explains the model, and two more estimates to set beside the main one.
        training, rows = self._drop_unused_ids(plan.training, rows)
        is_id = np.isin(list(self._blend_schema.kinds), plan.ids)
        self._describe_training(replace(training, weights=data.weights), rows, is_id, source)
        self.returning_ = self._estimate_returning(with_ids, rows, given) if with_ids else None
        self.without_, notes = estimate_without_leader(self, given, rows, search_plan, is_id, seed)
        self.validation_["choices"] += notes

    def _checked_policy(self) -> Policy:
        """With no thresholds yet. Bad options are refused here, before the long work."""
        policy = Policy.of(self.pricing_, self.default_decision, self.capacity)
        normal = normal_class(self.novelty, self.alarm_budget, self.pricing_.costs.labels)
        policy = policy.diverting(normal, self.novelty_action)
        audit_share(self.audit)
        return replace(policy, requirements=self._requirements)

    def _adopt(self, plan: ValidationPlan, source: TrainingSource) -> None:
        self.schema_ = plan.schema.with_formats(source.formats)
        self.used_columns_ = plan.used_columns
        self.clock_ = plan.time_column and plan.time_column.with_formats(source.formats)
        self.recipe_ = None
        if plan.history is not None:
            log = plan.history.log.as_read(source.formats, source.missing)
            log = replace(log, outcomes=replace(log.outcomes, pooled=self.pooled_labels_))
            self.recipe_ = replace(plan.history, log=log)
        self.identifiers_, self.validation_ = plan.identifiers, dict(plan.summary)
        self.group_name_ = plan.group_name or self.group_name_

    def _plan_search(
        self, plan: ValidationPlan, rows: Rows, members: tuple[Member, ...], seed: int
    ) -> tuple[Rows, SearchPlan]:
        """The rows with their monotone constraints and splits, and what the budget buys."""
        rows = replace(rows, signs=feature_signs(self, plan.training))
        budget = budget_for_members(self.schema_, self.budget)
        search_plan = plan_search(rows, members_keeping(rows.signs, members), budget)
        splits = plan.splits(search_plan.folds, search_plan.repeats, seed)
        folds = len(splits) // search_plan.repeats
        self.validation_ |= {"folds": folds, "repeats": search_plan.repeats}
        return replace(rows, splits=splits), search_plan

    def _add_text_scores(
        self, training: Training, rows: Rows, plan: SearchPlan, runner: Runner, seed: int
    ) -> tuple[Rows, SearchPlan]:
        features = training.features
        self.schema_, rows = score_texts(self.schema_, features, rows, self.budget, runner, seed)
        if self.method == "auto":
            plan = replace(plan, members=plan.members + text_members(rows))
        return rows, plan

    def _fit_blend(
        self, rows: Rows, plan: SearchPlan, runner: Runner, seed: int
    ) -> tuple[SearchResult, SearchResult | None]:
        """What the search found without ids, and with them if they help."""
        anonymous = rows.without_ids()
        if any(member.derives for member in plan.members):
            anonymous = with_derived_features(anonymous, self._blend_schema, seed)
        found = search(anonymous, plan, runner, seed)
        with_ids = search_with_ids(rows, self._blend_schema, found, plan, runner, seed)
        self.blend_ = (with_ids or found).blend
        if not self.blend_.has_skill:
            warn(why_no_skill(self.validation_, rows))
        return found, with_ids

    def _fit_novelty(
        self, rows: Rows, held: LabelledRows, policy: Policy, runner: Runner, seed: int
    ) -> LabelledRows:
        self.novelty_ = None
        if policy.normal is not None:
            rows = replace(rows.without_ids(), splits=rows.splits[: self.validation_["folds"]])
            self.novelty_, held = fit_novelty(rows, held, policy, self.alarm_budget, runner, seed)
        return held

    def _fit_policy(self, policy: Policy, held: LabelledRows, given: LabelledRows) -> None:
        """Learn the thresholds from the held-out rows, and estimate the cost on them."""
        if policy.requirements:
            policy = policy.meeting_requirements(held, held.codes, held.groups, given.weights.sum())
        elif policy.pricing.costs.columns and not self.blend_.has_skill:
            policy = _at_mean_costs_unless_stakes_help(policy, held, given)
        self.policy_, self.held_out_, estimate = estimate_cost(policy, held, given)
        in_order = estimate_in_order(self.policy_, self.held_out_)
        if self.recipe_:
            estimate = widen_for_seasonality(estimate, held, given)
            in_order = in_order and widen_for_seasonality(in_order, held, given)
        self.promise_, self.promise_in_order_, self.findings_ = estimate, in_order, None

    def _drop_unused_ids(self, training: Training, rows: Rows) -> tuple[Training, Rows]:
        """Leave out the id columns that did not help, so that new rows need not have them."""
        if not rows.ids:
            return training, rows
        used = self.blend_.returning.ids if self.blend_.returning else ()
        schema, unused = self.schema_, [x for x in rows.ids if x not in used]
        kept = np.delete(np.arange(rows.matrix.shape[1]), unused)
        places = np.full(rows.matrix.shape[1], -1)
        places[kept] = np.arange(len(kept))
        if self.novelty_ is not None:
            no_ids = Subset(np.where(np.isin(np.arange(len(places)), rows.ids), -1, places))
            outline = TransformedModel(no_ids, self.novelty_.outline)
            self.novelty_ = replace(self.novelty_, outline=outline)
        if not unused:
            return training, rows
        self.blend_ = replace(self.blend_, steps=(Subset(places), *self.blend_.steps))
        for at in schema.sources[unused]:
            name = schema.columns[at].name
            self.validation_["left_out"][name] = "entity"
            self.validation_["choices"].append(
                f"{name!r} is left out: even where its ids return, they tell no more."
            )
        columns = np.delete(np.arange(len(schema.columns)), schema.sources[unused]).tolist()
        self.schema_ = TableSchema(tuple(schema.columns[at] for at in columns))
        self.used_columns_ = self.used_columns_[columns]
        training = replace(training, features=select_columns(training.features, columns))
        return training, rows.with_features(rows.matrix[:, kept], rows.level_counts[kept])

    def _describe_training(
        self, training: Training, rows: Rows, is_id: Flags, source: TrainingSource
    ) -> None:
        """Keep what reasons, drift warnings and the report need, which is no training row."""
        proba, negative = self.blend_.probabilities, self.policy_.negative
        schema = self._blend_schema
        self.explainer_ = Explainer.fit(proba, schema, rows.matrix, rows.codes, negative)
        importances = self.explainer_.importances
        self.effects_ = partial_dependence(proba, schema, rows, importances, negative)
        # The estimate is for new ids, so more of them are no threat to it.
        self.profile_ = self._drift_profile(training, rows, importances * ~is_id)
        inferred = cost_formats(self.pricing_.costs, training.table)
        self.cost_habits_ = {name: source.formats.get(name, x) for name, x in inferred.items()}
        times = time_column_in(training.table, self.clock_)
        local = times.local if times else None
        self.origin_ = Origin.of(training.class_weights, local, source.name)
        self.marks_, self.recalibration_ = training_fingerprints(proba, rows.matrix), None
        self.rows_repeat_ = rows_repeat(rows.matrix, len(training.codes))

    def _drift_profile(self, training: Training, rows: Rows, importances: Floats) -> Profile:
        held, negative = self.held_out_, self.policy_.negative
        scores = held.risks(negative), held.weights
        if self.validation_["kind"] == "forward":  # Models of the early rows score unlike the last.
            sample = rows.take(np.random.default_rng(0).permutation(len(rows))[:_MOST_SCORED])
            scores = 1 - self.blend_.probabilities(sample.matrix)[:, negative], sample.weights
        amounts = read_cost_columns(self.pricing_.costs, training.table)
        features, weights, times = training.features, training.weights, training.times
        profile = Profile.fit(self.schema_, features, amounts, weights, times, importances)
        flagged = np.asarray(held.gains) > 0
        return profile.with_scores(*scores).with_flags(flagged, held.weights, held.instants)

    def _estimate_returning(
        self, with_ids: SearchResult, rows: Rows, given: LabelledRows
    ) -> Assessment:
        """For rows whose ids training saw. Their flag rate is then no sign of drift either."""
        held = held_out_rows(given, with_ids.held_out[rows.places])
        with held_warnings():  # The main estimate has given them.
            _, held, estimate = estimate_cost(self.policy_, held, given)
        flagged = np.asarray(held.gains) > 0
        self.profile_ = self.profile_.allowing_flags(flagged, held.weights, held.instants)
        return estimate


def _at_mean_costs_unless_stakes_help(
    policy: Policy, held: LabelledRows, given: LabelledRows
) -> Policy:
    """For a model with no skill, which would flag the rows with the most at stake.

    That loses if those are the safer rows. At each class's mean costs it decides as the baseline.
    """
    prices = costs_of_truth(given.cells, given.codes) * given.weights[:, None]
    totals = np.column_stack([np.bincount(given.codes, column) for column in prices.T])
    weights = np.bincount(given.codes, given.weights)[:, None]
    blind = replace(policy, mean_cells=totals / np.where(weights > 0, weights, 1))
    with held_warnings():
        by_stake, at_means = (estimate_cost(x, held, given)[2] for x in (policy, blind))
    least_saving, _ = by_stake.savings_interval or (0.0, 0.0)
    # Under a capacity the baseline itself may go by the stakes.
    is_baseline = by_stake.saving_per_row >= 0 > at_means.saving_per_row
    return policy if least_saving > 0 or is_baseline else blind


def _name_of(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return str(name) if name not in (None, "") else None
