"""The search for the cheapest model, and the comparison of methods."""

from steelyard.auto.blend import Blend, Voice
from steelyard.auto.classifier import AutoCostClassifier
from steelyard.auto.comparison import compare
from steelyard.auto.members.estimators import Fitted
from steelyard.auto.members.models import Boosted, Chain, Linear, Network, Prior, Voting
from steelyard.auto.members.outline import Departure, Strangeness
from steelyard.auto.novelty import Novelty
from steelyard.auto.reasons import Explainer
from steelyard.auto.standings import Comparison, MethodResult

__all__ = ["AutoCostClassifier", "Comparison", "MethodResult", "compare"]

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
