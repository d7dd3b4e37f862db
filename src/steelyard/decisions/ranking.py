"""The order of rows by gain, also for more gains than memory holds."""

from collections.abc import Iterator
from typing import IO

import numpy as np

from steelyard.numerics.arrays import Floats, Ints

_RUN = 2_000_000


def by_gain(gains: Floats) -> Ints:
    """The rows from the largest gain down; of equal gains, the earlier row comes first."""
    return np.argsort(-gains, kind="stable")


def gain_ranks(gains: Floats) -> Ints:
    ranks = np.empty(len(gains), dtype=np.intp)
    ranks[by_gain(gains)] = np.arange(1, len(gains) + 1)
    return ranks


class Ranking:
    """`gain_ranks` of a stream: `add` every gain, then `take` the ranks in the same order.

    Gains wait in `spool` as sorted runs. A gain's rank is its place in its own run, plus what
    comes before it in each of the others.
    """

    def __init__(self, spool: IO[bytes]) -> None:
        self._spool = spool
        self._held: list[Floats] = []
        self._held_rows = 0
        self._starts: list[int] = []
        self._ranked = self._ranks_by_run()
        self._ready: Ints = np.empty(0, np.intp)

    def add(self, gains: Floats) -> None:
        self._held.append(gains)
        self._held_rows += len(gains)
        if self._held_rows >= _RUN:
            self._write_run()

    def take(self, count: int) -> Ints:
        while len(self._ready) < count:
            self._ready = np.concatenate([self._ready, next(self._ranked)])
        ranks, self._ready = self._ready[:count], self._ready[count:]
        return ranks

    def _write_run(self) -> None:
        order = by_gain(gains := np.concatenate(self._held))
        self._starts.append(self._spool.tell())
        np.save(self._spool, -gains[order])
        np.save(self._spool, order)
        self._held, self._held_rows = [], 0

    def _keys(self, run: int) -> Floats:
        self._spool.seek(self._starts[run])
        return np.asarray(np.load(self._spool))

    def _ranks_by_run(self) -> Iterator[Ints]:
        if self._held:
            self._write_run()
        for run in range(len(self._starts)):
            keys, order = self._keys(run), np.load(self._spool)
            places = np.arange(1, len(keys) + 1)
            for other in range(len(self._starts)):
                if other != run:  # Of equal gains, the earlier row comes first.
                    places += self._keys(other).searchsorted(
                        keys, "right" if other < run else "left"
                    )
            ranks = np.empty_like(places)
            ranks[order] = places
            yield ranks
