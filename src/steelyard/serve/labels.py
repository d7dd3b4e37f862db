"""`POST /labels`: late outcomes and corrections, for the history and the record."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from steelyard.errors import InputError
from steelyard.history.events import ID, LABEL, NEVER, TIME, Events
from steelyard.history.log import Log
from steelyard.serve.inputs import Inputs, Refusal, Row, read_ids, read_rows
from steelyard.serve.served_model import ServedModel
from steelyard.serve.service import DecisionService
from steelyard.values.labels import NO_LABEL

#: Other requests get their turn after so many labels.
_LABELS_AT_ONCE = 100
_LABEL = Inputs({"id": "id", "label": "category"}, ["time"])


def takes_labels(service: DecisionService) -> bool:
    return bool(service.answers and (service.records or _labelled_model(service)))


def _labelled_model(service: DecisionService) -> ServedModel | None:
    """One through which labels reach the stored events. The other then follows the store."""
    models = (x for x in (service.model, service.shadow) if x and x.log and x.log.uses_labels)
    return next(models, None)


def store_labels(service: DecisionService, body: bytes) -> Iterator[dict[str, Any]]:
    """The answer so far, after each step. All the labels are checked before any step."""
    if not (takes_labels(service) and service.store):
        need = "--record, or a model with a label delay" if service.answers else "--id"
        raise Refusal(422, f"This service has no use for labels: that takes {need}.")
    rows, served = _LABEL.aligned(read_rows(body)[0]), _labelled_model(service)
    ids = list(map(service.store.hashed, read_ids(rows, "id")))
    labels = _read_labels(rows, ids, service.model, served.log if served else None)
    answer: dict[str, Any] = {"stored": 0, "unknown": []}
    yield answer
    for start in range(0, len(rows), _LABELS_AT_ONCE):
        part = slice(start, start + _LABELS_AT_ONCE)
        with service.store.transaction():
            held = _store(service, rows[part], labels.take(part))
        pairs = zip(rows[part], ids[part], strict=True)
        unknown = [row["id"] for row, key in pairs if key not in held]
        answer["unknown"] += unknown
        answer["stored"] += len(ids[part]) - len(unknown)
        service.metrics.labels.inc(len(ids[part]) - len(unknown))
        yield answer


def _store(service: DecisionService, rows: list[Row], labels: Events) -> set[int]:
    """Gives the ids that the history or the record holds."""
    served, held, now = _labelled_model(service), set[int](), None
    if served and served.history:
        served.history.catch_up()
        held, now = served.history.relabel(labels), served.history.watermark_text()
    if service.records:
        given = zip(labels[ID].tolist(), rows, strict=True)
        timed = [(key, x["label"], now if x["time"] is None else x["time"]) for key, x in given]
        held |= service.records.label(timed)
    return held


def _read_labels(rows: list[Row], ids: list[int], served: ServedModel, log: Log | None) -> Events:
    """With as their time when they became known, or NEVER if that is not given."""
    signs, times, classes = [], [], served.predictor.model.label_map_
    for number, row in enumerate(rows, 1):
        column = "label"
        try:
            if classes.code(row["label"], column) == NO_LABEL:
                row["label"] = None
            signs.append(log.outcomes.sign(row["label"]) if log else NO_LABEL)
            column = "time"
            times.append(_known_at(log, row["time"]) if log else NEVER)
        except InputError as error:
            raise Refusal(422, str(error.at_row(1, "this row")), number, column) from None
    fields = {ID: ids, LABEL: signs, TIME: times}
    return Events.of({field: np.array(values, np.int64) for field, values in fields.items()})


def _known_at(log: Log, cell: Any) -> int:
    if cell is None or log.outcomes.arrival is None:
        return NEVER
    plain = log.timeline.plain_ticks(cell)
    return plain[0] if plain else int(log.timeline.read(pd.Series([cell], dtype=object), "time")[0])
