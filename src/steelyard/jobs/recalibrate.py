"""Refresh a model's calibration, cuts and promise from a source's labelled rows."""

from dataclasses import replace
from pathlib import PurePath

import numpy as np
import pandas as pd

from steelyard.auto import recalibration
from steelyard.decisions.limits import as_capacity
from steelyard.decisions.results import Scored
from steelyard.errors import recorded_warnings
from steelyard.estimator.runner import Runner
from steelyard.features.time_column import TimeColumn
from steelyard.jobs.labelled import open_labelled
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.review import Rival, review_held_out
from steelyard.jobs.scoring import Scorer
from steelyard.jobs.source import Source


def recalibrate(scorer: Scorer, source: Source, group: str | None, runner: Runner) -> Outcome:
    """In place. The scorer's costs and capacity become the model's own."""
    model, policy = scorer.model, scorer.policy
    labelled, (source,) = open_labelled([scorer], source, group, runner)
    _, truths, batches = zip(*scorer.score(runner, source, labelled), strict=True)
    scored, clock = Scored.stacked(batches), truths[0].clock
    if clock is not None:
        instants, local = np.hstack([(x.clock.instants, x.clock.local) for x in truths])
        clock = TimeColumn(instants, local, clock.dated)
    recent = recalibration.Recent(
        scored,
        np.concatenate([x.codes for x in truths]),
        pd.factorize(np.concatenate([x.units for x in truths]))[0],
        {name: np.concatenate([x.amounts[name] for x in truths]) for name in truths[0].amounts},
        clock,
        PurePath(source.name).name,
    )
    if policy.pricing is not model.policy_.pricing:
        model.costs = policy.pricing.costs
    if policy.limits != model.policy_.limits:
        model.capacity = as_capacity(policy.limits)
    with source.naming(), recorded_warnings() as warned:
        recalibration.recalibrate(model, policy, recent)
    held = scored.take(model.held_out_.rows)
    before = Rival("", policy.for_part(len(held)).choose(held))
    return replace(
        Outcome.promised(model, review_held_out(model, clock and clock.local, against=before)),
        class_counts=labelled.counts,
        source=source.name,
        grouped=bool(labelled.group),
        warnings=[*source.notes, *labelled.notes, *scorer.warnings(), *warned],
    )
