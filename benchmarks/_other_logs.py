"""Simulated logs of other kinds and time scales than the field suite's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

START = np.datetime64("2025-01-01T00:00:00", "ms")


@dataclass(frozen=True)
class OtherLog:
    """Rows in time order with a `time` and a `label`, and how to use them."""

    rows: pd.DataFrame
    entities: tuple[str, ...]
    label_delay: str
    costs: dict[str, float]
    #: Picked for the peer, by one who knows how the log was made.
    windows: tuple[str, ...]


def _log(milliseconds, label, **columns):
    rows = pd.DataFrame({"time": START + milliseconds.astype(np.int64), **columns})
    rows["label"] = label.astype(np.int8)
    return rows.sort_values("time", kind="stable", ignore_index=True)


def machines(seed=0, count=250, days=600):
    """A reading a day. Each machine has its own levels, and drifts from them before it fails."""
    rng = np.random.default_rng(seed)
    frailty = rng.gamma(1.5, 1 / 1.5, (count, 1))
    fails = rng.random((count, days + 10)) < 0.006 * frailty
    ahead = np.stack([fails[:, lead : lead + days] for lead in range(10)])
    wear = (ahead * np.linspace(1, 0.1, 10)[:, None, None]).max(axis=0)

    def sensor(level, between, noise, effect):
        own = rng.normal(level, between, (count, 1))
        return (own + noise * (rng.normal(size=wear.shape) + effect * wear)).ravel().round(2)

    machine, day = np.divmod(np.arange(count * days), days)
    rows = _log(
        day * 86_400_000,
        ahead[:3].any(axis=0).ravel(),
        machine=np.char.add("M", machine.astype(str)),
        vibration=sensor(40, 12, 3, 1.6),
        temperature=sensor(-5, 8, 2, 1.0),
        pressure=sensor(100, 10, 5, 0),
        voltage=sensor(230, 1, 4, 0),
    )
    return OtherLog(rows, ("machine",), "3d", {"fn": 20, "fp": 1}, ("3d", "14d", "90d"))


def logins(seed=0, rows=150_000, hours=48):
    """Two days, in milliseconds. Attackers try many users in bursts, and reuse their addresses."""
    rng = np.random.default_rng(seed)
    users, span, attacks = rows // 40, hours * 3_600_000, rows // 60
    user = (users * rng.random(rows) ** 1.5).astype(int)
    address = np.where(rng.random(rows) < 0.85, user // 3, rng.integers(users, size=rows))
    country = np.where(rng.random(rows) < 0.96, user % 9, rng.integers(9, size=rows))
    moment = rng.integers(span, size=rows)
    retries = np.arange(rows // 2, rows // 2 + rows // 8)
    for column in (user, address, country):
        column[retries] = column[retries - rows // 8]
    moment[retries] = moment[retries - rows // 8] + rng.exponential(20_000, len(retries))

    attack = np.arange(rows) < attacks
    burst = rng.integers(attacks // 5, size=attacks)
    address[attack] = rng.integers(users, size=attacks // 12)[burst % (attacks // 12)]
    moment[attack] = moment[burst] + rng.exponential(60_000, attacks)
    country[attack] = burst % 9
    failed = rng.random(rows) < np.where(attack, 0.5, 0.12)
    log = _log(
        moment,
        attack & (rng.random(rows) < 0.9),
        user=np.char.add("u", user.astype(str)),
        address=np.char.add("10.0.", address.astype(str)),
        country=np.char.add("c", country.astype(str)),
        result=np.where(failed, "failed", "passed"),
    )
    return OtherLog(log, ("user", "address"), "15min", {"fn": 10, "fp": 1}, ("2min", "1h", "12h"))


def claims(seed=0, rows=40_000, years=8):
    """Eight years. A few garages turn dishonest for a year or two, and pad their bills."""
    rng = np.random.default_rng(seed)
    garages, span = 300, years * 365
    garage, day = (garages * rng.random(rows) ** 1.4).astype(int), rng.integers(span, size=rows)
    since = day - rng.integers(-700, 8 * span, garages)[garage]
    padded = rng.random(rows) < np.where((since >= 0) & (since < 700), 0.4, 0.008)
    usual = rng.lognormal(7, 0.5, garages)[garage]
    log = _log(
        day * 86_400_000,
        padded,
        garage=garage,
        policy=rng.integers(rows, size=rows),
        bill=(usual * rng.lognormal(0.45 * padded, 0.4)).round(),
        car_age=rng.integers(20, size=rows),
    )
    return OtherLog(log, ("garage", "policy"), "90d", {"fn": 8, "fp": 1}, ("30d", "180d", "730d"))


OTHER_LOGS = {"machines": machines, "logins": logins, "claims": claims}
