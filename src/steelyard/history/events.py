"""A log's rows as plain columns, fetched one at a time so that they can live on disk."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from steelyard._support.spool import Spool
from steelyard.numerics.time_span import TimeSpan

Longs = NDArray[np.int64]

#: The key of an empty cell, and the arrival of a label that never counts.
NA, NEVER = -(2**63), 2**63 - 1
UNLABELLED, NEGATIVE, POSITIVE = -1, 0, 1
#: Beside the log's own columns, which go by their names. Only a service's events have an ID.
TIME, LABEL, ARRIVAL, ID = 0, 1, 2, 3

Field = int | str


@dataclass(frozen=True, eq=False)
class Events:
    """Times and arrivals in ticks, keys of entities and levels, numbers, and labels.

    `ARRIVAL` is there only if each label has its own. `zone` is that of the times as they were
    given, or "" if they had none.
    """

    count: int
    fields: tuple[Field, ...]
    fetch: Callable[[Field], NDArray[Any]]
    zone: str = ""

    @classmethod
    def of(cls, columns: dict[Field, NDArray[Any]], zone: str = "") -> "Events":
        return cls(len(columns[TIME]), tuple(columns), columns.__getitem__, zone)

    @classmethod
    def spilled(cls, batches: Iterable["Events"]) -> "Events":
        """One batch or more, kept in temporary files."""
        spools: dict[Field, Spool] = defaultdict(Spool)
        for batch in batches:
            for field in batch.fields:
                spools[field].append(batch[field])
        return cls(len(spools[TIME]), tuple(spools), lambda field: spools[field][:], batch.zone)

    @classmethod
    def stacked(cls, parts: Sequence["Events"]) -> "Events":
        """One part or more, in memory, with the last one's zone."""
        columns = {x: np.concatenate([part[x] for part in parts]) for x in parts[0].fields}
        return cls.of(columns, parts[-1].zone)

    def __reduce__(self) -> tuple[Any, ...]:
        return Events.of, ({field: self[field] for field in self.fields}, self.zone)

    def __len__(self) -> int:
        return self.count

    def __getitem__(self, field: Field) -> NDArray[Any]:
        return self.fetch(field)

    @cached_property
    def span(self) -> TimeSpan:
        """Of one event or more."""
        return TimeSpan.of(self[TIME])

    def records(self) -> Iterator[dict[Field, Any]]:
        """Each event as plain numbers, by field."""
        columns = [self[field].tolist() for field in self.fields]
        return (dict(zip(self.fields, row, strict=True)) for row in zip(*columns, strict=True))

    def take(self, rows: NDArray[Any] | slice) -> "Events":
        """In memory, whereas `where` fetches a column each time that it is asked for."""
        return Events.of({x: self[x][rows] for x in self.fields}, self.zone)

    def where(self, kept: NDArray[np.bool_]) -> "Events":
        if kept.all():
            return self
        return replace(self, count=int(kept.sum()), fetch=lambda field: self[field][kept])

    def then(self, more: "Events") -> "Events":
        if not len(self):
            return more
        count = len(self) + len(more)
        return replace(self, count=count, fetch=lambda x: np.concatenate([self[x], more[x]]))

    def replacing(self, columns: Mapping[Field, NDArray[Any]]) -> "Events":
        """With these columns, in place of its own or after them."""
        fields = tuple(dict.fromkeys([*self.fields, *columns]))
        return replace(self, fields=fields, fetch=lambda x: columns[x] if x in columns else self[x])
