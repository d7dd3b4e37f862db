"""How the objects of an older file become those of today's format.

Each change to what is saved is an `add` or a `step` below, under the tag that the older format
used. They run in the order written, on an object's parts before the object, and before any class
is built. The probe rows then confirm that the model scores as it did when it was saved.
"""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from dataclasses import asdict
from itertools import starmap, zip_longest
from typing import Any

import numpy as np

from steelyard.decisions.formulas import linear_steps
from steelyard.decisions.limits import read_limits
from steelyard.errors import listed, warn
from steelyard.modelfile.encoding import Record, records_in
from steelyard.modelfile.manifest import entries

Step = Callable[[Record], None]


class Migration:
    """The changes from one format to the next."""

    def __init__(self) -> None:
        self._steps: dict[str, list[Step]] = defaultdict(list)

    def add(self, *tags: str, **implied: Any) -> None:
        """New parameters or fields, with the values that an older file implies."""

        def fill(old: Record) -> None:
            unfitted = _is_template(old)
            for name, value in implied.items():
                if not (unfitted and name.endswith("_")):
                    old[name] = deepcopy(value)

        self.step(*tags, templates=True)(fill)

    def step(self, *tags: str, templates: bool = False) -> Callable[[Step], None]:
        """Register a function that edits a record's fields, or its tag, in place.

        It sees the unfitted estimators inside wrappers only with `templates`.
        """

        def register(change: Step) -> None:
            for tag in tags:
                self._steps[tag].append(
                    lambda old: change(old) if templates or not _is_template(old) else None
                )

        return register

    def apply(self, state: Any) -> None:
        for record in records_in(state):
            for change in self._steps.get(record.tag, ()):
                change(record)


TO_2, TO_3 = Migration(), Migration()


def migrate(state: Any, written_in: int) -> None:
    """Bring a decoded model from the format that it was written in to today's, in place."""
    for migration in (TO_2, TO_3)[written_in - 1 :]:
        migration.apply(state)
    if written_in == 1:
        for record in records_in(state):
            _drop_undeclared(record)


def _drop_undeclared(record: Record) -> None:
    """Format 1 took any attribute that a program had put on a model."""
    if (entry := entries().get(record.tag)) and (own := sorted(record.keys() - entry.declared)):
        warn(f"Left out of the model: {listed(own)}, which is no field of {record.tag}.")
        for name in own:
            del record[name]


def _is_template(record: Record) -> bool:
    return record.tag in entries() and entries()[record.tag].is_template(record)


# From format 1 to format 2.

_FOREST = "ensemble.BalancedRandomForestClassifier"
TO_2.add(_FOREST, "trees.TreeClassifier", criterion="gini", min_samples_split=2)
TO_2.add(_FOREST, "trees.TreeClassifier", min_weight_fraction_leaf=0.0, min_impurity_decrease=0.0)
TO_2.add(_FOREST, max_samples=None, class_weight=None, ccp_alpha=0.0, monotonic_cst=None)
TO_2.add(_FOREST, "ensemble.EasyEnsembleClassifier", warm_start=False, verbose=0)
TO_2.add("ensemble.EasyEnsembleClassifier", sampling_strategy="auto", replacement=False)
TO_2.add("ensemble.RUSBoostClassifier", algorithm="deprecated")


@TO_2.step("features.Column")
def _split_column_by_kind(old: Record) -> None:
    """Format 1 moved times to UTC, ended two-digit years with 2068, and only folded levels."""
    old.tag, levels = f"features.{old.pop('kind').title()}", old.pop("levels")
    old["habits"] = Record(
        "features.Habits",
        mark="",
        convention=None,
        last_year=2068,
        missing=(),
        missing_in_files=(),
        days_as_seconds=False,
        ticks_in_files=False,
    )
    if old.tag == "features.Category":
        old.update(levels=levels, matches_loosely=False, spellings=())
    elif old.tag == "features.Date":
        parts = ("day", "month", "day of month", "weekday", "hour")
        old.update(parts=parts, zone="UTC", refuses_utc=False)


@TO_2.step("auto.AutoCostClassifier")
def _keep_file_reading_rules(old: Record) -> None:
    """A model that a command fitted, which always had text for labels, has seen only those."""
    old["pooled_labels_"] = {}
    if old["classes_"].dtype.kind in "OU":
        for column in old["schema_"]["columns"]:
            if column.tag == "features.Number":
                column["habits"].update(missing_in_files=("inf",), ticks_in_files=True)


@TO_2.step("auto.AutoCostClassifier")
def _build_policy(old: Record) -> None:
    """Format 1 kept one threshold, and nothing from which to find another."""
    threshold, limits = old.pop("gain_cut_"), read_limits(old["capacity"])
    old["policy_"] = Record(
        "core.Policy",
        pricing=old["pricing_"],
        default=old.pop("default_"),
        limits=tuple(Record("core.Limit", **asdict(x)) for x in limits),
        normal=None if old["novelty_"] is None else old["novelty_"]["normal"],
        sketch=None,
        stored_cuts=(threshold,) if limits and threshold is not None else None,
    )


TO_2.add("auto.AutoCostClassifier", promise_in_order_=None, monotone=None, estimators=None)
TO_2.add("auto.AutoCostClassifier", text=None, cost_habits_={})
TO_2.add("core.Costs", actions=None)
TO_2.add("features.LevelSummary", grain=0.0)
TO_2.add("features.Profile", bands=(), score_bands=None)


@TO_2.step("auto.AutoCostClassifier")
def _add_empty_origin(old: Record) -> None:
    marks = np.empty((0, len(old["classes_"])))
    old.update(effects_={}, marks_=marks, origin_=None, recalibration_=None)


@TO_2.step("core.Cell")
def _convert_cell_to_formula(old: Record) -> None:
    column, scale, constant = (old.pop(name) for name in ("column", "scale", "constant"))
    old["steps"] = linear_steps(column, scale, constant) if column else (("number", constant),)


@TO_2.step("core.Assessment")
def _take_labels_as_decisions(old: Record) -> None:
    labels = old["labels"]
    old.update(decisions=labels, usual=old["default"], fitting=tuple(range(len(labels))))


@TO_2.step("features.Profile")
def _add_unknown_drift_shares(old: Record) -> None:
    old["shares"] = np.full((len(old["edges"]), 41), np.nan)


TO_2.add("auto.AutoCostClassifier", keep=None, recurring=None, time=None, clock_=None)
TO_2.add("auto.AutoCostClassifier", entities=None, label_delay=None, label_time=None, recipe_=None)
TO_2.add("core.Assessment", period_spread=(0.0, 0.0))


# From format 2 to format 3.


@TO_3.step("auto.Blend")
def _rename_voices_to_members(old: Record) -> None:
    old.update(members=old.pop("voices"), steps=(), returning=None)


@TO_3.step("features.Crosses")
def _rename_cuts_to_edges(old: Record) -> None:
    old["edges"] = old.pop("cuts")


TO_3.add("auto.Network", in_float32=False)
TO_3.add("features.TableEncoder", rates_=None)
TO_3.add("auto.AutoCostClassifier", returning_=None)


@TO_3.step("features.Reader")
def _score_empty_text_by_intercepts(old: Record) -> None:
    old["blank"] = old["intercepts"]


TO_3.add("features.Habits", content="", unit=None, zone="", optional=False)
_KINDS = ("Category", "Date", "Identifier", "Number", "Text", "TimeOfDay")


@TO_3.step(*(f"features.{kind}" for kind in _KINDS), "history.SplitDate")
def _rename_habits_to_format(old: Record) -> None:
    old["format"] = old.pop("habits")


@TO_3.step("features.Habits")
def _infer_year_range(old: Record) -> None:
    """Format 2 kept the year 50 years after it. Format 1, which read no days as seconds, none."""
    last_year = old["days_as_seconds"] and old["last_year"]
    old["years"] = (last_year - 90, last_year - 10) if last_year else None


TO_3.add("auto.AutoCostClassifier", without_={})
TO_3.add("auto.AutoCostClassifier", novelty_action=None, audit=None, confidence=0.9)
TO_3.add("auto.AutoCostClassifier", min_recall=None, min_precision=None, max_fpr=None)
TO_3.add("auto.AutoCostClassifier", rows_repeat_=False)
TO_3.add("meta.ThresholdClassifier", confidence=None)
TO_3.add("core.Policy", requirements=None, operating_point=None)
TO_3.add("core.Policy", novelty_action=None, minimax=False, mean_cells=None)


_LOGISTIC = "linear.NewtonLogisticRegression", "multiclass.FilledLogistic"
TO_3.add(*_LOGISTIC, l1_ratio=0.0, class_weight=None)
TO_3.add("svm.BiasedPenaltySVC", "svm.CostSensitiveHingeSVC", class_weight=None)


TO_3.add("history.Log", id_formats={})


@TO_3.step("auto.AutoCostClassifier")
def _split_profile_by_column(old: Record) -> None:
    """Format 2 kept quantiles of sizes beside the bins, and nothing of periods or of a history."""
    from steelyard.features.drift import column_effects  # Other models load sooner without it.

    profile, recipe = old["profile_"], old["recipe_"]
    names = [*(column["name"] for column in old["schema_"]["columns"]), *profile["cost_columns"]]
    arrays = (profile.pop(name) for name in ("totals", "edges", "shares", "bands"))
    columns = tuple(starmap(_column_profile, zip_longest(*arrays)))
    profile.update(
        columns=columns,
        effects=column_effects(names, old["explainer_"]["importances"], profile["cost_columns"]),
        flag_range=(profile["flag_share"],) * 2,
        score_bins=profile.pop("score_bands"),
    )
    if recipe is not None:
        numbers = {column["name"] for column in recipe["log"]["numbers"]}
        recipe["profiles"] = {x: y for x, y in zip(names, columns, strict=True) if x in numbers}
        shares = np.array([1 - recipe["prior"], recipe["prior"], 0, 0])
        labels = old["origin_"]["rows"].sum() * shares
        bins = Record("features.Bands", edges=np.array([0.5, 1.5]), counts=labels)
        totals = np.r_[labels.sum(), np.zeros(5)]
        recipe["profiles"][""] = _column_profile(totals, np.zeros(9), np.zeros(1), bins)


def _column_profile(totals: Any, sizes: Any, shares: Any, bins: Record | None) -> Record:
    (rows, missing, zeros, unseen, log_size), sized = totals[:5], totals[5:].sum()
    negatives = sized / 2
    if bins is None:
        bins = Record("features.Bands", edges=np.empty(0), counts=np.r_[rows - missing, missing])
    else:
        negatives = min(sized, bins["counts"][:-2][bins["edges"] < 0].sum())
    # The first and the last decile of a normal distribution lie 2.56 deviations apart.
    spread = np.log(sizes[6] / sizes[2]) / 2.56 if sized else 0.0
    log_square = sized * spread**2 + log_size**2 / (sized or 1)
    # Shares were not kept of a column that came in long runs, such as a month.
    in_runs = float(np.isnan(shares[0]))
    return Record(
        "features.ColumnProfile",
        bins=bins,
        totals=np.array([rows, missing, unseen, zeros, negatives, sized, log_size, log_square]),
        limits=np.nan_to_num(sizes[[0, -1]]),
        periods=np.zeros(1),
        tolerances=np.array([[0, 0, 0, 0, 0, in_runs, in_runs]]),
    )


@TO_3.step("auto.AutoCostClassifier")
def _infer_fit_options(old: Record) -> None:
    """A group was given by the user, unless it is an entity."""
    found = {*old["validation_"].get("entities", ()), *np.atleast_1d(old["entities"]).tolist()}
    group = None if old["group_name_"] in found else old["group_name_"]
    old["fit_options_"] = {"group": group, "time": None, "categories": []}
