"""The search for the cheapest model, and the comparison of methods."""

from steelyard.auto.blend import Blend, Voice
from steelyard.auto.classifier import AutoCostClassifier
from steelyard.auto.members.models import Boosted, Chain, Linear, Network, Prior, Voting
from steelyard.auto.novelty import Novelty
from steelyard.auto.reasons import Explainer

__all__ = ["AutoCostClassifier"]

SAVED = (
    AutoCostClassifier,
    Blend,
    Boosted,
    Chain,
    Explainer,
    Linear,
    Network,
    Novelty,
    Prior,
    Voice,
    Voting,
)
