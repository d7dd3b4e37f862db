"""A training sample of a table too large to hold: every rare row, and some of the common ones."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from steelyard.estimator.parameters import seeds
from steelyard.estimator.runner import Runner
from steelyard.jobs.source import Source
from steelyard.numerics.arrays import Floats
from steelyard.tables.labels import check_spellings, count_labels
from steelyard.tables.table import Batch

#: A table with more rows, cells or text than this is sampled.
MOST_ROWS = 500_000
MOST_CELLS = 30_000_000
MOST_TEXT_BYTES = 300_000_000


@dataclass(frozen=True)
class Census:
    """The rows of each part, and of each spelling of a label ("" for none)."""

    part_rows: list[int]
    spellings: Counter[str]


def take_census(runner: Runner, source: Source) -> Census:
    target = str(source.target)
    part_rows, spellings = [], Counter[str]()
    for part in source.labels_only().each(runner, partial(_count, target)):
        part_rows.append(0)
        for counts in part:
            part_rows[-1] += counts.total()
            spellings += counts
            check_spellings(spellings, target)
            runner.progress("Counting labels", spellings.total(), 0)
    source.refuse_empty(sum(part_rows))
    return Census(part_rows, spellings)


def _count(target: str, batches: Iterable[Batch]) -> Iterator[Counter[str]]:
    return (count_labels(batch.frame[target]) for batch in batches)


def draw_sample(
    runner: Runner, source: Source, census: Census, classes: Mapping[str, Any], random_state: Any
) -> tuple[pd.DataFrame, Floats | None, list[str]]:
    """The rows in order, their weights if they are a sample of the labelled ones, and notes.

    The frame's index has each row's number in the source. `classes` gives the class of each
    spelling that is a label; "" is that of an empty cell.
    """
    by_size = int(MOST_TEXT_BYTES / max(1, source.text_bytes(runner)))
    room = min(MOST_ROWS, MOST_CELLS // len(source.columns), by_size)
    if source.table and sum(census.part_rows) <= room:
        whole = source.table.read()
        return whole.frame.set_axis(whole.rows), None, []
    target = str(source.target)
    seed = int(random_state) if isinstance(random_state, Integral) else seeds(random_state, 1)[0]
    counts: Counter[Any] = Counter()
    for spelling, label in classes.items():
        counts[label] += census.spellings[spelling]
    most = _most_of_a_class(list(counts.values()), room)
    rates = {spelling: most / counts[label] for spelling, label in classes.items()}

    frames, seen = [], 0
    starts = accumulate(census.part_rows, initial=0)
    for part in source.each(runner, partial(_draw, target, rates, seed), starts):
        for frame, rows in part:
            frames.append(frame)
            seen += rows
            runner.progress("Sampling rows", seen, sum(census.part_rows))
    frame = pd.concat(frames)
    if max(counts.values()) <= most:
        return frame, None, []

    labels = frame[target].astype(str).mask(frame[target].isna(), "").map(dict(classes))
    kept = labels.value_counts()
    weights = labels.map(pd.Series(counts) / kept).to_numpy(np.float64)
    thinned = [label for label, rows in counts.items() if kept[label] < rows]
    shares = [f"{kept[label]:,} of the {counts[label]:,} {label!r} rows" for label in thinned]
    rest = ", and every other row" if len(thinned) < len(counts) else ""
    note = (
        f"The table is large, so the fit used a random sample: {', '.join(shares)}{rest}. "
        "They are weighted back, so probabilities and costs speak of the whole table."
    )
    return frame, weights, [note]


def _most_of_a_class(counts: list[int], room: int) -> float:
    """Half the room for any one class, and less if many large ones would overfill it twice."""
    if sum(counts) <= room:
        return float(room)
    most = room / 2
    while np.minimum(counts, most).sum() > 2 * room and most > 100:
        most *= 0.95
    return max(most, 100)


def _draw(
    target: str, rates: dict[str, float], seed: int, batches: Iterable[Batch], start: int
) -> Iterator[tuple[pd.DataFrame, int]]:
    for batch in batches:
        codes, spellings = pd.factorize(batch.frame[target])
        chances = np.array([rates.get(str(text), 0.0) for text in (*spellings, "")])[codes]
        # A row's draw follows from its place in the whole table: not from its part, and not from
        # its content, which would keep or drop all of a row's copies at once.
        draws = np.random.Generator(np.random.PCG64(seed).advance(start)).random(len(batch))
        numbers = start + batch.rows if batch.cells is None else batch.rows
        start += len(batch)
        yield batch.frame.set_axis(numbers)[draws < chances], len(batch)
