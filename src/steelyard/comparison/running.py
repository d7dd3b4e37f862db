"""Every family of methods on the same folds, to see which of them helps on one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.frames import column_at, column_names, take_rows, to_pandas
from steelyard.auto.classifier import AutoCostClassifier
from steelyard.auto.estimate import assess_held_out, training_rows
from steelyard.auto.search.budget import check_budget
from steelyard.auto.search.catalogue import Method
from steelyard.auto.validation import ValidationPlan, plan_validation
from steelyard.comparison.contenders import choose_contenders
from steelyard.comparison.standings import Comparison, MethodResult, method_figures
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.costs import Costs
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import (
    costs_of_truth,
    miss_costs,
    read_cost_columns,
    refuse_actions,
)
from steelyard.errors import InputError, held_warnings, recorded_warnings
from steelyard.estimator.base import Training
from steelyard.estimator.crossfit import cross_fit, held_rows
from steelyard.estimator.folds import Split
from steelyard.estimator.inputs import training_table
from steelyard.estimator.parameters import check_count, seeds, undropped_columns
from steelyard.estimator.runner import Runner
from steelyard.estimator.wrapping import class_proba, class_scores, fit_member
from steelyard.evaluation.bootstrap import BootstrapSums, interval
from steelyard.evaluation.rows import LabelledRows
from steelyard.features import TableEncoder
from steelyard.features.kinds import Date, Text
from steelyard.features.kinds.date import DATE_PARTS
from steelyard.numerics.arrays import Floats, Ints
from steelyard.values.roles import ColumnRoles


@dataclass(frozen=True, eq=False)
class _Setting:
    """What every method gets. The columns in `drop` are no features.

    `auto` tells the blend what was chosen on the whole table, so that no fold chooses otherwise.
    """

    training: Training
    splits: list[Split]
    costs: Costs
    drop: list[str]
    auto: dict[str, Any]
    recency: Floats | None
    seed: int


@dataclass(frozen=True, eq=False)
class _Run:
    """One method on one fold."""

    seconds: float
    decided: Ints | None = None
    scores: Floats | None = None
    has_probabilities: bool = False
    fault: str | None = None


def compare(
    X: Any,
    y: Any,
    costs: Costs | None = None,
    *,
    drop: Any = None,
    keep: Any = None,
    recurring: Any = None,
    text: Any = None,
    time: Any = None,
    groups: Any = None,
    times: Any = None,
    sample_weight: Any = None,
    methods: Sequence[str] | None = None,
    estimators: Mapping[str, Any] | None = None,
    folds: int | None = None,
    budget: float | None = None,
    n_jobs: int | None = None,
    random_state: Any = 0,
    runner: Runner | None = None,
) -> Comparison:
    """Cross-validate plain learners, samplers, SVMs, ensembles and the blend on one table.

    Parameters
    ----------
    X, y, costs, drop, keep, recurring, text, time, groups, times, sample_weight, n_jobs, runner
        As for `AutoCostClassifier`. Everything a method learns, it learns inside the fold.
    methods : list of str, optional
        The built-in methods or families to run, by their names in the table. By default all.
    estimators : dict, optional
        Your own classifiers by name; each one's `predict` is judged. One with a `costs` parameter
        gets all of X, with the dropped columns added to its `drop`; any other gets X without them.
    folds : int, optional
        By default 5, or 3 from 5,000 distinct rows.
    budget : float, default=300
        A method expected to take more seconds than this is skipped, and its row says so.
    random_state : int, default=0

    Returns
    -------
    Comparison
        Print it, or read `.methods`, `.tied` and `.to_frame()`.

    Examples
    --------
    >>> from sklearn.datasets import load_breast_cancer
    >>> X, y = load_breast_cancer(return_X_y=True)
    >>> result = compare(X[:, :4], y, methods=["logistic", "smote"], folds=3)
    >>> sorted(method.name for method in result.methods)
    ['logistic', 'smote + least cost']
    """
    check_comparison(methods, folds, budget)
    refuse_actions(costs, "compare")
    contenders = choose_contenders(methods, estimators or {})
    sample_seed, fold_seed, fit_seed = seeds(random_state, 3)
    roles = ColumnRoles(drop=drop, keep=keep, recurring=recurring, text=text, time=time)
    with recorded_warnings() as warned:
        given = Training.of(training_table(X), y, sample_weight)
        given, pricing = given.priced(costs, undropped_columns(column_names(given.features), drop))
        given = replace(given, groups=groups, times=times)
        plan = plan_validation(given, roles, sample_seed, pricing.costs.columns)
        policy = Policy.of(pricing)
        labelled = training_rows(plan.training, policy, None)
    rows = plan.rows
    splits = [
        (np.flatnonzero(np.isin(rows.places, train)), np.flatnonzero(np.isin(rows.places, held)))
        for train, held in plan.splits(folds or (5 if len(rows) < 5000 else 3), 1, fold_seed)
    ]
    if groups is None and plan.summary["kind"] != "grouped":
        plan = replace(plan, training=replace(plan.training, groups=None))
    setting = _setting_for(plan, splits, roles, pricing.costs, fit_seed)

    running, skipped = [], []
    for contender in contenders:
        if why := _too_long(contender, setting, budget or 300):
            skipped.append(MethodResult(contender.name, contender.family, why, 0.0))
        else:
            running.append(contender)
    runs = cross_fit(_run, setting, running, runner or Runner(n_jobs), "Comparing methods")
    ranked, best = _rank(running, runs, labelled.take(held_rows(splits)), policy)
    validation = plan.summary | {"folds": len(splits)}
    quick = AutoCostClassifier(costs, method="logistic", n_jobs=n_jobs, random_state=random_state)
    with held_warnings():  # The plan has given them.
        quick.set_params(**roles.parameters()).fit(X, y, sample_weight, groups, times)
    return Comparison(
        (*ranked, *skipped), best, validation, warned, quick.without_, quick.returning_
    )


def check_comparison(
    methods: Sequence[str] | None, folds: int | None, budget: float | None
) -> None:
    """Refuse bad options, with no need of the table."""
    choose_contenders(methods, {})
    check_budget(budget)
    if folds is not None:
        check_count("folds", folds, 2)


def _setting_for(
    plan: ValidationPlan, splits: list[Split], roles: ColumnRoles, costs: Costs, seed: int
) -> _Setting:
    """The table as every method gets it, with nothing that `fit` would not learn."""
    training, schema, rows = plan.training, plan.schema, plan.rows
    names = column_names(training.table)
    # The estimate is for new ids, and a method must not learn the old ones by heart.
    features = [name for name in schema.kinds if name not in plan.ids]
    changes: dict[str, Any] = {}
    settings: dict[str, Any] = {"time": False}
    for at, column in enumerate(schema.columns):
        if isinstance(column, Date) and column.parts != DATE_PARTS:
            parts = [f"{column.name} ({part})" for part in column.parts]
            changes |= zip(parts, rows.matrix[:, schema.sources == at][rows.places].T, strict=True)
            features = [*(name for name in features if name != column.name), *parts]
        elif column.levels and roles.recurring and column.name in {*features} - {*costs.columns}:
            cells = column_at(training.table, names.index(column.name))
            changes[column.name] = pd.Categorical(cells)
    if training.times is not None:
        settings["time"] = "_" * (1 + max(map(len, names)))  # No column has this name.
        changes[settings["time"]] = np.asarray(training.times)
    if changes or plan.ids:
        table = to_pandas(training.table).set_axis(names, axis=1).assign(**changes)
        training, names = replace(training, table=table, features=table[features]), list(table)
    drop = [name for name in names if name not in set(features)]
    text = [column.name for column in schema.columns if isinstance(column, Text)]
    recency = None if rows.recency is None else rows.recency[rows.places]
    settings |= {"keep": features, "text": text}
    return _Setting(training, splits, costs, drop, settings, recency, seed)


def _too_long(contender: Method, setting: _Setting, budget: float) -> str | None:
    width = max(1.0, setting.training.features.shape[1] / 30)
    growth = sum((len(train) / 10_000) ** contender.power for train, _ in setting.splits)
    seconds = contender.seconds * growth * width
    if seconds <= budget:
        return None
    return f"skipped: it would take about {seconds:,.0f} s, and the budget is {budget:,.4g} s"


def _run(setting: _Setting, contender: Method, train: Ints, held: Ints) -> _Run:
    started = perf_counter()
    try:
        with held_warnings():  # What is worth saying of the table is said once, not for each fold.
            found = _fit_and_decide(setting, contender, train, held)
    except Exception as error:  # A method that fails is a result, and the others go on.
        fault = f"failed: {error if isinstance(error, InputError) else repr(error)}"
        return _Run(perf_counter() - started, fault=fault)
    return _Run(perf_counter() - started, *found)


def _fit_and_decide(
    setting: _Setting, contender: Method, train: Ints, held: Ints
) -> tuple[Ints, Floats, bool]:
    training, estimator, is_own = setting.training, contender.build(), contender.family == "yours"
    sees_costs = contender.given_costs and "costs" in estimator.get_params()
    X, drop = (training.table, setting.drop) if sees_costs else (training.features, [])
    if contender.needs_numbers:
        encoder = TableEncoder("log").fit(take_rows(training.features, train))
        prices = read_cost_columns(setting.costs, training.table) if sees_costs else {}
        encoded = pd.DataFrame(encoder.transform(training.features)).add_prefix("encoded ")
        X, drop = encoded.assign(**prices), list(prices)
    if sees_costs and not is_own:
        estimator.set_params(costs=_among(setting.costs, training.codes[train]), drop=drop)
    elif sees_costs and "drop" in estimator.get_params():
        names = column_names(X)
        own = np.delete(names, undropped_columns(names, estimator.drop))
        estimator.set_params(drop=[*own.tolist(), *drop])
    if contender.family == "SVMs":  # Their penalty is C times the cost, whatever its unit.
        estimator.set_params(C=1 / miss_costs(training.cells, training.codes)[train].mean())
    groups = None if training.groups is None else training.groups[train]
    weights = training.weights[train]
    if isinstance(estimator, AutoCostClassifier):
        estimator.set_params(**setting.auto)
        if is_own:  # It may drop columns that the others keep.
            estimator.set_params(keep=[x for x in estimator.keep if x not in estimator.drop])
    elif setting.recency is not None:
        fading = setting.recency[train] / setting.recency[train].max()
        weights = weights * fading * fading.sum() / (fading @ fading)
    fitted = fit_member(
        estimator, take_rows(X, train), training.y[train], weights, setting.seed, groups
    )
    X_held, classes = take_rows(X, held), training.classes
    decided = pd.Index(classes).get_indexer(np.asarray(fitted.predict(X_held)))
    if (decided < 0).any():
        raise InputError("It predicted labels that the table does not have.")
    has_proba = hasattr(fitted, "predict_proba")
    scores = (class_proba if has_proba else class_scores)(fitted, X_held, classes)
    return decided, scores, has_proba


def _among(costs: Costs, codes: Ints) -> Costs:
    """The costs among the classes that a fold's training rows have."""
    seen = np.unique(codes)
    if len(seen) in (1, len(costs.labels)):
        return costs
    cells = [[costs.cells[actual][decided] for decided in seen] for actual in seen]
    return Costs.matrix(cells, [costs.labels[code] for code in seen])


def _rank(
    contenders: list[Method], by_method: list[list[_Run]], held: LabelledRows, policy: Policy
) -> tuple[list[MethodResult], Assessment]:
    prices = costs_of_truth(held.cells, held.codes) * held.weights[:, None]
    finished, failed = [], []
    for contender, runs in zip(contenders, by_method, strict=True):
        fault = next((run.fault for run in runs if run.fault), None)
        seconds = sum(run.seconds for run in runs)
        result = MethodResult(contender.name, contender.family, fault or "ok", seconds)
        if fault:
            failed.append(result)
            continue
        decided = np.concatenate([run.decided for run in runs])
        scores = np.concatenate([run.scores for run in runs])
        rows = replace(held, probabilities=scores, decided=decided)
        assessment = assess_held_out(policy, rows)
        result = replace(result, **method_figures(assessment, rows, runs[0].has_probabilities))
        finished.append((result, assessment, prices[np.arange(len(held)), decided]))
    if not finished:
        faults = "; ".join(f"{result.name} {result.status}" for result in failed[:3])
        raise InputError(f"No method ran to the end. {faults or 'Name one, or raise the budget.'}")

    finished.sort(key=lambda entry: entry[1].cost_per_row)
    _, best, best_paid = finished[0]
    extra = np.column_stack([held.weights, *(paid - best_paid for _, _, paid in finished)])
    sums = BootstrapSums(extra.shape[1])
    sums.add(extra, held.groups)
    resampled = sums.resampled()
    ranked = []
    for (result, assessment, _), differences in zip(finished, resampled.T[1:], strict=True):
        low, high = interval(differences / resampled[:, 0])
        difference = assessment.cost_per_row - best.cost_per_row
        ranked.append(
            replace(result, difference=difference, difference_interval=(low, high), tied=low <= 0)
        )
    return ranked + failed, best
