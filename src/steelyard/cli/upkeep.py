"""The commands that look at a fitted model, hold it to labelled rows and keep it current."""

import json
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from steelyard.cli.console import say
from steelyard.cli.options import (
    COMPARISONS,
    LOGS,
    OUTPUT,
    Capacity,
    Cluster,
    CostFlags,
    Data,
    History,
    InOrder,
    Json,
    KnownGroup,
    KnownTarget,
    LogReadFlags,
    Model,
    QuestionFlags,
    ReadFlags,
    Report,
    option,
    read_capacity,
)
from steelyard.cli.running import loading, present, refuse_one_file, working
from steelyard.errors import InputError, recorded_warnings

if TYPE_CHECKING:
    from steelyard.auto import AutoCostClassifier
    from steelyard.jobs.costs import CostRequest

WORSE_THAN_ESTIMATED = 3


def evaluate(
    model: Model,
    data: Data,
    *,
    costs: CostFlags,
    reading: LogReadFlags,
    report: Report = None,
    as_json: Json = False,
    capacity: Capacity = None,
    in_order: InOrder = False,
    history: History = None,
    target: KnownTarget = None,
    group: KnownGroup = None,
    asked: QuestionFlags,
    against: Annotated[
        Path | None, option("--against", "MODEL", "An older model, to compare with.", COMPARISONS)
    ] = None,
    differences: Annotated[
        Path | None,
        option(
            "--differences", "OUT", "Write the rows that the two decide differently.", COMPARISONS
        ),
    ] = None,
    strict: Annotated[
        bool, option("--strict", None, "Exit with status 3 if worse than estimated.", OUTPUT)
    ] = False,
    cluster: Cluster = None,
) -> None:
    """Say what a model's decisions really cost on labelled rows, beside the fit's estimate."""
    reading.check_history(history)
    if differences and (asked.incumbent is None) == (against is None):
        raise InputError(
            "--differences needs one comparison: give either --incumbent or --against."
        )
    with recorded_warnings() as warned, working(cluster) as runner:
        from steelyard.jobs.evaluate import OldModel, evaluate_source
        from steelyard.jobs.scoring import ScoringRun
        from steelyard.tables import check_report_output, check_table_output

        run = ScoringRun.from_file(
            model,
            costs.request(reading),
            read_capacity(capacity),
            in_order,
            history,
            against is not None,
            table=(data, reading.options()),
        )
        old = None if against is None else OldModel(against, run, history)
        target = _target(target, run.model, model)
        source = run.open(data, reading.options(), target, old.run if old else None)
        inputs = [*source.files, *run.history_files, model, against, costs.costs]
        check_report_output(report, inputs)
        if differences is not None:
            if str(differences) == "-":
                raise InputError("Standard output takes the summary. Give --differences a file.")
            check_table_output(differences, inputs)
        outcome = evaluate_source(run, source, group, runner, asked.questions(), old)
    present(
        outcome, warned, report, as_json, differing=(source, differences) if differences else None
    )
    if strict and outcome.verdict and outcome.verdict.word == "worse":
        raise SystemExit(WORSE_THAN_ESTIMATED)


def recalibrate(
    model: Model,
    data: Data,
    *,
    output: Annotated[Path, option("--output -o", "NEW", "The model file to write.")],
    costs: CostFlags,
    reading: LogReadFlags,
    report: Report = None,
    as_json: Json = False,
    capacity: Capacity = None,
    history: History = None,
    target: KnownTarget = None,
    group: KnownGroup = None,
    cluster: Cluster = None,
) -> None:
    """Refresh a model's probabilities and cost estimate from recent labels, with no refit."""
    reading.check_history(history)
    refuse_one_file(report, output)
    with recorded_warnings() as warned, working(cluster) as runner:
        from steelyard.jobs.recalibrate import recalibrate as job
        from steelyard.jobs.scoring import ScoringRun
        from steelyard.tables import check_model_output, check_report_output

        run = ScoringRun.from_file(
            model,
            costs.request(reading),
            read_capacity(capacity),
            history=history,
            table=(data, reading.options()),
        )
        source = run.open(data, reading.options(), _target(target, run.model, model))
        inputs = [*source.files, *run.history_files, model, costs.costs]
        check_model_output(output, inputs)
        check_report_output(report, inputs)
        outcome = job(run, source, group, runner)
    present(outcome, warned, report, as_json, (run.model, output))


def refit(
    model: Model,
    data: Data,
    *,
    output: Annotated[Path, option("--output -o", "NEW", "The model file to write.")],
    costs: CostFlags,
    reading: ReadFlags,
    report: Report = None,
    as_json: Json = False,
    capacity: Capacity = None,
    target: KnownTarget = None,
    group: KnownGroup = None,
    cluster: Cluster = None,
) -> None:
    """Fit anew with all of a model's settings, and compare with it on rows it has not seen."""
    refuse_one_file(report, output)
    with recorded_warnings() as warned, working(cluster) as runner:
        from steelyard.jobs.refit import open_as_trained
        from steelyard.jobs.refit import refit as job
        from steelyard.tables import check_model_output, check_report_output

        old = _under_terms(model, costs.request(reading), capacity)
        source = open_as_trained(old, data, reading.options(), _target(target, old, model))
        inputs = [*source.files, model, costs.costs]
        check_model_output(output, inputs)
        check_report_output(report, inputs)
        outcome = job(old, source, group, runner, model.name)
    present(outcome, warned, report, as_json, (outcome.model, output))


def backtest(
    model: Model,
    data: Data,
    *,
    every: Annotated[str, option("--every", "30d", "The time between refits.")],
    start: Annotated[
        str | None, option("--start", "DATE", "Default: when the model could first be used.")
    ] = None,
    label_delay: Annotated[
        str | None, option("--label-delay", "7d", "If the model does not know it.", LOGS)
    ] = None,
    costs: CostFlags,
    reading: LogReadFlags,
    report: Report = None,
    as_json: Json = False,
    capacity: Capacity = None,
    in_order: InOrder = False,
    history: History = None,
    target: KnownTarget = None,
    cluster: Cluster = None,
) -> None:
    """Replay a log with a refit every so often, and set that against never refitting."""
    reading.check_history(history)
    with recorded_warnings() as warned, working(cluster) as runner:
        from steelyard.history.joining import is_cold_start
        from steelyard.jobs.backtest import Schedule, backtest_sources
        from steelyard.jobs.refit import open_as_trained
        from steelyard.tables import check_report_output

        fitted, options = _under_terms(model, costs.request(reading), capacity), reading.options()
        target = _target(target, fitted, model)
        sources = [open_as_trained(fitted, data, options, target)]
        if history is not None and not is_cold_start(history):
            sources.insert(0, open_as_trained(fitted, history, options.of_history(), target))
        check_report_output(report, [*(x for each in sources for x in each.files), model])
        schedule = Schedule(every, start, label_delay, in_order)
        outcome = backtest_sources(fitted, sources, schedule, runner)
    present(outcome, warned, report, as_json)


def info(model: Model, *, as_json: Json = False) -> None:
    """Say what a model file is: its settings as a command, data, columns, estimate and version."""
    with loading():
        from steelyard.modelfile import load
        from steelyard.modelfile.archive import written_by
        from steelyard.report.info import info_as_data, info_as_text

        about = load(model), *written_by(model)
    say(json.dumps(info_as_data(*about), indent=2) if as_json else info_as_text(*about))


def _under_terms(
    path: Path, costs: "CostRequest", capacity: list[str] | None
) -> "AutoCostClassifier":
    from steelyard.jobs.refit import under_terms
    from steelyard.jobs.scoring import ScoringRun

    run = ScoringRun.from_file(path, costs, read_capacity(capacity), history="none")
    return under_terms(run.predictor)


def _target(given: str | None, model: "AutoCostClassifier", path: Path) -> str:
    if not (target := given or model.target_name_):
        raise InputError(f"{path} does not name its column of labels. Give it with --target.")
    return target
