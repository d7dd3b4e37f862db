"""The rule in use today, read from a column of its decisions or of its score."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import ANSWERS, fold, locate_one
from steelyard.decisions.limits import period_numbers
from steelyard.decisions.policy import Policy
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.evaluation.levels import ValueCounts, limited_period
from steelyard.evaluation.paired import Champion
from steelyard.evaluation.rows import LabelledRows
from steelyard.numerics.arrays import Floats, Ints
from steelyard.values.series import as_floats

_MOST_SPELLINGS = 1000
_MISSING = -1
_FEWEST_TO_TELL = 30
_CLEARLY_ABOVE = 0.65
_ON_TOP = (
    "The figure is therefore what the model adds on top of the rule, among the rows that the rule "
    "let through. It may overstate the saving from replacing the rule, which gets no credit for "
    "the losses that it stopped. To judge that, let a small random share of refusals through."
)


def read_incumbent(
    column: ValueCounts, labels: Sequence[Any], actions: Sequence[Any] | None
) -> tuple[str, np.ndarray]:
    """The column's kind, and each of its values and then a missing one, read as that.

    `decisions` and `labels` become positions, `answers` 1 for yes, and `scores` numbers.
    """
    decisions, name = actions or labels, column.name
    texts = [str(x) for x in column.values[:_MOST_SPELLINGS]]
    filled = list(filter(fold, texts))
    if not filled:
        raise InputError(f"The incumbent {name!r} is empty in every row.")
    readers: dict[str, Callable[[str], int | None]] = {
        "decisions": lambda text: locate_one(text, decisions),
        "labels": lambda text: locate_one(text, labels),
        "answers": lambda text: ANSWERS.get(fold(text)),
    }
    for kind, read in readers.items():
        if len(texts) < len(column.values) or any(read(x) is None for x in filled):
            continue
        if kind == "answers" and len(decisions) > 2:
            raise InputError(
                f"The incumbent {name!r} holds {listed(texts)}, which does not say which of "
                f"{listed(decisions)} a row got. Write those names in it."
            )
        return kind, np.array([read(x) if fold(x) else _MISSING for x in (*texts, "")])
    with suppress(InputError):
        return "scores", np.r_[as_floats(column.values, name), np.nan]
    odd = [x for x in filled if readers["decisions"](x) is None]
    words = [x for x in odd if pd.isna(pd.to_numeric(fold(x), errors="coerce"))]
    odd = [x for x in words if fold(x) not in ANSWERS] or odd or texts
    raise InputError(
        f"The incumbent {name!r} holds {listed(odd, 4)}.{did_you_mean(odd[0], decisions)} It must "
        f"hold either decisions ({listed(decisions)}"
        + (", or yes and no for a flag" if len(decisions) == 2 else "")
        + ") or a score in numbers. Correct those values, or name the actions in a costs file."
    )


class Incumbent:
    """Its arrays have an entry for each of the column's values, and then for a missing one.

    Under an audit, a missing label casts no doubt on a comparison.
    """

    def __init__(self, column: ValueCounts, policy: Policy, is_audited: bool) -> None:
        self._name, self._policy, self._is_audited = column.name, policy, is_audited
        self._costs = costs = policy.pricing.costs
        self._kind, self._values = read_incumbent(column, costs.labels, costs.actions)
        self._rows, self._unlabelled = column.rows(), column.rows(pd.isna(column.classes))
        self._negatives = column.rows(column.classes == str(costs.labels[policy.negative]))
        self._positives = self._rows - self._unlabelled - self._negatives

    def champion(self, places: Ints, batches: Iterable[LabelledRows]) -> Champion:
        """Its decisions for the batches' rows, whose values have these places in the column's."""
        if self._kind == "scores":
            return self._of_scores(places, batches)
        name, names, default = self._name, self._costs.decisions, self._policy.default
        missing, notes = self._values == _MISSING, []
        if self._kind == "decisions":
            decided = np.where(missing, default, self._values)
        elif self._kind == "labels":
            suited = np.array(self._policy.pricing.right_decisions)
            decided = np.where(missing, default, suited[self._values])
            notes.append(f"Each label in {name!r} is read as the action that suits it.")
        else:
            answers = np.maximum(self._values, 0)
            flag, word = (0, "no (0)") if self._means_accepted(answers) else (1, "yes (1)")
            decided = np.where(answers == flag, 1 - default, default)
            notes.append(
                f"In {name!r}, {word} is read as the decision {str(names[1 - default])!r}."
            )
        if empty := self._rows[missing].sum():
            read_as = str(names[decided[-1]])
            notes.append(f"{name!r} is empty in {empty:,.0f} rows, which are read as {read_as!r}.")
        warnings, is_partial = ([], False) if self._is_audited else self._refusal_warnings(decided)
        flags = (decided != default).astype(np.intp)
        if not flags[self._rows > 0].all() and self._means_accepted(flags):
            warnings.append(
                f"{name!r} flags most rows, and the safer ones. Its values are read as the "
                f"decisions {listed(names)}; if they mean the reverse, swap them."
            )
        return Champion(name, decided[places], notes, warnings, is_partial)

    def _of_scores(self, places: Ints, batches: Iterable[LabelledRows]) -> Champion:
        name, scores, policy = self._name, self._values, self._policy
        if len(np.unique(scores[~np.isnan(scores)])) < 2:
            raise InputError(
                f"The incumbent {name!r} holds one number in every row, so it is neither a score "
                "nor one of the decisions. Name a column that tells rows apart."
            )
        end = "highest"
        if _auc(scores, self._positives, self._negatives) < 0.5:
            scores, end = -scores, "lowest"
        notes, warnings = [f"{name!r} is read as a score whose {end} values are flagged first."], []
        if empty := self._rows[np.isnan(scores)].sum():
            notes.append(f"It is empty in {empty:,.0f} rows, which come last.")
        filled = np.where(np.isnan(scores), -np.inf, scores)
        decided, how = _at_the_models_volume(policy, filled[places], batches)
        risks = scores if policy.default == policy.pricing.default else -scores
        unlabelled, labelled = self._unlabelled, self._rows - self._unlabelled
        can_tell = not self._is_audited and unlabelled.sum() >= _FEWEST_TO_TELL
        if can_tell and _auc(risks, unlabelled, labelled) >= _CLEARLY_ABOVE:
            warnings.append(
                f"The {unlabelled.sum():,.0f} rows with no outcome lie at the risky end of "
                f"{name!r}, as its refusals would. They are left out, so the score is judged only "
                "on the rows that it let through, where it tells least. That may overstate the "
                "saving against it."
            )
        return Champion(name, decided, [*notes, how], warnings, bool(warnings))

    def _means_accepted(self, answers: Ints) -> bool:
        """Whether yes is for most rows, and clearly for the safer ones, as in `approved`."""
        yes, no = self._rows[answers == 1].sum(), self._rows[answers == 0].sum()
        if not 0 < no < yes:
            return bool(yes and not no)
        safe = [self._negatives[answers == x].sum() for x in (1, 0)]
        pooled = sum(safe) / (yes + no)
        spread = np.sqrt(pooled * (1 - pooled) * (1 / yes + 1 / no))
        return bool(safe[0] / yes - safe[1] / no > 2 * spread)

    def _refusal_warnings(self, decided: Ints) -> tuple[list[str], bool]:
        """Warnings, and whether the rule's refusals are missing from the comparison."""
        name, refused = self._name, decided != self._policy.pricing.default
        total, unlabelled = self._rows[refused].sum(), self._unlabelled[refused].sum()
        if not total:
            return [
                f"{name!r} refuses no row here, as if its refusals had been removed for having no "
                f"outcome. {_ON_TOP}"
            ], True
        negative = str(self._costs.labels[self._policy.negative])
        rate = self._positives.sum() / (self._positives + self._negatives).sum()
        elsewhere = self._unlabelled[~refused].sum() / max(self._rows[~refused].sum(), 1)
        left_out, filled_in = [], []
        for at in np.unique(decided[refused]):
            counts = self._rows, self._unlabelled, self._positives
            rows, lacking, positives = (x[decided == at].sum() for x in counts)
            which = f"the {rows:,.0f} rows that {name!r} gave {str(self._costs.decisions[at])!r}"
            if lacking > rows * (min(2 * elsewhere, (1 + elsewhere) / 2) + 0.02):
                left_out.append(f"{lacking:,.0f} of {which}")
            # Refusals that all have one label were probably never observed.
            elif not positives and rows * rate >= 3:
                filled_in.append(
                    f"All of {which} are {negative!r}. If they have no real outcome, each counts "
                    "as a false alarm, which overstates the saving against the rule: leave their "
                    "labels empty."
                )
            elif positives == rows >= _FEWEST_TO_TELL:
                filled_in.append(
                    f"None of {which} is {negative!r}. If the refusal gave them their label, the "
                    "rule cannot be wrong, which understates the saving against it: leave their "
                    "labels empty."
                )
        if not unlabelled:
            return filled_in, False
        if left_out:
            return [f"{' and '.join(left_out)} have no outcome, and are left out. {_ON_TOP}"], True
        return [
            f"{unlabelled:,.0f} of the {total:,.0f} rows that {name!r} refused have no outcome. "
            "They are left out, as are other rows without one."
        ], False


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
    severity = np.bincount(decided, risk, size) / np.bincount(decided, minlength=size).clip(1)
    severity[policy.default] = -np.inf
    order = np.argsort(-severity, kind="stable").tolist()
    theirs = match_volume(scores, weights, periods, decided, order)
    how = "It flags as many rows as the model does" + (f" in each {period}" if period else "")
    if len(policy.pricing.priors) > 2:  # One score cannot say which class a row is of.
        theirs = np.where(theirs == policy.default, theirs, flags)
        how += ", and each gets the model's best flag for it"
    elif size > 2:
        how += ", as many for each action, with the gravest for the riskiest"
    return theirs, how + "."


def match_volume(
    scores: Floats, weights: Floats, periods: Ints, decided: Ints, order: Sequence[int]
) -> Ints:
    """In each period, as many rows for each decision as `decided` has, by falling score.

    `order` has the decisions from the most severe down. Equal scores come in random order.
    """
    ties = np.random.default_rng(0).random(len(scores))
    ranked, severity = np.lexsort((ties, -scores, periods)), np.argsort(order)[decided]
    own = np.lexsort((severity, periods))
    middles = np.cumsum(weights[ranked]) - weights[ranked] / 2
    theirs = np.empty_like(decided)
    places = np.searchsorted(np.cumsum(weights[own]), middles)
    theirs[ranked] = decided[own][places.clip(max=len(own) - 1)]
    return theirs


def _auc(scores: Floats, some: Floats, others: Floats) -> float:
    """The chance that one of some rows has a higher score than one of the others."""
    known = ~np.isnan(scores)
    places = np.unique(scores[known], return_inverse=True)[1]
    some, others = (np.bincount(places, x[known]).astype(np.float64) for x in (some, others))
    pairs = some.sum() * others.sum()
    return float(some @ (np.cumsum(others) - others / 2) / pairs) if pairs else 0.5
