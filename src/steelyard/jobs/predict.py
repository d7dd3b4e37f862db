"""Decide the rows of a table, and write them with their decisions."""

import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import chain, groupby, repeat
from operator import attrgetter
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pandas as pd

from steelyard._support.atomic import atomic_path
from steelyard.auto import AutoCostClassifier
from steelyard.auto.outcomes import Decisions
from steelyard.decisions.costs import Costs
from steelyard.errors import InputError
from steelyard.estimator.runner import Progress
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.scoring import Scorer, quietly
from steelyard.jobs.workers import Workers, workers_of
from steelyard.tables import Batch, ReadOptions, Table, check_table_output, open_writer

#: The model, the costs and the capacity of a run, and how many reasons it gives.
_Shared = tuple[AutoCostClassifier, Costs | None, float | None, int]
_SOMETIMES_ADDED = re.compile(r"gain|rank|novel|reason_\d+")


@dataclass(frozen=True)
class Predicted:
    """What was written. `diverted` is None for a model without a novelty check."""

    rows: int
    decided: dict[Any, int]
    flagged: int
    worth_flagging: int
    diverted: int | None
    capacity: float | None
    expected_cost_per_row: float
    warnings: list[str]


def predict_file(
    model: Path,
    data: str,
    output: str,
    *,
    costs: CostRequest,
    capacity: float | None = None,
    reasons: int = 0,
    options: ReadOptions | None = None,
    progress: Progress | None = None,
    client: Any = None,
) -> Predicted:
    scorer = Scorer.from_file(model, costs, capacity)
    table = scorer.open(data, options)
    check_table_output(output, [*table.files, model, costs.file])
    with workers_of(client, progress) as workers:
        return write_decisions(scorer, table, output, reasons, workers)


def write_decisions(
    scorer: Scorer, table: Table, output: str, reasons: int, workers: Workers
) -> Predicted:
    if workers.reaches(table):
        added = chain.from_iterable(added_by_part(scorer, table, reasons, workers))
        _write_on_a_worker(table, added, output, workers)
    else:
        # Under a capacity no row is decided until all are scored, so the table is read twice.
        once = scorer.capacity is None
        again, shared = table.batches(), (scorer.model, scorer.costs, scorer.capacity, reasons)
        stale = earlier_output(table.columns)
        with open_writer(output, like=table) as writer:
            for decided in scorer.decide(workers, table, _with_batch if once else _bare):
                batch = decided.carried if once else next(again)
                writer.write(_columns(shared, batch, decided.decisions), batch, stale)
    return Predicted(
        scorer.rows,
        dict(scorer.decided.most_common()),
        scorer.flagged,
        scorer.worth_flagging,
        None if scorer.model.novelty_ is None else scorer.diverted,
        scorer.capacity,
        scorer.expected_cost / scorer.rows,
        [*table.notes, *scorer.warnings()],
    )


def earlier_output(columns: list[str]) -> list[str]:
    """An earlier run's ranks and reasons, which would be taken for those of the new decisions."""
    if not {"decision", "expected_cost"} <= set(columns):
        return []
    return [name for name in columns if _SOMETIMES_ADDED.fullmatch(str(name))]


def added_by_part(
    scorer: Scorer, data: Any, reasons: int, workers: Workers
) -> Iterator[Iterable[pd.DataFrame]]:
    """For each part of the data, the columns to add to each of its batches."""

    def decisions_by_part() -> Iterator[list[Decisions]]:
        following = 0
        for part, group in groupby(scorer.decide(workers, data, _bare), attrgetter("part")):
            yield from repeat([], part - following)  # Parts without rows.
            yield [decided.decisions for decided in group]
            following = part + 1

    shared = scorer.model, scorer.costs, scorer.capacity, reasons
    if reasons:
        return workers.each(_explain, shared, data, decisions_by_part())
    return ([_columns(shared, None, x) for x in part] for part in decisions_by_part())


def _explain(
    shared: _Shared, batches: Iterable[Batch], decisions: list[Decisions]
) -> Iterator[pd.DataFrame]:
    return (_columns(shared, *pair) for pair in zip(batches, decisions, strict=True))


def _write_on_a_worker(
    table: Table, added: Iterable[pd.DataFrame], output: str, workers: Workers
) -> None:
    """Only the added columns come here. A worker joins them to the table, beside the output."""
    with ExitStack() as stack:
        temporary = None if output == "-" else stack.enter_context(atomic_path(output))
        beside = temporary and temporary.parent
        folder = Path(stack.enter_context(TemporaryDirectory(prefix=".steelyard-", dir=beside)))
        for number, frame in enumerate(added):
            frame.to_feather(folder / str(number))
        if temporary is None:
            _join(table, (folder, output))
            return
        written = folder / Path(output).name
        workers.run("Writing", _join, table, [(folder, written)])
        shutil.copymode(temporary, written)
        written.replace(temporary)


def _join(table: Table, paths: tuple[Path, Path | str]) -> None:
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


def _with_batch(batch: Batch) -> tuple[pd.DataFrame, Batch]:
    return batch.frame, batch


def _bare(batch: Batch) -> tuple[pd.DataFrame, None]:
    return batch.frame, None


def _columns(shared: _Shared, batch: Batch | None, decisions: Decisions) -> pd.DataFrame:
    """The columns that `predict` adds. Only reasons need the batch."""
    model, costs, capacity, reasons = shared
    columns = {"decision": decisions.decision}
    for label, proba in zip(model.classes_, decisions.probabilities.T, strict=True):
        columns[f"p_{label}"] = proba
    columns["expected_cost"] = decisions.expected_cost
    if capacity is not None:
        columns |= {"gain": decisions.gain, "rank": decisions.rank}
    if model.novelty_ is not None:
        columns["novel"] = decisions.novel
    if reasons and batch is not None:
        with quietly():
            found = model.reasons(batch.frame, reasons, decisions=decisions, costs=costs)
        for number, texts in enumerate(found.T, start=1):
            columns[f"reason_{number}"] = pd.array(texts, dtype="str")
    return pd.DataFrame(columns)
