"""Refresh a model's calibration, thresholds and estimate from a source's labelled rows."""

from dataclasses import replace
from pathlib import PurePath

import pandas as pd

from steelyard.auto.evaluation import Evaluation, evaluate_held_out
from steelyard.errors import recorded_warnings
from steelyard.estimator.runner import Runner
from steelyard.evaluation.findings import EvaluationPlan
from steelyard.evaluation.paired import Champion
from steelyard.evaluation.rows import LabelledRows
from steelyard.jobs.labelled import open_labelled
from steelyard.jobs.refit import under_terms
from steelyard.jobs.scoring import ScoringRun
from steelyard.jobs.source import Source


def recalibrate(run: ScoringRun, source: Source, group: str | None, runner: Runner) -> Evaluation:
    """The result has the new model, whose costs and capacity are the run's."""
    model, policy = under_terms(run.predictor), run.policy
    reader, (source,) = open_labelled([run], source, group, runner)
    batches = run.score(runner, source, reader)
    recent = LabelledRows.stacked([LabelledRows.of(x, **known) for _, known, x in batches])
    recent = replace(recent, groups=pd.factorize(recent.groups)[0])
    with source.naming(), recorded_warnings() as warned:
        coverage = model.recalibrate_scored(policy, recent, PurePath(source.name).name)
    held = recent.take(model.held_out_.rows)
    before = Champion("", policy.for_part(len(held)).choose(held))
    return replace(
        evaluate_held_out(model, recent.local, EvaluationPlan(champions={"against": before})),
        class_counts=reader.counts,
        source=source.name,
        coverage=coverage,
        grouped=bool(reader.group),
        warnings=[
            *source.notes,
            *reader.notes_under(coverage),
            *coverage.warnings,
            *run.warnings(),
            *warned,
        ],
    )
