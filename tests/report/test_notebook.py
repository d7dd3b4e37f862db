import pytest

from steelyard import AutoCostClassifier, report
from support import payments

X, Y = payments(400, 1)


@pytest.fixture(scope="module")
def results(model):
    found = report.evaluate(model, X, Y, incumbent=X["amount"])
    rivals = found.findings.rivals.values()
    return model, model.promise_, model.decisions(X), found, found.findings, *rivals


def test_results_have_a_short_text_and_a_small_page(results):
    for result in results:
        assert len(repr(result)) < 300
        assert len(result._repr_html_()) < 6000


def test_the_views_have_the_figures(results):
    model, estimate, decisions, evaluation, *_ = results
    assert f"{estimate.savings:.1%}" in repr(estimate)
    assert f"{estimate.savings:.1%}" in model._repr_mimebundle_()["text/html"]
    assert f"{(decisions.decision == 'fraud').sum()} 'fraud'" in repr(decisions)
    assert f"Verdict: {evaluation.verdict.word}" in repr(evaluation)
    assert "not fitted" in AutoCostClassifier()._repr_html_()


def test_names_stay_text(hostile_model):
    for result in (hostile_model, hostile_model.promise_):
        assert not any(tag in result._repr_html_() for tag in ("<img", "</script>", "<b>id"))
