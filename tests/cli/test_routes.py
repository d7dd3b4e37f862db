"""A random table gives the same decisions, whichever route fits it and whichever scores it."""

import datetime
import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import xlsxwriter

from steelyard import AutoCostClassifier, Costs, InputError, load, read_table, save

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

ROUNDS = int(os.environ.get("STEELYARD_FUZZ_ROUNDS", 12))
ROWS, TRAINING = 260, 200
LABELS = [(0, 1), (False, True), ("ok", "fraud"), (-1, 1), ("<=50K", ">50K"), (0.0, 1.0)]
NAMES = ["plain", " spaced  out ", "größe", "金额", "a,b", 7, 2.5, ("pay", "sum"), pd.Timestamp(0)]
FILES = ("csv", "parquet", "xlsx", "jsonl")


def every_kind(rng):
    def some(*values):
        return rng.choice(np.array(values, object), ROWS)

    def with_extremes(values, *extremes):
        values[rng.choice(ROWS, 4 * len(extremes), replace=False)] = np.repeat(extremes, 4)
        return values

    seconds = rng.integers(0, 400 * 86_400, ROWS)
    moments = pd.Series(np.datetime64("2025-01-01", "us") + seconds * 1_000_000)
    days = with_extremes(
        moments.to_numpy("M8[D]"), *np.array(["9999-12-31", "0001-01-01"], "M8[D]")
    )
    zone = some("UTC", "Asia/Kolkata", "America/New_York")[0]
    return {
        "fraction": rng.normal(size=ROWS).round(3),
        "count": pd.array(rng.integers(0, 30, ROWS), "Int64"),
        "ratio": with_extremes(rng.lognormal(size=ROWS).round(2), np.inf, -np.inf, 1e300, 1e-300),
        "marked": some("1.5", "2.25", "-3", "-", "missing", "4.75"),
        "money": [f"${amount:,}" for amount in rng.integers(0, 90, ROWS) * 700],
        "word": some("web", "shop", "Köln", "a, b", "=1+1", "two words"),
        "code": some("02134", "10001", "00501", "94110"),
        "long code": pd.array(some(*(2**62 + n for n in range(4))), "Int64"),
        "truth": some(True, False),
        "day": days.astype("M8[us]"),
        "written day": moments.dt.strftime(some("%d/%m/%Y", "%m/%d/%y", "%d %b %Y")[0]),
        "moment": moments,
        "zoned": moments.dt.tz_localize("UTC").dt.tz_convert(zone),
        "month": moments.dt.to_period(some("M", "Q")[0]),
        "time": moments.dt.time,
        "duration": pd.to_timedelta(seconds % 200_000, "s"),
        "days": pd.to_timedelta(seconds % 50, "D"),
    }


def random_table(rng):
    """Features under names of any type, and labels that follow every one of them a little."""
    kinds = every_kind(rng)
    names = [NAMES[at] for at in rng.permutation(len(NAMES))]
    columns, logit = {"amount": rng.lognormal(3, 1, ROWS).round(2)}, -1.0
    for name, kind in zip(names, rng.choice(list(kinds), 7, replace=False), strict=False):
        values = pd.Series(kinds[kind])
        columns[name] = values.where(rng.random(ROWS) > rng.choice([0, 0.1]))
        logit += 2 * (values.astype(str).rank(pct=True).to_numpy() - 0.5)
    labels = np.array(LABELS[rng.integers(len(LABELS))])
    y = labels[(rng.logistic(size=ROWS) < logit).astype(int)]
    return pd.DataFrame(columns), pd.Series(y, name="label"), labels[1].item()


def as_request(frame):
    """JSON has only text, numbers and null."""
    cells = frame.astype(object).where(frame.notna(), None).rename(columns=str)
    return json.loads(json.dumps(cells.to_dict("records"), default=str))


def write_workbook(frame, path):
    with xlsxwriter.Workbook(path, {"strings_to_formulas": False}) as book:
        sheet = book.add_worksheet()
        styles = {
            kind: book.add_format({"num_format": style})
            for kind, style in [
                (pd.Timestamp, "yyyy-mm-dd hh:mm:ss"),
                (datetime.time, "hh:mm:ss"),
                (pd.Timedelta, "[h]:mm:ss"),
            ]
        }
        for at, (name, column) in enumerate(frame.items()):
            for row, cell in enumerate([name, *column.astype(object)]):
                if not pd.isna(cell):
                    cell = cell if fits_a_workbook(cell) else str(cell)
                    sheet.write(row, at, cell, styles.get(type(cell)))


def fits_a_workbook(cell):
    if isinstance(cell, pd.Timestamp):
        return cell.tz is None and cell.year >= 1900
    if isinstance(cell, int | float):
        return abs(cell) < (2**53 if isinstance(cell, int) else np.inf)
    return not isinstance(cell, pd.Period)


def sent(frame, route, name):
    """The rows as a table in memory, or the path of a file."""
    named, path = frame.rename(columns=str), Path(f"{name}.{route}")
    if route == "pandas":
        return frame
    if route == "request":
        return as_request(frame)
    if route == "polars":
        periods = [x for x in named if isinstance(named[x].dtype, pd.PeriodDtype)]
        return pl.from_pandas(named.assign(**{x: named[x].dt.start_time for x in periods}))
    if route == "parquet":
        named.to_parquet(path)
    elif route == "xlsx":
        write_workbook(named, path)
    elif route == "jsonl":
        path.write_text("\n".join(map(json.dumps, as_request(frame))))
    else:
        named.to_csv(path, index=False)
    if route == "read_table":
        return read_table(path)
    if route == "read_csv":
        return pd.read_csv(path, dtype=str)
    return path


def fitted(X, y, positive):
    costs = Costs.binary(positive, fn="amount", fp=10)
    return AutoCostClassifier(costs, method="logistic", random_state=0).fit(X, y)


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_any_two_routes_give_the_same_decisions(steelyard, seed):
    rng = np.random.default_rng(seed)
    X, y, positive = random_table(rng)
    old, new, y = X[:TRAINING], X[TRAINING:], y[:TRAINING]
    reference = fitted(old, y, positive)
    expected = reference.decisions(new)
    assert len(set(expected.decision)) == 2

    routes = ["polars", "request", "read_table", "read_csv", "pandas", *FILES]
    if (first := routes[seed % len(routes)]) in FILES:
        options = f"--target label --positive {positive} --fn amount --fp 10 --method logistic"
        ran = steelyard("fit", sent(old.assign(label=y), first, "old"), options, "--seed 0 -o m")
        assert ran.status == 0, ran.err
    else:
        save(fitted(sent(old, first, "old"), y, positive), "m")
    model = load("m")
    assert list(model.schema_.kinds.values()) == list(reference.schema_.kinds.values())

    for route in routes:
        rows = sent(new[new.columns[::-1]], route, "new")
        if route in FILES:
            ran = steelyard("predict m", rows, "-o out.parquet")
            assert ran.status == 0, ran.err
            found = pd.read_parquet("out.parquet")
            decided, costs = found["decision"], found["expected_cost"]
        else:
            found = model.decisions(rows)
            decided, costs = found.decision, found.expected_cost
        np.testing.assert_allclose(costs, expected.expected_cost, atol=1e-6, err_msg=route)
        assert decided.tolist() == expected.decision.tolist(), route

    for row, probabilities in zip(as_request(new[:10]), expected.probabilities, strict=False):
        try:
            np.testing.assert_allclose(model.predict_proba(row)[0], probabilities, atol=1e-7)
        except InputError as refusal:
            # A model that was given the dates already read cannot settle a lone 06/08/25.
            if first != "read_table" or "two ways" not in str(refusal):
                raise
