"""A result as plain data, for `--json` and for programs."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from steelyard.auto import AutoCostClassifier
from steelyard.auto.evaluation import Evaluation
from steelyard.auto.provenance import Origin
from steelyard.comparison.standings import Comparison
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.limits import as_capacity
from steelyard.decisions.pricing import default_class
from steelyard.evaluation.bootstrap import Estimate
from steelyard.evaluation.breakdowns import Slice
from steelyard.evaluation.paired import PairedComparison
from steelyard.evaluation.verdict import Verdict
from steelyard.jobs.backtest import Backtest
from steelyard.report import wording
from steelyard.report.summary import Result, summarise
from steelyard.report.wording import spelled_times

_LISTED_ROWS = 20
_RATES = ("recall", "precision", "false_positive_rate")
#: The keys that need the outcomes of the flagged rows, of the passed ones, or of any.
_NEEDS = {
    "flagged": ("caught", "precision"),
    "passed": ("missed",),
    "any": (
        "cost_per_row",
        "baseline_cost_per_row",
        "saving_per_row",
        "savings",
        "recall",
        "false_positive_rate",
        "by_class",
        "by",
        "periods",
    ),
}


def as_dict(result: Result) -> dict[str, Any]:
    """The figures of a model, an evaluation or a comparison, as `--json` prints them.

    Parameters
    ----------
    result : a fitted `AutoCostClassifier`, or what `evaluate` or `compare` returns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> as_dict(model)["rows"]
    150
    """
    summary = summarise(result)
    found = summary.result
    return as_json_data(
        {
            "rows": summary.rows,
            "class_counts": found.class_counts,
            **assessment_dict(summary.assessment),
            **(_comparison(found) if isinstance(found, Comparison) else _evaluation(found)),
            "notes": [*summary.setting, *summary.choices],
            "warnings": found.warnings,
        }
    )


def assessment_dict(assessment: Assessment) -> dict[str, Any]:
    labels, counts, costs = assessment.labels, assessment.counts, assessment.costs
    decisions = assessment.decisions
    return {
        **_fields(assessment, "cost_per_row", "cost_interval", "baseline", "baseline_cost_per_row"),
        **_fields(assessment, "saving_per_row", "savings", "savings_interval"),
        "default_decision": str(decisions[assessment.default]),
        "flagged": round(assessment.flagged_share * assessment.rows),
        "flagged_share": assessment.flagged_share,
        "caught": round(assessment.true_positives),
        "missed": round(assessment.positives - assessment.true_positives),
        **_fields(assessment, *_RATES),
        "by_class": {
            label: {
                "rows": round(rows.sum()),
                "cost_per_row": cost.sum() / rows.sum() if rows.any() else None,
                "decided": dict(zip(decisions, map(round, rows), strict=True)),
            }
            for label, rows, cost in zip(labels, counts, costs, strict=True)
        },
    }


def origins_dict(model: AutoCostClassifier) -> dict[str, Any]:
    def described(origin: Origin) -> dict[str, Any]:
        first, last = spelled_times(model, origin.span) if origin.span else (None, None)
        counts = zip(model.pricing_.costs.labels, map(round, origin.rows), strict=False)
        return {
            "source": origin.source or None,
            "rows": round(origin.rows.sum()),
            "class_counts": dict(counts),
            "from": first,
            "to": last,
            "version": origin.version,
        }

    origins = {"fitted_on": model.origin_, "recalibrated_on": model.recalibration_}
    return {key: origin and described(origin) for key, origin in origins.items()}


def _evaluation(evaluation: Evaluation) -> dict[str, Any]:
    model, policy, costs = evaluation.model, evaluation.policy, evaluation.policy.pricing.costs
    limits, wanted = (policy if evaluation.realised else model.policy_).limits, policy.requirements
    negative = default_class(costs, policy.pricing.priors)
    shared = {
        "positive": str(costs.labels[1 - negative]) if len(costs.labels) == 2 else None,
        "costs": {
            actual: {
                decided: cell.text if cell.columns else cell.constant
                for decided, cell in zip(costs.decisions, row, strict=True)
            }
            for actual, row in zip(costs.labels, costs.cells, strict=True)
        },
        "capacity": as_capacity(limits),
        "requirements": wanted and asdict(wanted) | _fields(evaluation, *_RATES),
        **_fields(evaluation, "diverted_share", "diverted_cost_per_row", "audit"),
        **_findings(evaluation),
        **_scores(evaluation),
        **origins_dict(model),
        **_labels(evaluation),
    }
    if isinstance(evaluation, Backtest):
        shared["refits"] = evaluation.refits
    if evaluation.verdict:
        return shared | _against_the_estimate(evaluation, evaluation.verdict)
    thresholds = model.policy_.thresholds or ()
    return shared | {
        "gain_cut": thresholds[0] if len(thresholds) == 1 else None,
        "cuts": dict(zip(limits, thresholds, strict=False)),
        "in_order": model.promise_in_order_ and assessment_dict(model.promise_in_order_),
        "returning": model.returning_ and assessment_dict(model.returning_),
        "without": {name: assessment_dict(x) for name, x in model.without_.items()},
        "features": model.schema_.kinds,
        "identifiers": model.identifiers_,
        "column_importances": model.column_importances_,
        "members": model.member_weights_,
        "validation": model.validation_,
    }


def _labels(evaluation: Evaluation) -> dict[str, Any]:
    if (coverage := evaluation.coverage) is None:
        return {}
    expected = wording.expected_figures(evaluation)
    found = {
        "labels": coverage.kind,
        "label_notes": wording.labels_in_words(evaluation),
        "labelled_rows": sum(evaluation.class_counts.values()),
        "expected_by_model": [
            key for side, keys in _NEEDS.items() if side in expected for key in keys
        ],
    }
    if coverage.counts_all:
        found["rows"] = round(evaluation.rows)
    if not evaluation.is_measured:
        found |= {"cost_interval": None, "savings_interval": None}
    return found


def _against_the_estimate(evaluation: Evaluation, verdict: Verdict) -> dict[str, Any]:
    code, period = verdict.moved_class, None
    if moved := verdict.moved_period:
        first, last = spelled_times(evaluation.model, (moved.first, moved.last))
        period = {"from": first, "to": last}
    return {
        "promised": assessment_dict(evaluation.estimate),
        "returning_share": evaluation.returning_share,
        "verdict": verdict.word,
        "moved": {
            "class": None if code is None else str(evaluation.labels[code]),
            "period": period,
        },
        "verdict_notes": wording.verdict_in_words(evaluation),
    }


def _findings(evaluation: Evaluation) -> dict[str, Any]:
    findings, names = evaluation.findings, evaluation.decisions
    found: dict[str, Any] = {
        role: _champion(x, evaluation.realised) for role, x in findings.rivals.items()
    }
    if findings.by:
        found["by"] = {
            name: {
                level: _slice(x, names)
                | _estimate("adverse_ratio", by.adverse_ratio(level))
                | _estimate("favourable_ratio", by.impact_ratio(level))
                for level, x in by.levels.items()
            }
            for name, by in findings.by.items()
        }
        found["by_reference"] = {name: by.reference for name, by in findings.by.items()}
        found["by_features"] = [name for name, by in findings.by.items() if by.is_feature]
    if findings.periods:
        found["period"] = findings.period
        found["periods"] = {name: _slice(x, names) for name, x in findings.periods.items()}
    if len(findings.workload):
        found["workload"] = findings.workload.round().astype(int).to_dict("index")
    return found


def _slice(part: Slice, decisions: tuple[Any, ...]) -> dict[str, Any]:
    positives = part.observed.value * part.rows
    caught = part.recall.value * positives if part.recall else 0.0
    return {
        "rows": round(part.rows),
        "cost_per_row": part.cost.value,
        "cost_interval": part.cost[1:],
        "baseline_cost_per_row": part.baseline_cost,
        "saving_per_row": part.baseline_cost - part.cost.value,
        **_estimate("savings", part.savings),
        **{f"{role}_cost_per_row": cost for role, cost in part.champion_costs.items()},
        "flagged": round(part.flagged.value * part.rows),
        "caught": round(caught),
        "missed": round(positives - caught),
        "decided": dict(zip(decisions, map(round, part.decided), strict=True)),
        **_estimate("flagged_share", part.flagged),
        **_estimate("catch_rate", part.recall),
        **_estimate("false_alarm_rate", part.false_positive_rate),
        "predicted_rate": part.predicted,
        **_estimate("observed_rate", part.observed),
        **_estimate("adverse_rate", part.adverse),
    }


def _champion(paired: PairedComparison, has_numbers: bool) -> dict[str, Any]:
    changes, differences = paired.changes.to_dict("index"), paired.differences
    if has_numbers:  # Held-out rows are numbered as the fit saw them, and not as the file does.
        for kind, change in changes.items():
            stakes = differences["saving"][differences["change"] == kind].abs()
            change["largest"] = stakes.nlargest(_LISTED_ROWS).index.tolist()
    return {
        **_fields(paired, "name", "cost_per_row", "saving_per_row", "savings", "savings_interval"),
        "saving_per_row_interval": paired.saving_interval,
        "total_saving": paired.saving_per_row * paired.rows,
        "advice": paired.verdict,
        "switch": paired.verdict == "switch",
        "flagged": round(paired.flagged),
        "caught": round(paired.caught),
        "newly_caught": changes["newly_caught"]["rows"],
        "newly_missed": changes["newly_missed"]["rows"],
        "changes": changes,
        "refusals_without_outcome": paired.is_partial,
        "notes": paired.notes,
    }


def _scores(evaluation: Evaluation) -> dict[str, Any]:
    found: dict[str, Any] = {}
    if scores := evaluation.discrimination:
        for key, estimate in scores.measures().items():
            found |= _estimate(key, estimate)
        found["score_bands"] = [
            {"sought" if key == "positives" else key: value for key, value in asdict(x).items()}
            | _estimate("observed", x.observed)
            for x in scores.bands()
        ]
    if stability := evaluation.stability:
        found["psi"] = {
            "score": stability.score and stability.score.index,
            "columns": {name: x.index for name, x in stability.columns.items()},
        }
    return found


def _comparison(comparison: Comparison) -> dict[str, Any]:
    return {
        "methods": [asdict(method) for method in comparison.methods],
        "tied": comparison.tied,
        "returning": comparison.returning and assessment_dict(comparison.returning),
        "without": {name: assessment_dict(x) for name, x in comparison.without.items()},
        "validation": comparison.validation,
    }


def _fields(of: object, *names: str) -> dict[str, Any]:
    return {name: getattr(of, name) for name in names}


def _estimate(key: str, estimate: Estimate | None) -> dict[str, Any]:
    return {key: estimate and estimate.value, f"{key}_interval": estimate and estimate[1:]}


def as_json_data(value: Any) -> Any:
    """JSON has text keys, lists, and no NaN."""
    if isinstance(value, dict):
        return {str(key): as_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_data(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
