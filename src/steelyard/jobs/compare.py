"""Compare the methods on a source's rows."""

from dataclasses import replace
from typing import Any

import numpy as np

from steelyard.auto import AutoCostClassifier
from steelyard.comparison import running
from steelyard.comparison.standings import Comparison
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import Pricing
from steelyard.estimator.runner import Runner
from steelyard.jobs.fit import FitRequest, read_training
from steelyard.jobs.source import Source
from steelyard.values.roles import ColumnRoles


def compare(
    reader: AutoCostClassifier,
    source: Source,
    request: FitRequest,
    settings: dict[str, Any],
    runner: Runner,
) -> Comparison:
    """`reader` has the costs, the columns' parts and the seed; `settings` the other options."""
    rows, labels, notes = read_training(reader, source, request, runner)
    roles = {name: x for name, x in ColumnRoles.of(reader).parameters().items() if x is not None}
    shared = {"costs": reader.costs, "random_state": reader.random_state, **roles}
    with source.naming():
        comparison = running.compare(**rows, **shared, **settings, runner=runner)
    counts = np.array(list(labels.counts.values()), float)
    balanced = Pricing(Costs.balanced(list(labels.counts), counts), counts / counts.sum(), {}, True)
    return replace(
        comparison,
        source=source.name,
        class_counts=labels.counts,
        notes=notes,
        warnings=[*source.notes, *labels.notes, *comparison.warnings],
        pricing=balanced.with_costs(reader.costs, rows["X"]),
    )
