"""What a validator asks for: the score's power, its bands, stability, and the model's origin."""

from dataclasses import asdict
from typing import Any

from steelyard._support.formatting import grouped_number
from steelyard._support.version import __version__
from steelyard.auto import AutoCostClassifier
from steelyard.auto.provenance import Origin
from steelyard.decisions.costs import Costs
from steelyard.decisions.limits import as_capacity
from steelyard.evaluation.discrimination import Discrimination
from steelyard.features.drift import Shift
from steelyard.features.kinds import Date
from steelyard.features.time_column import spell_time
from steelyard.jobs.evaluate import Evaluation
from steelyard.report.figures import Grid, count, estimate_as_data, share, short
from steelyard.report.wording import Tile

_MEASURES = {"auc": "AUC", "gini": "Gini", "ks": "KS", "average_precision": "Avg. precision"}
_MOST_SHIFTS = 30
_SHOWN_ELSEWHERE = ("costs", "capacity", "n_jobs")


def scores_of(evaluation: Evaluation) -> Discrimination | None:
    return (
        None if evaluation.sample is None else Discrimination(evaluation.sample, evaluation.usual)
    )


def measure_tiles(scores: Discrimination) -> list[Tile]:
    return [
        Tile(_MEASURES[key], f"{x.value:.3f}", f"95% interval {x.low:.3f} to {x.high:.3f}")
        for key, x in scores.measures().items()
    ]


def band_table(scores: Discrimination) -> Grid:
    bands = scores.bands()
    rows = [
        [
            f"{round(100 * start, 1):g} to {round(100 * x.top, 1):g}%",
            f"{share(x.lowest)} to {share(x.highest)}",
            count(x.rows),
            count(x.positives),
            share(x.predicted),
            share(x.observed.value),
            f"{share(x.observed.low)} to {share(x.observed.high)}",
            share(x.found),
            f"{x.lift:,.1f}",
        ]
        for start, x in zip([0, *(x.top for x in bands)], bands, strict=False)
    ]
    head = [
        "From the top",
        "Score",
        "Rows",
        "Positive",
        "Predicted",
        "Observed",
        "95% interval",
        "Recall so far",
        "Lift",
    ]
    return Grid(head, rows)


def _shifts(evaluation: Evaluation) -> list[tuple[str, Shift]]:
    columns = evaluation.stability.columns if evaluation.stability else {}
    return sorted(columns.items(), key=lambda pair: -pair[1].index)


def stability_table(evaluation: Evaluation) -> Grid | None:
    if evaluation.stability is None:
        return None
    score = evaluation.stability.score
    shifts = [*([("The score", score)] if score else []), *_shifts(evaluation)[:_MOST_SHIFTS]]
    rows = [[short(name, 60), f"{x.index:.3f}", f"{x.by_chance:.3f}", x.word] for name, x in shifts]
    return Grid(["Column", "PSI", "By chance", "Shift"], rows) if rows else None


def stability_in_words(evaluation: Evaluation) -> str:
    if evaluation.stability is None:
        return ""
    score, shifts = evaluation.stability.score, _shifts(evaluation)
    parts = [f"PSI of the score {score.index:.3f} (shift: {score.word})"] if score else []
    if moved := [f"{short(name)} {x.index:.3f}" for name, x in shifts if x.word != "none"]:
        rest = f" and {len(moved) - 5} more" if len(moved) > 5 else ""
        parts.append(f"columns that shifted: {', '.join(moved[:5])}{rest}")
    elif shifts:
        parts.append(f"no column shifted (highest: {short(shifts[0][0])} {shifts[0][1].index:.3f})")
    return "; ".join(parts)


def provenance(model: AutoCostClassifier) -> dict[str, str]:
    """What the model was fitted on, with which options and version."""
    costs, lines = model.policy_.pricing.costs, {}
    if model.origin_ is None:
        lines["Fitted by"] = "Steelyard 0.1.0, whose files do not say on which rows"
    for verb, origin in (("Fitted", model.origin_), ("Recalibrated", model.recalibration_)):
        if origin is not None:
            lines[f"{verb} on"] = origin_in_words(model, origin)
            lines[f"{verb} by"] = f"Steelyard {origin.version}"
    kinds = model.schema_.kinds
    rest = f" and {len(kinds) - 60:,} more" if len(kinds) > 60 else ""
    features = (f"{short(name)} ({kind})" for name, kind in list(kinds.items())[:60])
    options = (f"{name} = {value}" for name, value in _options(model).items())
    return lines | {
        "Target": str(model.target_name_ or "not named"),
        "Features": ", ".join(features) + rest,
        "Costs": _costs_in_full(costs),
        "Options": "; ".join(options) or "the defaults",
        "Reported by": f"Steelyard {__version__}",
    }


def origin_in_words(model: AutoCostClassifier, origin: Origin) -> str:
    found = origin_as_data(model, origin)
    classes = [f"{count(n)} {short(x)!r}" for x, n in found["class_counts"].items()]
    where = f" of {origin.source}" if origin.source else ""
    when = f", from {found['from']} to {found['to']}" if origin.span else ""
    shown = ", ".join(classes[:12]) + ", …" * (len(classes) > 12)
    return f"{count(found['rows'])} rows{where}{when}: {shown}"


def origin_as_data(model: AutoCostClassifier, origin: Origin) -> dict[str, Any]:
    dated = isinstance(model.clock_, Date)
    first, last = (spell_time(x, dated) for x in origin.span) if origin.span else (None, None)
    labels = model.pricing_.costs.labels
    return {
        "source": origin.source or None,
        "rows": round(origin.rows.sum()),
        "class_counts": dict(zip(labels, map(round, origin.rows), strict=False)),
        "from": first,
        "to": last,
        "version": origin.version,
    }


def _options(model: AutoCostClassifier) -> dict[str, str]:
    """Those that are not at their defaults, and the method."""
    defaults = type(model)().get_params(deep=False)
    given = {
        name: value
        for name, value in model.get_params(deep=False).items()
        if name not in _SHOWN_ELSEWHERE
        and (name == "method" or repr(value) != repr(defaults[name]))
    }
    if model.policy_.limits:
        given["capacity"] = as_capacity(model.policy_.limits)
    return {name: _spelled(value) for name, value in given.items()}


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}: {item}" for key, item in value.items()]
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def _costs_in_full(costs: Costs) -> str:
    cells = [
        f"{short(actual)} decided {short(decided)}: "
        f"{cell.text if cell.columns else grouped_number(cell.constant)}"
        for actual, row in zip(costs.labels, costs.cells, strict=True)
        for decided, cell in zip(costs.decisions, row, strict=True)
        if cell.columns or cell.constant
    ]
    return "; ".join(cells[:40]) + "; …" * (len(cells) > 40)


def validation_as_data(evaluation: Evaluation) -> dict[str, Any]:
    model, found = evaluation.model, dict[str, Any]()
    if scores := scores_of(evaluation):
        for key, estimate in scores.measures().items():
            found |= estimate_as_data(key, estimate)
        found["score_bands"] = [
            {"sought" if key == "positives" else key: value for key, value in asdict(x).items()}
            | estimate_as_data("observed", x.observed)
            for x in scores.bands()
        ]
    if stability := evaluation.stability:
        found["psi"] = {
            "score": stability.score and stability.score.index,
            "columns": {name: x.index for name, x in stability.columns.items()},
        }
    for key, origin in (("fitted_on", model.origin_), ("recalibrated_on", model.recalibration_)):
        found[key] = origin and origin_as_data(model, origin)
    return found
