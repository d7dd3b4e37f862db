"""What every sampler does alike: reading its inputs, and carrying out its plan."""

from copy import copy
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from narwhals.dependencies import is_into_series
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, clone
from sklearn.utils import Tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import check_is_fitted

from steelyard._support.frames import column_names, is_frame, row_count, take_rows
from steelyard._support.state import require_array
from steelyard.errors import InputError, listed, warn
from steelyard.estimator.base import Training
from steelyard.estimator.inputs import check_weights, remember_columns, require_columns
from steelyard.estimator.parameters import seeds
from steelyard.features import TableSchema
from steelyard.numerics.extremes import LARGEST_NUMBER
from steelyard.numerics.points import Points
from steelyard.numerics.threads import limited_to, run_blocks, serial_blas
from steelyard.sampling.plan import Plan
from steelyard.sampling.strategy import CLEAN, OVER, by_label, check_target_type, wanted_counts


@dataclass(frozen=True, eq=False)
class Sample:
    """The rows of positive weight, which are all that a plan may use."""

    table: Any
    classes: np.ndarray
    codes: np.ndarray
    weights: np.ndarray
    #: Their positions in the input.
    given: np.ndarray

    @property
    def labels(self) -> np.ndarray:
        return self.classes[self.codes]

    @cached_property
    def counts(self) -> np.ndarray:
        return np.bincount(self.codes, minlength=len(self.classes))

    def rows_of(self, code: int) -> np.ndarray:
        return np.flatnonzero(self.codes == code)

    def keeping(self, chosen: dict[int, np.ndarray]) -> Plan:
        """The chosen rows of some classes and all rows of the rest, in their order."""
        stays_whole = np.array([code not in chosen for code in range(len(self.classes))])
        whole = np.flatnonzero(stays_whole.take(self.codes))
        return Plan.of_rows(np.sort(np.concatenate([whole, *chosen.values()])))

    @cached_property
    def encoded(self) -> tuple[Any, np.ndarray | None]:
        """The features on which distances are measured, and how many levels each has."""
        if sparse.issparse(self.table):
            features, levels = self.table, None
            too_large = features.indices[np.abs(features.data) > np.float64(LARGEST_NUMBER)]
        else:
            features, levels = _encoded(self.table, self.codes)
            too_large = np.empty(0, dtype=np.intp)
            if not _sum_of_squares(features) < LARGEST_NUMBER:  # One pass clears most.
                features = _with_finite_ends(features) if np.isinf(features).any() else features
                too_large = np.nonzero(np.abs(features) > np.float64(LARGEST_NUMBER))[1]
        if len(too_large):
            raise InputError(
                f"Column {column_names(self.table)[too_large[0]]!r} holds a value too large "
                "to measure distances with. Correct it, or make it missing (NaN)."
            )
        return features, levels

    @cached_property
    def points(self) -> Points:
        return Points.from_features(*self.encoded)


class Sampler(OneToOneFeatureMixin, BaseEstimator):
    """Base of the samplers, which all have these attributes. A subclass only makes the plan.

    Attributes
    ----------
    plan_ : Plan
        Where each output row comes from. It is not saved to a model file.
    sample_indices_ : ndarray
        The same as `plan_.source`.
    classes_ : ndarray
    class_factors_ : ndarray of shape (n_classes,)
        Each class's total weight after sampling, over its total weight before.
    sampling_strategy_ : dict
        By label, as in imbalanced-learn: the rows to add for a sampler that adds, the rows to
        keep for one that is given a count, and the rows examined for the others.
    """

    #: imbalanced-learn's ensembles look for this name.
    _sampling_type: ClassVar[str]
    _not_saved: ClassVar[tuple[str, ...]] = ("plan_", "_resample_requests")

    sampling_strategy: Any

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        """`wanted` has the classes to resample, by code, with the final count of each."""
        raise NotImplementedError

    def _strategy(self) -> Any:
        return self.sampling_strategy

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Make `plan_` without building its rows. Rows of zero weight are left out of it."""
        sample = self._read(X, y, sample_weight)
        classes, kind = sample.classes, self._sampling_type
        wanted = wanted_counts(self._strategy(), kind, classes, sample.counts, sample.codes)
        with limited_to(getattr(self, "n_jobs", None)):
            plan = self._plan(sample, wanted)
        skips_rows = sample.given[-1] >= len(sample.given)
        self.plan_ = plan.renumbered(sample.given) if skips_rows else plan
        copies = np.bincount(plan.source, minlength=len(sample.given))
        after = self._note_factors(sample, sample.codes, sample.weights * copies)
        self.sampling_strategy_ = by_label(wanted, kind, classes, sample.counts)
        if lost := [classes[code] for code, count in wanted.items() if count and not after[code]]:
            warn(
                f"{type(self).__name__} left no rows of class {listed(lost)}. To keep a class "
                "whole, leave it out of sampling_strategy."
            )
        return self

    def forget_plan(self) -> None:
        """Let go of `plan_`, which has an entry for each row."""
        self.__dict__.pop("plan_", None)

    def with_plan(self, plan: Plan, n_features: int) -> Self:
        """A copy of this fitted sampler, as if it had made a plan that an ensemble drew."""
        new = copy(self)
        new.plan_, new.n_features_in_ = plan, n_features
        return new

    def _read(self, X: Any, y: Any, sample_weight: Any) -> Sample:
        rows = Training.of(remember_columns(self, X), check_target_type(y), sample_weight)
        self.classes_, used = rows.classes, np.flatnonzero(rows.weights > 0)
        table, codes, weights = rows.features, rows.codes, rows.weights
        if len(used) < len(codes):
            table, codes, weights = take_rows(table, used), codes[used], weights[used]
        return Sample(table, rows.classes, codes, weights, used)

    def _note_factors(self, sample: Sample, codes: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Set `class_factors_` from the output's rows, and give each class's weight there."""
        before = np.bincount(sample.codes, sample.weights, len(sample.classes))
        after = np.bincount(codes, weights, len(before))
        self.class_factors_ = np.divide(after, before, out=np.ones(len(before)), where=before > 0)
        return after

    def fit_resample(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Any, ...]:
        """The resampled `X` and `y` in the types that came in, and the weights if any did.

        `y` may be one-hot. Resample training rows only: a model must be judged on rows that no
        sampler has seen.
        """
        X, y = indexable(X), indexable(y)
        plan = self.fit(X, y, sample_weight).plan_
        resampled = self._build(X, y), plan.take(y)
        if sample_weight is None:
            return resampled
        return *resampled, plan.take(check_weights(sample_weight, row_count(y)))

    def _build(self, X: Any, y: Any) -> Any:
        return self.plan_.apply(X)

    def set_fit_resample_request(self, **requests: bool | str | None) -> Self:
        """With metadata routing, the arguments that a pipeline passes on to `fit_resample`.

        Each is True, False, or the name under which the pipeline is given it.
        """
        if not get_config()["enable_metadata_routing"]:
            raise RuntimeError("Requests need sklearn.set_config(enable_metadata_routing=True).")
        if unknown := requests.keys() - signature(self.fit_resample).parameters.keys():
            raise TypeError(f"{type(self).__name__}.fit_resample takes no {listed(unknown)}.")
        self._resample_requests = resample_requests(self) | requests
        return self

    def __sklearn_clone__(self) -> Self:
        new = super().__sklearn_clone__()
        if requests := resample_requests(self):
            new._resample_requests = requests
        return new

    @property
    def sample_indices_(self) -> np.ndarray:
        return self.plan_.source

    def class_factors(self, X: Any) -> np.ndarray:
        """How much sampling multiplied each class at these rows: (rows or 1, n_classes)."""
        check_is_fitted(self)
        return self.class_factors_[None]

    def kept_columns(self, X: Any) -> Any:
        """New rows with the columns that `fit_resample` returns."""
        return X

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.estimator_type = "sampler"
        tags.target_tags.required = True
        tags.input_tags.sparse = tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def _check_state(self) -> None:
        require_array(self.classes_, "classes_", kind="biufUO")
        require_array(self.class_factors_, "class_factors_", shape=self.classes_.shape)
        require_columns(self)


def _encoded(table: Any, codes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if isinstance(table, np.ndarray) and table.dtype in (np.float32, np.float64):
        return np.ascontiguousarray(table), np.zeros(table.shape[1], np.intp)
    schema = TableSchema.fit(table, codes, finds_text=False)
    features = schema.encode(table)
    if len(schema.sources) > len(schema.columns):  # Of a date's parts, only the day counts.
        features = features[:, np.unique(schema.sources, return_index=True)[1]]
    # A boolean is 0 or 1, so that a frame gives the same neighbours as its array.
    return features, np.array([len({*c.levels} - {"true", "false"}) for c in schema.columns])


def _sum_of_squares(features: np.ndarray) -> float:
    def add(start: int, stop: int) -> float:
        return float(np.vdot(features[start:stop], features[start:stop]))

    with serial_blas:  # Its own threads would go on spinning through the search that follows.
        return sum(run_blocks(add, len(features), max(1, 2**19 // max(1, features.shape[1]))))


def _with_finite_ends(features: np.ndarray) -> np.ndarray:
    """Infinity stands beyond its column's finite values, by as much again as they span."""
    features = features.astype(np.float64)
    for column in features.T:
        finite = column[np.isfinite(column)].clip(-LARGEST_NUMBER, LARGEST_NUMBER)
        low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
        span = high - low or abs(high) or 1.0
        np.nan_to_num(column, copy=False, nan=np.nan, posinf=high + span, neginf=low - span)
    return features


def indexable(values: Any) -> Any:
    """Rows that can be taken by position: CSR for a sparse format that cannot give them."""
    if sparse.issparse(values):
        return values if values.format in ("csr", "csc") else values.tocsr()
    is_container = is_frame(values) or is_into_series(values) or isinstance(values, list | None)
    return values if is_container else np.asarray(values)


def is_sampler(estimator: Any) -> bool:
    """Whether an object resamples: it has `fit_resample`.

    Parameters
    ----------
    estimator : object

    Examples
    --------
    >>> is_sampler(AutoCostClassifier())
    False
    """
    return hasattr(estimator, "fit_resample") and not isinstance(estimator, type)


def is_cleaner(sampler: Sampler) -> bool:
    """Whether the data decides how many rows stay, so that it takes no ratio."""
    return sampler._sampling_type == CLEAN


def resample_requests(sampler: Any) -> dict[str, Any]:
    """The arguments of `fit_resample` that any library's sampler asks metadata routing for."""
    if isinstance(sampler, Sampler):
        requests = getattr(sampler, "_resample_requests", {})
    else:
        method = getattr(get_routing_for_object(sampler), "fit_resample", None)
        requests = method.requests if method else {}
    return {name: alias for name, alias in requests.items() if alias}


def resample_with(sampler: Any, X: Any, y: np.ndarray, weights: np.ndarray) -> tuple[Any, ...]:
    """The rows, labels and weights that any library's sampler gives."""
    if isinstance(sampler, Sampler):
        return sampler.fit_resample(X, y, weights)
    kept = np.flatnonzero(weights)
    X, y = sampler.fit_resample(take_rows(X, kept), y[kept])
    return X, np.asarray(y), follow_rows(weights[kept], sampler, row_count(y))


def follow_rows(values: Any, sampler: Any, n_rows: int, name: str = "sample weights") -> Any:
    """Values of the input's rows, for the rows that any library's sampler has just given."""
    if hasattr(sampler, "sample_indices_"):
        return take_rows(indexable(values), sampler.sample_indices_)
    if len(np.unique(values)) > 1:
        raise InputError(
            f"{type(sampler).__name__} does not say where its rows come from, so {name} cannot "
            "follow them. Use a sampler from steelyard.sampling; a FunctionSampler must validate, "
            "and return only rows that it was given."
        )
    return np.full(n_rows, np.asarray(values)[0])


def inner_sampler(name: str, given: Any, kind: str) -> Sampler:
    """A clone of a sampler that is a part of another."""
    if not (isinstance(given, Sampler) and given._sampling_type == kind):
        example = "SMOTE()" if kind == OVER else "TomekLinks()"
        raise InputError(
            f"{name} must be a sampler of steelyard.sampling for {kind}, as {example} is, "
            f"not {given!r}."
        )
    return clone(given)


def generator(random_state: Any) -> np.random.Generator:
    return np.random.default_rng(seeds(random_state, 1))
