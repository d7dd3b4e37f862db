"""Which columns are text, given what the user said and what their names suggest."""

from dataclasses import replace
from typing import Any

from steelyard._support.frames import select_columns, to_pandas
from steelyard.auto.validation.fields import Field
from steelyard.errors import InputError
from steelyard.features.kinds import Category, Column, Text
from steelyard.features.text.prose import are_names
from steelyard.features.text.unlabelled import Fingerprint


def as_text_or_not(column: Column, features: Any, at: int, is_named: bool, recurs: bool) -> Column:
    """Until the search reads it, a text only tells one row from another."""
    if not (is_named or isinstance(column, Text)):
        return column
    cells = to_pandas(select_columns(features, [at])).iloc[:, 0]
    if is_named and recurs:
        raise InputError(f"{column.name!r} cannot be named by both text and recurring. Choose one.")
    if is_named and column.reads != Text.reads and cells.notna().any():
        raise InputError(f"{column.name!r} is named as text, but holds {column.reads}s, not words.")
    # A customer's name must not be learnt by heart: as a category, it is checked as an id is.
    if not is_named and (
        recurs or (Field.of(column, cells[:0]).named_as_individual and are_names(cells))
    ):
        return replace(Category.fit(column.name, cells), habits=column.habits)
    return Text(column.name, Fingerprint(), habits=column.habits)
