"""Decide the rows of a table, and write them with their decisions."""

import shutil
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, groupby, repeat
from operator import itemgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.atomic import atomic_path
from steelyard.auto.predictor import Predictor
from steelyard.decisions.audit import AuditForecast
from steelyard.decisions.limits import Limits
from steelyard.decisions.policy import Policy
from steelyard.decisions.results import Decisions, added_by_predict
from steelyard.errors import InputError
from steelyard.estimator.runner import Runner
from steelyard.jobs.scoring import ScoringRun
from steelyard.jobs.source import Source
from steelyard.tables.database import TableOutput
from steelyard.tables.table import Batch, Table
from steelyard.tables.writers import check_table_output, open_writer, renamed_inputs

#: The number of a batch's part, the batch if it was carried along, and its decisions.
_Decided = tuple[int, Batch | None, Decisions]


@dataclass
class Predicted:
    """What was written. `diverted` is None for a model without a novelty check."""

    limits: Limits
    in_order: bool
    diverted: int | None
    rows: int = 0
    decided: dict[Any, int] = field(default_factory=dict)
    flagged: int = 0
    worth_flagging: int = 0
    expected_cost_per_row: float = 0.0
    warnings: list[str] = field(default_factory=list)
    audit: dict[str, Any] | None = None
    frame: Any = None

    def add(self, made: Decisions, policy: Policy) -> None:
        self.rows += len(made.codes)
        self.flagged += int((made.codes != policy.default).sum())
        self.worth_flagging += int((made.gain > 0).sum())
        if self.diverted is not None:
            self.diverted += int(made.novel.sum())
        counts = zip(policy.pricing.costs.decisions, np.bincount(made.codes).tolist(), strict=False)
        self.decided = dict((Counter(self.decided) + Counter(dict(counts))).most_common())
        # A diverted row is priced as surely not normal, which most of them are all the same.
        costs, ordinary = made.expected_cost[~made.novel], self.rows - (self.diverted or 0)
        excess = float(costs.sum()) - len(costs) * self.expected_cost_per_row
        self.expected_cost_per_row += excess / max(ordinary, 1)


def predict(
    run: ScoringRun,
    source: Source,
    output: str | TableOutput | None,
    reasons: int,
    runner: Runner,
    contributions: bool = False,
) -> Predicted:
    """Write a file's rows with their decisions; a Dask frame comes back with them instead."""
    table, policy, audit = source.table, run.policy, AuditForecast(run.predictor.audit)
    if output is not None:
        check_table_output(output, [*source.files, *run.history_files])
    source, _ = run.with_history(runner, source)
    wanted = {"ranks": run.ranks, "reasons": reasons, "contributions": contributions}
    columns = partial(_added_columns, run.predictor, wanted)
    total = Predicted(policy.limits, run.in_order, None if run.model.novelty_ is None else 0)
    is_here = table is not None and not source.is_spread_by(runner)
    # Under a capacity no row is decided until all are scored, so the table is read twice.
    prepare = partial(_rows_of, carry=is_here and not run.ranks)

    def decided() -> Iterator[_Decided]:
        for part, batch, scored, made in run.decide(runner, source, prepare):
            total.add(made, policy)
            if audit.share:
                audit.add(policy, scored, made.codes)
            yield part, batch, made

    def added_by_part() -> Iterator[Iterable[pd.DataFrame]]:
        if reasons or contributions:  # Only these need the rows again.
            return source.each(runner, partial(map, columns), _by_part(decided()))
        return ([columns(None, made) for made in part] for part in _by_part(decided()))

    if table is None or output is None:
        total.frame = _beside_each_part(source.data, added_by_part())
    elif not is_here:
        _write_on_a_worker(table, chain.from_iterable(added_by_part()), output, runner)
    else:
        again, stale = source.batches(), earlier_output(table.columns)
        with open_writer(output, like=table) as writer:
            for _, carried, made in decided():
                batch = carried or next(again)
                writer.write(columns(batch, made), batch, stale)
    total.warnings = [*source.notes, *run.warnings()]
    total.audit = audit.figures(run.rows) if audit.share else None
    return total


def earlier_output(columns: list[str]) -> list[str]:
    """What an earlier run added, which would be taken to belong to the new decisions."""
    return added_by_predict(columns) if "expected_cost" in columns else []


def _rows_of(batch: Batch, carry: bool) -> tuple[pd.DataFrame, Batch | None]:
    return batch.frame, batch if carry else None


def _added_columns(
    predictor: Predictor, wanted: dict[str, Any], batch: Batch | None, made: Decisions
) -> pd.DataFrame:
    X, history_values = (batch.frame, batch.history_values) if batch else (None, None)
    return pd.DataFrame(predictor.added_columns(made, X, history_values, **wanted))


def _by_part(decided: Iterable[_Decided]) -> Iterator[list[Decisions]]:
    """For each part of the data, the decisions of each of its batches."""
    following = 0
    for part, group in groupby(decided, itemgetter(0)):
        yield from repeat([], part - following)  # Parts without rows.
        yield [made for *_, made in group]
        following = part + 1


def _write_on_a_worker(
    table: Table, added: Iterable[pd.DataFrame], output: str | TableOutput, runner: Runner
) -> None:
    """Only the added columns come here. A worker joins them to the table, beside the output."""
    with ExitStack() as stack:
        file = output if isinstance(output, str) and output != "-" else None
        temporary = None if file is None else stack.enter_context(atomic_path(file))
        beside = temporary and temporary.parent
        folder = Path(stack.enter_context(TemporaryDirectory(prefix=".steelyard-", dir=beside)))
        for number, frame in enumerate(added):
            frame.to_feather(folder / str(number))
        if temporary is None:
            _join(table, (folder, output))
            return
        written = folder / Path(str(file)).name
        runner.run("Writing", _join, table, [(folder, written)])
        shutil.copymode(temporary, written)
        written.replace(temporary)


def _join(table: Table, paths: tuple[Path, Path | str | TableOutput]) -> None:
    folder, output = paths
    if not folder.is_dir():
        raise InputError(
            f"The workers cannot see {folder.parent}. Write to a folder that every machine has at "
            "the same path."
        )
    batches = (batch for part in table.parts() for batch in part.batches())
    stale = earlier_output(table.columns)
    with open_writer(output, like=table) as writer:
        for number, batch in enumerate(batches):
            writer.write(pd.read_feather(folder / str(number)), batch, stale)


def _beside_each_part(frame: Any, added_by_part: Iterable[Iterable[pd.DataFrame]]) -> Any:
    from dask import delayed
    from dask.dataframe import from_delayed
    from dask.dataframe.utils import make_meta

    added = [next(iter(part), None) for part in added_by_part]
    pairs = [(x, y) for x, y in zip(frame.to_delayed(), added, strict=False) if y is not None]
    if not pairs:
        raise InputError("The Dask frame has no rows.")
    parts = [delayed(_beside)(*pair) for pair in pairs]
    return from_delayed(parts, _beside(make_meta(frame), pairs[0][1][:0]))


def _beside(rows: pd.DataFrame, added: pd.DataFrame) -> pd.DataFrame:
    names = renamed_inputs(list(rows), [*added, *earlier_output(list(rows))])
    return pd.concat([rows.set_axis(names, axis=1), added.set_axis(rows.index)], axis=1)
