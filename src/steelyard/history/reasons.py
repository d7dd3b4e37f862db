"""A history feature's value in words, as the reason for a decision."""

from collections.abc import Sequence
from dataclasses import replace
from math import isnan

from steelyard._support.names import ANSWERS, fold
from steelyard.history.features import Feature
from steelyard.history.log import Log, LogLabels

_MERE_LABELS = {"label", "labels", "target", "class", "y", "outcome"}


def sentence(log: Log, feature: Feature, measures: Sequence[float]) -> str:
    """Such as `terminal: 4 of 11 known outcomes in 7 days were fraud`."""
    subject, aggregate = feature.subject, feature.measures[-1].aggregate
    feature = replace(feature, column="") if feature.role else feature
    if all(map(isnan, measures)) and not aggregate.column:
        also = f" or {feature.column}" if feature.column else ""
        return f"{feature.entity}{also} is missing"
    if aggregate.counts_labels:
        also = f" and {feature.column}" if feature.column else ""
        return f"{subject}{also}: {_of_labels(log, feature, *measures)}"
    words = _of_numbers if aggregate.column else _of_events
    return f"{subject}: {words(log, feature, *measures)}"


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
    return f"1 {noun}" if count == 1 else f"{count:,.0f} {noun}s"


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
