"""The `steelyard` command. Each command imports its work when it runs, so `--help` is quick."""

import dataclasses
import functools
import gc
import inspect
import io
import signal
import sys
from collections.abc import Callable, Sequence
from typing import Any

import typer

from steelyard._support.version import __version__
from steelyard.cli import commands, maintenance
from steelyard.cli.console import print_error, showing_warnings
from steelyard.cli.options import PANELS, option
from steelyard.cli.running import loading
from steelyard.cli.serve import serve, store_commands
from steelyard.errors import InputError

BAD_INPUT = 2

_COMMANDS = (
    commands.demo,
    commands.fit,
    commands.predict,
    maintenance.evaluate,
    maintenance.recalibrate,
    maintenance.refit,
    maintenance.backtest,
    maintenance.info,
    serve,
    commands.export,
    commands.compare,
    commands.resample,
    commands.precompile,
)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"steelyard {__version__}")
        raise typer.Exit


def _steelyard(
    version: bool = option(
        "--version", "Print the version.", default=False, callback=_print_version
    ),
) -> None:
    """The cheapest decisions when one class is rare and mistakes have unequal prices."""


def _with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer each field of a command's dataclass parameters as an option of its own."""
    own = inspect.signature(command).parameters
    groups: dict[str, Any] = {
        name: p.annotation for name, p in own.items() if dataclasses.is_dataclass(p.annotation)
    }
    parts = {name: inspect.signature(group).parameters for name, group in groups.items()}
    flat = [x for name in own for x in parts.get(name, {name: own[name]}).values()]
    flat.sort(key=_place_in_help)

    @functools.wraps(command)
    def gathered(**given: Any) -> None:
        with loading():  # A group's checks import what they need.
            built = {name: groups[name](**{x: given.pop(x) for x in parts[name]}) for name in parts}
        command(**given, **built)

    signature = inspect.Signature([p.replace(kind=p.KEYWORD_ONLY) for p in flat])
    gathered.__signature__ = signature  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in flat}
    return gathered


def _place_in_help(parameter: inspect.Parameter) -> int:
    panel = getattr(parameter.default, "rich_help_panel", None)
    return PANELS.index(panel) if panel in PANELS else -1


def application(first_word: str = "") -> typer.Typer:
    """Setting up every command takes Typer a while, so one that is asked for stands alone."""
    app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False)
    app.callback()(_steelyard)
    for command in [x for x in _COMMANDS if x.__name__ == first_word] or _COMMANDS:
        app.command()(_with_option_groups(command))
    app.add_typer(store_commands)
    return app


def run(arguments: Sequence[str]) -> int:
    """Run one command line and give its exit status."""
    try:
        with showing_warnings():
            app = application(*arguments[:1])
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
    gc.freeze()  # All memory is about to be freed anyway, which needs no last collection.
    sys.exit(status)
