"""Who does a job's work: this process, or the workers of a Dask cluster."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import repeat
from typing import Any

import numpy as np
import pandas as pd

from steelyard.estimator.runner import LocalRunner, Progress
from steelyard.tables import Batch, Table

#: Takes what all parts share, a part's batches, and the part's own argument.
PartWork = Callable[[Any, Iterable[Batch], Any], Iterable[Any]]


class Workers(LocalRunner):
    """Runs a fit's tasks on this machine's cores, and reads tables from start to end.

    Wherever a method takes `data`, that is a `Table`, a Dask frame or a pandas frame.
    """

    def __init__(self, progress: Progress | None = None) -> None:
        super().__init__(-1, progress)
        self.progress = progress or (lambda stage, done, total: None)

    def reaches(self, data: Any) -> bool:
        """Whether other processes will read the data."""
        return False

    def parts(self, data: Any) -> list[Any]:
        if isinstance(data, pd.DataFrame):
            return [data]
        if not isinstance(data, Table):
            return list(data.to_delayed())
        return data.parts() if self.reaches(data) else [data]

    def each(
        self, work: PartWork, shared: Any, data: Any, arguments: Iterable[Any] | None = None
    ) -> Iterator[Iterable[Any]]:
        """What `work` gives for each of the data's parts, in order."""
        for part, argument in zip(self.parts(data), arguments or repeat(None), strict=False):
            at_hand = isinstance(part, Table | pd.DataFrame)
            yield work(shared, batches_of(part if at_hand else part.compute()), argument)


def batches_of(part: Table | pd.DataFrame) -> Iterable[Batch]:
    if isinstance(part, Table):
        return part.batches()
    return [Batch(part, None, np.arange(1, len(part) + 1))] if len(part) else []


@contextmanager
def workers_of(client: Any, progress: Progress | None = None) -> Iterator[Workers]:
    """The workers of a Dask client; without one, this process."""
    if client is None:
        yield Workers(progress)
        return
    from steelyard.jobs.dask_runner import DaskRunner  # Dask is an extra.

    with DaskRunner(client, progress) as runner:
        yield runner
