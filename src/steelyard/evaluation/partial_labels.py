"""Selective labels: outcomes that are known only where the decision let them be seen.

A fraud team learns the outcome of what it flagged, and a lender of what it approved. The rows are
grouped by the decision that was acted on, and each group's labels are used in one of three ways:
all of them, those of a random audit alone, or none.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy

from steelyard._support.names import ANSWERS, fold, locate_one
from steelyard.decisions.policy import Policy
from steelyard.decisions.results import added_by_predict
from steelyard.errors import InputError
from steelyard.evaluation.rows import LabelledRows
from steelyard.numerics.arrays import Floats, Ints

COMPLETE, AUDITED, SELECTIVE = "complete", "audited", "selective"
HOW_TO_AUDIT = (
    "decide with --audit 2%, find out the outcome of each row that it marks, and give that output "
    "back with its `decision` and `audit` columns."
)

_SIGNIFICANCE = 1e-4
# A decision's labelled share, against the best-labelled decision's, below which its labels are
# weighed up; are selective, or give way to an audit's; and are no sample, but complaints or such.
_UNEVEN, _SELECTIVE, _NO_SAMPLE = 0.9, 2 / 3, 0.2
# Labels were filled in if a class has under a twentieth of at least this many expected rows.
# Doubting them wrongly costs little where an audit can take their place.
_FEWEST_EXPECTED, _FEWEST_EXPECTED_BESIDE_AN_AUDIT, _FEW = 12, 3, 0.05
_RISK_EDGES = 1 / (1 + np.exp(-np.arange(-10, 10, 0.25)))
# With this many audited rows of the rarer outcome, the audit and the old model get equal say.
_AS_GOOD_AS_THE_MODEL = 20
_NOT_DECIDED, _OTHER_DECISION = -1, -2


@dataclass(frozen=True, eq=False)
class LabelCoverage:
    """Which labels can be used, and for how many rows each then stands.

    Attributes
    ----------
    kind : `complete` (labels may be missing, but hardly by decision), `audited` or `selective`.
    weights : (decisions + 1, 2), for a label that is not and that is audited; 0 if it is not used.
        The last entry is for rows of which it is known that the model did not decide them.
    unseen : the decisions that have rows without any label to use, or whose rows were removed.
    findings : what was noticed, in sentences.
    counts_all : whether rows without a label count too. If not, they are left out.
    """

    kind: str
    weights: Floats
    unseen: tuple[int, ...] = ()
    findings: tuple[str, ...] = ()
    counts_all: bool = True

    @classmethod
    def of(
        cls,
        policy: Policy,
        batches: Iterable[LabelledRows],
        flagged_share: float | None = None,
        is_calibrated: bool = True,
    ) -> "LabelCoverage":
        """`flagged_share` is the fit's. On its own training rows a model is not calibrated."""
        names = [f"decided {str(x)!r}" for x in policy.pricing.costs.decisions] + ["not decided"]
        sums, worth_flagging = _sums(policy, batches)
        totals = sums.sum(axis=2)
        rows, labelled, positives, _ = np.moveaxis(totals, -1, 0)
        weights, kinds, unseen, findings = np.ones_like(rows), set(), [], []
        for at in np.flatnonzero(rows.sum(axis=1)).tolist():
            total, audited = rows[at].sum(), labelled[at, 1]
            share = _labelled_share(rows, labelled, at)
            is_random = _is_random(rows, at)
            filled_in = is_calibrated and at < len(names) - 1 and _filled_in(sums, at, names[at])
            if filled_in:
                findings.append(filled_in)
            elif share < _UNEVEN:
                lacking = total - labelled[at].sum()
                findings.append(
                    f"{lacking:,.0f} of the {total:,.0f} rows {names[at]} have no label."
                )
            is_hand_picked = not (is_random or labelled[at, 0])
            if is_hand_picked:
                findings.append(
                    f"{rows[at, 1] / total:.0%} of the rows {names[at]} are marked as audited, "
                    "which is no random draw. Keep the rows that have no label too."
                )
            if audited and is_random and (filled_in or share < _SELECTIVE):
                kinds.add(AUDITED)
                weights[at] = 0, total / audited
                findings.append(
                    f"The {audited:,.0f} audited ones, with {positives[at, 1]:,.0f} "
                    "positive among them, stand for them all."
                )
            elif filled_in or share < _NO_SAMPLE or is_hand_picked:
                unseen.append(at)
                weights[at] = 0
            elif labelled[at].any():
                weights[at] = total / labelled[at].sum()
                kinds.add(SELECTIVE if share < _SELECTIVE else COMPLETE)
        if not findings and flagged_share is not None:
            removed = _removed(policy, totals, worth_flagging, flagged_share)
            unseen, findings = [*unseen, *removed], list(removed.values())
        if unseen or (SELECTIVE in kinds and AUDITED not in kinds):
            return cls(SELECTIVE, weights, tuple(unseen), tuple(findings))
        if findings:
            return cls(AUDITED if AUDITED in kinds else COMPLETE, weights, (), tuple(findings))
        return cls(COMPLETE, np.ones_like(weights), counts_all=False)

    @property
    def is_extrapolated(self) -> bool:
        """Whether rows without a label count, though no audit vouches for them."""
        return self.kind == SELECTIVE and self.counts_all

    @property
    def warnings(self) -> list[str]:
        if self.kind != SELECTIVE:
            return []
        found = " ".join(self.findings)
        return [f"The labels follow the decisions. {found} To measure the cost, {HOW_TO_AUDIT}"]

    def weigh(self, rows: LabelledRows) -> LabelledRows:
        """The rows with their `label_weights`."""
        known = rows.codes >= 0
        if not self.findings and known.all():
            return rows
        chances = self.weights[_acted(rows, len(self.weights) - 1)]
        weighed = replace(
            rows,
            codes=np.maximum(rows.codes, 0),
            label_weights=chances[np.arange(len(rows)), _audited(rows)] * known,
            stands_for=chances.max(axis=1),
        )
        return weighed if self.counts_all else weighed.observed()

    def refuse_unseen(self, verb: str) -> None:
        """For work that would learn from one side of the decisions, and so do harm."""
        if self.unseen:
            raise InputError(
                f"The labels follow the decisions. {' '.join(self.findings)} To {verb} on them "
                f"would teach the model its own mistakes. Instead, {HOW_TO_AUDIT}",
                code="selective_labels",
            )


class MappedBatches:
    """Batches that can be read several times, each through a function such as `weigh`."""

    def __init__(
        self, batches: Iterable[LabelledRows], weigh: Callable[[LabelledRows], LabelledRows]
    ) -> None:
        self._batches, self._weigh = batches, weigh

    def __iter__(self) -> Iterator[LabelledRows]:
        return map(self._weigh, self._batches)


def read_marks(table: pd.DataFrame, decisions: Sequence[Any]) -> dict[str, Any]:
    """The fields `audit` and `acted` of rows that came back with the columns of `predict`."""
    added, marks = added_by_predict(list(table.columns)), {}
    if "audit" in added:
        places, texts = pd.factorize(table["audit"])
        answers = [ANSWERS.get(fold(text).removesuffix(".0"), False) for text in texts]
        marks["audit"] = np.array([*answers, False])[places]
    if added:
        places, texts = pd.factorize(table["decision"])
        found = [locate_one(text, decisions) if fold(text) else _NOT_DECIDED for text in texts]
        known = [_OTHER_DECISION if at is None else at for at in found]
        marks["acted"] = np.array([*known, _NOT_DECIDED])[places]
    return marks


def imputed_labels(rows: LabelledRows) -> tuple[Ints, Floats]:
    """A class and a weight for each of some weighed rows, for learners that need them all.

    Rows without a label get one drawn from their probabilities. The more rare outcomes the audit
    has seen, the more of those rows' weight goes to the audited ones.
    """
    assert rows.label_weights is not None
    is_known, is_sampled = rows.label_weights > 0, rows.label_weights > 1
    rare = is_sampled.sum() - np.bincount(rows.codes[is_sampled], minlength=1).max()
    trust = rare / (rare + _AS_GOOD_AS_THE_MODEL)
    draws = np.random.default_rng(0).random((len(rows), 1))
    drawn = (draws > rows.probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)
    weights = rows.weights * (trust * rows.label_weights + 1 - trust)
    return np.where(is_known, rows.codes, drawn), weights


def _acted(rows: LabelledRows, n_decisions: int) -> Ints:
    if rows.acted is None:
        return rows.decided
    acted = np.where(rows.acted == _OTHER_DECISION, rows.decided, rows.acted)
    return np.where(acted == _NOT_DECIDED, n_decisions, acted)


def _audited(rows: LabelledRows) -> Ints:
    return np.zeros(len(rows), np.intp) if rows.audit is None else rows.audit.astype(np.intp)


def _sums(policy: Policy, batches: Iterable[LabelledRows]) -> tuple[Floats, float]:
    """By decision, audit mark and band of risk: the rows, those with a label, and the positive
    and the expected ones among those. Also the rows that were or could be flagged."""
    n_decisions = len(policy.pricing.costs.decisions)
    shape, flagged = (n_decisions + 1, 2, len(_RISK_EDGES) + 1), 0.0
    sums = np.zeros((4, np.prod(shape)))
    for rows in batches:
        risks, labelled = rows.risks(policy.negative), rows.weights * (rows.codes >= 0)
        acted, bands = _acted(rows, n_decisions), np.searchsorted(_RISK_EDGES, risks)
        places = np.ravel_multi_index((acted, _audited(rows), bands), shape)
        positives = labelled * (rows.codes != policy.negative)
        columns = rows.weights, labelled, positives, labelled * risks
        sums += [np.bincount(places, x, sums.shape[1]) for x in columns]
        flags = policy.expected(rows).gains > 0 if rows.acted is None else acted != policy.default
        flagged += float(rows.weights[flags].sum())
    return sums.T.reshape(*shape, 4), flagged


def _is_random(rows: Floats, at: int) -> bool:
    """Whether the other decisions' rows were audited as often as this one's."""
    others = np.delete(rows[:-1], at, axis=0).sum(axis=0) if at < len(rows) - 1 else np.zeros(2)
    if not (others.any() and rows[at, 1]):
        return True
    p_value = _fisher_p_value(others[1], others.sum(), rows[at, 1], rows[at].sum())
    return bool(p_value > _SIGNIFICANCE**2)


def _labelled_share(rows: Floats, labelled: Floats, at: int) -> float:
    """Of a decision's unaudited rows, against the best part's that is better beyond chance."""
    own, size = labelled[at, 0], rows[at, 0]
    if own == size:
        return 1.0
    others, sizes = labelled[labelled > 0], rows[labelled > 0]
    is_better = _fisher_p_value(own, size, others, sizes) < _SIGNIFICANCE
    return float(own / size / (others / sizes)[is_better].max()) if is_better.any() else 1.0


def _fisher_p_value(hits: float, rows: float, other_hits: Floats, other_rows: Floats) -> Floats:
    """The chance of so few hits, if both sets of rows have one rate."""
    counts = hits, rows + other_rows, hits + other_hits, rows
    return np.asarray(scipy.stats.hypergeom.cdf(*(np.round(np.asarray(x)) for x in counts)))


def _filled_in(sums: Floats, at: int, name: str) -> str:
    """A sentence if a decision's unaudited rows were given one label unseen; else nothing."""
    _, labelled, positives, expected = np.moveaxis(sums, -1, 0)
    negatives = (x[..., ::-1] for x in (labelled - positives, labelled - expected, labelled))
    sides = {"positive": (positives, expected, labelled), "negative": tuple(negatives)}
    for side, (observed, predicted, rows) in sides.items():
        # A class may have become rare, or the model too timid. Then the other decisions' rows
        # that are least likely to be of that class fall short of the model's expectation too.
        others = [np.delete(x[:-1], at, axis=0).sum(axis=(0, 1)) for x in (observed, predicted)]
        least_likely = np.cumsum(others[1]) - others[1] < max(others[1].sum() / 10, 5)
        found, foreseen = (x[least_likely].sum() + 1 for x in others)
        (own, audited), (size, audit_size) = observed[at].sum(axis=1), rows[at].sum(axis=1)
        by_model = predicted[at, 0].sum()
        likely = by_model * min(1.0, found / foreseen)
        fewest = _FEWEST_EXPECTED_BESIDE_AN_AUDIT if audit_size else _FEWEST_EXPECTED
        if (likely >= fewest and own <= _FEW * likely) or (
            audited and size and _fisher_p_value(own, size, audited, audit_size) < _SIGNIFICANCE
        ):
            return (
                f"{own:,.0f} of the {size:,.0f} labels of rows {name} are {side}, where the "
                f"model expects {by_model:,.0f}, as if they had been filled in unchecked."
            )
    return ""


def _removed(
    policy: Policy, totals: Floats, flagged: float, flagged_share: float
) -> dict[int, str]:
    """The side of the decisions whose rows were taken out of the table, if one was.

    A broken column can also put all rows on one side, but then the labels belie the model.
    """
    rows, labelled, positives, expected = totals.sum(axis=(0, 1))
    prior = 1 - policy.pricing.priors[policy.negative]
    if not (labelled and expected / 2 - 2 <= positives <= 1.5 * expected + 2):
        return {}
    if flagged == rows and expected > 1.5 * prior * labelled:
        absent, share, side = policy.default, 1 - flagged_share, "passes"
    elif not flagged and max(expected, positives) < prior * labelled:
        absent, share, side = int(policy.default == 0), flagged_share, "flags"
    else:
        return {}
    if share * rows < 2 * _FEWEST_EXPECTED:
        return {}
    finding = f"The table has no row that the model {side}, where {share:.1%} are expected, as if "
    return {absent: finding + "those had been removed."}
