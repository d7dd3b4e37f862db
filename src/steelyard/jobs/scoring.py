"""Decide a stream of batches, with one capacity across all of them."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from steelyard._support.frames import column_names, has_names
from steelyard._support.spool import SpooledBatches
from steelyard.auto import AutoCostClassifier
from steelyard.auto.predictor import Predictor
from steelyard.decisions.allocation import BatchAllocator, Ledger, Ranking
from steelyard.decisions.cost_checks import CostColumnCheck
from steelyard.decisions.costs import Costs
from steelyard.decisions.results import Decisions, Scored
from steelyard.errors import InputError, held_warnings
from steelyard.estimator.runner import Runner
from steelyard.features.drift import DriftMonitor
from steelyard.jobs.history_join import SourceEvents, history_files, join_history, open_with
from steelyard.jobs.source import Source
from steelyard.modelfile import load
from steelyard.numerics.arrays import Floats
from steelyard.numerics.threads import background
from steelyard.tables import ReadOptions
from steelyard.tables.database import Database
from steelyard.tables.table import Batch

#: Gives a batch's rows to score, and whatever should stay with them until they are decided.
Prepare = Callable[[Batch], tuple[pd.DataFrame, Any]]
#: The number of a batch's part, what was carried along, and its scores.
_Waiting = tuple[int, Any, Scored]


def load_model(path: Any) -> AutoCostClassifier:
    model = load(path)
    if not isinstance(model, AutoCostClassifier):
        raise InputError(
            f"{path} holds a {type(model).__name__}, and commands need a model made by "
            "`steelyard fit` or an AutoCostClassifier. Load this one in Python."
        )
    return model


class ScoringRun:
    """One run of a model over a source, under its own costs and capacity or under others.

    `options` say how to read `data`. Other costs may name its columns, such as `fee/month`.
    """

    def __init__(
        self,
        model: AutoCostClassifier,
        costs: Costs | None = None,
        capacity: Any = None,
        in_order: bool = False,
        history: Any = None,
        audit: float | None = None,
        data: Any = None,
        options: ReadOptions | None = None,
    ) -> None:
        options, names = options or ReadOptions(), getattr(model, "feature_names_in_", None)
        if isinstance(costs, Costs) and costs.columns:
            names = _names_in(data, options) or names
        like = pd.DataFrame(columns=names)
        self.model, self.predictor = model, Predictor(model, costs, capacity, like, audit)
        self.policy, self.in_order = self.predictor.policy, in_order
        self.history, self._data = history, data
        self.options = replace(options, missing=(*model.missing_words_, *options.missing))
        self.rows = 0
        self.weights: Floats | None = None  # Of all the rows, in order.
        self.drift = DriftMonitor(model.profile_, model.schema_)
        self._cost_columns = CostColumnCheck(self.policy.pricing.costs)
        self._history_warnings: list[str] = []

    @property
    def ranks(self) -> bool:
        """Whether no row can be decided until all are scored."""
        return bool(self.policy.limits) and not self.in_order

    @property
    def history_files(self) -> list[Path]:
        return history_files(self.history)

    def check_history(self, other: "ScoringRun | None") -> None:
        """The history may be meant for the other run's model alone."""
        if self.model.recipe_ or not (other and other.model.recipe_):
            self.predictor.check_history(self.history)

    def open(self, target: str | None = None, other: "ScoringRun | None" = None) -> Source:
        """The data, with the model's columns, and any other's, read as they were for the fit."""
        runs = [x for x in (other, self) if x]
        self.check_history(other)
        kinds = {name: kind for x in runs for name, kind in x.predictor.kinds.items()}
        source = Source.open(self._data, self.options, target, kinds, infer=False)
        for spec in filter(None, (x.model.recipe_ for x in runs)):
            source = open_with(spec.log, source)
        return source

    def with_history(self, runner: Runner, source: Source) -> tuple[Source, SourceEvents | None]:
        """The source as `decide` needs it: for a model of a log, with each row's history."""
        if (spec := self.model.recipe_) is None:
            return source, None
        source, rows, self._history_warnings = join_history(
            runner, spec, source, self.history, self.options
        )
        return source, rows

    def decide(
        self, runner: Runner, source: Source, prepare: Prepare
    ) -> Iterator[tuple[int, Any, Scored, Decisions]]:
        """Each batch's part, what it carried, its scores and its decisions, in order.

        If they are to be ranked, batches wait on disk until all are scored. Otherwise ranks are 0.
        """
        batches = self.score(runner, source, prepare)
        if not self.ranks:
            ledger: Ledger = defaultdict(float)
            for part, carried, scored in batches:
                codes = self.policy.choose_in_order(scored, ledger)
                yield part, carried, scored, self.predictor.with_figures(scored, codes)
            return
        allocator, ranking = BatchAllocator(self.policy), Ranking()
        waiting, done = SpooledBatches[_Waiting](), 0
        for part, carried, scored in batches:
            waiting.append((part, carried, scored))
            allocator.add(scored)
            ranking.add(self.policy.expected(scored).gains)
        for part, carried, scored in waiting:
            codes, ranks = allocator.take(scored), ranking.take(len(scored))
            yield part, carried, scored, self.predictor.with_figures(scored, codes, ranks)
            done += len(scored)
            runner.progress("Deciding within the capacity", done, self.rows)

    def score(self, runner: Runner, source: Source, prepare: Prepare) -> Iterator[_Waiting]:
        """Each batch's part, what it carried and its scores, with no decisions."""
        parts = source.each(runner, partial(_score, self.predictor, prepare))
        for part, batches in enumerate(parts):
            for carried, scored, drift, amounts in batches:
                self.drift.merge(drift)
                self._cost_columns.add(amounts)
                if self.weights is not None:
                    scored = replace(scored, weights=self.weights[self.rows :][: len(scored)])
                self.rows += len(scored)
                runner.progress("Scoring rows", self.rows, 0)
                yield part, carried, scored

    def warnings(self) -> list[str]:
        """What the rows so far gave cause to say."""
        of_costs = map(str, self._cost_columns.warnings())
        return [*self._history_warnings, *self.drift.warnings(), *of_costs]


def _names_in(data: Any, options: ReadOptions) -> list[str]:
    if isinstance(data, str | os.PathLike):  # Standard input and a query are read only once.
        is_once = data == "-" or options.query is not None or Database.at(data)
        return [] if is_once else Source.open(data, options, infer=False).columns
    return column_names(data) if has_names(data) else list(map(str, getattr(data, "columns", ())))


def _score(
    predictor: Predictor, prepare: Prepare, batches: Iterable[Batch]
) -> Iterator[tuple[Any, Scored, DriftMonitor, dict[str, Floats]]]:
    def scores(batch: Batch, frame: pd.DataFrame) -> Scored:
        try:
            with held_warnings():  # The run speaks for all batches.
                return predictor.score(frame, batch.history_values)
        except InputError as error:  # The model counts from the batch's start, and a file does not.
            if batch.cells is not None and error.row is not None:
                number = batch.rows[error.row - 1]
                error.at_row(number, f"row {number}")
            raise

    def finished(frame: pd.DataFrame, carried: Any, scoring: Future[Scored]) -> Any:
        scored = scoring.result()
        return carried, scored, predictor.drift(frame, scored), predictor.amounts(frame)

    # While a batch is scored, the one before it is checked for drift and the next one is read.
    with background() as submit:
        earlier = None
        for batch in batches:
            frame, carried = prepare(batch)
            if len(frame):
                started = frame, carried, submit(scores, batch, frame)
                if earlier:
                    yield finished(*earlier)
                earlier = started
        if earlier:
            yield finished(*earlier)
