"""The `serve` and `store` commands."""

import os
from contextlib import closing
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

import typer

from steelyard.cli.console import note, say
from steelyard.cli.options import AUDIT, HistoryReadFlags, option, output_option, read_share
from steelyard.cli.running import ModelFlags
from steelyard.errors import InputError

LISTENING, STATE, LOOP = "Listening", "State", "Measuring the decisions"


@dataclass
class _HistoryFlags(HistoryReadFlags):
    history: str | None = option(
        "--history DATA", "Earlier rows for the store, or 'none' to start cold.", STATE
    )


def serve(
    *,
    model: ModelFlags,
    host: str = option(
        "--host ADDRESS", "Default: 127.0.0.1. Others need STEELYARD_TOKEN.", LISTENING, "127.0.0.1"
    ),
    port: int = option(
        "--port N", "Default: 8000; 0 takes a free one.", LISTENING, 8000, min=0, max=65535
    ),
    store: str | None = option(
        "--store STORE", "A file or postgresql://... Default: beside the model.", STATE
    ),
    id_column: str | None = option(
        "--id COL", "Each event's id, so that a repeat counts once.", STATE
    ),
    remember: str = option(
        "--remember TIME", "How long an id's answer is kept. Default: 1d.", STATE, "1d"
    ),
    reading: _HistoryFlags,
    record: str | None = option(
        "--record TIME", "Keep rows, answers and labels this long, as in 180d.", LOOP
    ),
    shadow: Path | None = option(
        "--shadow MODEL", "A challenger that scores each row and decides none.", LOOP
    ),
    audit: str | None = AUDIT,
) -> None:
    """Decide rows over HTTP, each as it comes."""
    if reading.table or reading.query:
        raise InputError("serve reads only a history. Give --history-table or --history-query.")
    if not all(map(find_spec, ("starlette", "uvicorn", "prometheus_client"))):
        raise InputError("The service is an extra: pip install 'steelyard[serve]'")
    from steelyard.serve.app import Application
    from steelyard.serve.guard import TOKEN, check_exposure
    from steelyard.serve.server import listen, on_hangup
    from steelyard.serve.startup import Settings, open_service, reload_models

    token = os.environ.get(TOKEN, "").strip()
    check_exposure(host, token)
    settings = Settings(
        model=model.model,
        store=store,
        id_column=id_column,
        remember=remember,
        history=reading.history,
        capacity=model.limits,
        costs=model.request(reading),
        reading=reading.options(),
        record=record,
        shadow=shadow,
        audit=read_share(audit, "--audit"),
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
_STORE = typer.Argument(metavar="STORE", help="A file, or postgresql://...")
_BACKUP = typer.Argument(metavar="FILE", help="What store backup wrote.")


@store_commands.command()
def backup(store: str = _STORE, output: Path = output_option("FILE", "The copy to write.")) -> None:
    """Copy a store to one file, also while it serves."""
    from steelyard.serve.transfer import back_up

    back_up(store, output)
    say(f"Wrote the backup to {output}")


@store_commands.command()
def restore(
    backup: str = _BACKUP,
    output: str = output_option("STORE", "A file, or postgresql://..."),
    replace: bool = option("--replace", "Replace a store that exists.", default=False),
) -> None:
    """Make a store from a backup. Its service must be stopped."""
    from steelyard.serve.transfer import restore

    restore(backup, output, replace)
    say("Restored the store.")


@store_commands.command()
def export(
    store: str = _STORE, output: str = output_option("TABLE", "The table to write.")
) -> None:
    """Write the recorded rows with their answers and labels, for evaluate and refit."""
    from steelyard.serve.transfer import export

    note(f"Wrote {export(store, output):,} rows.")
