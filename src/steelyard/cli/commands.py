"""The commands that fit, decide and export: each reads its options, calls a job and prints."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steelyard._support.formatting import without_passwords
from steelyard.cli.console import note, say
from steelyard.cli.options import (
    OUTPUT,
    SEARCH,
    Audit,
    Capacity,
    Cluster,
    CostFlags,
    Data,
    DefaultDecision,
    History,
    InOrder,
    Json,
    LogFlags,
    LogReadFlags,
    Model,
    QuestionFlags,
    ReadFlags,
    Report,
    RequirementFlags,
    RowFlags,
    Seed,
    Target,
    option,
    read_capacity,
    read_directions,
    read_share,
)
from steelyard.cli.running import loading, present, refuse_one_file, working
from steelyard.errors import InputError, listed, recorded_warnings, warn

if TYPE_CHECKING:
    from steelyard.auto import AutoCostClassifier
    from steelyard.jobs.source import Source
    from steelyard.jobs.training import FitRequest


def fit(
    data: Data,
    *,
    context: typer.Context,
    target: Target,
    output: Annotated[Path, option("--output -o", "MODEL", "The model file to write.")],
    costs: CostFlags,
    rows: RowFlags,
    log: LogFlags,
    asked: QuestionFlags,
    reading: ReadFlags,
    report: Report = None,
    as_json: Json = False,
    capacity: Capacity = None,
    default_decision: DefaultDecision = None,
    required: RequirementFlags,
    audit: Audit = None,
    method: Annotated[
        str, option("--method", "NAME", "One learner, such as logistic, not the blend.", SEARCH)
    ] = "auto",
    budget: Annotated[
        float | None, option("--budget", "SECONDS", "About how long to search.", SEARCH)
    ] = None,
    increasing: Annotated[
        list[str] | None,
        option("--increasing", "COL", "More of it never lowers the risk. Repeatable.", SEARCH),
    ] = None,
    decreasing: Annotated[
        list[str] | None,
        option("--decreasing", "COL", "More of it never raises the risk. Repeatable.", SEARCH),
    ] = None,
    novelty: Annotated[
        str | None,
        option("--novelty", "LABEL", "Also flag rows that are unlike this normal class.", SEARCH),
    ] = None,
    novelty_action: Annotated[
        str | None,
        option("--novelty-action", "ACTION", "What those rows get. Default: least regret.", SEARCH),
    ] = None,
    alarm_budget: Annotated[
        str | None,
        option("--alarm-budget", "2%", "Normal rows that --novelty may flag. Default: 2%.", SEARCH),
    ] = None,
    seed: Seed = 0,
    cluster: Cluster = None,
) -> None:
    """Fit the model that decides most cheaply, and say what its decisions will cost."""
    for name, given in {"--alarm-budget": alarm_budget, "--novelty-action": novelty_action}.items():
        if given is not None and novelty is None:
            raise InputError(f"{name} needs --novelty LABEL, which names the normal class.")
    refuse_one_file(report, output)
    settings = {
        "method": method,
        "capacity": read_capacity(capacity),
        "default_decision": default_decision,
        **required.settings(),
        "audit": read_share(audit, "--audit"),
        "budget": budget,
        "monotone": read_directions(increasing or [], decreasing or []),
        "novelty": novelty,
        "novelty_action": novelty_action,
        "alarm_budget": read_share(alarm_budget or "2%", "--alarm-budget"),
        "random_state": seed,
        **rows.roles(log, asked.incumbent).parameters(),
    }
    with recorded_warnings() as warned, working(cluster) as runner:
        from steelyard.jobs.fit import fit as job
        from steelyard.tables import check_model_output

        model, source, request = _training(
            data, target, costs, rows, reading, report, settings, asked.incumbent
        )
        check_model_output(output, [*source.files, costs.costs])
        outcome = job(model, source, request, runner, asked.questions())
    present(outcome, warned, report, as_json, (model, output))
    if command := _with_entities(context.obj, rows.time, model.validation_):
        delay = "7d" if getattr(model.clock_, "kind", "") == "date" else "7"
        (note if as_json else say)(
            "\nTo learn from each entity's history too, run this, and add how late the labels "
            f"come, as in --label-delay {delay}:\n\n  steelyard {shlex.join(command)}"
        )


def _with_entities(typed: list[str] | None, time: str | None, found: dict[str, Any]) -> list[str]:
    """The command as it was typed, with the clock and the entities that the fit found, if any."""
    if not (typed and found["suggested"]):
        return []
    entities = [word for name in found["suggested"] for word in ("--entity", name)]
    return [
        *map(without_passwords, typed),
        *([] if time else ["--time", found["clock"]]),
        *entities,
    ]


def predict(
    model: Model,
    data: Data,
    *,
    output: Annotated[
        str,
        option(
            "--output -o",
            "OUT",
            "A .csv, .parquet or .xlsx file, a database, or -.",
        ),
    ],
    output_table: Annotated[
        str | None, option("--output-table", "NAME", "The table to write in a database.", OUTPUT)
    ] = None,
    replace: Annotated[
        bool, option("--replace", None, "Replace that table if it exists.", OUTPUT)
    ] = False,
    costs: CostFlags,
    reading: LogReadFlags,
    capacity: Capacity = None,
    in_order: InOrder = False,
    history: History = None,
    reasons: Annotated[
        int, option("--reasons", "N", "Give up to N reasons for each flag.", min=0, max=50)
    ] = 0,
    contributions: Annotated[
        bool, option("--contributions", None, "Add each column's part of each row's log odds.")
    ] = False,
    audit: Audit = None,
    cluster: Cluster = None,
) -> None:
    """Write each row with its decision, probabilities and expected cost."""
    with working(cluster) as runner:
        with loading():
            from steelyard.jobs.predict import predict as job
            from steelyard.jobs.scoring import ScoringRun
            from steelyard.report.figures import rows_of
            from steelyard.report.predicted import predicted_text
            from steelyard.tables import TableOutput, check_table_output

            place = TableOutput.of(output, output_table, replace)
            run = ScoringRun.from_file(
                model,
                costs.request(reading),
                read_capacity(capacity),
                in_order,
                history,
                table=(data, reading.options()),
                audit=read_share(audit, "--audit"),
            )
        source = run.open(data, reading.options())
        check_table_output(place, [model, costs.costs])
        predicted = job(run, source, place, reasons, runner, contributions)
    if output == "-":
        note(predicted_text(predicted))
    else:
        say(f"Wrote {rows_of(predicted.rows)} to {place}\n\n{predicted_text(predicted)}")
    for warning in predicted.warnings:
        warn(warning)


def compare(
    data: Data,
    *,
    target: Target,
    costs: CostFlags,
    rows: RowFlags,
    reading: ReadFlags,
    report: Report = None,
    as_json: Json = False,
    method: Annotated[
        list[str] | None,
        option("--method", "NAME", "Only this method or family. Repeatable.", SEARCH),
    ] = None,
    folds: Annotated[
        int | None, option("--folds", "N", "Default: 5, or 3 on a large table.", SEARCH)
    ] = None,
    budget: Annotated[
        float | None,
        option("--budget", "SECONDS", "Skip a method that would take longer.", SEARCH),
    ] = None,
    seed: Seed = 0,
    cluster: Cluster = None,
) -> None:
    """Run every family of methods on the same folds, to see which helps on this table."""
    settings: dict[str, Any] = {"methods": method or None, "folds": folds, "budget": budget}
    with recorded_warnings() as warned, working(cluster) as runner:
        from steelyard.comparison.running import check_comparison
        from steelyard.jobs.compare import compare as job

        check_comparison(**settings)
        opened = _training(
            data,
            target,
            costs,
            rows,
            reading,
            report,
            {"random_state": seed, **rows.roles().parameters()},
        )
        compared = job(*opened, settings, runner)
    present(compared, warned, report, as_json)


def _training(
    data: str,
    target: str,
    costs: CostFlags,
    rows: RowFlags,
    reading: ReadFlags,
    report: Path | None,
    settings: dict[str, Any],
    incumbent: str | None = None,
) -> tuple["AutoCostClassifier", "Source", "FitRequest"]:
    from steelyard.auto import AutoCostClassifier
    from steelyard.jobs.training import FitRequest, open_training
    from steelyard.tables import check_report_output

    request = FitRequest(target, rows.group, costs=costs.request(reading), incumbent=incumbent)
    model = AutoCostClassifier(**settings)
    source = open_training(model, data, request, reading.options())
    check_report_output(report, [*source.files, costs.costs])
    return model, source, request


def export(
    model: Model,
    *,
    output: Annotated[Path, option("--output -o", "MODEL.onnx", "The graph to write.")],
) -> None:
    """Write the whole decision as an ONNX graph, for Java, Node or any ONNX Runtime."""
    with loading():
        from steelyard.export.exporting import export_file

    graph, found = export_file(model, output)
    ties = f" but for {found.ties:,} ties" if found.ties else ""
    say(
        f"On {found.rows:,} made-up rows with gaps and unseen levels, ONNX Runtime decides as "
        f"predict --in-order does{ties}. Probabilities differ by at most "
        f"{found.probability_gap:.1g}.\n\nInputs, with one value a row:"
    )
    by_content: dict[str, list[str]] = {}
    for given in graph.graph.input:
        by_content.setdefault(given.doc_string, []).append(given.name)
    for holds, names in by_content.items():
        say(f"  {listed(names)}\n    {holds}")
    say(f"\nWrote the graph to {output}")
