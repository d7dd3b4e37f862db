"""The rule in use today, read from a column of its decisions or of its score."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import ANSWERS, fold, locate
from steelyard.decisions.limits import period_numbers
from steelyard.decisions.policy import Policy
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.evaluation.levels import ValueCounts, limited_period
from steelyard.evaluation.paired import Champion
from steelyard.evaluation.rows import LabelledRows
from steelyard.numerics.arrays import Floats, Ints
from steelyard.values.series import as_floats

ROLE = "incumbent"
_MOST_SPELLINGS = 1000
_MISSING = -1
_FEWEST_TO_TELL = 30
_CLEARLY_ABOVE = 0.65
_ON_TOP = (
    "The figure is therefore what the model adds on top of the rule, among the rows that the rule "
    "let through. It may overstate the saving from replacing the rule, which gets no credit for "
    "the losses that it stopped. To judge that, let a small random share of refusals through."
)


@dataclass(frozen=True, eq=False)
class _LabelCounts:
    """For each value of a column: its negative rows, its positive ones, and those with no label.

    Under an audit, a missing label casts no doubt on a comparison.
    """

    negatives: Floats
    positives: Floats
    unknown: Floats
    is_audited: bool

    @property
    def rows(self) -> Floats:
        return self.negatives + self.positives + self.unknown


@dataclass(frozen=True, eq=False)
class Incumbent:
    """What a column's values are: `decisions`, `labels`, `answers` (1 for yes) or `scores`.

    Decisions and labels are positions among `names`.
    """

    column: ValueCounts
    kind: str
    values: np.ndarray
    names: Sequence[Any] = ()

    @classmethod
    def of(
        cls, column: ValueCounts, labels: Sequence[Any], actions: Sequence[Any] | None
    ) -> "Incumbent":
        """Refuses values that are none of those, which a fit needs to know before its search."""
        decisions, name = actions or labels, column.name
        texts = [str(x) for x in column.values[:_MOST_SPELLINGS]]
        if not any(map(fold, texts)):
            raise InputError(f"The incumbent {name!r} is empty in every row.")
        for kind, names, found in (
            ("decisions", decisions, _among(texts, decisions)),
            ("labels", labels, _among(texts, labels)),
            ("answers", (), [ANSWERS.get(fold(x)) for x in texts]),
        ):
            found = [at if fold(x) else _MISSING for x, at in zip(texts, found, strict=True)]
            if None in found or len(texts) < len(column.values):
                continue
            if kind == "answers" and len(decisions) > 2:
                raise InputError(
                    f"The incumbent {name!r} holds {listed(texts)}, which does not say which of "
                    f"{listed(decisions)} a row got. Write those names in it."
                )
            return cls(column, kind, np.array([*found, _MISSING]), names)
        try:
            return cls(column, "scores", np.r_[as_floats(column.values, name), np.nan])
        except InputError:
            raise _unknown_values(name, texts, decisions) from None

    def champion(
        self, policy: Policy, values: Ints, batches: Iterable[LabelledRows], is_audited: bool
    ) -> Champion:
        """Its decisions for the batches' rows, which have the column's `values`."""
        column, negative = self.column, str(policy.pricing.costs.labels[policy.negative])
        counts = _LabelCounts(
            column.rows(column.classes == negative),
            column.rows(pd.notna(column.classes) & (column.classes != negative)),
            column.rows(pd.isna(column.classes)),
            is_audited,
        )
        if self.kind == "scores":
            return self._of_scores(policy, counts, values, batches)
        names, default = policy.pricing.costs.decisions, policy.default
        missing, decided, notes = self.values == _MISSING, self.values, []
        if self.kind == "decisions":
            decided = np.array(locate(self.names, names))[decided]
        elif self.kind == "labels":
            classes = np.array(locate(self.names, policy.pricing.costs.labels))
            decided = np.array(policy.pricing.right_decisions)[classes[decided]]
            notes.append(f"Each label in {column.name!r} is read as the action that suits it.")
        else:
            answers = np.maximum(self.values, 0)
            yes = int(not _means_accepted(answers, counts))
            decided = np.where(answers == yes, 1 - default, default)
            notes.append(
                f"In {column.name!r}, {('no (0)', 'yes (1)')[yes]} is read as the decision "
                f"{str(names[1 - default])!r}."
            )
        if self.kind != "answers":
            decided = np.where(missing, default, decided)
        if empty := column.rows()[missing].sum():
            notes.append(
                f"{column.name!r} is empty in {empty:,.0f} rows, which are read as "
                f"{str(names[decided[-1]])!r}."
            )
        doubts, is_partial = _doubts_of_decisions(column.name, decided, policy, counts)
        flags = (decided != default).astype(np.intp)
        if not flags[counts.rows > 0].all() and _means_accepted(flags, counts):
            doubts.append(
                f"{column.name!r} flags most rows, and the safer ones. Its values are read as the "
                f"decisions {listed(names)}; if they mean the reverse, swap them."
            )
        return Champion(column.name, decided[values], notes, doubts, is_partial, ROLE)

    def _of_scores(
        self, policy: Policy, counts: _LabelCounts, values: Ints, batches: Iterable[LabelledRows]
    ) -> Champion:
        name, scores = self.column.name, self.values
        sign = 1 if _chance_above(scores, counts.positives, counts.negatives) >= 0.5 else -1
        if len(np.unique(scores[~np.isnan(scores)])) < 2:
            raise InputError(
                f"The incumbent {name!r} holds one number in every row, so it is neither a score "
                "nor one of the decisions. Name a column that tells rows apart."
            )
        end = "highest" if sign > 0 else "lowest"
        notes = [f"{name!r} is read as a score whose {end} values are flagged first."]
        if empty := self.column.rows()[np.isnan(scores)].sum():
            notes.append(f"It is empty in {empty:,.0f} rows, which come last.")
        oriented = np.where(np.isnan(scores), -np.inf, sign * scores)
        risks = sign * scores * (1 if policy.default == policy.pricing.default else -1)
        decided, how = _at_the_models_volume(policy, oriented[values], batches)
        doubts = _doubts_of_score(name, risks, counts)
        return Champion(name, decided, [*notes, how], doubts, bool(doubts), ROLE)


def _at_the_models_volume(
    policy: Policy, scores: Floats, batches: Iterable[LabelledRows]
) -> tuple[Ints, str]:
    """A score's decisions if it flags as many rows as the model, and a sentence on them."""
    period, kept = limited_period(policy), []
    for rows in batches:
        periods = np.zeros(len(rows), np.intp)
        if period and rows.local is not None:
            periods = period_numbers(rows.local, period)
        flags = policy.expected(rows).flags
        kept.append((rows.counted, periods, rows.decided, flags, rows.risks(policy.negative)))
    weights, periods, decided, flags, risk = map(np.concatenate, zip(*kept, strict=True))
    size = len(policy.pricing.costs.decisions)
    gravity = np.bincount(decided, risk, size) / np.bincount(decided, minlength=size).clip(1)
    gravity[policy.default] = -np.inf
    order = np.argsort(-gravity, kind="stable").tolist()
    theirs = cut_to_volume(scores, weights, periods, decided, order)
    how = "It flags as many rows as the model does" + (f" in each {period}" if period else "")
    if len(policy.pricing.priors) > 2:  # One score cannot say which class a row is of.
        theirs = np.where(theirs == policy.default, theirs, flags)
        how += ", and each gets the model's best flag for it"
    elif size > 2:
        how += ", as many for each action, with the gravest for the riskiest"
    return theirs, how + "."


def cut_to_volume(
    scores: Floats, weights: Floats, periods: Ints, decided: Ints, order: Sequence[int]
) -> Ints:
    """In each period, as many rows for each decision as `decided` has, by falling score.

    `order` has the decisions from the gravest to the mildest. Equal scores come in random order.
    """
    ties = np.random.default_rng(0).random(len(scores))
    ranked, gravity = np.lexsort((ties, -scores, periods)), np.argsort(order)[decided]
    own = np.lexsort((gravity, periods))
    middles = np.cumsum(weights[ranked]) - weights[ranked] / 2
    theirs = np.empty_like(decided)
    places = np.searchsorted(np.cumsum(weights[own]), middles)
    theirs[ranked] = decided[own][places.clip(max=len(own) - 1)]
    return theirs


def _among(texts: list[str], names: Sequence[Any]) -> list[int | None]:
    return [locate([text], names)[0] for text in texts]


def _unknown_values(name: str, texts: list[str], decisions: Sequence[Any]) -> InputError:
    found = _among(texts, decisions)
    odd = [x for x, at in zip(texts, found, strict=True) if at is None and fold(x)]
    words = [x for x in odd if pd.isna(pd.to_numeric(fold(x), errors="coerce"))]
    odd = [x for x in words if fold(x) not in ANSWERS] or odd or texts
    return InputError(
        f"The incumbent {name!r} holds {listed(odd, 4)}.{did_you_mean(odd[0], decisions)} It must "
        f"hold either decisions ({listed(decisions)}"
        + (", or yes and no for a flag" if len(decisions) == 2 else "")
        + ") or a score in numbers. Correct those values, or name the actions in a costs file."
    )


def _means_accepted(answers: Ints, counts: _LabelCounts) -> bool:
    """Whether yes is for most rows, and clearly for the safer ones, as in a column `approved`."""
    rows = counts.rows
    yes, no = rows[answers == 1].sum(), rows[answers == 0].sum()
    if not 0 < no < yes:
        return bool(yes and not no)
    safe = [counts.negatives[answers == x].sum() for x in (1, 0)]
    pooled = sum(safe) / (yes + no)
    spread = np.sqrt(pooled * (1 - pooled) * (1 / yes + 1 / no))
    return bool(safe[0] / yes - safe[1] / no > 2 * spread)


def _chance_above(scores: Floats, some: Floats, others: Floats) -> float:
    """The chance that one of some rows has a higher score than one of the others."""
    known = ~np.isnan(scores)
    places = np.unique(scores[known], return_inverse=True)[1]
    some, others = (np.bincount(places, x[known]).astype(np.float64) for x in (some, others))
    pairs = some.sum() * others.sum()
    return float(some @ (np.cumsum(others) - others / 2) / pairs) if pairs else 0.5


def _doubts_of_score(name: str, risks: Floats, counts: _LabelCounts) -> list[str]:
    """A warning if the rule's refusals are missing from the comparison."""
    unknown, labelled = counts.unknown.sum(), counts.negatives + counts.positives
    if (
        counts.is_audited
        or unknown < _FEWEST_TO_TELL
        or _chance_above(risks, counts.unknown, labelled) < _CLEARLY_ABOVE
    ):
        return []
    return [
        f"The {unknown:,.0f} rows with no outcome lie at the risky end of {name!r}, as its "
        "refusals would. They are left out, so the score is judged only on the rows that it let "
        "through, where it tells least. That may overstate the saving against it."
    ]


def _doubts_of_decisions(
    name: str, decided: Ints, policy: Policy, counts: _LabelCounts
) -> tuple[list[str], bool]:
    if counts.is_audited:
        return [], False
    refused = decided != policy.pricing.default
    total, unknown = counts.rows[refused].sum(), counts.unknown[refused].sum()
    if not total:
        return [
            f"{name!r} refuses no row here, as if its refusals had been removed for having no "
            f"outcome. {_ON_TOP}"
        ], True
    if not unknown:
        return _one_outcome(name, np.where(refused, decided, -1), policy, counts), False
    elsewhere = counts.unknown[~refused].sum() / max(counts.rows[~refused].sum(), 1)
    found = []
    for at in np.unique(decided[refused]):
        rows, lacking = (x[decided == at].sum() for x in (counts.rows, counts.unknown))
        if lacking > rows * (min(2 * elsewhere, (1 + elsewhere) / 2) + 0.02):
            action = str(policy.pricing.costs.decisions[at])
            found.append(f"{lacking:,.0f} of the {rows:,.0f} rows that {name!r} gave {action!r}")
    if found:
        return [f"{' and '.join(found)} have no outcome, and are left out. {_ON_TOP}"], True
    return [
        f"{unknown:,.0f} of the {total:,.0f} rows that {name!r} refused have no outcome. They are "
        "left out, as are other rows without one."
    ], False


def _one_outcome(name: str, refusals: Ints, policy: Policy, counts: _LabelCounts) -> list[str]:
    """Refusals that all have one label were probably never observed."""
    costs, found = policy.pricing.costs, []
    label = repr(str(costs.labels[policy.negative]))
    rate = counts.positives.sum() / (counts.positives + counts.negatives).sum()
    for at in np.unique(refusals[refusals >= 0]):
        negatives, positives = (
            x[refusals == at].sum() for x in (counts.negatives, counts.positives)
        )
        action = str(costs.decisions[at])
        rows = f"the {negatives + positives:,.0f} rows that {name!r} gave {action!r}"
        if not positives and negatives * rate >= 3:
            found.append(
                f"All of {rows} are {label}. If they have no real outcome, each counts as a false "
                "alarm, which overstates the saving against the rule: leave their labels empty."
            )
        elif not negatives and positives >= _FEWEST_TO_TELL:
            found.append(
                f"None of {rows} is {label}. If the refusal gave them their label, the rule cannot "
                "be wrong, which understates the saving against it: leave their labels empty."
            )
    return found
