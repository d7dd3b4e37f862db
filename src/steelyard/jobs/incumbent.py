"""The rule in use today, read from a column of its decisions or of its score."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from steelyard._support.names import fold, locate
from steelyard.decisions.policy import Policy
from steelyard.errors import InputError, did_you_mean, listed
from steelyard.jobs.partial_labels import (
    Outcomes,
    chance_above,
    doubts_of_decisions,
    doubts_of_score,
)
from steelyard.jobs.survey import Survey
from steelyard.numerics.arrays import Floats, Ints
from steelyard.values.series import as_floats

_ANSWERS = dict.fromkeys(("1", "yes", "y", "true", "t"), 1) | dict.fromkeys(
    ("0", "no", "n", "false", "f"), 0
)
_MOST_SPELLINGS = 1000
_GAP = -1


@dataclass(frozen=True, eq=False)
class Incumbent:
    """For each of the survey's values and for a gap: a decision, or else a score.

    A higher score is flagged sooner. `is_partial` says that the rule's refusals have no outcome.
    """

    survey: Survey
    decided: Ints | None = None
    scores: Floats | None = None
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    is_partial: bool = False


@dataclass(frozen=True, eq=False)
class RuleColumn:
    """What a column's values are: `decisions`, `labels`, `answers` (1 for yes) or `scores`.

    Decisions and labels are positions among `names`.
    """

    survey: Survey
    kind: str
    values: np.ndarray
    names: Sequence[Any] = ()

    @classmethod
    def of(
        cls, survey: Survey, labels: Sequence[Any], actions: Sequence[Any] | None
    ) -> "RuleColumn":
        """Refuses values that are none of those, which a fit needs to know before its search."""
        decisions, name = actions or labels, survey.name
        texts = [str(x) for x in survey.values[:_MOST_SPELLINGS]]
        if not any(map(fold, texts)):
            raise InputError(f"The incumbent {name!r} is empty in every row.")
        for kind, names, found in (
            ("decisions", decisions, _among(texts, decisions)),
            ("labels", labels, _among(texts, labels)),
            ("answers", (), [_ANSWERS.get(fold(x)) for x in texts]),
        ):
            found = [at if fold(x) else _GAP for x, at in zip(texts, found, strict=True)]
            if None in found or len(texts) < len(survey.values):
                continue
            if kind == "answers" and len(decisions) > 2:
                raise InputError(
                    f"The incumbent {name!r} holds {listed(texts)}, which does not say which of "
                    f"{listed(decisions)} a row got. Write those names in it."
                )
            return cls(survey, kind, np.array([*found, _GAP]), names)
        try:
            return cls(survey, "scores", np.r_[as_floats(survey.values, name), np.nan])
        except InputError:
            raise _unknown_values(name, texts, decisions) from None

    def under(self, policy: Policy) -> Incumbent:
        survey, usual = self.survey, str(policy.pricing.costs.labels[policy.usual])
        outcomes = Outcomes(
            survey.rows(survey.classes == usual),
            survey.rows(pd.notna(survey.classes) & (survey.classes != usual)),
            survey.rows(pd.isna(survey.classes)),
        )
        if self.kind == "scores":
            return _of_scores(survey, self.values, outcomes, policy)
        names, default = policy.pricing.costs.decisions, policy.default
        gaps, decided, notes = self.values == _GAP, self.values, []
        if self.kind == "decisions":
            decided = np.array(locate(self.names, names))[decided]
        elif self.kind == "labels":
            classes = np.array(locate(self.names, policy.pricing.costs.labels))
            decided = np.array(policy.pricing.fitting)[classes[decided]]
            notes.append(f"Each label in {survey.name!r} is read as the action that suits it.")
        else:
            answers = np.maximum(self.values, 0)
            yes = int(not _means_accepted(answers, outcomes))
            decided = np.where(answers == yes, 1 - default, default)
            notes.append(
                f"In {survey.name!r}, {('no (0)', 'yes (1)')[yes]} is read as the decision "
                f"{str(names[1 - default])!r}."
            )
        if self.kind != "answers":
            decided = np.where(gaps, default, decided)
        if empty := survey.rows()[gaps].sum():
            notes.append(
                f"{survey.name!r} is empty in {empty:,.0f} rows, which are read as "
                f"{str(names[decided[-1]])!r}."
            )
        doubts, is_partial = doubts_of_decisions(survey.name, decided, policy, outcomes)
        flags = (decided != default).astype(np.intp)
        if not flags[outcomes.rows > 0].all() and _means_accepted(flags, outcomes):
            doubts.append(
                f"{survey.name!r} flags most rows, and the safer ones. Its values are read as the "
                f"decisions {listed(names)}; if they mean the reverse, swap them."
            )
        return Incumbent(survey, decided, None, notes, doubts, is_partial)


def _among(texts: list[str], names: Sequence[Any]) -> list[int | None]:
    return [locate([text], names)[0] for text in texts]


def _unknown_values(name: str, texts: list[str], decisions: Sequence[Any]) -> InputError:
    found = _among(texts, decisions)
    odd = [x for x, at in zip(texts, found, strict=True) if at is None and fold(x)]
    words = [x for x in odd if pd.isna(pd.to_numeric(fold(x), errors="coerce"))]
    odd = [x for x in words if fold(x) not in _ANSWERS] or odd or texts
    return InputError(
        f"The incumbent {name!r} holds {listed(odd, 4)}.{did_you_mean(odd[0], decisions)} It must "
        f"hold either decisions ({listed(decisions)}"
        + (", or yes and no for a flag" if len(decisions) == 2 else "")
        + ") or a score in numbers. Correct those values, or name the actions in a costs file."
    )


def _means_accepted(answers: Ints, outcomes: Outcomes) -> bool:
    """Whether yes is for most rows, and clearly for the safer ones, as in a column `approved`."""
    rows = outcomes.rows
    yes, no = rows[answers == 1].sum(), rows[answers == 0].sum()
    if not 0 < no < yes:
        return bool(yes and not no)
    safe = [outcomes.usual[answers == x].sum() for x in (1, 0)]
    pooled = sum(safe) / (yes + no)
    spread = np.sqrt(pooled * (1 - pooled) * (1 / yes + 1 / no))
    return bool(safe[0] / yes - safe[1] / no > 2 * spread)


def _of_scores(survey: Survey, scores: Floats, outcomes: Outcomes, policy: Policy) -> Incumbent:
    name, sign = (
        survey.name,
        1 if chance_above(scores, outcomes.sought, outcomes.usual) >= 0.5 else -1,
    )
    if len(np.unique(scores[~np.isnan(scores)])) < 2:
        raise InputError(
            f"The incumbent {name!r} holds one number in every row, so it is neither a score nor "
            "one of the decisions. Name a column that tells rows apart."
        )
    end = "highest" if sign > 0 else "lowest"
    notes = [f"{name!r} is read as a score whose {end} values are flagged first."]
    if empty := survey.rows()[np.isnan(scores)].sum():
        notes.append(f"It is empty in {empty:,.0f} rows, which come last.")
    oriented = np.where(np.isnan(scores), -np.inf, sign * scores)
    risks = sign * scores * (1 if policy.default == policy.pricing.default else -1)
    return Incumbent(survey, None, oriented, notes, *doubts_of_score(name, risks, outcomes))
