"""Which rows are held out together: those of one individual, or of one clump of near-copies."""

import numpy as np

from steelyard.auto.validation.columns import option
from steelyard.auto.validation.entities import Entity, find_entities
from steelyard.auto.validation.near_duplicates import find_clumps
from steelyard.auto.validation.table import TrainingTable
from steelyard.estimator.folds import group_codes, join_by_copies
from steelyard.numerics.arrays import Ints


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


def group_clumps(table: TrainingTable, recurring: set[str]) -> Ints | None:
    sample, codes = table.sample, table.training.codes
    if sample.coincide:
        return None
    rows, fields = sample.rows, table.tested
    clumps = find_clumps(fields, recurring, sample.codes)
    if clumps is not None and len(rows) < len(sample.distinct):
        rows = sample.distinct
        fields = [field.take(rows) for field in table.fields.values()]
        clumps = find_clumps(fields, recurring, codes[rows])
    if clumps is None:
        return None
    sizes = np.bincount(clumps)
    table.say(
        f"{sizes[sizes > 1].sum():,} rows lie in {np.count_nonzero(sizes > 1):,} clumps of "
        "near-copies that share their labels, so each clump is held out as a whole. To hold "
        "rows out otherwise, give --group (groups= in Python)."
    )
    groups = np.arange(len(codes)) + len(sizes)
    groups[rows] = clumps
    return groups[sample.originals]
