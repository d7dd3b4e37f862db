"""What `fit` and `evaluate` find out, before it is put into words."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from steelyard.auto import AutoCostClassifier
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.policy import Policy
from steelyard.decisions.results import Evidence
from steelyard.decisions.verdict import Verdict
from steelyard.features.stability import Stability
from steelyard.jobs.review import Findings, review_held_out


@dataclass(frozen=True, eq=False)
class Outcome:
    """A model's decisions on labelled rows: held-out ones, or new ones if `realised`.

    Attributes
    ----------
    policy : what the rows were decided under.
    class_counts : labelled rows by label, copies included.
    evidence : None for a loaded model, whose file keeps no held-out rows.
    diverted_share : the share of rows that the novelty check diverted, if there is one.
    grouped : whether the interval resamples groups.
    source : the table's name.
    notes : what was assumed, in sentences.
    in_order : whether each row was decided as it came.
    verdict : how realised rows stand to the promise.
    findings : the rivals, the breakdowns and the periods.
    stability : how far realised rows lie from those of training.
    """

    model: AutoCostClassifier
    assessment: Assessment
    policy: Policy
    class_counts: dict[Any, int]
    evidence: Evidence | None
    diverted_share: float | None
    realised: bool
    grouped: bool
    warnings: list[str]
    source: str = ""
    notes: list[str] = field(default_factory=list)
    verdict: Verdict | None = None
    in_order: bool = False
    findings: Findings = field(default_factory=Findings)
    stability: Stability | None = None

    @property
    def promise(self) -> Assessment:
        return self.model._promise(self.in_order)

    @classmethod
    def promised(cls, model: AutoCostClassifier, findings: Findings | None = None) -> "Outcome":
        promise, held = model.promise_, getattr(model, "held_out_", None)
        diverted = None
        if held is not None and model.novelty_ is not None:
            diverted = float(np.average(held.novel, weights=held.weights))
        return cls(
            model,
            promise,
            model.policy_.for_part(promise.rows),
            dict(zip(promise.labels, map(round, promise.counts.sum(axis=1)), strict=True)),
            held and held.thinned(promise.default),
            diverted,
            realised=False,
            grouped=model.validation_["kind"] == "grouped" or model.group_name_ is not None,
            warnings=list(model.warnings_),
            findings=findings or (Findings() if held is None else review_held_out(model)),
        )
