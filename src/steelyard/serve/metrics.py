"""What `/metrics` shows: counts, latency, the flag rate, drift and the realised cost."""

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

from steelyard.errors import InputError
from steelyard.features.drift import DriftMonitor
from steelyard.numerics.arrays import Ints
from steelyard.serve.inputs import Row
from steelyard.serve.served_model import ServedModel
from steelyard.serve.store import Store

#: The flag rate and drift speak of about this many rows, so that a new fault is not drowned.
RECENT_ROWS = 10_000
_ROWS_IN_A_BLOCK = 500
_TEXT_IN_A_BLOCK = 2**22
_REALISED = {
    "rows": ("evaluated_rows", "The recorded rows that the realised figures are of."),
    "cost_per_row": ("realised_cost_per_row", "What their decisions cost."),
    "savings": ("realised_savings", "The share of the baseline's cost that they saved."),
}
_SECONDS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)


class Metrics:
    """Drift is counted a block of rows at a time, since one row would take longer than deciding."""

    def __init__(self, served: ServedModel, store: Store | None) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)
        new = self._new
        self._requests = new(Counter, "requests", "Requests answered.", "path", "status")
        self._seconds = new(Histogram, "request_seconds", "Latency.", "path", buckets=_SECONDS)
        self._decisions = new(Counter, "decisions", "Rows decided.", "decision")
        self.repeats = new(Counter, "repeats", "Rows that were given their earlier answer.")
        self.labels = new(Counter, "labels", "Labels stored.")
        self.shadowed = new(Counter, "shadow_rows", "The challenger's decisions.", "result")
        self.reloads = new(Counter, "reloads", "Model files loaded on SIGHUP.", "result")
        events = new(Gauge, "history_events", "Events in the store.")
        events.set_function(lambda: store.facts.get("events", 0) if store else 0)
        self._warnings = new(Gauge, "history_warnings", "Faults of the history, as in /model.")
        self._rate = new(Gauge, "flag_rate", "The share of recent rows that were flagged.")
        self._estimated_rate = new(Gauge, "promised_flag_rate", "The same in the fit's estimate.")
        self._drift = new(Gauge, "drift", "1 if recent rows differ from training's.", "column")
        self._model = new(Gauge, "model_info", "The model in use.", "checksum")
        self._realised = {key: new(Gauge, *named) for key, named in _REALISED.items()}
        self._verdict = new(Gauge, "verdict", "1 for the verdict of /performance.", "verdict")
        self._saving = new(Gauge, "shadow_saving_per_row", "What the challenger would have saved.")
        self.switch_to(served)

    def switch_to(self, served: ServedModel) -> None:
        """Counts go on under a new model. What is measured against its training starts again."""
        self._served, predictor = served, served.predictor
        self._blocks: deque[tuple[int, DriftMonitor]] = deque()
        self._waiting: list[Row] = []
        self._waiting_text = 0
        self._flags: deque[bool] = deque(maxlen=RECENT_ROWS)
        self._decided = list(map(self._decisions.labels, predictor.policy.pricing.costs.decisions))
        self._drift.clear()
        self._model.clear()
        self._model.labels(served.checksum).set(1)
        self._estimated_rate.set(served.estimate.flagged_share if served.estimate else np.nan)

    def _new(self, kind: Any, name: str, text: str, *labels: str, **more: Any) -> Any:
        return kind(name, text, labels, namespace="steelyard", registry=self._registry, **more)

    def answered(self, path: str, status: int, seconds: float) -> None:
        self._requests.labels(path, status).inc()
        self._seconds.labels(path).observe(seconds)

    def decided(self, codes: Ints, rows: list[Row]) -> None:
        for counter, count in zip(self._decided, np.bincount(codes).tolist(), strict=False):
            counter.inc(count)
        self._flags.extend((codes != self._served.predictor.policy.default).tolist())
        self._waiting += rows
        self._waiting_text += sum(len(x) for row in rows for x in row.values() if type(x) is str)
        if len(self._waiting) >= _ROWS_IN_A_BLOCK or self._waiting_text >= _TEXT_IN_A_BLOCK:
            self._count_drift()

    def _count_drift(self) -> None:
        rows, self._waiting, self._waiting_text = self._waiting, [], 0
        if not rows:
            return
        # Rows that could each be read may still not go together, as 5% and $12 do not.
        with suppress(InputError):
            block, count = self._served.predictor.drift(self._served.inputs.frame(rows)), len(rows)
            if self._blocks and self._blocks[-1][0] < _ROWS_IN_A_BLOCK:
                earlier, short_block = self._blocks.pop()
                block.merge(short_block)
                count += earlier
            self._blocks.append((count, block))
        while sum(count for count, _ in list(self._blocks)[1:]) >= RECENT_ROWS:
            self._blocks.popleft()

    def drift(self) -> dict[str, str | None]:
        """For each column, how recent rows differ from training's."""
        self._count_drift()
        model = self._served.predictor.model
        recent = DriftMonitor(model.profile_, model.schema_)
        for _, block in self._blocks:
            recent.merge(block)
        return recent.changes()

    def text(self, performance: dict[str, Any]) -> bytes:
        """`performance` is the latest answer of that route, if there has been one."""
        for key, gauge in self._realised.items():
            gauge.set(np.nan if performance.get(key) is None else performance[key])
        self._verdict.clear()
        if performance:
            self._verdict.labels(performance["verdict"]).set(1)
        against = performance.get("shadow", {}).get("against")
        self._saving.set(against["saving_per_row"] if against else np.nan)
        self._rate.set(np.mean(self._flags) if self._flags else np.nan)
        history = self._served.history
        self._warnings.set(len(history.warnings()) if history else 0)
        for name, change in self.drift().items():
            self._drift.labels(name).set(change is not None)
        return generate_latest(self._registry)
