"""The commands that look at a fitted model, hold it to labelled rows and keep it current."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from steelyard.cli.console import say
from steelyard.cli.options import (
    COMPARISONS,
    IN_ORDER,
    JSON,
    LOGS,
    MODEL,
    OUTPUT,
    ROWS,
    ComparisonFlags,
    HistoryReadFlags,
    ReadFlags,
    option,
    output_option,
)
from steelyard.cli.running import ResultFlags, ScoringFlags, check_model_exists, loading
from steelyard.errors import InputError

if TYPE_CHECKING:
    from steelyard.jobs.scoring import ScoringRun

WORSE_THAN_ESTIMATED = 3
_GROUP = option("--group COL", "Groups for the interval. Default: as in fit.", ROWS)
_NEW_MODEL = output_option("NEW", "The model file to write.")


@dataclass
class LabelledFlags(ScoringFlags):
    target: str | None = option("--target COL", "The column of labels. Default: as in fit.", ROWS)

    def labels_for(self, run: "ScoringRun") -> str:
        if not (target := self.target or run.model.target_name_):
            raise InputError(
                f"{self.model} does not name its column of labels. Give it with --target."
            )
        return target


def evaluate(
    *,
    given: LabelledFlags,
    reading: HistoryReadFlags,
    result: ResultFlags,
    in_order: bool = IN_ORDER,
    group: str | None = _GROUP,
    asked: ComparisonFlags,
    against: Path | None = option(
        "--against MODEL", "An older model, to compare with.", COMPARISONS
    ),
    differences: Path | None = option(
        "--differences OUT", "Write the rows that the two decide differently.", COMPARISONS
    ),
    strict: bool = option("--strict", "Exit with status 3 if worse than estimated.", OUTPUT, False),
) -> None:
    """Say what a model's decisions really cost on labelled rows, beside the fit's estimate."""
    if differences and (asked.incumbent is None) == (against is None):
        raise InputError(
            "--differences needs one comparison: give either --incumbent or --against."
        )
    if str(differences) == "-":
        raise InputError("Standard output takes the summary. Give --differences a file.")
    with result.working() as runner:
        run = given.run(reading, in_order)
        from steelyard.jobs.evaluate import OldModel, evaluate_source, write_differences
        from steelyard.tables.writers import check_table_output

        old = None if against is None else OldModel(against, run)
        source = run.open(given.labels_for(run), old.run if old else None)
        inputs = [*source.files, *run.history_files, *given.files, against]
        result.check_outputs(inputs)
        if differences:
            check_table_output(differences, inputs)
        outcome = evaluate_source(run, source, group, runner, asked.options(), old)

    def write() -> str:
        write_differences(outcome, source.data, Path(str(differences)))
        return f"Wrote the rows that differ to {differences}"

    result.present(outcome, write=write if differences else None)
    if strict and outcome.verdict and outcome.verdict.word == "worse":
        raise SystemExit(WORSE_THAN_ESTIMATED)


def recalibrate(
    *,
    given: LabelledFlags,
    output: Path = _NEW_MODEL,
    reading: HistoryReadFlags,
    result: ResultFlags,
    group: str | None = _GROUP,
) -> None:
    """Refresh a model's probabilities and cost estimate from recent labels, with no refit."""
    with result.working() as runner:
        run = given.run(reading)
        from steelyard.jobs.recalibrate import recalibrate as job

        source = run.open(given.labels_for(run))
        result.check_outputs([*source.files, *run.history_files, *given.files], output)
        outcome = job(run, source, group, runner)
    result.present(outcome, output)


def refit(
    *,
    given: LabelledFlags,
    output: Path = _NEW_MODEL,
    reading: ReadFlags,
    result: ResultFlags,
    group: str | None = _GROUP,
) -> None:
    """Fit anew with all of a model's settings, and compare with it on rows it has not seen."""
    with result.working() as runner:
        run = given.run(reading)
        from steelyard.jobs.refit import open_as_trained, under_terms
        from steelyard.jobs.refit import refit as job

        old = under_terms(run.predictor)
        source = open_as_trained(old, given.data, reading.options(), given.labels_for(run))
        result.check_outputs([*source.files, *given.files], output)
        outcome = job(old, source, group, runner, given.model.name)
    result.present(outcome, output)


def backtest(
    *,
    given: LabelledFlags,
    every: str = option("--every 30d", "The time between refits.", default=...),
    start: str | None = option("--start DATE", "Default: when the model could first be used."),
    label_delay: str | None = option("--label-delay 7d", "If the model does not know it.", LOGS),
    reading: HistoryReadFlags,
    result: ResultFlags,
    in_order: bool = IN_ORDER,
) -> None:
    """Replay a log with a refit every so often, and set that against never refitting."""
    with result.working() as runner:
        run, options = given.run(reading), reading.options()
        from steelyard.history.joining import is_cold_start
        from steelyard.jobs.backtest import Schedule, backtest_sources
        from steelyard.jobs.refit import open_as_trained, under_terms

        model, target = under_terms(run.predictor), given.labels_for(run)
        sources = [open_as_trained(model, given.data, options, target)]
        if reading.history is not None and not is_cold_start(reading.history):
            sources.insert(0, open_as_trained(model, reading.history, options.of_history(), target))
        result.check_outputs([*(x for each in sources for x in each.files), *given.files])
        schedule = Schedule(every, start, label_delay, in_order)
        outcome = backtest_sources(model, sources, schedule, runner)
    result.present(outcome)


def info(model: Path = MODEL, as_json: bool = JSON) -> None:
    """Say what a model file is: its settings as a command, data, columns, estimate and version."""
    check_model_exists(model)
    with loading():
        from steelyard.modelfile import load
        from steelyard.modelfile.archive import written_by
        from steelyard.report.info import info_as_data, info_as_text

        about = load(model), *written_by(model)
    say(json.dumps(info_as_data(*about), indent=2) if as_json else info_as_text(*about))
