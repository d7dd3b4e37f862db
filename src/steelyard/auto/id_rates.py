"""What an id tells beyond the other columns: a shrunk shift of the log odds, or random intercept.

No other member sees an id, and an id that is new shifts nothing. Its row is thus scored exactly as
by a model without the column, and the search's estimate is the cautious one, for new ids.
"""

from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.optimize import minimize

from steelyard.auto.rows import Rows
from steelyard.auto.search.blend import BlendMember
from steelyard.auto.search.learners.models import Linear, TransformedModel
from steelyard.auto.search.model_search import SearchResult
from steelyard.calibration import Calibrator
from steelyard.estimator.folds import Split, plan_splits
from steelyard.features.derived import Crosses
from steelyard.features.schema import TableSchema
from steelyard.features.subset import Subset
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.pooling import row_losses, softmax
from steelyard.numerics.privacy import FEWEST_ROWS
from steelyard.numerics.thinning import thinned_weights

#: The member's name.
ID_RATES = "id-rates"
_FOLDS = 10
# An id is also crossed with the other ids, and with the categories that have most levels.
_MOST_PARTNERS, _MOST_TERMS = 8, 24
# A light and a heavy shrinkage, as the curvature that the prior adds. Their mix is fitted.
_PRIOR_CURVATURES = (0.5, 8.0)
_NATS_BY_CHANCE = 4.0
_MOST_CELLS = 4_000_000


@dataclass(frozen=True, eq=False)
class IdRates:
    """
    Attributes
    ----------
    member : joins the blend, with its scores as they are.
    ids : the features that it pays to keep.
    returning : each row's probabilities given the other rows of its ids, or out of time the
        earlier ones. NaN where those are too few.
    """

    member: BlendMember
    ids: tuple[int, ...]
    returning: Floats


@dataclass(frozen=True, eq=False)
class _Term:
    """An id, or its cross with a category. A row whose id is not known by its hash has no cell."""

    features: tuple[int, ...]
    keys: Ints
    #: A position among the keys, or one past them.
    cells: Ints

    def shifts(self, errors: Floats, curvatures: Floats, rows: Ints) -> Floats:
        """(cells + 1, classes, estimates) from these rows; 0 for a cell with too few of them.

        The estimates are a cell's own at each shrinkage, and that of all cells of about its size.
        """
        cells, size = self.cells[rows], len(self.keys) + 1
        counts = np.bincount(cells, minlength=size)
        error, curvature = (_sums(cells, x[rows], size) for x in (errors, curvatures))
        counts[-1] = 0
        bands = np.where(counts >= FEWEST_ROWS, np.frexp(counts)[1], 0)
        by_size = _sums(bands, error, 64) / (_sums(bands, curvature, 64) + _PRIOR_CURVATURES[-1])
        own = [error / (curvature + prior) for prior in _PRIOR_CURVATURES]
        return np.stack([*own, by_size[bands]], axis=2) * (bands > 0)[:, None, None]


def fit_id_rates(rows: Rows, schema: TableSchema, found: SearchResult, seed: int) -> IdRates | None:
    """On top of the blend that was `found` without the ids. None unless they pay."""
    terms = _terms(rows, schema)
    if not terms:
        return None
    proba = found.held_out.copy()
    if (early := np.isnan(proba[:, 0])).any():
        proba[early] = found.blend.probabilities(rows.matrix[early])
    logits, weights = np.log(proba + 1e-12), rows.weights[:, None]
    errors = weights * ((rows.codes[:, None] == np.arange(rows.n_classes)) - proba)
    curvatures = weights * proba * (1 - proba)

    splits = _splits(rows, seed)
    shifts = np.zeros((len(rows), rows.n_classes, len(terms), len(_PRIOR_CURVATURES) + 1), "f4")
    for (train, held), (at, term) in product(splits, enumerate(terms)):
        shifts[held, :, at] = term.shifts(errors, curvatures, train)[term.cells[held]]
    shifts[early] = 0
    mix = _mix_that_pays(shifts, logits, terms, rows)
    if not mix.any():
        return None

    returning = softmax(logits + np.einsum("rcte,te->rc", shifts, mix))
    used = np.flatnonzero(mix.any(axis=1))
    returning[~shifts[:, :, used].any(axis=(1, 2, 3))] = np.nan
    everyone = np.arange(len(rows))
    tables = {terms[at]: terms[at].shifts(errors, curvatures, everyone) @ mix[at] for at in used}
    ids = tuple(x for x in rows.ids if any(x in term.features for term in tables))
    return IdRates(_as_member(tables, rows), ids, returning)


def _terms(rows: Rows, schema: TableSchema) -> list[_Term]:
    known = {
        feature: np.isfinite(codes := rows.matrix[:, feature])
        & (codes != schema.columns[schema.sources[feature]].rare_code)
        for feature in rows.ids
    }
    ids = [feature for feature in rows.ids if known[feature].any()]
    by_levels = np.argsort(-rows.level_counts, kind="stable").tolist()
    partners = [x for x in by_levels if rows.level_counts[x] > 1 and x not in rows.ids]
    crosses = [(x,) for x in ids] + list(combinations(ids, 2))
    crosses += [(x, partner) for partner in partners[:_MOST_PARTNERS] for x in ids]
    terms = []
    for cross in crosses[:_MOST_TERMS]:
        (row_keys,) = Crosses.laid_out(rows.matrix, [cross], rows.level_counts).row_keys(
            rows.matrix
        )
        has_id = np.logical_and.reduce([known[x] for x in cross if x in known])
        keys, counts = np.unique(row_keys[has_id], return_counts=True)
        if len(keys := keys[counts >= FEWEST_ROWS]):
            terms.append(_Term(cross, keys, pd.Index(keys).get_indexer(row_keys) % (len(keys) + 1)))
    return terms


def _splits(rows: Rows, seed: int) -> list[Split]:
    """Unlike the search's, these part the rows of an id."""
    if rows.times is None:
        return plan_splits(rows.codes, np.arange(len(rows)), None, _FOLDS, 1, seed)
    return list(rows.splits)


def _sums(groups: Ints, values: Floats, size: int) -> Floats:
    return np.column_stack([np.bincount(groups, column, size) for column in values.T])


def _mix_that_pays(shifts: np.ndarray, logits: Floats, terms: list[_Term], rows: Rows) -> Floats:
    """(terms, estimates) weights, with none for an id that gains no more than luck would."""
    weights = rows.weights * shifts.any(axis=(1, 2, 3))
    weights = thinned_weights(rows.codes, weights, _MOST_CELLS // shifts[0].size, 0)
    some = np.flatnonzero(weights)
    design = shifts[some].reshape(len(some), rows.n_classes, shifts[0, 0].size).astype(float)
    codes, weights, logits = rows.codes[some], weights[some] / rows.one_row, logits[some]
    truth = codes[:, None] == np.arange(rows.n_classes)

    def loss_and_slope(mix: Floats) -> tuple[float, Floats]:
        shifted = logits + design @ mix
        excess = weights[:, None] * (softmax(shifted) - truth)
        loss = weights @ row_losses(shifted, codes) + mix @ mix
        return float(loss), np.tensordot(excess, design, 2) + 2 * mix

    def fitted(allowed: Flags) -> tuple[Floats, float]:
        """The weights and their loss, with Akaike's price for each that is used."""
        bounds = [(0, 2 * x) for x in np.repeat(allowed, shifts.shape[3])]
        mix = np.zeros(len(bounds))
        if allowed.any():
            options = {"maxiter": 40, "ftol": 1e-6}
            mix = minimize(loss_and_slope, mix, jac=True, bounds=bounds, options=options).x
        return mix.reshape(len(terms), -1), loss_and_slope(mix)[0] + np.count_nonzero(mix) / 2

    allowed = np.ones(len(terms), bool)
    mix, loss = fitted(allowed)
    for feature in rows.ids:
        others = allowed & [feature not in term.features for term in terms]
        if (others != allowed).any():
            lesser_mix, lesser_loss = fitted(others)
            if lesser_loss < loss + _NATS_BY_CHANCE:
                allowed, mix, loss = others, lesser_mix, lesser_loss
    return mix


def _as_member(tables: dict[_Term, Floats], rows: Rows) -> BlendMember:
    """Looks up each term's shift, and adds them up."""
    features = np.unique(np.concatenate([term.features for term in tables]))
    crosses = [tuple(features.searchsorted(term.features)) for term in tables]
    lookup = replace(
        Crosses.laid_out(rows.matrix[:, features], crosses, rows.level_counts[features]),
        keys=tuple(term.keys for term in tables),
        tables=tuple(tables.values()),
    )
    zeros, coef = np.zeros(rows.n_classes), np.tile(np.eye(rows.n_classes), len(tables))
    total = TransformedModel(Subset(len(features) + np.arange(coef.shape[1])), Linear(coef, zeros))
    model = TransformedModel(Subset(features), TransformedModel(lookup, total))
    return BlendMember(ID_RATES, (model,), Calibrator(1.0, zeros), 1.0)
