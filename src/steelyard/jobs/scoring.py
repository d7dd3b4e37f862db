"""Decide a stream of batches, with one capacity across all of them."""

import pickle
import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.auto import AutoCostClassifier
from steelyard.auto.outcomes import Decisions, Weighed
from steelyard.decisions.capacity import capacity_limit, flag_gains
from steelyard.decisions.costs import Costs
from steelyard.decisions.decision import expected_costs
from steelyard.decisions.pricing import read_cost_columns
from steelyard.errors import InputError, SteelyardWarning
from steelyard.estimator.runner import Progress
from steelyard.features.profile import DriftWatch
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.ranking import Ranking
from steelyard.jobs.workers import Workers
from steelyard.modelfile import load
from steelyard.numerics.arrays import Floats
from steelyard.tables import Batch, ReadOptions, Table
from steelyard.tables.files import Location

#: Gives a batch's rows to score, and whatever should stay with them until they are decided.
Prepare = Callable[[Batch], tuple[pd.DataFrame, Any]]


@dataclass(frozen=True, eq=False)
class Decided:
    """What became of a batch. Ranks are 0 unless there is a capacity."""

    part: int
    carried: Any
    weighed: Weighed
    decisions: Decisions
    by_stake: NDArray[np.intp] | None = None


class Scorer:
    """A model under the costs and the capacity of one run; None keeps the model's own."""

    def __init__(
        self, model: AutoCostClassifier, costs: Costs | None = None, capacity: float | None = None
    ) -> None:
        names = list(getattr(model, "feature_names_in_", ()))
        self.model, costs = model, model.new_costs(costs)
        self.costs = None if costs is None else model.pricing_under(costs).costs.for_columns(names)
        self.pricing = model.pricing_under(self.costs)
        self.default = model.default_under(self.costs)
        self.capacity = model.capacity if capacity is None else capacity
        self.rows = self.flagged = self.diverted = self.worth_flagging = 0
        self.decided: Counter[Any] = Counter()
        self.expected_cost = 0.0
        self._watch = DriftWatch(model.profile_, model.schema_)
        self._cost_gaps: Counter[str] = Counter()

    @classmethod
    def from_file(cls, path: Path, request: CostRequest, capacity: float | None) -> "Scorer":
        model = load(path)
        if not isinstance(model, AutoCostClassifier):
            raise InputError(
                f"{path} holds a {type(model).__name__}, and commands need a model made by "
                "`steelyard fit` or an AutoCostClassifier. Load this one in Python."
            )
        labels = model.pricing_.costs.labels
        shares = dict(zip(labels, model.pricing_.priors, strict=True))
        flagged = labels[1 - model.default_] if len(labels) == 2 else None
        if request.positive is not None and request.fn is None:
            raise InputError("To change the model's costs, give --fn and --fp with --positive.")
        costs, _ = request.costs(shares, model.pricing_.costs.positive or flagged)
        return cls(model, costs, capacity)

    def open(self, data: Location, options: ReadOptions | None, target: str | None = None) -> Table:
        """A table that has the model's columns, read as they were for the fit."""
        kinds = dict.fromkeys(self.pricing.costs.columns, "number") | self.model.schema_.kinds
        options = options or ReadOptions()
        missing = (*self.model.missing_words_, *options.missing)
        return Table(
            data, replace(options, missing=missing), target=target, kinds=kinds, infer=False
        )

    def decide(
        self, workers: Workers, data: Any, prepare: Prepare, priors: Floats | None = None
    ) -> Iterator[Decided]:
        """Decide each batch of the data, in order.

        Under a capacity, the scores and what they carry wait on disk until every gain is known.
        Given `priors`, the rows with the most at stake are picked too, for the baseline.
        """
        scored = self._score(workers, data, prepare)
        if self.capacity is not None:
            yield from self._within_capacity(scored, self.capacity, priors, workers.progress)
            return
        for part, carried, weighed, gains in scored:
            codes = weighed.expected.argmin(axis=1)
            yield Decided(part, carried, weighed, self._settle(weighed, codes, gains, 0 * codes))

    def _score(
        self, workers: Workers, data: Any, prepare: Prepare
    ) -> Iterator[tuple[int, Any, Weighed, Floats]]:
        parts = workers.each(_weigh, (self.model, self.costs, prepare), data)
        for part, batches in enumerate(parts):
            for carried, weighed, watch, cost_gaps in batches:
                gains = flag_gains(weighed.expected, self.default)[1]
                self._watch.merge(watch)
                if self.costs is None:
                    self._watch.add_gains(gains)
                self._cost_gaps.update(cost_gaps)
                self.rows += len(gains)
                self.worth_flagging += int((gains > 0).sum())
                workers.progress("Scoring rows", self.rows, 0)
                yield part, carried, weighed, gains

    def _within_capacity(
        self,
        scored: Iterable[tuple[int, Any, Weighed, Floats]],
        capacity: float,
        priors: Floats | None,
        progress: Progress,
    ) -> Iterator[Decided]:
        by_stake = priors is not None and bool(self.pricing.costs.columns)
        with _spool() as scores, _spool() as gain_runs, _spool() as stake_runs:
            ranking, stake_ranking = Ranking(gain_runs), Ranking(stake_runs)
            for part, carried, weighed, gains in scored:
                pickle.dump((part, carried, weighed), scores)
                ranking.add(gains)
                if by_stake:
                    stake_ranking.add(self._stakes(weighed, priors)[1])
            limit = capacity_limit(capacity, self.rows)

            def limited(flags: NDArray, gains: Floats, ranks: NDArray) -> NDArray[np.intp]:
                return np.where((ranks <= limit) & (gains > 0), flags, self.default)

            scores.seek(0)
            done = 0
            while done < self.rows:
                part, carried, weighed = pickle.load(scores)
                flags, gains = flag_gains(weighed.expected, self.default)
                ranks, staked = ranking.take(len(gains)), None
                if by_stake:
                    staked = limited(*self._stakes(weighed, priors), stake_ranking.take(len(gains)))
                decisions = self._settle(weighed, limited(flags, gains, ranks), gains, ranks)
                yield Decided(part, carried, weighed, decisions, staked)
                progress("Deciding within the capacity", done := done + len(gains), self.rows)

    def warnings(self) -> list[str]:
        """What the rows so far gave cause to say."""
        found = self._watch.warnings()
        found += [
            f"Cost column {name!r} is missing in {gaps:,} of {self.rows:,} rows. They were priced "
            "at its mean over the training rows of each class."
            for name, gaps in (+self._cost_gaps).items()
        ]
        if self.capacity and self.worth_flagging and not capacity_limit(self.capacity, self.rows):
            found.append(
                f"A capacity of {100 * self.capacity:g}% of {self.rows:,} rows is less than one "
                f"row, so none is flagged, though {self.worth_flagging:,} would be worth it. Give "
                "--capacity as a number of rows, or --capacity none."
            )
        return found

    def _stakes(self, weighed: Weighed, priors: Any) -> tuple[NDArray[np.intp], Floats]:
        return flag_gains(expected_costs(priors[None], weighed.cells), self.default)

    def _settle(self, weighed: Weighed, codes: NDArray, gains: Floats, ranks: NDArray) -> Decisions:
        self.flagged += int((codes != self.default).sum())
        self.diverted += int(weighed.novel.sum())
        decisions = Decisions.of(weighed, self.model.classes_, codes, gains, ranks)
        counts = np.bincount(codes, minlength=len(self.model.classes_)).tolist()
        self.decided += Counter(dict(zip(self.model.classes_.tolist(), counts, strict=True)))
        self.expected_cost += float(decisions.expected_cost.sum())
        return decisions


def _weigh(
    shared: tuple[AutoCostClassifier, Costs | None, Prepare], batches: Iterable[Batch], _: None
) -> Iterator[tuple[Any, Weighed, DriftWatch, dict[str, int]]]:
    model, costs, prepare = shared
    pricing = model.pricing_under(costs)
    for batch in batches:
        frame, carried = prepare(batch)
        if not len(frame):
            continue
        columns = read_cost_columns(pricing.costs, frame)
        gaps = {name: np.flatnonzero(np.isnan(values)) for name, values in columns.items()}
        for name, rows in gaps.items():
            # The model would refuse this too, but it counts rows from the start of the batch.
            if len(rows) and name not in pricing.typical and batch.cells is not None:
                raise InputError(
                    f"Cost column {name!r} is missing in row {batch.rows[frame.index[rows[0]]]}, "
                    "and the fit did not use it, so it cannot be estimated. Fill it in."
                )
        with quietly():
            weighed = model.weigh(frame, costs)
        yield carried, weighed, model.watch(frame, None), {n: len(x) for n, x in gaps.items()}


def quietly() -> warnings.catch_warnings:
    """Hold back the warnings of one batch; `Scorer.warnings` speaks for all of them."""
    return warnings.catch_warnings(action="ignore", category=SteelyardWarning)


@contextmanager
def _spool() -> Iterator[Any]:
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        raise InputError(
            f"Cannot keep the scores in {tempfile.gettempdir()}: {error.strerror or error}. Make "
            "room there, or set TMPDIR to another folder."
        ) from error
