"""What a model file is: its settings as a command, its data, columns, estimate and version."""

import shlex
from collections.abc import Container, Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from steelyard._support.formatting import grouped_number, inert
from steelyard._support.version import __version__
from steelyard.auto import AutoCostClassifier
from steelyard.decisions.costs import Costs
from steelyard.decisions.limits import as_capacity, read_limits
from steelyard.report import wording
from steelyard.report.data import as_json_data, assessment_dict, origins_dict
from steelyard.report.figures import aligned, amount, count, share, short, some
from steelyard.values.roles import ColumnRoles

#: The parameters that are spelled apart, or that no command takes.
_APART = ("costs", "capacity", "monotone", "estimators", "n_jobs")


def info_as_data(model: Any, written_by: str, file_format: int) -> dict[str, Any]:
    about = {"model": type(model).__name__, "version": written_by, "format": file_format}
    if not isinstance(model, AutoCostClassifier):
        return about | {"settings": " ".join(repr(model).split())}
    costs = model.policy_.pricing.costs
    about |= {
        "command": shlex.join(fit_command(model)),
        "costs_file": _costs_file(costs) if _needs_file(model) else None,
        "own_estimators": list(model.estimators or ()),
        **origins_dict(model),
        "features": model.schema_.kinds,
        "history_features": list(model.recipe_.names) if model.recipe_ else [],
        "left_out": model.validation_.get("left_out", {}),
        "validation": model.validation_["kind"],
        "members": model.member_weights_,
        "estimate": assessment_dict(model.promise_),
    }
    return as_json_data(about)


def info_as_text(model: Any, written_by: str, file_format: int) -> str:
    about = info_as_data(model, written_by, file_format)
    title = f"{about['model']}, written by Steelyard {written_by} in format {file_format}"
    if "settings" in about:
        return inert(f"{title}\n\n  {about['settings']}")
    estimate, by_kind = model.promise_, dict[str, list[str]]()
    for name, kind in about["features"].items():
        by_kind.setdefault(f"{kind.capitalize()} columns", []).append(name)
    saving = f"{share(estimate.savings)} against {estimate.baseline}"
    if estimate.savings_interval:
        saving += f" (95% interval {' to '.join(map(share, estimate.savings_interval))})"
    lines = {
        **{f"{verb} on": _origin_in_words(x) for verb, x in _origins(model).items()},
        **{kind: ", ".join(names) for kind, names in by_kind.items()},
        "From the history": ", ".join(about["history_features"]),
        "Left out": ", ".join(f"{name} ({why})" for name, why in about["left_out"].items()),
        "Members": ", ".join(f"{name} {part:.0%}" for name, part in about["members"].items()),
        "Estimated cost": f"{amount(estimate.cost_per_row)} a row ({wording.cost_range(estimate)})",
        "Estimated saving": saving,
    }
    parts = [title, f"To fit it again:\n\n  {about['command']}"]
    if about["costs_file"]:
        parts.append("where costs.csv holds:\n\n  " + about["costs_file"].replace("\n", "\n  "))
    if about["own_estimators"]:
        parts.append(
            f"Only Python can add its own estimators: {', '.join(about['own_estimators'])}."
        )
    return inert("\n\n".join([*parts, aligned(lines)]))


def provenance(model: AutoCostClassifier) -> dict[str, str]:
    """For the page: what the model was fitted on, with which options and version."""
    costs, lines = model.policy_.pricing.costs, {}
    if model.origin_ is None:
        lines["Fitted by"] = "Steelyard 0.1.0, whose files do not say on which rows"
    for verb, origin in _origins(model).items():
        lines[f"{verb} on"] = _origin_in_words(origin)
        lines[f"{verb} by"] = f"Steelyard {origin['version']}"
    cells = (
        f"{short(actual)} decided {short(decided)}: "
        f"{cell.text if cell.columns else grouped_number(cell.constant)}"
        for actual, row in zip(costs.labels, costs.cells, strict=True)
        for decided, cell in zip(costs.decisions, row, strict=True)
        if cell.columns or cell.constant
    )
    options = {"method": model.method} | _changed_parameters(model, ("costs", "capacity", "n_jobs"))
    if model.policy_.limits:
        options["capacity"] = as_capacity(model.policy_.limits)
    return lines | {
        "Target": str(model.target_name_ or "not named"),
        "Features": some((f"{short(x)} ({kind})" for x, kind in model.schema_.kinds.items()), 60),
        "Costs": some(cells, 40, "; "),
        "Options": "; ".join(f"{name} = {_spelled(value)}" for name, value in options.items()),
        "Reported by": f"Steelyard {__version__}",
    }


def _origins(model: AutoCostClassifier) -> dict[str, dict[str, Any]]:
    both = zip(("Fitted", "Recalibrated"), origins_dict(model).values(), strict=True)
    return {verb: origin for verb, origin in both if origin}


def _origin_in_words(origin: dict[str, Any]) -> str:
    classes = (f"{count(n)} {short(x)!r}" for x, n in origin["class_counts"].items())
    where = f" of {origin['source']}" if origin["source"] else ""
    when = f", from {origin['from']} to {origin['to']}" if origin["from"] else ""
    return f"{count(origin['rows'])} rows{where}{when}: {some(classes, 12)}"


def _changed_parameters(model: AutoCostClassifier, but: Container[str]) -> dict[str, Any]:
    defaults, own = (x.get_params(deep=False) for x in (AutoCostClassifier(), model))
    return {k: x for k, x in own.items() if k not in but and repr(x) != repr(defaults[k])}


def _spelled(value: Any) -> str:
    if isinstance(value, dict):
        value = [f"{key}: {item}" for key, item in value.items()]
    return ", ".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def fit_command(model: AutoCostClassifier) -> list[str]:
    data = (model.origin_ and model.origin_.source) or "DATA"
    if data.endswith(")"):  # A table or a query is described, and its address is not kept.
        data = "DATA"
    options = [word for pair in _options(model) for word in map(str, pair)]
    target = model.target_name_ or "COL"
    return ["steelyard", "fit", data, "--target", target, *options, "-o", "MODEL"]


def _options(model: AutoCostClassifier) -> Iterator[tuple[str, Any]]:
    yield from _cost_options(model)
    yield from (("--capacity", limit) for limit in read_limits(model.capacity))
    roles, given = ColumnRoles.of(model), model.fit_options_
    if len(names := getattr(model, "feature_names_in_", ())):
        roles = replace(
            roles, drop=tuple(x if isinstance(x, str) else names[x] for x in roles.drop)
        )
    yield from (pair for pair in roles.named_columns() if pair != ("--drop", given["group"]))
    if roles.time is False or given["time"]:
        yield "--time", given["time"] or "none"
    if given["group"]:
        yield "--group", given["group"]
    yield from (("--category", name) for name in given["categories"])
    yield from (("--missing", word) for word in model.missing_words_)
    for name, sign in (model.monotone or {}).items():
        yield "--increasing" if sign > 0 else "--decreasing", name
    apart = {*_APART, *roles.parameters()} - {"label_delay"}
    for name, value in _changed_parameters(model, apart).items():
        yield "--seed" if name == "random_state" else f"--{name.replace('_', '-')}", value


def _needs_file(model: AutoCostClassifier) -> bool:
    return model.costs is not None and model.policy_.pricing.costs.positive is None


def _cost_options(model: AutoCostClassifier) -> Iterator[tuple[str, Any]]:
    costs, pooled = model.policy_.pricing.costs, model.pooled_labels_
    if _needs_file(model):
        yield "--costs", "costs.csv"
    elif model.costs is not None:
        labels = [label for label, name in pooled.items() if name == costs.positive]
        yield from (("--positive", label) for label in labels or [costs.positive])
        way = 1 if costs.labels[1] == costs.positive else -1
        (tn, fp), (fn, tp) = (row[::way] for row in costs.cells[::way])
        yield from (("--fn", fn.text), ("--fp", fp.text))
        yield from ((name, x.text) for name, x in (("--tp", tp), ("--tn", tn)) if x.text != "0")


def _costs_file(costs: Costs) -> str:
    texts = [[cell.text for cell in row] for row in costs.cells]
    table = pd.DataFrame(texts, list(costs.labels), list(costs.decisions))
    return str(table.to_csv(index_label="actual")).strip()
