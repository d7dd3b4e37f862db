"""The field suite and the real suite: the folders `field` and `real` of the data folder."""

import json
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class FieldTask:
    """One entry of a suite's tasks.json. It can be passed to a case as an option.

    Its Parquet file has a `label` (1 is positive) and a `split`: `train`, `test` or, in a log,
    `gap` for rows whose labels had not arrived at the time of fitting.
    """

    name: str
    kind: str
    file: Path
    rows: int
    costs: dict[str, Any]
    #: Each peer's relative cost, from peers.csv.
    peers: dict[str, float]
    entities: tuple[str, ...] = ()
    label_delay: str | None = None
    time: str | None = None
    #: The columns that are known only after the outcome.
    leaks: tuple[str, ...] = ()

    def read(self, *splits: str) -> "pd.DataFrame":
        """The rows of these splits, with their `label`."""
        import pandas as pd

        rows = pd.read_parquet(self.file, filters=[("split", "in", splits)])
        return rows.drop(columns="split")

    def steelyard_costs(self) -> Any:
        from steelyard import Costs

        return Costs.binary(1, **self.costs)

    def prices(self, rows: "pd.DataFrame") -> np.ndarray:
        """(rows, decided): what each decision costs, worked out without Steelyard."""
        given = (self.costs.get(name, 0) for name in ("tn", "fp", "fn", "tp"))
        columns = [rows[x] if isinstance(x, str) else np.full(len(rows), x) for x in given]
        cells = np.column_stack(columns).astype(float).reshape(-1, 2, 2)
        return cells[np.arange(len(rows)), rows["label"].to_numpy()]

    def relative_cost(self, rows: "pd.DataFrame", decided: Any) -> float:
        """The cost of the decisions (0 or 1) over that of the cheaper constant decision."""
        prices = self.prices(rows)
        cost = prices[np.arange(len(prices)), np.asarray(decided, dtype=int)].sum()
        return float(cost / prices.sum(axis=0).min())

    @property
    def best_peer(self) -> str:
        return min(self.peers, key=self.peers.__getitem__)

    def ratio(self, relative_cost: float) -> float:
        """To the best peer. The 0.05 keeps a few rows of an almost solved task from ruling."""
        return (relative_cost + 0.05) / (self.peers[self.best_peer] + 0.05)


def field_tasks(
    data_folder: Path | None, kind: str | None, suite: str = "field"
) -> list[FieldTask]:
    """The tasks of one kind (`log`, `large` or `text`) or of all. None if the suite is absent."""
    import pandas as pd

    if data_folder is None or not (data_folder / suite / "tasks.json").is_file():
        return []
    folder = data_folder.resolve() / suite
    peers = pd.read_csv(folder / "peers.csv", index_col=["task", "peer"])["relative"]
    return [
        FieldTask(
            entry["name"],
            entry["kind"],
            folder / f"{entry['name']}.parquet",
            entry["rows"],
            entry["costs"],
            peers[entry["name"]].to_dict(),
            tuple(entry.get("entities", ())),
            entry.get("label_delay"),
            entry.get("time"),
            tuple(entry.get("leaks", ())),
        )
        for entry in json.loads((folder / "tasks.json").read_text(encoding="utf-8"))
        if kind in (None, entry["kind"])
    ]


def field_score(ratios: Iterable[float]) -> float:
    """The geometric mean of the tasks' ratios."""
    return float(np.exp(np.mean(np.log(list(ratios)))))
