"""The kinds of history feature: what each is made of, its formula and its name."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard._support.state import require
from steelyard.history.rolling import Aggregate, Measure, Values
from steelyard.history.timeline import MOST_TICKS, Timeline

#: A rate is drawn to the log's own as if by this many labels.
PRIOR_LABELS = 2.0
#: What stands in for an aggregate, to ask for the row's own number.
OWN = "own"


@dataclass(frozen=True)
class Feature:
    """One number about the past of a row's entity, or with `entity` "" of the whole log.

    Attributes
    ----------
    kind : a key of `KINDS`.
    window : how many ticks it looks back.
    column : the number, category or other entity that it is about, if any.
    baseline : the longer window with which it compares, if any.
    """

    kind: str
    entity: str
    window: int
    column: str = ""
    baseline: int = 0

    @property
    def role(self) -> str:
        """The other entity in whose column the id is looked up: a sender's past as a receiver."""
        return "" if "{column}" in KINDS[self.kind].name else self.column

    @property
    def subject(self) -> str:
        return f"{self.entity} as {self.role}" if self.role else self.entity or "whole log"

    @property
    def measures(self) -> list[Measure]:
        """What its formula takes."""
        own = (self.entity,) if self.entity else ()
        by, asked_by = ((self.role,), own) if self.role else (own, ())
        measures = []
        for need in KINDS[self.kind].needs:
            if need == OWN:
                measures.append(Measure(Aggregate((), OWN, self.column), "last", 0))
                continue
            of, statistic, *others = need.split()
            columns = tuple(sorted((*by, self.column))) if "pair" in others else by
            aggregate = Aggregate(columns, of, self.column if of == "numbers" else "", asked_by)
            window = self.baseline if "baseline" in others else self.window
            measures.append(Measure(aggregate, statistic, window))
        return measures

    @property
    def topic(self) -> str:
        """Features of one topic say much the same, and make one reason."""
        entity, column = self.subject, "" if self.role else self.column
        if self.measures[0].aggregate.counts_labels:
            return f"{entity} and {column}: known labels" if column else f"{entity}: known labels"
        return f"{entity}: past {column}" if column else f"{entity}: earlier events"

    @property
    def rises_with_row(self) -> bool:
        """Whether it takes the row's own value of its column. Each that does rises with it."""
        return OWN in KINDS[self.kind].needs

    def name(self, timeline: Timeline) -> str:
        words = KINDS[self.kind].name.format(
            column=self.column,
            window=timeline.short(self.window),
            baseline=timeline.short(self.baseline),
        )
        return f"{self.subject}: {words}"

    def _check_state(self) -> None:
        require(
            self.kind in KINDS
            and all(type(x) is int and 0 <= x <= MOST_TICKS for x in (self.window, self.baseline)),
            "a history feature has a known kind and a window",
        )


@dataclass(frozen=True)
class Constants:
    """What a formula may use beside its measures.

    Attributes
    ----------
    window, baseline : the feature's, in the unit of its times.
    prior : the share of positives in training.
    least_spread : added to a number's spread, so that a constant past gives a finite score.
    """

    window: float
    baseline: float
    prior: float
    least_spread: float


@dataclass(frozen=True)
class FeatureKind:
    """Each of `needs` is what is counted and a statistic, of the entity and over the window; or
    with a third word, of the `pair` of entity and column, or over the `baseline`."""

    name: str
    needs: tuple[str, ...]
    formula: Callable[..., Values] = lambda _, measure: measure


def _waited(constants: Constants, time: Values, count: Values) -> Any:
    """With nothing in the window, the wait is at least that long."""
    return np.where(count == 0, constants.window, time)


def _rate(constants: Constants, positives: Values, known: Values) -> Any:
    return (positives + PRIOR_LABELS * constants.prior) / (known + PRIOR_LABELS)


def _pace(constants: Constants, recent: Values, longer: Values) -> Any:
    return (recent + 1) / (longer * (constants.window / constants.baseline) + 1)


def _over(top: Values, bottom: Values) -> Any:
    return top / np.where(bottom > 0, bottom, np.nan)


def _score(constants: Constants, number: Values, mean: Values, spread: Values) -> Any:
    return (number - mean) / (spread + constants.least_spread)


_LABELS = ("positives count", "known count")
KINDS = {
    "count": FeatureKind("events in {window}", ("events count",)),
    "since": FeatureKind(
        "time since last event, up to {window}", ("events since", "events count"), _waited
    ),
    "pace": FeatureKind(
        "pace in {window} against {baseline}", ("events count", "events count baseline"), _pace
    ),
    "mean": FeatureKind("mean {column} in {window}", ("numbers mean",)),
    "spread": FeatureKind("spread of {column} in {window}", ("numbers spread",)),
    "ratio": FeatureKind(
        "{column} over its mean in {window}",
        (OWN, "numbers mean"),
        lambda _, number, mean: _over(number, mean),
    ),
    "score": FeatureKind(
        "{column} in spreads from its mean in {window}",
        (OWN, "numbers mean", "numbers spread"),
        _score,
    ),
    "change": FeatureKind(
        "change in {column} since last event, up to {window}",
        (OWN, "numbers last"),
        lambda _, number, last: number - last,
    ),
    "trend": FeatureKind(
        "trend of {column} in {window} against {baseline}",
        ("numbers mean", "numbers mean baseline", "numbers spread baseline"),
        _score,
    ),
    "seen": FeatureKind("events with this {column} in {window}", ("events count pair",)),
    "new": FeatureKind(
        "this {column} is new in {window}",
        ("events count pair",),
        lambda _, seen: 1 - np.minimum(seen, 1),
    ),
    "share": FeatureKind(
        "share of events with this {column} in {window}",
        ("events count pair", "events count"),
        lambda _, seen, count: _over(seen, count),
    ),
    "acquainted": FeatureKind(
        "time since first event with this {column}, up to {window}",
        ("events age pair", "events count pair"),
        lambda _, age, seen: np.where(seen == 0, 0, age),
    ),
    "positives": FeatureKind("positives in {window}", _LABELS, lambda _, count, known: count),
    "rate": FeatureKind("rate of positives in {window}", _LABELS, _rate),
    "joint": FeatureKind(
        "rate of positives with this {column} in {window}",
        ("positives count pair", "known count pair"),
        _rate,
    ),
    "latest": FeatureKind(
        "time since last positive, up to {window}",
        (*_LABELS, "positives since"),
        lambda constants, count, _, since: _waited(constants, since, count),
    ),
    "earliest": FeatureKind(
        "time since first positive, up to {window}",
        (*_LABELS, "positives age"),
        lambda constants, count, _, age: _waited(constants, age, count),
    ),
    "cleared": FeatureKind(
        "time from last positive to last label, up to {window}",
        (*_LABELS, "positives since", "known since"),
        lambda constants, count, _, since, label: _waited(constants, since - label, count),
    ),
}
