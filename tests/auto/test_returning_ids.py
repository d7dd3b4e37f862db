"""An id counts where it returns, and a new one changes nothing."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from steelyard import AutoCostClassifier, InputError, load, save
from steelyard.auto.predictor import encode
from steelyard.export import to_onnx

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")


def orders(rows, seed, spread=(1.5, 1.2), first=0):
    """With each row's true probability."""
    rng, habits = np.random.default_rng(seed), np.random.default_rng(9).normal(size=(2, 1000))
    customers, sellers = first + rng.integers(250, size=rows), first + rng.integers(200, size=rows)
    table = pd.DataFrame(
        {
            "customer_id": [f"c{x}@example.org" for x in customers],
            "risk": rng.normal(size=rows),
            "device_id": [f"d-{x}" for x in sellers],
            "channel": rng.choice(["web", "shop"], rows),
        }
    )
    own = spread[0] * habits[0, customers] + spread[1] * habits[1, sellers]
    chances = expit(table["risk"].to_numpy() + own - 2.5)
    return table, rng.random(rows) < chances, chances


def fit(spread=(1.5, 1.2), **options):
    return AutoCostClassifier(method="logistic", random_state=0, **options).fit(
        *orders(4000, 0, spread)[:2]
    )


@pytest.fixture(scope="module")
def model():
    return fit()


def test_returning_ids_pay_about_as_estimated(model):
    new, labels, chances = orders(8000, 1)
    strangers = new.assign(customer_id="new", device_id="new")
    known, unknown = (log_loss(labels, model.predict_proba(x)) for x in (new, strangers))
    assert unknown - known > 0.55 * (unknown - log_loss(labels, chances))
    flagged = model.predict(new)
    saving = flagged[labels].mean() - flagged[~labels].mean()
    assert model.returning_.savings == pytest.approx(saving, abs=0.06)
    assert model.promise_.savings < model.returning_.savings - 0.1


def test_a_new_id_scores_as_without_the_column(model):
    table, labels, _ = orders(4000, 0)
    ids, new = ["customer_id", "device_id"], orders(50, 2, first=500)[0]
    plain = AutoCostClassifier(method="logistic", drop=ids, random_state=0)
    plain.fit(table, labels, groups=table[model.group_name_])
    np.testing.assert_allclose(model.predict_proba(new), plain.predict_proba(new), atol=0.005)
    absent = new.assign(customer_id=None, device_id=None)
    np.testing.assert_array_equal(model.predict_proba(new), model.predict_proba(absent))


def test_a_known_id_counts_beside_a_new_one(model):
    new, labels, _ = orders(8000, 1)
    strangers = new.assign(customer_id="new", device_id="new")
    without = log_loss(labels, model.predict_proba(strangers))
    for name in ("customer_id", "device_id"):
        one_known = strangers.assign(**{name: new[name]})
        assert log_loss(labels, model.predict_proba(one_known)) < 0.98 * without


def test_recalibration_reaches_the_rows_with_known_ids(model):
    matrix, shifts = encode(model, orders(50, 1)[0]), np.array([0.3, -0.2])
    np.testing.assert_allclose(
        model.blend_.recalibrated(0.5, shifts).logits(matrix),
        0.5 * model.blend_.logits(matrix) + shifts,
    )


def test_ids_are_saved_as_hashes_which_an_export_refuses(model, tmp_path):
    save(model, tmp_path / "model")
    loaded, new = load(tmp_path / "model"), orders(50, 1)[0]
    assert not any("@" in level for level in loaded.schema_.columns[0].levels)
    np.testing.assert_array_equal(loaded.predict_proba(new), model.predict_proba(new))
    with pytest.raises(InputError, match=r"ids in 'customer_id'.*--drop 'customer_id'"):
        to_onnx(model)


def test_new_ids_are_no_drift_unless_all_are_new(model):
    assert model.drift(orders(3000, 1)[0]) == []
    assert model.drift(orders(3000, 1, first=150)[0]) == []
    assert "never saw in 100%" in model.drift(orders(3000, 1, first=500)[0])[0]


def test_account_numbers_handed_out_in_turn_are_ids():
    rng, now = np.random.default_rng(0), np.linspace(0, 1, 6000)
    accounts = (600 * now + 60 * rng.random(6000)).astype(int)
    table = pd.DataFrame({"q0": accounts, "q1": rng.normal(size=6000)})
    table["q0"] = np.where(rng.random(6000) < 0.4, rng.integers(accounts + 1), accounts)
    own = 1.5 * rng.normal(size=700)[table["q0"]]
    labels = rng.random(6000) < expit(table["q1"] + own + 2 * now - 3.5)
    table["q2"] = pd.Timestamp("2025") + pd.to_timedelta(300 * now, "D")
    found = AutoCostClassifier(method="logistic", time="q2", random_state=0).fit(table, labels)
    assert found.validation_["entities"] == ["q0"]


def test_drift_names_no_hash(model):
    new = orders(1000, 1)[0]
    busiest = orders(4000, 0)[0]["customer_id"].mode()[0]
    finding, *of_scores = model.drift(new.assign(customer_id=busiest))
    assert not any("customer_id" in text for text in of_scores)
    assert "'customer_id'" in finding and "one id" in finding


@pytest.mark.parametrize(("spread", "kept"), [((1.5, 0), ["customer_id"]), ((0, 0), [])])
def test_an_id_that_tells_nothing_is_left_out(spread, kept):
    model = fit(spread, novelty=False)
    assert [name for name in model.schema_.kinds if name.endswith("_id")] == kept
    assert model.validation_["left_out"]["device_id"] == "entity"
    new = orders(500, 1, spread)[0][[*kept, "risk", "channel"]]
    assert model.decisions(new).novel.mean() < 0.06
    if not kept:
        assert model.returning_ is None
        to_onnx(model)
