"""Compare the methods on a source's rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from steelyard.comparison import running
from steelyard.comparison.standings import Comparison
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import Pricing
from steelyard.errors import rows_numbered
from steelyard.estimator.runner import Runner
from steelyard.jobs.fit import TrainingRun
from steelyard.values.roles import ColumnRoles


def compare(run: TrainingRun, settings: dict[str, Any], runner: Runner) -> Comparison:
    """The run's model has the costs, the columns' roles and the seed; `settings` the rest."""
    rows, read, labels, notes = run.read(runner)
    model, source = run.model, run.source
    roles = {name: x for name, x in ColumnRoles.of(model).parameters().items() if x is not None}
    shared = {"costs": model.costs, "random_state": model.random_state, **roles}
    with source.naming(), rows_numbered(read.row_numbers):
        comparison = running.compare(**rows, **shared, **settings, runner=runner)
    counts = np.array(list(labels.counts.values()), float)
    balanced = Pricing(Costs.balanced(list(labels.counts), counts), counts / counts.sum(), {}, True)
    return replace(
        comparison,
        source=source.name,
        class_counts=labels.counts,
        notes=notes,
        warnings=[*source.notes, *labels.notes, *comparison.warnings],
        pricing=balanced.with_costs(model.costs, rows["X"]),
    )
