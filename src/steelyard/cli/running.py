"""What the commands share: how a job starts, where it runs, and how its result is given."""

import gc
import json
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from steelyard._support.atomic import all_or_none
from steelyard.cli.console import progress_bars, say
from steelyard.cli.options import (
    CAPACITY,
    CLUSTER,
    DATA,
    JSON,
    MODEL,
    OUTPUT,
    CostFlags,
    ReadFlags,
    Words,
    option,
    read_capacity,
)
from steelyard.errors import InputError, ModelFileError, recorded_warnings, warn

if TYPE_CHECKING:
    from steelyard.estimator.runner import Runner
    from steelyard.jobs.scoring import ScoringRun


@dataclass
class ModelFlags(CostFlags):
    """A model's file, and the costs and limits that are to replace its own."""

    model: Path = MODEL
    capacity: Words = CAPACITY

    def __post_init__(self) -> None:
        super().__post_init__()
        self.limits, self.files = read_capacity(self.capacity), [self.model, self.costs]


@dataclass
class ScoringFlags(ModelFlags):
    """A model, and the table that it is to score."""

    data: str = DATA

    def __post_init__(self) -> None:
        from steelyard.tables.files import check_exists

        super().__post_init__()
        check_model_exists(self.model)
        check_exists(self.data)

    def run(
        self, reading: ReadFlags, in_order: bool = False, audit: float | None = None
    ) -> "ScoringRun":
        with loading():
            from steelyard.jobs.scoring import ScoringRun, load_model

            request, model = self.request(reading), load_model(self.model)
        costs, history = request.for_model(model), getattr(reading, "history", None)
        return ScoringRun(
            model, costs, self.limits, in_order, history, audit, self.data, reading.options()
        )


def check_model_exists(model: Path) -> None:
    """Loading would say the same, but only after the slow imports."""
    try:
        model.stat()
    except OSError as error:
        raise ModelFileError.on_loading(model, error.strerror) from error


@contextmanager
def working(cluster: str | None) -> Iterator["Runner"]:
    """Where a job runs, with its progress on show."""
    with progress_bars("Reading the table") as progress:
        with loading():
            from steelyard.jobs.cluster import connect, runner_for

        with connect(cluster) as client, runner_for(client, progress) as runner:
            yield runner


@dataclass
class ResultFlags:
    """Where a job with figures for its result runs, and how those are given."""

    report: Path | None = option("--report PAGE.html", "Also write a report page.", OUTPUT)
    as_json: bool = JSON
    cluster: str | None = CLUSTER

    @contextmanager
    def working(self) -> Iterator["Runner"]:
        with recorded_warnings() as self._warned, working(self.cluster) as runner:
            yield runner

    def check_outputs(self, inputs: Sequence[Path | None], model: Path | None = None) -> None:
        from steelyard.tables.writers import check_model_output, check_report_output

        if model is not None:
            if self.report and self.report.resolve() == model.resolve():
                raise InputError("The model needs a file of its own. Name one with -o.")
            check_model_output(model, inputs)
        check_report_output(self.report, inputs)

    def present(
        self, result: Any, model: Path | None = None, write: Callable[[], str] | None = None
    ) -> None:
        """Write the model, the report and any other file, all or none, and print the result."""
        from steelyard.modelfile import save
        from steelyard.report import as_dict, as_text, write_report
        from steelyard.report.summary import summarise

        result = replace(result, warnings=list(dict.fromkeys([*result.warnings, *self._warned])))
        with all_or_none():
            done = [write()] if write else []
            if model is not None:
                save(result.model, model)
                done.append(f"Wrote the model to {model}")
            if self.report is not None:
                write_report(result, self.report)
                done.append(f"Wrote the report to {self.report}")
        if self.as_json:
            print(json.dumps(as_dict(result), indent=2, allow_nan=False), flush=True)
        else:
            say("\n".join([as_text(result), *([""] if done else []), *done]))
        for warning in result.warnings if self.as_json else summarise(result).cautions:
            warn(warning)


@contextmanager
def loading() -> Iterator[None]:
    """For imports and a model: they make very many objects, and next to no garbage to collect."""
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        gc.unfreeze()  # The pair moves them to the oldest generation without a search.
        gc.enable()
