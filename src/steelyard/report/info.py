"""What a model file is: its settings as a command, its data, columns, estimate and version."""

import shlex
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import pandas as pd

from steelyard._support.formatting import inert
from steelyard.auto import AutoCostClassifier
from steelyard.decisions.costs import Costs
from steelyard.decisions.limits import read_limits
from steelyard.report import wording
from steelyard.report.data import as_json_data, assessment_dict
from steelyard.report.figures import aligned, amount, share
from steelyard.report.validation import origin_as_data, origin_in_words
from steelyard.values.roles import ColumnRoles

_OWN_OPTIONS = {"random_state": "--seed"}
#: The parameters that are spelled apart, or that no command takes.
_APART = ("costs", "capacity", "monotone", "estimators", "n_jobs")


def info_as_data(model: Any, written_by: str, file_format: int) -> dict[str, Any]:
    about = {"model": type(model).__name__, "version": written_by, "format": file_format}
    if not isinstance(model, AutoCostClassifier):
        return about | {"settings": " ".join(repr(model).split())}
    costs = model.policy_.pricing.costs
    return as_json_data(
        about
        | {
            "command": shlex.join(fit_command(model)),
            "costs_file": _costs_file(costs) if _needs_file(model) else None,
            "own_estimators": list(model.estimators or ()),
            "fitted_on": model.origin_ and origin_as_data(model, model.origin_),
            "recalibrated_on": model.recalibration_ and origin_as_data(model, model.recalibration_),
            "features": model.schema_.kinds,
            "history_features": list(model.recipe_.names) if model.recipe_ else [],
            "left_out": model.validation_.get("left_out", {}),
            "validation": model.validation_["kind"],
            "members": model.member_weights_,
            "estimate": assessment_dict(model.promise_),
        }
    )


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
    origins = {"Fitted on": model.origin_, "Recalibrated on": model.recalibration_}
    lines = {
        **{name: origin_in_words(model, x) for name, x in origins.items() if x},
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
    parts.append(aligned({name: text for name, text in lines.items() if text}))
    return inert("\n\n".join(parts))


def fit_command(model: AutoCostClassifier) -> list[str]:
    data = (model.origin_ and model.origin_.source) or "DATA"
    if data.endswith(")"):  # A table or a query is described, and its address is not kept.
        data = "DATA"
    options = [word for pair in _options(model) for word in map(str, pair)]
    return [
        "steelyard",
        "fit",
        data,
        "--target",
        model.target_name_ or "COL",
        *options,
        "-o",
        "MODEL",
    ]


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
    defaults = AutoCostClassifier().get_params(deep=False)
    apart = {*_APART, *roles.parameters()} - {"label_delay"}
    for name, value in model.get_params(deep=False).items():
        if name not in apart and value != defaults[name]:
            yield _OWN_OPTIONS.get(name, f"--{name.replace('_', '-')}"), value


def _needs_file(model: AutoCostClassifier) -> bool:
    return model.costs is not None and model.policy_.pricing.costs.positive is None


def _cost_options(model: AutoCostClassifier) -> Iterator[tuple[str, Any]]:
    costs, pooled = model.policy_.pricing.costs, model.pooled_labels_
    if _needs_file(model):
        yield "--costs", "costs.csv"
    elif model.costs is not None:
        labels = [label for label, name in pooled.items() if name == costs.positive]
        yield from (("--positive", label) for label in labels or [costs.positive])
        yes = costs.labels.index(costs.positive)
        places = {
            "fn": (yes, 1 - yes),
            "fp": (1 - yes, yes),
            "tp": (yes, yes),
            "tn": (1 - yes,) * 2,
        }
        for name, (actual, decided) in places.items():
            if (text := costs.cells[actual][decided].text) != "0" or name in ("fn", "fp"):
                yield f"--{name}", text


def _costs_file(costs: Costs) -> str:
    rows = [
        [label, *(x.text for x in row)]
        for label, row in zip(costs.labels, costs.cells, strict=True)
    ]
    return pd.DataFrame(rows, columns=["actual", *costs.decisions]).to_csv(index=False).strip()
