"""What it does to a comparison that a refused row never shows how it would have ended."""

from dataclasses import dataclass

import numpy as np

from steelyard.decisions.policy import Policy
from steelyard.numerics.arrays import Floats, Ints

#: Warnings, and whether the refusals are missing from the comparison.
Doubts = tuple[list[str], bool]

_FEWEST_TO_TELL = 30
_CLEARLY_ABOVE = 0.65
_ON_TOP = (
    "The figure is therefore what the model adds on top of the rule, among the rows that the rule "
    "let through. It may overstate the saving from replacing the rule, which gets no credit for "
    "the losses that it stopped. To judge that, let a small random share of refusals through."
)


@dataclass(frozen=True, eq=False)
class Outcomes:
    """For each value of a column, its rows of the usual class, of any other, and with no label."""

    usual: Floats
    sought: Floats
    unknown: Floats

    @property
    def rows(self) -> Floats:
        return self.usual + self.sought + self.unknown


def chance_above(scores: Floats, some: Floats, others: Floats) -> float:
    """The chance that one of some rows has a higher score than one of the others."""
    known = ~np.isnan(scores)
    places = np.unique(scores[known], return_inverse=True)[1]
    some, others = (np.bincount(places, x[known]).astype(np.float64) for x in (some, others))
    pairs = some.sum() * others.sum()
    return float(some @ (np.cumsum(others) - others / 2) / pairs) if pairs else 0.5


def doubts_of_score(name: str, risks: Floats, outcomes: Outcomes) -> Doubts:
    unknown, labelled = outcomes.unknown.sum(), outcomes.usual + outcomes.sought
    if (
        unknown < _FEWEST_TO_TELL
        or chance_above(risks, outcomes.unknown, labelled) < _CLEARLY_ABOVE
    ):
        return [], False
    return [
        f"The {unknown:,.0f} rows with no outcome lie at the risky end of {name!r}, as its "
        "refusals would. They are left out, so the score is judged only on the rows that it let "
        "through, where it tells least. That may overstate the saving against it."
    ], True


def doubts_of_decisions(name: str, decided: Ints, policy: Policy, outcomes: Outcomes) -> Doubts:
    refused = decided != policy.pricing.default
    total, unknown = outcomes.rows[refused].sum(), outcomes.unknown[refused].sum()
    if not total:
        return [
            f"{name!r} refuses no row here, as if its refusals had been removed for having no "
            f"outcome. {_ON_TOP}"
        ], True
    if not unknown:
        return _one_outcome(name, np.where(refused, decided, -1), policy, outcomes), False
    elsewhere = outcomes.unknown[~refused].sum() / max(outcomes.rows[~refused].sum(), 1)
    counts = []
    for at in np.unique(decided[refused]):
        rows, lacking = (x[decided == at].sum() for x in (outcomes.rows, outcomes.unknown))
        if lacking > rows * (min(2 * elsewhere, (1 + elsewhere) / 2) + 0.02):
            action = str(policy.pricing.costs.decisions[at])
            counts.append(f"{lacking:,.0f} of the {rows:,.0f} rows that {name!r} gave {action!r}")
    if counts:
        return [f"{' and '.join(counts)} have no outcome, and are left out. {_ON_TOP}"], True
    return [
        f"{unknown:,.0f} of the {total:,.0f} rows that {name!r} refused have no outcome. They are "
        "left out, as are other rows without one."
    ], False


def _one_outcome(name: str, refusals: Ints, policy: Policy, outcomes: Outcomes) -> list[str]:
    """Refusals that all have one label were probably never observed."""
    costs, found = policy.pricing.costs, []
    label = repr(str(costs.labels[policy.usual]))
    rate = outcomes.sought.sum() / (outcomes.sought + outcomes.usual).sum()
    for at in np.unique(refusals[refusals >= 0]):
        usual, sought = (x[refusals == at].sum() for x in (outcomes.usual, outcomes.sought))
        rows = f"the {usual + sought:,.0f} rows that {name!r} gave {str(costs.decisions[at])!r}"
        if not sought and usual * rate >= 3:
            found.append(
                f"All of {rows} are {label}. If they have no real outcome, each counts as a false "
                "alarm, which overstates the saving against the rule: leave their labels empty."
            )
        elif not usual and sought >= _FEWEST_TO_TELL:
            found.append(
                f"None of {rows} is {label}. If the refusal gave them their label, the rule cannot "
                "be wrong, which understates the saving against it: leave their labels empty."
            )
    return found
