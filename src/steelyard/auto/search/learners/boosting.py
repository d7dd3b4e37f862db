"""LightGBM as a member: trained by the library, kept as our own flat forest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.member import forest_microseconds
from steelyard.auto.search.learners.models import BoostedTrees, by_class
from steelyard.errors import InputError
from steelyard.numerics.arrays import Floats
from steelyard.numerics.threads import openmp_thread_count
from steelyard.trees.from_lightgbm import from_lightgbm

ROUNDS = (8, 16, 28, 45, 70, 100, 140, 200, 280, 400, 560, 800, 1120, 1600)
# From here on, converting trees and scoring by bitvectors is quicker than LightGBM's own scoring.
_ROWS_A_LEAF_TO_CONVERT = 200
_CELLS_WORTH_THREADS = 1_000_000


def import_lightgbm() -> Any:
    try:
        import lightgbm
    except (ImportError, OSError) as error:
        raise InputError(
            f"LightGBM does not load ({error}). It needs OpenMP: `brew install libomp` on macOS, "
            "or the package libgomp1 on Debian. Method 'logistic' works without it."
        ) from error
    return lightgbm


def start_booster(rows: Rows, seed: int, rows_a_leaf: int = 20, **settings: Any) -> Any:
    """A booster with no rounds yet, whose trees depend on the seed and not on the threads."""
    lightgbm = import_lightgbm()
    many = rows.n_classes > 2
    parameters = {
        "objective": "multiclass" if many else "binary",
        "num_class": rows.n_classes if many else 1,
        "min_data_in_leaf": int(np.clip(len(rows) // 20, 1, rows_a_leaf)),
        "min_data_in_bin": 1 if len(rows) < 200 else 3,
        "min_data_per_group": 30,
        # Without a cap, the first leaves of a class with a handful of rows take huge steps.
        "max_delta_step": 5.0,
        "metric": "None",
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "num_threads": openmp_thread_count() if rows.matrix.size > _CELLS_WORTH_THREADS else 1,
        "verbosity": -1,
        **settings,
    }
    if rows.signs.any():
        parameters["monotone_constraints"] = rows.signs.tolist()
    dataset = lightgbm.Dataset(
        rows.matrix,
        rows.codes,
        weight=rows.weights,
        categorical_feature=np.flatnonzero(rows.level_counts).tolist(),
        params=parameters,
    )
    return lightgbm.Booster(parameters, dataset)


def probe(rows: Rows, seed: int, rounds: int = 20) -> Any:
    """A few small trees, to see quickly which features matter."""
    booster = start_booster(
        rows, seed, num_leaves=8, learning_rate=0.2, lambda_l2=5, max_bin=31, feature_fraction=0.5
    )
    for _ in range(rounds):
        booster.update()
    return booster


class _Growing:
    """A booster in training. It always scores the same rows, so each tree is walked once."""

    def __init__(self, booster: Any, leaves: int) -> None:
        self._booster, self._leaves = booster, leaves
        self._rounds_scored = 0
        self._sums: Any = 0.0

    def scores(self, matrix: Floats) -> Floats:
        booster, done = self._booster, self._rounds_scored
        if booster.current_iteration() > done:
            if len(matrix) > _ROWS_A_LEAF_TO_CONVERT * self._leaves:
                added = from_lightgbm(booster.dump_model(start_iteration=done)).scores(matrix)
            else:
                added = booster.predict(matrix, start_iteration=done, raw_score=True, num_threads=1)
            self._sums = self._sums + added.reshape(len(matrix), -1)
            self._rounds_scored = booster.current_iteration()
        return by_class(self._sums)

    @property
    def microseconds(self) -> float:
        sizes = np.tile([self._leaves - 1, self._leaves, 0], (self._booster.num_trees(), 1))
        return forest_microseconds(sizes, self._booster.num_feature())

    def as_data(self) -> BoostedTrees:
        return BoostedTrees(from_lightgbm(self._booster.dump_model()))


@dataclass(frozen=True)
class Boosting:
    """The path of more and more rounds. Each tree sees a share of the rows and of the columns."""

    leaves: int
    rate: float
    penalty: float
    share_of_columns: float
    most_columns: int
    share_of_rows: float = 1.0
    rows_a_leaf: int = 20
    most_depth: int = -1
    most_rounds: int | None = 560

    def __call__(self, rows: Rows, seed: int) -> Iterator[_Growing]:
        booster = start_booster(
            rows,
            seed,
            num_leaves=self.leaves,
            max_depth=self.most_depth,
            learning_rate=self.rate,
            lambda_l2=self.penalty,
            feature_fraction=min(self.share_of_columns, self.most_columns / rows.matrix.shape[1]),
            bagging_fraction=self.share_of_rows,
            bagging_freq=int(self.share_of_rows < 1),
            rows_a_leaf=self.rows_a_leaf,
        )
        model = _Growing(booster, self.leaves)
        stops = [rounds for rounds in ROUNDS if rounds <= (self.most_rounds or rounds)]
        for rounds in np.diff(stops, prepend=0):
            for _ in range(rounds):
                booster.update()
            yield model


#: Larger trees, each on a sample of rows and columns, for interactions under noise.
deep = Boosting(24, rate=0.07, penalty=3, share_of_columns=0.5, most_columns=25, share_of_rows=0.8)
#: Small trees with small leaves that see nearly everything, for sharp rules.
shallow = Boosting(
    8, rate=0.12, penalty=1, share_of_columns=0.9, most_columns=50, rows_a_leaf=4, most_depth=4
)
