"""Hashed n-grams of words and characters, from code points.

A saved model holds these hashes, so any change to them needs a new format of the model file.
"""

import numpy as np
from numpy.typing import NDArray

from steelyard.numerics.arrays import Ints
from steelyard.numerics.compiled import compiled

Int32s = NDArray[np.int32]

#: Words fall in the even buckets and runs of characters in the odd ones.
BUCKETS = 1 << 21
#: A character's type. One that stands `ALONE` is a word: an ideograph, an emoji, a comma.
SPACE, ALONE, LETTER, DIGIT = range(4)
#: Words are read to the end of a text, and runs of characters only this far.
SPELLED = 1500
_LONGEST_RUN = 5
_WORD, _PAIR, _SHAPE, _WHOLE, _RUN = (np.uint64(0x9E3779B97F4A7C15 >> at) for at in range(5))


@compiled(inline="always")
def _mixed(state: np.uint64, value: int) -> np.uint64:
    state = (state ^ np.uint64(value)) * np.uint64(0xD6E8FEB86659FD93)
    return state ^ (state >> np.uint64(32))


@compiled(inline="always")
def _put(grams: Int32s, at: int, state: np.uint64, odd: int, start: int, stop: int) -> int:
    grams[at, 0] = np.int64(_mixed(state, 0) >> np.uint64(44)) * 2 + odd
    grams[at, 1], grams[at, 2] = start, stop
    return at + 1


@compiled
def most_grams(length: int) -> int:
    return 3 * length + 1 + (_LONGEST_RUN - 1) * (min(length, SPELLED) + 2)


@compiled
def find_grams(points: Int32s, types: NDArray[np.uint8], grams: Int32s) -> int:
    """Fill rows of `grams` with the bucket, start and stop of a text's n-grams, and count them."""
    count = _find_words(points, types, grams)
    return _find_runs(points[:SPELLED], types, grams, count) if count else 0


@compiled
def _find_words(points: Int32s, types: NDArray[np.uint8], grams: Int32s) -> int:
    """Each word, each pair of words, the shape of each word with a digit, and the whole text."""
    count = stop = start_before = 0
    before, whole = _PAIR, _WHOLE
    while stop < len(points):
        start, stop = stop, stop + 1
        if types[start] == SPACE:
            continue
        while types[start] >= LETTER and stop < len(points) and types[stop] >= LETTER:
            stop += 1
        word, shape, has_digit = _WORD, _SHAPE, False
        for at in range(start, stop):
            word, shape = _mixed(word, points[at]), _mixed(shape, types[at])
            has_digit |= types[at] == DIGIT
        count = _put(grams, count, word, 0, start, stop)
        count = _put(grams, count, _mixed(before, word), 0, start_before, stop)
        if has_digit:
            count = _put(grams, count, shape, 0, start, stop)
        before, whole, start_before = _mixed(_PAIR, word), _mixed(whole, word), start
    return _put(grams, count, whole, 0, 0, len(points)) if count else 0


@compiled
def _find_runs(points: Int32s, types: NDArray[np.uint8], grams: Int32s, count: int) -> int:
    """Runs of 2 to 5 characters within a word and the spaces round it."""
    for start in range(-1, len(points)):
        state = _mixed(_RUN, 32 if start < 0 else points[start])
        for at in range(start + 1, min(start + _LONGEST_RUN, len(points) + 1)):
            is_space = at == len(points) or types[at] == SPACE
            if is_space and at == start + 1 and (start < 0 or types[start] == SPACE):
                break
            state = _mixed(state, 32 if is_space else points[at])
            count = _put(grams, count, state, 1, max(start, 0), min(at + 1, len(points)))
            if is_space:
                break
    return count


@compiled
def find_bags(points: Int32s, types: NDArray[np.uint8], bounds: Ints) -> tuple[Int32s, Ints]:
    """The distinct buckets of each text between `bounds`, and the bounds of those."""
    sizes = np.array([most_grams(length) for length in np.diff(bounds)])
    grams, buckets = np.empty((sizes.max(), 3), np.int32), np.empty(sizes.sum(), np.int32)
    ends, seen, filled = np.zeros(len(bounds), np.int64), np.zeros(BUCKETS // 8, np.uint8), 0
    for text in range(len(sizes)):
        start, stop = bounds[text], bounds[text + 1]
        for at in range(find_grams(points[start:stop], types[start:stop], grams)):
            bucket = grams[at, 0]
            if not seen[bucket >> 3] & (1 << (bucket & 7)):
                seen[bucket >> 3] |= 1 << (bucket & 7)
                buckets[filled] = bucket
                filled += 1
        for at in range(ends[text], filled):
            seen[buckets[at] >> 3] = 0
        ends[text + 1] = filled
    return buckets[:filled].copy(), ends
