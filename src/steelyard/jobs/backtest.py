"""Replay a log as it would have been run, with a refit every so often."""

from contextlib import suppress
from copy import copy
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import check_length, has_names, to_pandas
from steelyard._support.names import locate_one
from steelyard.auto import AutoCostClassifier
from steelyard.auto.evaluation import Evaluation, evaluate_decided
from steelyard.auto.predictor import Predictor
from steelyard.auto.recalibration import recent_rows
from steelyard.auto.refit import refit, training_kinds
from steelyard.decisions.limits import as_capacity, period_numbers
from steelyard.errors import InputError, held_warnings, recorded_warnings, warn
from steelyard.estimator.runner import Runner
from steelyard.evaluation.findings import EvaluationPlan
from steelyard.evaluation.levels import Calendar
from steelyard.evaluation.paired import Champion, PairedComparison
from steelyard.evaluation.rows import LabelledRows
from steelyard.features.kinds import Date
from steelyard.features.time_column import named_times, read_time_column, spell_time
from steelyard.history.events import ARRIVAL, NEVER
from steelyard.history.label_maturity import typical_wait
from steelyard.history.timeline import TICKS_A_SECOND, Timeline
from steelyard.history.values import HistoryValues
from steelyard.jobs.cluster import runner_for
from steelyard.jobs.fit import with_categories
from steelyard.jobs.refit import as_classes
from steelyard.jobs.source import Source
from steelyard.numerics.arrays import Ints
from steelyard.numerics.time_span import TimeSpan
from steelyard.tables.labels import Labels, count_labels
from steelyard.values.labels import NO_LABEL
from steelyard.values.records import conformed

_MOST_REFITS = 500


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Backtest(Evaluation):
    """An evaluation of the decisions that were replayed. Each of its `findings.periods` is the
    time from one refit to the next.

    Attributes
    ----------
    refits : how many models followed the first.
    replayed : for each row that was decided, by its position in the table: its `period`, its
        `decision`, and that of the model that was `never_refitted`.
    """

    refits: int
    replayed: pd.DataFrame

    @property
    def never_refitted(self) -> PairedComparison:
        """What the first model would have cost throughout, and what refitting saves on that."""
        return self.findings.rivals["never_refitted"]


def backtest(
    model: AutoCostClassifier,
    X: Any,
    y: Any,
    *,
    every: Any,
    start: Any = None,
    label_delay: Any = None,
    in_order: bool = False,
    client: Any = None,
) -> Backtest:
    """What the decisions would have cost with a refit every so often, and with none.

    Each refit has the model's settings, the rows before it and the labels known by then. The
    result goes to any report function.

    Parameters
    ----------
    model : a fitted `AutoCostClassifier` with a time column. It is left as it is.
    X, y : the log, with the model's training rows if refits are to learn from them.
    every : str, timedelta or number
        The time between refits, such as "30d".
    start : date or number, optional
        When the replay begins. By default as soon as the model could have been fitted, or half way
        if it has seen nearly all the rows. A model that has seen later rows is fitted anew first.
    label_delay : str, timedelta or number, optional
        How long a label takes to arrive, for a model that does not know.
    in_order : bool, default=False
        Under a capacity, decide each row as it comes, and not each period's best rows.
    client : distributed.Client, optional
        Runs the refits on its cluster.

    Examples
    --------
    >>> from steelyard.datasets import simulate_loans
    >>> X = simulate_loans(2000)[["applied", "amount", "income", "arrears", "outcome"]]
    >>> y = X.pop("outcome")
    >>> model = AutoCostClassifier(time="applied", method="lda").fit(X[:1000], y[:1000])
    >>> backtest(model, X, y, every="100d").refits
    1
    """
    if not isinstance(model, AutoCostClassifier):
        raise InputError(f"backtest takes an AutoCostClassifier, not a {type(model).__name__}.")
    schedule = Schedule(every, start, label_delay, in_order)
    with runner_for(client) as runner:
        formats = {name: kind.column_format for name, kind in training_kinds(model).items()}
        return replay(model, conformed(X, formats), y, schedule, runner)


@dataclass(frozen=True)
class Schedule:
    """As `backtest` takes them."""

    every: Any
    start: Any = None
    label_delay: Any = None
    in_order: bool = False


def backtest_sources(
    model: AutoCostClassifier, sources: list[Source], schedule: Schedule, runner: Runner
) -> Backtest:
    """The rows of all the sources make one log, which is held in memory."""
    frames, notes = [], []
    for source in sources:
        frame = pd.concat([batch.frame for batch in source.batches()], ignore_index=True)
        column, target = frame.pop(source.target), str(source.target)
        with source.naming():
            labels = Labels.known(count_labels(column), target, model.label_map_)
        frames.append(frame.set_index(as_classes(column, labels)))
        notes += source.notes
    *earlier, latest = frames
    rows = pd.concat([*(_without_copies(frame, latest) for frame in earlier), latest])
    with sources[-1].naming():
        X = with_categories(rows.reset_index(drop=True))
        found = replay(model, X, rows.index.to_numpy(), schedule, runner)
    return replace(found, source=sources[-1].name, warnings=[*notes, *found.warnings])


def _without_copies(history: pd.DataFrame, rows: pd.DataFrame) -> pd.DataFrame:
    """A history may hold the rows themselves, as for `predict`. Each must be replayed once."""
    shared = history.columns.intersection(rows.columns)
    if shared.empty:
        return history
    both = pd.concat([history[shared], rows[shared]])  # Gives each column one type.
    hashes = pd.util.hash_pandas_object(both, index=False).to_numpy()
    return history[~np.isin(hashes[: len(history)], hashes[len(history) :])]


class _Log:
    """The rows with their times in ticks, and what was known of them at any moment."""

    def __init__(self, model: AutoCostClassifier, X: Any, y: Any, label_delay: Any) -> None:
        if model.clock_ is None or not has_names(X):
            raise InputError(
                "A backtest replays rows in order of time, and this model has no time column. "
                "Fit it with --time (time= in Python)."
            )
        self.model, self.X, name = model, to_pandas(X).reset_index(drop=True), model.clock_.name
        self.codes = model.label_map_.codes(y, model.target_name_)
        check_length("y", self.codes, len(self.X))
        cells = named_times(self.X, name, "which gives each row's time")
        self.column = read_time_column(cells, name, model.clock_)
        self._log = log = model.recipe_.log if model.recipe_ else None
        self.timeline = log.timeline if log else Timeline.fit(name, cells)
        self.times = self.timeline.read(cells, name)
        if missing := int((self.times == NEVER).sum()):
            warn(f"Left out: {missing:,} rows in which {name!r} is empty.")
        self.span = TimeSpan.of(self.times[self.times != NEVER])

        self._events = log.read(self.X, self.labels(self.codes)) if log else None
        self.knows_delay = label_delay is not None or bool(log and log.uses_labels)
        if label_delay is not None and log and log.uses_labels:
            raise InputError("The model knows when its labels arrive. Leave out the label delay.")
        self._delay = self.timeline.ticks_in(label_delay or 0, "The label delay")

    def labels(self, codes: Ints) -> pd.Series:
        return pd.Series(self.model.classes_[codes], dtype=object).where(codes != NO_LABEL)

    def wait(self, moment: int) -> int:
        """How long labels took, by those that had arrived before the moment."""
        log, events = self._log, self._events
        if log is None or events is None or not log.uses_labels:
            return self._delay
        if ARRIVAL in events.fields:
            events = events.where(events[ARRIVAL] < moment)
        return typical_wait(log, events)

    def training_rows_at(self, moment: int) -> tuple[pd.DataFrame, pd.Series]:
        """The rows before the moment, with the labels that could be learnt from by then."""
        before = self.times < moment
        codes = np.where(self.times < moment - self.wait(moment), self.codes, NO_LABEL)
        X = self.X[before]
        if self._log and self._events is not None and (column := self._log.outcomes.arrival):
            arrivals = self._events[ARRIVAL]
            is_late = (arrivals >= moment) & (arrivals != NEVER)
            # Where only positives are reported, a row that is still to be reported looks negative.
            only_positives = ((codes != NO_LABEL) & (arrivals == NEVER)).any()
            unreported = self.model.policy_.negative if only_positives else NO_LABEL
            codes = np.where(is_late & (codes != NO_LABEL), unreported, codes)
            column = X.columns[locate_one(column, X.columns)]
            X = X.assign(**{column: X[column].mask((is_late | (codes == NO_LABEL))[before])})
        return X, self.labels(codes[before])

    def model_ready(self) -> int | None:
        """When the given model could first have been fitted, if it says what it has seen."""
        spans = [x.span for x in (self.model.origin_, self.model.recalibration_) if x and x.span]
        if not spans:
            return None
        is_seen = self.column.local <= np.max(spans)
        if not is_seen.any():
            return int(self.span.first)
        last = int(self.times[is_seen].max())
        return last + self.wait(last) + 1

    def spelled(self, rows: Ints) -> str:
        """The first of their times; a Unix time as its date."""
        first = rows[self.times[rows].argmin()]
        if np.isfinite(date := self.column.calendar_times[first]):
            return spell_time(date, dated=True)
        return spell_time(self.column.local[first], dated=False)


def replay(
    model: AutoCostClassifier, X: Any, y: Any, schedule: Schedule, runner: Runner
) -> Backtest:
    with recorded_warnings() as warned:
        model, notes = _on_fixed_terms(model)
        log = _Log(model, X, y, schedule.label_delay)
        every = log.timeline.ticks_in(schedule.every, "The time between refits")
        start, is_ready = _start(log, schedule.start, every)
        moments, periods = _periods(log, start, every)
        given, dates = [model] if is_ready else [], list(map(log.spelled, periods))
        fitted = runner.run("Refitting", _fit_at, log, moments[len(given) :])
        models = _models_in_use(given + fitted, dates)

        predictor, cold = Predictor(model), "none" if model.recipe_ else None
        known = recent_rows(predictor, log.X, log.labels(log.codes), None, None, cold)
        batches, first_decided = [], []
        for done, (own, rows) in enumerate(zip(models, periods, strict=True)):
            runner.progress("Deciding", done, len(periods))
            decided = _decide(own, log, known.take(rows), schedule.in_order)
            batches.append(decided)
            if own is not models[0]:
                decided = _decide(models[0], log, decided, schedule.in_order)
            first_decided.append(decided.decided)
    refits, names = len(set(map(id, models))) - 1, [f"from {date}" for date in dates]
    starts = np.array([log.column.local[rows].min() for rows in periods])
    kept = np.concatenate(first_decided)
    champions = {"never_refitted": Champion("", kept)}
    plan = EvaluationPlan(champions=champions, calendar=Calendar(None, starts, names))
    found = evaluate_decided(model, predictor.policy, batches, plan, schedule.in_order)
    replayed = {
        "period": np.repeat(names, list(map(len, periods))),
        "decision": predictor.decision_names[np.concatenate([x.decided for x in batches])],
        "never_refitted": predictor.decision_names[kept],
    }
    notes = [*_in_words(log, dates[0], is_ready, refits, every), *notes]
    found = replace(found, notes=[*notes, *found.notes], warnings=[*warned, *found.warnings])
    return Backtest(
        **vars(found),
        refits=refits,
        replayed=pd.DataFrame(replayed, pd.Index(np.concatenate(periods), name="position")),
    )


def _on_fixed_terms(model: AutoCostClassifier) -> tuple[AutoCostClassifier, list[str]]:
    """Balanced costs would change with each refit, and a bare count has no period."""
    policy = Predictor(model).policy
    model, notes = copy(model), []
    if model.costs is None:
        model.set_params(costs=policy.pricing.costs)
    if (limits := policy.for_part(0).limits) != policy.limits:
        model.set_params(capacity=as_capacity(limits))
        notes.append("A capacity with no period is taken as its share of the training rows.")
    return model, notes


def _start(log: _Log, given: Any, every: int) -> tuple[int, bool]:
    """When the replay begins, and whether the given model can decide from then on."""
    ready, times = log.model_ready(), log.times[log.times != NEVER]
    if given is not None:
        start = _read_start(log, given)
    elif ready is not None and (ready <= log.span.first or ready + every <= log.span.last):
        start = ready
    else:
        start = int(np.quantile(times, 0.5, method="higher"))
    if start > log.span.last:
        raise InputError(f"The replay cannot start at {given}: the log has no rows from then on.")
    is_ready = ready is not None and ready <= start
    if start <= times.min() and not is_ready:
        raise InputError("The rows give no first model, as none is before the start. Start later.")
    return int(times[times >= start].min()), is_ready


def _read_start(log: _Log, given: Any) -> int:
    timeline, cells = log.timeline, pd.Series([given])
    timelines = [timeline]
    if timeline.timed and not log.column.dated:  # A log of Unix times takes a date too.
        timelines.append(Timeline(Date("start"), TICKS_A_SECOND, timed=True))
    for own in timelines:
        with suppress(InputError):
            if (start := int(own.read(cells, "start")[0])) != NEVER:
                return start
    example = spell_time(np.nanmin(log.column.local), log.column.dated)
    raise InputError(f"The start {given!r} is no time like the log's, such as {example}.")


def _periods(log: _Log, start: int, every: int) -> tuple[list[int], list[Ints]]:
    """The moment of each fit, and the rows that it decides, in order of time."""
    if not every or (log.span.last - start) // every > _MOST_REFITS:
        raise InputError(
            f"A refit every {log.timeline.short(every)} makes more than {_MOST_REFITS} over "
            f"{log.timeline.spoken(log.span.last - start)}. Give a longer time."
        )
    rows = np.flatnonzero((log.times >= start) & (log.times != NEVER))
    rows = rows[np.argsort(log.times[rows], kind="stable")]
    numbers = (np.minimum(log.times[rows], log.span.last) - start) // every
    # One model decides the whole of a day that has a limit, or the limit would be spent twice.
    for period in {limit.period for limit in Predictor(log.model).policy.limits} - {None}:
        limited = period_numbers(log.column.calendar_times[rows], str(period))
        numbers = pd.Series(numbers).groupby(limited).transform("min").to_numpy()
    used = np.unique(numbers)
    return (start + every * used).tolist(), [rows[numbers == number] for number in used]


def _fit_at(log: _Log, moment: int) -> AutoCostClassifier | InputError:
    X, y = log.training_rows_at(moment)
    try:
        with held_warnings():
            return refit(log.model, X, y, runner=Runner(1))
    except InputError as error:
        return error


def _models_in_use(
    fitted: list[AutoCostClassifier | InputError], starts: list[str]
) -> list[AutoCostClassifier]:
    """Where a refit fails, the model before it stays."""
    models: list[AutoCostClassifier] = []
    for result, start in zip(fitted, starts, strict=True):
        if isinstance(result, InputError):
            if not models:
                raise result.within(f"The rows before {start} give no first model; start later")
            warn(f"No refit at {start}, so the model before it stays: {result}")
        models.append(models[-1] if isinstance(result, InputError) else result)
    return models


def _decide(
    model: AutoCostClassifier, log: _Log, period: LabelledRows, in_order: bool
) -> LabelledRows:
    predictor, X, history_values = Predictor(model), log.X.iloc[period.rows], None
    with held_warnings():
        if spec := model.recipe_:  # It takes each label only from the time of its arrival.
            so_far = log.times <= log.times[period.rows].max()
            events = spec.log.read(log.X[so_far], log.labels(log.codes[so_far]))
            history_values = HistoryValues(spec, spec.measure(events, spec.log.read(X)))
        scored, policy = predictor.score(X, history_values), predictor.policy
    decided = policy.choose_in_order(scored) if in_order else policy.choose(scored)
    return replace(
        period, probabilities=scored.probabilities, outside=scored.outside, decided=decided
    )


def _in_words(log: _Log, start: str, is_ready: bool, refits: int, every: int) -> list[str]:
    anew = "a model fitted to the rows before, as the given one may have seen later rows"
    count = "once" if refits == 1 else f"{refits} times"
    notes = [
        f"The replay starts at {start} with {'the given model' if is_ready else anew}.",
        f"It was refitted {count}, every {log.timeline.spoken(every)}.",
    ]
    if not log.knows_delay:
        notes.append("Labels were taken to be known at once; if they are not, give --label-delay.")
    return notes
