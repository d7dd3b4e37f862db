"""The moves by which a member grows on a large table."""

from dataclasses import replace

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners.boosting import Boosting
from steelyard.auto.search.learners.member import Member
from steelyard.auto.search.learners.paths import NetworkPath
from steelyard.features.crosses import MOST_VALUES

_FIRST_CROSSES, _MOST_CROSSES = 8, 16
# A cross adds a feature for each class.
_MOST_CLASSES_TO_CROSS = 8
_MOST_LEAVES = 400
_SLOWEST_RATE = 0.02
_WIDEST = 256


def more_rows(member: Member, rows: Rows) -> Member | None:
    largest = int(rows.class_counts.max())
    if largest < 1.2 * member.most_rows:
        return None
    # A last step of a few rows would not be worth a trial of its own.
    most = largest if largest < 4.5 * member.most_rows else 3 * member.most_rows
    path = member.path
    path = replace(path, most_rounds=None) if isinstance(path, Boosting) else path
    return replace(member, most_rows=most, path=path)


def crossed(member: Member, rows: Rows) -> Member | None:
    most = 2 * member.most_crosses or _FIRST_CROSSES
    if most > _MOST_CROSSES or rows.n_classes > _MOST_CLASSES_TO_CROSS or rows.matrix.shape[1] < 2:
        return None
    return replace(member, most_crosses=most) if _has_a_category(rows) else None


def _has_a_category(rows: Rows) -> bool:
    """Or a number with few values. Trees cross flags and quantities well enough themselves."""
    stride = min(len(rows) // 2000, rows.matrix.size // 500_000) or 1
    sample = np.sort(rows.matrix[::stride], axis=0)
    distinct = 1 + np.count_nonzero(sample[1:] > sample[:-1], axis=0)
    return bool(((distinct > 3) & ((rows.level_counts > 0) | (distinct <= MOST_VALUES))).any())


def deeper(member: Member, rows: Rows) -> Member | None:
    path = member.path
    if not isinstance(path, Boosting) or (leaves := round(2.5 * path.leaves)) > _MOST_LEAVES:
        return None
    path = replace(path, leaves=leaves, most_depth=-1, most_rounds=None)
    return replace(member, path=path, pace=member.pace.times(1.6))


def slower(member: Member, rows: Rows) -> Member | None:
    path = member.path
    if not isinstance(path, Boosting) or path.rate / 2 < _SLOWEST_RATE:
        return None
    pace = replace(member.pace, extra_stages=member.pace.extra_stages + 2)  # Twice the rounds.
    return replace(member, path=replace(path, rate=path.rate / 2, most_rounds=None), pace=pace)


def wider(member: Member, rows: Rows) -> Member | None:
    path = member.path
    if not isinstance(path, NetworkPath) or path.width >= _WIDEST:
        return None
    path = replace(path, width=2 * path.width, length=1.5 * path.length)
    return replace(member, path=path, pace=member.pace.times(3))
