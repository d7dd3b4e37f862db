"""`GET /performance`: what the recorded decisions cost, by the code of `evaluate`."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.auto.evaluation import evaluate_decided
from steelyard.decisions.results import Scored
from steelyard.errors import InputError
from steelyard.evaluation.findings import EvaluationPlan
from steelyard.evaluation.paired import Champion
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.verdict import NOT_COMPARABLE
from steelyard.features.drift import Stability
from steelyard.features.time_column import time_column_in, time_kinds
from steelyard.history.events import LABEL, NEGATIVE, POSITIVE, TIME, UNLABELLED, Events
from steelyard.history.label_maturity import find_immature_labels, typical_wait
from steelyard.numerics.arrays import Flags, Ints
from steelyard.report.data import as_dict
from steelyard.serve.inputs import Inputs, Refusal
from steelyard.serve.metrics import RECENT_ROWS
from steelyard.serve.records import RecordedRow, read_records
from steelyard.serve.served_model import ServedModel
from steelyard.serve.service import DecisionService
from steelyard.serve.store import Store
from steelyard.values.labels import NO_LABEL

#: The figures are of at most so many rows, up to the last one with a label.
MOST_RECORDS = 200_000
#: `/metrics` works them out anew only if that takes under a second, or this share of the time.
_SHARE_OF_TIME = 0.05
_VERDICT = ("verdict", "moved", "verdict_notes")
_NOTHING: dict[str, Any] = {"rows": 0, "cost_per_row": None, "savings": None, "warnings": []}
_NOTHING |= {"verdict": NOT_COMPARABLE.word, "notes": ["No recorded row has a mature label."]}


@dataclass(frozen=True, eq=False, kw_only=True)
class _ServedRows(LabelledRows):
    """With the model that decided each, and the challenger's decisions or -1."""

    models: NDArray[Any]
    shadow: Ints

    def only(self, kept: Flags) -> "_ServedRows":
        return replace(self.take(kept), rows=np.arange(kept.sum()), seen=int(kept.sum()))


class Performance:
    """It reads the store through a connection of its own, so requests do not wait for it."""

    def __init__(self, service: DecisionService) -> None:
        self._service, self._state = service, object()
        self.latest: dict[str, Any] = {}
        self._due = 0.0

    def is_due(self) -> bool:
        return self._service.records is not None and time.monotonic() >= self._due

    def figures(self) -> dict[str, Any]:
        service, start = self._service, time.monotonic()
        if not (service.records and service.store):
            raise Refusal(422, "This service keeps no rows to judge. Serve with --record 180d.")
        model, shadow, self._due = service.model, service.shadow, np.inf
        try:
            with closing(service.store.reader()) as store, store.transaction(write=False):
                changes = store.facts.get("last record"), store.facts.get("record changes")
                state = *changes, model.checksum, shadow and shadow.checksum
                if state == self._state:
                    return self.latest
                total = store.value("SELECT count(*) FROM steelyard_records")
                judged = _read(store, model, shadow)
            found: dict[str, Any] = {"model": model.checksum, "recorded": total}
            if shadow:
                found["shadow"] = {"model": shadow.checksum, "rows": 0, "against": None}
            self.latest = _figures(*judged, model, found) if judged else _NOTHING | found
            self._state = state
        finally:
            took = time.monotonic() - start
            self._due = start + took / _SHARE_OF_TIME if took > 1 else 0.0
        return self.latest


def _read(
    store: Store, served: ServedModel, shadow: ServedModel | None
) -> tuple[_ServedRows, Stability | None] | None:
    """The rows whose labels have had time to come, if there are any, and the last ones' drift."""
    last = store.value("SELECT max(number) FROM steelyard_records WHERE label IS NOT NULL") or 0
    parts, latest = list[_ServedRows](), deque[RecordedRow](maxlen=RECENT_ROWS)
    for block in read_records(store, last - MOST_RECORDS, last):
        parts += _readable(block, served, shadow)
        latest.extend(block)
    size = sum(map(len, parts))
    # Of the later rows, which have no label, the last show what time it is.
    for block in read_records(store, max(last, store.facts.get("last record", 0) - 100)):
        parts += _readable(block, served, shadow)
    if not size:
        return None
    rows = _ServedRows.stacked(parts)
    rows = rows.only(_are_mature(rows, served) & (np.arange(len(rows)) < size))
    if (rows.codes == NO_LABEL).all():
        return None
    model, inputs = served.predictor.model, served.inputs
    with suppress(InputError):  # As when they were sent for a model with other columns.
        drift = served.predictor.drift(inputs.frame(inputs.aligned([x.row for x in latest])))
        drift.add_risks(rows.risks(model.policy_.negative)[rows.models == served.checksum])
        return rows, drift.stability(model.clock_.name if model.clock_ else None)
    return rows, None


def _readable(
    records: Sequence[RecordedRow], served: ServedModel, shadow: ServedModel | None
) -> Iterator[_ServedRows]:
    """Rows of an earlier model that this one cannot read or price are left out."""
    codes = {str(name): at for at, name in enumerate(served.predictor.decision_names.tolist())}
    chances = [f"p_{label}" for label in served.predictor.policy.pricing.costs.labels]
    records = [
        x for x in records if str(x.answer["decision"]) in codes and x.answer.keys() >= {*chances}
    ]
    try:
        if records:
            yield _as_rows(records, served, codes, chances, shadow.checksum if shadow else None)
    except InputError:
        middle = len(records) // 2
        for half in (records[:middle], records[middle:]) if middle else ():
            yield from _readable(half, served, shadow)


def _as_rows(
    records: Sequence[RecordedRow],
    served: ServedModel,
    codes: dict[str, int],
    chances: list[str],
    challenger: str | None,
) -> _ServedRows:
    predictor, model = served.predictor, served.predictor.model
    pricing, group = predictor.policy.pricing, model.group_name_
    names = [*pricing.costs.columns, *(time_kinds(model.clock_) if model.clock_ else ())]
    inputs = Inputs({}, [*names, *filter(None, [group])])
    frame = inputs.frame(inputs.aligned([x.row for x in records]))
    times = time_column_in(frame, model.clock_)
    if times and np.isnan(times.instants).all():  # Callers need not send a time that is not read.
        times = None
    received = np.array([x.received for x in records]) if model.clock_ else None
    scored = Scored(
        probabilities=np.array([[x.answer[name] for name in chances] for x in records], float),
        cells=pricing.cells(frame, predictor.formats),
        times=times.calendar_times if times and predictor.policy.has_periods else None,
    )
    groups = np.array([x.number for x in records], np.uint64)
    if group:
        hashes = pd.util.hash_pandas_object(frame[group].astype(str), index=False)
        groups = np.where(frame[group].isna(), groups, hashes)
    shadows = (x.shadow if x.shadow and x.shadow["model"] == challenger else None for x in records)
    return _ServedRows.of(
        scored,
        codes=np.array([model.label_map_.code(x.label) for x in records]),
        decided=np.array([codes[str(x.answer["decision"])] for x in records]),
        audit=np.array([x.answer.get("audit", False) for x in records], bool),
        groups=groups,
        instants=times.instants if times else received,
        local=times.local if times else received,
        models=np.array([x.answer["model"] for x in records], object),
        shadow=np.array([codes[str(x["decision"])] if x else -1 for x in shadows]),
    )


def _are_mature(rows: LabelledRows, served: ServedModel) -> Flags:
    """Not the rows of the last label delay, unless all have labels and those look complete."""
    spec = served.predictor.model.recipe_
    if not (spec and spec.log.uses_labels and rows.instants is not None):
        return np.ones(len(rows), bool)
    is_missing, is_negative = rows.codes == NO_LABEL, rows.codes == served.predictor.policy.negative
    ticks = np.nan_to_num(rows.instants * spec.log.timeline.scale).astype(np.int64)
    signs = np.select([is_missing, is_negative], [UNLABELLED, NEGATIVE], POSITIVE)
    events = Events.of({TIME: ticks, LABEL: signs})
    # With label times, the delay is the longest that is awaited, and twice the usual.
    wait = typical_wait(spec.log, events) // (2 if spec.log.outcomes.arrival else 1)
    is_mature = ticks <= events.span.last - wait
    try:
        if not (is_missing[~is_mature].any() or find_immature_labels(spec.log, events, spec.prior)):
            is_mature[:] = True
    except InputError:  # There are no earlier rows.
        is_mature[:] = False
    return np.asarray(is_mature)


def _figures(
    rows: _ServedRows, stability: Stability | None, served: ServedModel, about: dict[str, Any]
) -> dict[str, Any]:
    """The cost is that of all decisions. Only this model's are held against its estimate."""
    model, policy = served.predictor.model, served.predictor.policy

    def evaluated(some: _ServedRows, **champions: Champion) -> dict[str, Any]:
        if (some.codes == NO_LABEL).all():
            return _NOTHING
        plan = EvaluationPlan(champions=champions)
        evaluation = evaluate_decided(model, policy, [some], plan, in_order=True)
        return as_dict(replace(evaluation, stability=stability))

    found = evaluated(rows) | about
    found["models"] = Counter(rows.models.tolist())
    is_own = rows.models == served.checksum
    if not is_own.all():
        own = evaluated(rows.only(is_own))
        found |= {key: own.get(key) for key in _VERDICT}
        found["notes"].append(f"The verdict is on the {is_own.sum():,} rows of the model in use.")
    both = rows.only(rows.shadow >= 0)
    challenged = replace(both, decided=both.shadow, acted=both.decided)
    theirs = evaluated(challenged, against=Champion("the model in use", both.decided))
    if theirs["rows"]:
        shown = ("rows", "cost_per_row", "savings", "flagged", "labels", "against")
        found["shadow"] |= {key: theirs.get(key) for key in shown}
    return found
