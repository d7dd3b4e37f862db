"""Labelled rows with their probabilities, thinned to as many as charts need."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from steelyard.auto.novelty import Novelty
from steelyard.auto.rows import thinned_weights
from steelyard.decisions.decision import expected_costs
from steelyard.decisions.pricing import take_cells
from steelyard.numerics.arrays import Floats

_MOST_ROWS = 40_000


@dataclass(frozen=True, eq=False)
class Evidence:
    """`cells` may be one row for all. `seen` counts the rows that these stand for."""

    proba: Floats
    codes: NDArray[np.intp]
    weights: Floats
    cells: Floats
    flagged: NDArray[np.bool_]
    novel: NDArray[np.bool_]
    novelty: Novelty | None
    seen: int

    def expected(self, cells: Floats) -> Floats:
        """(rows, decided) expected costs, as the model would work them out under these cells."""
        if self.novelty is None:
            return expected_costs(self.proba, cells)
        return self.novelty.divert(self.novel, self.proba, cells)[0]

    def joined(self, more: "Evidence") -> "Evidence":
        parts = self, more
        cells = self.cells
        if len(cells) > 1 or not np.array_equal(cells, more.cells):
            cells = np.concatenate(
                [np.broadcast_to(x.cells, (len(x.codes), *cells.shape[1:])) for x in parts]
            )
        stacked: dict = {
            name: np.concatenate([getattr(part, name) for part in parts])
            for name in ("proba", "codes", "weights", "flagged", "novel")
        }
        return replace(self, cells=cells, seen=self.seen + more.seen, **stacked)

    def thinned(self) -> "Evidence":
        """A weighted sample that keeps the flagged and the unflagged total of every class."""
        if len(self.codes) <= _MOST_ROWS:
            return self
        most = max(100, _MOST_ROWS // (2 * self.proba.shape[1]))
        weights = thinned_weights(2 * self.codes + self.flagged, self.weights, most, self.seen)
        kept = np.flatnonzero(weights)
        return replace(
            self,
            proba=self.proba[kept],
            codes=self.codes[kept],
            weights=weights[kept],
            cells=take_cells(self.cells, kept),
            flagged=self.flagged[kept],
            novel=self.novel[kept],
        )
