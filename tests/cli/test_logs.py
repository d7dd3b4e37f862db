"""The commands on a log."""

import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from steelyard import load
from steelyard.cli import run
from steelyard.datasets import simulate_card_log
from steelyard.history.events import TIME

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
FIT = "--target fraud --fn 30 --fp 1 --method logistic"
ROLES = "--time time --entity customer --entity terminal"
LOG = simulate_card_log(6000, days=30)
EARLIER, NEW = LOG[:5000], LOG[5000:]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    log, new, model = (tmp_path_factory.mktemp("log") / x for x in ("log.csv", "new.csv", "m"))
    EARLIER.to_csv(log, index=False)
    NEW.to_csv(new, index=False)
    options = f"{FIT} {ROLES} --label-delay 2d".split()
    assert run(["fit", str(log), *options, "-o", str(model)]) == 0
    return model, new, log


def chances(steelyard, model, new, history, options=""):
    ran = steelyard("predict", model, new, "--history", history, "-o out.parquet", options)
    assert ran.status == 0, ran.err
    return pd.read_parquet("out.parquet").filter(regex="^p_").iloc[:, -1].to_numpy()


def test_files_of_any_format_and_batch_agree_with_python(steelyard, files, monkeypatch):
    model, new, log = files
    expected = load(model).predict_proba(NEW, history=EARLIER)[:, 1]
    assert_allclose(chances(steelyard, model, new, log), expected)
    monkeypatch.setattr("steelyard.tables.delimited._BLOCK_BYTES", 10_000)
    LOG.sample(frac=1, random_state=0).rename(columns=str.upper).to_parquet("all.parquet")
    NEW.drop(columns="fraud").to_csv("bare.csv", index=False)
    options = "--capacity 3% --reasons 2"
    assert_allclose(chances(steelyard, model, "bare.csv", "all.parquet", options), expected)
    reasons = load(model).reasons(NEW, 1, history=EARLIER)[:, 0]
    written = pd.read_parquet("out.parquet").query("decision == 1")["reason_1"]
    assert written.tolist() == reasons[written.index].tolist()
    cold = load(model).predict_proba(NEW, history="none")[:, 1]
    assert_allclose(chances(steelyard, model, new, "none"), cold)


def test_evaluate_skips_unlabelled_rows_but_remembers_them(steelyard, files):
    model, _, log = files
    rows = NEW.assign(fraud=NEW["fraud"].astype("Int64").mask(NEW.index % 3 == 0))
    rows.to_csv("some.csv", index=False)
    decided, labelled = load(model).predict(rows, history=EARLIER), rows["fraud"].notna()
    costs = np.array([[0, 1], [30, 0]])[NEW["fraud"], decided][labelled]
    found = steelyard("evaluate", model, "some.csv --json --history", log).json
    assert found["cost_per_row"] == pytest.approx(costs.mean())


def test_a_log_as_a_spreadsheet_saves_it(steelyard):
    """Day-first dates, pooled labels that come when they come, and a code for no terminal."""
    rows = LOG.assign(
        reported=(LOG["time"] + pd.Timedelta(days=1)).where(LOG["fraud"] == 1),
        fraud=np.where(LOG["fraud"], np.where(LOG.index % 2, "stolen", "skimmed"), "ok"),
        terminal=LOG["terminal"].mask(LOG.index % 9 == 0, -1),
    )
    style = {"index": False, "sep": ";", "decimal": ",", "date_format": "%d/%m/%Y %H:%M:%S"}
    rows[:5500].to_csv("log.csv", **style)
    rows[5500:].to_csv("new.csv", **style)  # Days of February that could be months.
    options = "--label-time reported --positive stolen --positive skimmed --missing -1"
    assert steelyard("fit log.csv -o m", FIT, ROLES, options).status == 0
    expected = load("m").predict_proba(rows[5500:], history=rows[:5500])[:, -1]
    assert_allclose(chances(steelyard, "m", "new.csv", "log.csv"), expected)
    assert any("positive" in name for name in load("m").recipe_.names)


def test_fit_prints_the_command_that_would_use_the_entities(steelyard, files):
    ran = steelyard("fit", files[2], FIT, "-o m")
    command = shlex.split(ran.out.splitlines()[-1])
    assert "--time time --entity customer --entity terminal" in shlex.join(command)
    again = steelyard(*map(Path, command[1:]))
    assert "--label-delay" in again.out
    assert "steelyard fit" not in again.out
    assert "customer" in load("m").recipe_.log.entities


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (None, "--history none"),
        (lambda x: x.drop(columns="terminal"), "bad.csv has no column 'terminal'"),
        (lambda x: x.drop(columns="fraud"), "bad.csv: There is no column 'fraud'"),
        (lambda x: x.assign(time=x["time"].mask(x.index == 4)), "'time' is empty in row 6"),
        (lambda x: x.assign(time="soon"), "'soon'"),
        (lambda x: x.assign(time=x["time"].dt.tz_localize("Asia/Tokyo")), "time zone +09:00"),
    ],
)
@pytest.mark.parametrize("verb", ["predict -o out.csv", "evaluate --report out.html"])
def test_a_bad_history_is_refused(steelyard, files, verb, spoil, message):
    if spoil:
        spoil(EARLIER).to_csv("bad.csv", index=False)
    ran = steelyard(verb, *files[:2], "--history bad.csv" if spoil else "")
    assert (ran.status, list(Path().glob("out.*"))) == (2, [])
    assert message in " ".join(ran.err.split())


def test_an_id_that_may_be_merged_is_named_by_its_row_in_the_file(steelyard, files):
    ids = NEW["customer"].astype(str)
    NEW.assign(customer=ids.mask(ids.index == 5003, "0" + ids)).to_csv("ids.csv", index=False)
    ran = steelyard("predict", files[0], "ids.csv --history none -o out.csv")
    assert "ids.csv: The id 'customer' in row 5 differs" in " ".join((ran.out + ran.err).split())


def test_the_history_is_not_overwritten(steelyard, files):
    ran = steelyard("predict", *files[:2], "--history", files[2], "-o", files[2])
    assert (ran.status, len(pd.read_csv(files[2]))) == (2, len(EARLIER))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--entity custmer", "Did you mean 'customer'?"),
        ("--entity fraud", "is the target"),
        ("--entity customer --time channel", "must hold dates or numbers"),
        ("--entity customer --label-delay 9w", "longer than the log"),
        ("--label-delay 2d", "--entity"),
    ],
)
def test_a_bad_fit_is_refused(steelyard, files, options, message):
    ran = steelyard("fit", files[2], FIT, options, "-o m")
    assert (ran.status, Path("m").exists()) == (2, False)
    assert message in " ".join(ran.err.split())


def with_split_date(rows):
    dates = rows["time"].dt
    return rows.drop(columns="time").assign(year=dates.year, month=dates.month, day=dates.day)


@pytest.mark.parametrize(
    ("rows", "options"),
    [
        (with_split_date(EARLIER), ""),
        (EARLIER.assign(time=EARLIER["time"].dt.day_of_year), ""),
        (EARLIER, "--keep terminal"),
    ],
    ids=["split date", "day numbers", "kept id"],
)
def test_a_suggested_command_runs_with_its_suggested_delay(steelyard, rows, options):
    rows.to_csv("log.csv", index=False)
    said = steelyard("fit log.csv -o m", FIT, options).out
    delay = re.search(r"--label-delay\s+\w+", said)[0]
    ran = steelyard(said.rpartition("  steelyard ")[2], delay)
    assert ran.status == 0, ran.err
    assert load("m").recipe_.log.uses_labels


def test_a_split_date_gives_the_history_of_the_whole_date(steelyard):
    whole = LOG.assign(time=LOG["time"].dt.floor("D"))
    with_split_date(whole).to_csv("split.csv", index=False)
    steelyard("fit split.csv -o m", FIT, "--time year-month-day --entity customer")
    model = load("m")
    events = model.recipe_.log.read(with_split_date(whole))
    assert (events[TIME] == whole["time"].astype("datetime64[us]").astype(int)).all()
    expected = model.predict_proba(with_split_date(whole), history="none")[:, 1]
    assert_allclose(chances(steelyard, "m", "split.csv", "none"), expected)
    with_split_date(NEW).assign(month=13).to_csv("wrong.csv", index=False)
    ran = steelyard("predict m wrong.csv --history none -o out.csv")
    assert ran.status == 2 and "'month'" in ran.err
    assert "in row 2 it is not" in " ".join(ran.err.split())  # The header is row 1.
