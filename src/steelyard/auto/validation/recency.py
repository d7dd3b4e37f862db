"""Whether recent rows should count for more, as tried out of time."""

from dataclasses import replace

import numpy as np

from steelyard.auto.rows import Rows
from steelyard.auto.search.model_search import NATS_BY_CHANCE
from steelyard.auto.validation.label_tests import equal_blocks, has_bursts
from steelyard.auto.validation.probe import Probe
from steelyard.auto.validation.table import TrainingTable
from steelyard.auto.validation.time_column import RowTimes
from steelyard.estimator.folds import out_of_time_splits
from steelyard.numerics.arrays import Floats, Ints

#: Half-lives to try, as shares of the rows.
_HALF_LIVES = (1 / 3, 1 / 6, 1 / 12, 1 / 24)
_PERIODS, _FIRST_JUDGED = 12, 5
_MOST_PROBED = 12_000
_FEWEST_RARE = 12
_NEARLY_AS_GOOD = 0.9


def prefer_recent(
    table: TrainingTable, times: RowTimes, rows: Rows, warm_up: float = 0.0
) -> tuple[Rows, float | None]:
    """The rows with weights that fade, if that does better; and the half-life in real rows.

    The first `warm_up` share of the rows had too short a history. That is no sign of change.
    """
    assert rows.times is not None
    warm = np.flatnonzero(_positions(rows) >= warm_up)
    arrivals = None if rows.arrivals is None else rows.arrivals[warm]
    lives = choose_half_lives(rows.take(warm) if warm_up else rows, rows.times[warm], arrivals)
    if not lives:  # A log's history foretells its bursts.
        in_bursts = not table.is_log and has_bursts(rows.times, rows.codes)
        return replace(rows, in_bursts=in_bursts), None
    rates = 1 / np.array(lives) / (1 - warm_up)
    life, weights = 1 / rates.mean(), table.training.weights
    count, spread = life * weights.sum(), np.quantile(times.instants[weights > 0], [0.1, 0.9])
    days = life * np.ptp(spread) / 0.8 / 86_400
    about = f" ({days:,.0f} days)" if times.dated and days >= 2 else ""
    table.say(
        "Recent rows count for more, because that did better out of time: a row's weight "
        f"halves after about {count:,.0f} later rows{about}."
    )
    recency = np.mean(0.5 ** np.outer(1 - _positions(rows), rates), axis=1)
    return replace(rows, recency=recency), round(float(count))


def choose_half_lives(rows: Rows, times: Ints, arrivals: Ints | None) -> list[float]:
    """The shares of the rows over which a weight may halve; none unless that clearly does better.

    They are the best and those longer ones, up to infinity, that the periods cannot tell from it.
    Their weights are to be averaged, since a short life that won by luck throws most rows away.
    """
    rng, most = np.random.default_rng(0), _MOST_PROBED // rows.n_classes
    classes = (np.flatnonzero(rows.codes == code) for code in range(rows.n_classes))
    some = np.concatenate([rng.permutation(own)[:most] for own in classes])
    codes, places, periods = rows.codes[some], _positions(rows)[some], equal_blocks(times, _PERIODS)
    # Fading must leave enough rare rows to learn from.
    rare = len(rows) - rows.class_counts.max()
    lives = [np.inf, *(life for life in _HALF_LIVES if life * rare >= _FEWEST_RARE)]
    if len(lives) == 1 or periods.max() < _FIRST_JUDGED + 2:
        return []
    probe = Probe(rows.matrix[some], rows.level_counts, codes)
    starts = np.array([times[periods == x].min() for x in range(_FIRST_JUDGED, periods.max() + 1)])
    splits = out_of_time_splits(times[some], starts, None if arrivals is None else arrivals[some])
    if len(splits) < 3:
        return []
    losses = []
    for life in lives:
        losses.append(np.array([_loss(probe, codes, places, *split, life) for split in splits]))
        if losses[-1].sum() > losses[0].sum():  # A shorter life would do worse still.
            break
    gains = (losses[0] - losses).T
    totals = gains.sum(axis=0)
    # The probe is simpler than the blend and misses old rows less, so lean to the longer life.
    best = int((totals >= _NEARLY_AS_GOOD * totals.max()).argmax())
    # Among bursts, the latest rows are now and then a better guide by luck.
    bursts = has_bursts(times, rows.codes)
    error = gains[:, best].std(ddof=1) * np.sqrt(len(gains))
    by_chance = max(NATS_BY_CHANCE, (2.5 if bursts else 1.5) * error)
    # A change in the last period or two is too young to be steady, but can be too large to doubt.
    lately = gains[-2:, best].min() > 3 * NATS_BY_CHANCE and totals[best] > 0 and not bursts
    large = totals[best] > 0.005 * losses[0].sum()
    if not (large and (totals[best] > by_chance or lately)):
        return []
    behind = gains[:, [best]] - gains[:, : best + 1]
    errors = behind.std(axis=0, ddof=1) * np.sqrt(len(gains))
    is_tied = behind.sum(axis=0) <= np.maximum(errors, 2 * NATS_BY_CHANCE)
    return [lives[at] for at in np.flatnonzero(is_tied)]


def _loss(probe: Probe, codes: Ints, places: Floats, train: Ints, held: Ints, life: float) -> float:
    weights = 0.5 ** ((places[train].max() - places[train]) / life)
    train, weights = train[weights > 0.01], weights[weights > 0.01]
    proba = probe.probabilities(train, weights * weights.sum() / (weights @ weights), held)
    return float(-np.log(proba[np.arange(len(held)), codes[held]]).sum())


def _positions(rows: Rows) -> Floats:
    """How far through the table each row lies in time, from 0 to 1. One wild date moves nothing."""
    assert rows.times is not None
    totals = np.bincount(rows.times, rows.weights)
    return np.asarray(((np.cumsum(totals) - totals / 2) / totals.sum())[rows.times])
