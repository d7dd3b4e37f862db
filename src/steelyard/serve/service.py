"""Requests in, answers out: what `predict --in-order` does, with the state that a service needs."""

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

import numpy as np
import pandas as pd

from steelyard.decisions.results import Decisions
from steelyard.errors import InputError
from steelyard.history.events import Events
from steelyard.history.values import HistoryValues
from steelyard.jobs.predict import added_columns
from steelyard.jobs.scoring import Scorer
from steelyard.serve.bodies import Refusal, Row, read_rows
from steelyard.serve.event_store import Disagreement, EventStore
from steelyard.serve.events import widened
from steelyard.serve.idempotency import Answers, conflict
from steelyard.serve.inputs import Inputs, cell_warnings
from steelyard.serve.labels import read_labels
from steelyard.serve.metrics import Metrics
from steelyard.serve.store import QuotaLedger, Store, StoreError

_ROWS_BETWEEN_PRUNINGS = 256


class DecisionService:
    """One thread at a time. A request is stored whole or not at all, before it is answered."""

    def __init__(
        self, scorer: Scorer, checksum: str, store: Store | None, answers: Answers | None
    ) -> None:
        self.decider, self.checksum = scorer.decider, checksum
        self.store, self.answers = store, answers
        model, optional = scorer.model, []
        self.recall = self._log = None
        if model.recipe_ is not None and store is not None:
            self.recall, self._log = (
                EventStore(model.recipe_, store),
                widened(model.recipe_.log, model),
            )
            if self._log.uses_labels:
                optional = [self._log.outcomes.target, self._log.outcomes.arrival]
        if not hasattr(model, "feature_names_in_"):  # Its columns go by position.
            optional = [f"x{at}" for at in range(model.n_features_in_)]
        id_column = answers.column if answers else None
        self.inputs = Inputs(scorer.needed, [x for x in optional if x], id_column)
        self._categories = [column for column in model.schema_.columns if column.levels]
        self.gauges = Metrics(self.decider, checksum)
        self.gauges.events.set_function(lambda: self.recall.count if self.recall else 0)
        self._unpruned = 0

    def decide(self, body: bytes, reasons: int) -> str:
        given, is_list = read_rows(body)
        rows, made = self.inputs.aligned(given), None
        with self._changing() as undo:
            texts, firsts = [""] * len(rows), list(range(len(rows)))
            if self.answers:
                texts, firsts, keys = self.answers.recognise(rows, given)
            new = [at for at, first in enumerate(firsts) if first == at and not texts[at]]
            if new:
                ids = [keys[at][0] if self.answers else None for at in new]
                fresh = [rows[at] for at in new]
                made, events, answers = self._decide(fresh, new, ids, reasons, undo)
                for at, text in zip(new, answers, strict=True):
                    texts[at] = text
                    if self.answers:
                        self.answers.keep(*keys[at], text)
        self.gauges.repeats.inc(len(rows) - len(new))
        if made is not None:
            self.gauges.decided(made, fresh, len(body))
            self._tidy(events, len(new))
        answers = [texts[first] for first in firsts]
        return f"[{','.join(answers)}]" if is_list else answers[0]

    def _decide(
        self, rows: list[Row], places: list[int], ids: list[Any], reasons: int, undo: ExitStack
    ) -> tuple[Decisions, Events | None, list[str]]:
        policy, numbers = self.decider.policy, [at + 1 for at in places]
        frame, past, late = self.inputs.frame(rows), None, [list[str]()] * len(rows)
        try:
            events = self._events(frame, rows)
            if self.recall and events is not None:
                late = self.recall.warnings(events)
                past = self.recall.measure(events, ids, undo)
            scored = self.decider.score(frame, past)
        except Disagreement as error:
            assert self.answers is not None
            raise conflict(self.answers.column, numbers[error.args[0]]) from None
        except InputError as error:
            raise self.inputs.blame(error, self.rehearse, rows, numbers) from None
        # A count with no period limits one call, so it is not carried over.
        kept = {limit.name for limit in policy.limits if limit.period}
        ledger = QuotaLedger(self.store) if self.store and kept else defaultdict(float)
        codes = policy.line(ledger).take(scored)
        if isinstance(ledger, QuotaLedger):
            ledger.keep(kept)
        made = self.decider.settle(scored, codes, 0 * codes)
        columns = added_columns(self.decider, made, False, reasons, frame, past)
        return made, events, list(self._answers(columns, rows, late))

    def _answers(
        self, columns: dict[str, Any], rows: list[Row], late: Sequence[list[str]]
    ) -> Iterator[str]:
        priced, by_row = self.decider.policy.pricing.costs.columns, map(_plain, columns.values())
        missing = self.decider.model.missing_words_
        for row, own, *values in zip(rows, late, *by_row, strict=True):
            answer = dict(zip(columns, values, strict=True))
            warnings = own + cell_warnings(row, self._categories, priced, missing)
            yield json.dumps(answer | {"model": self.checksum, "warnings": warnings})

    def _events(self, frame: pd.DataFrame, rows: Sequence[Row] = ()) -> Events | None:
        if (log := self._log) is None or self.recall is None:
            return None
        outcomes = log.outcomes
        if len(rows) != 1:
            events = log.read(frame, log.labels_in(frame))
        elif (label := rows[0].get(outcomes.target or "")) is None or not log.uses_labels:
            events = log.read_row(rows[0])
        else:
            times = [rows[0].get(outcomes.arrival or "")]
            events = log.labelled(log.read_row(rows[0]), [label], times)
        self.recall.check_zone(events)
        return events

    def rehearse(self, frame: pd.DataFrame, reasons: int = 0) -> dict[str, Any]:
        """The added columns of rows with no history, as if each were flagged. Nothing changes."""
        self._events(frame)
        recipe, policy = self.decider.model.recipe_, self.decider.policy
        blank = np.zeros((len(frame), len(recipe.measures) if recipe else 0), np.float32)
        past = HistoryValues(recipe, blank) if recipe else None
        scored = self.decider.score(frame, past)
        made = self.decider.settle(scored, policy.gains(policy.expected(scored)[0])[0])
        return added_columns(self.decider, made, False, reasons, frame, past)

    def label(self, body: bytes) -> dict[str, Any]:
        if not (self.answers and self.recall and self._log and self._log.uses_labels):
            need = "a model fitted with --label-delay or --label-time" if self.answers else "--id"
            raise Refusal(422, f"This service has no use for labels: that takes {need}.")
        labels = read_labels(read_rows(body)[0], self._log)
        with self._changing() as undo:
            unknown = [x.given for x in labels if not self.recall.relabel(*x[1:], undo)]
        self.gauges.labels.inc(stored := len(labels) - len(unknown))
        return {"stored": stored, "unknown": unknown}

    @contextmanager
    def _changing(self) -> Iterator[ExitStack]:
        """A transaction, and what takes the memory back if it fails."""
        with ExitStack() as undo:
            with self.store.transaction() if self.store else nullcontext():
                yield undo
            undo.pop_all()

    def _tidy(self, events: Events | None, rows: int) -> None:
        if self.recall and events is not None:
            self.recall.passed(events)
        self._unpruned += rows
        if self._unpruned >= _ROWS_BETWEEN_PRUNINGS:
            # The request is stored, so a failure here must not spoil its answer.
            with suppress(StoreError), self._changing() as undo:
                if self.answers:
                    self.answers.prune(4 * self._unpruned)
                if self.recall:
                    self.recall.prune(undo)
            self._unpruned = 0


def _plain(values: Any) -> list[Any]:
    """JSON has no infinity, which a cost near the largest number can come to."""
    return [None if isinstance(x, float) and not np.isfinite(x) else x for x in values.tolist()]
