"""How rows are decided: what `predict --in-order` does, with its state in the store."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress, pairwise
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import locate_one
from steelyard.auto.predictor import Predictor
from steelyard.decisions.cost_checks import rewarded_mistakes
from steelyard.decisions.results import Decisions
from steelyard.errors import held_warnings
from steelyard.history.events import NA, TIME, Events
from steelyard.history.values import HistoryValues
from steelyard.serve.event_store import EventStore
from steelyard.serve.events import widened
from steelyard.serve.inputs import Inputs, Row, SentRow
from steelyard.serve.quotas import FAR_OFF, Quotas
from steelyard.values.cells import value_text
from steelyard.values.numbers import is_missing_word
from steelyard.values.scalar_parsing import FEW_ROWS

_MERGED_IDS = "merged_ids"
_MISSING_COST = (
    "Cost column {!r} is missing. It was priced at its mean over the training rows of each class."
)
_REFUND = "Cost column {!r} is below 0, which would reward a mistake. It was priced as 0."


class ServedModel:
    """One model file in a service.

    `seed` has the events of a history until the store opens, which sets `history` and `quotas`.
    """

    def __init__(self, predictor: Predictor, checksum: str, id_column: str | None) -> None:
        self.predictor, self.checksum = predictor, checksum
        self.seed: Events | None = None
        self.history: EventStore | None = None
        self.quotas: Quotas | None = None
        model, optional = predictor.model, []
        self.log = None if model.recipe_ is None else widened(model.recipe_.log, model)
        if self.log and self.log.uses_labels:
            optional = [x for x in (self.log.outcomes.target, self.log.outcomes.arrival) if x]
        if not hasattr(model, "feature_names_in_"):  # Its columns go by position.
            optional = [f"x{at}" for at in range(model.n_features_in_)]
        kinds = ({id_column: "id"} if id_column else {}) | predictor.needed
        if predictor.audit:  # Its draw reads these too, if a row has them.
            optional += [name for name in predictor.audit_columns if name not in predictor.needed]
        # In the schema's order, a frame of the features alone is scored as it is.
        self.inputs = Inputs(kinds, [*optional, *model.schema_.kinds])
        self.has_state = bool(self.log or predictor.policy.has_periods)
        self.request_limits = [
            x for x in predictor.policy.limits if x.amount and not (x.is_share or x.period)
        ]
        is_as_fitted = predictor.policy is model.policy_
        #: The fit's figures for rows that are decided as they come, under its own costs and limits.
        self.estimate = (model.promise_in_order_ or model.promise_) if is_as_fitted else None
        self._categories = [x for x in model.schema_.columns if x.named_levels]

    def decide(self, sent: Sequence[SentRow], reasons: int) -> Decisions:
        """Give each row its answer: from its history, its probabilities and the policy's limits."""
        rows = [row.cells for row in sent]
        predictor, frame = self.predictor, self.inputs.frame(rows)
        history_values, warnings = None, [list[str]()] * len(rows)
        if self.history:
            self.history.catch_up()
            events, id_warnings = self._events(frame, rows)
            history_values, warnings = _history_values(self.history, events, sent)
            warnings = [own + more for own, more in zip(warnings, id_warnings, strict=True)]
        amounts = predictor.amounts(frame)
        scored = predictor.score(frame, history_values, amounts)
        refunds = rewarded_mistakes(predictor.policy.pricing.costs, amounts)
        missing = {name: np.isnan(values) for name, values in amounts.items()}
        for text, found in ((_REFUND, refunds), (_MISSING_COST, missing)):
            for name, flags in found.items():
                for at in np.flatnonzero(flags):
                    warnings[at] = [*warnings[at], text.format(name)]
        if self.quotas:
            codes, far_off = self.quotas.take(scored)
            for at in np.flatnonzero(far_off):
                warnings[at] = [FAR_OFF, *warnings[at]]
        else:
            codes = predictor.policy.choose_in_order(scored)
        made = predictor.with_figures(scored, codes)
        columns = predictor.added_columns(made, frame, history_values, reasons=reasons)
        for row, own, *values in zip(sent, warnings, *map(_finite, columns.values()), strict=True):
            answer = dict(zip(columns, values, strict=True))
            own = [*own, *self._category_warnings(row.cells)]
            row.answer = json.dumps(answer | {"model": self.checksum, "warnings": own})
        return made

    def dry_run(self, rows: Sequence[Row], reasons: int = 0) -> dict[str, Any]:
        """The added columns of rows with no history, as if each were flagged. Nothing changes."""
        predictor, frame, history_values = self.predictor, self.inputs.frame(rows), None
        if spec := predictor.model.recipe_:
            self._events(frame, rows)
            nothing = np.zeros((len(rows), len(spec.measures)), np.float32)
            history_values = HistoryValues(spec, nothing)
        scored, policy = predictor.score(frame, history_values), predictor.policy
        made = predictor.with_figures(scored, policy.expected(scored).flags)
        return predictor.added_columns(made, frame, history_values, reasons=reasons)

    def _events(self, frame: pd.DataFrame, rows: Sequence[Row]) -> tuple[Events, list[list[str]]]:
        """With the warnings on each row's ids. A few rows are read quickest one by one."""
        log = self.log
        assert log is not None
        if len(rows) > FEW_ROWS:
            with held_warnings() as held:
                events = log.read(frame, log.labels_in(frame))
            if not any(x.code == _MERGED_IDS for x in held):
                return self._in_zone(events), [[]] * len(rows)
        each, warnings = [], []
        for row in rows:
            with held_warnings() as held:
                events, label = log.read_row(row), row.get(log.outcomes.target or "")
                if label is not None and log.uses_labels:
                    events = log.labelled(events, [label], [row.get(log.outcomes.arrival or "")])
            each.append(self._in_zone(events))
            warnings.append([str(x.at_row(1, "this row")) for x in held if x.code == _MERGED_IDS])
        return Events.stacked(each), warnings

    def _in_zone(self, events: Events) -> Events:
        if self.history:
            self.history.check_zone(events)
        return events

    def _category_warnings(self, row: Row) -> Iterator[str]:
        """What a file's warnings say of many rows, for one."""
        missing = self.predictor.model.missing_words_
        for column in self._categories:
            cell = row[column.name]
            code = column.encode_cell(cell)
            if code and not code[0] < len(column.named_levels) and not _is_missing(cell, missing):
                yield (
                    f"Column {column.name!r} has a category that training never saw, or too seldom."
                    f" It was read as {'a missing value' if isnan(code[0]) else 'a rare level'}."
                )


def _is_missing(cell: object, missing: Sequence[str]) -> bool:
    if missing and locate_one(value_text(cell), missing) is not None:
        return True
    return cell is None or cell != cell or (isinstance(cell, str) and is_missing_word(cell))


def _history_values(
    history: EventStore, events: Events, rows: Sequence[SentRow]
) -> tuple[HistoryValues, list[list[str]]]:
    """A row must not see a later request's events, so one that is out of order is added apart."""
    times, requests = events[TIME], [row.request for row in rows]
    ids = np.array([NA if row.id is None else row.id for row in rows])
    if requests[0] == requests[-1] or (np.diff(times) >= 0).all():
        return history.measure(events, ids)
    edges = [0, *np.flatnonzero(np.diff(requests)) + 1]
    earliest, latest = np.minimum.reduceat(times, edges), np.maximum.reduceat(times, edges)
    starts = compress(edges[1:], earliest[1:] < np.maximum.accumulate(latest)[:-1])
    parts = (slice(*ends) for ends in pairwise([0, *starts, len(times)]))
    found = [history.measure(events.take(part), ids[part]) for part in parts]
    values = replace(found[0][0], measures=np.vstack([own.measures for own, _ in found]))
    return values, [texts for _, own in found for texts in own]


def _finite(values: Any) -> list[Any]:
    """JSON has no infinity, which a cost near the largest number can come to."""
    return [None if isinstance(x, float) and not np.isfinite(x) else x for x in values.tolist()]
