from steelyard import AutoCostClassifier, Costs
from steelyard.linear import FisherLDA
from steelyard.report.info import info_as_data, info_as_text
from support import blobs


def test_costs_with_actions_are_given_as_a_file():
    costs = Costs.matrix([[0, 1, 4], [9, 2, 0]], [0, 1], ["pass", "check", "stop"])
    model = AutoCostClassifier(costs, method="lda", random_state=0).fit(*blobs(150, 50))
    about = info_as_data(model, "1.0", 3)
    assert "--costs costs.csv" in about["command"]
    assert about["costs_file"].splitlines() == ["actual,pass,check,stop", "0,0,1,4", "1,9,2,0"]
    assert "where costs.csv holds:\n\n  actual,pass" in info_as_text(model, "1.0", 3)


def test_any_other_estimator_is_described_by_its_settings():
    text = info_as_text(FisherLDA().fit(*blobs(30, 30)), "1.0", 3)
    assert text == "FisherLDA, written by Steelyard 1.0 in format 3\n\n  FisherLDA()"
