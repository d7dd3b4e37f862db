"""Ids: columns that name who a row is about, and whose rows are held out together."""

from dataclasses import dataclass

import numpy as np

from steelyard.auto.validation.fields import Field, depends_on
from steelyard.auto.validation.label_tests import agree_within, has_trend
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.estimator.folds import group_codes, join_by_copies
from steelyard.numerics.arrays import Floats, Ints

_FEWEST_NAMED = 15
_FEWEST_UNNAMED = 50
#: A value that this share of the rows have stands for nobody, like a guest's 0.
_PLACEHOLDER = 0.1


@dataclass(frozen=True, eq=False)
class Entity:
    """A column whose equal values mark the rows of one individual.

    Attributes
    ----------
    nobody : the values that stand for no one.
    is_name : whether the values only name them. If not, it is a measure such as a salary.
    """

    field: Field
    nobody: Floats
    is_name: bool

    @property
    def count(self) -> int:
        return len(self.field.distinct) - len(self.nobody)


def find_entities(fields: list[Field], recurring: list[Field], codes: Ints) -> list[Entity]:
    """Those among `fields`, the surest first. `recurring` are known to be ordinary."""
    ordinary = [*recurring, *(field for field in fields if _is_named_category(field))]
    found = [
        entity
        for field in fields
        if field not in ordinary
        and (entity := _entity(field, codes))
        # A product's price or a shop's size is as ordinary as the product or the shop.
        and (field.named_as_individual or not any(depends_on(field, x) for x in ordinary))
    ]
    return sorted(found, key=lambda x: (not x.field.named_as_individual, not x.is_name, x.count))


def _is_named_category(field: Field) -> bool:
    return field.named_as_category and (field.kind == "category" or field.is_whole)


def _entity(field: Field, codes: Ints) -> Entity | None:
    if field.kind == "other" or len(field.distinct) < _FEWEST_NAMED:
        return None
    nobody = np.isnan(field.distinct)
    if len(field.distinct) >= _FEWEST_UNNAMED:
        nobody |= field.counts > _PLACEHOLDER * len(codes)
    known = ~nobody[field.places]
    individuals, sizes = field.places[known], field.counts[field.places[known]]
    # In a sample of a large table, only the rare class may still have several rows of each.
    repeated = np.bincount(codes[known], sizes > 1, codes.max() + 1) / np.maximum(
        np.bincount(codes), 1
    )
    if repeated.max() < 0.02:
        return None
    is_category, no_one = field.kind == "category", field.distinct[nobody]
    assigned = is_category or (
        repeated.max() >= 0.6 and _sizes_are_unrelated(field.counts[~nobody])
    )
    # Numbers under a bare `loan` or `card` may be amounts or counts.
    is_id = assigned or len(field.words) > 1 or field.named_as_id
    if field.named_as_individual and (is_category or field.is_whole) and is_id:
        return Entity(field, no_one, True)
    # A category has few levels with many rows each. Individuals are many, with few rows each.
    typical = np.quantile(field.counts[field.places[~np.isnan(field.values)]], 0.6)
    many = (~nobody).sum() >= _FEWEST_UNNAMED and typical < 0.8 * np.sqrt(len(codes))
    if not (assigned and (many or _labels_are_fixed(individuals, codes[known]))):
        return None
    if not agree_within(individuals, codes[known], ordered=not is_category):
        return None
    is_name = is_category or (field.is_whole and not has_trend(individuals, codes[known]))
    return Entity(field, no_one, is_name)


def _sizes_are_unrelated(counts: Ints) -> bool:
    """A measurement that is common lies among common ones. An id says nothing of the next one's."""
    if len(counts) < _FEWEST_NAMED:
        return False
    sizes = np.log(counts)
    ranges = [part.mean() for part in np.array_split(sizes, 10)]
    return bool(np.var(ranges) <= (0.03 + 30 / len(sizes)) * sizes.var() + 1e-12)


def _labels_are_fixed(individuals: Ints, codes: Ints) -> bool:
    """Whether the label belongs to the individual, as a diagnosis does to a patient."""
    usual = np.zeros(individuals.max() + 1, dtype=np.intp)
    usual[individuals] = codes
    return bool((usual[individuals] == codes).all())


def entities_of(table: TrainingTable, recurring: set[str], exempt: set[str]) -> list[Entity]:
    fields = [field for field in table.tested if field.name not in exempt]
    known = [field for field in fields if field.name in recurring]
    return find_entities(fields, known, table.sample.codes)


def individuals(table: TrainingTable, entity: Entity) -> Ints:
    """A number for each row of the table. A row of nobody has one of its own."""
    values = table.fields[entity.field.name].values
    return group_codes(np.where(np.isin(values, entity.nobody), np.nan, values), len(values))


def group_entities(
    table: TrainingTable, entities: list[Entity], groups: Ints | None
) -> Ints | None:
    """The groups, joined with those of each entity. Their names are not learnt by heart."""
    for number, entity in enumerate(entities):
        name, own = entity.field.name, individuals(table, entity)
        groups = own if groups is None else join_by_copies(groups, own)
        together = len(np.unique(groups * (own.max() + 1) + own)) == len(np.unique(own))
        left_out = entity.is_name and table.leave_out(name, "entity")
        if not (left_out or number == 0):
            continue
        steps = ["each one's rows are held out together"] * together
        steps += ["the column is left out of the features"] * left_out
        if steps:
            table.say(
                f"{name!r} {'names' if entity.is_name else 'tells apart'} {entity.count:,} "
                "individuals whose rows repeat. New rows may be of other ones, so "
                f"{' and '.join(steps)}. If the same ones will return, say so with "
                f"{option('recurring', name)}.",
                loudly=left_out,
            )
    return groups
