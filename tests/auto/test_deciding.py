import pytest

from steelyard import AutoCostClassifier, Costs, load, save
from support import payments

CHEAP = Costs.binary("fraud", fn=2, fp=1)


@pytest.mark.parametrize("later", [Costs.binary("fraud", fn="amount", fp=1), None])
def test_costs_set_after_a_fit_take_effect(later, tmp_path):
    X, y = payments()
    model = AutoCostClassifier(CHEAP, method="logistic", random_state=0).fit(X, y)
    before = model.predict(X)
    refitted = AutoCostClassifier(later, method="logistic", random_state=0).fit(X, y)
    save(model.set_params(costs=later), tmp_path / "model")
    for changed in (model, load(tmp_path / "model")):
        assert (changed.predict(X) == refitted.predict(X)).all()
    assert (before != model.predict(X)).any()
    assert (model.set_params(costs=CHEAP).predict(X) == before).all()
    assert model.new_costs() is None
