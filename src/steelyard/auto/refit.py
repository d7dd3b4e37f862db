"""Fitting anew with a model's settings and readings, and comparing the new model with the old."""

from dataclasses import replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from sklearn.base import clone

from steelyard._support.frames import column_names, has_names, row_count, to_pandas
from steelyard._support.names import find_spellings, locate, locate_one
from steelyard.auto.estimate import assess_held_out, estimate_in_order
from steelyard.auto.fitted import FittedModel
from steelyard.auto.predictor import Predictor
from steelyard.auto.provenance import TrainingSource, holds_training_rows
from steelyard.auto.recalibration import recent_rows, weigh_labels
from steelyard.decisions.results import Scored, added_by_predict
from steelyard.errors import InputError, held_warnings, listed, rows_numbered, warn
from steelyard.estimator.runner import Runner
from steelyard.evaluation.paired import Champion, PairedComparison, PairedSums
from steelyard.evaluation.partial_labels import LabelCoverage, imputed_labels
from steelyard.evaluation.rows import LabelledRows
from steelyard.features.time_column import named_times, time_column_in
from steelyard.history.values import HistoryValues
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.values.column_format import Kind
from steelyard.values.roles import ColumnRoles
from steelyard.values.series import read_as_trained

Model = TypeVar("Model", bound="RefitMixin")

_FEWEST_COMPARED = 30


def training_kinds(model: FittedModel) -> dict[str, Kind]:
    """How the model's own columns are read for a refit."""
    kinds = {name: x for name, x in Predictor(model).kinds.items() if isinstance(x, Kind)}
    return {name: Kind.of(x, x.reads, x.column_format.renewed()) for name, x in kinds.items()}


def refit(
    old: Model,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    groups: Any = None,
    runner: Runner | None = None,
    source: TrainingSource | None = None,
) -> Model:
    """A new model. X may hold the columns that `predict` added, and y may lack some labels."""
    new, options, source = clone(old), old.fit_options_, source or TrainingSource()
    source = replace(
        source,
        missing=tuple(dict.fromkeys((*old.missing_words_, *source.missing))),
        categories=tuple(dict.fromkeys((*options["categories"], *source.categories))),
        labels=old.label_map_,
    )
    times = None
    if has_names(X) and hasattr(old, "feature_names_in_"):
        groups = _groups(old, X) if groups is None else groups
        X, source = _as_trained(old, to_pandas(X), source)
        dropped = ColumnRoles.of(old).drop
        names = [x if isinstance(x, str) else old.feature_names_in_[x] for x in dropped]
        present = find_spellings(names, column_names(X))
        new.set_params(drop=[name for name in names if name in present] or None)
        if options["time"]:
            times = named_times(X, options["time"], "which put the model's rows in order")
    codes = old.label_map_.codes(y, old.target_name_)
    labels = pd.Series(old.classes_[codes], name=old.target_name_)
    labels = labels if (codes >= 0).all() else labels.astype(object).where(codes >= 0)
    more = {"times": times, "runner": runner, "source": source}
    for finding in new._fit_successor(old, X, labels, sample_weight, groups, **more).findings:
        warn(finding)
    return new


class RefitMixin(FittedModel):
    """The fit of a model that is to follow another, whose decisions chose which labels are seen."""

    def _fit_successor(
        self, old: FittedModel, X: Any, y: Any, weights: Any = None, groups: Any = None, **more: Any
    ) -> LabelCoverage:
        """The rows need not all have labels. `more` goes to `fit`."""
        source = more.get("source") or TrainingSource()
        with held_warnings(), rows_numbered(source.row_numbers):  # The fit warns of these rows.
            predictor = Predictor(old, like=X)
            rows = recent_rows(predictor, X, y, weights, groups, "none" if old.recipe_ else None)
            rows, coverage = weigh_labels(old, predictor.policy, rows, "refit")
        if added := added_by_predict(column_names(X)):
            X = to_pandas(X).drop(columns=[name for name in added if name not in predictor.needed])
        if rows.label_weights is None or (old.recipe_ and not coverage.counts_all):
            self.fit(X, y, weights, groups, **more)
            return coverage
        codes, weights = np.zeros(row_count(X), np.intp), np.zeros(row_count(X))
        codes[rows.rows], weights[rows.rows] = rows.codes, rows.weights * rows.label_weights
        # No label may be drawn in a log, where it is a feature of later rows, or to vouch for a
        # requirement.
        is_imputed = coverage.counts_all and not (old.recipe_ or old.policy_.requirements)
        if is_imputed:
            codes[rows.rows], weights[rows.rows] = imputed_labels(rows)
        labels = pd.Series(old.classes_[codes], name=getattr(y, "name", None))
        if old.recipe_:
            labels = labels.astype(object).where(weights > 0)
        self.fit(X, labels, weights, groups, **more)
        real = rows.take(np.searchsorted(rows.rows, self.held_out_.rows))
        if is_imputed:
            self._estimate_from_real_labels(real, weights[real.rows])
        elif coverage.counts_all:
            self._widen_for_audit(real)
        return coverage

    def _estimate_from_real_labels(self, real: LabelledRows, given: Floats) -> None:
        """The fit judged itself partly by drawn labels, under the `given` weights."""
        held = replace(
            self.held_out_,
            weights=real.weights * self.held_out_.weights / given,
            codes=real.codes,
            label_weights=real.label_weights,
            stands_for=real.stands_for,
        )
        decided = self.policy_.for_part(held.weights.sum()).choose(held)
        self.held_out_ = replace(held, decided=decided)
        self.promise_ = assess_held_out(self.policy_, self.held_out_)
        self.promise_in_order_ = estimate_in_order(self.policy_, self.held_out_)

    def _widen_for_audit(self, real: LabelledRows) -> None:
        """The fit took the audit's weights for counts of rows, which would be far surer."""
        self.held_out_ = replace(self.held_out_, audit_weights=real.label_weights)
        audited = assess_held_out(self.policy_, self.held_out_)
        ends = *audited.cost_interval, *self.promise_.cost_interval  # A log's allows for seasons.
        self.promise_ = replace(audited, cost_interval=(min(ends), max(ends)))


def _groups(old: FittedModel, X: Any) -> pd.Series | None:
    if (name := old.fit_options_["group"]) is None:
        return None
    if (at := locate_one(name, column_names(X))) is None:
        raise InputError(
            f"The model was fitted with groups{f' from {name!r}' if name else ''}, which these "
            "rows lack. Give them with --group (groups= in Python)."
        )
    return to_pandas(X).iloc[:, at]


def _as_trained(
    old: FittedModel, X: pd.DataFrame, source: TrainingSource
) -> tuple[pd.DataFrame, TrainingSource]:
    """Training's columns, in its order, under its names and read in its way."""
    known, names = old.feature_names_in_.tolist(), column_names(X)
    found = {x: at for x, at in zip(known, locate(known, names), strict=True) if at is not None}
    found |= {name: names.index(name) for name in added_by_predict(names)}
    others = [x for at, x in enumerate(names) if at not in found.values() and x != old.target_name_]
    if others:
        warn(
            f"Left out: {listed(others)}, which the model's training rows did not have. To learn "
            "from a new column, fit a new model."
        )
    X = X.iloc[:, list(found.values())].set_axis(list(found), axis=1)
    roles = ColumnRoles.of(old)
    # Ids are made categories by the fit itself, which first looks at how they are written.
    ids = {known[at] for at in locate([*roles.entities, *roles.recurring], known) if at is not None}
    kinds = {name: kind for name, kind in training_kinds(old).items() if name not in ids}
    X, formats = read_as_trained(X, kinds, source.categories, source.missing)
    return X, replace(source, formats={**source.formats, **formats})


def compare_with_old(
    new: FittedModel, old: FittedModel, X: Any, y: Any, source: TrainingSource | None = None
) -> PairedComparison | None:
    """On the rows that the new model's fit held out, and that the old model has not seen."""
    predictor, history_values, spec = Predictor(old, like=X), None, old.recipe_
    with held_warnings():  # The fit has spoken of these rows.
        if spec is not None:
            rows = spec.log.read(X, y)
            events = source.whole_log(spec.log) if source and source.whole_log else rows
            history_values = HistoryValues(spec, spec.measure(events, rows))
        scored, codes = predictor.score(X, history_values), old.label_map_.codes(y)
    is_unseen, warnings = _unseen(old, X, codes, scored)
    held = new.held_out_.take(np.flatnonzero(is_unseen[new.held_out_.rows]))
    if np.count_nonzero(held.counted) < _FEWEST_COMPARED:
        warn(
            "The new model is not compared with the old one, for want of rows that the old one "
            "is known not to have seen. Compare them on later rows, with evaluate --against."
        )
        return None
    # Each decides these rows afresh, so that both have the same room under a limit.
    ours, theirs = (x.for_part(held.weights.sum()) for x in (new.policy_, predictor.policy))
    decided = theirs.choose(replace(scored.take(held.rows), weights=held.weights))
    sums = PairedSums(ours)
    sums.add(replace(held, decided=ours.choose(held)), decided)
    note = (
        "The old model has not seen these rows. For the new one, each was decided by a model "
        "fitted without it, on fewer rows than the final one."
    )
    return sums.comparison(Champion("", decided, [] if warnings else [note], warnings))


def _unseen(old: FittedModel, X: Any, codes: Ints, scored: Scored) -> tuple[Flags, list[str]]:
    """A model holds no rows, so they are told by their times, or by their place and number."""
    origins = [x for x in (old.origin_, old.recalibration_) if x is not None]
    times, spans = time_column_in(X, old.clock_), [x.span for x in origins if x.span]
    if times and spans:
        return (times.local < np.min(spans)) | (times.local > np.max(spans)), []
    is_unseen, labelled = np.ones(len(codes), bool), np.flatnonzero(codes >= 0)
    for origin in origins:  # New rows are usually put after the old ones, or before.
        left, size = labelled[is_unseen[labelled]], round(origin.rows.sum())
        for block in (left[:size], left[-size:]):
            if np.array_equal(np.bincount(codes[block], minlength=len(origin.rows)), origin.rows):
                is_unseen[block] = False
                break
    if is_unseen.any() and holds_training_rows(old.marks_, scored.probabilities[is_unseen]):
        return np.zeros_like(is_unseen), []
    if len(old.marks_) or not is_unseen.all():
        return is_unseen, []
    warning = (
        "Nothing shows whether the old model was fitted on some of these rows. If it was, it "
        "looks better here than it is."
    )
    return is_unseen, [warning]
