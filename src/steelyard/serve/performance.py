"""`GET /performance`: what the recorded decisions cost, by the code of `evaluate`."""

import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.decisions.results import Scored
from steelyard.errors import InputError
from steelyard.evaluation.paired import Champion
from steelyard.evaluation.rows import LabelledRows
from steelyard.evaluation.verdict import NOT_COMPARABLE
from steelyard.features.drift import Stability
from steelyard.features.time_column import time_column_in, time_kinds
from steelyard.history.events import LABEL, NEGATIVE, POSITIVE, TIME, UNLABELLED, Events
from steelyard.history.label_maturity import find_immature_labels, usual_wait
from steelyard.jobs.evaluate import evaluate_decided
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


class _Window(NamedTuple):
    """Recorded rows, the model that decided each, and the challenger's decisions or -1."""

    rows: LabelledRows
    models: NDArray[Any]
    shadow: Ints


class _Recorded(NamedTuple):
    """How many rows are recorded, those that can be judged, and the drift of the last ones."""

    total: int
    window: _Window | None = None
    stability: Stability | None = None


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
                recorded = None if state == self._state else _read(store, model, shadow)
            if recorded:
                self.latest, self._state = _figures(recorded, model, shadow), state
        finally:
            took = time.monotonic() - start
            self._due = start + took / _SHARE_OF_TIME if took > 1 else 0.0
        return self.latest


def _read(store: Store, model: ServedModel, shadow: ServedModel | None) -> _Recorded:
    """The rows whose labels have had time to come, if there are any, and how many are recorded."""
    recorded = store.value("SELECT count(*) FROM steelyard_records")
    last = store.value("SELECT max(number) FROM steelyard_records WHERE label IS NOT NULL") or 0
    parts, latest = list[_Window](), deque[RecordedRow](maxlen=RECENT_ROWS)
    for block in read_records(store, last - MOST_RECORDS, last):
        parts += _windows(block, model, shadow)
        latest.extend(block)
    if not parts:
        return _Recorded(recorded)
    rows = LabelledRows.stacked([x.rows for x in parts])
    # Of the later rows, which have no label, the last show what time it is.
    later = read_records(store, max(last, store.facts["last record"] - 100))
    waiting = [x.rows for block in later for x in _windows(block, model, shadow)]
    kept = np.flatnonzero(_are_mature(LabelledRows.stacked([rows, *waiting]), model)[: len(rows)])
    if not (rows.codes[kept] != NO_LABEL).any():
        return _Recorded(recorded)
    models, theirs = (np.concatenate([part[at] for part in parts])[kept] for at in (1, 2))
    window = _Window(_taken(rows, kept), models, theirs)
    return _Recorded(recorded, window, _stability(latest, window, model))


def _stability(
    latest: Sequence[RecordedRow], window: _Window, served: ServedModel
) -> Stability | None:
    model, inputs = served.predictor.model, served.inputs
    with suppress(InputError):  # As when they were sent for a model with other columns.
        watch = served.predictor.watch(inputs.frame(inputs.aligned([x.row for x in latest])))
        watch.add_risks(window.rows.risks(model.policy_.negative)[window.models == served.checksum])
        return watch.stability(model.clock_.name if model.clock_ else None)
    return None


def _taken(rows: LabelledRows, kept: Ints) -> LabelledRows:
    return replace(rows.take(kept), rows=np.arange(len(kept)), seen=len(kept))


def _windows(
    records: Sequence[RecordedRow], served: ServedModel, shadow: ServedModel | None
) -> Iterator[_Window]:
    """Rows of an earlier model that this one cannot read or price are left out."""
    costs = served.predictor.policy.pricing.costs
    codes = {str(name): at for at, name in enumerate(served.predictor.decision_names.tolist())}
    chances = [f"p_{label}" for label in costs.labels]
    records = [
        x for x in records if str(x.answer["decision"]) in codes and x.answer.keys() >= {*chances}
    ]
    try:
        if records:
            yield _window(records, served, codes, chances, shadow.checksum if shadow else None)
    except InputError:
        middle = len(records) // 2
        for half in (records[:middle], records[middle:]) if middle else ():
            yield from _windows(half, served, shadow)


def _window(
    records: Sequence[RecordedRow],
    served: ServedModel,
    codes: dict[str, int],
    chances: list[str],
    challenger: str | None,
) -> _Window:
    predictor, model = served.predictor, served.predictor.model
    pricing, group = predictor.policy.pricing, model.group_name_
    names = [*pricing.costs.columns, *(time_kinds(model.clock_) if model.clock_ else ())]
    inputs = Inputs({}, [*names, *filter(None, [group])])
    frame = inputs.frame(inputs.aligned([x.row for x in records]))
    clock = time_column_in(frame, model.clock_)
    if clock and np.isnan(clock.instants).all():  # Callers need not send a time that is not read.
        clock = None
    seconds = np.array([x.received for x in records])
    scored = Scored(
        probabilities=np.array([[x.answer[name] for name in chances] for x in records], float),
        cells=pricing.cells(frame, predictor.formats),
        times=clock.calendar_times if clock and predictor.policy.has_periods else None,
    )
    groups = np.array([x.number for x in records], np.uint64)
    if group:
        hashes = pd.util.hash_pandas_object(frame[group].astype(str), index=False)
        groups = np.where(frame[group].isna(), groups, hashes)
    rows = LabelledRows.of(
        scored,
        codes=np.array([model.label_map_.code(x.label) for x in records]),
        decided=np.array([codes[str(x.answer["decision"])] for x in records]),
        audit=np.array([x.answer.get("audit", False) for x in records], bool),
        groups=groups,
        instants=clock.instants if clock else seconds if model.clock_ else None,
        local=clock.local if clock else seconds if model.clock_ else None,
    )
    shadows = (x.shadow if x.shadow and x.shadow["model"] == challenger else None for x in records)
    theirs = [codes[str(x["decision"])] if x else -1 for x in shadows]
    return _Window(rows, np.array([x.answer["model"] for x in records], object), np.array(theirs))


def _are_mature(rows: LabelledRows, served: ServedModel) -> Flags:
    """Not the rows of the last label delay, unless all have labels and those look complete."""
    spec = served.predictor.model.recipe_
    if not (spec and spec.log.uses_labels and rows.instants is not None):
        return np.ones(len(rows), bool)
    is_missing, is_usual = rows.codes == NO_LABEL, rows.codes == served.predictor.policy.negative
    ticks = np.nan_to_num(rows.instants * spec.log.timeline.scale).astype(np.int64)
    signs = np.select([is_missing, is_usual], [UNLABELLED, NEGATIVE], POSITIVE)
    events = Events.of({TIME: ticks, LABEL: signs})
    # With label times, the delay is the longest that is awaited, and twice the usual.
    wait = usual_wait(spec.log, events) // (2 if spec.log.outcomes.arrival else 1)
    is_mature = ticks <= events.span.last - wait
    try:
        if not (is_missing[~is_mature].any() or find_immature_labels(spec.log, events, spec.prior)):
            is_mature[:] = True
    except InputError:  # There are no earlier rows.
        is_mature[:] = False
    return np.asarray(is_mature)


def _figures(
    recorded: _Recorded, served: ServedModel, shadow: ServedModel | None
) -> dict[str, Any]:
    """The cost is that of all decisions. Only this model's are held against its estimate."""
    nothing: dict[str, Any] = {"rows": 0, "cost_per_row": None, "savings": None, "warnings": []}
    nothing |= {"verdict": NOT_COMPARABLE.word, "notes": ["No recorded row has a mature label."]}
    found: dict[str, Any] = {"model": served.checksum, "recorded": recorded.total}
    if shadow:
        found["shadow"] = {"model": shadow.checksum, "rows": 0, "against": None}
    if (window := recorded.window) is None:
        return nothing | found

    def evaluated(chosen: Flags, challenger: bool = False) -> dict[str, Any] | None:
        rows, rival = _taken(window.rows, np.flatnonzero(chosen)), None
        if not (rows.codes != NO_LABEL).any():
            return None
        if challenger:
            rival = Champion("the model in use", rows.decided)
            rows = replace(rows, decided=window.shadow[chosen], acted=rows.decided)
        model, policy = served.predictor.model, served.predictor.policy
        evaluation = evaluate_decided(model, policy, [rows], in_order=True, against=rival)
        return as_dict(replace(evaluation, stability=recorded.stability))

    is_own = window.models == served.checksum
    found = (evaluated(np.ones(len(is_own), bool)) or nothing) | found
    found["models"] = Counter(window.models.tolist())
    if not is_own.all():
        own = evaluated(is_own) or nothing
        found |= {key: own.get(key) for key in _VERDICT}
        found["notes"].append(f"The verdict is on the {is_own.sum():,} rows of the model in use.")
    if shadow and (theirs := evaluated(window.shadow >= 0, challenger=True)):
        shown = ("rows", "cost_per_row", "savings", "flagged", "labels", "against")
        found["shadow"] |= {key: theirs.get(key) for key in shown}
    return found
