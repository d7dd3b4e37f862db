"""LightGBM as a member: trained by the library, kept as our own flat forest."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from steelyard.auto.learners.models import Boosted, by_class
from steelyard.auto.rows import Rows
from steelyard.errors import InputError
from steelyard.numerics.arrays import Floats
from steelyard.numerics.threads import thread_count
from steelyard.trees.from_lightgbm import from_lightgbm

_ROUNDS = (8, 16, 28, 45, 70, 100, 140, 200, 280, 400, 560)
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


def start_booster(rows: Rows, seed: int, **settings: Any) -> Any:
    """A booster with no rounds yet, whose trees depend on the seed and not on the threads."""
    lightgbm = import_lightgbm()
    many = rows.n_classes > 2
    parameters = {
        "objective": "multiclass" if many else "binary",
        "num_class": rows.n_classes if many else 1,
        "min_data_in_leaf": int(np.clip(len(rows) // 20, 1, 20)),
        "min_data_in_bin": 1 if len(rows) < 200 else 3,
        "min_data_per_group": 30,
        # Without a cap, the first leaves of a class with a handful of rows take huge steps.
        "max_delta_step": 5.0,
        "metric": "None",
        "seed": seed,
        "deterministic": True,
        "force_col_wise": True,
        "feature_pre_filter": False,
        "num_threads": thread_count() if rows.matrix.size > _CELLS_WORTH_THREADS else 1,
        "verbosity": -1,
        **settings,
    }
    dataset = lightgbm.Dataset(
        rows.matrix,
        rows.codes,
        weight=rows.weights,
        categorical_feature=np.flatnonzero(rows.level_counts).tolist(),
        params=parameters,
    )
    return lightgbm.Booster(parameters, dataset)


class _Growing:
    """A booster in training. It always scores the same rows, so each tree is walked once."""

    def __init__(self, booster: Any) -> None:
        self._booster = booster
        self._rounds_scored = 0
        self._sums: Any = 0.0

    def scores(self, matrix: Floats) -> Floats:
        rounds = self._booster.current_iteration()
        if rounds > self._rounds_scored:
            added = self._booster.predict(
                matrix, start_iteration=self._rounds_scored, raw_score=True, num_threads=1
            )
            self._sums = self._sums + added.reshape(len(matrix), -1)
            self._rounds_scored = rounds
        return by_class(self._sums)

    def settled(self) -> Boosted:
        return Boosted(from_lightgbm(self._booster.dump_model()))


def _path(rows: Rows, seed: int, **settings: Any) -> Iterator[_Growing]:
    booster = start_booster(rows, seed, **settings)
    model = _Growing(booster)
    for rounds in np.diff(_ROUNDS, prepend=0):
        for _ in range(rounds):
            booster.update()
        yield model


def _share_of_columns(rows: Rows, share: float, most: int) -> float:
    return min(share, most / rows.matrix.shape[1])


def deep(rows: Rows, seed: int) -> Iterator[_Growing]:
    """Larger trees, each on a sample of rows and columns, for interactions under noise."""
    return _path(
        rows,
        seed,
        num_leaves=24,
        learning_rate=0.07,
        lambda_l2=3,
        feature_fraction=_share_of_columns(rows, 0.5, 25),
        bagging_fraction=0.8,
        bagging_freq=1,
    )


def shallow(rows: Rows, seed: int) -> Iterator[_Growing]:
    """Small trees with small leaves that see nearly everything, for sharp rules."""
    return _path(
        rows,
        seed,
        num_leaves=8,
        max_depth=4,
        learning_rate=0.12,
        lambda_l2=1,
        feature_fraction=_share_of_columns(rows, 0.9, 50),
        min_data_in_leaf=int(np.clip(len(rows) // 20, 1, 4)),
    )
