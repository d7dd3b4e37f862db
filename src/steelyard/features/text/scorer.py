"""Scores for texts from linear models of their hashed n-grams."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from steelyard._support.state import require, require_array
from steelyard.estimator.folds import splits_of
from steelyard.features.text.characters import Characters, in_blocks
from steelyard.numerics.arrays import Flags, Floats, Ints
from steelyard.numerics.logistic import fit_logistic
from steelyard.numerics.ngrams import BUCKETS, Int32s
from steelyard.numerics.privacy import FEWEST_ROWS
from steelyard.numerics.sparse_linear import BinaryRows, Float32s

MOST_CLASSES = 50
_MOST_WEIGHTS = 1_000_000
_MOST_BUCKETS = 200_000
# Runs of characters are many, and would otherwise drown the words.
_WORD_EMPHASIS = 2.0
# How far an n-gram is scaled by its naive Bayes log ratio rather than by its IDF, and C. A
# close fit suits clean signals and a loose one noisy signals, so two classes get both.
_FOR_TWO_CLASSES, _FOR_MORE = ((0.0, 0.7), (1.0, 0.07)), ((0.5, 0.3),)


@dataclass(frozen=True, eq=False)
class Corpus:
    """Labelled texts as bags of n-grams. Feature j is `buckets[j]`, and the last is any other."""

    bags: BinaryRows
    buckets: Int32s
    codes: Ints
    weights: Floats
    folds: Ints
    #: The class that each classifier tells from the rest.
    classes: Ints

    @classmethod
    def of(
        cls, texts: Iterable[str], codes: Ints, weights: Floats, folds: Ints, most_grams: int
    ) -> Self:
        """Of the first texts, as many as have about `most_grams` n-grams between them."""
        parts, bounds, counts = [], [np.zeros(1, np.intp)], np.zeros(BUCKETS, np.int32)
        for block in in_blocks(texts):
            members, ends = block.bags()
            counts += BinaryRows(members, ends, BUCKETS).counts(np.arange(len(ends) - 1))
            parts.append(members)
            bounds.append(bounds[-1][-1] + ends[1:])
            if bounds[-1][-1] >= most_grams:
                break
        buckets = np.flatnonzero(counts >= FEWEST_ROWS).astype(np.int32)
        places = _places(buckets)
        for part in parts:
            part[:] = places[part]
        bags = BinaryRows(np.concatenate(parts), np.concatenate(bounds), len(buckets) + 1)
        read = slice(len(bags))
        return cls(bags, buckets, codes[read], weights[read], folds[read], scored_classes(codes))

    def fit(self, rows: Ints) -> tuple[Float32s, Floats]:
        """Terms and intercepts from these rows alone. An n-gram that few have is left out."""
        counts, codes, n_scores = self.bags.counts(rows), self.codes[rows], len(self.classes)
        counts[-1] = 0
        most = min(_MOST_BUCKETS, _MOST_WEIGHTS // n_scores)
        known = np.flatnonzero(counts >= FEWEST_ROWS)
        if len(known) > most:
            known = known[np.argpartition(-counts[known], most)[:most]]
        counts, scales = counts[known], np.zeros(self.bags.width)
        idf = 1 + np.log((1 + len(rows)) / (1 + counts))
        emphasis = np.where(self.buckets[known] % 2, 1.0, _WORD_EMPHASIS)
        terms = np.zeros((self.bags.width, n_scores, 2), np.float32)
        intercepts = np.zeros(n_scores)
        settings = _FOR_MORE * n_scores if np.ptp(self.classes) else _FOR_TWO_CLASSES
        for at, (code, (power, C)) in enumerate(zip(self.classes, settings, strict=True)):
            own = codes == code
            if own.any() and not own.all():
                ratio = _log_ratio(self.bags.counts(rows[own])[known], counts) if power else 1.0
                scales[known] = emphasis * ratio**power * idf ** (1 - power)
                penalties = C * _balanced(self.weights[rows], own)
                terms[:, at], intercepts[at] = self.bags.fit(rows, own, penalties, scales)
        return terms, intercepts


def scored_classes(codes: Ints) -> Ints:
    """The class of each score: twice the second of two, else each of the commonest once."""
    present, counts = np.unique(codes, return_counts=True)
    if len(present) <= 2:
        return np.repeat(present[-1], len(_FOR_TWO_CLASSES))
    return np.sort(present[np.argsort(-counts, kind="stable")[:MOST_CLASSES]])


def _log_ratio(own: Int32s, counts: Int32s) -> Floats:
    """The size of naive Bayes' log ratio (Wang and Manning, 2012), drawn towards 0 if rare."""
    share = (own.sum() + 1) / (counts.sum() + 2)
    return np.asarray(np.abs(np.log((own / share + 2) / ((counts - own) / (1 - share) + 2))))


def _neutral_score(scores: Floats, own: Flags) -> float:
    """The score that is as likely in the class as outside it, by a logistic regression."""
    if own.all() or not own.any():
        return 0.0
    weights = np.ones(len(own))
    fit = fit_logistic(scores[:, None], own.astype(np.intp), weights, 2, alpha=1e-2, tol=1e-4)
    slope, prior = fit.coef.item(), np.log(own.sum() / (~own).sum())
    low, high = sorted([scores[own].mean(), scores[~own].mean()])
    return float(np.clip((prior - fit.intercept.item()) / (slope or 1.0), low, high))


def _balanced(weights: Floats, own: Flags) -> Floats:
    sides = own.astype(np.intp)
    return np.asarray(weights * len(weights) / 2 / np.bincount(sides, weights)[sides])


def _places(buckets: Int32s) -> Int32s:
    places = np.full(BUCKETS, len(buckets), np.int32)
    places[buckets] = np.arange(len(buckets))
    return places


@dataclass(frozen=True, eq=False)
class TextScorer:
    """Linear classifiers over buckets of n-grams. It holds no word.

    Attributes
    ----------
    terms : (buckets + 1, scores, 2), from `BinaryRows.fit`. Any other bucket has the last.
    classes : the class that each classifier's score speaks for.
    blank : the scores of an empty text, which speak for no class.
    """

    buckets: Int32s
    terms: Float32s
    intercepts: Floats
    classes: Ints
    blank: Floats

    @classmethod
    def fit_transform(cls, corpus: Corpus, rows: Ints) -> tuple[Self, Floats]:
        """A scorer of these rows, and each one's scores from the other folds."""
        scores = np.zeros((len(rows), len(corpus.classes)))
        for train, held in splits_of(corpus.folds[rows]):
            terms, intercepts = corpus.fit(rows[train])
            scores[held] = corpus.bags.scores(rows[held], terms) + intercepts
        sides = corpus.codes[rows] == corpus.classes[:, None]
        blank = np.array(list(map(_neutral_score, scores.T, sides)))
        scores[np.diff(corpus.bags.bounds)[rows] == 0] = blank
        terms, intercepts = corpus.fit(rows)
        used = np.flatnonzero(terms[:, :, 0].any(axis=1) | terms[:, :, 1].any(axis=1))
        kept = terms[np.r_[used, -1]]
        return cls(corpus.buckets[used], kept, intercepts, corpus.classes, blank), scores

    @property
    def parts(self) -> tuple[str, ...]:
        return tuple(f"score {at + 1}" for at in range(len(self.classes)))

    @cached_property
    def places(self) -> Int32s:
        """Each bucket's row of `terms`."""
        return _places(self.buckets)

    def transform(self, texts: Characters) -> Floats:
        return self.scores(*texts.bags())

    def scores(self, buckets: Int32s, bounds: Ints) -> Floats:
        bags = BinaryRows(self.places.take(buckets), bounds, len(self.terms))
        scores = bags.scores(np.arange(len(bags)), self.terms) + self.intercepts
        return np.where(np.diff(bounds)[:, None] > 0, scores, self.blank)

    def _check_state(self) -> None:
        require_array(self.buckets, "a scorer's buckets", kind="i")
        require_array(self.classes, "a scorer's classes", kind="i")
        require_array(self.intercepts, "a scorer's intercepts", shape=self.classes.shape)
        require_array(self.blank, "a scorer's scores of no text", shape=self.classes.shape)
        shape = (len(self.buckets) + 1, len(self.classes), 2)
        require_array(self.terms, "a scorer's terms", shape=shape)
        require(
            ((self.buckets >= 0) & (self.buckets < BUCKETS)).all() and len(self.classes) > 0,
            "a scorer has classifiers, and buckets that exist",
        )
