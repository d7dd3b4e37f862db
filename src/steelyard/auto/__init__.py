"""The search for the cheapest model."""

from steelyard.auto.blend import Blend, Voice
from steelyard.auto.classifier import AutoCostClassifier
from steelyard.auto.learners.estimators import Fitted
from steelyard.auto.learners.models import Boosted, Chain, Linear, Network, Prior, Voting
from steelyard.auto.learners.outline import Departure, Strangeness
from steelyard.auto.novelty import Novelty
from steelyard.auto.reasons import Explainer

__all__ = ["AutoCostClassifier"]

SAVED = (
    AutoCostClassifier,
    Blend,
    Boosted,
    Chain,
    Departure,
    Explainer,
    Fitted,
    Linear,
    Network,
    Novelty,
    Prior,
    Strangeness,
    Voice,
    Voting,
)
