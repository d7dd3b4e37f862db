"""A result put into words and tables, which the terminal and the page then lay out."""

from dataclasses import astuple, dataclass, field
from pathlib import PurePath
from typing import Any

from sklearn.utils.validation import check_is_fitted

from steelyard.auto import AutoCostClassifier
from steelyard.auto.evaluation import Evaluation, evaluate_held_out
from steelyard.comparison.standings import Comparison
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.limits import read_limits
from steelyard.errors import InputError, listed
from steelyard.jobs.backtest import Backtest
from steelyard.report import tables, wording
from steelyard.report.champions import ChampionClaim, champion_claim
from steelyard.report.figures import Grid, amount, count, limit, share

#: Anything that can be reported on.
Result = AutoCostClassifier | Evaluation | Comparison


@dataclass(frozen=True, eq=False)
class Summary:
    """`tables` are by class, or by method; `setting` says what was assumed, `method` how."""

    result: Evaluation | Comparison
    subject: str
    assessment: Assessment
    claim: wording.Claim
    tables: list[Grid]
    setting: list[str]
    method: list[str]
    #: How rows were held out and which columns were used.
    choices: list[str]
    #: What the saving would be under other assumptions, to be shown right beside it.
    alternatives: list[str]
    estimate: Assessment | None = None
    verdict: list[str] = field(default_factory=list)
    champions: list[ChampionClaim] = field(default_factory=list)
    #: How partial labels were used, and `wording.expected_figures`.
    labels: list[str] = field(default_factory=list)
    expected: set[str] = field(default_factory=set)
    is_measured: bool = True

    @property
    def rows(self) -> int:
        """The labelled ones, copies included."""
        return sum(self.result.class_counts.values()) or round(self.assessment.rows)

    @property
    def title(self) -> str:
        source = self.result.source
        where = f" on {PurePath(source).name or source}" if source else ""
        return f"{self.subject}{where}, {count(self.rows)} labelled rows"

    @property
    def cautions(self) -> list[str]:
        """The warnings that are not among the choices already."""
        return [warning for warning in self.result.warnings if warning not in self.choices]


def as_evaluation(result: Any) -> Evaluation:
    if isinstance(result, Evaluation):
        return result
    if not isinstance(result, AutoCostClassifier):
        raise InputError(
            "Expected a fitted AutoCostClassifier, or the result of steelyard.report.evaluate, "
            f"not a {type(result).__name__}."
        )
    check_is_fitted(result)
    return evaluate_held_out(result)


def summarise(result: Result) -> Summary:
    if isinstance(result, Comparison):
        return _of_comparison(result)
    return _of_evaluation(as_evaluation(result))


def _of_evaluation(evaluation: Evaluation) -> Summary:
    model, estimate = evaluation.model, evaluation.estimate if evaluation.realised else None
    what = "Realised cost" if evaluation.realised else "Estimated cost"
    what = "Backtest" if isinstance(evaluation, Backtest) else what
    claim, alternatives = wording.claim(evaluation), []
    if not evaluation.is_measured:
        basis = "By its own expectation" if evaluation.expected else "On these rows alone"
        guess = f"{basis} the model's saving is {share(evaluation.savings)} {claim.against}"
        what = "Decisions"
        claim = wording.Claim("unsure", "The saving cannot be measured", guess, "")
    if evaluation.is_fit:
        ids = [name for name in model.validation_["entities"] if name in model.schema_.kinds]
        alternatives = wording.other_savings(ids, model.returning_, model.without_)
    return Summary(
        result=evaluation,
        subject=what,
        assessment=evaluation,
        claim=claim,
        tables=[tables.class_table(evaluation, estimate)],
        setting=_setting(evaluation),
        method=_method(evaluation),
        choices=model.validation_.get("choices", []) if evaluation.is_fit else [],
        alternatives=alternatives,
        estimate=estimate,
        verdict=wording.verdict_in_words(evaluation),
        champions=[champion_claim(evaluation, role) for role in evaluation.findings.rivals],
        labels=wording.labels_in_words(evaluation),
        expected=wording.expected_figures(evaluation),
        is_measured=evaluation.is_measured,
    )


def _setting(evaluation: Evaluation) -> list[str]:
    model = evaluation.model
    policy = evaluation.policy if evaluation.realised else model.policy_
    lines = [*evaluation.notes, *wording.costs_in_words(policy.pricing)]
    if policy.limits not in ((), read_limits(1.0)):
        is_plain = len(policy.limits) == 1 and policy.limits[0].action is None
        is_plain &= policy.operating_point is None
        least = max(policy.thresholds or [0.0]) if is_plain and not evaluation.realised else 0.0
        lines.append(
            f"The capacity is {limit(policy.limits)}"
            + (f", so a flag must be expected to save over {amount(least)}." if least else ".")
        )
    if evaluation.in_order:
        lines.append("Each row was decided as it came, against the stored thresholds.")
    elif not evaluation.realised and policy.has_periods and (live := model.promise_in_order_):
        lines.append(
            "The figures are for picking each period's best rows. Deciding each row as it comes "
            f"(--in-order) costs {amount(live.cost_per_row)} a row and saves {share(live.savings)}."
        )
    if not evaluation.realised:
        lines += _validation_notes(model.validation_)
    return lines + wording.rules_in_words(evaluation)


def _method(evaluation: Evaluation) -> list[str]:
    if not evaluation.is_measured:
        return ["The saved model decided these rows.", *wording.labels_in_words(evaluation)]
    if isinstance(evaluation, Backtest):
        lines = ["Each period was decided by a model of the rows and labels known before it."]
    elif evaluation.realised:
        lines = ["The saved model decided these rows, and each decision was priced by its label."]
    elif again := evaluation.model.validation_.get("recalibration"):
        how = "out of time" if again["forward"] else f"by {again['folds']} folds"
        lines = [
            f"Each recent row was decided with a calibration that was fitted without it, {how}."
        ]
    else:
        lines = [
            "Each row was decided by models that were fitted without it, and priced by its label.",
            *wording.validation_in_words(evaluation.model.validation_),
            "This is an estimate for new rows, to be checked on later labels.",
        ]
    units = "whole groups" if evaluation.grouped else "the rows, with copies as one"
    if any(evaluation.period_spread):
        units += ", and allows for the spread between periods"
    lines += [
        *wording.labels_in_words(evaluation),
        wording.baseline_in_words(evaluation, bool(evaluation.policy.limits)),
        f"The 95% interval comes from resampling {units}. It assumes that later rows are like "
        "these and that the costs are right.",
    ]
    if evaluation.findings.rivals:
        lines.append("Each comparison is paired: both sides are resampled on the same rows.")
    sample = evaluation.sample
    if sample is None:
        lines.append("A model file keeps no held-out rows; evaluate it on a table for the charts.")
    elif len(sample.codes) < sample.seen:
        lines.append(
            "Charts, what-ifs and the figures of the score use a weighted sample of "
            f"{count(len(sample.codes))} rows."
        )
    return lines


def _of_comparison(comparison: Comparison) -> Summary:
    best, (first, *others), validation = comparison.best, comparison.tied, comparison.validation
    tone, headline, against, confidence = astuple(wording.claim(best))
    ties = "No other method is tied with it."
    if others:
        ties = f"These rows cannot tell it from {listed(others, 3)}."
    costs = [] if comparison.pricing is None else wording.costs_in_words(comparison.pricing)
    return Summary(
        comparison,
        "Methods compared",
        best,
        wording.Claim(tone, f"Cheapest: {first}", f"{headline} {against}", f"{confidence} {ties}"),
        tables.method_tables(comparison),
        [*comparison.notes, *costs, *_validation_notes(validation)],
        [
            "Every method was fitted and judged on the same folds, resampling included.",
            *wording.validation_in_words(validation),
            wording.baseline_in_words(best, limited=False),
            "A method is tied if the interval of its difference from the cheapest includes 0.",
            "The cheapest of many methods looks a little better than it is. Quote the figure of "
            "a fit instead.",
        ],
        validation["choices"],
        wording.other_savings(validation["entities"], comparison.returning, comparison.without),
    )


def _validation_notes(validation: dict[str, Any]) -> list[str]:
    notes, is_forward, use = [], validation["kind"] == "forward", "learnt from"
    if again := validation.get("recalibration"):
        slope, is_forward, use = again["slope"], again["forward"], "calibrated on"
        notes.append(f"The model was recalibrated, with a slope of {slope:.2f} on the log odds.")
    if is_forward:
        notes.append(f"The earliest rows were only {use}, and are not in the figures.")
    return notes
