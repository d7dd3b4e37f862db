"""The history of each row of a source, worked out from columns that wait on disk."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from steelyard._support.names import locate, locate_one
from steelyard._support.spool import Spool
from steelyard.errors import (
    SteelyardWarning,
    errors_within,
    held_warnings,
    rows_numbered,
    warn,
)
from steelyard.estimator.runner import Runner
from steelyard.features.time_column import SplitDate
from steelyard.history.checks import history_warnings
from steelyard.history.events import LABEL, TIME, UNLABELLED, Events
from steelyard.history.joining import is_cold_start, joined, no_labels, read_history
from steelyard.history.label_maturity import find_immature_labels
from steelyard.history.log import Log
from steelyard.history.rolling import Values
from steelyard.history.spec import HistorySpec
from steelyard.history.values import HistoryValues
from steelyard.jobs.source import Source
from steelyard.numerics.arrays import Flags
from steelyard.tables import ReadOptions
from steelyard.tables.files import find_files, is_url
from steelyard.tables.labels import Labels
from steelyard.tables.table import Batch


@dataclass(frozen=True)
class SourceEvents:
    """A source's events, and how many of them each of its parts has."""

    events: Events
    part_rows: list[int]


def read_events(
    runner: Runner, source: Source, log: Log, labels: Labels | None = None, name: str = ""
) -> SourceEvents:
    """The labels are in the source's target, or else in the column that the log names.

    `name` is put before a message about the rows.
    """
    part_rows: list[int] = []
    said = set()

    def batches() -> Iterator[Events]:
        for part in source.each(runner, partial(_read, log, source.target, labels, name)):
            part_rows.append(0)
            for events, warnings in part:
                for warning in (x for x in warnings if (x.code, x.column) not in said):
                    said.add((warning.code, warning.column))
                    warn(warning.within(name))
                part_rows[-1] += len(events)
                runner.progress("Reading the log", sum(part_rows), 0)
                yield events
        source.refuse_empty(sum(part_rows))

    return SourceEvents(Events.spilled(batches()), part_rows)


def _read(
    log: Log, target: str | None, labels: Labels | None, name: str, batches: Iterable[Batch]
) -> Iterator[tuple[Events, list[SteelyardWarning]]]:
    for batch in batches:
        y = log.labels_in(batch.frame) if target is None else batch.frame[target]
        if labels is not None and y is not None:
            y = y.astype(str).map(labels.classes)
        with errors_within(name), held_warnings() as held, rows_numbered(batch.rows):
            events = log.read(batch.frame, y)
        yield events, held


def open_with(log: Log, source: Source) -> Source:
    """Have the labels' times, which a file may lack, read as its other times are."""
    at = locate_one(log.outcomes.arrival, source.columns)
    if source.table and log.outcomes.arrival is not None and at is not None:
        inference, name = source.table.inference, source.columns[at]
        inference.kinds[name] = log.timeline.column.reads
        if not isinstance(log.timeline.column, SplitDate):
            inference.formats[name] = inference.formats[source.column(log.time)]
    return source


def history_files(history: Any) -> list[Path]:
    """Those that no output may replace. A pipe is left unread."""
    if not _is_path(history) or is_url(os.fspath(history)):
        return []
    path = Path(history).expanduser()
    is_one = os.fspath(history) == "-" or (path.exists() and not path.is_dir())
    return [path] if is_one else find_files(os.fspath(history), path)


def _is_path(history: Any) -> bool:
    return isinstance(history, str | os.PathLike) and not is_cold_start(history)


def open_history(log: Log, history: Any, options: ReadOptions, target: str | None = None) -> Source:
    """`target` is another name for its labels."""
    source = Source.open(history, options.of_history(), None, log.kinds, infer=False)
    source = open_with(log, source)
    if log.uses_labels:
        names = [x for x in (log.outcomes.target, target) if x is not None]
        found = [at for x in names for at in locate([x], source.columns) if at is not None]
        if not found:
            raise no_labels(log).within(_in_history(source))
        source.target = source.columns[found[0]]
    return source


def _in_history(source: Source) -> str:
    return f"In the history, {source.name}" if source.name else "In the history"


def join_history(
    runner: Runner, spec: HistorySpec, source: Source, history: Any, options: ReadOptions
) -> tuple[Source, SourceEvents, list[str]]:
    """The source with a `history_values` in each batch, its events, and the warnings on both."""
    log = spec.log
    with held_warnings() as held:
        if not (_is_path(history) or hasattr(history, "to_delayed")):
            earlier = read_history(log, history)
        else:
            opened = open_history(log, history, options, source.target)
            earlier = read_events(runner, opened, log, name=_in_history(opened)).events
        rows = read_events(runner, source, log, name=source.name)
    events = joined(log, earlier, rows.events, spec.reach)
    measures, done = _Measures(len(spec.measures), []), 0
    for places, values in spec.measure_blocks(events, rows.events):
        measures.blocks.append((places, Spool().append(values)))
        done += len(places)
        runner.progress("Working out the history", done, measures.width)
        del values
    source = source.amended(partial(_with_history, spec), measures, rows.part_rows)
    return source, rows, list(map(str, (*held, *history_warnings(spec, earlier, rows.events))))


def without_immature_labels(
    spec: HistorySpec, source: Source, rows: SourceEvents
) -> tuple[Source, int, list[str]]:
    """The source less the labels that are still due, how many those are, and a note on them."""
    events = rows.events
    if not (immature := find_immature_labels(spec.log, events, spec.prior)):
        return source, 0, []
    due = (events[TIME] > immature.after) & (events[LABEL] != UNLABELLED)
    source = source.amended(partial(_without_labels, str(source.target)), due, rows.part_rows)
    return source, int(due.sum()), [immature.note]


def _without_labels(target: str, batch: Batch, due: Flags) -> Batch:
    labels = batch.frame[target].astype(object).mask(due)
    return replace(batch, frame=batch.frame.assign(**{target: labels}))


def _with_history(spec: HistorySpec, batch: Batch, measures: Values) -> Batch:
    return replace(batch, history_values=HistoryValues(spec, measures))


@dataclass(frozen=True)
class _Measures:
    """(rows, measures) on disk, a few measures to a file."""

    width: int
    blocks: list[tuple[list[int], Spool]]

    def __getitem__(self, rows: slice) -> Values:
        measures = np.empty((rows.stop - rows.start, self.width), np.float32, order="F")
        for places, spool in self.blocks:
            measures[:, places] = spool[rows]
        return measures
