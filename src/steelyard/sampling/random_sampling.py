"""Samplers that draw real rows at random."""

from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from typing import Any

import narwhals as nw
import numpy as np
from scipy import sparse
from sklearn.utils.validation import check_is_fitted

from steelyard._support.frames import column_names, is_frame
from steelyard._support.state import require
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import Pricing, miss_costs, regrets
from steelyard.errors import InputError
from steelyard.estimator.inputs import align_columns
from steelyard.estimator.parameters import check_number, parameters, undropped_columns
from steelyard.sampling.base import Sample, Sampler, generator
from steelyard.sampling.plan import Plan
from steelyard.sampling.strategy import CLEAN, OVER, UNDER, check_target_type


@parameters
class RandomUnderSampler(Sampler):
    """Keep a random part of each common class. Rows stay in their order.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        The classes to shrink to the rarest one's size; or the ratio of the rarest class to each
        other one afterwards; or the rows wanted by label.
    random_state : int, RandomState, Generator or None, default=None
    replacement : bool, default=False
        Whether a row can be drawn more than once.

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], [0, 0, 1, 0, 1] * 4
    >>> np.bincount(RandomUnderSampler().fit_resample(X, y)[1]).tolist()
    [8, 8]
    """

    _sampling_type = UNDER

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    replacement: bool = False

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        rng = generator(self.random_state)
        return sample.keeping(
            {
                code: rng.choice(sample.rows_of(code), count, replace=self.replacement)
                for code, count in wanted.items()
            }
        )


@parameters
class RandomOverSampler(Sampler):
    """Add random copies of rare rows, after the input's rows.

    Parameters
    ----------
    sampling_strategy : str, float, dict or callable, default="auto"
        The classes to grow to the commonest one's size; or the ratio of each other class to the
        commonest afterwards; or the rows wanted by label.
    random_state : int, RandomState, Generator or None, default=None
    shrinkage : float, dict or None, default=None
        Add normal noise to the float columns of the copies: this many times Silverman's
        bandwidth for their class. A dict gives it by label. The noise is not in the plan. In a
        table with no floats it goes to the integers, which become floats. Sparse copies fill up.

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], [0, 0, 1, 0, 1] * 4
    >>> np.bincount(RandomOverSampler().fit_resample(X, y)[1]).tolist()
    [12, 12]
    """

    _sampling_type = OVER

    _: KW_ONLY
    sampling_strategy: Any = "auto"
    random_state: Any = None
    shrinkage: Any = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        rng = generator(self.random_state)
        copies = [
            rng.choice(sample.rows_of(code), count - sample.counts[code])
            for code, count in wanted.items()
        ]
        return Plan.of_rows(np.concatenate([np.arange(len(sample.codes)), *copies]))

    def _build(self, X: Any, y: Any) -> Any:
        rows = super()._build(X, y)
        if not self.shrinkage:
            return rows
        labels, added = self.plan_.take(check_target_type(y)), sum(self.sampling_strategy_.values())
        is_copy = np.arange(len(labels)) >= len(labels) - added
        shrinkages = self.shrinkage_ or {}
        rng = generator(self.random_state).spawn(1)[0]

        def noise_for(numbers: np.ndarray) -> np.ndarray:
            noise, width = np.zeros(numbers.shape), numbers.shape[1]
            for label, shrinkage in shrinkages.items():
                real, copies = numbers[(labels == label) & ~is_copy], (labels == label) & is_copy
                deviations = np.ma.masked_invalid(real).std(axis=0).filled(0)
                silverman = deviations * (4 / ((width + 2) * len(real))) ** (1 / (width + 4))
                noise[copies] = shrinkage * silverman * rng.standard_normal((copies.sum(), width))
            return noise

        return _add_noise(rows, noise_for)

    @property
    def shrinkage_(self) -> dict[Any, float] | None:
        """The shrinkage of each class that grows; None without any."""
        labels = self.sampling_strategy_
        return None if self.shrinkage is None else {x: self._shrinkage_of(x) for x in labels}

    def _shrinkage_of(self, label: Any) -> float:
        value = self.shrinkage.get(label) if isinstance(self.shrinkage, Mapping) else self.shrinkage
        return check_number(f"shrinkage for class {str(label)!r}", value, 0)


@parameters
class CostProportionateSampler(Sampler):
    """Keep each row with the chance that is its cost over the largest cost.

    A row's cost is what getting it wrong costs beyond getting it right, averaged over the wrong
    decisions. A learner that counts errors on the sample then minimises cost on the population
    (Zadrozny, Langford and Abe, 2003).

    Parameters
    ----------
    costs : Costs or None, default=None
        By class or by row. None means balanced, which thins every class to the rarest's size.
    drop : column names or None, default=None
        Columns to leave out of the output, such as a cost column that is not a feature.
    sampling_strategy : str or list of labels, default="all"
        The classes that may lose rows.
    random_state : int, RandomState, Generator or None, default=None

    Attributes
    ----------
    pricing_ : Pricing
        The costs, matched to the classes.
    largest_cost_ : float
        The cost of a row that is sure to be kept.

    Examples
    --------
    >>> X, y = np.arange(20.0)[:, None], [0, 0, 1, 0, 1] * 4
    >>> sampler = CostProportionateSampler(Costs.binary(positive=1, fn=4, fp=1))
    >>> np.bincount(sampler.fit_resample(X, y)[1]).tolist()
    [3, 8]
    """

    _sampling_type = CLEAN

    costs: Costs | None = None
    _: KW_ONLY
    drop: Any = None
    sampling_strategy: Any = "all"
    random_state: Any = None

    def _plan(self, sample: Sample, wanted: dict[int, int]) -> Plan:
        table, codes = sample.table, sample.codes
        self.used_columns_ = undropped_columns(column_names(table), self.drop)
        self.pricing_ = Pricing.fit(self.costs, table, sample.classes, codes, sample.weights)
        costs = miss_costs(self.pricing_.cells(table), codes)
        self.largest_cost_ = float(costs.max())
        if not self.largest_cost_:
            raise InputError("No row costs anything to get wrong, so none would be kept.")
        chances = np.where(np.isin(codes, list(wanted)), costs, self.largest_cost_)
        return draw_in_proportion(chances, generator(self.random_state))

    def _build(self, X: Any, y: Any) -> Any:
        rows = super()._build(X, y)
        return rows if self.drop is None else self.kept_columns(rows)

    def kept_columns(self, X: Any) -> Any:
        """New rows without the columns in `drop`."""
        check_is_fitted(self)
        return align_columns(self, X, self.used_columns_.tolist())

    def class_factors(self, X: Any) -> np.ndarray:
        """The chance that each row would be kept, were it of each class."""
        by_class = super().class_factors(X)
        if not self.pricing_.costs.columns:
            return by_class
        costs = regrets(self.pricing_.cells(X)).sum(axis=2) / (len(self.classes_) - 1)
        thinned = [label in self.sampling_strategy_ for label in self.classes_.tolist()]
        return np.where(thinned, costs / self.largest_cost_, 1.0)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        return super().get_feature_names_out(input_features)[self.used_columns_]

    def _check_state(self) -> None:
        super()._check_state()
        require(
            isinstance(self.pricing_, Pricing)
            and len(self.pricing_.priors) == len(self.classes_)
            and self.largest_cost_ > 0,
            "the sampler's costs and columns fit its table",
        )


def draw_in_proportion(weights: np.ndarray, rng: np.random.Generator) -> Plan:
    """Keep each row with the chance that is its weight over the largest weight."""
    chances = weights / weights.max()
    # Along rows sorted by chance, every range of weights keeps its due number to within one.
    order = rng.permutation(len(chances))
    order = order[np.argsort(chances[order], kind="stable")]
    marks = np.floor(np.cumsum(chances[order]) + rng.random())
    return Plan.of_rows(np.sort(order[np.diff(marks, prepend=0) > 0]))


def _add_noise(X: Any, noise_for: Callable[[np.ndarray], np.ndarray]) -> Any:
    """X with `noise_for(its float columns)` added. Without floats, it goes to the integers."""
    if sparse.issparse(X):
        return type(X)(_add_noise(X.toarray(), noise_for))
    if is_frame(X):
        frame = nw.from_native(X, eager_only=True)
        floats = [x for x in frame.iter_columns() if x.dtype.is_float()]
        floats = floats or [
            x.cast(nw.Float64) for x in frame.iter_columns() if x.dtype.is_integer()
        ]
        if floats:
            noise = noise_for(np.column_stack([column.to_numpy() for column in floats]))
            noisy = [
                (column + nw.new_series("", shift, backend=frame.implementation)).cast(column.dtype)
                for column, shift in zip(floats, noise.T, strict=True)
            ]
            return frame.with_columns(noisy).to_native()
    elif (numbers := np.asarray(X)).dtype.kind in "fiu":
        noisy = numbers + noise_for(numbers)
        return noisy.astype(numbers.dtype) if numbers.dtype.kind == "f" else noisy
    raise InputError("shrinkage adds noise to columns of numbers, and this table has none.")
