"""What `/metrics` shows: counts, latency, the flag rate and drift."""

from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np
from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    generate_latest,
)

from steelyard.decisions.results import Decisions
from steelyard.errors import InputError
from steelyard.features.drift import DriftMonitor
from steelyard.serve.inputs import Row
from steelyard.serve.served_model import ServedModel
from steelyard.serve.store import Store

#: The flag rate and drift speak of about this many rows, so that a new fault is not drowned.
RECENT_ROWS = 10_000
_ROWS_IN_A_BLOCK = 500
_BYTES_IN_A_BLOCK = 2**22
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """Drift is watched a block of rows at a time, since one row would take longer than deciding."""

    def __init__(self, served: ServedModel, store: Store | None) -> None:
        self._served, self._registry = served, CollectorRegistry()
        predictor, checksum = served.predictor, served.checksum
        self._blocks: deque[tuple[int, DriftMonitor]] = deque()
        self._waiting: list[Row] = []
        self._waiting_bytes = 0
        self._flags: deque[bool] = deque(maxlen=RECENT_ROWS)
        ProcessCollector(registry=self._registry)
        new = self._new
        self._requests = new(Counter, "requests", "Requests answered.", "path", "status")
        self._seconds = new(Histogram, "request_seconds", "Latency.", "path", buckets=_SECONDS)
        self.repeats = new(Counter, "repeats", "Rows that were given their earlier answer.")
        self.labels = new(Counter, "labels", "Labels stored.")
        events = new(Gauge, "history_events", "Events in the store.")
        events.set_function(lambda: store.facts.get("events", 0) if store else 0)
        self._warnings = new(Gauge, "history_warnings", "Faults of the history, as in /model.")
        decided = new(Counter, "decisions", "Rows decided.", "decision")
        self._decided = [decided.labels(x) for x in predictor.policy.pricing.costs.decisions]
        self._rate = new(Gauge, "flag_rate", "The share of recent rows that were flagged.")
        self._drift = new(Gauge, "drift", "1 if recent rows differ from training's.", "column")
        new(Gauge, "model_info", "The model in use.", "checksum").labels(checksum).set(1)
        model = predictor.model
        promised = served.predictor.estimate(in_order=True).flagged_share
        new(Gauge, "promised_flag_rate", "The same in the promise; NaN under other terms.").set(
            promised if predictor.policy is model.policy_ else np.nan
        )

    def _new(self, kind: Any, name: str, text: str, *labels: str, **more: Any) -> Any:
        return kind(name, text, labels, namespace="steelyard", registry=self._registry, **more)

    def answered(self, path: str, status: int, seconds: float) -> None:
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def decided(self, made: Decisions, rows: list[Row], size: int) -> None:
        """`size` is that of the rows' request."""
        for counter, count in zip(self._decided, np.bincount(made.codes).tolist(), strict=False):
            counter.inc(count)
        self._flags.extend((made.codes != self._served.predictor.policy.default).tolist())
        self._waiting += rows
        self._waiting_bytes += size
        if len(self._waiting) >= _ROWS_IN_A_BLOCK or self._waiting_bytes >= _BYTES_IN_A_BLOCK:
            self._fold()

    def _fold(self) -> None:
        rows, self._waiting, self._waiting_bytes = self._waiting, [], 0
        if not rows:
            return
        # Rows that could each be read may still not go together, as 1,5 and 1.5 do not.
        with suppress(InputError):
            watch, count = self._served.predictor.watch(self._served.inputs.frame(rows)), len(rows)
            if self._blocks and self._blocks[-1][0] < _ROWS_IN_A_BLOCK:
                earlier, their_watch = self._blocks.pop()
                watch.merge(their_watch)
                count += earlier
            self._blocks.append((count, watch))
        while sum(count for count, _ in list(self._blocks)[1:]) >= RECENT_ROWS:
            self._blocks.popleft()

    def drift(self) -> dict[str, str | None]:
        """For each watched column, how recent rows differ from training's."""
        self._fold()
        recent = DriftMonitor(
            self._served.predictor.model.profile_, self._served.predictor.model.schema_
        )
        for _, watch in self._blocks:
            recent.merge(watch)
        return recent.changes()

    def text(self) -> bytes:
        self._rate.set(np.mean(self._flags) if self._flags else np.nan)
        history = self._served.history
        self._warnings.set(len(history.warnings()) if history else 0)
        for name, change in self.drift().items():
            self._drift.labels(name).set(change is not None)
        return generate_latest(self._registry)
