"""Fit a model anew to a source's rows, with its settings and readings."""

from copy import copy
from dataclasses import replace
from pathlib import PurePath
from typing import Any

import pandas as pd

from steelyard._support.names import locate
from steelyard.auto import AutoCostClassifier
from steelyard.auto import refit as refitting
from steelyard.auto.evaluation import Evaluation
from steelyard.auto.predictor import Predictor
from steelyard.decisions.limits import as_capacity
from steelyard.estimator.runner import Runner
from steelyard.evaluation.findings import EvaluationPlan
from steelyard.jobs.fit import evaluate_fit, training_frame
from steelyard.jobs.sample import draw_sample, take_census
from steelyard.jobs.source import Source
from steelyard.tables import ReadOptions
from steelyard.tables.labels import Labels
from steelyard.values.roles import ColumnRoles

_NO_LABEL = "unlabelled"


def under_terms(predictor: Predictor) -> AutoCostClassifier:
    """The predictor's model, or a copy whose parameters are the predictor's costs and limits."""
    model, policy = predictor.model, predictor.policy
    if policy.pricing is not model.policy_.pricing:
        model = copy(model).set_params(costs=policy.pricing.costs)
    if policy.limits != model.policy_.limits:
        model = copy(model).set_params(capacity=as_capacity(policy.limits))
    return model


def open_as_trained(
    model: AutoCostClassifier, data: Any, options: ReadOptions, target: str
) -> Source:
    """The model's columns are read in its way, and training's others as its fit read them."""
    missing = tuple(dict.fromkeys((*model.missing_words_, *options.missing)))
    kinds = refitting.training_kinds(model)
    source = Source.open(data, replace(options, missing=missing), target, kinds)
    if source.table:
        roles, known = ColumnRoles.of(model), getattr(model, "feature_names_in_", [])
        texts = [*roles.drop, *roles.entities, *model.fit_options_["categories"]]
        inferred = set(locate(known, source.columns)) - set(locate(texts, source.columns))
        settled = inferred | set(locate(list(kinds), source.columns))
        for at in set(range(len(source.columns))) - settled:
            source.table.inference.kinds[source.columns[at]] = "category"
    return source


def refit(
    old: AutoCostClassifier, source: Source, group: str | None, runner: Runner, name: str = ""
) -> Evaluation:
    """The estimate of a new model, beside the old one, whose file has this name."""
    target, census = str(source.target), take_census(runner, source)
    with source.naming():
        labels = Labels.known(census.spellings, target, old.label_map_)
    # Rows without a label are sampled too: an audit stands for them.
    classes = {text: labels.classes.get(text, _NO_LABEL) for text in census.spellings}
    X, weights, notes = draw_sample(runner, source, census, classes, old.random_state)
    y = as_classes(X.pop(target), labels).reset_index(drop=True)
    X, read = training_frame(X, source, labels, runner)
    with source.naming():
        groups = X[source.column(group)] if group else None
        new = refitting.refit(old, X, y, weights, groups, runner, read)
        comparison = refitting.compare_with_old(new, old, X, y, read)
    found = evaluate_fit(new, source, X, labels, EvaluationPlan())
    rivals = {"against": replace(comparison, name=PurePath(name).name)} if comparison else {}
    findings = replace(found.findings, rivals=rivals)
    warnings = [*found.warnings, *findings.warnings]
    return replace(found, findings=findings, notes=notes, warnings=warnings)


def as_classes(column: pd.Series, labels: Labels) -> pd.Series:
    return column.astype(object).map(lambda text: labels.classes.get(str(text)))
