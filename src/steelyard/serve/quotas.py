"""Limits per period, counted in the store."""

import time
from dataclasses import replace
from datetime import datetime

import numpy as np

from steelyard.auto.predictor import Predictor
from steelyard.decisions.results import Scored
from steelyard.features.kinds import Date
from steelyard.features.time_column import TimeColumn
from steelyard.numerics.arrays import Flags, Ints
from steelyard.serve.store import Store

FAR_OFF = (
    "This row's time is far from those of training and from today, so it was held to the limit "
    "of the period in which it arrived. Check the sender's clock."
)
_A_YEAR = 366 * 86_400
#: Beyond time zones, and a long weekend in a log that is replayed.
_MOST_AHEAD = 4 * 86_400


class QuotaLedger(dict[tuple[str, int], float]):
    """The places taken, for one request. It starts from what earlier requests took.

    `kept` has the store's name for each limit that outlasts the request.
    """

    def __init__(self, store: Store, kept: dict[str, str]) -> None:
        self._store, self._kept = store, kept

    def __missing__(self, key: tuple[str, int]) -> float:
        name, period = key
        query = "SELECT taken FROM steelyard_quotas WHERE name = ? AND period = ?"
        taken = self._store.value(query, self._kept[name], period) if name in self._kept else 0
        return self.setdefault(key, taken or 0.0)

    def save(self) -> None:
        kept = self._kept
        rows = [(kept[name], period, n) for (name, period), n in self.items() if name in kept]
        self._store.insert("quotas", rows, "(name, period) DO UPDATE SET taken = excluded.taken")


class Quotas:
    """Decides rows within what is left of each limit. A `prefix` gives counts of their own."""

    def __init__(self, predictor: Predictor, store: Store, prefix: str = "") -> None:
        self._policy, self._store = predictor.policy, store
        # A count with no period limits one request, so it is not carried over.
        self._kept = {x.name: prefix + x.name for x in self._policy.limits if x.period}
        model, now = predictor.model, time.time()
        spans = np.ravel([x.span for x in (model.origin_, model.recalibration_) if x and x.span])
        trained = TimeColumn(spans, spans, isinstance(model.clock_, Date)).calendar_times
        if not len(trained) or np.isnan(trained).any():
            trained = np.array([now - 10 * _A_YEAR, now])
        self._earliest = trained.min() - _A_YEAR
        self._latest = trained.max() + _A_YEAR if trained.max() > now + _MOST_AHEAD else -np.inf

    def take(self, scored: Scored) -> tuple[Ints, Flags]:
        """The decisions, and the rows whose times are too far off to open a period of their own."""
        assert scored.times is not None
        now, facts = time.time(), self._store.facts
        far_off, latest = [], max(now, self._latest, facts.get("latest time", now))
        for moment in scored.times.tolist():
            far_off.append(not self._earliest <= moment <= latest + _MOST_AHEAD)
            if moment > latest and not far_off[-1]:
                latest = facts["latest time"] = moment
        if any(far_off):
            local_now = (datetime.fromtimestamp(now) - datetime(1970, 1, 1)).total_seconds()
            scored = replace(scored, times=np.where(far_off, local_now, scored.times))
        ledger = QuotaLedger(self._store, self._kept)
        codes = self._policy.choose_in_order(scored, ledger)
        ledger.save()
        return codes, np.array(far_off)
