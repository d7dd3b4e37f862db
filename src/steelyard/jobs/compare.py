"""Compare the methods on a table in a file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from steelyard.comparison.standings import Comparison
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import Pricing
from steelyard.estimator.runner import Progress
from steelyard.jobs.training import TrainingRequest, naming, open_training, read_training
from steelyard.jobs.workers import workers_of
from steelyard.tables import check_report_output


@dataclass(frozen=True, eq=False)
class Compared:
    """A comparison, with what is known of its table."""

    comparison: Comparison
    source: str = ""
    class_counts: dict[Any, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    pricing: Pricing | None = None


def compare_file(
    request: TrainingRequest,
    settings: dict[str, Any],
    *,
    report: Path | None = None,
    progress: Progress | None = None,
    client: Any = None,
) -> Compared:
    """`settings` are keyword arguments of `compare`."""
    from steelyard.comparison.running import check_comparison, compare

    check_comparison(*map(settings.get, ("methods", "folds", "budget")))
    table = open_training(request)
    check_report_output(report, [*table.files, request.costs.file])
    with workers_of(client, progress) as workers:
        rows = read_training(table, request, workers, settings.get("random_state") or 0)
        with naming(table):
            comparison = compare(
                rows.X,
                rows.y,
                rows.costs,
                drop=rows.drop,
                groups=rows.groups,
                times=rows.times,
                sample_weight=rows.weights,
                runner=workers,
                **settings,
            )
    counts = np.array(list(rows.class_counts.values()), float)
    balanced = Pricing(
        Costs.balanced(list(rows.class_counts), counts), counts / counts.sum(), {}, True
    )
    return Compared(
        comparison,
        table.name,
        rows.class_counts,
        rows.notes,
        [*rows.warnings, *comparison.warnings],
        balanced.with_costs(rows.costs, rows.X),
    )
