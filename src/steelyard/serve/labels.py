"""The body of `POST /labels`."""

from typing import Any, NamedTuple

import pandas as pd

from steelyard.errors import InputError
from steelyard.history.events import NEVER
from steelyard.history.log import Log
from steelyard.serve.bodies import Refusal, Row
from steelyard.serve.idempotency import read_id
from steelyard.serve.inputs import Inputs


class Label(NamedTuple):
    """The id as it was given and as it is stored, the sign, and the ticks when it became known."""

    given: Any
    key: str
    sign: int
    known_at: int | None


def read_labels(given: list[Row], log: Log) -> list[Label]:
    inputs = Inputs({"id": "category", "label": "category"}, ["time"])
    rows, numbers = inputs.aligned(given), range(1, len(given) + 1)
    keys = [read_id(row, "id", number) for row, number in zip(rows, numbers, strict=True)]

    signs, times = [], []
    for row, number in zip(rows, numbers, strict=True):
        column, is_timed = "label", log.outcomes.arrival is not None and row["time"] is not None
        try:
            signs.append(log.outcomes.sign(row["label"]))
            column = "time"
            times.append(_ticks(log, row["time"]) if is_timed else NEVER)
        except InputError as error:
            raise Refusal(422, str(error), number, column) from None
    found = zip(rows, keys, signs, times, strict=True)
    return [Label(row["id"], key, sign, None if x == NEVER else x) for row, key, sign, x in found]


def _ticks(log: Log, cell: Any) -> int:
    plain = log.timeline.plain_ticks(cell)
    return plain[0] if plain else int(log.timeline.read(pd.Series([cell], dtype=object), "time")[0])
