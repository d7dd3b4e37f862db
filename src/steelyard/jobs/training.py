"""A training table, read into what `fit` and `compare` take."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.frames import find_columns, is_gap_marker
from steelyard._support.names import fold
from steelyard.auto import AutoCostClassifier
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError, listed
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.resample import PROVENANCE
from steelyard.jobs.sample import Sample, draw_sample, rows_held, take_census
from steelyard.jobs.workers import Workers
from steelyard.tables import Labels, ReadOptions, Table


@dataclass(frozen=True)
class TrainingRequest:
    """Where the table is, and the part that each named column plays."""

    data: str
    target: str
    costs: CostRequest
    options: ReadOptions | None = None
    drop: Sequence[str] = ()
    group: str | None = None
    time: str | None = None


@dataclass(frozen=True, eq=False)
class TrainingTable:
    """The labelled rows, or a weighted sample. The columns in `drop` are not features."""

    X: pd.DataFrame
    y: pd.Series
    weights: NDArray[np.float64] | None
    groups: pd.Series | None
    times: pd.Series | None
    drop: list[str]
    costs: Costs | None
    class_counts: dict[Any, int]
    notes: list[str]
    warnings: list[str]


def open_training(request: TrainingRequest) -> Table:
    kinds = left_as_text([*request.drop, request.group], [*request.costs.columns, request.time])
    table = Table(request.data, request.options, target=request.target, kinds=kinds)
    roles = [("--group", request.group), ("--time", request.time)]
    for role, name in roles + [("--drop", name) for name in request.drop]:
        if name is not None and table.column(name) == table.target:
            raise InputError(f"{name!r} is the target, so it cannot also be given to {role}.")
    refuse_target_as_cost(table, request.costs.columns)
    if len(table.columns) == 1:
        raise InputError(
            f"{table.name} has no column besides the target. If it should, name what separates "
            "its cells with --separator."
        )
    return table


def left_as_text(dropped: Iterable[Any], computed: Iterable[str | None]) -> dict[str, str]:
    """Columns that nothing computes with stay text, so that no odd cell can refuse the file."""
    keys = {fold(name) for name in computed if name is not None}
    return {x: "category" for x in dropped if isinstance(x, str) and fold(x) not in keys}


def keep_missing_words(model: AutoCostClassifier, data: Any) -> None:
    """A code such as -999 must be a gap in later files too, or it is scored as a number."""
    if isinstance(data, Table):
        model.missing_words_ = tuple(data.options.missing)


def refuse_target_as_cost(table: Table, cost_columns: Iterable[str]) -> None:
    if fold(table.target) in map(fold, cost_columns):
        raise InputError(f"{table.target!r} is the target: a cost must be known when deciding.")


def read_labelled(table: Table, workers: Workers, seed: int) -> tuple[Sample, pd.Series, Labels]:
    """The labelled rows, sampled if they are too many, apart from their labels."""
    target = str(table.target)
    census = take_census(workers, table, target)
    with naming(table):
        labels = Labels(census.spellings, target)
    if sum(census.part_rows) > rows_held(len(table.columns)):
        sample = draw_sample(workers, table, target, census, labels.classes, seed)
    else:
        sample = Sample(table.read().frame, None, [])
    y, labelled = labels.clean(sample.frame.pop(target))
    X = sample.frame if labelled.all() else sample.frame[labelled].reset_index(drop=True)
    # The reader has settled that this text is categories, even where it looks like numbers.
    X = X.astype(dict.fromkeys(X.select_dtypes("str").columns, "category"))
    return replace(sample, frame=X), pd.Series(y, name=target, dtype=object), labels


def read_training(
    table: Table, request: TrainingRequest, workers: Workers, seed: int
) -> TrainingTable:
    sample, y, labels = read_labelled(table, workers, seed)
    with naming(table):
        costs, notes = request.costs.costs(labels.counts)
    X = sample.frame
    groups, times = (
        None if x is None else X[table.column(x)] for x in (request.group, request.time)
    )
    _check_roles(table, X, request.costs.columns, times)
    drop = [table.column(name) for name in (*request.drop, request.group) if name is not None]
    useless, warnings = _useless_columns(X, drop)
    return TrainingTable(
        X,
        y,
        sample.weights,
        groups,
        times,
        list(dict.fromkeys([*drop, *useless])),
        costs,
        labels.counts,
        [*notes, *sample.notes],
        [*table.notes, *labels.notes, *warnings],
    )


def _check_roles(
    table: Table, X: pd.DataFrame, cost_columns: Iterable[str], times: pd.Series | None
) -> None:
    """The model would refuse these too, but by a position that is not the file's row number."""
    keys = set(map(fold, cost_columns))
    for name, values in X.select_dtypes("category").items():
        if fold(name) in keys:
            levels = values.cat.categories
            words = levels[pd.to_numeric(levels, errors="coerce").isna()]
            if words := [word for word in words if not is_gap_marker(word)]:
                raise InputError(
                    f"{table.name}: cost column {name!r} should hold numbers, but has "
                    f"{listed(words, 3)}. Name a column of amounts, or correct those values."
                )
    if times is not None and (gaps := int(times.isna().sum())):
        raise InputError(
            f"{table.name}: {times.name!r} is empty in {gaps:,} of {len(times):,} rows; with "
            "--time, each row needs its time. Fill it in, or remove those rows."
        )


def _useless_columns(X: pd.DataFrame, dropped: list[str]) -> tuple[list[str], list[str]]:
    """Columns that a model must not ask of later files, and what to say of them."""
    useless = [name for name in X if name not in dropped and X[name].isna().all()]
    warnings = []
    if useless:
        warnings.append(f"Left out of the features, being empty in every row: {listed(useless)}.")
    if set(PROVENANCE) <= set(X):
        useless += PROVENANCE
        warnings.append(
            f"This table was written by resample; {listed(PROVENANCE)} are left out of the "
            "features. Its class shares are not the real ones, so neither are the probabilities "
            "and the cost. Use the original table."
        )
    return useless, warnings


def column_of(data: Any, name: str) -> str:
    """How a table or a Dask frame spells a column's name."""
    if isinstance(data, Table):
        return data.column(name)
    return data.columns[find_columns([name], list(data.columns), "which was asked for")[0]]


@contextmanager
def naming(table: Any) -> Iterator[None]:
    """Put the file's name before errors from code that sees only its rows."""
    try:
        yield
    except InputError as error:
        if not isinstance(table, Table):
            raise
        raise InputError(f"{table.name}: {error}") from error
