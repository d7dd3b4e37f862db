"""What `fit` and `evaluate` find out, before it is put into words."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steelyard.auto import AutoCostClassifier
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.pricing import Pricing
from steelyard.jobs.evidence import Evidence


@dataclass(frozen=True, eq=False)
class Outcome:
    """A model's decisions on labelled rows: held-out ones, or new ones if `realised`.

    Attributes
    ----------
    pricing, capacity : what the rows were decided under.
    class_counts : labelled rows by label, copies included.
    evidence : None for a loaded model, whose file keeps no held-out rows.
    diverted_share : the share of rows that the novelty check diverted, if there is one.
    grouped : whether the interval resamples groups.
    source : the table's name.
    notes : what was assumed, in sentences.
    """

    model: AutoCostClassifier
    assessment: Assessment
    pricing: Pricing
    capacity: float | None
    class_counts: dict[Any, int]
    evidence: Evidence | None
    diverted_share: float | None
    realised: bool
    grouped: bool
    warnings: list[str]
    source: str = ""
    notes: list[str] = field(default_factory=list)

    @classmethod
    def promised(cls, model: AutoCostClassifier) -> "Outcome":
        promise, held = model.promise_, getattr(model, "held_out_", None)
        evidence = diverted = None
        if held is not None:
            evidence = Evidence(
                held.probabilities,
                held.codes,
                held.weights,
                held.cells,
                held.decided != promise.default,
                held.novel,
                model.novelty_,
                len(held.codes),
            ).thinned()
            if model.novelty_ is not None:
                diverted = float(np.average(held.novel, weights=held.weights))
        return cls(
            model,
            promise,
            model.pricing_,
            model.capacity if held is None else held.capacity,
            dict(zip(promise.labels, map(round, promise.counts.sum(axis=1)), strict=True)),
            evidence,
            diverted,
            realised=False,
            grouped=model.validation_["kind"] == "grouped" or model.group_name_ is not None,
            warnings=list(model.warnings_),
        )
