"""A scikit-learn transformer from a raw table to scaled numbers."""

from dataclasses import replace
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steelyard._support.state import require
from steelyard.errors import InputError, listed
from steelyard.estimator.folds import copy_groups
from steelyard.estimator.inputs import align_columns, remember_columns
from steelyard.estimator.parameters import check_option
from steelyard.features.derived import MOST_CLASSES_TO_CROSS, Crosses, is_sparse_pair
from steelyard.features.scaling import SCALES, Scaling
from steelyard.features.schema import TableSchema
from steelyard.features.target_encoding import MANY_LEVELS
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.privacy import FEWEST_ROWS

_FOLDS = 10
_MOST_PAIRED = 8


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns numbers, text, booleans, dates and missing values into numbers for a linear model.

    Numbers are scaled, with a missing one set to the median and marked in a column of its own. A
    category is one-hot encoded by its 40 commonest levels. A date becomes its day count, month,
    day of the month, weekday and hour. Constant columns are left out. Infinity, or a number far
    apart from the rest such as 99999, is drawn in to them and marked in a column of its own.

    Given labels, a category with more levels is also target encoded, by each level's shrunk class
    rates and its count, as are pairs of such categories. Use `fit_transform` on the training rows,
    as a pipeline does: it takes each row's rates from other folds, which `transform` cannot.

    Parameters
    ----------
    scale : {"standard", "quantile", "log"}, default="standard"
        Standard scores, normal scores of the ranks, or standard scores after long tails are drawn
        in. All are capped at 8 deviations.

    Examples
    --------
    >>> import pandas as pd
    >>> table = pd.DataFrame({"amount": [5.0, 80.0, None, 12.0], "shop": ["a", "b", "a", "b"]})
    >>> TableEncoder().fit_transform(table).shape
    (4, 4)
    """

    def __init__(self, scale: str = "standard") -> None:
        self.scale = scale

    def fit(self, X: Any, y: Any = None) -> "TableEncoder":
        self._fit(X, y)
        return self

    def fit_transform(self, X: Any, y: Any = None) -> Floats:
        """As `fit` and `transform`, but no row's own label is part of its features."""
        matrix = self._fit(X, y)
        return self.scaling_.transform(matrix)

    def _fit(self, X: Any, y: Any) -> Floats:
        check_option("scale", self.scale, SCALES)
        X = remember_columns(self, X)
        codes = _codes_of(y, X.shape[0])
        self.schema_, self.rates_ = TableSchema.fit(X, codes, to_be_saved=True), None
        matrix, levels = self.schema_.encode(X), self.schema_.level_counts
        encoded = np.flatnonzero(levels > MANY_LEVELS).tolist()
        if encoded and codes is not None and 0 < codes.max() < MOST_CLASSES_TO_CROSS:
            pairs = combinations(encoded[:_MOST_PAIRED], 2)
            crosses: list[tuple[int, ...]] = [(at,) for at in encoded]
            crosses += [pair for pair in pairs if is_sparse_pair(*matrix[:, pair].T)]
            many = dict.fromkeys(crosses, FEWEST_ROWS)
            folds = copy_groups(matrix) % _FOLDS  # A sampler's copies must not tell on each other.
            self.rates_, rates = Crosses.fit(matrix, many, levels, codes, folds)
            matrix, levels = np.hstack([matrix, rates]), np.pad(levels, (0, rates.shape[1]))
        self.scaling_ = Scaling.fit(matrix, levels, self.scale)
        return matrix  # type: ignore[no-any-return]

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        matrix = self.schema_.encode(align_columns(self, X))
        return self.scaling_.transform(self.rates_.transform(matrix) if self.rates_ else matrix)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        columns, sources = self.schema_.columns, self.schema_.sources
        renamed = zip(columns, self._input_names(input_features), strict=True)
        features = TableSchema(tuple(replace(x, name=name) for x, name in renamed)).feature_names
        if self.rates_ is not None:
            parts = [*(f"rate {k}" for k in range(1, self.rates_.tables[0].shape[1])), "count"]
            features += [f"{name} ({x})" for name in self.rates_.names(features) for x in parts]
        maps = zip(self.scaling_.numbers, self.scaling_.marks, strict=True)
        names = [f"{features[at]} is extreme" if mark else features[at] for at, mark in maps]
        for feature, code in self.scaling_.indicators:
            state = " is missing" if code < 0 else f"={columns[sources[feature]].levels[code]}"
            names.append(features[feature] + state)
        return np.array(names or ["constant"], dtype=object)

    def _input_names(self, given: Any) -> list[str]:
        own = [column.name for column in self.schema_.columns]
        names = own if given is None else list(map(str, given))
        if hasattr(self, "feature_names_in_") and names != own:
            raise InputError(f"input_features is not equal to feature_names_in_: {listed(own)}.")
        if len(names) != len(own):
            raise InputError(
                f"input_features should have length equal to the number of columns, {len(own)}, "
                f"not {len(names)}."
            )
        return names

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_state(self) -> None:
        require(isinstance(self.rates_, Crosses | None), "an encoder's rates are by level")
        n_rates = sum(table.shape[1] for table in self.rates_.tables) if self.rates_ else 0
        require(
            len(self.schema_.sources) + n_rates == self.scaling_.n_features,
            "the scaling covers the schema's features",
        )


def _codes_of(y: Any, n_rows: int) -> Ints | None:
    """The classes, if `y` is a label for each row. A pipeline may pass any other target."""
    y = np.asarray(y)
    if y.shape != (n_rows,):
        return None
    codes, classes = pd.factorize(y, use_na_sentinel=False)
    return codes if len(classes) ** 2 <= n_rows else None
