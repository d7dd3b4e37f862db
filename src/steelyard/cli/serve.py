"""The `serve` and `store` commands."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from steelyard.cli.console import note, say
from steelyard.cli.options import Capacity, CostFlags, Model, ReadFlags, option, read_capacity
from steelyard.errors import InputError

LISTENING, STATE = "Listening", "State"


def serve(
    model: Model,
    *,
    host: Annotated[
        str,
        option("--host", "ADDRESS", "Default: 127.0.0.1. Others need STEELYARD_TOKEN.", LISTENING),
    ] = "127.0.0.1",
    port: Annotated[
        int,
        option("--port", "N", "Default: 8000; 0 takes a free one.", LISTENING, min=0, max=65535),
    ] = 8000,
    store: Annotated[
        Path | None,
        option("--store", "FILE", "Where state is kept. Default: beside the model.", STATE),
    ] = None,
    id_column: Annotated[
        str | None, option("--id", "COL", "Each event's id, so that a repeat counts once.", STATE)
    ] = None,
    remember: Annotated[
        str, option("--remember", "TIME", "How long an id's answer is kept. Default: 1d.", STATE)
    ] = "1d",
    history: Annotated[
        str | None,
        option("--history", "DATA", "Earlier rows for the store, or 'none' to start cold.", STATE),
    ] = None,
    capacity: Capacity = None,
    costs: CostFlags,
    reading: ReadFlags,
) -> None:
    """Decide rows over HTTP, each as it comes."""
    if not all(map(find_spec, ("starlette", "uvicorn", "prometheus_client"))):
        raise InputError("The service is an extra: pip install 'steelyard[serve]'")
    from steelyard.serve.guard import TOKEN
    from steelyard.serve.server import check_exposure, listen

    check_exposure(host, token := os.environ.get(TOKEN, "").strip())
    from steelyard.serve.startup import Settings, open_service

    terms = read_capacity(capacity), costs.request(reading), reading.options()
    with open_service(Settings(model, store, id_column, remember, history, *terms)) as service:
        if kept := service.store:
            events = kept.facts.get("events", 0)
            holding = f", which holds {events:,} events" if service.model.history else ""
            note(f"State is kept in {kept.name}{holding}.")
        listen(service, host, port, token, lambda x: say(f"Ready at {x} (try it at {x}/docs)"))


store_commands = typer.Typer(
    name="store", help="Back up or restore a service's store.", no_args_is_help=True
)


@store_commands.command()
def backup(
    store: Annotated[Path, typer.Argument(metavar="STORE", help="A service's store.")],
    output: Annotated[Path, option("--output -o", "FILE", "The copy to write.")],
) -> None:
    """Copy a store to one file, also while it serves."""
    from steelyard.serve.backup import back_up

    back_up(store, output)
    say(f"Wrote the backup to {output}")


@store_commands.command()
def restore(
    backup: Annotated[Path, typer.Argument(metavar="FILE", help="What store backup wrote.")],
    output: Annotated[Path, option("--output -o", "STORE", "The store to make.")],
    replace: Annotated[bool, option("--replace", None, "Replace a store that exists.")] = False,
) -> None:
    """Make a store from a backup. Its service must be stopped."""
    from steelyard.serve.backup import restore

    restore(backup, output, replace)
    say(f"Restored {output}")
