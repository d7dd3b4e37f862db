"""Decide a stream of batches, with one capacity across all of them."""

import tempfile
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard.auto import AutoCostClassifier
from steelyard.auto.outcomes import Decisions, Weighed
from steelyard.auto.runner import Progress
from steelyard.capacity import capacity_limit, flag_gains, gain_ranks, within_capacity
from steelyard.costs import Costs
from steelyard.decision import expected_costs
from steelyard.errors import InputError, SteelyardWarning
from steelyard.features.profile import DriftWatch
from steelyard.jobs.costs import CostRequest
from steelyard.modelfile import load
from steelyard.pricing import read_cost_columns

Floats = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Decided:
    """A batch and what became of it. Ranks are 0 unless there is a capacity."""

    batch: Any
    weighed: Weighed
    decisions: Decisions
    by_stake: NDArray[np.intp] | None = None


class Scorer:
    """A model under the costs and the capacity of one run; None keeps the model's own."""

    def __init__(
        self, model: AutoCostClassifier, costs: Costs | None = None, capacity: float | None = None
    ) -> None:
        names = list(getattr(model, "feature_names_in_", ()))
        self.model = model
        self.costs = None if costs is None else model.pricing_under(costs).costs.for_columns(names)
        self.pricing = model.pricing_under(self.costs)
        self.default = model.default_under(self.costs)
        self.capacity = model.capacity if capacity is None else capacity
        self.rows = self.flagged = self.diverted = self.worth_flagging = 0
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

    @property
    def kinds(self) -> dict[str, str]:
        """The columns that a table must have, and how to read them."""
        return dict.fromkeys(self.pricing.costs.columns, "number") | self.model.schema_.kinds

    def decide(
        self,
        batches: Callable[[], Iterable[Any]],
        progress: Progress | None = None,
        priors: Floats | None = None,
    ) -> Iterator[Decided]:
        """Decide each batch, which is anything with a `frame`.

        Under a capacity, `batches` is called twice: the scores wait on disk until every gain is
        known. Given `priors`, the rows with the most at stake are picked too, for the baseline.
        """
        progress = progress or (lambda stage, done, total: None)
        if self.capacity is None:
            for batch in batches():
                weighed, gains = self._weigh(batch.frame)
                progress("Scoring rows", self.rows, 0)
                codes = weighed.expected.argmin(axis=1)
                yield Decided(batch, weighed, self._settle(weighed, codes, gains, 0 * codes))
            return

        by_stake = priors is not None and bool(self.pricing.costs.columns)
        with _spool() as spool:
            all_gains, all_stakes = [], []
            for batch in batches():
                weighed, gains = self._weigh(batch.frame)
                progress("Scoring rows", self.rows, 0)
                for part in fields(weighed):
                    np.save(spool, getattr(weighed, part.name))
                all_gains.append(gains)
                if by_stake:
                    all_stakes.append(self._stakes(weighed, priors)[1])
            gains = np.concatenate(all_gains)
            del all_gains
            chosen, ranks = within_capacity(gains, self.capacity), gain_ranks(gains)
            staked = (
                within_capacity(np.concatenate(all_stakes), self.capacity) if by_stake else None
            )

            spool.seek(0)
            rows = slice(0, 0)
            for batch in batches():
                weighed = Weighed(*(np.load(spool) for _ in fields(Weighed)))
                rows = slice(rows.stop, rows.stop + len(weighed.novel))
                flags = flag_gains(weighed.expected, self.default)[0]
                codes = np.where(chosen[rows], flags, self.default)
                stake_codes = None
                if staked is not None:
                    stake_flags = self._stakes(weighed, priors)[0]
                    stake_codes = np.where(staked[rows], stake_flags, self.default)
                decisions = self._settle(weighed, codes, gains[rows], ranks[rows])
                yield Decided(batch, weighed, decisions, stake_codes)
                progress("Deciding within the capacity", rows.stop, self.rows)

    def reasons(self, decided: Decided, count: int) -> NDArray[Any]:
        with _quietly():
            frame, decisions = decided.batch.frame, decided.decisions
            return self.model.reasons(frame, count, decisions=decisions, costs=self.costs)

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

    def _weigh(self, frame: pd.DataFrame) -> tuple[Weighed, Floats]:
        with _quietly():
            weighed = self.model.weigh(frame, self.costs)
        gains = flag_gains(weighed.expected, self.default)[1]
        self.model.watch(frame, gains if self.costs is None else None, self._watch)
        for name, values in read_cost_columns(self.pricing.costs, frame).items():
            self._cost_gaps[name] += int(np.isnan(values).sum())
        self.rows += len(gains)
        self.worth_flagging += int((gains > 0).sum())
        return weighed, gains

    def _stakes(self, weighed: Weighed, priors: Any) -> tuple[NDArray[np.intp], Floats]:
        return flag_gains(expected_costs(priors[None], weighed.cells), self.default)

    def _settle(self, weighed: Weighed, codes: NDArray, gains: Floats, ranks: NDArray) -> Decisions:
        self.flagged += int((codes != self.default).sum())
        self.diverted += int(weighed.novel.sum())
        return Decisions.of(weighed, self.model.classes_, codes, gains, ranks)


def _quietly() -> warnings.catch_warnings:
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
