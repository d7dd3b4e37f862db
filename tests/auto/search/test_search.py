from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

from steelyard import AutoCostClassifier
from steelyard.auto.rows import Rows
from steelyard.auto.search.blend import BlendMember
from steelyard.auto.search.budget import SearchPlan, plan_search
from steelyard.auto.search.cross_fitting import Candidate
from steelyard.auto.search.learners import BLENDED
from steelyard.auto.search.learners.member import FitTime, Member
from steelyard.auto.search.learners.models import Linear, TransformedModel
from steelyard.auto.search.model_search import search
from steelyard.auto.search.racing import race
from steelyard.auto.search.stacking import fit_stack
from steelyard.calibration import Calibrator
from steelyard.estimator.folds import plan_splits
from steelyard.estimator.runner import Runner
from steelyard.features.scaling import Scaling

MEMBERS = {member.name: member for member in BLENDED}


def rows_of(matrix, codes, levels=0):
    ones, units = np.ones(len(codes)), np.arange(len(codes))
    counts = np.full(matrix.shape[1], levels)
    rows = Rows(matrix, counts, codes, codes.max() + 1, ones, units, ones)
    return replace(rows, splits=plan_splits(codes, units, None, 3, 1, 0))


def categories(strength, n=6000):
    """Four categories. Only the combination of the second and the fourth tells anything."""
    rng = np.random.default_rng(0)
    matrix = rng.integers(15, size=(n, 4))
    logits = strength * rng.normal(size=(15, 15))[matrix[:, 1], matrix[:, 3]] - 2
    return rows_of(matrix * 1.0, (rng.random(n) < expit(logits)).astype(np.intp), 15)


@pytest.mark.parametrize(("seconds", "grows"), [(100, True), (1e-9, False)])
def test_a_winner_grows_if_there_is_time(seconds, grows):
    rows, member = categories(2), replace(MEMBERS["extra-trees"], most_rows=300)
    effort = SearchPlan((member,), 3, 20_000, seconds_to_grow=seconds)
    (grown,), (trials,) = race(rows, [member], effort, Runner())
    assert (grown.most_rows > 300) == grows
    assert [trial.scores.shape[1] for trial in trials] == [len(held) for _, held in rows.splits]


def test_a_path_that_outruns_the_time_is_cut_short():
    rows, small = categories(2), replace(MEMBERS["shallow-boosting"], most_stages=2)

    def longer(member, rows):
        return replace(member, most_stages=None) if member.most_stages == 2 else None

    small = replace(
        small, moves=(longer,), fit_time=FitTime(1, 0, 0, 0, (0.1, 0.2, 0.4, 0.8, *[1] * 10))
    )
    effort = SearchPlan((small,), 3, 20_000, seconds_to_grow=1e-9)
    (grown,), (trials,) = race(rows, [small], effort, Runner())
    assert grown.most_stages == 3
    assert [len(trial.scores) for trial in trials] == [3, 3, 3]


def test_a_larger_member_that_runs_on_is_kept_as_far_as_there_is_time():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(3000, 8))
    rows = rows_of(matrix, (rng.random(3000) < expit(matrix.sum(axis=1))).astype(np.intp))

    def path(length):
        return lambda rows, seed: (Linear(x[None], np.zeros(1)) for x in np.tri(8)[:length])

    def longer(member, rows):
        return replace(member, path=path(8), moves=()) if member.moves else None

    # Two such racers are each allowed the whole path, but there is time for only one to have it.
    small = Member("small", path(1), moves=(longer,), fit_time=FitTime(1, 0, 0, 0, range(1, 9)))
    plan = SearchPlan((small, small), 3, 20_000, seconds_to_grow=33)
    _, (first, second) = race(rows, plan.members, plan, Runner())
    assert [len(fold.scores) for fold in first] == [8, 8, 8]
    assert [len(fold.scores) for fold in second] == [3, 3, 3]


@pytest.mark.parametrize("member", BLENDED, ids=lambda member: member.name)
def test_each_move_takes_longer_and_comes_to_an_end(member):
    rows = rows_of(np.zeros((80_000, 2)), np.arange(80_000) % 2)
    for move in member.moves:
        grown = [member]
        while len(grown) < 6 and (larger := move(grown[-1], rows)):
            grown.append(larger)
        seconds = [x.seconds(rows, 1 + x.fit_time.extra_stages) for x in grown]
        assert 1 < len(grown) < 6 and (np.diff(seconds) > 0).all()


def test_a_search_blends_the_member_as_it_has_grown():
    rows, member = categories(2), replace(MEMBERS["extra-trees"], most_rows=300)
    plans = (SearchPlan((member,), 3, 20_000, seconds_to_grow=x) for x in (0, 100))
    blends = (search(rows, plan, Runner(), 0).blend for plan in plans)
    small, grown = (log_loss(rows.codes, x.probabilities(rows.matrix)) for x in blends)
    assert grown < 0.8 * small


def test_a_loser_leaves_the_race():
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(6000, 2))
    chances = expit(2 * np.abs(matrix[:, 0]) + matrix[:, 1] - 3)
    rows = rows_of(matrix, (rng.random(6000) < chances).astype(np.intp))
    members = MEMBERS["lda"], replace(MEMBERS["additive"], moves=())
    effort = SearchPlan(members, 3, 20_000, seconds_to_grow=1)
    left, _ = race(rows, members, effort, Runner())
    assert [member.name for member in left] == ["additive"]


@pytest.mark.parametrize(
    ("microseconds", "own_signal", "kept"), [(0.5, 0, True), (40, 0, False), (40, 1.5, True)]
)
def test_a_slow_member_stays_only_for_a_clear_gain(microseconds, own_signal, kept):
    rng = np.random.default_rng(0)
    shared, own, noise, other_noise = rng.normal(size=(4, 3000))
    codes = (rng.random(3000) < expit(2 * shared + own_signal * own - 2)).astype(np.intp)

    def candidate(score, time):
        return Candidate(MEMBERS["lda"], np.outer(score, [-0.5, 0.5]), time)

    quick = candidate(shared + 0.1 * noise, 0.5)
    slow = candidate(shared + own_signal * own + 0.1 * other_noise, microseconds)
    mixed = fit_stack([quick, slow], rows_of(np.empty((3000, 0)), codes), np.arange(3000), 1)
    assert (mixed.weights[1] > 0) == kept


@pytest.mark.parametrize("shape", [(6000, 10, 200), (1000, 5000, 2), (100_000, 30, 2)])
def test_a_plan_keeps_to_its_budget_and_a_larger_one_buys_more(shape):
    n, width, n_classes = shape
    rows = rows_of(np.broadcast_to(0.0, (n, width)), np.arange(n) % n_classes)
    plans = {budget: plan_search(rows, BLENDED, budget) for budget in (2, 20, 600)}
    seconds = [plan.seconds(rows) + plan.seconds_to_grow for plan in plans.values()]
    assert seconds == sorted(seconds)
    assert all(spent <= 1.001 * budget for spent, budget in zip(seconds, plans, strict=True))


@pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")
def test_one_strong_column_is_found_among_many():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 600))
    y = rng.random(400) < expit(4 * X[:, 123] - 3)
    model = AutoCostClassifier(method="logistic", random_state=0).fit(X, y)
    assert next(iter(model.column_importances_)) == "x123"
    assert model.promise_.savings > 0.55


def test_a_tight_budget_ends_the_long_paths_and_counts_what_categories_add():
    codes = np.arange(20_000) % 2
    numbers, categories = (rows_of(np.zeros((20_000, 10)), codes, levels) for levels in (0, 500))
    tight, ample = (plan_search(numbers, BLENDED, budget) for budget in (5, 200))
    lengths = [x.fit_time.lengths[: x.most_stages][-1] for x in tight.members]
    assert max(lengths) < 2 and all(x.most_stages is None for x in ample.members)
    assert tight.seconds(categories) > 3 * tight.seconds(numbers)


@pytest.mark.parametrize(("n", "left_out"), [(3000, "boosting"), (12_000, "quantile-network")])
def test_the_size_of_the_table_picks_deep_trees_or_a_second_network(n, left_out):
    rows = rows_of(np.zeros((n, 3)), np.arange(n) % 2)
    assert MEMBERS.keys() - {x.name for x in plan_search(rows, BLENDED, None).members} == {left_out}
    assert plan_search(rows, (MEMBERS[left_out],), None).members == (MEMBERS[left_out],)


@pytest.mark.parametrize("second_rows", [slice(None), slice(50)])
def test_a_member_averages_its_models_whether_or_not_they_scale_alike(second_rows):
    rng = np.random.default_rng(0)
    X, logits = rng.lognormal(size=(100, 3)), np.zeros((100, 2))
    scalings = (Scaling.fit(own, np.zeros(3, int), "log") for own in (X, X[second_rows]))
    models = tuple(
        TransformedModel(x, Linear(rng.normal(size=(1, x.width)), np.zeros(1))) for x in scalings
    )
    BlendMember("both", models, Calibrator(1.0, np.zeros(2)), 1.0).add_logits(X, logits)
    expected = np.mean([np.diff(model.scores(X)) for model in models], axis=0)
    np.testing.assert_allclose(np.diff(logits), expected)
