"""The `serve` command."""

import os
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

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
    if not all(map(find_spec, ("fastapi", "uvicorn", "prometheus_client"))):
        raise InputError("The service is an extra: pip install 'steelyard[serve]'")
    from steelyard.serve.guard import TOKEN
    from steelyard.serve.running import check_exposure, listen

    check_exposure(host, token := os.environ.get(TOKEN, "").strip())
    from steelyard.serve.opening import Settings, open_desk

    terms = read_capacity(capacity), costs.request(reading), reading.options()
    with open_desk(Settings(model, store, id_column, remember, history, *terms)) as desk:
        if desk.store:
            events = f", which holds {desk.recall.count:,} events" if desk.recall else ""
            note(f"State is kept in {desk.store.path}{events}.")
        listen(desk, host, port, token, lambda url: say(f"Ready at {url} (try it at {url}/docs)"))
