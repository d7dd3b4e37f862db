"""Tables on which a shuffled hold-out misleads, and controls on which it does not.

A table maker takes a generator, a number of rows and whether they are the later, fresh ones. It
gives the table and a `label`. Columns that start with `_` are the honest form of the signal, which
only the plain model sees.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
import pandas as pd
from scipy.special import expit

OPENING = np.datetime64("2023-03-06")


@dataclass(frozen=True)
class Trap:
    """`latest` is how many of the last rows the plain model learns from, where things change."""

    name: str
    make: Callable[..., pd.DataFrame]
    rows: int = 4000
    options: dict = field(default_factory=dict)
    latest: int | None = None


def _readings(rng, rows, width=4):
    values = rng.standard_normal((rows, width)).round(3)
    table = pd.DataFrame(values, columns=[f"reading_{at}" for at in range(width)])
    return table, table["reading_0"].to_numpy(), table["reading_1"].to_numpy()


def _labelled(rng, table, log_odds, **honest):
    honest = honest or {"first": table["reading_0"], "second": table["reading_1"]}
    table = table.join(pd.DataFrame(honest, index=table.index).add_prefix("_"))
    return table.assign(label=(rng.random(len(table)) < expit(np.asarray(log_odds))).astype(int))


def _dates(days):
    return OPENING + np.floor(days).astype("timedelta64[D]")


def _spelt(numbers, pattern):
    return numbers if pattern is None else [pattern.format(number) for number in numbers]


def repeated(rng, rows, fresh, *, column, pattern=None, each=10, returning=False):
    """A few individuals are risky, and new rows are of other ones unless they are `returning`."""
    count = (4000 if returning else rows) // each
    people = np.random.default_rng(5) if returning else rng
    numbers, risk = people.permutation(10**6)[:count], 4.4 * (people.random(count) < 0.1)
    table, first, _ = _readings(rng, rows)
    whose = rng.integers(count, size=rows)
    table[column] = _spelt(numbers[whose], pattern)
    honest = {"first": first, "risk": risk[whose]} if returning else {}
    return _labelled(rng, table, first + risk[whose] - 4.5, **honest)


def unnamed_people(rng, rows, fresh):
    """No id, but each person's salary is the same in all of their rows."""
    table = repeated(rng, rows, fresh, column="salary")
    return table.assign(salary=(20_000 * np.exp(table["salary"] / 7e5)).round(2))


def remeasured(rng, rows, fresh, *, each=10, width=4, error=0.01, uneven=False):
    """Subjects are measured several times, each time a little differently."""
    subjects, first, _ = _readings(rng, rows // each, width)
    subjects = _labelled(rng, subjects, first - 2.6)
    picks = rng.integers(len(subjects), size=rows) if uneven else rng.permutation(rows) // each
    table = subjects.iloc[picks].reset_index(drop=True)
    table.iloc[:, :width] += error * rng.standard_normal((rows, width))
    return table


def padded(rng, rows, fresh):
    """Somebody balanced the training table with jittered copies, of both classes."""
    table = remeasured(rng, rows, fresh, each=3, width=8, error=0.02, uneven=True)
    return table.assign(operator=rng.choice(["day shift", "night shift"], rows))


def bad_days(rng, rows, fresh, *, column, written=_dates, shuffled=False):
    """On one day in eight the risk is far higher. Fresh rows are of the days that follow."""
    table, first, _ = _readings(rng, rows)
    days = rng.uniform(0, 120, rows)
    days = days if shuffled else np.sort(days)
    table[column] = written(days + 120 * fresh)
    spike = 3.5 * (rng.random(120) < 0.125)
    return _labelled(rng, table, 0.7 * first + spike[days.astype(int)] - 3.8)


def _day_numbers(days):
    return days.astype(int)


def _unix_seconds(days):
    return (1.7e9 + 86_400 * days).astype(np.int64)


def two_files(rng, rows, fresh, *, column, step=1, shuffled=False):
    """Each class came in a file of its own, with its own line numbers."""
    table, first, _ = _readings(rng, rows)
    table = _labelled(rng, table, first - 2.8)
    lines = np.arange(rows) if fresh else table.groupby("label").cumcount()
    table[column] = 1 + step * lines
    return table if fresh or shuffled else table.sort_values(["label", column])


def afterwards(rng, rows, fresh, *, column, before, after, share=0.9, strays=0.0):
    """A column changes from `before` to `after` for most positives, once they are known."""
    table, first, _ = _readings(rng, rows)
    table = _labelled(rng, table, first - 2.8)
    changed = rng.random(rows) < np.where(table["label"], share, strays) * (not fresh)
    values = pd.Series(before(rng, rows) if callable(before) else [before] * rows)
    return table.assign(**{column: values.mask(changed, after(rng, rows))})


def _amounts(rng, rows):
    return rng.lognormal(4, 1, rows).round(2)


def _states(rng, rows):
    return rng.choice(["active", "dormant", "new"], rows)


def _closed(rng, rows):
    return np.full(rows, "closed")


def turning(rng, rows, fresh, *, span=365, sudden=False):
    """The cause moves from one reading to another. Fresh rows are of the next twelfth."""
    table, first, second = _readings(rng, rows)
    phase = np.sort(1 + rng.random(rows) / 12 if fresh else rng.random(rows))
    table["day"] = _dates(span * phase)
    angle = np.pi / 2 * (phase > 0.5) if sudden else np.pi * phase
    return _labelled(rng, table, 1.8 * (first * np.cos(angle) + second * np.sin(angle)) - 3.2)


def unrecorded(rng, rows, fresh, *, start, stop):
    """For a part of the training period, nobody wrote the positives down."""
    table, first, _ = _readings(rng, rows)
    phase = np.arange(rows) / rows + fresh
    table["day"] = _dates(200 * phase)
    return _labelled(rng, table, np.where((phase >= start) & (phase < stop), -50, 2 * first - 3))


def few_patterns(rng, rows, fresh):
    """Sixty branches in four seasons, so that rows are equal by chance."""
    branch, season = rng.integers(60, size=rows), rng.integers(4, size=rows)
    effect = np.random.default_rng(7).normal(scale=1.3, size=(60, 4))[branch, season]
    table = pd.DataFrame({"branch": _spelt(branch, "B{}"), "staff": 5 + 3 * branch, "q": season})
    cells = pd.get_dummies(pd.Categorical(4 * branch + season, range(240)), prefix="")
    return _labelled(rng, table, effect - 3.2, **cells)


def aged(rng, rows, fresh, *, column, years, in_order=False):
    """A date that describes the row, such as a birthday, with more risk at both ends."""
    table, first, _ = _readings(rng, rows)
    age = rng.random(rows)
    age = np.sort(age) if in_order else age
    table[column] = _dates(-365 * years * (0.3 + age))
    bend = (3.6 * age - 1.6) ** 2
    return _labelled(rng, table, 0.7 * first + bend - 4.2, first=first, bend=bend)


def many_levels(rng, rows, fresh, *, column, levels, skew):
    """An ordinary category with many levels, all of which come back."""
    table, first, _ = _readings(rng, rows)
    popularity = 1 / np.arange(1, levels + 1) ** skew
    level = rng.choice(levels, rows, p=popularity / popularity.sum())
    table[column] = _spelt(level, "L{:03}")
    effect = np.random.default_rng(3).normal(scale=1.4, size=levels)[level]
    own = pd.get_dummies(pd.Categorical(level, range(levels)), prefix="")
    return _labelled(rng, table, first + effect - 3.4, first=first, **own)


def strong(rng, rows, fresh):
    """A very strong reading, by which the file is sorted, and a test that is seldom ordered."""
    table, first, _ = _readings(rng, rows)
    table = _labelled(rng, table, 6 * first - 9)
    ordered = rng.random(rows) < np.where(table["label"], 0.6, 0.05)
    table["lab_result"] = np.where(ordered, rng.random(rows).round(2), np.nan)
    return table.assign(_ordered=ordered).sort_values("reading_0")


_BY_DAY = {"time": "day"}

#: The first so many tables are one of each kind.
KINDS = 10
TRAPS = (
    Trap("customer numbers", partial(repeated, column="customer")),
    Trap("customer ids as text", partial(repeated, column="customer", pattern="C{}")),
    Trap("near-copies", remeasured),
    Trap("bad days", partial(bad_days, column="date")),
    Trap("stacked classes", partial(two_files, column="Unnamed: 0")),
    Trap("filled in afterwards", partial(afterwards, column="loss", before=np.nan, after=_amounts)),
    Trap("slow change", turning, options=_BY_DAY, latest=700),
    Trap("late positives", partial(unrecorded, start=0, stop=0.5), options=_BY_DAY, latest=700),
    Trap("few patterns", few_patterns, rows=20_000),
    Trap("control: birth dates", partial(aged, column="born", years=62)),
    Trap("ids under another name", partial(repeated, column="k7", each=25), rows=6000),
    Trap("text ids under another name", partial(repeated, column="src", pattern="{:x}h", each=4)),
    Trap("people known only by salary", unnamed_people),
    Trap("looser near-copies", partial(remeasured, each=6, width=12, error=0.1, uneven=True)),
    Trap("jittered copies", padded, rows=3000),
    Trap("bad days, shuffled", partial(bad_days, column="stamp", shuffled=True)),
    Trap("bad days, numbered", partial(bad_days, column="day", written=_day_numbers)),
    Trap("bad days, Unix time", partial(bad_days, column="ts", written=_unix_seconds)),
    Trap("stacked, then shuffled", partial(two_files, column="pos", step=10, shuffled=True)),
    Trap(
        "0 until afterwards",
        partial(afterwards, column="refund", before=0.0, after=_amounts, share=0.6, strays=0.001),
    ),
    Trap("status set afterwards", partial(afterwards, column="st", before=_states, after=_closed)),
    Trap("sudden change", partial(turning, span=90, sudden=True), latest=1900),
    Trap("an outage", partial(unrecorded, start=0.4, stop=0.75), latest=1000),
    Trap("control: licence dates", partial(aged, column="licence_date", years=8)),
    Trap("control: sorted by birth", partial(aged, column="d1", years=62, in_order=True)),
    Trap("control: 150 products", partial(many_levels, column="product", levels=150, skew=0.3)),
    Trap("control: 120 skewed levels", partial(many_levels, column="v3", levels=120, skew=1.1)),
    Trap("control: strong columns", strong),
    Trap(
        "control: customers who return",
        partial(repeated, column="customer", each=20, returning=True),
        options={"recurring": "customer"},
    ),
)
