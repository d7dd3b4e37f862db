"""Which column says when each row happened."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import check_length, column_names, refuse_name
from steelyard.auto.rows import is_rare
from steelyard.auto.validation.entities import find_entities
from steelyard.auto.validation.fields import Field, depends_on, ends_abruptly
from steelyard.auto.validation.label_tests import (
    FEWEST,
    NEARLY_ALL,
    agree_within,
    has_bursts,
    has_trend,
)
from steelyard.auto.validation.probe import worse_out_of_time
from steelyard.auto.validation.table import TrainingTable
from steelyard.errors import InputError, warn
from steelyard.estimator.base import Training
from steelyard.estimator.folds import plan_splits
from steelyard.features.kinds import Date, Number
from steelyard.features.time_column import (
    SplitDate,
    fit_time_column,
    named_times,
    read_time_column,
    refuse_missing_times,
    spell_time,
    time_column_in,
)
from steelyard.history.log import as_series
from steelyard.numerics.arrays import Floats
from steelyard.numerics.time_span import TimeSpan

_FEWEST_TIMES = 8
#: With fewer values, a number may be an age, or a week that comes round again.
_MANY_TIMES = 100
_MOST_TRIED = 3
_ROWS_COMPARED = 2000
#: In days. Birth dates span more than the first, and few logs more than the second.
_LONG_SPAN, _SHORT_SPAN = 15 * 365, 5 * 365
#: Out of time only the later rows are judged, which a small table can afford only with a reason.
_FEWEST_RARE_ROWS, _FEWEST_IF_CALM = 40, 120

_CHANGES = "a quick model does clearly worse on later rows than on shuffled ones"
_BURSTS = "labels come in bursts along it"
_TREND = "the class shares change along it"
_DATES = "it dates the rows"
_LOG = "the same individuals come back along it"


@dataclass(frozen=True, eq=False)
class RowTimes:
    """Each row's time.

    Attributes
    ----------
    column : None for values that are no column of the table.
    evidence : why the column was taken for the time; None if the user gave it.
    may_be_attribute : whether the rows would look the same if it described them, as an age does.
    """

    name: str
    instants: Floats
    dated: bool
    column: Date | Number | None
    evidence: str | None = None
    may_be_attribute: bool = False
    has_missing: bool = False

    def spell(self, instant: float) -> str:
        return spell_time(instant, self.dated)

    def warn_of_outliers(self) -> None:
        span = TimeSpan.of(self.instants)
        if outliers := span.name_outliers(self.instants, self.name, self.spell):
            warn(outliers, code="time_outliers", column=self.name)


def given_times(time: Any, training: Training) -> RowTimes | None:
    """Those that `time=` names, or that `times=` holds."""
    times, names = training.times, column_names(training.table)
    if time is not None and times is not None:
        raise InputError("Give time=, a column's name, or fit(times=), the values, but not both.")
    if time is not None and time is not False:
        if not isinstance(time, str):
            raise InputError(
                "time takes a column's name, or False if rows are exchangeable. The values "
                "themselves go to fit(times=)."
            )
        times = named_times(training.table, time, "which time names")
    if times is None:
        return None
    refuse_name("times", times)
    name, times = str(getattr(times, "name", None) or "times"), as_series(times)
    check_length("times", times, len(training.codes))
    fitted = fit_time_column(name, times)
    read = read_time_column(times, name, fitted)
    refuse_missing_times(name, np.isnan(read.instants))
    column = fitted if name in names else SplitDate.named(name, names)
    if column and not read.dated:  # Long digits may have passed for a code.
        column = Number(name, format=column.format)
    time_column = column if isinstance(column, Date | Number) else None
    return RowTimes(name, read.instants, read.dated, time_column)


def find_times(table: TrainingTable) -> RowTimes | None:
    """Those of the likeliest column for which the rows give evidence."""
    tried: list[Field] = []
    for field in time_candidates(table.tested):
        if len(tried) == _MOST_TRIED or any(moves_with(field, x.values) for x in tried):
            continue
        tried.append(field)
        if not (evidence := _evidence(table, field)):
            continue
        assert isinstance(field.column, Date | Number)
        read = time_column_in(table.training.table, field.column)
        assert read is not None
        known = np.isfinite(read.instants)
        # A row with no time is only learnt from.
        instants = np.where(known, read.instants, TimeSpan.of(read.instants).first)
        found = RowTimes(field.name, instants, read.dated, field.column, *evidence, not known.all())
        # A number that cannot be validated by stays what it was. A date still tells the periods.
        tells_periods = field.days is not None or found.evidence == _BURSTS
        if tells_periods or not why_not_out_of_time(table, found):
            return found
    return None


def time_candidates(fields: list[Field]) -> list[Field]:
    """Dates, numbers that the file is sorted by and numbers named as time, the likeliest first."""
    found = [
        field
        for field in [*fields, *split_dates(fields)]
        if field.kind in ("date", "number")
        and len(field.distinct) >= _FEWEST_TIMES
        and np.isfinite(field.values).mean() >= 0.9
        and (field.days is not None or field.named_as_time or _is_sorted(field))
        and np.nanmax(field.values) > 12  # A month comes round again.
    ]

    def likelihood(field: Field) -> tuple[bool, bool, bool, bool, float]:
        # Of several dates, the event comes after those that describe it, such as a sign-up. Of
        # several numbers, the file follows the time most closely.
        is_date, falls = field.days is not None, np.mean(np.diff(field.values) < 0)
        last = abs(2 * falls - 1) if field.days is None else np.nanmedian(field.days)
        return not field.named_as_attribute, is_date, field.named_as_time, _is_sorted(field), last

    return sorted(found, key=likelihood, reverse=True)


def split_dates(fields: list[Field]) -> list[Field]:
    """The date that columns of the year, month and day make up. With no year they are seasons."""
    named = {" ".join(x.words): x for x in fields if x.is_whole and "-" not in x.name}
    for year in (words for words in named if "year" in words.split()):
        parts = [named.get(year.replace("year", part)) for part in ("year", "month", "day")]
        found = [part for part in parts if part]
        if parts[1] and 1900 < np.nanmedian(found[0].values) < 2100:
            names = tuple(part.name for part in found)
            split = SplitDate("-".join(names), made_of=names)
            try:
                return [Field.of(split, split.joined([pd.Series(x.values) for x in found]))]
            except InputError:
                continue
    return []


def _evidence(table: TrainingTable, field: Field) -> tuple[str, bool] | None:
    """Why a candidate is the time, if it is, and whether it may be an attribute all the same.

    Bursts of labels, or a change in what the other columns mean, come from time. A smooth change in
    the class shares may as well come from an age: a model that has never seen old people does worse
    on them, but it is no forecast. Only then do span, order and name have a say.
    """
    known = np.flatnonzero(np.isfinite(field.values))
    times, codes = field.places[known], table.sample.codes[known]
    is_number, is_sorted = field.days is None, _is_sorted(field)
    has_many = len(field.distinct) >= _MANY_TIMES
    if is_number and not is_sorted:  # Only its name speaks for it.
        is_proposed = has_many and ends_abruptly(field.values) and not _is_time_of_day(field)
        return (_BURSTS, False) if is_proposed and has_bursts(times, codes) else None

    of_ids, trend = _stands_for_ids(table, field), has_trend(times, codes)
    is_plain = _is_plain_date(field, trend) and not of_ids
    if trend and not (is_plain or ends_abruptly(field.values)):
        return None
    if has_bursts(times, codes) and not of_ids:
        return _BURSTS, False
    others = [x.take(known) for x in table.tested if not moves_with(x, field.values)]
    may_be_attribute = trend and not (is_plain and (is_sorted or field.named_as_time))
    if worse_out_of_time(others, times, codes):
        return _CHANGES, may_be_attribute
    if trend and (is_plain or (is_number and has_many and not of_ids)):
        return _TREND, may_be_attribute
    if is_plain:
        return _DATES, False
    # A row number is sorted too, so a name must propose that these are the events of a log.
    entities = find_entities(table, {field.name}) if is_number and field.named_as_time else []
    return (_LOG, False) if any(not depends_on(field, x.field) for x in entities) else None


def _is_plain_date(field: Field, has_effect: bool) -> bool:
    """Whether it is a date that spans no more than a log would, and is not named as a birthday."""
    if field.days is None:
        return False
    is_proposed = field.named_as_time or _is_sorted(field)
    if not has_effect and (field.named_as_time or field.kind == "number"):
        return is_proposed  # Serial numbers of ten digits pass for Unix times.
    longest = _LONG_SPAN if is_proposed else _SHORT_SPAN
    return not field.named_as_attribute and TimeSpan.of(field.days).length <= longest


def _stands_for_ids(table: TrainingTable, field: Field) -> bool:
    """Risky customers look like bad days, by their sorted numbers or by their dates of sign-up."""
    if field.named_as_time:
        return False
    if field.days is None:  # A day has many rows, and a customer few.
        is_id = field.is_whole and bool(field.named_as_individual or np.median(field.counts) < 20)
        return is_id and agree_within(field.places, table.sample.codes, ordered=True)
    entities = [] if _is_sorted(field) else find_entities(table, {field.name})
    ids = [entity.field for entity in entities if entity.is_name]
    return bool(ids) and all(depends_on(field, x) for x in ids)


def _is_time_of_day(field: Field) -> bool:
    """Like 1345."""
    values = field.values[np.isfinite(field.values)]
    return bool(values.max() <= 2400 and (values % 100).max() < 60)


def _is_sorted(field: Field) -> bool:
    return moves_with(field, np.arange(len(field.values), dtype=np.float64))


def moves_with(field: Field, times: Floats) -> bool:
    """Whether the column is the time again in other units: a day number, a date of dispatch."""
    if field.kind not in ("date", "number") or len(field.distinct) < 4:
        return False
    step = 1 + len(times) // _ROWS_COMPARED
    values, times = field.values[::step], times[::step]
    known = np.isfinite(values) & np.isfinite(times)
    one, other = _centred_ranks(values[known]), _centred_ranks(times[known])
    # Spearman's correlation, written out since wide tables call this thousands of times.
    is_close = abs(one @ other) > NEARLY_ALL * np.sqrt(one @ one * (other @ other))
    return bool(is_close and known.mean() >= 0.5)


def _centred_ranks(values: Floats) -> Floats:
    ordered = np.sort(values)
    return ordered.searchsorted(values) + ordered.searchsorted(values, "right") - float(len(values))


def why_not_out_of_time(table: TrainingTable, times: RowTimes) -> str | None:
    """What keeps a time column that was found, and not asked for, from being validated by."""
    rows, codes, groups = table.sample.rows, table.sample.codes, table.training.groups
    ranks = np.unique(times.instants[rows], return_inverse=True)[1]
    is_calm = times.evidence == _DATES and not _is_sorted(Field("", "date", times.instants[rows]))
    if is_rare(codes).sum() < (_FEWEST_IF_CALM if is_calm else _FEWEST_RARE_ROWS):
        return "there are too few rare rows"
    try:
        splits = plan_splits(codes, rows if groups is None else groups[rows], ranks, 5, 1, 0)
    except InputError:
        return "it has too few periods" if groups is None else "the groups span its periods"
    if any(len(train) < 0.3 * np.sum(ranks < ranks[held].min()) for train, held in splits):
        return "the groups span its periods"
    judged = np.concatenate([held for _, held in splits[1:]])
    if 2 * min(is_rare(codes[x]).sum() for x in (splits[1][0], judged)) < FEWEST:
        return "the classes lie in different periods"
    return None
