"""The estimator that takes a raw table and its costs, and decides at the least cost."""

from dataclasses import replace
from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from steelyard.assessment import Assessment, assess
from steelyard.auto.blend import Blend
from steelyard.auto.crossfit import Problem
from steelyard.auto.effort import plan_effort
from steelyard.auto.novelty import Novelty, cross_fit_outline, cut_within_budget
from steelyard.auto.outcomes import Decisions, HeldOut, Weighed
from steelyard.auto.preparation import Prepared, bounded, plan_splits, prepare
from steelyard.auto.runner import LocalRunner, Runner
from steelyard.auto.search import search
from steelyard.base import CostClassifier, Training
from steelyard.capacity import capacity_limit, flag_gains, gain_ranks, limited_decisions
from steelyard.costs import Costs
from steelyard.decision import cheapest, expected_costs, label_position
from steelyard.errors import InputError, listed, recorded_warnings, warn
from steelyard.features.identifiers import find_identifiers
from steelyard.features.schema import TableSchema
from steelyard.frames import has_names, select_columns, to_pandas
from steelyard.inputs import seeds
from steelyard.numerics.threads import serial_blas
from steelyard.pricing import take_cells
from steelyard.state import require

Floats = NDArray[np.float64]


class AutoCostClassifier(CostClassifier):
    """Blends several learners, calibrates them, and decides by least expected cost.

    Parameters
    ----------
    costs : Costs, optional
        By default balanced: missing class k costs n / (K * n_k).
    drop : list of str, optional
        Columns that are not features. A cost column is one unless it is named here.
    method : str, default="auto"
        The blend, or the name of one learner to calibrate and use alone.
    capacity : int or float, optional
        At most this count (int) or share (float) of the rows in a call gets flagged.
    default_decision : label, optional
        What an unflagged row gets: the negative class, or with a cost matrix the commonest.
    budget : float, optional
        About how many seconds the fit may take on one core. By default effort follows the table's
        size.
    novelty : label, optional
        The normal class. A row that would pass as normal but lies outside that class gets the
        cheapest decision given that it is not normal.
    alarm_budget : float, default=0.02
        The share of truly normal rows that `novelty` may divert.
    n_jobs : int, optional
        How many members and folds are fitted at once. It does not change the model.
    random_state : int, optional

    Attributes
    ----------
    promise_ : Assessment
        Cost, baseline, saving and interval, on rows held out from all that decided them.
    held_out_ : HeldOut
        Those rows' probabilities and decisions. Not kept in a model file.
    member_weights_ : dict
        Each member's share of the blend. Empty if none did better than the class shares alone.
    gain_cut_ : float or None
        Under a capacity, the expected gain that a held-out row had to exceed to be flagged.
    schema_ : TableSchema
        The features; `schema_.kinds` gives the kind of each.
    identifiers_ : list of str
        The columns that were left out for naming the rows.
    validation_ : dict
        `kind` (stratified, grouped or forward), `folds`, `repeats`, and `copies` merged.
    warnings_ : list of str
    """

    _not_saved = ("held_out_",)

    def __init__(
        self,
        costs: Costs | None = None,
        *,
        drop: Any = None,
        method: str = "auto",
        capacity: float | None = None,
        default_decision: Any = None,
        budget: float | None = None,
        novelty: Any = None,
        alarm_budget: float = 0.02,
        n_jobs: int | None = None,
        random_state: Any = None,
    ) -> None:
        self.costs = costs
        self.drop = drop
        self.method = method
        self.capacity = capacity
        self.default_decision = default_decision
        self.budget = budget
        self.novelty = novelty
        self.alarm_budget = alarm_budget
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        times: Any = None,
        runner: Runner | None = None,
    ) -> "AutoCostClassifier":
        """Fit on a frame or an array.

        Rows with one value in `groups` are held out together. With `times` (dates or numbers),
        each period is held out after those before it. `runner` runs the folds and members.
        """
        self.target_name_, self.group_name_ = _name_of(y), _name_of(groups)
        with recorded_warnings() as self.warnings_, serial_blas:
            training = self._learn_columns(self._start_fit(X, y, sample_weight))
            self._fit_rows(training, groups, times, runner or LocalRunner(self.n_jobs))
        return self

    def _learn_columns(self, training: Training) -> Training:
        features = training.features
        schema = TableSchema.fit(features)
        found = find_identifiers(to_pandas(features), schema) if has_names(features) else []
        found = [i for i in found if schema.columns[i].name not in self.pricing_.costs.columns]
        kept = [i for i in range(len(schema.columns)) if i not in found]
        self.identifiers_ = [schema.columns[i].name for i in found]
        self.schema_ = TableSchema(tuple(schema.columns[i] for i in kept))
        self.used_columns_ = self.used_columns_[kept]
        if found:
            warn(
                f"Left out of the features: {listed(self.identifiers_)}. With a different value in "
                "nearly every row, that is an identifier, which says nothing of new rows."
            )
        return replace(training, features=select_columns(features, kept))

    def _fit_rows(self, training: Training, groups: Any, times: Any, runner: Runner) -> None:
        normal = self._check_options()
        sample_seed, fold_seed, search_seed = seeds(self.random_state, 3)
        prepared = prepare(training, self.schema_, groups, times, sample_seed)
        rows = prepared.rows
        effort = plan_effort(rows, self.method, self.budget, forward=times is not None)
        splits = plan_splits(
            rows.codes, rows.units, prepared.times, effort.folds, effort.repeats, fold_seed
        )
        problem = Problem(rows, splits)
        self.validation_ = {
            "kind": "forward"
            if times is not None
            else "stratified"
            if groups is None
            else "grouped",
            "folds": len(splits) // effort.repeats,
            "repeats": effort.repeats,
            "copies": prepared.n_copies,
        }
        if prepared.n_copies >= 0.01 * len(training.codes):
            warn(
                f"{prepared.n_copies:,} of the {len(training.codes):,} rows are copies of another. "
                "Copies count as one row with a weight, and are held out together."
            )
        found = search(problem, effort, runner, search_seed)
        self.blend_ = found.blend
        if not self.blend_.voices:
            warn(
                "No model did better than the class shares alone on held-out rows, so decisions "
                "rest on those shares and the costs. The columns may say nothing of the label."
            )
        outline = None
        if normal is not None:
            n_splits = len(splits) // effort.repeats
            outline = normal, *cross_fit_outline(problem, n_splits, normal, runner, search_seed)
        self._make_promise(training, prepared, found.held_out, outline)

    def _check_options(self) -> int | None:
        """Check options before the long part of a fit; give the normal class's position."""
        labels = self.pricing_.costs.labels
        self.default_ = self.pricing_.default
        if self.default_decision is not None:
            self.default_ = label_position(self.default_decision, labels, "default decision")
        if self.capacity is not None:
            capacity_limit(self.capacity, 1)
        if self.novelty is None:
            return None
        if not (isinstance(self.alarm_budget, Real) and 0 <= self.alarm_budget < 1):
            raise InputError(f"alarm_budget is a share such as 0.02, not {self.alarm_budget!r}.")
        return label_position(self.novelty, labels, "normal class")

    def _make_promise(
        self,
        training: Training,
        prepared: Prepared,
        held_out: Floats,
        outline: tuple[int, Any, Floats] | None,
    ) -> None:
        scored = ~np.isnan(held_out[prepared.distinct, 0])
        given, distinct = prepared.given[scored], prepared.distinct[scored]
        proba, weights = held_out[distinct], prepared.weights[scored]
        codes, cells = training.codes[given], take_cells(training.cells, given)

        self.novelty_ = None
        expected, novel = expected_costs(proba, cells), np.zeros(len(given), dtype=bool)
        if outline is not None:
            normal, model, strangeness = outline
            own, strangeness = codes == normal, strangeness[distinct]
            passed = cheapest(proba, cells) == normal
            cut = cut_within_budget(strangeness[own], weights[own], passed[own], self.alarm_budget)
            self.novelty_ = Novelty(normal, model, cut)
            expected, novel = self.novelty_.divert(strangeness > cut, proba, cells)

        capacity = self.capacity
        if isinstance(capacity, Integral) and not scored.all():
            capacity = min(1.0, int(capacity) / prepared.weights.sum())
        decided = limited_decisions(expected, self.default_, capacity, weights)
        passed_over = flag_gains(expected, self.default_)[1][decided == self.default_]
        self.gain_cut_ = None if capacity is None else float(passed_over.max(initial=0.0))

        units = prepared.rows.units[distinct]
        self.held_out_ = HeldOut(
            given, proba, codes, decided, weights, cells, units, novel, capacity
        )
        self.promise_ = assess(
            codes,
            decided,
            cells,
            self.pricing_.costs.labels,
            self.default_,
            weights=weights,
            units=units,
            capacity=capacity,
        )

    @property
    def member_weights_(self) -> dict[str, float]:
        total = sum(voice.weight for voice in self.blend_.voices)
        return {voice.name: voice.weight / total for voice in self.blend_.voices}

    def encode(self, X: Any) -> Floats:
        """The matrix that `blend_.probabilities` takes."""
        features = self._features(X)
        return bounded(self.schema_.encode(features))

    def predict_proba(self, X: Any) -> Floats:
        """Calibrated probabilities for the real population, a column for each of `classes_`."""
        matrix = self.encode(X)
        return self.blend_.probabilities(matrix)

    def weigh(self, X: Any, costs: Costs | None = None) -> Weighed:
        """Probabilities and expected costs. Each row's figures are the same in any batch."""
        matrix = self.encode(X)
        pricing = self.pricing_ if costs is None else self.pricing_.with_costs(costs, X)
        cells, proba = pricing.cells(X), self.blend_.probabilities(matrix)
        if self.novelty_ is None:
            return Weighed(proba, cells, expected_costs(proba, cells), np.zeros(len(proba), bool))
        return Weighed(
            proba, cells, *self.novelty_.divert(self.novelty_.outside(matrix), proba, cells)
        )

    def decisions(
        self,
        X: Any,
        costs: Costs | None = None,
        capacity: float | None = None,
        *,
        min_gain: float | None = None,
    ) -> Decisions:
        """Decisions with their figures, under the model's costs and capacity or under others.

        With `min_gain`, each row is decided on its own: flagged if its gain is above that. A
        single row under the model's own capacity is decided so, against `gain_cut_`.
        """
        weighed = self.weigh(X, costs)
        expected = weighed.expected
        flags, gains = flag_gains(expected, self.default_)
        if min_gain is None and len(gains) == 1 and costs is None and capacity is None:
            min_gain = self.gain_cut_
        if min_gain is None:
            capacity = self.capacity if capacity is None else capacity
            codes = limited_decisions(expected, self.default_, capacity)
        else:
            codes = np.where(gains > max(min_gain, 0.0), flags, self.default_)
        paid = expected[np.arange(len(codes)), codes]
        return Decisions(
            self.classes_[codes],
            codes,
            weighed.probabilities,
            paid,
            gains,
            gain_ranks(gains),
            weighed.novel,
        )

    def predict(self, X: Any) -> NDArray[Any]:
        """The cheapest decision for each row, within the capacity if there is one."""
        return self.decisions(X).decision

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_state(self) -> None:
        super()._check_state()
        n_classes = len(self.classes_)
        require(
            isinstance(self.schema_, TableSchema)
            and len(self.schema_.columns) == len(self.used_columns_)
            and isinstance(self.blend_, Blend)
            and len(self.blend_.intercepts) == n_classes
            and isinstance(self.promise_, Assessment)
            and self.default_ in range(n_classes)
            and (self.novelty_ is None or self.novelty_.normal in range(n_classes)),
            "the schema, the blend and the promise cover the model's columns and classes",
        )


def _name_of(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return str(name) if name not in (None, "") else None
