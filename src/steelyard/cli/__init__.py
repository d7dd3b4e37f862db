"""The `steelyard` command. Each command imports its work when it runs, so `--help` is quick."""

import io
import signal
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

from steelyard._support.version import __version__
from steelyard.cli import commands, upkeep
from steelyard.cli.console import print_error, showing_warnings
from steelyard.cli.options import with_option_groups
from steelyard.cli.running import spare_last_collection
from steelyard.cli.serve import serve, store_commands
from steelyard.errors import InputError

BAD_INPUT = 2

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)

for _command in (
    commands.demo,
    commands.fit,
    commands.predict,
    upkeep.evaluate,
    upkeep.recalibrate,
    upkeep.refit,
    upkeep.backtest,
    upkeep.info,
    serve,
    commands.export,
    commands.compare,
    commands.resample,
    commands.precompile,
):
    app.command()(with_option_groups(_command))
app.add_typer(store_commands)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steelyard {__version__}")
        raise typer.Exit


@app.callback()
def _steelyard(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Print the version.")
    ] = False,
) -> None:
    """The cheapest decisions when one class is rare and mistakes have unequal prices."""


def run(arguments: Sequence[str]) -> int:
    """Run one command line and give its exit status."""
    try:
        with showing_warnings():
            app(list(arguments), prog_name="steelyard", obj=list(arguments))
    except InputError as error:
        print_error(str(error))
        return BAD_INPUT
    except SystemExit as stop:
        return int(stop.code or 0)
    return 0


def main() -> None:
    # A polite kill unwinds like Ctrl-C, which removes temporary files.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A console may lack a label's script.
    status = run(sys.argv[1:])
    spare_last_collection()
    sys.exit(status)
