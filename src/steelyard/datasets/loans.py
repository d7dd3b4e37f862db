"""A simulated book of loans, with the score and the decisions that its lender has today."""

import numpy as np
import pandas as pd

_PURPOSES = {"car": -0.3, "home repair": -0.1, "other debts": 0.5, "holiday": 0.2}
_HOUSING = {"owner": -0.4, "tenant": 0.2, "with family": 0.1}


def simulate_loans(
    rows: int, seed: int = 0, start: str = "2024-01-01", stress: float = 0.0
) -> pd.DataFrame:
    """A year's applications, of which about 8% default.

    `bureau_score` knows the arrears and the debts alone, and `decision_today` puts two thresholds
    on it. Unlike a real book, this one has the outcome of every application, even a declined one.

    Parameters
    ----------
    rows : int
    seed : int, default=0
        One seed gives one table.
    start : str, default="2024-01-01"
        The first day.
    stress : float, default=0.0
        Added to the log odds of a default, for a downturn.

    Examples
    --------
    >>> sorted(set(simulate_loans(500)["outcome"]))
    ['default', 'repaid']
    """
    rng = np.random.default_rng(seed)
    days = pd.to_timedelta(np.sort(rng.integers(0, 365, rows)), unit="D")
    age = (19 + rng.gamma(3, 7, rows)).clip(max=80).astype(int)
    income = (rng.lognormal(10.1, 0.4, rows) * (age / 40) ** 0.3).round(-2)
    amount = rng.lognormal(8.7, 0.6, rows).clip(500).round(-2)
    debts, arrears = rng.beta(2, 5, rows).round(2), rng.poisson(0.3, rows)
    employed = ((age - 18) * rng.beta(1.2, 3, rows)).round(1)
    purpose, housing = rng.choice(list(_PURPOSES), rows), rng.choice(list(_HOUSING), rows)

    on_file = 0.9 * arrears + 3 * debts
    odds = stress - 4.2 + on_file + 2.6 * amount / income - 0.5 * np.log1p(employed)
    odds += pd.Series(purpose).map(_PURPOSES) + pd.Series(housing).map(_HOUSING)
    score = (760 - 60 * on_file + rng.normal(0, 25, rows)).round().astype(int)
    return pd.DataFrame(
        {
            "application": [f"A{seed}-{number:06}" for number in range(rows)],
            "applied": (pd.Timestamp(start) + days).strftime("%Y-%m-%d"),
            "age": age,
            "sex": rng.choice(["female", "male"], rows),
            "income": income,
            "amount": amount,
            "rate": rng.choice([0.07, 0.09, 0.12], rows),
            "term": rng.choice([12, 24, 36], rows),
            "purpose": purpose,
            "housing": housing,
            "years_employed": np.where(rng.random(rows) < 0.04, np.nan, employed),
            "debt_to_income": debts,
            "arrears": arrears,
            "bureau_score": score,
            "decision_today": np.select(
                [score < 610, score < 640], ["decline", "refer"], "approve"
            ),
            "outcome": np.where(rng.logistic(size=rows) < odds, "default", "repaid"),
        }
    )
