"""Monotone constraints: from the user's columns to a sign for each feature, and who keeps them."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from steelyard._support.frames import column_names, find_columns
from steelyard.auto.fitted import FittedModel
from steelyard.auto.search.learners import BLENDED
from steelyard.auto.search.learners.member import Member
from steelyard.decisions.pricing import default_class
from steelyard.errors import InputError, listed, warn
from steelyard.estimator.base import Training
from steelyard.numerics.arrays import Ints


def feature_signs(model: FittedModel, training: Training) -> Ints:
    """For each feature, 1 if the second class's probability may only rise with it, -1, or 0."""
    schema, directions = model.schema_, _directions(model.monotone, training)
    signs = np.zeros(len(schema.columns), np.intp)
    for at, column in enumerate(schema.columns):
        signs[at] = directions.get(column.name, 0)
        if signs[at] and not column.is_amount:
            raise InputError(
                f"Column {column.name!r} is of the kind {column.kind}, and only a number can be "
                "held increasing or decreasing. Write it as numbers in the order that you mean, "
                "or leave it unconstrained."
            )
    features = model.recipe_.features if model.recipe_ else ()
    rising = np.array([directions.get(x.column, 0) * x.rises_with_row for x in features], np.intp)
    negative = default_class(model.pricing_.costs, model.pricing_.priors)
    # The constraint is on the class that is flagged, which may be the first.
    return np.asarray(np.r_[signs[schema.sources], rising] * (1 if negative == 0 else -1))


def _directions(monotone: Any, training: Training) -> dict[str, int]:
    if monotone is None:
        return {}
    if not isinstance(monotone, Mapping):
        raise InputError('monotone must be a dict such as {"missed_payments": 1, "income": -1}.')
    for name, direction in monotone.items():
        if not np.isscalar(direction) or direction not in (1, -1, 0):
            raise InputError(
                f"monotone takes 1 for increasing and -1 for decreasing, but {name!r} has "
                f"{direction!r}."
            )
    if any(monotone.values()) and len(training.classes) > 2:
        raise InputError(
            f"Increasing and decreasing columns need two classes, and there are "
            f"{len(training.classes)}: no one probability is the risk. Merge the classes into "
            "two, or leave the columns unconstrained."
        )
    names = column_names(training.table)
    wanted = [names[x] if x in range(len(names)) else str(x) for x in monotone]
    places = find_columns(wanted, names, "which is to be increasing or decreasing")
    directions: dict[str, int] = {}
    for at, direction in zip(places, monotone.values(), strict=True):
        if directions.setdefault(names[at], int(direction)) != direction:
            raise InputError(f"Column {names[at]!r} cannot be both increasing and decreasing.")
    return directions


def members_keeping(signs: Ints, members: tuple[Member, ...]) -> tuple[Member, ...]:
    """The members that follow these signs exactly."""
    if not signs.any():
        return members
    able = tuple(member for member in members if member.monotone)
    if not able:
        raise InputError(
            f"Method {members[0].name!r} cannot hold a column increasing or decreasing. Use the "
            f"blend, or one of {listed(member.name for member in BLENDED if member.monotone)}."
        )
    if own := [member.name for member in members if member.is_own]:
        warn(f"Left out of the search: {listed(own)}, which may break the monotone constraints.")
    return able
