"""What a model's decisions really cost on labelled rows."""

from dataclasses import replace

import numpy as np

from steelyard.decisions.assessment import Tally
from steelyard.decisions.results import Evidence
from steelyard.decisions.verdict import NOT_COMPARABLE, judge
from steelyard.errors import listed
from steelyard.estimator.runner import Runner
from steelyard.jobs.against import OldModel
from steelyard.jobs.labelled import open_labelled
from steelyard.jobs.outcome import Outcome
from steelyard.jobs.questions import NO_QUESTIONS, EvaluationOptions
from steelyard.jobs.review import Review
from steelyard.jobs.scoring import Scorer, spool
from steelyard.jobs.source import Source


def evaluate(
    scorer: Scorer,
    source: Source,
    group: str | None,
    runner: Runner,
    questions: EvaluationOptions = NO_QUESTIONS,
    against: OldModel | None = None,
) -> Outcome:
    """The group column is that of the fit, unless it is named."""
    model, policy = scorer.model, scorer.policy
    scorers = [scorer, against.scorer] if against else [scorer]
    labelled, (source, *others) = open_labelled(scorers, source, group, runner)
    labels, costs = labelled.labels, policy.pricing.costs
    asked = questions.surveyed(runner, source, labels, costs.actions, costs.labels)
    rival = against.decide(runner, others[0], labelled) if against else None
    tally, evidence = Tally(policy, np.array(list(labelled.counts.values()), float)), None
    prepare = replace(labelled, carried=asked.columns)
    with spool() as waiting:
        review = Review(model, policy, asked, waiting, rival)
        for _, truth, scored, made in scorer.decide(runner, source, prepare, tally.preview):
            more = Evidence.of(scored, made, truth.codes, truth.units, truth.rows)
            clock = truth.clock
            tallied = tally.add(
                scored, more.codes, more.decided, more.groups, clock and clock.instants
            )
            review.add(more, tallied, clock and clock.local, truth.cells)
            scorer.watch.add_risks(scored.risks(model.policy_.usual))
            evidence = (more if evidence is None else evidence.joined(more)).thinned(policy.default)
        findings = review.findings(tally)
    found = [*source.notes, *labelled.notes, *scorer.warnings(), *findings.warnings]
    if len(labels.counts) == 1:
        found.append(
            f"Every labelled row is {listed(labels.counts)}, so one decision for all cannot be "
            "bettered, and the saving says little. Evaluate on rows of every class."
        )
    verdict = NOT_COMPARABLE
    if policy is model.policy_:
        promise = model._promise(scorer.in_order)
        verdict = judge(promise, tally.assessment(stretches=0), tally.periods())
    return Outcome(
        model,
        tally.assessment(),
        policy,
        labelled.counts,
        evidence,
        None if model.novelty_ is None else scorer.diverted / scorer.rows,
        realised=True,
        grouped=bool(labelled.group),
        warnings=found,
        source=source.name,
        in_order=scorer.in_order,
        verdict=verdict,
        findings=findings,
        stability=scorer.watch.stability(model.clock_.name if model.clock_ else None),
    )
