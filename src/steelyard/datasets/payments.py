"""A simulated table of card payments, each independent of the others."""

import numpy as np
import pandas as pd

FRAUD_SHARE = 0.01

# Each level's share among honest payments, and among frauds.
_CATEGORIES = {
    "merchant": {
        "groceries": (0.34, 0.08),
        "restaurants": (0.22, 0.07),
        "fuel": (0.14, 0.10),
        "clothing": (0.13, 0.15),
        "electronics": (0.08, 0.28),
        "travel": (0.06, 0.14),
        "gift cards": (0.03, 0.18),
    },
    "channel": {"chip": (0.42, 0.08), "contactless": (0.33, 0.17), "online": (0.25, 0.75)},
    "country": {"home": (0.92, 0.60), "abroad": (0.08, 0.40)},
}
_TYPICAL_AMOUNT = {"electronics": 140, "travel": 210, "clothing": 60, "gift cards": 55}


def simulate_payments(rows: int, seed: int = 0) -> pd.DataFrame:
    """Payments of which 1% are frauds: larger, more often online, at night and far from home.

    Parameters
    ----------
    rows : int
    seed : int, default=0
        One seed gives one table.

    Examples
    --------
    >>> sorted(set(simulate_payments(1000)["outcome"]))
    ['fraud', 'ok']
    """
    rng = np.random.default_rng(seed)
    fraud = rng.permutation(rows) < round(rows * FRAUD_SHARE)
    # Some frauds look like any other payment, so no model can catch them all.
    odd = fraud & (rng.random(rows) < 0.88)

    days = pd.to_timedelta(np.sort(rng.integers(0, 90, rows)), unit="D")
    table = pd.DataFrame({"payment_id": [f"P{seed}-{number:06}" for number in range(rows)]})
    table["date"] = (pd.Timestamp("2025-01-06") + days).strftime("%Y-%m-%d")
    hour = np.where(odd, rng.normal(25, 5, rows), rng.normal(14.5, 4, rows))
    table["hour"] = hour.astype(int) % 24
    for column, levels in _CATEGORIES.items():
        honest, fraudulent = (
            rng.choice(list(levels), rows, p=shares)
            for shares in zip(*levels.values(), strict=True)
        )
        table[column] = np.where(odd, fraudulent, honest)
    typical = table["merchant"].map(_TYPICAL_AMOUNT).fillna(28).to_numpy()
    table["amount"] = (typical * rng.lognormal(0.6 * odd, 0.8)).round(2)
    table["km_from_home"] = _with_nans(rng.lognormal(1.8 + 1.1 * odd, 1.2).round(1), 0.10, rng)
    table["card_age_months"] = _with_nans(rng.gamma(2, np.where(odd, 11, 20)).round(), 0.03, rng)
    table["payments_last_day"] = rng.poisson(np.where(odd, 3.2, 1.5))
    table["outcome"] = np.where(fraud, "fraud", "ok")
    return table


def _with_nans(values: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(len(values)) < share, np.nan, values)
