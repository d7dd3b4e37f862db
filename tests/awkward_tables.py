"""Tables that try each rule by which columns become numbers.

The saved models' outputs were recorded on these rows: add tables, but change none.
"""

import numpy as np
import pandas as pd

_ROWS = 12


def ledger(n_rows, seed=0):
    """A column of each kind, each with a bearing on the labels, which are 0 and 1."""
    rng = np.random.RandomState(seed)  # Its stream is the same in every NumPy release.
    y = (rng.rand(n_rows) < 0.3).astype(int)

    def leaning(*values):
        at = (rng.rand(n_rows) + 0.35 * y) / 1.35
        return np.array(values)[(at * len(values)).astype(int)]

    def moments():
        minutes = rng.randint(0, 300, n_rows) * 1440 + leaning(30, 500, 900, 1410)
        return pd.Series(pd.Timestamp("2024-01-01") + pd.to_timedelta(minutes, "min"))

    frame = pd.DataFrame(
        {
            "amount": rng.lognormal(3 + 0.5 * y).round(2),
            "risk": np.where(rng.rand(n_rows) < 0.1, np.nan, rng.normal(1.5 * y).round(3)),
            "channel": leaning("Shop", "shop ", "PHONE", "Straße", "Web", "WEB"),
            "abroad": leaning(False, True),
            "member": leaning("yes", "No"),
            "branch": pd.Categorical(leaning(1, 2, 30)),
            "code": leaning("007", "7", "12"),
            "note": leaning(*(f"Paid for order {n} of the usual goods" for n in range(40))),
            "opened": moments(),
            "paid": moments().dt.tz_localize("UTC").dt.tz_convert("America/New_York"),
            "seen": moments().dt.strftime("%Y-%m-%dT%H:%M:00+05:30"),
        }
    )
    return frame, pd.Series(y, name="late")


def ledger_tables():
    plain = ledger(_ROWS, seed=1)[0]
    return {
        "plain": plain,
        "gaps": _with_gaps(plain, but="amount"),
        "infinite": _with(plain, risk=[np.inf, -np.inf, 1e300, -1e39]),
        "unseen": _with(
            plain,
            channel=["kiosk", "", "?", "N/A", "we b"],
            branch=[4, 30.0, "2", "02"],
            code=[7, "07", 12.0, "12.0"],
            note=["Paid for nothing"],
        ),
        "respelt": _with(
            plain,
            risk=["?", "1.5", " 2 ", "1e-1"],
            channel=["web", " SHOP", "Phone", "STRASSE", "ｗｅｂ"],
            abroad=["TRUE", "false", 1, 0, "1", 0.0, "yes", "no"],
            member=["YES", "no", True, False, "y", 0],
            note=["PAID FOR ORDER 20 OF THE USUAL GOODS"],
        ),
        "dates as text": plain.astype({"opened": str, "paid": str}).assign(
            seen=plain["seen"].str[:10]
        ),
        "other zones": plain.assign(
            opened=plain["opened"].dt.tz_localize("Asia/Tokyo"),
            paid=plain["paid"].dt.tz_localize(None),
            seen=pd.to_datetime(plain["seen"]).dt.tz_convert("America/Los_Angeles"),
        ),
        "far dates": _with(plain, opened=["1969-12-31 23:30", "2100-02-28", "2024-02-29"]),
    }


def variants_of(frame):
    """The same trials for the contracts' own frame."""
    plain = frame[:_ROWS]
    tables = {"plain": plain, "infinite": _with(plain, size=[np.inf, -np.inf, 1e300])}
    if "town" in frame:
        tables["gaps"] = _with_gaps(plain)
        tables["respelt"] = _with(
            plain,
            town=["LYON", " тверь", "Oslo", "?"],
            street=["STREET 3", "street 99"],
            opened=["2024-02-09T23:30:00-05:00", "2024-02-10", "1969-12-31 23:30"],
        )
    return tables


def _with(frame, **firsts):
    """The frame with other values in the first rows of some columns."""
    columns = {name: [*values, *frame[name][len(values) :]] for name, values in firsts.items()}
    return frame.assign(**columns)


def _with_gaps(frame, but=None):
    """A gap in each column, each in another row, and a last row that has nothing else."""
    rows = np.arange(len(frame))
    gaps = {name: np.isin(rows, [at, rows[-1]]) for at, name in enumerate(frame) if name != but}
    return frame.assign(**{name: frame[name].mask(where) for name, where in gaps.items()})
