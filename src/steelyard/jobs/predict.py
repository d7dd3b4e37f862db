"""Decide the rows of a table, and write them with their decisions."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from steelyard.auto.runner import Progress
from steelyard.jobs.costs import CostRequest
from steelyard.jobs.scoring import Decided, Scorer
from steelyard.tables import ReadOptions, check_table_output, open_table, open_writer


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
) -> Predicted:
    scorer = Scorer.from_file(model, costs, capacity)
    table = open_table(data, options, kinds=scorer.kinds, infer=False)
    check_table_output(output, [*table.files, model, costs.file])
    counts: Counter[Any] = Counter()
    expected = 0.0
    with open_writer(output, like=table) as writer:
        for decided in scorer.decide(table.batches, progress):
            writer.write(_added_columns(scorer, decided, reasons), beside=decided.batch)
            counts.update(decided.decisions.decision.tolist())
            expected += decided.decisions.expected_cost.sum()
    return Predicted(
        scorer.rows,
        dict(counts.most_common()),
        scorer.flagged,
        scorer.worth_flagging,
        None if scorer.model.novelty_ is None else scorer.diverted,
        scorer.capacity,
        expected / scorer.rows,
        [*table.notes, *scorer.warnings()],
    )


def _added_columns(scorer: Scorer, decided: Decided, reasons: int) -> pd.DataFrame:
    decisions = decided.decisions
    columns = {"decision": decisions.decision}
    for label, proba in zip(scorer.model.classes_, decisions.probabilities.T, strict=True):
        columns[f"p_{label}"] = proba
    columns["expected_cost"] = decisions.expected_cost
    if scorer.capacity is not None:
        columns |= {"gain": decisions.gain, "rank": decisions.rank}
    if scorer.model.novelty_ is not None:
        columns["novel"] = decisions.novel
    if reasons:
        for number, texts in enumerate(scorer.reasons(decided, reasons).T, start=1):
            columns[f"reason_{number}"] = pd.array(texts, dtype="str")
    return pd.DataFrame(columns)
