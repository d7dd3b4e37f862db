"""How a request is decided: repeats get their earlier answers, and new rows go to the model."""

import time
from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import accumulate, pairwise
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from steelyard.errors import InputError
from steelyard.history.events import ID, LABEL, NA, NEVER, TIME, Events
from steelyard.history.log import Log
from steelyard.serve.event_store import Disagreement, prune_events
from steelyard.serve.idempotency import Answers, conflict
from steelyard.serve.inputs import Inputs, Refusal, Row, read_ids, read_rows, readable_parts
from steelyard.serve.metrics import Metrics
from steelyard.serve.records import Records, under_names
from steelyard.serve.served_model import Decided, ServedModel
from steelyard.serve.store import Store, StoreError
from steelyard.values.labels import NO_LABEL

_ROWS_BETWEEN_PRUNINGS, _SECONDS_BETWEEN_PRUNINGS = 256, 600
#: Other requests get their turn after so many labels.
_LABELS_AT_ONCE = 100
_LABEL = Inputs({"id": "id", "label": "category"}, ["time"])


class _Unreadable(Refusal):
    """The rows at these places cannot be read together."""

    def __init__(self, error: InputError, places: list[int]) -> None:
        super().__init__(422, str(error), None, error.column)
        self.places = places


class _Batch(NamedTuple):
    """Rows as they were given and as the model reads them, with their hashed ids and requests."""

    given: list[Row]
    rows: list[Row]
    ids: list[int]
    requests: list[int]

    def take(self, places: list[int]) -> "_Batch":
        return _Batch._make([values[at] for at in places] for values in self)


class _Accepted(NamedTuple):
    """New rows, their decisions, and their numbers in the record."""

    batch: _Batch
    decided: Decided
    numbers: Sequence[int]


class DecisionService:
    """One thread at a time. A request's rows are stored all or none, before they are answered."""

    def __init__(
        self,
        model: ServedModel,
        shadow: ServedModel | None,
        store: Store | None,
        answers: Answers | None,
        records: Records | None,
    ) -> None:
        self.model, self.shadow, self.store = model, shadow, store
        self.answers, self.records = answers, records
        self.metrics = Metrics(model, store)
        #: The columns that callers send, as far as the latest row shows.
        self.sent_columns: list[str] = []
        self._accepted: list[_Accepted] = []
        self._unpruned, self._next_pruning = 0, 0.0

    def decide(self, bodies: Sequence[bytes], reasons: int) -> list[str]:
        """The answers to requests to `/decide`, which are taken or refused together."""
        requests = list(map(read_rows, bodies))
        given = [row for rows, _ in requests for row in rows]
        rows = self.model.inputs.aligned(given)
        ids, firsts = self._identify(rows)
        numbers = [at for at, (own, _) in enumerate(requests) for _ in own]
        batch = _Batch(given, rows, ids, numbers)
        try:
            texts = self._answer(batch, firsts, reasons)
        except _Unreadable as error:
            parts = readable_parts(self.model.dry_run, rows, error.places)
            texts = self._answer(batch, firsts, reasons, {part[0] for part in parts})
        ends = pairwise(accumulate((len(rows) for rows, _ in requests), initial=0))
        return [
            f"[{','.join(texts[start:stop])}]" if is_list else texts[start]
            for (_, is_list), (start, stop) in zip(requests, ends, strict=True)
        ]

    def _answer(
        self, batch: _Batch, firsts: list[int], reasons: int, breaks: Container[int] = ()
    ) -> list[str]:
        """In one transaction. A row at one of the `breaks` is read apart from those before it."""
        with self._transaction():
            earlier = self.answers.earlier(batch.ids, batch.given) if self.answers else {}
            answers = {at: earlier[key] for at, key in enumerate(batch.ids) if key in earlier}
            new = [at for at, first in enumerate(firsts) if at == first and at not in answers]
            starts = [n for n, at in enumerate(new) if n == 0 or at in breaks]
            accepted = []
            for part in (new[start:stop] for start, stop in pairwise([*starts, len(new)])):
                accepted.append(self._accept(batch, part, reasons))
                answers |= zip(part, accepted[-1].decided.answers, strict=True)
        self._accepted += accepted
        self.metrics.repeats.inc(len(firsts) - len(new))
        return [answers[first] for first in firsts]

    def _identify(self, rows: list[Row]) -> tuple[list[int], list[int]]:
        """Each row's hashed id, and the position of the request's first row with that id."""
        if not (self.answers and self.store):
            return [NA] * len(rows), list(range(len(rows)))
        ids = list(map(self.store.hashed, read_ids(rows, self.answers.column)))
        seen: dict[int, int] = {}
        firsts = [seen.setdefault(key, at) for at, key in enumerate(ids)]
        for at, first in enumerate(firsts):
            if at != first and self.answers.digest(rows[at]) != self.answers.digest(rows[first]):
                raise conflict(self.answers.column, at + 1)
        return ids, firsts

    def _accept(self, batch: _Batch, places: list[int], reasons: int) -> _Accepted:
        """Decide the rows at these places, and keep their answers."""
        batch, names = batch.take(places), self.model.inputs.names
        given, rows, ids, requests = batch
        try:
            decided = self.model.decide(rows, ids, requests, reasons)
        except Disagreement as error:
            assert self.answers is not None
            raise conflict(self.answers.column, places[error.args[0]] + 1) from None
        except InputError as error:
            raise _Unreadable(error, places) from None
        keys: Sequence[tuple[Any, Any]] = [(None, None)] * len(rows)
        if self.answers:
            keys = list(zip(ids, map(self.answers.digest, rows), strict=True))
            self.answers.keep(keys, names, decided.answers)
        numbers: Sequence[int] = ()
        if self.records:
            known = list(dict.fromkeys([*names, *self.records.label_columns]))
            whole = [under_names(row, known) for row in given]
            numbers = self.records.keep(keys, whole, decided.answers)
        return _Accepted(batch, decided, numbers)

    def follow_up(self) -> None:
        """What need not hold up an answer, and must not spoil one: metrics, shadow and pruning."""
        waiting, self._accepted = self._accepted, []
        for accepted in waiting:
            self.sent_columns = list(accepted.batch.given[-1])
            self.metrics.decided(accepted.decided.codes, accepted.batch.rows)
            self._unpruned += len(accepted.batch.rows)
            if self.shadow:
                self._run_shadow(self.shadow, accepted)
        if self.store:
            self._prune(self.store)

    def _run_shadow(self, shadow: ServedModel, accepted: _Accepted) -> None:
        given, _, ids, requests = accepted.batch
        try:
            with self._transaction():
                decided = shadow.decide(shadow.inputs.aligned(given), ids, requests, 0)
                if self.records:
                    self.records.add_shadow(accepted.numbers, decided.answers)
        except Exception:
            self.metrics.shadowed.labels("failed").inc(len(ids))
        else:
            same = int((decided.names == accepted.decided.names).sum())
            self.metrics.shadowed.labels("same").inc(same)
            self.metrics.shadowed.labels("different").inc(len(ids) - same)

    def _prune(self, store: Store) -> None:
        # Finding what to prune takes longer in a larger store.
        enough = max(_ROWS_BETWEEN_PRUNINGS, store.facts.get("events", 0) / 64)
        if self._unpruned < enough and time.monotonic() < self._next_pruning:
            return
        specs = [x.predictor.model.recipe_ for x in (self.model, self.shadow) if x]
        with suppress(StoreError), store.transaction():
            if self.answers:
                self.answers.prune(4 * max(self._unpruned, _ROWS_BETWEEN_PRUNINGS))
            if reach := max(spec.reach if spec else 0 for spec in specs):
                prune_events(store, reach)
            Records(store).prune()
        self._unpruned, self._next_pruning = 0, time.monotonic() + _SECONDS_BETWEEN_PRUNINGS

    @property
    def takes_labels(self) -> bool:
        return bool(self.answers and (self.records or self._labelled_model))

    @property
    def _labelled_model(self) -> ServedModel | None:
        """One through which labels reach the stored events. The other then follows the store."""
        models = (x for x in (self.model, self.shadow) if x and x.log and x.log.uses_labels)
        return next(models, None)

    def label(self, body: bytes) -> Iterator[dict[str, Any]]:
        """The answer to `POST /labels` so far, after each step. All are checked before any step."""
        if not (self.takes_labels and self.store):
            need = "--record, or a model with a label delay" if self.answers else "--id"
            raise Refusal(422, f"This service has no use for labels: that takes {need}.")
        rows, served = _LABEL.aligned(read_rows(body)[0]), self._labelled_model
        ids = list(map(self.store.hashed, read_ids(rows, "id")))
        labels = _read_labels(rows, ids, self.model, served.log if served else None)
        answer: dict[str, Any] = {"stored": 0, "unknown": []}
        yield answer
        for start in range(0, len(rows), _LABELS_AT_ONCE):
            part = slice(start, start + _LABELS_AT_ONCE)
            with self.store.transaction():
                held = self._store_labels(rows[part], labels.take(part))
            pairs = zip(rows[part], ids[part], strict=True)
            unknown = [row["id"] for row, key in pairs if key not in held]
            answer["unknown"] += unknown
            answer["stored"] += len(ids[part]) - len(unknown)
            self.metrics.labels.inc(len(ids[part]) - len(unknown))
            yield answer

    def _store_labels(self, rows: list[Row], labels: Events) -> set[int]:
        """Gives the ids that the history or the record holds."""
        served, held, now = self._labelled_model, set[int](), None
        if served and served.history:
            served.history.catch_up()
            held, now = served.history.relabel(labels), served.history.watermark_text()
        if self.records:
            given = zip(labels[ID].tolist(), rows, strict=True)
            timed = [(key, x["label"], now if x["time"] is None else x["time"]) for key, x in given]
            held |= self.records.label(timed)
        return held

    def is_healthy(self) -> bool:
        """Whether the store can be written. A replica that is idle also catches up here."""
        if self.store and self.store.is_shared:
            with suppress(StoreError), self.store.transaction(write=False):
                if self.model.history:
                    self.model.history.catch_up()
        return self.store is None or self.store.is_healthy()

    def _transaction(self) -> AbstractContextManager[None]:
        return self.store.transaction() if self.store else nullcontext()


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
            is_timed = log and log.outcomes.arrival is not None and row["time"] is not None
            times.append(_ticks(log, row["time"]) if log and is_timed else NEVER)
        except InputError as error:
            raise Refusal(422, str(error.at_row(1, "this row")), number, column) from None
    fields = {ID: ids, LABEL: signs, TIME: times}
    return Events.of({field: np.array(values, np.int64) for field, values in fields.items()})


def _ticks(log: Log, cell: Any) -> int:
    plain = log.timeline.plain_ticks(cell)
    return plain[0] if plain else int(log.timeline.read(pd.Series([cell], dtype=object), "time")[0])
