import numpy as np
import pandas as pd
import pytest
from scipy import stats

from steelyard import AutoCostClassifier, Costs, InputError, report
from steelyard.datasets import simulate_loans
from steelyard.evaluation.incumbent import match_volume

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

BINARY = Costs.binary("default", fn="0.6*amount", fp="0.1*amount")
ACTIONS = Costs.matrix(
    [[0, 90, "0.1*amount"], ["0.6*amount", "60 + 0.3*amount", 0]],
    labels=["repaid", "default"],
    actions=["approve", "refer", "decline"],
)
FEATURES = ["applied", "income", "amount", "debt_to_income", "arrears", "purpose"]


def fitted(columns=FEATURES, costs=BINARY):
    train = simulate_loans(1500)
    model = AutoCostClassifier(costs, time="applied", method="logistic", random_state=0)
    return model.fit(train[columns], train["outcome"])


@pytest.fixture(scope="module")
def lender():
    return fitted()


@pytest.fixture(scope="module")
def three_classes():
    rng = np.random.default_rng(0)
    codes = rng.choice(3, 400, p=[0.7, 0.15, 0.15])
    X = pd.DataFrame(rng.normal(size=(400, 5)) + 2 * np.eye(5)[codes], columns=list("vwxyz"))
    return AutoCostClassifier(method="logistic", capacity=0.3, random_state=0).fit(X, codes)


@pytest.fixture(scope="module")
def book():
    table = simulate_loans(2000, seed=1, start="2025-01-01")
    return table.drop(columns="outcome"), table["outcome"]


def binary_cost(X, y, flagged):
    return np.where(y == "default", 0.6 * ~flagged, 0.1 * flagged) * X["amount"].to_numpy()


def figures(*arguments, **options):
    return report.as_dict(report.evaluate(*arguments, **options))


@pytest.mark.parametrize(
    "spellings", [("repaid", " DEFAULT"), (0, 1), (False, True), ("no", "Yes"), (1, 0), (None, "y")]
)
def test_todays_decisions_are_priced_on_the_same_rows(lender, book, spellings):
    X, y = book
    theirs, ours = (X["bureau_score"] < 630).to_numpy(), lender.predict(X) == "default"
    column = pd.Series(theirs).map(dict(zip((False, True), spellings, strict=True)))
    found = figures(lender, X.assign(rule=column), y, incumbent="rule")["incumbent"]
    paid = binary_cost(X, y, theirs)
    saved = paid - binary_cost(X, y, ours)
    assert found["cost_per_row"] == pytest.approx(paid.mean())
    assert found["savings"] == pytest.approx(saved.sum() / paid.sum())
    assert found["newly_caught"] == (ours & ~theirs & (y == "default")).sum()
    assert found["newly_missed"] == (~ours & theirs & (y == "default")).sum()
    assert sum(x["saving"] for x in found["changes"].values()) == pytest.approx(saved.sum())
    assert found["changes"]["newly_caught"]["largest"][0] == 1 + saved.argmax()


def test_the_interval_is_paired(book):
    X, y = book
    model = AutoCostClassifier(BINARY, method="logistic", random_state=0)
    train = simulate_loans(1500)
    ours = model.fit(train[FEATURES[1:]], train["outcome"]).predict(X) == "default"
    theirs = ours ^ (np.arange(len(X)) % 8 == 0)
    found = figures(model, X, y, incumbent=theirs)["incumbent"]
    saved = binary_cost(X, y, theirs) - binary_cost(X, y, ours)
    expected = stats.ttest_1samp(saved, 0).confidence_interval()
    assert found["saving_per_row_interval"] == pytest.approx(expected, abs=0.1 * np.ptp(expected))
    same = figures(model, X, y, incumbent=ours)["incumbent"]
    assert (same["savings_interval"], same["advice"]) == ([0, 0], "unsure")


@pytest.mark.parametrize("gain", [0, "-0.03*amount"])
def test_the_share_and_the_amount_agree_on_whether_it_is_a_saving(lender, book, gain):
    X, y = book
    costs = Costs.binary("default", fn="0.6*amount", fp="0.1*amount", tn=gain)
    for cut in (620, 660, 700):
        rule = (X["bureau_score"] < cut) & (X["applied"] > "2025-05")
        found = figures(lender, X, y, costs=costs, incumbent=rule)["incumbent"]
        shares, amounts = found["savings_interval"], found["saving_per_row_interval"]
        assert np.sign(shares).tolist() == np.sign(amounts).tolist()
        assert amounts[0] < found["saving_per_row"] < amounts[1]


@pytest.mark.parametrize("sign", [1, -1])
def test_a_score_of_either_sign_is_cut_to_the_models_volume(lender, book, sign):
    X, y = book
    score = X["bureau_score"] + np.random.default_rng(0).random(len(X))
    found = figures(lender, X, y, incumbent=sign * score)
    theirs = (score.rank() <= found["flagged"]).to_numpy()
    assert found["incumbent"]["cost_per_row"] == pytest.approx(binary_cost(X, y, theirs).mean())


def test_a_score_gets_each_actions_volume_in_each_period(lender, book):
    X, y = book
    terms = {"costs": ACTIONS, "capacity": "refer=5/month"}
    result = report.evaluate(lender, X, y, incumbent="bureau_score", **terms)
    ours = pd.Series(lender.decisions(X, **terms).decision)
    theirs, differing = ours.copy(), result.findings.rivals["incumbent"].differences
    theirs[differing.index - 1] = differing["rival_decision"].astype(str).to_numpy()
    month = X["applied"].str[:7]
    assert (pd.crosstab(month, theirs).to_numpy() == pd.crosstab(month, ours).to_numpy()).all()
    gravity = theirs.map({"decline": 0, "refer": 1, "approve": 2})
    ordered = X.assign(gravity=gravity).sort_values(["bureau_score", "gravity"])
    assert ordered.groupby(month)["gravity"].is_monotonic_increasing.all()


def test_equal_scores_do_not_follow_the_files_order():
    decided = np.repeat([1, 0], 500)
    theirs = match_volume(np.zeros(1000), np.ones(1000), 0 * decided, decided, [1, 0])
    assert theirs.sum() == 500
    assert 200 < theirs[:500].sum() < 300


def test_with_several_classes_a_score_is_lent_the_models_best_flag(three_classes):
    names = three_classes.feature_names_in_
    X = pd.DataFrame(np.random.default_rng(1).normal(0.5, 1.5, (300, 5)), columns=names)
    made = three_classes.decisions(X)
    draws = np.random.default_rng(0).random((len(X), 1))
    y = three_classes.classes_[(draws > made.probabilities.cumsum(axis=1)[:, :-1]).sum(axis=1)]
    found = figures(three_classes, X, y, incumbent=made.gain, by=X.iloc[:, 0] > 0)
    assert found["incumbent"]["cost_per_row"] == pytest.approx(found["cost_per_row"])


@pytest.mark.parametrize(
    ("values", "message"),
    [
        (["repaid", "defualt"], "'defualt'. Did you mean 'default'"),
        (["0.3", "default"], "either decisions"),
        ([None, None], "empty in every row"),
        ([7, 7], "one number in every row"),
    ],
)
def test_an_incumbent_that_cannot_be_read_is_refused(lender, book, values, message):
    with pytest.raises(InputError, match=message):
        report.evaluate(lender, *book, incumbent=np.tile(np.array(values, object), 1000))


def test_a_flag_does_not_say_which_action(lender, book):
    with pytest.raises(InputError, match="does not say which"):
        report.evaluate(lender, *book, costs=ACTIONS, incumbent=book[0]["arrears"] > 0)


def test_under_actions_a_label_is_the_action_that_suits_it(lender, book):
    X, y = book
    refused = X["bureau_score"] < 630
    labels = refused.map({True: "default", False: "repaid"}).mask(X.index % 9 == 0)
    actions = labels.map({"default": "decline", "repaid": "approve"}).fillna("approve")
    found, same = (figures(lender, X, y, costs=ACTIONS, incumbent=x) for x in (labels, actions))
    assert found["incumbent"]["changes"] == same["incumbent"]["changes"]
    assert "read as the action that suits it" in found["incumbent"]["notes"][0]


def test_rows_without_a_score_are_flagged_last(lender, book):
    X, y = book
    score = X["bureau_score"].mask(X.index % 9 == 0)
    found, same = (figures(lender, X, y, incumbent=x) for x in (score, score.fillna(9999)))
    assert found["incumbent"]["changes"] == same["incumbent"]["changes"]
    assert "It is empty in 223 rows, which come last." in found["incumbent"]["notes"]


def test_labels_the_wrong_way_round_are_priced_as_written_and_pointed_out(lender, book):
    reversed_rule = np.where(book[0]["bureau_score"] < 630, "repaid", "default")
    found = figures(lender, *book, incumbent=reversed_rule)
    assert found["incumbent"]["flagged"] == (reversed_rule == "default").sum()
    assert any("mean the reverse" in x for x in found["warnings"])


def test_a_constraint_is_on_the_rare_class_under_actions_too():
    train = simulate_loans(800)
    model = AutoCostClassifier(ACTIONS, method="logistic", monotone={"arrears": 1}, random_state=0)
    effect = model.fit(train[["arrears", "amount"]], train["outcome"]).effects_["arrears"]
    assert (np.diff(effect.changes) > 0).all()


def test_a_rule_with_no_refusals_or_one_that_is_a_feature_is_pointed_out(lender, book):
    X, y = book
    found = figures(lender, X, y, incumbent=np.full(len(X), "repaid"))
    assert found["incumbent"]["refusals_without_outcome"]
    assert any("as a feature" in x for x in figures(lender, X, y, incumbent="arrears")["warnings"])
    refused = X["bureau_score"] < 620
    found = figures(lender, X, y.mask(refused, "repaid"), incumbent=refused)
    assert any("no real outcome" in x for x in found["warnings"])
    found = figures(lender, X, y.mask(refused, "default"), incumbent=refused)
    assert any("the rule cannot be wrong" in x for x in found["warnings"])


def test_an_old_model_decides_on_the_new_ones_terms(lender, book):
    old = fitted(["applied", "purpose", "term"], Costs.binary("default", fn=3, fp=1))
    terms = {"costs": ACTIONS, "capacity": "refer=5%"}
    found, alone = figures(lender, *book, against=old, **terms), figures(old, *book, **terms)
    assert found["against"]["cost_per_row"] == pytest.approx(alone["cost_per_row"])
    assert found["against"]["switch"]
    assert old.capacity is None
    assert figures(old, *book, against=lender, **terms)["against"]["advice"] == "keep"


def test_models_of_other_classes_are_not_compared(lender, three_classes, book):
    with pytest.raises(InputError, match="same classes"):
        report.evaluate(lender, *book, against=three_classes)


def test_an_old_models_errors_are_said_to_be_its_own(lender, book):
    X, y = book
    with pytest.raises(InputError, match=r"For the old model: .*'term'"):
        report.evaluate(lender, X[FEATURES], y, against=fitted(["applied", "amount", "term"]))
    with pytest.raises(InputError, match="against takes a fitted"):
        report.evaluate(lender, X, y, against=AutoCostClassifier())


def test_each_level_has_the_figures_of_its_rows(lender, book):
    X, y = book
    X = X.assign(sex=X["sex"].mask(X.index % 50 == 0).mask(X.index % 50 == 1, " MALE"))
    found = figures(lender, X, y, by=["sex", "purpose", "age"])
    flagged, bad = lender.predict(X) == "default", (y == "default").to_numpy()
    levels = X["sex"].str.strip().str.lower().fillna("(missing)")
    assert list(found["by"]["sex"]) == ["female", "male", "(missing)"]
    rates = pd.Series(flagged).groupby(levels).mean()
    for level, own in found["by"]["sex"].items():
        rows = (levels == level).to_numpy()
        assert own["cost_per_row"] == pytest.approx(binary_cost(X, y, flagged)[rows].mean())
        assert own["catch_rate"] == pytest.approx(flagged[rows & bad].mean())
        assert own["false_alarm_rate"] == pytest.approx(flagged[rows & ~bad].mean())
        assert own["predicted_rate"] == pytest.approx(lender.predict_proba(X)[rows, 0].mean())
        assert own["adverse_ratio"] == pytest.approx(rates[level] / rates.min())
        wilson = stats.binomtest(bad[rows].sum(), rows.sum()).proportion_ci(method="wilson")
        assert own["observed_rate_interval"] == pytest.approx(wilson, rel=0.1)
    assert found["by_features"] == ["purpose"]
    assert any("'purpose' is a feature" in x for x in found["warnings"])
    assert [round(x["rows"], -2) for x in found["by"]["age"].values()] == pytest.approx(
        [400] * 5, abs=100
    )


@pytest.mark.parametrize("name", ["model", "y", "groups", "incumbent"])
def test_the_values_to_break_down_by_may_have_any_name(lender, book, name):
    X, y = book
    given = {"incumbent": X["bureau_score"] < 630, "groups": X.index % 300}
    found, usual = (figures(lender, X, y, by=by, **given) for by in (X["sex"].rename(name), "sex"))
    assert list(found["by"].values()) == [usual["by"]["sex"]]
    assert found["incumbent"] == usual["incumbent"]


def test_a_ratios_interval_is_near_the_usual_one_for_large_counts(lender, book):
    levels = figures(lender, *book, by="purpose")["by"]["purpose"].values()
    best, *_, worst = sorted(levels, key=lambda x: x["adverse_rate"])
    risk = stats.contingency.relative_risk(
        *(x[k] for x in (worst, best) for k in ("flagged", "rows"))
    )
    assert worst["adverse_ratio_interval"] == pytest.approx(risk.confidence_interval(), rel=0.1)


def test_rows_of_a_group_widen_a_levels_interval(lender, book):
    X, y = (pd.concat([x[:300]] * 8, ignore_index=True) for x in book)
    X["application"] = np.arange(len(X))
    widths = [
        np.ptp(
            figures(lender, X, y, by="sex", groups=g)["by"]["sex"]["male"]["flagged_share_interval"]
        )
        for g in (None, np.arange(len(X)) % 300)
    ]
    assert widths[1] > 2 * widths[0]


def test_periods_and_days_add_up_to_the_whole(lender, book):
    X, y = book
    found = figures(lender, X, y)
    assert found["period"] == "month"
    assert {k: x["rows"] for k, x in found["periods"].items()} == dict(
        X["applied"].str[:7].value_counts()
    )
    for key in ("cost_per_row", "baseline_cost_per_row"):
        total = sum(x[key] * x["rows"] for x in found["periods"].values())
        assert total == pytest.approx(found[key] * len(X))
    daily = pd.Series(lender.predict(X) == "default").groupby(X["applied"]).sum()
    assert {day: x["default"] for day, x in found["workload"].items()} == dict(daily)
    weeks = figures(lender, X[:300], y[:300])["periods"]
    assert set(pd.to_datetime(list(weeks)).day_name()) == {"Monday"}


@pytest.mark.parametrize(
    "asked",
    [
        {"by": {"age": [25, 40, 60], "sex": None}, "reference": {"age": 30, "sex": "FEMALE"}},
        {"by": ["Age:25, 40,60", "sex"], "reference": ["age=over 25 to 40", "sex=female"]},
    ],
)
def test_fixed_bands_are_compared_with_the_reference(lender, book, asked):
    X, y = book
    found = figures(lender, X, y, **asked)
    names = ["up to 25", "over 25 to 40", "over 40 to 60", "over 60"]
    bands = pd.cut(X["age"], [0, 25, 40, 60, 200], labels=names)
    passed = pd.Series(lender.predict(X) == "repaid").groupby(bands, observed=True).mean()
    assert found["by_reference"] == {"age": names[1], "sex": "female"}
    assert list(found["by"]["age"]) == names
    for name, own in found["by"]["age"].items():
        assert own["rows"] == (bands == name).sum()
        assert own["favourable_ratio"] == pytest.approx(passed[name] / passed[names[1]])


def test_dates_are_cut_into_bands(lender, book):
    found = figures(lender, *book, by="applied:2025-06-30")["by"]["applied"]
    assert found["up to 2025-06-30"]["rows"] == (book[0]["applied"] <= "2025-06-30").sum()


@pytest.mark.parametrize(
    ("asked", "message"),
    [
        ({"by": "age:40,25"}, "need rising numbers"),
        ({"by": "age:"}, "need rising numbers"),
        ({"by": "agee:25"}, "agee"),
        ({"by": "sex:1,2"}, "only numbers and dates"),
        ({"by": "sex", "reference": "sex=mael"}, "Did you mean 'male'"),
        ({"by": "sex", "reference": "age=30"}, "give --by age"),
    ],
)
def test_bands_and_references_that_cannot_be_used_are_refused(lender, book, asked, message):
    with pytest.raises(InputError, match=message):
        figures(lender, *book, **asked)
