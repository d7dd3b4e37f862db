"""What a model's decisions cost on labelled rows: new ones, or those that its fit held out."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import fold
from steelyard.auto.classifier import AutoCostClassifier
from steelyard.auto.recalibration import label_coverage
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.audit import AuditForecast
from steelyard.decisions.policy import Policy
from steelyard.errors import InputError, listed
from steelyard.evaluation.discrimination import Discrimination
from steelyard.evaluation.findings import EvaluationPlan, Findings, find, find_champions
from steelyard.evaluation.paired import PairedComparison
from steelyard.evaluation.partial_labels import (
    AUDITED,
    COMPLETE,
    SELECTIVE,
    LabelCoverage,
    MappedBatches,
)
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.totals import CostTotals
from steelyard.evaluation.verdict import NOT_COMPARABLE, Verdict, judge
from steelyard.features.drift import Stability
from steelyard.features.kinds import Date
from steelyard.numerics.arrays import Floats

_ROWS_FORECAST = 10_000


@dataclass(frozen=True, eq=False, kw_only=True, repr=False)
class Evaluation(Assessment):
    """An `Assessment` of a model on labelled rows, with all that a report says of them.

    Attributes
    ----------
    policy : what the rows were decided under.
    class_counts : labelled rows by label, copies included.
    sample : the rows, or a weighted sample of many. None if a model file or the labels lack them.
    diverted_share : the share of rows that the novelty check diverted, if there is one.
    realised : whether the rows are new, and not those that the fit held out.
    grouped : whether the interval resamples groups.
    source : the table's name.
    notes : what was assumed, in sentences.
    in_order : whether each row was decided as it came.
    verdict : how new rows stand to the fit's estimate.
    findings : the champions, the breakdowns and the periods.
    coverage : whether the labels follow the decisions, and how they were weighed.
    expected : the decisions whose rows' outcomes are the model's own expectation.
    stability : how far new rows lie from those of training.
    """

    model: AutoCostClassifier
    policy: Policy
    class_counts: dict[Any, int]
    sample: LabelledRows | None
    realised: bool
    findings: Findings
    warnings: list[str]
    grouped: bool = False
    source: str = ""
    notes: list[str] = field(default_factory=list)
    verdict: Verdict | None = None
    in_order: bool = False
    diverted_share: float | None = None
    stability: Stability | None = None
    coverage: LabelCoverage | None = None
    expected: tuple[int, ...] = ()

    @property
    def champions_on_all_rows(self) -> dict[str, PairedComparison]:
        """Those whose cost can be set beside the model's total."""
        is_apart = self.realised and self.coverage and self.coverage.is_extrapolated
        return {} if is_apart or self.is_refit else self.findings.rivals

    @property
    def is_fit(self) -> bool:
        """Whether the rows are those that the fit held out, and not new or recalibrating ones."""
        return not (self.realised or self.model.recalibration_)

    @property
    def is_refit(self) -> bool:
        """Whether an old model is compared on a part of the held-out rows: those new to it."""
        return self.is_fit and "against" in self.findings.rivals

    @property
    def is_measured(self) -> bool:
        """Whether the labels can tell what the decisions cost."""
        return not (self.coverage and self.coverage.unseen)

    @property
    def assessment(self) -> Assessment:
        return self

    @cached_property
    def discrimination(self) -> Discrimination | None:
        return None if self.sample is None else Discrimination(self.sample, self.usual)

    @property
    def diverted_cost_per_row(self) -> float | None:
        """What the diverted rows cost beyond being passed as normal, spread over all rows."""
        policy, rows = self.policy, self.sample
        if policy.normal is None or rows is None:
            return None
        outcomes, passed = rows.outcomes(self.usual), self.fitting[policy.normal]
        extra = outcomes.cost_of(rows.decided) - outcomes.prices[:, passed]
        return float(extra @ policy.expected(rows).novel / rows.weights.sum())

    @property
    def audit(self) -> dict[str, Any] | None:
        """For a fit: what its audit should cost and show, as in `AuditForecast.figures`."""
        if self.realised or not self.model.audit or self.sample is None:
            return None
        forecast = AuditForecast(self.model.audit)
        forecast.add(self.policy, self.sample, self.sample.decided)
        return forecast.figures(_ROWS_FORECAST)

    @property
    def returning_share(self) -> float | None:
        """The share of new rows with a known id. A recalibration's estimate has its own mix."""
        rows = self.sample
        if not self.realised or self.model.recalibration_ or rows is None or rows.returning is None:
            return None
        return float(np.average(rows.returning, weights=rows.counted))

    @property
    def estimate(self) -> Assessment:
        """The fit's figures for this way of deciding, and for this mix of known and new ids."""
        estimate = (self.in_order and self.model.promise_in_order_) or self.model.promise_
        if self.model.returning_ is None or not self.returning_share:
            return estimate
        return estimate.mixed_with(self.model.returning_, self.returning_share)

    def _facts(self) -> dict[str, str]:
        facts = super()._facts()
        if not self.is_measured:
            facts = {name: facts[name] for name in ("Rows", "Flagged")} | {"Cost": "not known"}
        if self.coverage and self.coverage.kind != COMPLETE:
            facts["Labels"] = self.coverage.kind
        if self.verdict:
            facts["Verdict"] = self.verdict.word
        for role, champion in self.findings.rivals.items():
            facts[f"Advice ({role})"] = champion.verdict
        return facts | ({"Warnings": str(len(self.warnings))} if self.warnings else {})

    def _table(self) -> pd.DataFrame | None:
        return super()._table() if self.is_measured else None


def evaluate_held_out(
    model: AutoCostClassifier,
    times: Floats | None = None,
    plan: EvaluationPlan | None = None,
    X: pd.DataFrame | None = None,
) -> Evaluation:
    """The fit's estimate. The local `times` and X are of all the rows that the model was given."""
    estimate, held = model.promise_, getattr(model, "held_out_", None)
    policy, findings = model.policy_.for_part(estimate.rows), getattr(model, "findings_", None)
    if held is not None and findings is None:
        plan = _as_read_by(model, plan or EvaluationPlan())
        values = None if X is None else plan.locate(X)
        rows = replace(
            held,
            instants=None,
            local=held.times if times is None or policy.has_periods else times[held.rows],
            values=None if values is None else values[held.rows],
        )
        findings = find(CostTotals(policy, [rows]), plan, spans=2)
    totals = estimate.counts.sum(axis=1)
    return Evaluation(
        **vars(estimate),
        model=model,
        policy=policy,
        class_counts=dict(zip(estimate.labels, map(round, totals), strict=True)),
        sample=held and held.labelled().thinned(estimate.default),
        diverted_share=_diverted_share(model, [held] if held else []),
        realised=False,
        findings=findings or Findings(),
        warnings=list(model.warnings_),
        grouped=model.validation_["kind"] == "grouped" or model.group_name_ is not None,
    )


def evaluate_decided(
    model: AutoCostClassifier,
    policy: Policy,
    batches: Iterable[LabelledRows],
    plan: EvaluationPlan,
    in_order: bool,
) -> Evaluation:
    """Of new rows, labelled or not, that were decided under the policy.

    The batches are read several times.
    """
    plan = _as_read_by(model, plan)
    labels = policy.pricing.costs.labels
    counts = sum(np.bincount(x.codes[x.codes >= 0], minlength=len(labels)) for x in batches)
    if not np.any(counts):
        raise InputError("No row has a label, so there is nothing to evaluate.")
    coverage = label_coverage(model, policy, batches)
    if coverage.counts_all and coverage.kind != AUDITED and not coverage.unseen:
        champions = find_champions(policy, MappedBatches(batches, coverage.weigh), plan, coverage)
        if any(x.is_partial for x in champions.values()):
            # The current rule's refusals are what is missing: the model is judged on top of it.
            coverage = replace(coverage, counts_all=False)
    batches = MappedBatches(batches, coverage.weigh)
    totals = CostTotals(policy, batches)
    findings = find(totals, plan, coverage=coverage)
    sample = None if coverage.unseen else _sample(batches, policy.default)
    class_counts = dict(zip(labels, np.asarray(counts).tolist(), strict=True))
    warnings = [*coverage.warnings, *findings.warnings]
    if len(present := [label for label, rows in class_counts.items() if rows]) == 1:
        warnings.append(
            f"Every labelled row is {listed(present)}, so one decision for all cannot be "
            "bettered, and the saving says little. Evaluate on rows of every class."
        )
    found = Evaluation(
        **vars(totals.assessment()),
        model=model,
        policy=policy,
        class_counts=class_counts,
        sample=sample,
        diverted_share=_diverted_share(model, batches),
        realised=True,
        findings=findings,
        warnings=warnings,
        in_order=in_order,
        verdict=NOT_COMPARABLE,
        coverage=coverage,
        expected=_expected(batches) if coverage.unseen else (),
    )
    if policy is not model.policy_ or coverage.kind == SELECTIVE:
        return found
    # One audited row is enough to make its period stand out.
    periods = totals.periods() if coverage.kind == COMPLETE else []
    return replace(found, verdict=judge(found.estimate, totals.assessment(spans=0), periods))


def _sample(batches: Iterable[LabelledRows], default: int) -> LabelledRows | None:
    sample = None
    for rows in filter(len, map(LabelledRows.labelled, batches)):
        sample = (rows if sample is None else sample.joined(rows)).thinned(default)
    return sample


def _diverted_share(model: AutoCostClassifier, batches: Iterable[LabelledRows]) -> float | None:
    if model.novelty_ is None:
        return None
    sums = [((x.novel * x.weights).sum(), x.weights.sum()) for x in batches if x.novel is not None]
    return float(np.divide(*np.sum(sums, axis=0))) if sums else None


def _expected(batches: Iterable[LabelledRows]) -> tuple[int, ...]:
    found = (np.unique(rows.decided[rows.stands_for == 0]).tolist() for rows in batches)
    return tuple(sorted(set().union(*found)))


def _as_read_by(model: AutoCostClassifier, plan: EvaluationPlan) -> EvaluationPlan:
    columns, logged = model.schema_.columns, model.recipe_.log.columns if model.recipe_ else ()
    return replace(
        plan,
        features={*(fold(x.name) for x in columns), *map(fold, logged)},
        categories={fold(x.name) for x in columns if x.levels},
        dated=isinstance(model.clock_, Date),
    )
