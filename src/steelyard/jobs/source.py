"""Rows for a job to work through: in a file, in a Dask frame or in memory."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager
from copy import copy
from functools import partial
from itertools import accumulate, chain, pairwise, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import find_columns
from steelyard.errors import InputError, errors_within
from steelyard.estimator.runner import Runner
from steelyard.tables import ReadOptions
from steelyard.tables.table import Batch, Table

_LONG_TEXT = 128

#: Changes a batch, given its rows' share of some values.
Amend = Callable[[Batch, Any], Batch]
#: An `Amend` and its values, which can be sliced by row; a part's values begin at the number.
_Amendment = tuple[Amend, Any, int]


class Source:
    """Rows in parts, each of which a runner can read in batches.

    `data` is an opened `Table`, a Dask frame or a pandas frame. `table` is the first, or None.
    """

    def __init__(self, data: Any, target: str | None = None) -> None:
        self.data, self.table = data, data if isinstance(data, Table) else None
        self.columns = list(data.columns)
        self.name = self.table.name if self.table else ""
        self.files: list[Path] = self.table.files if self.table else []
        self.target = self.table.target if self.table else target and self.column(target)
        self._amendments: list[tuple[Amend, Any]] = []
        self._part_rows: list[int] = []

    @classmethod
    def open(
        cls,
        data: Any,
        options: ReadOptions | None = None,
        target: str | None = None,
        kinds: Mapping[str, str] | None = None,
        infer: bool = True,
    ) -> "Source":
        """From a path or a Dask frame. The other arguments are those of `Table`."""
        if isinstance(data, str | os.PathLike):
            return cls(Table(data, options, target=target, kinds=kinds, infer=infer))
        if not hasattr(data, "to_delayed"):
            raise InputError(
                f"data must be a path or a Dask frame, not a {type(data).__name__}. For rows in "
                "memory, use the model's own methods."
            )
        return cls(data, target)

    @property
    def notes(self) -> list[str]:
        return self.table.notes if self.table else []

    @property
    def has_text_labels(self) -> bool:
        if self.table:
            return self.table.has_text_labels
        return self.data[self.target].dtype.kind not in "biuf"

    def column(self, name: str) -> str:
        """The source's own spelling of a column's name."""
        if self.table:
            return self.table.column(name)
        return self.columns[find_columns([name], self.columns, "which was asked for")[0]]

    def refuse_empty(self, rows: int) -> None:
        """Once its rows are counted. A part may be empty, so no reader of one can tell."""
        if not rows:
            raise InputError(f"{self.name or 'The frame'} has no rows.")

    def amended(self, amend: Amend, values: Any, part_rows: list[int]) -> "Source":
        """The same rows, with each batch changed by its slice of `values`."""
        source = copy(self)
        source._amendments = [*self._amendments, (amend, values)]
        source._part_rows = part_rows
        return source

    def batches(self) -> Iterator[Batch]:
        """Read here and in order."""
        return chain.from_iterable(self.each(Runner(), iter))

    def labels_only(self) -> "Source":
        narrow = self.table.labels_only() if self.table else self.data[[self.target]]
        source = copy(self)
        source.data, source.table = narrow, narrow if self.table else None
        return source

    def text_bytes(self, runner: Runner) -> float:
        """What a row's long texts weigh, judged by the first rows."""
        if self.table:
            first = next(self.table.cells()).table
            sizes = [column.nbytes / len(first) for column in first.columns]
        else:
            head = Source(self.data.partitions[0]) if hasattr(self.data, "to_delayed") else self
            sizes = list(chain.from_iterable(head.map(runner, _cell_bytes)))
        return float(sum(size for size in sizes if size > _LONG_TEXT))

    def is_spread_by(self, runner: Runner) -> bool:
        """Whether other processes will read the rows."""
        return runner.is_remote and (self.table is None or self.table.divisible)

    def map(self, runner: Runner, work: Callable[[Batch], Any]) -> Iterator[Any]:
        """What `work` gives for each batch, in order."""
        return chain.from_iterable(self.each(runner, partial(map, work)))

    def each(
        self, runner: Runner, work: Callable[..., Iterable[Any]], *arguments: Iterable[Any]
    ) -> Iterator[Iterable[Any]]:
        """`work(batches, ...)` for each part in order, which gets one of each of `arguments`."""
        is_spread, parts = self.is_spread_by(runner), [self.data]
        if hasattr(self.data, "to_delayed"):
            parts = list(self.data.to_delayed())
        elif self.table and is_spread:
            parts = self.table.parts()
        amendments = self._amendments_by_part(is_spread)
        tasks = zip(parts, amendments, *arguments, strict=False)
        return (runner if is_spread else Runner()).stream(_work_on_part, work, tasks)

    def _amendments_by_part(self, is_spread: bool) -> Iterator[list[_Amendment]]:
        """Other processes are sent their part's values, and this one reads them as it goes."""
        for start, stop in pairwise(accumulate(self._part_rows, initial=0)):
            yield [
                (amend, values[start:stop], 0) if is_spread else (amend, values, start)
                for amend, values in self._amendments
            ]
        yield from repeat([])

    def naming(self) -> AbstractContextManager[None]:
        """Put the file's name before errors from code that sees only its rows."""
        return errors_within(self.name)


def _cell_bytes(batch: Batch) -> pd.Series:
    return batch.frame.memory_usage(index=False, deep=True) / len(batch)


def _work_on_part(
    work: Callable[..., Iterable[Any]], part: Any, amendments: list[_Amendment], *arguments: Any
) -> Iterable[Any]:
    batches: Iterable[Batch]
    if isinstance(part, Table):
        batches = part.batches()
    else:
        frame = part if isinstance(part, pd.DataFrame) else part.compute()
        batches = [Batch(frame, None, np.arange(1, len(frame) + 1))] if len(frame) else []
    for amendment in amendments:
        batches = _amended(batches, *amendment)
    return work(batches, *arguments)


def _amended(batches: Iterable[Batch], amend: Amend, values: Any, start: int) -> Iterator[Batch]:
    for batch in batches:
        yield amend(batch, values[start : start + len(batch)])
        start += len(batch)
