"""Ids: columns that name who a row is about, and whose rows are held out together."""

from dataclasses import dataclass

import numpy as np

from steelyard.auto.rows import is_rare
from steelyard.auto.validation.fields import Field, depends_on, ends_abruptly
from steelyard.auto.validation.label_tests import (
    FEWEST,
    LEAST_GAIN,
    agree_within,
    clearly_better,
    determines_label,
    equal_blocks,
    has_trend,
    leave_one_out,
)
from steelyard.auto.validation.table import TrainingTable, option
from steelyard.estimator.folds import group_codes, join_by_copies
from steelyard.numerics.arrays import Floats, Ints

_FEWEST_VALUES, _MANY_VALUES = 15, 50
#: A label that only a few levels have is given away by them, and is no trait of individuals.
_FEWEST_OWNERS = 3
#: A value that this share of the rows have stands for nobody, like a guest's 0.
_PLACEHOLDER = 0.1
#: Of a serial number, this share of a period's rows lie beyond all earlier ones.
_BEYOND = 0.1


@dataclass(frozen=True, eq=False)
class Entity:
    """A column whose equal values mark the rows of one individual.

    Attributes
    ----------
    nobody : the values that stand for no one.
    is_name : whether the values only name them. If not, it is a measure such as a salary.
    owns_label : whether the label belongs to the individual, as a diagnosis does to a patient.
    """

    field: Field
    nobody: Floats
    is_name: bool
    owns_label: bool

    @property
    def count(self) -> int:
        return len(self.field.distinct) - len(self.nobody)

    def codes(self, table: TrainingTable) -> Ints:
        """A number for each row of the table. A row of nobody has one of its own."""
        values = table.fields[self.field.name].values
        return group_codes(np.where(np.isin(values, self.nobody), np.nan, values), len(values))


def find_entities(
    table: TrainingTable, exempt: set[str], instants: Floats | None = None
) -> list[Entity]:
    """The surest first. `instants` has the time of each row of the table, if that is known."""
    periods = None if instants is None else equal_blocks(instants[table.sample.rows], FEWEST)
    fields = [field for field in table.tested if field.name not in exempt]
    ordinary = [
        x for x in fields if x.name in table.recurring or (x.named_as_category and x.is_discrete)
    ]
    found = [
        entity
        for field in fields
        if field not in ordinary
        and (entity := _entity(field, table.sample.codes, periods))
        # A product's price or a shop's size is as ordinary as the product or the shop.
        and (field.named_as_individual or not any(depends_on(field, x) for x in ordinary))
    ]
    return sorted(found, key=lambda x: (not x.field.named_as_individual, not x.is_name, x.count))


def _entity(field: Field, codes: Ints, periods: Ints | None) -> Entity | None:
    """The spread of its values proposes a column, and labels that agree within them decide."""
    if field.kind == "other" or len(field.distinct) < _FEWEST_VALUES:
        return None
    nobody = np.isnan(field.distinct)
    if len(field.distinct) >= _MANY_VALUES:
        nobody |= field.counts > _PLACEHOLDER * len(codes)
    known, is_category = ~nobody[field.places], field.kind == "category"
    ids, labels = field.places[known], codes[known]
    # In a sample of a large table, only the rare class may still have several rows of each.
    repeats = np.bincount(labels, field.counts[ids] > 1, codes.max() + 1)
    repeated = (repeats / np.maximum(np.bincount(codes), 1)).max()
    if not repeated or (repeated < 0.6 and not is_category):
        return None

    rare_ids = np.unique(ids[is_rare(codes)[known]])
    owns_label = len(rare_ids) >= _FEWEST_OWNERS and determines_label(ids, labels)
    # A category has few levels with many rows each. Individuals are many, with few rows each.
    typical = np.quantile(field.counts[field.places[~np.isnan(field.values)]], 0.6)
    many = (~nobody).sum() >= _MANY_VALUES and typical < 0.8 * np.sqrt(len(codes))
    # The class shares change along a serial number because they do over time.
    is_serial = periods is not None and field.is_whole and _is_serial(field.values, periods)
    is_code = is_category or is_serial
    is_name = is_code or (field.is_whole and not has_trend(ids, labels))
    entity = Entity(field, field.distinct[nobody], is_name, owns_label and (is_name or many))
    if is_category and field.named_as_individual:
        return entity  # Text measures nothing. Held-out rows later decide on its rates.

    is_proposed = (many or owns_label) and (is_code or not _is_bunched(field.counts[~nobody]))
    if field.named_as_individual and is_name and not is_code:
        is_proposed = is_proposed or ends_abruptly(field.distinct)
    # Some values of a measure tell a little by themselves, as a rate of 1/3 does of its count.
    by = LEAST_GAIN if is_name else 5 * LEAST_GAIN
    return entity if is_proposed and agree_within(ids, labels, not is_category, by) else None


def _is_serial(values: Floats, periods: Ints) -> bool:
    """Whether the numbers were handed out in turn. A measurement seldom sets a new record."""
    records = np.full(periods.max() + 1, np.nan)
    np.fmax.at(records, periods, values)
    earlier = np.r_[np.nan, np.fmax.accumulate(records)]
    return bool(np.mean(values > earlier[periods]) > _BEYOND)


def _is_bunched(counts: Ints) -> bool:
    """A measurement that is common lies among common ones. An id says nothing of the next one's."""
    sizes = np.log(counts)
    nearby = leave_one_out(equal_blocks(np.arange(len(sizes)), FEWEST), sizes)
    return clearly_better((sizes - nearby) ** 2, than=(sizes - sizes.mean()) ** 2)


def group_entities(table: TrainingTable, entities: list[Entity]) -> Ints | None:
    """The user's groups, joined with those of each entity, as far as that leaves many."""
    groups: Ints | None = table.training.groups
    for number, entity in enumerate(entities):
        name, own = entity.field.name, entity.codes(table)
        groups = own if groups is None else join_by_copies(groups, own)
        if not (entity.is_name or number == 0):
            continue
        together = len(np.unique(groups * (own.max() + 1) + own)) == len(np.unique(own))
        table.say(
            f"{name!r} {'names' if entity.is_name else 'tells apart'} {entity.count:,} individuals "
            "whose rows repeat. New rows may be of other ones, so the estimate is for those"
            + (", and each one's rows are held out together" if together else "")
            + f". If the same ones will return, say so with {option('recurring', name)}."
        )
    return groups


def settle_ids(table: TrainingTable, entities: list[Entity]) -> list[str]:
    """The id columns whose rates may be learnt, made categories. The others are left out."""
    ids: list[str] = []
    for entity in entities:
        name = entity.field.name
        if not entity.is_name or name in table.keep:
            continue
        if entity.owns_label and table.leave_out(name, "entity"):
            table.warn(
                f"{name!r} is left out, for the label is each individual's own, and a model would "
                f"only store it. To overrule that, use {option('recurring', name)}."
            )
        elif len(ids) + 1 < len(table.columns) or table.is_log:
            if entity.field.kind != "category":
                table.make_category(name)
            ids.append(name)
    return ids
