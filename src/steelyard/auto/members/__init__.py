"""The learners that the search can blend, or fit alone."""

from functools import partial

from steelyard.auto.members import learners, views
from steelyard.auto.members.boosting import boosting
from steelyard.auto.members.member import Member, scaled
from steelyard.auto.members.methods import CLASSIC

_BOOSTING = partial(
    boosting,
    learning_rate=0.06,
    num_leaves=24,
    feature_fraction=0.5,
    bagging_fraction=0.8,
    bagging_freq=1,
    lambda_l2=3,
)

BLENDED = (
    Member("logistic", learners.logistic, (scaled("quantile"),)),
    Member("boosting", _BOOSTING),
)

METHODS = {member.name: member for member in (*BLENDED, *CLASSIC)}
