"""The learners that the search can blend, or fit alone. To add one, add a line here."""

from steelyard.auto.members import boosting, learners
from steelyard.auto.members.member import Member
from steelyard.auto.members.methods import CLASSIC
from steelyard.auto.members.views import ramps, scaled

#: In the order in which a small budget keeps them.
BLENDED = (
    Member("logistic", learners.logistic, (scaled("standard"),), work=0.04),
    Member("shallow-boosting", boosting.shallow, work=0.17),
    Member("extra-trees", learners.extra_trees, most_rows=6000, work=0.08),
    Member("lda", learners.lda, (scaled("log"),), stops_early=False, work=0.03),
    Member("balanced-forest", learners.balanced_forest, most_rows=2000, work=0.06),
    Member(
        "network", learners.network, (scaled("log"), ramps), most_rows=15_000, refits=3, work=0.25
    ),
    Member("boosting", boosting.deep, work=0.27),
    Member("additive", learners.logistic, (scaled("log"), ramps), most_rows=15_000, work=0.1),
)

METHODS = {member.name: member for member in (*BLENDED, *CLASSIC)}
