"""The simulated table, and the real tables of a folder that holds a tasks.json."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from benchmarks.harness.worker import Arrays

if TYPE_CHECKING:
    import pandas as pd

COLUMNS, INFORMATIVE, CLUSTERS_PER_CLASS = 30, 12, 3


def simulated(rows: int, rare: float, *, test_rows: int = 0, seed: int = 0) -> Arrays:
    """`X` (rows x 30) and `y` (1 is rare); with `test_rows`, also `X_test` and `y_test`.

    Each class is three overlapping Gaussian clusters, each with its own covariance, in 12
    columns; the other 18 are noise. Every size and seed is drawn from the same population.
    """
    population = np.random.default_rng(0)
    centres = population.normal(scale=0.7, size=(2 * CLUSTERS_PER_CLASS, INFORMATIVE))
    shapes = np.eye(INFORMATIVE) * 0.8 + population.normal(
        scale=0.15, size=(len(centres), INFORMATIVE, INFORMATIVE)
    )

    def draw(count: int, stream: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, stream])
        y = (rng.permutation(count) < round(rare * count)).astype(np.int64)
        clusters = y * CLUSTERS_PER_CLASS + rng.integers(CLUSTERS_PER_CLASS, size=count)
        X = rng.standard_normal((count, COLUMNS))
        for cluster, (centre, shape) in enumerate(zip(centres, shapes, strict=True)):
            members = clusters == cluster
            X[members, :INFORMATIVE] = X[members, :INFORMATIVE] @ shape + centre
        return X, y

    data = dict(zip(("X", "y"), draw(rows, 1), strict=True))
    if test_rows:
        data["X_test"], data["y_test"] = draw(test_rows, 2)
    return data


@dataclass(frozen=True)
class Task:
    """One entry of tasks.json. It can be passed to a case as an option."""

    name: str
    suite: str
    file: Path
    test_file: Path | None
    rows: int
    target: str
    positive: str | None
    drop: list[str]
    costs: dict[str, Any]

    @property
    def cost_columns(self) -> list[str]:
        """Columns that hold per-row costs. They are not features."""
        return [cell for cell in self.costs.values() if isinstance(cell, str)]

    def splits(self, seed: int = 0) -> Iterator[dict[str, Any]]:
        """`X`, `y`, `X_test`, `y_test` of three folds, or of the official split.

        The frames are raw, with their cost columns and without those to drop; labels are text.
        """
        from sklearn.model_selection import StratifiedKFold

        X, y = self.read(self.file)
        if self.test_file:
            X_test, y_test = self.read(self.test_file)
            yield {"X": X, "y": y, "X_test": X_test, "y_test": y_test}
            return
        for train, test in StratifiedKFold(3, shuffle=True, random_state=seed).split(X, y):
            yield {"X": X.iloc[train], "y": y[train], "X_test": X.iloc[test], "y_test": y[test]}

    def numeric_splits(self, seed: int = 0) -> Iterator[Arrays]:
        """The same splits as peers need them, ready for `bench.save`.

        Text is one-hot, gaps hold the training median, and cost columns are gone. Labels are
        codes: 1 for the positive class, or the position in the cost matrix.
        """
        import pandas as pd

        for split in self.splits(seed):
            train = split["X"].drop(columns=self.cost_columns)
            medians = train.median(numeric_only=True).fillna(0)
            train = pd.get_dummies(train.fillna(medians))
            test = pd.get_dummies(split["X_test"].fillna(medians))
            test = test.reindex(columns=train.columns, fill_value=0)
            yield {
                "X": np.ascontiguousarray(train, dtype=float),
                "y": self.codes(split["y"]),
                "X_test": np.ascontiguousarray(test, dtype=float),
                "y_test": self.codes(split["y_test"]),
            }

    def codes(self, y: np.ndarray) -> np.ndarray:
        if self.positive is not None:
            return (y == self.positive).astype(np.int64)
        return np.array([self.costs["labels"].index(label) for label in y])

    def cells(self, frame: "pd.DataFrame") -> np.ndarray:
        """(rows, actual, decided) costs in the order of `codes`, worked out without Steelyard."""
        if "matrix" in self.costs:
            return np.tile(np.array(self.costs["matrix"], dtype=float), (len(frame), 1, 1))
        given = (self.costs.get(name, 0) for name in ("tn", "fp", "fn", "tp"))
        columns = [frame[x] if isinstance(x, str) else np.full(len(frame), x) for x in given]
        return np.column_stack(columns).astype(float).reshape(-1, 2, 2)

    def prices(self, split: dict[str, Any]) -> np.ndarray:
        """(test rows, decided): what each decision costs, given the truth."""
        truth = self.codes(split["y_test"])
        return self.cells(split["X_test"])[np.arange(len(truth)), truth]

    def steelyard_costs(self) -> Any:
        from steelyard import Costs

        if "matrix" in self.costs:
            return Costs.matrix(self.costs["matrix"], self.costs["labels"])
        return Costs.binary(self.positive, **self.costs)

    def read(self, file: Path) -> tuple["pd.DataFrame", np.ndarray]:
        import pandas as pd

        frame = pd.read_csv(file, na_values=["?", "na"], dtype={self.target: str}, low_memory=False)
        return frame.drop(columns=[self.target, *self.drop]), frame[self.target].to_numpy(dtype=str)


def read_tasks(folder: Path) -> list[Task]:
    folder = folder.resolve()
    return [
        Task(
            file=folder / entry["file"],
            test_file=folder / entry["test_file"] if "test_file" in entry else None,
            **{
                key: entry[key]
                for key in ("name", "suite", "rows", "target", "positive", "drop", "costs")
            },
        )
        for entry in json.loads((folder / "tasks.json").read_text(encoding="utf-8"))
    ]
