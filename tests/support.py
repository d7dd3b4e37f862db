"""Small tables that many tests share."""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from steelyard import sampling
from steelyard.decisions.policy import Policy
from steelyard.decisions.pricing import Pricing
from steelyard.decisions.results import Scored

#: Public tables are not part of the project; tests that need them skip where they are absent.
DATA = Path(os.environ.get("STEELYARD_DATA", Path(__file__).parents[2] / "shared" / "data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no folder of public tables")

_BASES = (sampling.Sampler, sampling.BaseSampler)
#: Every public sampler, with the arguments that it cannot do without.
SAMPLERS = [
    cls([-1]) if cls is sampling.SMOTENC else cls()
    for cls in (getattr(sampling, name) for name in sampling.__all__)
    if hasattr(cls, "fit_resample") and cls not in _BASES
]
each_sampler = pytest.mark.parametrize("sampler", SAMPLERS, ids=lambda x: type(x).__name__)


def blobs(common, rare, seed=0, shift=1.5):
    """Rows of N(0, I) labelled 0, then rows of N(shift, I) labelled 1, in two columns."""
    y = np.repeat([0, 1], [common, rare])
    return np.random.default_rng(seed).normal(size=(len(y), 2)) + shift * y[:, None], y


def payments(n_rows=600, seed=0):
    """A frame with every kind of column, and text labels of which about a tenth are `fraud`."""
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "amount": rng.lognormal(4, 1, n_rows).round(2),
            "risk": rng.normal(size=n_rows),
            "channel": rng.choice(["shop", "web", "phone"], n_rows),
            "abroad": rng.random(n_rows) < 0.2,
            "when": pd.Timestamp("2024-01-01")
            + pd.to_timedelta(rng.integers(0, 8000, n_rows), "h"),
            "age": np.where(rng.random(n_rows) < 0.1, np.nan, rng.integers(18, 80, n_rows)),
        }
    )
    logit = -4 + 2 * frame["risk"] + 1.2 * (frame["channel"] == "web") + frame["abroad"]
    return frame, np.where(rng.logistic(size=n_rows) < logit, "fraud", "ok").astype(object)


def priced(costs, rows):
    """A policy of constant costs, and so many rows for it to assess."""
    policy = Policy.of(Pricing.untrained(costs, np.arange(len(costs.labels), 0, -1.0)))
    return policy, Scored(probabilities=np.zeros((rows, 0)), cells=costs.constants[None])
