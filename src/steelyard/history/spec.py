"""Which features a log gets, and how to work them out. It holds no row and no id."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from statistics import median_high

import numpy as np

from steelyard._support.state import require
from steelyard.features.column_profile import ColumnProfile
from steelyard.history.batch import BatchAggregator
from steelyard.history.events import Events
from steelyard.history.features import KINDS, OWN, Constants, Feature
from steelyard.history.log import Log
from steelyard.history.rolling import Measure, Values, WindowMeasures
from steelyard.numerics.arrays import Ints
from steelyard.numerics.threads import run_blocks

# In steps of a number's scale: about a 300th of the distance from the median that 99% are within.
_LEAST_SPREAD = 2048
_ROWS_IN_CACHE = 8192


@dataclass(frozen=True, eq=False)
class HistorySpec:
    """Events give (rows, measures), which give (rows, features) and the words for them.

    Attributes
    ----------
    prior : the share of positives in training.
    pause : the longest time without an event that is ordinary in this log, in ticks.
    profiles : of the log's columns in training, against which a history is checked.
    """

    log: Log
    features: tuple[Feature, ...]
    prior: float
    pause: int
    profiles: dict[str, ColumnProfile] = field(default_factory=dict)

    @cached_property
    def names(self) -> list[str]:
        return [feature.name(self.log.timeline) for feature in self.features]

    @cached_property
    def measures(self) -> list[Measure]:
        return sorted({measure for feature in self.features for measure in feature.measures})

    @cached_property
    def readings(self) -> list[list[WindowMeasures]]:
        """One for each aggregate, in groups that can share one sort of the rows."""
        groups: dict[object, list[WindowMeasures]] = {}
        for aggregate in dict.fromkeys(x.aggregate for x in self.measures if x.aggregate.of != OWN):
            units = self.log.timeline.unit, *self._scale_of(aggregate.column)
            group = groups.setdefault((aggregate.by, aggregate.asked_by), [])
            group.append(WindowMeasures.of(aggregate, self.measures, units))
        return list(groups.values())

    @cached_property
    def own_numbers(self) -> dict[int, str]:
        """The measures that are just a row's own number, by position."""
        return {
            at: x.aggregate.column for at, x in enumerate(self.measures) if x.aggregate.of == OWN
        }

    @cached_property
    def inputs(self) -> list[list[int]]:
        """For each feature, the positions of its measures."""
        places = {measure: at for at, measure in enumerate(self.measures)}
        return [[places[measure] for measure in feature.measures] for feature in self.features]

    @cached_property
    def topics(self) -> list[Ints]:
        """The positions of features that say much the same."""
        topics = [feature.topic for feature in self.features]
        return [np.flatnonzero([x == topic for x in topics]) for topic in dict.fromkeys(topics)]

    @property
    def delay(self) -> int:
        """At least a tick, so that no row sees its own label or one of its own time."""
        return max(self.log.outcomes.delay or 0, 1)

    @cached_property
    def reach(self) -> int:
        """No feature depends on an event that is more ticks than this before its row."""
        spans = (x.window + self.delay * x.aggregate.counts_labels for x in self.measures)
        return max(spans, default=0)

    @cached_property
    def typical_reach(self) -> int:
        """The reach of most features. A few may look back over an entity's whole past."""
        windows = [feature.window for feature in self.features]
        return min(self.reach, 4 * median_high(windows) + self.delay)

    @property
    def spoken_reach(self) -> str:
        return self.log.timeline.spoken(self.reach, up=True)

    def measure(self, events: Events, rows: Events, least_width: int = 0) -> Values:
        """(rows, measures) of the events. The rows count only if they are among the events."""
        measures = _nan_table(len(rows), max(least_width, len(self.measures)))
        for place, column in self.own_numbers.items():
            measures[:, place] = rows[column]
        for readings in self.readings:
            places = np.concatenate([reading.asks[:, 2] for reading in readings])
            like = readings[0].aggregate
            BatchAggregator(events, rows, like, self.delay).fill(readings, measures, places)
        return measures

    def measure_blocks(self, events: Events, rows: Events) -> Iterator[tuple[list[int], Values]]:
        """The same in little memory: an aggregate's positions and its measures, each in turn."""
        for place, column in self.own_numbers.items():
            yield [place], rows[column][:, None]
        for readings in self.readings:
            aggregator = BatchAggregator(events, rows, readings[0].aggregate, self.delay)
            for reading in readings:
                block = _nan_table(len(rows), len(reading.asks))
                aggregator.fill([reading], block, np.arange(block.shape[1]))
                yield reading.asks[:, 2].tolist(), block
                del block
            del aggregator

    def values(self, measures: Values) -> Values:
        """(rows, features), with NaN where a row has no entity or its past says nothing."""
        measures = np.asfortranarray(measures)
        values = np.empty((len(measures), len(self.features)), np.float32, order="F")
        with np.errstate(over="ignore"):
            for at, feature in enumerate(self.features):
                taken = (measures[:, place] for place in self.inputs[at])
                values[:, at] = KINDS[feature.kind].formula(self._constants[at], *taken)
        return values

    def values_for(self, events: Events, rows: Events) -> Values:
        """The `values` of `measure`, in the memory that the measures had."""
        width = len(self.features)
        table = self.measure(events, rows, width)

        def convert(start: int, stop: int) -> None:
            table[start:stop, :width] = self.values(table[start:stop, : len(self.measures)])

        run_blocks(convert, len(rows), _ROWS_IN_CACHE)
        return table[:, :width]

    @cached_property
    def _constants(self) -> list[Constants]:
        unit = self.log.timeline.unit
        spreads = (_LEAST_SPREAD * self._scale_of(x.column)[1] for x in self.features)
        return [
            Constants(x.window / unit, x.baseline / unit, self.prior, least_spread)
            for x, least_spread in zip(self.features, spreads, strict=True)
        ]

    def _scale_of(self, column: str) -> list[float]:
        scales = dict(zip(self.log.number_names, self.log.scales.tolist(), strict=True))
        return scales.get(column, [0.0, 1.0])

    def _check_state(self) -> None:
        require(0 <= self.prior <= 1 and type(self.pause) is int, "history has a prior and a pause")
        keyed, numbers = {*self.log.entities, *self.log.categories}, self.log.number_names
        require(
            all(
                keyed.issuperset(aggregate.by + aggregate.asked_by)
                and (aggregate.of not in ("numbers", OWN) or aggregate.column in numbers)
                and (self.log.uses_labels or not aggregate.counts_labels)
                for aggregate, _, _ in self.measures
            ),
            "history features use the log's columns",
        )


def _nan_table(rows: int, width: int) -> Values:
    """Filled by all threads, since fresh memory is slow to come by."""
    table = np.empty((rows, width), np.float32)
    run_blocks(lambda start, stop: table[start:stop].fill(np.nan), rows, 16 * _ROWS_IN_CACHE)
    return table
