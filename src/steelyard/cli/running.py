"""What the commands share: how a job starts, where it runs, and how its result is given."""

import gc
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steelyard._support.atomic import all_or_none
from steelyard.cli.console import progress_bars, say
from steelyard.errors import InputError, warn

if TYPE_CHECKING:
    from steelyard.estimator.runner import Runner


@contextmanager
def working(cluster: str | None) -> Iterator["Runner"]:
    """Where a job runs, with its progress on show."""
    with progress_bars("Reading the table") as progress:
        with loading():
            from steelyard.jobs.cluster import connect, runner_for

        with connect(cluster) as client, runner_for(client, progress) as runner:
            yield runner


def refuse_one_file(report: Path | None, output: Path) -> None:
    if report and report.resolve() == output.resolve():
        raise InputError("The model needs a file of its own. Name one with -o.")


def present(
    result: Any,
    warned: list[str],
    report: Path | None,
    as_json: bool,
    to_save: tuple[Any, Path] | None = None,
    differing: tuple[Any, Path] | None = None,
) -> None:
    """Write the report and any other file, all or none, and print the result."""
    from steelyard.jobs.evaluate import write_differences
    from steelyard.modelfile import save
    from steelyard.report import as_dict, as_text, write_report
    from steelyard.report.summary import summarise

    result = replace(result, warnings=list(dict.fromkeys([*result.warnings, *warned])))
    done = []
    with all_or_none():
        if to_save is not None:
            save(*to_save)
            done.append(f"Wrote the model to {to_save[1]}")
        if differing is not None:
            (rival,), (source, path) = result.findings.rivals.values(), differing
            write_differences(rival, source.table, path)
            done.append(f"Wrote the rows that differ to {path}")
        if report is not None:
            write_report(result, report)
            done.append(f"Wrote the report to {report}")
    if as_json:
        print(json.dumps(as_dict(result), indent=2, allow_nan=False), flush=True)
    else:
        say("\n".join([as_text(result), *([""] if done else []), *done]))
    for warning in result.warnings if as_json else summarise(result).cautions:
        warn(warning)


@contextmanager
def loading() -> Iterator[None]:
    """For imports and a model: they make very many objects, and next to no garbage to collect."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # The pair moves them to the oldest generation without a search.
        if was_on:
            gc.enable()


def spare_last_collection() -> None:
    """Call just before the process ends, when all memory is about to be freed anyway."""
    gc.freeze()
