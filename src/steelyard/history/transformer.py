"""History features for people's own pipelines."""

from dataclasses import KW_ONLY
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from steelyard._support.frames import find_columns
from steelyard.errors import InputError
from steelyard.estimator.inputs import remember_columns
from steelyard.estimator.parameters import parameters
from steelyard.history.events import Events
from steelyard.history.log import as_series
from steelyard.history.planning import check_span, plan
from steelyard.history.roles import check_log_roles, fit_log, label_weights, name_list, named_frame
from steelyard.history.values import events_and_rows
from steelyard.values.roles import ColumnRoles


@parameters
class HistoryFeatures(TransformerMixin, BaseEstimator):
    """Turns each row of a log into numbers about what came before it, for its entities.

    A row sees only earlier rows, and a label only once it was known. The result has only the new
    columns; join them to others with `make_union`.

    Parameters
    ----------
    entities : str or list of str
        The columns that say who or what a row is about.
    time : str
        The column of each row's time: dates or numbers.
    label_delay : str, timedelta or number, optional
        How long after its row a label becomes known, such as "7d".
    label_time : str, optional
        In place of one delay, the column with the time at which each label became known. With
        neither, labels are not used.
    columns : list of str, optional
        The numbers and categories to compare with each entity's past. By default all others.
    windows : list of durations, optional
        How far to look back. By default they suit the time between each entity's events.

    Attributes
    ----------
    recipe_ : HistorySpec
        The features, and how far back they reach.
    events_ : Events
        The training rows, which are the history of later rows unless `transform` is given another.

    Examples
    --------
    >>> from steelyard.datasets import simulate_card_log
    >>> log = simulate_card_log(2000)
    >>> fraud = log.pop("fraud")
    >>> len(HistoryFeatures("customer", "time", label_delay="7d").fit_transform(log, fraud))
    2000
    """

    entities: Any = None
    time: Any = None
    _: KW_ONLY
    label_delay: Any = None
    label_time: Any = None
    columns: Any = None
    windows: Any = None

    def fit(self, X: Any, y: Any = None) -> "HistoryFeatures":
        """`y` has a missing value for each label that is not known yet."""
        roles = ColumnRoles(
            entities=self.entities,
            time=self.time,
            label_delay=self.label_delay,
            label_time=self.label_time,
        )
        check_log_roles(roles)
        if self.time is None:
            raise InputError("History needs the time of each row. Name its column with time=.")
        rows = named_frame(remember_columns(self, X))
        uses_labels = self.label_delay is not None or self.label_time is not None
        if uses_labels and y is None:
            raise InputError("A label delay or a label time needs labels: pass y to fit.")
        labels = as_series(y) if uses_labels else pd.Series([], dtype=object)
        names = list(rows.columns)
        if self.columns is not None:
            found = find_columns(name_list(self.columns), names, "which columns names")
            names = [names[at] for at in found]
        log = fit_log(rows, roles, getattr(y, "name", None), label_weights(labels), names)
        windows = None
        if self.windows is not None:
            given = np.atleast_1d(np.asarray(self.windows, object))
            windows = [log.timeline.ticks_in(window, "A window") for window in given]
            if not windows or not all(windows):
                raise InputError("windows must be one length of time or more, each above 0.")
        self.events_ = log.read(rows, y)
        check_span(log, self.events_)
        self.recipe_ = plan(log, self.events_, windows)
        return self

    def fit_transform(self, X: Any, y: Any = None, **_: Any) -> pd.DataFrame:
        self.fit(X, y)
        return self._frame(X, self.events_, self.events_)

    def transform(self, X: Any, y: Any = None, *, history: Any = None) -> pd.DataFrame:
        """The features of new rows, which are also each other's history.

        Their labels count too, if they are in `y` or in a column named as `y` was in `fit`.
        `history` replaces the training rows: a frame with its labels, a pair (rows, labels), or
        "none" for a cold start.
        """
        check_is_fitted(self)
        history = self.events_ if history is None else history
        return self._frame(X, *events_and_rows(self.recipe_, X, y, history))

    def _frame(self, X: Any, events: Events, rows: Events) -> pd.DataFrame:
        values = self.recipe_.values_for(events, rows)
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(values, index, self.recipe_.names, copy=False)

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[Any]:
        check_is_fitted(self)
        return np.array(self.recipe_.names, dtype=object)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = []
        return tags
