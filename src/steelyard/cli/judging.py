"""The commands that hold a fitted model to labelled rows."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from steelyard.cli.options import (
    OUTPUT,
    RIVALS,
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
    Report,
    option,
    read_capacity,
)
from steelyard.cli.running import present, refuse_one_file, working
from steelyard.errors import InputError, recorded_warnings

if TYPE_CHECKING:
    from steelyard.auto import AutoCostClassifier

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
        Path | None, option("--against", "MODEL", "An older model, to compare with.", RIVALS)
    ] = None,
    differences: Annotated[
        Path | None,
        option("--differences", "OUT", "Write the rows on which the rival differs.", RIVALS),
    ] = None,
    strict: Annotated[
        bool, option("--strict", None, "Exit with status 3 if worse than estimated.", OUTPUT)
    ] = False,
    cluster: Cluster = None,
) -> None:
    """Say what a model's decisions really cost on labelled rows, beside the fit's estimate."""
    if differences and (asked.incumbent is None) == (against is None):
        raise InputError("--differences needs one rival: give either --incumbent or --against.")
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


def _target(given: str | None, model: "AutoCostClassifier", path: Path) -> str:
    if not (target := given or model.target_name_):
        raise InputError(f"{path} does not name its column of labels. Give it with --target.")
    return target
