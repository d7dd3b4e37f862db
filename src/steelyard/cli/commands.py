"""The commands that make a model or a table: each reads its options, calls a job and prints."""

import shlex
from pathlib import Path
from typing import Any

import typer

from steelyard._support.formatting import without_passwords
from steelyard.cli.console import note, say
from steelyard.cli.options import (
    AUDIT,
    CLUSTER,
    DATA,
    IN_ORDER,
    MODEL,
    OUTPUT,
    ROWS,
    SEARCH,
    SEED,
    TARGET,
    ComparisonFlags,
    CostFlags,
    DecisionFlags,
    HistoryReadFlags,
    LogRowFlags,
    ReadFlags,
    RowFlags,
    SearchFlags,
    Words,
    option,
    output_option,
    read_share,
)
from steelyard.cli.running import ResultFlags, ScoringFlags, loading, working
from steelyard.errors import listed, warn

_COSTS = ["--fn", "amount", "--fp", "5", "--tp", "5"]


def fit(
    *,
    context: typer.Context,
    data: str = DATA,
    target: str = TARGET,
    output: Path = output_option("MODEL", "The model file to write."),
    costs: CostFlags,
    deciding: DecisionFlags,
    rows: LogRowFlags,
    asked: ComparisonFlags,
    search: SearchFlags,
    reading: ReadFlags,
    seed: int = SEED,
    result: ResultFlags,
) -> None:
    """Fit the model that decides most cheaply, and say what its decisions will cost."""
    parameters = search.parameters() | deciding.parameters() | rows.parameters()
    with result.working() as runner:
        with loading():
            from steelyard.auto import AutoCostClassifier
            from steelyard.jobs.fit import TrainingRun

        model = AutoCostClassifier(**parameters, random_state=seed)
        request, options = costs.request(reading), reading.options()
        run = TrainingRun(model, data, target, options, rows.group, None, request, asked.options())
        result.check_outputs([*run.source.files, costs.costs], output)
        outcome = run.fit(runner)
    result.present(outcome, output)
    if command := _with_entities(context.obj, rows.time, model.validation_):
        delay = "7d" if getattr(model.clock_, "kind", "") == "date" else "7"
        (note if result.as_json else say)(
            "\nTo learn from each entity's history too, run this, and add how late the labels "
            f"come, as in --label-delay {delay}:\n\n  steelyard {shlex.join(command)}"
        )


def _with_entities(typed: list[str] | None, time: str | None, found: dict[str, Any]) -> list[str]:
    """The command as it was typed, with the time column and the entities that the fit found."""
    if not (typed and found["suggested"]):
        return []
    entities = [word for name in found["suggested"] for word in ("--entity", name)]
    time_option = [] if time else ["--time", found["clock"]]
    return [*map(without_passwords, typed), *time_option, *entities]


def predict(
    *,
    given: ScoringFlags,
    output: str = output_option("OUT", "A .csv, .parquet or .xlsx file, a database, or -."),
    table_name: str | None = option(
        "--output-table NAME", "The table to write in a database.", OUTPUT
    ),
    replace: bool = option("--replace", "Replace that table if it exists.", OUTPUT, False),
    reading: HistoryReadFlags,
    in_order: bool = IN_ORDER,
    reasons: int = option(
        "--reasons N", "Give up to N reasons for each flag.", default=0, min=0, max=50
    ),
    contributions: bool = option(
        "--contributions", "Add each column's part of each row's log odds.", default=False
    ),
    audit: str | None = AUDIT,
    cluster: str | None = CLUSTER,
) -> None:
    """Write each row with its decision, probabilities and expected cost."""
    share = read_share(audit, "--audit")
    with working(cluster) as runner:
        with loading():
            from steelyard.jobs.predict import predict as job
            from steelyard.report.figures import rows_of
            from steelyard.report.predicted import predicted_text
            from steelyard.tables.database import TableOutput
            from steelyard.tables.writers import check_table_output

        place = TableOutput.of(output, table_name, replace)
        check_table_output(place, given.files)
        run = given.run(reading, in_order, share)
        predicted = job(run, run.open(), place, reasons, runner, contributions)
    if output == "-":
        note(predicted_text(predicted))
    else:
        say(f"Wrote {rows_of(predicted.rows)} to {place}\n\n{predicted_text(predicted)}")
    for warning in predicted.warnings:
        warn(warning)


def compare(
    *,
    data: str = DATA,
    target: str = TARGET,
    costs: CostFlags,
    rows: RowFlags,
    reading: ReadFlags,
    methods: Words = option("--method NAME", "Only this method or family. Repeatable.", SEARCH),
    folds: int | None = option("--folds N", "Default: 5, or 3 on a large table.", SEARCH),
    budget: float | None = option(
        "--budget SECONDS", "Skip a method that would take longer.", SEARCH
    ),
    seed: int = SEED,
    result: ResultFlags,
) -> None:
    """Run every family of methods on the same folds, to see which helps on this table."""
    settings: dict[str, Any] = {"methods": methods or None, "folds": folds, "budget": budget}
    with result.working() as runner:
        from steelyard.auto import AutoCostClassifier
        from steelyard.comparison.running import check_comparison
        from steelyard.jobs.compare import compare as job
        from steelyard.jobs.fit import TrainingRun

        check_comparison(**settings)
        model = AutoCostClassifier(**rows.parameters(), random_state=seed)
        request, options = costs.request(reading), reading.options()
        run = TrainingRun(model, data, target, options, rows.group, costs=request)
        result.check_outputs([*run.source.files, costs.costs])
        compared = job(run, settings, runner)
    result.present(compared)


def export(
    model: Path = MODEL, output: Path = output_option("MODEL.onnx", "The graph to write.")
) -> None:
    """Write the whole decision as an ONNX graph, for Java, Node or any ONNX Runtime."""
    with loading():
        from steelyard.export.exporting import export_file

    graph, found = export_file(model, output)
    ties = f" but for {found.ties:,} ties" if found.ties else ""
    say(
        f"On {found.rows:,} synthetic rows with missing values and unseen levels, ONNX Runtime "
        f"decides as predict --in-order does{ties}. Probabilities differ by at most "
        f"{found.probability_error:.1g}.\n\nInputs, with one value a row:"
    )
    by_content: dict[str, list[str]] = {}
    for given in graph.graph.input:
        by_content.setdefault(given.doc_string, []).append(given.name)
    for holds, names in by_content.items():
        say(f"  {listed(names)}\n    {holds}")
    say(f"\nWrote the graph to {output}")


def resample(
    *,
    data: str = DATA,
    target: str = TARGET,
    method: str = option(
        "--method NAME",
        "A sampler, such as smote or random-under. A wrong name lists all.",
        default=...,
    ),
    output: str = output_option("OUT", "The table to write; - for standard output."),
    costs: CostFlags,
    reading: ReadFlags,
    ratio: str | None = option(
        "--ratio 50%", "Rare rows to common ones afterwards. Default: 100%."
    ),
    neighbours: int | None = option("--neighbours N", "How many neighbours to use."),
    drop: Words = option(
        "--drop COL", "Not in distances and never mixed, but written. Repeatable.", ROWS
    ),
    scale: bool = option(
        "--scale/--no-scale",
        "Measure distances in each column's standard deviations (the default) or in its units.",
        ROWS,
        True,
    ),
    seed: int = SEED,
) -> None:
    """Write a resampled copy of a table of training rows, with where each row comes from."""
    share = read_share(ratio, "--ratio")
    with loading():
        from steelyard.jobs.resample import make_sampler, resample_file
        from steelyard.tables.table import Table

    request = costs.request(reading)
    sampler = make_sampler(method, share, neighbours, request, seed)
    table = Table(data, reading.options(), target=target)
    result = resample_file(sampler, table, output, request, drop or (), scale)
    tell, place = (note, "standard output") if output == "-" else (say, output)
    tell(f"Wrote {sum(result.after.values()):,} rows to {place}, {result.synthetic:,} synthetic.")
    for label, count in result.before.items():
        tell(f"  {label}: {count:,} -> {result.after[label]:,}")
    tell(
        "This table is for training only: test on rows that were split off before resampling.\n"
        "Leave source_row, partner_row, fraction and synthetic out of the features."
    )


def demo(
    folder: Path = option(
        "--folder FOLDER", "Where to write. Default: steelyard-demo.", default="steelyard-demo"
    ),
    log: bool = option(
        "--log", "A log, in which each card and terminal has a history.", default=False
    ),
) -> None:
    """Simulate a table of card payments, then fit a model to it and write a report."""
    from steelyard.cli import application
    from steelyard.jobs.demo import ROWS, write_demo

    old, new = map(str, write_demo(folder, log))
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
    if status := application("fit")(command, standalone_mode=False, obj=command):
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
