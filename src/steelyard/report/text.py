"""A result as plain text, for a terminal or a log."""

from collections.abc import Iterator
from itertools import zip_longest

from rich.cells import cell_len

from steelyard._support.formatting import inert
from steelyard.auto.evaluation import Evaluation
from steelyard.jobs.backtest import Backtest
from steelyard.report import tables, wording
from steelyard.report.champions import ChampionClaim
from steelyard.report.figures import Grid, aligned, amount, short, wrapped
from steelyard.report.summary import Result, Summary, summarise

#: Whose outcomes each figure needs.
_NEEDS = {"Cost per row": "any", "Baseline": "any", "Recall": "any", "Precision": "flagged"}


def as_text(result: Result) -> str:
    """The summary that the commands print, less the warnings.

    Parameters
    ----------
    result : a fitted `AutoCostClassifier`, or what `evaluate` or `compare` returns.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from steelyard import AutoCostClassifier
    >>> X, y = load_iris(return_X_y=True)
    >>> model = AutoCostClassifier(method="lda", random_state=0).fit(X, y == 2)
    >>> "Saves" in as_text(model)
    True
    """
    summary = summarise(result)
    found = summary.result
    parts = [
        summary.title,
        wrapped(" ".join(summary.setting)),
        "\n".join(wrapped(choice, "- ") for choice in summary.choices),
        wrapped(" ".join(summary.labels)),
        *map(_champion, summary.champions),
        _claim(summary.claim),
        *map(wrapped, summary.alternatives),
        wrapped(" ".join(summary.verdict)),
        aligned(_figures(summary) | (_scores(found) if isinstance(found, Evaluation) else {})),
        *map(_table, summary.tables),
        *(_details(found) if isinstance(found, Evaluation) else ()),
    ]
    return inert("\n\n".join(filter(None, parts)))


def _details(evaluation: Evaluation) -> Iterator[str]:
    for section in tables.level_sections(evaluation):
        yield wrapped(" ".join([f"{section.title}.", *section.notes]))
        yield from map(_table, section.tables)
    # Periods come unasked, and would fill the screen.
    is_wanted = evaluation.findings.by or isinstance(evaluation, Backtest)
    if is_wanted and (periods := tables.period_section(evaluation)):
        (grid,) = periods.tables
        yield f"{periods.title}. The report and --json have the intervals."
        yield _table(Grid(grid.head, [[x.partition("\n")[0] for x in row] for row in grid.rows]))
    model = evaluation.model
    if not evaluation.realised and (columns := tables.leading_columns(model)):
        members = tables.leading_members(model)
        yield aligned({"Columns that matter": _leading(columns), "Members": _leading(members)})


def _champion(claim: ChampionClaim) -> str:
    said = f"{_claim(claim)}\n{wrapped(' '.join(claim.notes))}".strip()
    return f"{said}\n\n{_table(claim.changes)}"


def _claim(claim: wording.Claim) -> str:
    joint = " " if claim.against[0].islower() else ". "
    return f"{wrapped(claim.headline + joint + claim.against)}\n{wrapped(claim.confidence)}".strip()


def _figures(summary: Summary) -> dict[str, str]:
    assessment, estimate = summary.assessment, summary.estimate
    cost = amount(assessment.cost_per_row)
    if summary.is_measured:
        cost += f" (95% interval {wording.cost_range(assessment)})"
    figures = {"Cost per row": cost}
    if estimate is not None:
        figures["Estimated"] = f"{amount(estimate.cost_per_row)} ({wording.cost_range(estimate)})"
    baseline = amount(assessment.baseline_cost_per_row)
    figures["Baseline"] = f"{baseline} (the best with no model: {assessment.baseline})"
    figures |= wording.rates(assessment)
    for name, needs in _NEEDS.items():
        if needs in summary.expected:
            figures[name] = f"the model expects {figures[name]}"
    return figures


def _scores(evaluation: Evaluation) -> dict[str, str]:
    figures, scores = {}, evaluation.discrimination
    if scores and (found := scores.measures(resamples=1)):
        auc, precision = found["auc"].value, found["average_precision"].value
        figures["AUC"] = f"{auc:.3f} (average precision {precision:.3f})"
    figures["Workload"] = tables.workload_in_words(evaluation)
    if evaluation.stability:
        figures["Stability"] = tables.stability_in_words(evaluation.stability)
    return figures


def _leading(shares: dict[str, float]) -> str:
    return ", ".join(f"{short(name)} {part:.0%}" for name, part in list(shares.items())[:5])


def _table(grid: Grid) -> str:
    rows = [[short(grid.head[0]), *grid.head[1:]]]
    for name, *cells in grid.rows:
        parts = zip_longest([short(name)], *(x.split("\n") for x in cells), fillvalue="")
        rows += map(list, parts)
    full = [row for row in rows if len(row) == len(grid.head)]
    widths = [max(map(cell_len, column)) for column in zip(*full, strict=True)]
    widths[0] = max(cell_len(row[0]) for row in rows)
    lines = []
    for name, *cells in rows:
        padded = [" " * (w - cell_len(x)) + x for x, w in zip(cells, widths[1:], strict=False)]
        lines.append("  ".join(["", name + " " * (widths[0] - cell_len(name)), *padded]).rstrip())
    return "\n".join(lines)
