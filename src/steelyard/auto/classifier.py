"""The estimator that takes a raw table and its costs, and decides at the least cost."""

from dataclasses import replace
from numbers import Real
from typing import Any

import numpy as np
from sklearn.utils import Tags

from steelyard._support.frames import has_names, select_columns, to_pandas
from steelyard._support.state import require
from steelyard.auto.blend import Blend
from steelyard.auto.checks import check_table
from steelyard.auto.crossfit import Problem
from steelyard.auto.deciding import Decider
from steelyard.auto.effort import check_effort, plan_effort, rows_to_keep
from steelyard.auto.novelty import cross_fit_outline
from steelyard.auto.preparation import plan_splits, prepare
from steelyard.auto.promise import decide_held_out, gain_cut, promise
from steelyard.auto.reasons import Explainer
from steelyard.auto.rows import Rows
from steelyard.auto.search import search
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.capacity import capacity_limit
from steelyard.decisions.costs import Costs
from steelyard.decisions.decision import label_position
from steelyard.decisions.pricing import read_cost_columns
from steelyard.errors import InputError, listed, recorded_warnings, warn
from steelyard.estimator.base import Training
from steelyard.estimator.inputs import seeds
from steelyard.estimator.runner import LocalRunner, Runner
from steelyard.features.identifiers import find_identifiers
from steelyard.features.profile import Profile
from steelyard.features.schema import TableSchema
from steelyard.numerics.threads import serial_blas


class AutoCostClassifier(Decider):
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
    column_importances_ : dict
        Each feature's share of the change in the probabilities when it is shuffled, largest first.
    gain_cut_ : float or None
        Under a capacity, the expected gain that a held-out row had to exceed to be flagged.
    schema_ : TableSchema
        The features; `schema_.kinds` gives the kind of each.
    identifiers_ : list of str
        The columns that were left out for naming the rows.
    missing_words_ : tuple of str
        The codes for a gap, such as `-999`, that the training file was read with. The commands
        read later files with them too.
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
        check_effort(self.method, self.budget)
        self.target_name_, self.group_name_ = _name_of(y), _name_of(groups)
        self.missing_words_: tuple[str, ...] = ()
        with recorded_warnings() as self.warnings_, serial_blas:
            training = self._learn_columns(self._start_fit(X, y, sample_weight))
            rows = self._fit_rows(training, groups, times, runner or LocalRunner(self.n_jobs))
            self._learn_to_explain(X, training, rows)
        return self

    def set_params(self, **params: Any) -> "AutoCostClassifier":
        """New costs and a new capacity take effect with no refit."""
        old = self.capacity
        super().set_params(**params)
        # The count 1 equals the share 1.0, but is another limit.
        if hasattr(self, "gain_cut_") and repr(self.capacity) != repr(old):
            rows = getattr(self, "held_out_", None)
            self.gain_cut_ = rows and gain_cut(rows, self.capacity)
        return self

    def _learn_columns(self, training: Training) -> Training:
        features = training.features
        schema = TableSchema.fit(features)
        if isinstance(features, np.ndarray):  # Keep the numbers that they had before `drop`.
            named = zip(schema.columns, self.used_columns_, strict=True)
            schema = TableSchema(tuple(replace(column, name=f"x{at}") for column, at in named))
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

    def _fit_rows(self, training: Training, groups: Any, times: Any, runner: Runner) -> Rows:
        normal = self._check_options()
        sample_seed, fold_seed, search_seed = seeds(self.random_state, 3)
        prepared = prepare(
            training, self.schema_, groups, times, rows_to_keep(self.budget), sample_seed
        )
        rows = prepared.rows
        effort = plan_effort(rows, self.method, self.budget, forward=times is not None)
        splits = plan_splits(
            rows.codes, rows.units, prepared.times, effort.folds, effort.repeats, fold_seed
        )
        problem = Problem(rows, splits)
        self.validation_ = {
            "kind": prepared.kind,
            "folds": len(splits) // effort.repeats,
            "repeats": effort.repeats,
            "copies": prepared.n_copies,
        }
        if prepared.n_copies >= 0.01 * len(training.codes):
            warn(
                f"{prepared.n_copies:,} of the {len(training.codes):,} rows are copies of another. "
                "Copies count as one row with a weight, and are held out together."
            )
        for finding in check_table(self.schema_, rows.matrix, rows.codes, self.classes_.tolist()):
            warn(finding)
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
        self.held_out_, self.novelty_ = decide_held_out(
            training,
            prepared,
            found.held_out,
            self.default_,
            self.capacity,
            outline,
            self.alarm_budget,
        )
        self.promise_ = promise(self.held_out_, self.pricing_.costs.labels, self.default_)
        self.gain_cut_ = gain_cut(self.held_out_, self.capacity)
        return rows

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

    def _learn_to_explain(self, X: Any, training: Training, rows: Rows) -> None:
        """Keep what reasons and drift warnings need, which is no training row."""
        self.explainer_ = Explainer.fit(
            self.blend_.probabilities, self.schema_, rows.matrix, rows.codes, self.default_
        )
        self.profile_ = Profile.fit(
            self.schema_,
            training.features,
            read_cost_columns(self.pricing_.costs, X),
            training.weights,
            np.average(self.held_out_.gains > 0, weights=self.held_out_.weights),
        )

    @property
    def member_weights_(self) -> dict[str, float]:
        total = sum(voice.weight for voice in self.blend_.voices)
        return {voice.name: voice.weight / total for voice in self.blend_.voices}

    @property
    def column_importances_(self) -> dict[str, float]:
        shares = zip(self.schema_.kinds, self.explainer_.importances.tolist(), strict=True)
        return dict(sorted(shares, key=lambda pair: -pair[1]))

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
        require(all(isinstance(word, str) for word in self.missing_words_), "gap codes are text")
        n_columns = len(self.schema_.columns)
        require(
            self.explainer_.ordinary.shape[1] == len(self.schema_.sources)
            and len(self.explainer_.importances) == n_columns
            and len(self.profile_.totals) == n_columns + len(self.profile_.cost_columns),
            "the explainer and the profile cover the model's columns",
        )


def _name_of(values: Any) -> str | None:
    name = getattr(values, "name", None)
    return str(name) if name not in (None, "") else None
