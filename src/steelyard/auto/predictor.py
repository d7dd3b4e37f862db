"""What a fitted model does with new rows: probabilities, decisions, reasons and drift."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from steelyard._support.frames import as_table, column_at, column_names, to_pandas
from steelyard._support.names import locate
from steelyard.auto.explanations import Reasons
from steelyard.auto.fitted import FittedModel
from steelyard.auto.rows import bounded
from steelyard.decisions.allocation import gain_ranks
from steelyard.decisions.audit import audit_share, draw_audit
from steelyard.decisions.costs import Costs
from steelyard.decisions.pricing import read_cost_columns
from steelyard.decisions.results import Decisions, Scored
from steelyard.errors import InputError, held_warnings, warn
from steelyard.features.drift import DriftMonitor
from steelyard.features.kinds import Identifier, Number
from steelyard.features.time_column import local_times, time_column_in, time_kinds
from steelyard.history.values import HistoryValues
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.values.column_format import UNKNOWN_FORMAT, Kind
from steelyard.values.roles import ColumnRoles
from steelyard.values.series import number_column

# Fewer rows say little about a population, and a service's single row should stay quick.
_FEWEST_ROWS_FOR_DRIFT = 30


def encode(model: FittedModel, X: Any, history_values: HistoryValues | None = None) -> Floats:
    """The matrix that the model's blend takes. That of a log needs `history_values`."""
    features = model._features(X)
    if history_values is None:
        model._check_history(None)
    matrix = model.schema_.encode(features)
    return bounded(matrix if history_values is None else np.hstack([matrix, history_values.values]))


class Predictor:
    """A fitted model under the costs, capacity and audit of one call; None keeps the model's own.

    `like` is a table with the columns that the costs may name.
    """

    def __init__(
        self,
        model: FittedModel,
        costs: Costs | None = None,
        capacity: Any = None,
        like: Any = None,
        audit: float | None = None,
    ) -> None:
        model._check_fitted()
        self.model, self.policy = model, model._policy(costs, capacity, like)
        self.formats = {x: model._format_of(x) for x in self.policy.pricing.costs.columns}
        self.audit = audit_share(model.audit if audit is None else audit)

    @property
    def needed(self) -> dict[str, str]:
        """The columns that a table must have, and how each is read."""
        model = self.model
        kinds: dict[str, str] = {
            name: Number(name, format=own).reading for name, own in self.formats.items()
        }
        if model.clock_ and self.policy.has_periods:
            kinds |= time_kinds(model.clock_)
        return (model.recipe_.log.kinds if model.recipe_ else {}) | kinds | model.schema_.kinds

    @property
    def kinds(self) -> dict[str, str]:
        """The same for every column that is read if it is there."""
        kinds: dict[str, str] = {
            name: Kind.of("category", "category", UNKNOWN_FORMAT) for name in self.audit_ids
        }
        return kinds | (time_kinds(self.model.clock_) if self.model.clock_ else {}) | self.needed

    @cached_property
    def audit_ids(self) -> list[str]:
        """The columns beside the features that go into an audit's draw, if a table has them."""
        model = self.model
        ids = set(model.recipe_.log.entities if model.recipe_ else ())
        if model.rows_repeat_:
            dropped = (name for name in ColumnRoles.of(model).drop if isinstance(name, str))
            ids |= {*model.identifiers_, *dropped} - self.formats.keys()
        return sorted(ids) if self.audit else []

    @property
    def audit_columns(self) -> list[str]:
        """Those, and the time column if that goes in too."""
        time = self.model.clock_ if self.model.rows_repeat_ else None
        return [*self.audit_ids, *(time_kinds(time) if time else ())]

    def _draw_audit(self, X: Any, matrix: Floats) -> Flags:
        model = self.model
        seed = int(model.random_state) if isinstance(model.random_state, Integral) else 0
        features = matrix[:, : len(model.schema_.sources)]  # A history changes as labels arrive.
        times = time_column_in(X, model.clock_) if model.rows_repeat_ or model.recipe_ else None
        ids = (column_at(X, at) for at in locate(self.audit_ids, column_names(X)) if at is not None)
        return draw_audit(self.audit, seed, features, times.instants if times else None, ids)

    @cached_property
    def decision_names(self) -> NDArray[Any]:
        """What can be decided, by position. Labels keep the type that they had in training."""
        costs = self.policy.pricing.costs
        return self.model._decision_names(costs, np.arange(len(costs.decisions)))

    def check_history(self, history: Any) -> None:
        """Refuse a history that the model has no use for, or the lack of one that it needs."""
        self.model._check_history(history)

    def score(
        self,
        X: Any,
        history_values: HistoryValues | None = None,
        amounts: dict[str, Floats] | None = None,
    ) -> Scored:
        """Each row's figures, which are the same in any batch. The `amounts` may be at hand."""
        model, matrix = self.model, encode(self.model, X, history_values)
        return Scored(
            probabilities=model.blend_.probabilities(matrix),
            cells=self.policy.pricing.checked_cells(amounts or self.amounts(X)),
            outside=None if model.novelty_ is None else model.novelty_.outside(matrix),
            times=local_times(X, model.clock_, needed=True) if self.policy.has_periods else None,
            marked=self._draw_audit(X, matrix) if self.audit else None,
            returning=self._have_known_ids(matrix) if model.returning_ else None,
        )

    def _have_known_ids(self, matrix: Floats) -> Flags:
        schema, known = self.model.schema_, np.zeros(len(matrix), dtype=bool)
        for feature, source in enumerate(schema.sources):
            column = schema.columns[source]
            if isinstance(column, Identifier) and column.name in self.model.validation_["entities"]:
                known |= np.isfinite(matrix[:, feature]) & (matrix[:, feature] != column.rare_code)
        return known

    def amounts(self, X: Any) -> dict[str, Floats]:
        """The columns that the costs read."""
        return read_cost_columns(self.policy.pricing.costs, X, self.formats)

    def with_figures(self, scored: Scored, codes: Ints, ranks: Ints | None = None) -> Decisions:
        """The decisions at these positions. Rows that were not ranked have the rank 0."""
        expected = self.policy.expected(scored)
        return Decisions(
            self.decision_names[codes],
            codes,
            scored.probabilities,
            expected.costs[np.arange(len(codes)), codes],
            expected.gains,
            np.zeros_like(codes) if ranks is None else ranks,
            expected.novel,
            self.policy.pricing.costs.labels,
            scored.marked,
        )

    def added_columns(
        self,
        decisions: Decisions,
        X: Any,
        history_values: HistoryValues | None = None,
        *,
        ranks: bool = False,
        reasons: int = 0,
        contributions: bool = False,
    ) -> dict[str, Any]:
        """What `predict` adds and the service answers. Only explanations need X and its history."""
        wanted = {"gain": self.policy.limits, "rank": ranks, "novel": self.model.novelty_}
        columns: dict[str, Any] = {
            k: v for k, v in decisions.columns().items() if wanted.get(k, True)
        }
        if reasons:
            with held_warnings():
                found = self.reasons(X, reasons, decisions, history_values)
            for name, array in zip(("reason", "reason_code"), found, strict=True):
                for number, texts in enumerate(array.T, start=1):
                    columns[f"{name}_{number}"] = pd.array(texts, dtype="str")
        if contributions:
            for name, values in self.contributions(X, history_values).items():
                columns[f"contribution_{name}"] = values.to_numpy()
        return columns

    def decide(
        self,
        X: Any,
        min_gain: float | None = None,
        in_order: bool = False,
        history_values: HistoryValues | None = None,
    ) -> Decisions:
        scored, codes = self.choose(X, min_gain, in_order, history_values)
        made = self.with_figures(scored, codes, gain_ranks(self.policy.expected(scored).gains))
        return replace(made, index=X.index) if isinstance(X, pd.DataFrame) else made

    def choose(
        self, X: Any, min_gain: float | None, in_order: bool, history_values: HistoryValues | None
    ) -> tuple[Scored, Ints]:
        """The scores and the decisions' positions, without the work of their figures."""
        scored = self.score(X, history_values)
        if min_gain is not None and in_order:
            raise InputError(
                "min_gain takes the place of the thresholds that in_order uses. Give one."
            )
        if min_gain is not None:
            codes = self.policy.choose_above(scored, min_gain)
        elif in_order:
            codes = self.policy.choose_in_order(scored)
        else:
            codes = self.policy.choose(scored)
        if len(scored) >= _FEWEST_ROWS_FOR_DRIFT:
            for change in self.drift(X, scored).warnings():
                warn(change)
        return scored, codes

    def reasons(
        self, X: Any, count: int, decisions: Decisions, history_values: HistoryValues | None = None
    ) -> Reasons:
        if not isinstance(count, Integral) or count < 1:
            raise InputError(f"The number of reasons must be 1 or more, not {count!r}.")
        model, policy, features = self.model, self.policy, self.model._features(X)
        if len(decisions.codes) != features.shape[0]:
            raise InputError("The decisions to explain must be those of the rows of X.")
        found = Reasons(*np.full((2, len(decisions.codes), count), "", dtype=object))
        flagged = np.flatnonzero(decisions.codes != policy.default)
        if not len(flagged):
            return found
        frame = to_pandas(features) if history_values is None else history_values.beside(features)
        mean_costs = np.nan_to_num(policy.pricing.mean_cells).T
        found.texts[flagged], found.codes[flagged] = model.explainer_.reasons(
            model.blend_,
            model._blend_schema,
            frame.iloc[flagged],
            mean_costs[policy.default] - mean_costs[decisions.codes[flagged]],
            count,
            None if history_values is None else history_values[flagged],
        )
        if model.novelty_ is not None:
            normal = model.novelty_.normal
            novel = decisions.novel & (decisions.codes != policy.pricing.right_decisions[normal])
            found.put_first(novel, f"unlike the {model.classes_[normal]} rows in training", "novel")
        for row, name, value in self._deciding_stakes(X, decisions, flagged):
            amount = Number(name).worded(value, mean_costs[policy.default])
            found.put_last(row, f"{amount}, which raises the stake", f"{name}:stake")
        return found

    def _deciding_stakes(
        self, X: Any, decisions: Decisions, flagged: Ints
    ) -> Iterator[tuple[int, str, float]]:
        """The rows that average costs would have passed, each with the column that did most."""
        policy, pricing = self.policy, self.policy.pricing
        amounts = {name: values[flagged] for name, values in self.amounts(X).items()}
        average = {
            name: np.full(len(flagged), pricing.typical[name] @ pricing.priors)
            for name in amounts
            if name in pricing.typical
        }

        def gains_with(names: Iterable[str]) -> Floats:
            cells = pricing.cells_of(amounts | {name: average[name] for name in names})
            rows = Scored(probabilities=decisions.probabilities[flagged], cells=cells)
            return policy.expected(rows).gains

        with suppress(InputError):  # A formula may be undefined for the average.
            gains, needed = gains_with(average), min(policy.thresholds or [0.0])
            decided = (gains <= needed) & (gains < gains_with(())) & ~decisions.novel[flagged]
            if decided.any():
                strongest = np.argmin([gains_with([name]) for name in average], axis=0)
                for at in np.flatnonzero(decided):
                    name = list(average)[strongest[at]]
                    yield int(flagged[at]), name, float(amounts[name][at])

    def contributions(self, X: Any, history_values: HistoryValues | None = None) -> pd.DataFrame:
        """`base`, and what each feature adds to the log odds of not being the negative class."""
        model, matrix = self.model, encode(self.model, X, history_values)
        topics = [feature.topic for feature in model.recipe_.features] if model.recipe_ else []
        players, names = pd.factorize(np.array([*model.schema_.kinds, *topics], dtype=object))
        sides = np.ones((len(matrix), len(model.classes_)))
        sides[:, self.policy.negative] = -1
        base, added = model.explainer_.attributions(
            self._probabilities, matrix, sides, players[model._blend_schema.sources]
        )
        columns = ["base", *("base (column)" if name == "base" else name for name in names)]
        index = X.index if isinstance(X, pd.DataFrame) else None
        return pd.DataFrame(np.c_[base, added], index, columns)

    def _probabilities(self, matrix: Floats) -> Floats:
        return self.model.blend_.probabilities(bounded(matrix))

    def drift(self, X: Any, scored: Scored | None = None) -> DriftMonitor:
        """How these rows compare with training's. The flag rate counts only under its costs."""
        model, policy = self.model, self.policy
        monitor = DriftMonitor(model.profile_, model.schema_)
        X, names = as_table(X), model.profile_.cost_columns
        found = zip(names, locate(names, column_names(X)), strict=True)
        amounts = {n: number_column(X, p, model._format_of(n)) for n, p in found if p is not None}
        monitor.add(model._features(X), amounts)
        if scored is not None and policy.pricing is model.policy_.pricing:
            monitor.add_gains(policy.expected(scored).gains)
        return monitor
