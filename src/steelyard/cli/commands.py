"""The commands that make a model or a table: each reads its options, calls a job and prints."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from steelyard._support.formatting import without_passwords
from steelyard.cli.console import note, say
from steelyard.cli.options import (
    OUTPUT,
    ROWS,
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
Method = Annotated[
    str,
    option("--method", "NAME", "A sampler, such as smote or random-under. A wrong name lists all."),
]
Output = Annotated[str, option("--output -o", "OUT", "The table to write; - for standard output.")]
Ratio = Annotated[
    str | None, option("--ratio", "50%", "Rare rows to common ones afterwards. Default: 100%.")
]
Neighbours = Annotated[int | None, option("--neighbours", "N", "How many neighbours to use.")]
Drop = Annotated[
    list[str] | None,
    option("--drop", "COL", "Not in distances and never mixed, but written. Repeatable.", ROWS),
]
Scale = Annotated[
    bool,
    option(
        "--scale/--no-scale",
        None,
        "Measure distances in each column's standard deviations (the default) or in its units.",
        ROWS,
    ),
]
_COSTS = ["--fn", "amount", "--fp", "5", "--tp", "5"]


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
    """The command as it was typed, with the time column and the entities that the fit found."""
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
    reading.check_history(history)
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
        f"On {found.rows:,} synthetic rows with missing values and unseen levels, ONNX Runtime "
        f"decides as predict --in-order does{ties}. Probabilities differ by at most "
        f"{found.probability_gap:.1g}.\n\nInputs, with one value a row:"
    )
    by_content: dict[str, list[str]] = {}
    for given in graph.graph.input:
        by_content.setdefault(given.doc_string, []).append(given.name)
    for holds, names in by_content.items():
        say(f"  {listed(names)}\n    {holds}")
    say(f"\nWrote the graph to {output}")


def resample(
    data: Data,
    *,
    target: Target,
    method: Method,
    output: Output,
    costs: CostFlags,
    reading: ReadFlags,
    ratio: Ratio = None,
    neighbours: Neighbours = None,
    drop: Drop = None,
    scale: Scale = True,
    seed: Seed = 0,
) -> None:
    """Write a resampled copy of a table of training rows, with where each row comes from."""
    from steelyard.jobs.resample import resample_file

    result = resample_file(
        data,
        output,
        target=target,
        method=method,
        reading=reading.options(),
        costs=costs.request(reading),
        ratio=None if ratio is None else read_share(ratio, "--ratio"),
        neighbours=neighbours,
        drop=drop or (),
        scale=scale,
        seed=seed,
    )
    tell, place = (note, "standard output") if output == "-" else (say, output)
    tell(f"Wrote {sum(result.after.values()):,} rows to {place}, {result.synthetic:,} synthetic.")
    for label, count in result.before.items():
        tell(f"  {label}: {count:,} -> {result.after[label]:,}")
    tell(
        "This table is for training only: test on rows that were split off before resampling.\n"
        "Leave source_row, partner_row, fraction and synthetic out of the features."
    )


def demo(
    folder: Annotated[
        Path, option("--folder", "FOLDER", "Where to write. Default: steelyard-demo.")
    ] = Path("steelyard-demo"),
    log: Annotated[
        bool, option("--log", None, "A log, in which each card and terminal has a history.")
    ] = False,
) -> None:
    """Simulate a table of card payments, then fit a model to it and write a report."""
    from steelyard.cli import app
    from steelyard.jobs.demo import ROWS, write_demo, write_demo_log

    old, new = map(str, (write_demo_log if log else write_demo)(folder))
    if log:
        say(f"{old} is a log of simulated card payments, about 2% of them fraud; none is real.")
        model, history, limit = str(folder / "log.steelyard"), ["--history", old], []
        roles = ["--target", "fraud", "--time", "time", "--entity", "customer"]
        roles += ["--entity", "terminal", "--label-delay", "7d", *_COSTS]
    else:
        say(f"{old} holds {ROWS:,} simulated card payments, 1% of them fraud; none is real.")
        model, history, limit = str(folder / "fraud.steelyard"), [], ["--capacity", "2%"]
        roles = ["--target", "outcome", "--positive", "fraud", *_COSTS, "--drop", "payment_id"]
    command = ["fit", old, *roles, "-o", model, "--report", str(folder / "report.html")]
    say("A missed fraud costs its amount, and checking a payment costs 5. Running:\n")
    say(f"  steelyard {shlex.join(command)}\n")
    if status := app(command, standalone_mode=False, obj=command):
        raise SystemExit(status)
    say("\nOpen the report in a browser. Then try the model on new simulated payments:\n")
    decisions = str(folder / "decisions.csv")
    for step in (
        ["predict", model, new, *history, "-o", decisions, *limit, "--reasons", "3"],
        ["evaluate", model, new, *history],
    ):
        say(f"  steelyard {shlex.join(step)}")


def precompile() -> None:
    """Compile the numerical loops now, as a step of an image's build, so that no run waits."""
    from steelyard.jobs.precompile import precompile as run

    run()
    say("The compiled loops are cached.")
