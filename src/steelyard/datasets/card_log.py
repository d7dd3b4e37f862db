"""A simulated log of card payments, in which fraud shows in each card's and terminal's past."""

import numpy as np
import pandas as pd

from steelyard.estimator.parameters import check_count

_DAY = 86_400
_PAYMENTS_A_DAY = 1.5
_NEARBY = 12  # The terminals that a customer uses most.
# Chances a day, and how long the trouble lasts.
_SKIMMER_FITTED, _SKIMMER_DAYS = 0.0005, 28
_CARD_STOLEN, _SPREE_HOURS, _SPREE_PAYMENTS = 0.002, 9, 5


def simulate_card_log(rows: int, seed: int = 0, *, days: int = 120) -> pd.DataFrame:
    """Payments in time order: `time`, `customer`, `terminal`, `channel`, `amount` and `fraud`.

    About 2% are frauds, of two kinds. A stolen card makes a short spree at strange terminals, for
    more than its owner spends. A terminal with a skimmer turns most payments into frauds for four
    weeks, and those look like any others. More rows bring more customers and terminals.

    Parameters
    ----------
    rows : int
    seed : int, default=0
        One seed gives one table.
    days : int, default=120
        How long the log runs.

    Examples
    --------
    >>> simulate_card_log(2000).columns.tolist()
    ['time', 'customer', 'terminal', 'channel', 'amount', 'fraud']
    """
    rows, days = check_count("rows", rows), check_count("days", days)
    rng = np.random.default_rng(seed)
    customers = max(5, round(rows / days / _PAYMENTS_A_DAY))
    terminals, span = 2 * customers, days * _DAY

    activity = rng.gamma(3, size=customers)
    customer = rng.choice(customers, rows, p=activity / activity.sum())
    hour = rng.normal(14.5, 4, rows) % 24
    second = rng.integers(0, days, rows) * _DAY + (3600 * hour).astype(np.int64)
    regular = rng.integers(terminals, size=customers)[customer] + rng.integers(_NEARBY, size=rows)
    away = rng.random(rows) < 0.08

    stolen = np.arange(rows) < round(_CARD_STOLEN * _SPREE_PAYMENTS / _PAYMENTS_A_DAY * rows)
    count = int(stolen.sum())
    theft = rng.integers(count // _SPREE_PAYMENTS + 1, size=count)  # Rows of one spree share it.
    customer[stolen] = customer[theft]
    second[stolen] = (second[theft] + rng.integers(_SPREE_HOURS * 3600, size=count)) % span
    away[stolen] = rng.random(count) < 0.85
    terminal = np.where(away, rng.integers(terminals, size=rows), regular % terminals)

    lasting = _SKIMMER_DAYS * _DAY
    skimmed = rng.permutation(terminals) < _SKIMMER_FITTED * (days + _SKIMMER_DAYS) * terminals
    since = second - rng.integers(-lasting, span, terminals)[terminal]
    skimming = skimmed[terminal] & (since >= 0) & (since < lasting) & (rng.random(rows) < 0.9)

    typical = rng.lognormal(3.5, 0.7, customers)[customer]
    online = rng.random(rows) < np.where(stolen, 0.55, 0.25)
    log = pd.DataFrame(
        {
            "time": np.datetime64("2025-01-06T00:00:00") + second,
            "customer": 10_000 + customer,
            "terminal": 1 + terminal,
            "channel": pd.Categorical.from_codes(online.astype(np.int8), ["in person", "online"]),
            "amount": (typical * rng.lognormal(0.9 * stolen, 0.45)).round(2),
            "fraud": (stolen | skimming).astype(np.int8),
        }
    )
    return log.take(np.argsort(second, kind="stable")).reset_index(drop=True)
