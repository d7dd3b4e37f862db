"""A quick model with which suspicions are tried on held-out rows. It is no part of the result."""

import numpy as np
from scipy.special import expit, logit, softmax

from steelyard.auto.rows import is_rare
from steelyard.auto.search.learners.models import by_class
from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.label_tests import clearly_better, log_losses
from steelyard.estimator.folds import out_of_time_splits
from steelyard.features.scaling import Scaling
from steelyard.features.target_encoding import MANY_LEVELS
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.logistic import fit_logistic
from steelyard.trees.binning import bin_table
from steelyard.trees.random_forests import extra_trees

_TREES = 20
_MOST_COLUMNS = 200
_MOST_OF_A_SIDE = 3000


class Probe:
    """The mean of a logistic regression and a small forest."""

    def __init__(self, matrix: Floats, level_counts: Ints, codes: Ints) -> None:
        some = np.sort(np.random.default_rng(0).permutation(matrix.shape[1])[:_MOST_COLUMNS])
        self._matrix, self._levels = common_levels(matrix[:, some], level_counts[some])
        self._codes = codes
        self._scaled = Scaling.fit(self._matrix, self._levels, "log").transform(self._matrix)

    @classmethod
    def of(cls, fields: list[Field], rows: Ints, positive: Flags) -> "Probe":
        """On these rows, with a label for each. Of a text it sees only whether there is one."""
        columns = [x.values[rows] * (x.kind != "other") for x in fields]
        matrix = np.column_stack(columns or [np.zeros(len(rows))])
        level_counts = np.array([len(field.levels) for field in fields] or [0])
        return cls(matrix, level_counts, positive.astype(np.intp))

    def probabilities(self, train: Ints, weights: Floats, held: Ints) -> Floats:
        """For the rows `held`, from the rows `train` with these weights."""
        codes, n_classes = self._codes[train], int(self._codes.max()) + 1
        shares = np.bincount(codes, weights, n_classes) + 0.5
        proba = np.tile(shares / shares.sum(), (len(held), 1))
        if np.ptp(codes) == 0:
            return proba
        line = fit_logistic(self._scaled[train], codes, weights, n_classes, alpha=3.0, tol=1e-4)
        linear = softmax(by_class(self._scaled[held] @ line.coef.T + line.intercept), axis=1)
        table = bin_table(self._matrix[train], self._levels, codes, weights)
        leaf = int(np.clip(len(train) // 200, 2, 50))
        votes = extra_trees(table, _TREES, min_samples_leaf=leaf).scores(self._matrix[held])
        proba = 0.02 * proba + 0.49 * linear
        proba[:, : votes.shape[1]] += 0.49 * votes / _TREES
        return proba

    def positive_proba(self, train: Ints, held: Ints) -> Floats:
        """Of the second of two classes."""
        return self.probabilities(train, np.ones(len(train)), held)[:, -1]

    def cross_fitted(self) -> Floats:
        """Each row's `positive_proba`, from the other half of the rows."""
        proba, rows = np.zeros(len(self._codes)), np.arange(len(self._codes))
        for train, held in ((rows[::2], rows[1::2]), (rows[1::2], rows[::2])):
            proba[held] = self.positive_proba(train, held)
        return proba


def common_levels(matrix: Floats, level_counts: Ints) -> tuple[Floats, Ints]:
    """The same with each category's rarer levels missing."""
    is_rarer = (level_counts > 0) & (matrix >= MANY_LEVELS)
    return np.where(is_rarer, np.nan, matrix), np.minimum(level_counts, MANY_LEVELS)


def probe_rows(positive: Flags, most: int = _MOST_OF_A_SIDE) -> Ints:
    """At most so many of the positive rows, and of the others, in random order."""
    rng = np.random.default_rng(0)
    sides = (rng.permutation(np.flatnonzero(side))[:most] for side in (positive, ~positive))
    return rng.permutation(np.concatenate(list(sides)))


def improves_probe(field: Field, others: list[Field], codes: Ints) -> bool:
    """Whether a model with this column does clearly better than one with the others alone."""
    rows = probe_rows(is_rare(codes))
    truth = is_rare(codes)[rows]
    with_it, without = (Probe.of(x, rows, truth).cross_fitted() for x in ([*others, field], others))
    return clearly_better(log_losses(with_it, truth), log_losses(without, truth))


def worse_out_of_time(fields: list[Field], times: Ints, codes: Ints) -> bool:
    """Whether a model of earlier rows does clearly worse than one of rows from any time.

    Both learn from as many rows of each class, never from the very times that they are judged on,
    and are told each period's class shares. So only a change in what the columns mean counts.
    """
    rows = probe_rows(is_rare(codes))
    positive, times = is_rare(codes)[rows], np.unique(times[rows], return_inverse=True)[1]
    probe, losses = Probe.of(fields, rows, positive), []
    starts = np.quantile(times, [0.4, 0.7], method="lower")
    for earlier, period in out_of_time_splits(times, starts):
        held = period[times[period] % 2 == 0]
        if len(np.unique(positive[held])) < 2:
            continue
        others = np.setdiff1d(np.arange(len(rows)), held)
        sides = [others[positive[others] == x][: np.sum(positive[earlier] == x)] for x in (0, 1)]
        proba = (probe.positive_proba(train, held) for train in (np.concatenate(sides), earlier))
        losses.append([log_losses(_shifted(x, positive[held]), positive[held]) for x in proba])
    return bool(losses) and clearly_better(*np.hstack(losses))


def _shifted(proba: Floats, positive: Flags) -> Floats:
    """The probabilities, shifted to the share of positive rows."""
    for _ in range(10):
        proba = expit(logit(proba) + logit(positive.mean()) - logit(proba.mean()))
    return proba
