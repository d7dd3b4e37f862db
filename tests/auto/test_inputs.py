import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.model_selection import cross_val_score

from steelyard import AutoCostClassifier, Costs, InputError, SteelyardWarning, compare
from steelyard.metrics import cost_scorer
from support import blobs, payments

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

BY_AMOUNT = Costs.binary("fraud", fn="amount", fp=8)


def quick(costs=BY_AMOUNT, method="logistic"):
    return AutoCostClassifier(costs, method=method, random_state=0)


def test_arrow_columns_and_periods_are_read_as_their_plain_kin():
    X, y = payments(200)
    X = X.assign(id=range(200), month=pd.period_range("2000-01", periods=200, freq="M"))
    plain = X.assign(month=X["month"].dt.start_time)
    model = quick().fit(X.convert_dtypes(dtype_backend="pyarrow"), y)
    assert model.identifiers_ == ["id"]
    assert model.predict_proba(X) == pytest.approx(quick().fit(plain, y).predict_proba(plain))
    with pytest.raises(InputError, match="'amount' is repeated"):
        model.predict(pd.concat([X["amount"] * 0, X], axis=1))


def test_a_mistyped_parameter_is_refused_under_the_public_name():
    with pytest.raises(TypeError, match=r"^AutoCostClassifier.__init__.*'capcity'"):
        AutoCostClassifier(capcity=0.1)


def test_what_is_no_table_or_no_column_is_refused_with_the_fix():
    X, y = payments(200)
    for role in ("y", "groups", "times", "sample_weight"):
        with pytest.raises(InputError, match=f"{role} takes a value for each row"):
            quick().fit(X, **{"y": y, role: "amount"})
    with pytest.raises(InputError, match="collect"):
        quick().fit(pl.LazyFrame({"a": [1]}), y)


def test_copies_in_different_groups_promise_no_saving_on_noise():
    X, y = blobs(80, 20, shift=0)
    X, y, costs = np.tile(X, (3, 1)), np.tile(y, 3), Costs.binary(1, fn=4, fp=1)
    assert quick(costs, "extra-trees").fit(X, y, groups=np.arange(300) // 2).promise_.savings <= 0
    with pytest.warns(SteelyardWarning, match="repeat a row of another group"):
        quick(costs).fit(X, y, groups=np.random.default_rng(0).integers(30, size=300))


def test_the_scorer_prices_a_missing_cost_as_the_model_does():
    X, y = payments(200)
    X.loc[::9, "amount"] = np.nan
    model = quick().fit(X, y)
    amounts = X["amount"].fillna(X["amount"][y == "fraud"].mean())
    flagged = model.predict(X) == "fraud"
    paid = np.where(y == "fraud", amounts * ~flagged, 8 * flagged)
    assert cost_scorer(BY_AMOUNT)(model, X, y) == pytest.approx(-paid.mean())
    assert np.isfinite(cross_val_score(model, X, y, scoring=cost_scorer(BY_AMOUNT), cv=2)).all()


def test_a_comparison_hides_dropped_columns_from_your_own_estimators():
    X, y = payments(200)
    X, own = X.assign(leak=y), {"mine": quick()}
    hidden = compare(X, y, BY_AMOUNT, drop="leak", methods=[], estimators=own, folds=2)
    assert hidden.best.cost_per_row > 0.5 and not any("leak" in x for x in hidden.warnings)
    assert "'leak' is left out" in compare(X, y, methods="lda").warnings[0]


def test_a_comparison_runs_where_a_fold_lacks_a_class_of_the_cost_matrix():
    X, y = blobs(80, 20)
    y[0], costs = 2, Costs.matrix([[0, 1, 1], [5, 0, 2], [9, 3, 0]], labels=[0, 1, 2])
    result = compare(X, y, costs, methods=["logistic + least cost"], folds=2)
    assert result.methods[0].status == "ok"
