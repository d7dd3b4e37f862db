"""The words of a text that are behind its score, to quote as reasons."""

import numpy as np

from steelyard.features.text.characters import Characters
from steelyard.features.text.scorer import TextScorer
from steelyard.numerics.arrays import Floats
from steelyard.numerics.ngrams import ALONE, LETTER, SPACE, find_grams, most_grams

_MOST_QUOTES, _MOST_WORDS, _LONGEST_QUOTE = 3, 12, 40
# Of the strongest word's attribution, what another needs to be quoted, or to join its quote.
_LEAST_SHARE, _SHARE_TO_JOIN = 0.25, 0.4


def quotes(scorer: TextScorer, text: str, stakes: Floats) -> list[str]:
    """Strongest first, as they are written. `stakes` is what the decision saves on each class."""
    directions = (scorer.classes == stakes.argmax()) * 1.0 - (scorer.classes == stakes.argmin())
    characters = Characters.of([text])
    types = characters.types.copy()
    is_apostrophe = characters.points[1:-1] == ord("'")
    types[1:-1][is_apostrophe & (types[:-2] == LETTER) & (types[2:] == LETTER)] = LETTER
    visible = types != SPACE
    starts = np.flatnonzero(visible & ((types == ALONE) | np.r_[True, types[:-1] < LETTER]))
    stops = np.flatnonzero(visible & ((types == ALONE) | np.r_[types[1:] < LETTER, True])) + 1
    if not len(starts):
        return []
    sums = np.r_[0, np.cumsum(_attributions(scorer, characters, directions))]
    attributions = sums[stops] - sums[starts]

    taken = np.zeros(len(starts), dtype=bool)
    found: dict[str, str] = {}
    for word in np.argsort(-attributions, kind="stable")[:_MOST_WORDS].tolist():
        if attributions[word] <= max(0, _LEAST_SHARE * attributions.max()):
            break
        if taken[word]:
            continue
        first = last = word
        joins = ~taken & (attributions > _SHARE_TO_JOIN * attributions[word])
        while first > max(0, word - 3) and joins[first - 1]:
            first -= 1
        while last < min(len(starts) - 1, word + 3) and joins[last + 1]:
            last += 1
        taken[first : last + 1] = True
        quote = " ".join(text[starts[first] : stops[last]].split())
        if len(quote) > _LONGEST_QUOTE:
            quote = text[starts[word] : stops[word]][:_LONGEST_QUOTE]
        found.setdefault(quote.casefold(), quote)
    return list(found.values())[:_MOST_QUOTES]


def _attributions(scorer: TextScorer, text: Characters, directions: Floats) -> Floats:
    """Each character's part of the score: an n-gram's is spread over all that spell it."""
    grams = np.empty((most_grams(len(text.points)), 3), np.int32)
    buckets, starts, stops = grams[: find_grams(text.points, text.types, grams)].T
    distinct, places, repeats = np.unique(buckets, return_inverse=True, return_counts=True)
    terms = scorer.terms[scorer.places[distinct]]
    lengths = np.sqrt(terms[:, :, 1].sum(axis=0, dtype=float))
    own = terms[:, :, 0] @ (directions / np.where(lengths > 0, lengths, 1)) / repeats
    visible = np.r_[0, np.cumsum(text.types != SPACE)]
    each = own[places] / np.maximum(1, visible[stops] - visible[starts])
    size = len(text.points) + 1
    return np.cumsum(np.bincount(starts, each, size) - np.bincount(stops, each, size))[:-1]
