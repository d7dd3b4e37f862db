"""The search for derived features: propose, screen on out-of-fold residuals, and keep.

A proposal is arithmetic on two numbers, or a cross of categories. Either divides the rows into
cells, and is worth what a Newton step for each cell would gain, beyond what its better parent
gains. Each split has a search of its own, so held-out rows choose nothing.
"""

from dataclasses import replace
from itertools import combinations, islice
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import expit

from steelyard.auto.rows import DerivedFeatures, Rows, is_rare
from steelyard.auto.search.learners.boosting import probe
from steelyard.auto.search.learners.views import INNER_FOLDS, inner_folds
from steelyard.estimator.folds import splits_of
from steelyard.features.derived import (
    MOST_CLASSES_TO_CROSS,
    MOST_CROSSES,
    MOST_VALUES,
    OPERATORS,
    Arithmetic,
    Crosses,
    bin_edges,
    count_bins,
    find_bins,
    is_sparse_pair,
)
from steelyard.features.kinds import Text
from steelyard.features.schema import TableSchema
from steelyard.features.target_encoding import MANY_LEVELS
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.compiled import compiled
from steelyard.numerics.privacy import FEWEST_ROWS, coarse_median
from steelyard.numerics.thinning import thinned_weights
from steelyard.numerics.threads import thread_map

_FEWEST_RARE_ROWS = 25
# Of a wide table, only the columns that say most alone are paired.
_MOST_NUMBERS, _MOST_CATEGORIES = 100, 12
_MOST_FORMULAS = 8
_MOST_TERMS, _MOST_CROSSED = 4, 3
_PROBE_FOLDS, _PROBE_ROUNDS, _PROBE_ROWS = 3, 40, 6000
# All formulas are tried on a sample of the rows, and the best few on all of them.
_SAMPLED_ROWS, _SHORTLIST, _CELLS_AT_ONCE = 500, 24, 200_000
_BINS, _ROWS_FOR_EDGES = 16, 128
_PRIOR_CURVATURE = 3.0
# In standard deviations. A feature that passes by luck costs far less than one that is missed.
_Z_FOR_CROSSES, _Z_FOR_FORMULAS, _Z_FOR_IDS = 3.5, 3.0, 2.5
_CROSS = -1


class _Proposal(NamedTuple):
    #: A position in `OPERATORS`, or `_CROSS`.
    operator: int
    parents: tuple[int, ...]

    @property
    def is_cross(self) -> bool:
        return self.operator == _CROSS


class _Residuals(NamedTuple):
    """The gradient and the Hessian of some rows' log likelihood, and their inner folds."""

    errors: Floats
    curvatures: Floats
    folds: Ints

    @classmethod
    def of(cls, rows: Rows, logits: Floats | float, folds: Ints) -> "_Residuals":
        proba = expit(logits)
        errors = rows.weights * (is_rare(rows.codes) - proba)
        return cls(errors, rows.weights * proba * (1 - proba), folds)

    def sample(self, size: int, seed: int) -> tuple[Ints, "_Residuals"]:
        """Rows drawn by the size of their errors, and weighted back."""
        sizes = np.abs(self.errors) + 1e-12
        factors = thinned_weights(np.zeros(len(sizes), np.intp), sizes, size, seed) / sizes
        rows = np.flatnonzero(factors)
        factors = factors[rows] / factors[rows].min()
        weighted = self.errors[rows] * factors, self.curvatures[rows] * factors
        return rows, _Residuals(*weighted, self.folds[rows])

    def gain(self, cells: Ints) -> tuple[float, float]:
        return _gain(cells, *self)  # type: ignore[no-any-return]

    def binned_gains(self, values: Floats) -> Floats:
        """For each row of `values`, which are one feature's."""
        return _binned_gains(values, _rough_edges(values), *self)  # type: ignore[no-any-return]


def with_derived_features(rows: Rows, schema: TableSchema, seed: int) -> Rows:
    """The rows, knowing the features that each split finds, and then those that all rows find."""
    if len(rows) - rows.class_counts.max() < _FEWEST_RARE_ROWS or rows.matrix.shape[1] < 2:
        return rows
    kinds = [schema.columns[source] for source in schema.sources]
    is_amount = np.array([column.is_amount for column in kinds])
    is_free = np.array([not isinstance(column, Text) for column in kinds]) & (rows.signs == 0)
    grouped = rows if rows.inner_units is None else _one_of_each_unit(rows)
    logits = _probe_logits(grouped, inner_folds(grouped, seed, by_time=True), seed)

    def search(train: Ints) -> DerivedFeatures:
        own = _FeatureSearch(grouped.take(train), logits[train], seed)
        return own.fitted(own.run(is_amount, is_free), rows, train)

    found = thread_map(search, [*(train for train, _ in rows.splits), np.arange(len(rows))])
    return replace(rows, derived=tuple(found)) if any(x.steps for x in found) else rows


def _one_of_each_unit(rows: Rows) -> Rows:
    """With each unit's weight on its first row. Near-duplicates would vouch for any formula."""
    _, first, units = np.unique(rows.units, return_index=True, return_inverse=True)
    weights = np.zeros(len(rows))
    weights[first] = np.bincount(units, rows.weights)
    return replace(rows, weights=weights, inner_units=None)


def explains_residuals(rows: Rows, feature: int, known: Flags, held_out: Floats, seed: int) -> bool:
    """Whether the `known` rows that share a level also share their errors, in any class."""
    judged = np.flatnonzero(known & ~np.isnan(held_out[:, 0]))
    levels = rows.matrix[judged, feature].astype(np.intp)
    # Rows of one level must fall in different folds. In time, they must agree across periods.
    folds = inner_folds(replace(rows, inner_units=np.arange(len(rows))), seed, by_time=True)[judged]
    weights, codes = rows.weights[judged], rows.codes[judged]
    for code, proba in enumerate(held_out[judged].T):
        errors = weights * ((codes == code) - proba)
        gain, deviation = _gain(levels, errors, weights * proba * (1 - proba), folds)
        if gain > _Z_FOR_IDS * deviation:
            return True
    return False


def _probe_logits(rows: Rows, folds: Ints, seed: int) -> Floats:
    """Each row's log odds against the commonest class, from small trees that did not see it."""
    used = np.sort(_ranked_features(rows, folds, seed)[:_MOST_NUMBERS])
    rows = rows.with_features(rows.matrix[:, used], rows.level_counts[used], rows.signs[used])
    codes = is_rare(rows.codes).astype(np.intp)
    weights = thinned_weights(codes, rows.weights, _PROBE_ROWS, seed)
    rows = replace(rows, codes=codes, n_classes=2, weights=weights, signs=rows.signs * 0)
    logits = np.full(len(rows), _prior_logit(rows))
    for train, held in splits_of(inner_folds(rows, seed, count=_PROBE_FOLDS)):
        sample = rows.take(train[weights[train] > 0])
        if sample.class_counts.all():
            booster = probe(sample, seed, _PROBE_ROUNDS)
            logits[held] = booster.predict(rows.matrix[held], raw_score=True, num_threads=1)
    return logits


def _prior_logit(rows: Rows) -> float:
    common, rare = np.bincount(is_rare(rows.codes), rows.weights, 2) + 0.5
    return float(np.log(rare / common))


def _ranked_features(rows: Rows, folds: Ints, seed: int) -> Ints:
    """Best first, by what each says of the class alone."""
    residuals = _Residuals.of(rows, _prior_logit(rows), folds)
    sample, residuals = residuals.sample(4 * _SAMPLED_ROWS, seed)
    values = np.ascontiguousarray(rows.matrix[sample].T)
    gains = residuals.binned_gains(values)
    for feature in np.flatnonzero(rows.level_counts):
        gains[feature], _ = residuals.gain(pd.factorize(values[feature], use_na_sentinel=False)[0])
    return np.argsort(-gains, kind="stable")


class _FeatureSearch:
    """Keeps the best proposal, takes its gain out of the residuals, and goes on."""

    def __init__(self, rows: Rows, logits: Floats, seed: int) -> None:
        self._rows, self._logits, self._seed = rows, logits, seed
        self._folds = inner_folds(rows, seed, by_time=True)
        self._residuals = _Residuals.of(rows, logits, self._folds)
        # These describe the table's features, and then the formulas that are kept.
        self._values, self._signs = list(rows.matrix.T), rows.signs.tolist()
        self._terms = [frozenset([feature]) for feature in range(len(self._values))]
        self._bins: dict[int, Ints] = {}
        self._discrete: set[int] = set()

    def run(self, is_amount: Flags, is_free: Flags) -> list[_Proposal]:
        order = _ranked_features(self._rows, self._folds, self._seed)
        numbers, crossable = self._choose_parents(order, is_amount, is_free)
        pairs = list(combinations(numbers, 2))
        crosses = [_Proposal(_CROSS, tuple(sorted(pair))) for pair in combinations(crossable, 2)]
        kept = list(filter(self._is_sparse, crosses))[:MOST_CROSSES]
        proposals = [*self._shortlist(pairs, _SHORTLIST), *filter(self._is_candidate, crosses)]
        gains = {proposal: np.inf for proposal in proposals if proposal not in kept}
        while gains:
            # Gains only fall as features are kept, so only the leader is measured again.
            best = max(gains, key=gains.__getitem__)
            alike = sum(x.is_cross == best.is_cross for x in kept)
            has_room = alike < (MOST_CROSSES if best.is_cross else _MOST_FORMULAS)
            least_z = _Z_FOR_CROSSES if best.is_cross else _sure_among(len(pairs))
            gains[best] = self._net_gain(best, least_z) if has_room else 0.0
            if gains[best] <= 0:
                del gains[best]
            elif gains[best] >= max(gains.values()):
                del gains[best]
                kept.append(best)
                self._keep(best)
                longer = self._extensions(best, crossable if best.is_cross else numbers)
                gains |= {x: np.inf for x in longer if x not in kept}
        return kept

    def _choose_parents(
        self, order: Ints, is_amount: Flags, is_free: Flags
    ) -> tuple[list[int], list[int]]:
        """The numbers to combine, and the features to cross, whose bins are noted."""
        rows = self._rows
        numbers, discrete, others = list[int](), list[int](), list[int]()
        for feature in order[: 2 * _MOST_NUMBERS].tolist():
            n_values = len(np.unique(self._values[feature][:: 1 + len(rows) // 2000]))
            if is_amount[feature] and n_values > 2:
                numbers.append(feature)
            if is_free[feature] and n_values > 1:
                has_levels = rows.level_counts[feature] or n_values <= MOST_VALUES
                (discrete if has_levels and n_values > 3 else others).append(feature)
        self._discrete = set(discrete[:_MOST_CATEGORIES])
        if not discrete or rows.n_classes > MOST_CLASSES_TO_CROSS:
            return numbers[:_MOST_NUMBERS], []
        for feature in [*discrete[:_MOST_CATEGORIES], *others[: _MOST_CATEGORIES // 3]]:
            column, n_levels = self._values[feature].copy(), rows.level_counts[feature]
            edges = bin_edges(column, n_levels)
            if n_levels or len(edges):
                self._bins[feature] = find_bins(column, edges, count_bins(edges, n_levels))
        return numbers[:_MOST_NUMBERS], list(self._bins)

    def _is_sparse(self, cross: _Proposal) -> bool:
        """Its cells are too small for a test to pass, and no member could make it, so it stays."""
        left, right = (self._values[parent] for parent in cross.parents)
        has_many_levels = self._rows.level_counts[list(cross.parents)].min() > MANY_LEVELS
        return bool(has_many_levels) and is_sparse_pair(left, right, self._fewest_rows(cross))

    def _is_candidate(self, proposal: _Proposal) -> bool:
        """Trees cross flags and quantities well enough themselves."""
        if proposal.is_cross:
            return not self._discrete.isdisjoint(proposal.parents)
        return self._sign(proposal) is not None

    def _sign(self, formula: _Proposal) -> int | None:
        """The constraint on the formula that keeps its parents' constraints, if there is one."""
        left, right = (self._signs[parent] for parent in formula.parents)
        if not (left or right):
            return 0
        symbol = list(OPERATORS)[formula.operator]
        right = -right if symbol == "-" else right
        return left or right if symbol in "+-" and left * right >= 0 else None

    def _shortlist(self, pairs: list[tuple[int, int]], count: int) -> list[_Proposal]:
        if not pairs:
            return []
        sample, residuals = self._residuals.sample(_SAMPLED_ROWS, self._seed)
        parents, places = np.unique(pairs, return_inverse=True)
        values, places = np.array([self._values[x][sample] for x in parents]), places.reshape(-1, 2)
        gains = np.empty((len(OPERATORS), len(pairs)))
        step = max(1, _CELLS_AT_ONCE // len(sample))
        with np.errstate(all="ignore"):
            for start in range(0, len(pairs), step):
                left, right = values[places[start : start + step].T]
                for own, operation in zip(gains, OPERATORS.values(), strict=True):
                    own[start : start + step] = residuals.binned_gains(operation(left, right))
        gains -= residuals.binned_gains(values).clip(0)[places].max(axis=1)
        order = np.argsort(-gains, axis=None, kind="stable")
        formulas = (_Proposal(at // len(pairs), pairs[at % len(pairs)]) for at in order.tolist())
        return list(islice(filter(self._is_candidate, formulas), count))

    def _extensions(self, kept: _Proposal, partners: list[int]) -> list[_Proposal]:
        if kept.is_cross:
            longer = (tuple(sorted({*kept.parents, partner})) for partner in partners)
            return [_Proposal(_CROSS, x) for x in longer if len(x) <= _MOST_CROSSED]
        newest, terms = len(self._values) - 1, self._terms[-1]
        pairs = [(newest, x) for x in partners if x not in terms and len(terms) < _MOST_TERMS]
        return self._shortlist(pairs, _SHORTLIST // 4)

    def _computed(self, formula: _Proposal) -> Floats:
        return Arithmetic.combine(formula.operator, *(self._values[x] for x in formula.parents))

    def _cells(self, proposal: _Proposal) -> Ints:
        """Each row's cell. For a cross, 0 has the combinations that are too rare to be saved."""
        if not proposal.is_cross:
            return _binned(self._computed(proposal))
        bins = [self._bins[feature] for feature in proposal.parents]
        cells = np.ravel_multi_index(bins, [own.max() + 1 for own in bins])
        cells = pd.factorize(cells)[0] if cells.max() > len(cells) else cells
        return np.where(np.bincount(cells)[cells] >= self._fewest_rows(proposal), cells + 1, 0)

    def _fewest_rows(self, cross: _Proposal) -> int:
        return 1 if {*cross.parents} <= {*self._rows.recurring} else FEWEST_ROWS

    def _net_gain(self, proposal: _Proposal, least_z: float) -> float:
        """Beyond its best parent's gain; 0 unless it is `least_z` deviations from chance."""
        gain, deviation = self._residuals.gain(self._cells(proposal))
        parents = (
            self._bins[parent] if proposal.is_cross else _binned(self._values[parent])
            for parent in proposal.parents
        )
        gain -= max(0.0, *(self._residuals.gain(cells)[0] for cells in parents))
        return gain if gain > least_z * deviation else 0.0

    def _keep(self, proposal: _Proposal) -> None:
        cells, residuals = self._cells(proposal), self._residuals
        curvatures = np.bincount(cells, residuals.curvatures) + _PRIOR_CURVATURE
        steps = (np.bincount(cells, residuals.errors) / curvatures).clip(-2, 2)
        self._logits = self._logits + steps[cells]
        self._residuals = _Residuals.of(self._rows, self._logits, self._folds)
        if not proposal.is_cross:
            self._signs.append(self._sign(proposal))
            self._values.append(self._computed(proposal))
            self._terms.append(frozenset().union(*(self._terms[x] for x in proposal.parents)))

    def fitted(self, kept: list[_Proposal], whole: Rows, train: Ints) -> DerivedFeatures:
        """The steps, and what they give each row of the `whole`, of which these are the `train`."""
        rows, width = self._rows, whole.matrix.shape[1]
        arithmetic, crosses, rates = None, None, np.empty((len(whole), 0), np.float32)
        if formulas := [(x.operator, *x.parents) for x in kept if not x.is_cross]:
            common = ~is_rare(rows.codes)
            typical = [coarse_median(values[common]) for values in self._values[width:]]
            arithmetic = Arithmetic(np.array(formulas), np.array(typical))
        if chosen := {x.parents: self._fewest_rows(x) for x in kept if x.is_cross}:
            levels = rows.level_counts
            crosses, out_of_fold = Crosses.fit(rows.matrix, chosen, levels, rows.codes, self._folds)
            rates = crosses.transform(whole.matrix)[:, width:].astype(np.float32)
            rates[train] = out_of_fold
        return DerivedFeatures(arithmetic, crosses, rates, np.array(self._signs[width:], np.intp))


def _sure_among(n_pairs: int) -> float:
    """In standard deviations, a little short of where the best of so many lies by luck."""
    return max(_Z_FOR_FORMULAS, float(np.sqrt(2 * np.log1p(n_pairs))) - 0.5)


def _rough_edges(values: Floats, rows: int = _ROWS_FOR_EDGES) -> Floats:
    """Rough quantiles of each row. Missing values sort last, and so leave bins unused."""
    ordered = np.sort(values[:, :: 1 + (values.shape[1] - 1) // rows], axis=1)
    return ordered.take(np.arange(1, _BINS) * ordered.shape[1] // _BINS, axis=1)


def _binned(values: Floats) -> Ints:
    values = np.ascontiguousarray(values)
    return find_bins(values, _rough_edges(values[None], 32 * _ROWS_FOR_EDGES)[0], _BINS + 1)  # type: ignore[no-any-return]


@compiled
def _binned_gains(
    values: Floats, edges: Floats, errors: Floats, curvatures: Floats, folds: Ints
) -> Floats:
    gains = np.empty(len(values))
    for at in range(len(values)):
        gains[at] = _gain(find_bins(values[at], edges[at], _BINS + 1), errors, curvatures, folds)[0]
    return gains


@compiled
def _gain(cells: Ints, errors: Floats, curvatures: Floats, folds: Ints) -> tuple[float, float]:
    """The log likelihood that a step for each cell gains on new rows, and its noise's deviation.

    Only errors of different folds are multiplied, so that a row, a group or a period cannot agree
    with itself, and noise gains nothing on average.
    """
    n_cells = 0
    for cell in cells:
        n_cells = max(n_cells, cell + 1)
    sums, totals = np.zeros((n_cells, INNER_FOLDS, 2)), np.zeros(n_cells)
    for row in range(len(cells)):
        sums[cells[row], folds[row], 0] += errors[row]
        sums[cells[row], folds[row], 1] += errors[row] ** 2
        totals[cells[row]] += curvatures[row]
    gain = variance = 0.0
    for cell in range(n_cells):
        shrinkage, error, square = 1 / (totals[cell] + _PRIOR_CURVATURE), 0.0, 0.0
        for fold in range(INNER_FOLDS):
            gain += shrinkage * error * sums[cell, fold, 0]
            variance += shrinkage**2 * square * sums[cell, fold, 1]
            error, square = error + sums[cell, fold, 0], square + sums[cell, fold, 1]
    return gain, np.sqrt(variance)
