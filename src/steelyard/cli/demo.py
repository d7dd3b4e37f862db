"""The commands that run on simulated data: `demo` and `precompile`."""

import shlex
from pathlib import Path
from typing import Annotated

from steelyard.cli.console import say
from steelyard.cli.options import option

_COSTS = ["--fn", "amount", "--fp", "5", "--tp", "5"]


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
