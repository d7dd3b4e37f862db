"""The learners that the search can blend, and the moves by which each grows on a large table."""

from dataclasses import replace

from steelyard.auto.rows import Rows
from steelyard.auto.search.learners import boosting, paths
from steelyard.auto.search.learners.boosting import Boosting
from steelyard.auto.search.learners.member import FitTime, Member
from steelyard.auto.search.learners.paths import NetworkPath
from steelyard.auto.search.learners.views import piecewise_linear, scaled

_MOST_LEAVES = 400
_SLOWEST_RATE = 0.02
_WIDEST = 256


def more_rows(member: Member, rows: Rows) -> Member | None:
    largest = int(rows.class_counts.max())
    if largest < 1.2 * member.most_rows:
        return None
    # A last step of a few rows would not be worth a trial of its own.
    most = largest if largest < 4.5 * member.most_rows else 3 * member.most_rows
    path = member.path
    path = replace(path, most_rounds=None) if isinstance(path, Boosting) else path
    return replace(member, most_rows=most, path=path)


def deeper(member: Member, rows: Rows) -> Member | None:
    path = member.path
    if not isinstance(path, Boosting) or round(2.5 * path.leaves) > _MOST_LEAVES:
        return None
    path = replace(path, leaves=round(2.5 * path.leaves), most_depth=-1, most_rounds=None)
    return replace(member, path=path, fit_time=member.fit_time.times(1.6))


def slower(member: Member, rows: Rows) -> Member | None:
    path = member.path
    if not isinstance(path, Boosting) or path.rate / 2 < _SLOWEST_RATE:
        return None
    # Twice the rounds are two more stages.
    fit_time = replace(member.fit_time, extra_stages=member.fit_time.extra_stages + 2)
    path = replace(path, rate=path.rate / 2, most_rounds=None)
    return replace(member, path=path, fit_time=fit_time)


def wider(member: Member, rows: Rows) -> Member | None:
    path = member.path
    if not isinstance(path, NetworkPath) or path.width >= _WIDEST:
        return None
    path = replace(path, width=2 * path.width, length=1.5 * path.length)
    return replace(member, path=path, fit_time=member.fit_time.times(3))


_ROUNDS = tuple(rounds / 200 for rounds in boosting.ROUNDS)
_STEPS = tuple(0.3 + 0.7 * steps / 1280 for steps in paths.NETWORK_STEPS)
_PENALTIES, _SHRINKAGES = (1.0,) * len(paths.PENALTIES), (1.0,) * len(paths.SHRINKAGES)

#: In the order in which a small budget keeps them.
BLENDED = (
    Member(
        "logistic",
        paths.logistic,
        (scaled("standard"),),
        fewest_features=4,
        monotone=True,
        fit_time=FitTime(0.01, 1e-6, 1e-7, 0.5, _PENALTIES, 2e-4),
    ),
    Member(
        "shallow-boosting",
        boosting.shallow,
        fewest_features=30,
        monotone=True,
        derives=True,
        moves=(more_rows, slower),
        fit_time=FitTime(0.02, 5e-6, 3e-7, 1.2, _ROUNDS, 1e-3),
    ),
    Member(
        "extra-trees",
        paths.extra_trees,
        most_rows=6000,
        fewest_features=16,
        moves=(more_rows,),
        fit_time=FitTime(0.02, 3e-5, 6e-7, 0.05),
    ),
    Member(
        "lda",
        paths.lda,
        (scaled("log"),),
        fewest_features=500,
        stops_early=False,
        fit_time=FitTime(0.01, 1e-6, 1e-7, 0.05, _SHRINKAGES, 3e-4),
    ),
    Member(
        "balanced-forest",
        paths.balanced_forest,
        most_rows=2000,
        fewest_features=50,
        fit_time=FitTime(0.02, 1e-5, 3e-7, 0.05),
    ),
    Member(
        "network",
        NetworkPath(),
        (scaled("log"), piecewise_linear),
        most_rows=15_000,
        fewest_features=16,
        refits=3,
        derives=True,
        moves=(more_rows, wider),
        fit_time=FitTime(0.05, 2e-5, 3e-7, 0.1, _STEPS, 5e-4),
    ),
    Member(
        "boosting",
        boosting.deep,
        fewest_features=250,
        monotone=True,
        derives=True,
        moves=(more_rows, deeper, slower),
        starts_small=True,
        fit_time=FitTime(0.05, 1e-5, 3e-7, 1.2, _ROUNDS, 1e-3),
    ),
    Member(
        "quantile-network",
        NetworkPath(rate=5e-3),
        (scaled("quantile"),),
        most_rows=15_000,
        fewest_features=16,
        refits=3,
        moves=(wider,),
        fit_time=FitTime(0.03, 1.5e-5, 1e-7, 0.1, _STEPS, 3e-4),
    ),
    Member(
        "additive",
        paths.logistic,
        (scaled("log"), piecewise_linear),
        most_rows=15_000,
        fewest_features=8,
        monotone=True,
        derives=True,
        moves=(more_rows,),
        fit_time=FitTime(0.02, 5e-6, 3e-7, 0.5, _PENALTIES, 5e-4),
    ),
)
