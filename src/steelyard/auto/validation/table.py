"""The training table while it is being checked: what is left of it, and what was chosen."""

import shlex
from dataclasses import replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from steelyard._support.frames import column_at, column_names, select_columns, to_pandas
from steelyard._support.names import find_spellings
from steelyard.auto.validation.fields import Field
from steelyard.auto.validation.label_tests import labels_differ
from steelyard.errors import InputError, warn
from steelyard.estimator.base import Training
from steelyard.estimator.folds import copy_groups
from steelyard.estimator.parameters import named_columns, undropped_columns
from steelyard.features.kinds import Category, Column, Text
from steelyard.features.kinds.text import Fingerprint
from steelyard.features.schema import TableSchema
from steelyard.features.text.prose import are_names
from steelyard.numerics.arrays import Floats, Ints
from steelyard.numerics.thinning import thinned_weights
from steelyard.values.roles import ColumnRoles

#: A log's entity with more values than this is no category, and its ids stay out of the model.
MOST_IDS = 200
_MOST_TESTED_OF_A_CLASS = 150_000
_WHY_WITHHELD = {"entity": f"has over {MOST_IDS} ids", "label time": "comes with the label"}


class ValidationSample:
    """The rows on which suspicions are tested: in the table's order, without copies, not too many.

    Copies would pass for evidence. Equal rows whose labels differ are no copies, and stay.

    Attributes
    ----------
    originals : for each row of the table, the first of its copies.
    distinct : the rows that are no copies, of which `rows` are drawn.
    coincide : whether many rows are equal without being copies.
    """

    def __init__(self, fields: list[Field], codes: Ints, weights: Floats) -> None:
        rows = np.flatnonzero(weights)
        self.originals, self.coincide = np.arange(len(codes)), False
        if fields:
            columns = pd.DataFrame({at: x.values[rows] for at, x in enumerate(fields)}, copy=False)
            patterns = copy_groups(columns)
            self.coincide = labels_differ(patterns, codes[rows])
            if not self.coincide:
                alike = patterns * (codes.max() + 1) + codes[rows]
                first, places = np.unique(alike, return_index=True, return_inverse=True)[1:]
                self.originals[rows] = rows[first][places]
                rows = np.sort(rows[first])
        self.distinct = rows
        totals = np.bincount(self.originals, weights)[rows].astype(float)
        thinned = thinned_weights(codes[rows], totals, _MOST_TESTED_OF_A_CLASS, 0)
        self.rows, self.weights = rows[thinned > 0], thinned[thinned > 0]
        self.codes = codes[self.rows]
        whole = len(self.rows) == len(codes)
        self.fields = {x.name: x if whole else x.take(self.rows) for x in fields}


class TrainingTable:
    """`columns` and `fields` hold the remaining features by name. Those to `keep` remain.

    `withheld` has the columns that are left out from the start, each with its reason.
    """

    def __init__(self, training: Training, roles: ColumnRoles, withheld: dict[str, str]) -> None:
        names = column_names(training.table)
        used = [at for at in undropped_columns(names, roles.drop) if names[at] not in withheld]
        if withheld:
            training = replace(training, features=select_columns(training.table, used))
        features, used_names = training.features, [names[at] for at in used]

        def named(role: str) -> set[str]:
            found = {names[at] for at in named_columns(names, getattr(roles, role), role)}
            for name in sorted(found.difference(used_names)):
                why = _WHY_WITHHELD[withheld[name]] if name in withheld else "is dropped"
                raise InputError(f"{name!r} {why}, so it is no feature. Do not name it by {role}.")
            return found

        keep, self.recurring, text = named("keep"), named("recurring"), named("text")
        entities = find_spellings([*map(str, roles.entities)], names).values()
        self.recurring |= set(used_names).intersection(entities)
        self.training, self.keep, self.is_log = training, keep | self.recurring, roles.is_log
        self.columns: dict[str, Column] = {}
        for at, column in enumerate(TableSchema.fit(features, training.codes).columns):
            name = used_names[at]  # An array's columns keep their numbers from before `drop`.
            self.columns[name] = replace(column, name=name)
            if name in text or isinstance(column, Text):
                self._settle_text(self.columns[name], column_at(features, at), name in text)
        self.cells: dict[str, pd.Series] = {}
        if not sparse.issparse(features):  # Counts of words and the like need no checks.
            series = (values for _, values in to_pandas(features).items())
            self.cells = dict(zip(self.columns, series, strict=True))
        self.fields = {name: Field.of(self.columns[name], x) for name, x in self.cells.items()}
        self.left_out, self.choices = dict(withheld), list[str]()
        self._left_out_values: dict[str, Floats] = {}
        for name in sorted(self.recurring & self.fields.keys()):
            if self.fields[name].is_whole:  # Such numbers are names, and their order means nothing.
                self.make_category(name)

    def _settle_text(self, column: Column, cells: pd.Series, is_named: bool) -> None:
        """Until the search reads it, a text only tells one row from another."""
        name, recurs = column.name, column.name in self.recurring
        if is_named and recurs:
            raise InputError(f"{name!r} cannot be named by both text and recurring. Choose one.")
        if is_named and column.reads != Text.reads and cells.notna().any():
            raise InputError(f"{name!r} is named as text, but holds {column.reads}s, not words.")
        # A customer's name must not be learnt by heart: as a category, it is checked as an id is.
        is_about_people = not is_named and Field.of(column, cells[:0]).named_as_individual
        if recurs or (is_about_people and are_names(cells)):
            self.columns[name] = replace(Category.fit(name, cells), format=column.format)
        else:
            self.columns[name] = Text(name, Fingerprint(), format=column.format)

    @property
    def schema(self) -> TableSchema:
        return TableSchema(tuple(self.columns.values()))

    @property
    def fewest(self) -> int:
        """The columns that must remain. A log has its history to learn from."""
        return 0 if self.is_log else 1

    @cached_property
    def sample(self) -> ValidationSample:
        return ValidationSample([*self.fields.values()], self.training.codes, self.training.weights)

    @property
    def tested(self) -> list[Field]:
        return [self.sample.fields[name] for name in self.fields]

    def resample(self) -> None:
        """Look for copies again: a column that is gone may have told them apart."""
        self.__dict__.pop("sample", None)

    def set_weights(self, weights: Floats) -> None:
        self.training = replace(self.training, weights=weights)
        self.resample()

    def make_category(self, name: str) -> None:
        self.columns[name] = Category.fit(name, self.cells[name])
        self.fields[name] = Field.of(self.columns[name], self.cells[name])
        self.resample()

    def leave_out(self, name: str, why: str) -> bool:
        """Take a column from the features, unless it is to be kept or is the last one."""
        if name in self.keep or len(self.columns) == self.fewest:
            return False
        del self.columns[name]
        self.left_out[name], self._left_out_values[name] = why, self.fields.pop(name).values
        return True

    def left_out_values(self, *reasons: str) -> Floats:
        """A matrix of the columns that were left out for these reasons."""
        found = [x for name, x in self._left_out_values.items() if self.left_out[name] in reasons]
        return np.reshape(found, (len(found), len(self.training.codes))).T

    def say(self, choice: str) -> None:
        self.choices.append(choice)

    def warn(self, choice: str) -> None:
        """A choice that takes columns or rows from the user is a warning too."""
        self.say(choice)
        warn(choice)


def option(name: str, column: str) -> str:
    return f"--{name} {shlex.quote(column)} ({name}= in Python)"
