"""The history of some rows, as a model takes it and as a reason tells it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from math import isnan
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import as_table, to_pandas
from steelyard._support.names import ANSWERS, fold
from steelyard.errors import warn
from steelyard.history.checks import history_warnings
from steelyard.history.events import Events
from steelyard.history.features import Feature
from steelyard.history.joining import joined, read_history
from steelyard.history.log import Log, LogLabels
from steelyard.history.rolling import Values
from steelyard.history.spec import HistorySpec
from steelyard.numerics.arrays import Floats

_MERE_LABELS = {"label", "labels", "target", "class", "y", "outcome"}


def events_and_rows(spec: HistorySpec, X: Any, y: Any, history: Any) -> tuple[Events, Events]:
    """All that matters to some rows, and those rows. A history is checked unless it is `Events`."""
    X, log, is_trusted = as_table(X), spec.log, isinstance(history, Events)
    rows = log.read(X, log.labels_in(X) if y is None else y)
    earlier = history if is_trusted else read_history(log, history)
    events = joined(log, earlier, rows, spec.reach)
    for warning in () if is_trusted else history_warnings(spec, earlier, rows):
        warn(warning)
    return events, rows


@dataclass(frozen=True, eq=False)
class HistoryValues:
    """(rows, measures), from `HistorySpec.measure` or `OnlineAggregator.measure`."""

    spec: HistorySpec
    measures: Values

    @classmethod
    def of(cls, spec: HistorySpec, X: Any, history: Any, y: Any = None) -> "HistoryValues":
        """Of rows in memory, which are also each other's history, with `y` or their own labels."""
        return cls(spec, spec.measure(*events_and_rows(spec, X, y, history)))

    def __getitem__(self, rows: Any) -> "HistoryValues":
        return HistoryValues(self.spec, self.measures[rows])

    @cached_property
    def values(self) -> Values:
        return self.spec.values(self.measures)

    def beside(self, features: Any) -> pd.DataFrame:
        """The table's own features, and then the history's."""
        own = to_pandas(features).reset_index(drop=True)
        return pd.concat([own, pd.DataFrame(self.values, columns=self.spec.names)], axis=1)

    def by_topic(self, attributions: Floats) -> Floats:
        """With each topic's total given to its strongest feature."""
        totals, rows = np.zeros_like(attributions), np.arange(len(attributions))
        for own in self.spec.topics:
            part = attributions[:, own]
            totals[rows, own[part.argmax(axis=1)]] = part.sum(axis=1)
        return totals

    def sentence(self, row: int, feature: int) -> str:
        spec = self.spec
        measures = self.measures[row, spec.inputs[feature]].tolist()
        return sentence(spec.log, spec.features[feature], measures)


def sentence(log: Log, feature: Feature, measures: Sequence[float]) -> str:
    """Such as `terminal: 4 of 11 known outcomes in 7 days were fraud`."""
    subject = feature.subject
    feature = replace(feature, column="") if feature.role else feature
    if all(map(isnan, measures)) and feature.measures[0].statistic == "count":
        return f"{feature.entity} or {feature.column} is missing".replace(" or  is", " is")
    aggregate = feature.measures[-1].aggregate
    words = (
        _of_labels if aggregate.counts_labels else _of_numbers if aggregate.column else _of_events
    )
    also = f" and {feature.column}" if aggregate.counts_labels and feature.column else ""
    return f"{subject}{also}: {words(log, feature, *measures)}"


def _positive_word(outcomes: LogLabels) -> str:
    """The rare label; or for one such as 1, the name of its column if that says something."""
    rare = [label for at, label in enumerate(outcomes.classes) if at != outcomes.usual]
    if len(rare) != 1:
        return f"not {outcomes.classes[outcomes.usual]}"
    if fold(rare[0]) not in (*ANSWERS, "-1"):
        return str(rare[0])
    if not ANSWERS.get(fold(rare[0])):
        return f"labelled {rare[0]}"
    target = outcomes.target or "label"
    return "positive" if fold(target) in _MERE_LABELS else target.removeprefix("is_")


def _of_labels(log: Log, feature: Feature, positives: float, known: float, *times: float) -> str:
    window, word = log.timeline.spoken(feature.window), _positive_word(log.outcomes)
    if not known:
        return f"no outcome became known in {window}"
    text = (
        f"{positives:,.0f} of {_counted(known, 'known outcome')} in {window} "
        f"{'was' if positives == 1 else 'were'} {word}"
    )
    if not (positives and times):
        return text
    if feature.kind == "cleared" and times[0] == times[1]:
        return f"{text}, the latest among them" if known > positives else text
    which = "first" if feature.kind == "earliest" else "last"
    return f"{text}, the {which} known {_spoken(log, times[0])} ago"


def _of_events(log: Log, feature: Feature, first: float, second: float = 0) -> str:
    window, column = log.timeline.spoken(feature.window), feature.column
    if isnan(first) and isnan(second):
        return f"{column or 'its id'} is missing"
    if column:
        if isnan(first) and feature.kind == "share":
            return f"{column} is missing"
        if not (second if feature.kind == "acquainted" else first):
            return f"first event with this {column} in {window}"
        if feature.kind == "acquainted":
            return f"first met this {column} {_spoken(log, first)} ago"
        among = f"{first:,.0f} of {_counted(second, 'event')}" if second else ""
        return f"{among or _counted(first, 'event')} in {window} had this {column}"
    if feature.kind == "since" and second:
        return f"{_spoken(log, first)} since the last event"
    if feature.kind == "since" or not first:
        return f"no earlier event in {window}"
    text = f"{_counted(first, 'earlier event')} in {window}"
    if feature.kind == "pace":
        return f"{text}, against {second:,.0f} in {log.timeline.spoken(feature.baseline)}"
    return text


def _of_numbers(log: Log, feature: Feature, first: float, *others: float) -> str:
    window, column, kind = log.timeline.spoken(feature.window), feature.column, feature.kind
    if kind in ("mean", "spread", "trend"):
        if isnan(first):
            return f"too few earlier values of {column} in {window}"
        if kind == "spread":
            return f"{column} varied by about {_number(first)} in {window}"
        text = f"{column} averaged {_number(first)} in {window}"
        longer = log.timeline.spoken(feature.baseline)
        return f"{text}, against {_number(others[0])} in {longer}" if others else text
    if isnan(first):
        return f"{column} is missing"
    if isnan(before := others[0]):
        return f"no earlier {column} in {window}"
    if kind == "change":
        return f"{column} went from {_number(before)} to {_number(first)} since the last event"
    if before > 0 and first >= 1.5 * before:
        relation = f"{_number(round(first / before, 1))} times"
    else:
        relation = "above" if first > before else "below" if first < before else "equal to"
    return f"{column} {_number(first)} is {relation} its mean of {_number(before)} in {window}"


def _spoken(log: Log, time: float) -> str:
    return log.timeline.spoken(time * log.timeline.unit)


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + "s" * (count != 1)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
