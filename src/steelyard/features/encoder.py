"""A scikit-learn transformer from a raw table to scaled numbers."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steelyard._support.state import require
from steelyard.errors import InputError, listed
from steelyard.estimator.inputs import align_columns, check_option, remember_columns
from steelyard.features.scaling import SCALES, Scaling
from steelyard.features.schema import TableSchema


class TableEncoder(TransformerMixin, BaseEstimator):
    """Turns numbers, text, booleans, dates and missing values into numbers for a linear model.

    Numbers are scaled, with a missing one set to the median and marked in a column of its own. A
    category is one-hot encoded by its 40 commonest levels. A date becomes its day count, month,
    day of the month, weekday and hour. Constant columns are left out. Infinity, or a number far
    apart from the rest such as 99999, is drawn in to them and marked in a column of its own.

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
        check_option("scale", self.scale, SCALES)
        X = remember_columns(self, X)
        self.schema_ = TableSchema.fit(X, _codes_of(y, X.shape[0]), to_be_saved=True)
        self.scaling_ = Scaling.fit(self.schema_.encode(X), self.schema_.level_counts, self.scale)
        return self

    def transform(self, X: Any) -> NDArray[np.float64]:
        check_is_fitted(self)
        return self.scaling_.transform(self.schema_.encode(align_columns(self, X)))

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        columns = self.schema_.columns
        features = [
            f"{name} ({part})" if part else name
            for name, column in zip(self._input_names(input_features), columns, strict=True)
            for part in column.parts
        ]
        sources = self.schema_.sources
        maps = zip(self.scaling_.numbers, self.scaling_.marks, strict=True)
        names = [features[feature] + " is extreme" * int(mark) for feature, mark in maps]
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
        require(
            len(self.schema_.sources) == self.scaling_.n_features,
            "the scaling covers the schema's features",
        )


def _codes_of(y: Any, n_rows: int) -> NDArray[np.intp] | None:
    """The classes, if `y` is a label for each row. A pipeline may pass any other target."""
    if y is None or np.shape(y := np.asarray(y)) != (n_rows,):
        return None
    codes, classes = pd.factorize(y, use_na_sentinel=False)
    return codes if len(classes) ** 2 <= n_rows else None
