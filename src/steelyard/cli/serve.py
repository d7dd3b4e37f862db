"""The `serve` and `store` commands."""

import os
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

import typer

from steelyard.cli.console import note, say
from steelyard.cli.options import (
    Audit,
    Capacity,
    CostFlags,
    LogReadFlags,
    Model,
    option,
    read_capacity,
    read_share,
)
from steelyard.errors import InputError

LISTENING, STATE, LOOP = "Listening", "State", "Measuring the decisions"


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
        str | None,
        option("--store", "STORE", "A file or postgresql://... Default: beside the model.", STATE),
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
    record: Annotated[
        str | None,
        option("--record", "TIME", "Keep rows, answers and labels this long, as in 180d.", LOOP),
    ] = None,
    shadow: Annotated[
        Path | None,
        option("--shadow", "MODEL", "A challenger that scores each row and decides none.", LOOP),
    ] = None,
    capacity: Capacity = None,
    audit: Audit = None,
    costs: CostFlags,
    reading: LogReadFlags,
) -> None:
    """Decide rows over HTTP, each as it comes."""
    reading.check_history(history)
    if reading.table or reading.query:
        raise InputError("serve reads only a history. Give --history-table or --history-query.")
    if not all(map(find_spec, ("starlette", "uvicorn", "prometheus_client"))):
        raise InputError("The service is an extra: pip install 'steelyard[serve]'")
    from steelyard.serve.app import Application
    from steelyard.serve.guard import TOKEN
    from steelyard.serve.server import check_exposure, listen, on_hangup
    from steelyard.serve.startup import Settings, open_service, reload_models

    check_exposure(host, token := os.environ.get(TOKEN, "").strip())
    terms = read_capacity(capacity), costs.request(reading), reading.options()
    settings = Settings(
        model,
        store,
        id_column,
        remember,
        history,
        *terms,
        record,
        shadow,
        read_share(audit, "--audit"),
    )
    with open_service(settings) as service, closing(Application(service, token)) as application:
        if kept := service.store:
            events = kept.facts.get("events", 0)
            holding = f", which holds {events:,} events" if service.model.history else ""
            note(f"State is kept in {kept.name}{holding}.")

        def reload() -> None:
            for line in reload_models(service, settings, application.submit):
                note(line)

        on_hangup(reload)
        listen(application, host, port, lambda url: say(f"Ready at {url} (try it at {url}/docs)"))


store_commands = typer.Typer(
    name="store", help="Back up, restore or export a service's store.", no_args_is_help=True
)
StoreName = Annotated[str, typer.Argument(metavar="STORE", help="A file, or postgresql://...")]


@store_commands.command()
def backup(
    store: StoreName, output: Annotated[Path, option("--output -o", "FILE", "The copy to write.")]
) -> None:
    """Copy a store to one file, also while it serves."""
    from steelyard.serve.transfer import back_up

    back_up(store, output)
    say(f"Wrote the backup to {output}")


@store_commands.command()
def restore(
    backup: Annotated[str, typer.Argument(metavar="FILE", help="What store backup wrote.")],
    output: Annotated[str, option("--output -o", "STORE", "A file, or postgresql://...")],
    replace: Annotated[bool, option("--replace", None, "Replace a store that exists.")] = False,
) -> None:
    """Make a store from a backup. Its service must be stopped."""
    from steelyard.serve.transfer import restore

    restore(backup, output, replace)
    say("Restored the store.")


@store_commands.command()
def export(
    store: StoreName, output: Annotated[str, option("--output -o", "TABLE", "The table to write.")]
) -> None:
    """Write the recorded rows with their answers and labels, for evaluate and refit."""
    from steelyard.serve.transfer import export

    note(f"Wrote {export(store, output):,} rows.")
