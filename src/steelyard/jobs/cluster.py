"""From `--cluster` to a Dask client, and from that to a runner."""

import logging
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from joblib import cpu_count

from steelyard.errors import InputError
from steelyard.estimator.runner import Progress, Runner

_LOOPBACK = "127.0.0.1"
_SECONDS_TO_CONNECT = 5


@contextmanager
def connect(address: str | None) -> Iterator[Any]:
    """A client of the scheduler at `address`, or of a new cluster if that is "local"; or None."""
    if address is None:
        yield None
        return
    try:
        from distributed import Client, LocalCluster
    except ImportError:
        raise InputError(
            "--cluster needs Dask, which is an extra: pip install 'steelyard[dask]'"
        ) from None

    with ExitStack() as stack:
        # Dask logs a traceback for what is reported here in a sentence.
        logging.disable(logging.ERROR)
        stack.callback(logging.disable, logging.NOTSET)
        scheduler: Any = address
        if address == "local":
            cluster = LocalCluster(
                n_workers=cpu_count(),
                threads_per_worker=1,
                host=_LOOPBACK,
                dashboard_address=f"{_LOOPBACK}:0",
                worker_dashboard_address=f"{_LOOPBACK}:0",
                silence_logs=logging.CRITICAL,
            )
            scheduler = stack.enter_context(cluster)
        try:
            client = Client(scheduler, timeout=_SECONDS_TO_CONNECT, set_as_default=False)
        except (OSError, ValueError, RuntimeError) as error:
            raise InputError(
                f"Cannot reach a Dask scheduler at {address!r} ({str(error).rstrip('.')}). Check "
                "that it is running and that the address is like tcp://host:8786, or use "
                "--cluster local."
            ) from None
        stack.callback(client.close)
        yield client


@contextmanager
def runner_for(client: Any, progress: Progress | None = None) -> Iterator[Runner]:
    """The workers of a Dask client; without one, this machine's cores."""
    if client is None:
        yield Runner(-1, progress)
        return
    from steelyard.jobs.dask_runner import DaskRunner  # Dask is an extra.

    with DaskRunner(client, progress) as runner:
        yield runner
