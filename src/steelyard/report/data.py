"""A result as plain data, for `--json` and for programs."""

import math
from dataclasses import asdict
from typing import Any

import numpy as np

from steelyard.decisions.assessment import Assessment
from steelyard.decisions.limits import as_capacity
from steelyard.decisions.pricing import default_class
from steelyard.jobs.backtest import Backtest
from steelyard.jobs.compare import Compared
from steelyard.jobs.evaluate import Evaluation
from steelyard.report.breakdowns import breakdowns_as_data
from steelyard.report.rivals import rivals_as_data
from steelyard.report.rules import rules_as_data
from steelyard.report.summary import Result, resolved, summarise
from steelyard.report.validation import validation_as_data
from steelyard.report.wording import expected_figures, labels_in_words, verdict_as_data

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
    found = resolved(result)
    details = _comparison(found) if isinstance(found, Compared) else _evaluation(found)
    summary = summarise(found)
    return as_json_data(
        {
            "rows": sum(found.class_counts.values()) or round(summary.assessment.rows),
            "class_counts": found.class_counts,
            **assessment_dict(summary.assessment),
            **details,
            "notes": [*summary.setting, *summary.choices],
            "warnings": summary.warnings,
        }
    )


def assessment_dict(assessment: Assessment) -> dict[str, Any]:
    labels, counts, costs = assessment.labels, assessment.counts, assessment.costs
    decisions = assessment.decisions
    return {
        "cost_per_row": assessment.cost_per_row,
        "cost_interval": assessment.cost_interval,
        "baseline": assessment.baseline,
        "baseline_cost_per_row": assessment.baseline_cost_per_row,
        "saving_per_row": assessment.saving_per_row,
        "savings": assessment.savings,
        "savings_interval": assessment.savings_interval,
        "default_decision": str(decisions[assessment.default]),
        "flagged": round(assessment.flagged_share * assessment.rows),
        "flagged_share": assessment.flagged_share,
        "caught": round(assessment.true_positives),
        "missed": round(assessment.positives - assessment.true_positives),
        "precision": assessment.precision,
        "recall": assessment.recall,
        "false_positive_rate": assessment.false_positive_rate,
        "by_class": {
            label: {
                "rows": round(rows.sum()),
                "cost_per_row": cost.sum() / rows.sum() if rows.any() else None,
                "decided": dict(zip(decisions, map(round, rows), strict=True)),
            }
            for label, rows, cost in zip(labels, counts, costs, strict=True)
        },
    }


def _evaluation(evaluation: Evaluation) -> dict[str, Any]:
    model, costs = evaluation.model, evaluation.policy.pricing.costs
    limits = (evaluation.policy if evaluation.realised else model.policy_).limits
    negative = default_class(costs, evaluation.policy.pricing.priors)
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
        **rules_as_data(evaluation),
        **rivals_as_data(evaluation),
        **breakdowns_as_data(evaluation),
        **validation_as_data(evaluation),
        **_labels(evaluation),
    }
    if isinstance(evaluation, Backtest):
        shared["refits"] = evaluation.refits
    if evaluation.realised:
        return (
            shared
            | {
                "promised": assessment_dict(evaluation.estimate),
                "returning_share": evaluation.returning_share,
            }
            | verdict_as_data(evaluation)
        )
    cuts = model.policy_.thresholds or ()
    return shared | {
        "gain_cut": cuts[0] if len(cuts) == 1 else None,
        "cuts": dict(zip(limits, cuts, strict=False)),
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
    expected = expected_figures(evaluation)
    found = {
        "labels": coverage.kind,
        "label_notes": labels_in_words(evaluation),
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


def _comparison(compared: Compared) -> dict[str, Any]:
    comparison = compared.comparison
    return {
        "methods": [asdict(method) for method in comparison.methods],
        "tied": comparison.tied,
        "without": {name: assessment_dict(x) for name, x in comparison.without.items()},
        "validation": comparison.validation,
    }


def as_json_data(value: Any) -> Any:
    """JSON has text keys, lists, and no NaN."""
    if isinstance(value, dict):
        return {str(key): as_json_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [as_json_data(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    return None if isinstance(value, float) and not math.isfinite(value) else value
