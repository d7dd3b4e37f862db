"""Sentences on an assessment, its costs and its validation, for a reader who is no statistician."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from steelyard._support.amounts import grouped_number
from steelyard.decisions.assessment import Assessment
from steelyard.decisions.pricing import Pricing
from steelyard.errors import listed
from steelyard.jobs.costs import BALANCED
from steelyard.report.figures import amount, count, share


@dataclass(frozen=True)
class Tile:
    name: str
    figure: str
    detail: str


def verdict(assessment: Assessment) -> str:
    """`saves` or `loses` where the whole interval says so, else `unsure`."""
    low, high = assessment.savings_interval or (
        -assessment.cost_interval[1],
        -assessment.cost_interval[0],
    )
    return "saves" if low > 0 else "loses" if high < 0 else "unsure"


def headline(assessment: Assessment) -> str:
    saving, savings = assessment.saving_per_row, assessment.savings
    if saving <= 0:
        return "No saving"
    size = f"{amount(saving)} per row" if savings is None else share(savings)
    return f"Saves {size}" if verdict(assessment) == "saves" else f"May save {size}"


def against(assessment: Assessment) -> str:
    saving, baseline = assessment.saving_per_row, assessment.baseline_cost_per_row
    rows = f"{count(assessment.rows)} rows"
    difference = "the same cost"
    if saving:
        word, total = "less" if saving > 0 else "more", amount(abs(saving) * assessment.rows)
        difference = f"{amount(abs(saving), baseline)} {word} per row, or {total} over these {rows}"
    return f"against {assessment.baseline}: {difference}."


def confidence(assessment: Assessment) -> str:
    if assessment.savings_interval is None:
        return f"95% interval of the cost per row: {cost_range(assessment)}."
    low, high = assessment.savings_interval
    unsure = assessment.saving_per_row > 0 and low <= 0
    doubt = " These rows do not rule out that it saves nothing." if unsure else ""
    return f"95% interval of the saving: {share(low)} to {share(high)}.{doubt}"


def cost_range(assessment: Assessment) -> str:
    return " to ".join(amount(x, assessment.cost_per_row) for x in assessment.cost_interval)


def caught(assessment: Assessment) -> tuple[float, float]:
    """Of the rows outside the default class, how many are flagged, and how many there are."""
    sought = np.delete(assessment.counts, assessment.usual, axis=0)
    return float(sought.sum() - sought[:, assessment.default].sum()), float(sought.sum())


def tiles(assessment: Assessment) -> list[Tile]:
    labels, code = assessment.labels, assessment.usual
    flagged = assessment.flagged_share * assessment.rows
    found, sought = caught(assessment)
    usual, passed = repr(str(labels[code])), repr(str(assessment.decisions[assessment.default]))
    rare = f"{str(labels[1 - code])!r} rows" if len(labels) == 2 else "rows of other classes"
    named = np.delete(assessment.right, code).sum()
    rightly = "" if len(labels) == 2 else f"; {count(named)} given the right decision"
    alarms = flagged - found
    return [
        Tile(
            "Flagged",
            count(flagged),
            f"{share(assessment.flagged_share)} of the {count(assessment.rows)} rows",
        ),
        Tile(
            "Caught", count(found), f"{share(found, sought)} of the {count(sought)} {rare}{rightly}"
        ),
        Tile("Missed", count(sought - found), f"{rare} that pass as {passed}"),
        Tile(
            "False alarms",
            count(abs(alarms)),
            f"{share(abs(round(alarms, 6)), flagged)} of the flagged rows are really {usual}"
            if round(flagged, 6)
            else "nothing is flagged",
        ),
    ]


def costs_in_words(pricing: Pricing) -> list[str]:
    costs, default = pricing.costs, pricing.default
    lines = [BALANCED] if pricing.balanced else []
    if costs.actions:
        return [f"The costs are a matrix of the actions {listed(costs.actions)}."]
    if len(costs.labels) > 2:
        return lines or [f"The costs are a matrix over {listed(costs.labels)}."]
    positive = 1 - default
    if pricing.balanced:
        lines.append(f"The rarer class, {str(costs.labels[positive])!r}, is the positive one.")

    def price(actual: int, decided: int) -> str:
        cell = costs.cells[actual][decided]
        return f"the row's {cell.text!r}" if cell.columns else grouped_number(cell.constant)

    prices = [
        f"A missed {str(costs.labels[positive])!r} row costs {price(positive, default)}",
        f"a false alarm {price(default, positive)}",
    ]
    for name, code in (("a catch", positive), ("a rightly passed row", default)):
        if price(code, code) != "0":
            prices.append(f"{name} {price(code, code)}")
    return [*lines, ", ".join(prices) + "."]


def validation_in_words(validation: dict[str, Any]) -> list[str]:
    folds, repeats = validation["folds"], validation.get("repeats", 1)
    times = f", {repeats} times over" if repeats > 1 else ""
    split = {
        "stratified": f"The rows were split into {folds} folds with the same class shares{times}.",
        "grouped": f"The rows were split into {folds} folds{times}, each group within one fold.",
        "forward": f"Each of {folds} periods was decided by a model of the rows before it.",
    }[validation["kind"]]
    copies = f"{count(validation['copies'])} copies of rows stayed in the fold of their original."
    return [split, copies] if validation["copies"] else [split]


def recalibration_in_words(how: dict[str, Any]) -> list[str]:
    left_out = ["The earliest rows were only calibrated on, and are not in the figures."]
    said = f"The model was recalibrated, with a slope of {how['slope']:.2f} on the log odds."
    return [said, *left_out * how["forward"]]


def baseline_in_words(assessment: Assessment, limited: bool) -> str:
    rule = "that keeps to the same capacity" if limited else "of one decision for all"
    return f"With no model, the cheapest policy {rule} is {assessment.baseline}: the baseline."
