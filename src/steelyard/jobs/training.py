"""A training table, read into what `fit` and `compare` take."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import pandas as pd

from steelyard.costs import Costs
from steelyard.errors import InputError
from steelyard.jobs.costs import CostRequest
from steelyard.names import fold
from steelyard.tables import Labels, ReadOptions, Table, count_labels, open_table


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
    """The labelled rows. `drop` names the columns of `X` that are not features."""

    X: pd.DataFrame
    y: pd.Series
    groups: pd.Series | None
    times: pd.Series | None
    drop: list[str]
    costs: Costs | None
    class_counts: dict[Any, int]
    notes: list[str]
    warnings: list[str]


def open_training(request: TrainingRequest) -> Table:
    # A column that nothing computes with stays text, so that no odd cell in it can refuse the file.
    computed = {fold(name) for name in (*request.costs.columns, request.time) if name is not None}
    unused = [
        x for x in (*request.drop, request.group) if x is not None and fold(x) not in computed
    ]
    kinds = dict.fromkeys(unused, "category")
    table = open_table(request.data, request.options, target=request.target, kinds=kinds)
    roles = [("--group", request.group), ("--time", request.time)]
    for role, name in roles + [("--drop", name) for name in request.drop]:
        if name is not None and table.column(name) == table.target:
            raise InputError(f"{name!r} is the target, so it cannot also be given to {role}.")
    if fold(table.target) in map(fold, request.costs.columns):
        raise InputError(f"{table.target!r} is the target: a cost must be known when deciding.")
    if len(table.columns) == 1:
        raise InputError(
            f"{table.name} has no column besides the target. If it should, name what separates "
            "its cells with --separator."
        )
    return table


def read_training(table: Table, request: TrainingRequest) -> TrainingTable:
    frame, target = table.read().frame, str(table.target)
    with naming(table):
        labels = Labels(count_labels(frame[target]), target)
        costs, notes = request.costs.costs(labels.counts)
    y, labelled = labels.clean(frame.pop(target))
    X = frame if labelled.all() else frame[labelled].reset_index(drop=True)
    # The reader has settled that this text is categories, even where it looks like numbers.
    X = X.astype(dict.fromkeys(X.select_dtypes("str").columns, "category"))
    groups, times = (
        None if x is None else X[table.column(x)] for x in (request.group, request.time)
    )
    drop = [table.column(name) for name in (*request.drop, request.group) if name is not None]
    return TrainingTable(
        X,
        pd.Series(y, name=target, dtype=object),
        groups,
        times,
        list(dict.fromkeys(drop)),
        costs,
        labels.counts,
        notes,
        [*table.notes, *labels.notes],
    )


@contextmanager
def naming(table: Table) -> Iterator[None]:
    """Put the file's name before errors from code that sees only its rows."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{table.name}: {error}") from error
