"""History features in a person's words."""

from collections.abc import Sequence
from math import isnan

from steelyard._support.names import ANSWERS, fold
from steelyard.history.features import Feature
from steelyard.history.log import Log, LogLabels

_MERE_LABELS = {"label", "labels", "target", "class", "y", "outcome"}


def sentence(log: Log, feature: Feature, measures: Sequence[float]) -> str:
    """Such as `terminal: 4 of 11 known outcomes in 7 days were fraud`."""
    if all(map(isnan, measures)) and feature.measures[0].statistic == "count":
        return f"{feature.entity} or {feature.column} is missing".replace(" or  is", " is")
    tally = feature.measures[-1].tally
    words = _of_labels if tally.counts_labels else _of_numbers if tally.column else _of_events
    also = f" and {feature.column}" if tally.counts_labels and feature.column else ""
    return f"{feature.entity or 'whole log'}{also}: {words(log, feature, *measures)}"


def positive_word(outcomes: LogLabels) -> str:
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
    window, word = log.timeline.spoken(feature.window), positive_word(log.outcomes)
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
    if isnan(usual := others[0]):
        return f"no earlier {column} in {window}"
    if kind == "change":
        return f"{column} went from {_number(usual)} to {_number(first)} since the last event"
    if usual > 0 and first >= 1.5 * usual:
        relation = f"{_number(round(first / usual, 1))} times"
    else:
        relation = "above" if first > usual else "below" if first < usual else "equal to"
    return f"{column} {_number(first)} is {relation} its mean of {_number(usual)} in {window}"


def _spoken(log: Log, time: float) -> str:
    return log.timeline.spoken(time * log.timeline.unit)


def _counted(count: float, noun: str) -> str:
    return f"{count:,.0f} {noun}" + "s" * (count != 1)


def _number(value: float) -> str:
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e15 else f"{value:.4g}"
