"""Each part of a graph against the model's own, under ONNX Runtime."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from steelyard.auto.rows import bounded
from steelyard.auto.search.learners.models import BoostedTrees, Network, Prior, Voting
from steelyard.export.checking import open_session
from steelyard.export.columns import date_features
from steelyard.export.graph import DOUBLE, INT64, STRING, Graph, side_by_side
from steelyard.export.levels import level_codes
from steelyard.export.members import scores
from steelyard.export.steps import transformed
from steelyard.features.derived import Arithmetic, Crosses, Subset
from steelyard.features.kinds import Category, Date
from steelyard.features.scaling import SCALES, PiecewiseLinear, Scaling
from steelyard.features.target_encoding import TargetEncoding
from steelyard.trees import random_forests
from steelyard.trees.binning import bin_table
from steelyard.trees.from_lightgbm import from_lightgbm

pytestmark = pytest.mark.filterwarnings("ignore::steelyard.SteelyardWarning")

LEVELS = np.array([0, 0, 0, 0, 5, 90])


def through(build, *columns, output=DOUBLE):
    graph, feeds = Graph(()), {f"x{at}": values for at, values in enumerate(columns)}
    inputs = [graph.input(n, STRING if x.dtype == object else DOUBLE, "") for n, x in feeds.items()]
    result = build(*inputs)
    graph.output("y", result, output, *[None] * (output == DOUBLE))
    return open_session(graph.finished({})).run(None, feeds)[0]


def on_matrix(translate, part, matrix):
    def build(*columns):
        return translate(part, side_by_side([x.as_column() for x in columns]))

    return through(build, *np.ascontiguousarray(matrix.T))


def rows(seed, n=600):
    """Numbers that float32 cannot tell apart, a long tail, a flag, a count, and two categories."""
    rng = np.random.default_rng(seed)
    matrix = np.column_stack(
        [
            1e9 + rng.normal(size=n),
            rng.lognormal(0, 3, n) * rng.choice([-1, 1], n),
            rng.integers(2, size=n),
            rng.poisson(2, n),
            *(rng.integers(count, size=n) for count in LEVELS[4:]),
        ]
    )
    codes = ((matrix[:, 0] > 1e9) + matrix[:, 4] % 2 + (matrix[:, 5] % 3 == 0)).astype(int) % 3
    matrix[rng.random(matrix.shape) < 0.1] = np.nan
    matrix[:3, 1] = np.inf, -np.inf, 0
    return bounded(matrix), codes


MATRIX, CODES = rows(0)
NEW = np.vstack([MATRIX, rows(1)[0]])
FOLDS = np.arange(len(CODES)) % 5


@pytest.mark.parametrize(
    "step",
    [
        *(Scaling.fit(MATRIX, LEVELS, scale) for scale in SCALES),
        Scaling.fit(np.ones_like(MATRIX), 0 * LEVELS, "log"),
        Subset(np.array([3, -1, 0])),
        PiecewiseLinear.fit(np.ones_like(MATRIX), np.arange(6.0)),
        Crosses.fit(MATRIX, {(0, 4): 5, (2, 3, 5): 1, (4, 5): 2}, LEVELS, CODES, FOLDS)[0],
        Arithmetic(np.array([[0, 0, 1], [1, 2, 6], [2, 7, 3], [3, 1, 2], [1, 3, 3]]), np.zeros(5)),
        TargetEncoding.fit_transform(MATRIX, 5, 90, np.arange(4), CODES, FOLDS)[0],
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_gives_the_same_features(step):
    np.testing.assert_allclose(on_matrix(transformed, step, NEW), step.transform(NEW), atol=1e-12)


def test_a_prior_gives_the_same_scores():
    prior = Prior(np.log([0.7, 0.3]))
    np.testing.assert_array_equal(on_matrix(scores, prior, NEW), prior.scores(NEW))


def test_ramps_and_a_network_give_the_same_scores():
    rng = np.random.default_rng(0)
    scaled = Scaling.fit(MATRIX, LEVELS, "log").transform(NEW)
    ramps = PiecewiseLinear.fit(scaled, rng.random(scaled.shape[1]))
    shapes = (scaled.shape[1], 8), (8,), (8, 3), (3,)
    network = Network(tuple(rng.normal(size=shape).astype(np.float32) for shape in shapes))
    np.testing.assert_allclose(on_matrix(transformed, ramps, scaled), ramps.transform(scaled))
    exported = on_matrix(scores, network, scaled)
    np.testing.assert_allclose(exported, replace(network, in_float32=False).scores(scaled))
    np.testing.assert_allclose(exported, network.scores(scaled), atol=1e-5)


@pytest.mark.parametrize("grain", ["of today", "of format 1"])
def test_a_number_that_is_fixed_by_its_level_is_as_far_from_the_mean_to_the_last_bit(grain):
    rng = np.random.default_rng(0)
    levels, prices = rng.integers(90, size=len(CODES)), rng.lognormal(3, 1, 90)
    prices[::2], prices[1] = prices[::2].round(2), 0
    matrix = np.column_stack([levels, prices[levels]])
    step, _ = TargetEncoding.fit_transform(matrix, 0, 90, np.array([1]), CODES, FOLDS)
    step = step if grain == "of today" else replace(step, grain=0.0)
    distances = step.transform(matrix)[:, -1]
    assert np.nan_to_num(distances).any() == (grain == "of format 1")
    np.testing.assert_array_equal(on_matrix(transformed, step, matrix)[:, -1], distances)


def boosted(n_classes):
    import lightgbm

    settings = {"verbosity": -1, "min_data_in_leaf": 3, "min_data_per_group": 3, "cat_smooth": 1}
    settings |= {"objective": "multiclass", "num_class": 3} if n_classes > 2 else {}
    data = lightgbm.Dataset(MATRIX, CODES % n_classes, categorical_feature=[4, 5])
    booster = lightgbm.train(settings | {"num_threads": 1}, data, 10)
    return BoostedTrees(from_lightgbm(booster.dump_model()))


def voting(n_classes):
    table = bin_table(MATRIX, LEVELS, CODES % n_classes, np.ones(len(CODES)), n_classes)
    forest = random_forests.extra_trees(table, 10, max_features=2, seed=0)
    return Voting.of(forest, np.ones(n_classes))


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("grow", [boosted, voting])
def test_trees_agree_at_their_thresholds_and_one_bit_past_them(grow, n_classes):
    model, rng, matrix = grow(n_classes), np.random.default_rng(0), NEW.copy()
    for feature in range(2):
        edges = model.forest.thresholds[model.forest.splits[:, 0] == feature]
        edges = np.r_[edges, np.nextafter(edges, np.inf), np.nan]
        matrix[:, feature] = rng.choice(edges, len(matrix))
    assert len(model.forest.category_sets)
    np.testing.assert_allclose(on_matrix(scores, model, matrix), model.scores(matrix), atol=1e-6)


@pytest.mark.parametrize("zone", ["", "+05:45", "America/New_York", "Australia/Lord_Howe"])
def test_dates_have_the_parts_that_pandas_gives_them(zone):
    rng = np.random.default_rng(0)
    new_york_changes = 1_710_054_000, 1_730_613_600
    around = [moment + step for moment in (*new_york_changes, 0, 951_782_400) for step in (-1, 0)]
    seconds = np.r_[rng.integers(-1.5e9, 5e9, 3000), around, np.nan]
    local = pd.to_datetime(seconds, unit="s", utc=True).tz_convert(zone or "UTC").tz_localize(None)
    days = (local - pd.Timestamp(0)).total_seconds() / 86_400
    parts = np.column_stack([days, local.month, local.day, local.day_of_week, local.hour])
    found = through(lambda x: date_features(Date("at", zone=zone), x), seconds)
    np.testing.assert_array_equal(found, parts)


def codes_of(column, texts):
    texts = np.array(texts, object)
    found = through(lambda x: level_codes(column, x), texts, output=INT64)
    return found.tolist(), np.nan_to_num(column.encode(pd.Series(texts))[:, 0], nan=-1).tolist()


def test_every_spelling_of_training_finds_its_level():
    written = [
        *("Private", " Private", "PRIVATE  ", "New  York City", "new york", "McDonald's", "a\tb"),
        *("<=50K", "<=50K.", "1.0", "+2", "3,5", "02134", "True", "ＡＢ", "no\xa0break"),
        *("Straße", "École", "E\u0301cole", "ООО Ромашка", "İzmir", "ΟΔΟΣ", "東京", "😀"),
    ]
    found, wanted = codes_of(Category.fit("c", pd.Series(written * 6)), written)
    assert found == wanted
    assert min(found) == 0


def test_capitals_and_spaces_are_folded_but_other_words_are_unseen():
    column = Category.fit("c", pd.Series(["New York"] * 3 + ["York"] * 2 + ["1"]))
    texts = ["  NEW   york ", "york", "1.0", "TRUE", "new", "new york york", "newyork", "", " "]
    assert codes_of(column, texts) == ([0, 1, 2, 2, -1, -1, -1, -1, -1],) * 2
    assert codes_of(column, []) == ([], [])
    assert codes_of(Category("empty"), ["a", ""]) == ([-1, -1],) * 2


def test_levels_that_differ_only_in_capitals_stay_apart():
    column = Category("c", levels=("Ab", "ab", "AB", "é", "É"))
    assert codes_of(column, ["Ab", "ab", " AB ", "aB", "é", "É"]) == ([0, 1, 2, 0, 3, 4],) * 2


def test_format_1_knows_the_usual_ways_to_capitalise_other_letters():
    column = Category("c", levels=("école", "strasse", "οδοσ"), matches_loosely=False)
    texts = ["École", "ÉCOLE", "Straße", "STRASSE", "Οδος", "ΟΔΟΣ"]
    with pytest.warns(UserWarning, match="did not keep how training spelled"):
        assert codes_of(column, texts) == ([0, 0, 1, 1, 2, 2],) * 2
