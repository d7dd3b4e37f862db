"""How a request is decided: repeats get their earlier answers, new rows go to the model."""

from collections.abc import Container, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd

from steelyard.errors import InputError
from steelyard.history.events import GAP, ID, LABEL, NEVER, TIME, Events
from steelyard.history.log import Log
from steelyard.serve.event_store import Disagreement, prune_events
from steelyard.serve.events import picked
from steelyard.serve.idempotency import Answers, conflict
from steelyard.serve.inputs import Inputs, Refusal, Row, read_ids, read_rows, readable_parts
from steelyard.serve.metrics import Metrics
from steelyard.serve.served_model import Decided, ServedModel
from steelyard.serve.store import Store, StoreError

_ROWS_BETWEEN_PRUNINGS = 256
#: Other requests get their turn after so many labels.
_LABELS_AT_ONCE = 100
_LABEL = Inputs({"id": "id", "label": "category"}, ["time"])


class _Unreadable(Exception):
    """The rows at these places cannot be read together."""


class DecisionService:
    """One thread at a time. Rows are stored all or none, before they are answered."""

    def __init__(self, model: ServedModel, store: Store | None, answers: Answers | None) -> None:
        self.model, self.store, self.answers = model, store, answers
        self.metrics = Metrics(model, store)
        self._unpruned = 0

    def decide(self, body: bytes, reasons: int) -> str:
        """The answer to `POST /decide`."""
        given, is_list = read_rows(body)
        rows = self.model.inputs.aligned(given)
        try:
            texts = self._answer(given, rows, reasons, len(body))
        except _Unreadable as error:
            parts = readable_parts(self.model.dry_run, rows, error.args[0])
            texts = self._answer(given, rows, reasons, len(body), {part[0] for part in parts})
        return f"[{','.join(texts)}]" if is_list else texts[0]

    def _answer(
        self,
        given: list[Row],
        rows: list[Row],
        reasons: int,
        size: int,
        breaks: Container[int] = (),
    ) -> list[str]:
        """In one transaction. A row at one of the `breaks` is read apart from those before it."""
        ids, firsts = self._identify(rows)
        with self._transaction():
            earlier = self.answers.earlier(ids, given) if self.answers else {}
            answers = {at: earlier[key] for at, key in enumerate(ids) if key in earlier}
            new = [at for at, first in enumerate(firsts) if at == first and at not in answers]
            starts = [n for n, at in enumerate(new) if n == 0 or at in breaks]
            done = []
            for part in (new[a:b] for a, b in pairwise([*starts, len(new)])):
                fresh, fresh_ids = [rows[at] for at in part], [ids[at] for at in part]
                decided = self._decide(fresh, fresh_ids, part, reasons)
                answers |= zip(part, decided.answers, strict=True)
                if self.answers:
                    self.answers.keep(fresh_ids, fresh, decided.answers)
                done.append((decided.decisions, fresh))
        self.metrics.repeats.inc(len(rows) - len(new))
        for decisions, fresh in done:
            self.metrics.decided(decisions, fresh, size // len(done))
        self._prune(len(new))
        return [answers[first] for first in firsts]

    def _identify(self, rows: list[Row]) -> tuple[list[int], list[int]]:
        """Each row's hashed id, and the position of the request's first row with that id."""
        if not (self.answers and self.store):
            return [GAP] * len(rows), list(range(len(rows)))
        ids = list(map(self.store.hashed, read_ids(rows, self.answers.column)))
        seen: dict[int, int] = {}
        firsts = [seen.setdefault(key, at) for at, key in enumerate(ids)]
        for at, first in enumerate(firsts):
            if at != first and self.answers.digest(rows[at]) != self.answers.digest(rows[first]):
                raise conflict(self.answers.column, at + 1)
        return ids, firsts

    def _decide(self, rows: list[Row], ids: list[int], places: list[int], reasons: int) -> Decided:
        try:
            return self.model.decide(rows, np.array(ids, np.int64), reasons)
        except Disagreement as error:
            assert self.answers is not None
            raise conflict(self.answers.column, places[error.args[0]] + 1) from None
        except InputError:
            raise _Unreadable(places) from None

    def label(self, body: bytes) -> Iterator[dict[str, Any]]:
        """The answer to `POST /labels` so far, after each step. All are checked before any step."""
        log, history = self.model.log, self.model.history
        if not (self.answers and self.store and history and log and log.uses_labels):
            need = "a model fitted with --label-delay or --label-time" if self.answers else "--id"
            raise Refusal(422, f"This service has no use for labels: that takes {need}.")
        rows = _LABEL.aligned(read_rows(body)[0])
        ids = list(map(self.store.hashed, read_ids(rows, "id")))
        labels = _read_labels(rows, ids, log)
        answer: dict[str, Any] = {"stored": 0, "unknown": []}
        yield answer
        for start in range(0, len(rows), _LABELS_AT_ONCE):
            part = slice(start, start + _LABELS_AT_ONCE)
            with self._transaction():
                history.catch_up()
                held = history.relabel(picked(labels, part))
            pairs = zip(rows[part], ids[part], strict=True)
            unknown = [row["id"] for row, key in pairs if key not in held]
            answer["unknown"] += unknown
            answer["stored"] += len(ids[part]) - len(unknown)
            self.metrics.labels.inc(len(ids[part]) - len(unknown))
            yield answer

    def _transaction(self) -> AbstractContextManager[None]:
        return self.store.transaction() if self.store else nullcontext()

    def _prune(self, rows: int) -> None:
        self._unpruned += rows
        store, spec = self.store, self.model.predictor.model.recipe_
        # Finding what to prune takes longer in a larger store.
        if store and self._unpruned >= max(
            _ROWS_BETWEEN_PRUNINGS, store.facts.get("events", 0) / 64
        ):
            # The request is stored, so a failure here must not spoil its answer.
            with suppress(StoreError), store.transaction():
                if self.answers:
                    self.answers.prune(4 * self._unpruned)
                if spec:
                    prune_events(store, spec.reach)
            self._unpruned = 0


def _read_labels(rows: Sequence[Row], ids: list[int], log: Log) -> Events:
    """With as their time when they became known, or NEVER if that is not given."""
    signs, times = [], []
    for number, row in enumerate(rows, 1):
        column, is_timed = "label", log.outcomes.arrival is not None and row["time"] is not None
        try:
            signs.append(log.outcomes.sign(row["label"]))
            column = "time"
            times.append(_ticks(log, row["time"]) if is_timed else NEVER)
        except InputError as error:
            raise Refusal(422, str(error.at_row(1, "this row")), number, column) from None
    fields = {ID: ids, LABEL: signs, TIME: times}
    return Events.of({field: np.array(values, np.int64) for field, values in fields.items()})


def _ticks(log: Log, cell: Any) -> int:
    plain = log.timeline.plain_ticks(cell)
    return plain[0] if plain else int(log.timeline.read(pd.Series([cell], dtype=object), "time")[0])
