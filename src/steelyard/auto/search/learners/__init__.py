"""The learners that the search can blend. To add one, add an entry here."""

from steelyard.auto.search.learners import boosting, paths
from steelyard.auto.search.learners.growth import crossed, deeper, more_rows, slower, wider
from steelyard.auto.search.learners.member import Member
from steelyard.auto.search.learners.timing import Pace
from steelyard.auto.search.learners.views import ramps, scaled

_ROUNDS = tuple(rounds / 200 for rounds in boosting.ROUNDS)
_STEPS = tuple(0.3 + 0.7 * steps / 1280 for steps in paths.NETWORK_STEPS)
_PENALTIES, _SHRINKAGES = (1.0,) * 7, (1.0,) * 5

#: In the order in which a small budget keeps them.
BLENDED = (
    Member(
        "logistic",
        paths.logistic,
        (scaled("standard"),),
        fewest_features=4,
        monotone=True,
        pace=Pace(0.01, 1e-6, 1e-7, 0.5, _PENALTIES),
    ),
    Member(
        "shallow-boosting",
        boosting.shallow,
        fewest_features=30,
        monotone=True,
        moves=(crossed, more_rows, slower),
        pace=Pace(0.02, 5e-6, 3e-7, 0.6, _ROUNDS),
    ),
    Member(
        "extra-trees",
        paths.extra_trees,
        most_rows=6000,
        fewest_features=16,
        moves=(more_rows,),
        pace=Pace(0.02, 3e-5, 6e-7, 0.05),
    ),
    Member(
        "lda",
        paths.lda,
        (scaled("log"),),
        fewest_features=500,
        stops_early=False,
        pace=Pace(0.01, 1e-6, 1e-7, 0.05, _SHRINKAGES),
    ),
    Member(
        "balanced-forest",
        paths.balanced_forest,
        most_rows=2000,
        fewest_features=50,
        pace=Pace(0.02, 1e-5, 3e-7, 0.05),
    ),
    Member(
        "network",
        paths.NetworkPath(),
        (scaled("log"), ramps),
        most_rows=15_000,
        fewest_features=16,
        refits=3,
        moves=(crossed, more_rows, wider),
        pace=Pace(0.05, 2e-5, 3e-7, 0.1, _STEPS),
    ),
    Member(
        "boosting",
        boosting.deep,
        fewest_features=250,
        monotone=True,
        moves=(crossed, more_rows, deeper, slower),
        starts_small=True,
        pace=Pace(0.05, 1e-5, 3e-7, 0.6, _ROUNDS),
    ),
    Member(
        "additive",
        paths.logistic,
        (scaled("log"), ramps),
        most_rows=15_000,
        fewest_features=8,
        monotone=True,
        moves=(crossed, more_rows),
        pace=Pace(0.02, 5e-6, 3e-7, 0.5, _PENALTIES),
    ),
)
