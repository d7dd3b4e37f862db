"""The learners that the search can blend. To add one, add a line here."""

from steelyard.auto.learners import boosting, paths
from steelyard.auto.learners.member import Member
from steelyard.auto.learners.views import ramps, scaled

#: In the order in which a small budget keeps them.
BLENDED = (
    Member("logistic", paths.logistic, (scaled("standard"),), work=0.04),
    Member("shallow-boosting", boosting.shallow, work=0.17),
    Member("extra-trees", paths.extra_trees, most_rows=6000, work=0.08),
    Member("lda", paths.lda, (scaled("log"),), stops_early=False, work=0.03),
    Member("balanced-forest", paths.balanced_forest, most_rows=2000, work=0.06),
    Member("network", paths.network, (scaled("log"), ramps), most_rows=15_000, refits=3, work=0.25),
    Member("boosting", boosting.deep, work=0.27),
    Member("additive", paths.logistic, (scaled("log"), ramps), most_rows=15_000, work=0.1),
)
