"""How a request is decided: repeats get their earlier answers, and new rows go to the model."""

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass, replace
from itertools import islice
from typing import NamedTuple

from steelyard.decisions.results import Decisions
from steelyard.errors import InputError
from steelyard.serve.event_store import Disagreement, prune_events
from steelyard.serve.idempotency import Answers
from steelyard.serve.inputs import Refusal, SentRow, read_rows, readable_parts
from steelyard.serve.metrics import Metrics
from steelyard.serve.records import Records
from steelyard.serve.served_model import ServedModel
from steelyard.serve.store import Store, StoreError

_ROWS_BETWEEN_PRUNINGS, _SECONDS_BETWEEN_PRUNINGS = 256, 600


class _Unreadable(Refusal):
    """The model cannot read some rows together."""


class _Accepted(NamedTuple):
    """New rows, their decisions, and their numbers in the record."""

    rows: list[SentRow]
    decisions: Decisions
    numbers: Sequence[int]


@dataclass(eq=False)
class DecisionService:
    """One thread at a time. A request's rows are stored all or none, before they are answered."""

    model: ServedModel
    shadow: ServedModel | None
    store: Store | None
    answers: Answers | None
    records: Records | None

    def __post_init__(self) -> None:
        self.metrics = Metrics(self.model, self.store)
        #: The columns that callers send, as far as the latest row shows.
        self.sent_columns: list[str] = []
        self._accepted: list[_Accepted] = []
        self._unpruned, self._next_pruning = 0, 0.0

    def decide(self, bodies: Sequence[bytes], reasons: int) -> list[str]:
        """The answers to requests to `/decide`, which are taken or refused together."""
        requests = list(map(read_rows, bodies))
        rows = self.model.inputs.sent([given for given, _ in requests])
        if self.answers:
            self.answers.identify(rows)
        try:
            accepted = self._answer([rows], reasons)
        except _Unreadable:
            new = [row for row in rows if row.is_new]
            accepted = self._answer(readable_parts(self.model.dry_run, new), reasons)
        self._accepted += accepted
        self.metrics.repeats.inc(len(rows) - sum(len(x.rows) for x in accepted))
        answers = ((row.repeat_of or row).answer for row in rows)
        return [
            f"[{','.join(islice(answers, len(given)))}]" if is_list else next(answers)
            for given, is_list in requests
        ]

    def _answer(self, parts: list[list[SentRow]], reasons: int) -> list[_Accepted]:
        """Give every row its answer, in one transaction. Each part is read on its own."""
        accepted = []
        with self._transaction():
            for rows in parts:
                if self.answers:
                    self.answers.recall(rows)
                if new := [row for row in rows if row.is_new]:
                    accepted.append(self._accept(new, reasons))
        return accepted

    def _accept(self, rows: list[SentRow], reasons: int) -> _Accepted:
        """Decide new rows, and keep their answers."""
        try:
            decisions = self.model.decide(rows, reasons)
        except Disagreement as error:
            assert self.answers is not None
            raise self.answers.conflict(rows[error.args[0]]) from None
        except InputError as error:
            raise _Unreadable(422, str(error), None, error.column) from None
        if self.answers:
            self.answers.keep(rows, self.model.inputs.names)
        numbers = self.records.keep(rows, self.model.inputs.names) if self.records else ()
        return _Accepted(rows, decisions, numbers)

    def follow_up(self) -> None:
        """What need not hold up an answer, and must not spoil one: metrics, shadow and pruning."""
        waiting, self._accepted = self._accepted, []
        for accepted in waiting:
            self.sent_columns = list(accepted.rows[-1].given)
            self.metrics.decided(accepted.decisions.codes, [row.cells for row in accepted.rows])
            self._unpruned += len(accepted.rows)
            if self.shadow:
                self._run_shadow(self.shadow, accepted)
        if self.store:
            self._prune(self.store)

    def _run_shadow(self, shadow: ServedModel, accepted: _Accepted) -> None:
        rows = accepted.rows
        try:
            cells = shadow.inputs.aligned([row.given for row in rows])
            rows = [replace(row, cells=own) for row, own in zip(rows, cells, strict=True)]
            with self._transaction():
                decisions = shadow.decide(rows, reasons=0)
                if self.records:
                    self.records.add_shadow(accepted.numbers, rows)
        except Exception:
            self.metrics.shadowed.labels("failed").inc(len(rows))
        else:
            same = int((decisions.decision == accepted.decisions.decision).sum())
            self.metrics.shadowed.labels("same").inc(same)
            self.metrics.shadowed.labels("different").inc(len(rows) - same)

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

    def check_store(self, store: Store) -> None:
        """Find out whether it is failing. A replica that is idle also catches up here."""
        if store.is_shared:
            with suppress(StoreError), store.transaction(write=False):
                if self.model.history:
                    self.model.history.catch_up()
        store.try_to_recover()

    def _transaction(self) -> AbstractContextManager[None]:
        return self.store.transaction() if self.store else nullcontext()
