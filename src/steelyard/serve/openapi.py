"""What the service says of itself: `/openapi.json` and `/model`, from the model's columns."""

from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.version import __version__
from steelyard.errors import listed
from steelyard.features.kinds import Column, Date, Number
from steelyard.features.time_column import SplitDate, time_sources
from steelyard.report.data import assessment_dict
from steelyard.serve.inputs import MOST_BYTES, MOST_ROWS, Row
from steelyard.serve.labels import takes_labels
from steelyard.serve.served_model import ServedModel
from steelyard.serve.service import DecisionService
from steelyard.values.zones import fixed_offset

MOST_REASONS = 50
_CELL = ["string", "number", "boolean", "null"]
_KINDS = {
    "number": "A number.",
    "date": "A date or a time, such as 2026-03-01T14:05:00.",
    "time": "A time of day, such as 14:05.",
    "id": "The event's id. A repeat gets the same answer and counts once.",
}
_REFUSALS = {
    401: "The token is missing or wrong.",
    403: "The request came from another site's page.",
    408: "The body came too slowly.",
    409: "An id came before with other values.",
    413: f"Over {MOST_BYTES >> 20} MiB, or over {MOST_ROWS:,} rows.",
    415: "The content type is not application/json.",
    422: "A row cannot be read. Nothing was stored.",
    503: "The store cannot be written. Nothing was stored.",
}


def example_row(served: ServedModel, zone: str | None = None) -> Row:
    """An ordinary, synthetic row: the model keeps no real one."""
    model, rng = served.predictor.model, np.random.default_rng(0)
    schema, row = model.schema_, dict[str, Any]()
    typical = {k: float(x @ model.pricing_.priors) for k, x in model.pricing_.typical.items()}
    for at, column in enumerate(schema.columns):
        ordinary = model.explainer_.ordinary[:, np.flatnonzero(schema.sources == at)[:1]]
        if column.is_amount and np.isfinite(ordinary).any():
            typical[column.name] = float(np.median(ordinary[np.isfinite(ordinary)]))
    columns = _columns(served)
    for name, kind in served.inputs.kinds.items():
        synthetic = columns[name].synthetic_values(1, rng) if name in columns else None
        if synthetic or kind not in ("number", "date"):
            row[name] = (synthetic or ["example-1"])[0]
        else:
            row[name] = float(f"{typical.get(name, 1):.4g}")
    time, origin = model.clock_, model.recalibration_ or model.origin_
    span = origin and origin.span
    if isinstance(time, Number) and time.name in row and span:
        row[time.name] = span[1]
    if isinstance(time, SplitDate):  # The typical values of its parts need not make a date.
        last = pd.Timestamp(span[1] if span else 0, unit="s")
        parts = zip(time.made_of, (last.year, last.month, last.day), strict=False)
        row |= {name: part for name, part in parts if name in row}
    elif isinstance(time, Date) and zone and not time.zone:  # To go with the history's times.
        row[time.name] += f"T12:00:00{'+01:00' if fixed_offset(zone) is None else zone}"
    return row


def describe(service: DecisionService) -> dict[str, Any]:
    served = service.model
    model, policy = served.predictor.model, served.predictor.policy
    estimate, spec = served.estimate, model.recipe_
    return {
        "model": served.checksum,
        "version": __version__,
        "columns": served.inputs.kinds,
        "labels": model.classes_.tolist(),
        "decisions": _decisions(served),
        "default_decision": _decisions(served)[policy.default],
        "cuts": dict(zip(map(str, policy.limits), policy.thresholds or (), strict=True)),
        "promised": assessment_dict(estimate) if estimate else None,
        "id": service.answers and service.answers.column,
        "ids_kept_seconds": service.answers and service.answers.seconds,
        "looks_back": spec and spec.log.timeline.short(spec.reach),
        "shadow": service.shadow and service.shadow.checksum,
        "drift": {name: change for name, change in service.metrics.drift().items() if change},
        "warnings": served.history.warnings() if served.history else [],
    }


def openapi(service: DecisionService, has_token: bool) -> dict[str, Any]:
    served, model = service.model, service.model.predictor.model
    row = example_row(served, service.store.facts.get("zone") if service.store else None)
    decide = _operation(
        "Decide one row, or a list of rows in order. Send null for a missing value; other "
        "columns are passed over.",
        _one_or_many("Answer"),
        (_one_or_many("Row"), row),
    )
    reasons = {"type": "integer", "minimum": 0, "maximum": MOST_REASONS}
    decide["parameters"] = [{"name": "reasons", "in": "query", "schema": reasons}]
    paths = {"/decide": {"post": decide}}
    if service.answers and takes_labels(service):
        label = {"id": row[service.answers.column], "label": model.classes_.tolist()[0]}
        stored = _object({"stored": {"type": "integer"}, "unknown": {"type": "array"}})
        text = "Give late outcomes and corrections. `unknown` lists the ids that are not held."
        paths["/labels"] = {"post": _operation(text, stored, (_one_or_many("Label"), [label]))}
    for path, text in (
        ("/health", "200 once the service is warm, and 503 while its store cannot be written."),
        ("/model", "The model's columns, decisions, thresholds and estimate, and any warnings."),
        ("/metrics", "Counts, latency, the flag rate and drift, for Prometheus."),
    ):
        paths[path] = {"get": _operation(text, {"type": "object"})}
    if service.records:
        text = "What the recorded decisions cost, with the keys of `steelyard evaluate --json`."
        paths["/performance"] = {"get": _operation(text, {"type": "object"})}
    paths["/metrics"]["get"]["responses"]["200"]["content"] = {"text/plain": {}}
    paths["/health"]["get"]["security"] = []
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Steelyard service",
            "version": __version__,
            "description": f"Decides among {listed(_decisions(served))} by least expected cost.",
        },
        "paths": paths,
        "security": [{"token": []}] * has_token,
        "components": {
            "schemas": _schemas(served, row),
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


def _columns(served: ServedModel) -> dict[str, Column]:
    model = served.predictor.model
    times = time_sources(model.clock_) if model.clock_ else []
    return {column.name: column for column in (*times, *model.schema_.columns)}


def _decisions(served: ServedModel) -> list[Any]:
    return list(served.predictor.decision_names.tolist())


def _schemas(served: ServedModel, row: Row) -> dict[str, Any]:
    columns, cells = _columns(served), {}
    for name, kind in served.inputs.kinds.items():
        levels = columns[name].named_levels if name in columns else ()
        text = f"One of {listed(levels, 5)}." if levels else _KINDS.get(kind, "A text or a code.")
        cells[name] = {"type": _CELL, "description": text}
    added = served.dry_run(served.inputs.aligned([row]))
    answer: dict[str, Any] = {name: {"type": ["number", "null"]} for name in added}
    answer |= {name: {"type": "boolean"} for name in ("novel", "audit") if name in added}
    answer |= {
        "decision": {"enum": _decisions(served)},
        "model": {"type": "string", "description": "The SHA-256 of the model file."},
        "warnings": {"type": "array", "items": {"type": "string"}},
    }
    outcome = f"One of {listed(served.predictor.model.classes_)}, or null to take a label back."
    label = {
        "id": {"type": ["string", "number"], "description": "As it was sent to /decide."},
        "label": {"type": _CELL, "description": outcome},
    }
    refusal = {
        "detail": {"type": "string"},
        "row": {"type": ["integer", "null"], "description": "Counted from 1."},
        "column": {"type": ["string", "null"]},
    }
    return {
        "Row": _object(cells) | {"required": served.inputs.required, "examples": [row]},
        "Answer": _object(answer) | {"patternProperties": {"^reason_": {"type": "string"}}},
        "Label": _object(label),
        "Refusal": _object(refusal),
    }


def _object(properties: dict[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(properties)}


def _one_or_many(name: str) -> dict[str, Any]:
    one = {"$ref": f"#/components/schemas/{name}"}
    return {"oneOf": [one, {"type": "array", "items": one, "maxItems": MOST_ROWS}]}


def _operation(text: str, answer: Any, body: tuple[Any, Any] | None = None) -> dict[str, Any]:
    refusal = {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}}
    statuses = _REFUSALS if body else (401, 403, 503)
    responses = {
        "200": {"description": "Done.", "content": {"application/json": {"schema": answer}}}
    }
    responses |= {str(x): {"description": _REFUSALS[x], "content": refusal} for x in statuses}
    operation: dict[str, Any] = {"description": text, "responses": responses}
    if body:
        content = {"application/json": {"schema": body[0], "example": body[1]}}
        operation["requestBody"] = {"required": True, "content": content}
    return operation
