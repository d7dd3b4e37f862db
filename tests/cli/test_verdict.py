import json

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from steelyard import AutoCostClassifier, Costs, report, save

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")


def log(seed, start, slope=2.0):
    rng = np.random.default_rng(seed)
    risk = rng.normal(size=4000)
    dates = pd.date_range(start, periods=4000, freq="h")
    label = rng.random(4000) < expit(slope * risk - 3)
    return pd.DataFrame({"date": dates, "risk": risk, "label": np.where(label, "bad", "good")})


@pytest.fixture(scope="module")
def model():
    rows = log(0, "2025")
    unfitted = AutoCostClassifier(Costs.binary("bad", fn=10, fp=1), method="lda", random_state=0)
    return unfitted.fit(rows[["date", "risk"]], rows["label"])


def judged(model, rows, **terms):
    return report.as_dict(report.evaluate(model, rows[["date", "risk"]], rows["label"], **terms))


def test_rows_like_training_meet_the_estimate_whatever_their_number(model):
    for seed, count in enumerate([100, 500, 4000, 4000], 1):
        assert judged(model, log(seed, "2026")[:count])["verdict"] == "kept"


def test_a_sharper_signal_is_better(model):
    assert judged(model, log(1, "2026", slope=6))["verdict"] == "better"


def test_other_costs_are_not_comparable_but_the_same_ones_are(model):
    rows = log(1, "2026")
    assert judged(model, rows, costs=Costs.binary("bad", fn=3, fp=1))["verdict"] == "not comparable"
    assert judged(model, rows, costs=Costs.binary("bad", fn=10, fp=1))["verdict"] == "kept"


def test_the_class_and_the_period_that_moved_are_named(model):
    found = judged(model, log(1, "2026", slope=np.where(np.arange(4000) < 3400, 2, -4)))
    assert (found["verdict"], found["moved"]["class"]) == ("worse", "bad")
    assert found["moved"]["period"]["from"] > "2026-05-20"


@pytest.mark.parametrize(("slope", "verdict", "status"), [(2, "kept", 0), (-2, "worse", 3)])
def test_strict_fails_on_worse_alone(model, steelyard, tmp_path, slope, verdict, status):
    save(model, tmp_path / "m.steelyard")
    log(1, "2026", slope).to_csv(tmp_path / "new.csv", index=False)
    words = "evaluate", tmp_path / "m.steelyard", tmp_path / "new.csv", "--json"
    ran = steelyard(*words, "--strict")
    assert (json.loads(ran.out)["verdict"], ran.status) == (verdict, status)
    assert steelyard(*words).status == 0
